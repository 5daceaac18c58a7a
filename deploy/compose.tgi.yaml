# TGI in place of vLLM. TGI_IMAGE is the image that TGI's own README names, version 3.3 or later.
#   MODEL_DIR=... API_KEY=... TGI_IMAGE=... docker compose -f deploy/compose.yaml -f deploy/compose.tgi.yaml up
services:
  engine:
    image: ${TGI_IMAGE:?the image of Text Generation Inference}
    command: [--model-id, /model, --port, "8000"]

  gateway:
    environment:
      TOOLCALL_ALIASES: ${MODEL_NAME:-model}
