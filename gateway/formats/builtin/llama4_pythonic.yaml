version: 1
name: llama4_pythonic
description: Llama 4
detect: {template: <|header_start|>}
stop: [<|eot|>, <|eom|>, <|end_of_text|>]
calls: ["[{CALLS}]", "<|python_start|>[{CALLS}]<|python_end|>"]
call: "{NAME}{ARGUMENTS}"
separator: [", ", ","]
dialect: python
