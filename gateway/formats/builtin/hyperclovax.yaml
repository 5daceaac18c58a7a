version: 1
name: hyperclovax
description: NAVER HyperCLOVA X SEED Think 14B
detect: {template: tool/function_call}
stop: [<|endofturn|>, <|stop|>]
next: "<|im_end|>\n<|im_start|>assistant"
ending: <|im_end|>
reasoning: "/think\n{TEXT}"
answer: "\n{TEXT}"
calls: " -> tool/function_call\n[{CALLS}]"
call: '{"name": "{NAME}", "arguments": {ARGUMENTS}}'
separator: [", ", ","]
prompt:
  efforts: {none: {skip_reasoning: true}, medium: {force_reasoning: true}}
