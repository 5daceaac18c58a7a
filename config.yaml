# Settings for `gateway serve`, which reads this file from the current folder, or the one given with --config.
# A flag beats an environment variable, which beats this file. Each key has a variable: TOOLCALL_PORT,
# TOOLCALL_LIMITS_TOOLS, and so on. Paths are relative to this file. What is set below is the default.
version: 1

host: 127.0.0.1
port: 8080
workers: 1          # processes
log_level: info     # debug, info, warning or error
inspect: false      # keep recent prompts and outputs in memory, and show them at /inspect

# Keys that clients must send. Any host but loopback needs one, unless allow_unauthenticated is true.
# api_keys_file: keys.txt   # one on each line; or TOOLCALL_API_KEYS, with commas between
allow_unauthenticated: false

# otlp_endpoint: http://127.0.0.1:4318   # send a span for each request; needs the otlp extra

# --- The model. With a list of `models`, these keys are the defaults for each. ---

# backend_url: http://127.0.0.1:8000
# backend: vllm                 # vllm, sglang, llamacpp, tgi or local; detected if left out
# backend_api_key_file: backend-key.txt   # or TOOLCALL_BACKEND_API_KEY
# backend_ca_file: ca.pem       # trusted instead of the system's certificates
# model: Qwen/Qwen3-8B          # a folder or hub name, for the tokenizer and template; default: what the backend reports
# revision: main
# format: hermes                # a name from `gateway formats`, or a format file; detected if left out
# chat_template: template.jinja # instead of the checkpoint's
# aliases: [default]            # further names that clients may use
# sampling: {temperature: 0.6, top_p: 0.95}   # for requests that set none
# template_options: {enable_thinking: false}  # defaults for chat_template_kwargs
# max_output_tokens: 8192       # default: the room left in the context
# forward: [vllm_xargs]         # let clients send vllm_xargs, kv_transfer_params, ec_transfer_params, allowed_token_ids
grammar: schema     # schema; envelope holds calls to their format and names only; off
hold_calls: false   # send each call only once it is complete and valid
stream_interval: 1  # tokens in each event from vLLM or SGLang: more saves CPU, and delays text

# models:
#   - backend_url: http://127.0.0.1:8000
#     aliases: [large]
#   - backend_url: http://127.0.0.1:8001
#     aliases: [small]
#     max_output_tokens: 2048

limits:
  body_bytes: 16777216
  messages: 10000
  calls_in_message: 512
  tools: 512
  schema_bytes: 2097152     # all tools and the response format together
  grammar_bytes: 4194304
  n: 16
  concurrent_requests: 2048 # for each worker
  cache_bytes: 67108864     # for each model: prompt pieces, tools and grammars

timeouts:                   # in seconds
  connect: 5
  first_token: 600
  silence: 300              # between two tokens
  upload: 60                # for a request's body to arrive
  keep_alive: 15            # an idle stream gets an empty event this often
  drain: 25                 # after SIGTERM, for streams to finish
  health_interval: 2
