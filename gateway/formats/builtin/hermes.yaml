version: 1
name: hermes
description: Hermes, Qwen2.5, Qwen3, QwQ
detect: {template: [<tool_call>, arguments], template_lacks: [<function=, <arg_key]}
stop: [<|im_end|>, <|endoftext|>]
reasoning: "<think>\n{TEXT}\n</think>\n\n"
call: "<tool_call>\n{\"name\": \"{NAME}\", \"arguments\": {ARGUMENTS}}\n</tool_call>"
separator: "\n"
prompt:
  efforts: {none: {enable_thinking: false}, medium: {enable_thinking: true}}
