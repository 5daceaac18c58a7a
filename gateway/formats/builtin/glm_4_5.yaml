version: 1
name: glm_4_5
description: GLM-4.5, GLM-4.6
extends: glm_4_7
detect: {template: ["[gMASK]", <arg_key>]}
reasoning: "\n<think>{TEXT}</think>\n"
call: "\n<tool_call>{NAME}\n{ARGUMENTS}</tool_call>"
argument: "<arg_key>{KEY}</arg_key>\n<arg_value>{VALUE}</arg_value>\n"
