version: 1
name: glm_4_7
description: GLM-4.7 and later
detect: {template: ["[gMASK]", <arg_key>]}
stop: [<|user|>, <|observation|>, <|endoftext|>]
reasoning: <think>{TEXT}</think>
call: <tool_call>{NAME}{ARGUMENTS}</tool_call>
argument: <arg_key>{KEY}</arg_key><arg_value>{VALUE}</arg_value>
prompt:
  efforts: {none: {enable_thinking: false}, medium: {enable_thinking: true}}
