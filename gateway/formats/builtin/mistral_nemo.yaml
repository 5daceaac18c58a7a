version: 1
name: mistral_nemo
description: Mistral Nemo, and other Mistral models that write a JSON list
detect: {template: "[TOOL_CALLS]", template_lacks: "[ARGS]"}
stop: </s>
calls: ["[TOOL_CALLS][{CALLS}]", "[TOOL_CALLS] [{CALLS}]"]
call:
  - '{"name": "{NAME}", "arguments": {ARGUMENTS}, "id": "{ID}"}'
  - '{"name": "{NAME}", "arguments": {ARGUMENTS}}'
separator: [", ", ","]
ids: {length: 9, alphabet: abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789}
