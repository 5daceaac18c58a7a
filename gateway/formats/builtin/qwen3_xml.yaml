version: 1
name: qwen3_xml
description: Qwen3-Coder, Qwen3.5
extends: hermes
detect: {template: [<tool_call>, <function=, <parameter=]}
call: "<tool_call>\n<function={NAME}>\n{ARGUMENTS}</function>\n</tool_call>"
argument: "<parameter={KEY}>\n{VALUE}\n</parameter>\n"
value_ends:
  - "\n<parameter="
  - "\n</function>"
  - "</parameter>\n<parameter="
  - "</parameter>\n</function>"
tolerate:
  call: "<function={NAME}>\n{ARGUMENTS}</function>\n</tool_call>"
