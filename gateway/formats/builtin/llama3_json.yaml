version: 1
name: llama3_json
description: Llama 3.1 to 3.3
detect: {template: <|start_header_id|>}
stop: [<|eot_id|>, <|eom_id|>, <|end_of_text|>]
calls: ["{CALLS}", "<|python_tag|>{CALLS}"]
call: '{"name": "{NAME}", "parameters": {ARGUMENTS}}'
separator: "; "
tolerate:
  call: '{"type": "function", "name": "{NAME}", "parameters": {ARGUMENTS}}'
