version: 1
name: deepseek_v3_1
description: DeepSeek V3.1
detect: {template: <｜tool▁sep｜>, template_lacks: "```json"}
stop: <｜end▁of▁sentence｜>
reasoning: <think>{TEXT}</think>
calls: <｜tool▁calls▁begin｜>{CALLS}<｜tool▁calls▁end｜>
call: <｜tool▁call▁begin｜>{NAME}<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>
prompt:
  efforts: {none: {thinking: false}, medium: {thinking: true}}
  # The published template ignores tools.
  tools: |-
    ## Tools
    You can call these tools:
    {TOOLS}

    Write calls like this, one after the other, with arguments in JSON that fit the tool's parameters:
    <｜tool▁calls▁begin｜><｜tool▁call▁begin｜>tool_name<｜tool▁sep｜>{"key": "value"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>
