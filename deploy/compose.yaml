# The gateway in front of vLLM. Only the gateway is published.
#   MODEL_DIR=/path/to/checkpoint API_KEY=... docker compose -f deploy/compose.yaml up
services:
  engine:
    image: vllm/vllm-openai:v0.36.0
    command:
      - /model
      - --served-model-name=${MODEL_NAME:-model}
      - --enable-prompt-tokens-details
      # Without this, a reasoning parser or another client's request can switch grammars off.
      - '--structured-outputs-config={"backend":"xgrammar","enable_in_reasoning":true}'
    ipc: host
    volumes: ["${MODEL_DIR:?the folder of a checkpoint}:/model:ro"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  gateway:
    build: ..
    image: toolcall-gateway:0.1.0
    command: [serve, --backend-url, "http://engine:8000", --model, /model]
    environment:
      TOOLCALL_API_KEYS: ${API_KEY:?the key that clients will send}
      TOOLCALL_TIMEOUTS_DRAIN: "120"
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["${MODEL_DIR:?the folder of a checkpoint}:/model:ro"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # This also stops the gateway first, so that it drains while the engine still generates.
    depends_on: [engine]
    stop_grace_period: 130s
