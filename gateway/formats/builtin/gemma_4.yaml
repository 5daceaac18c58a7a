version: 1
name: gemma_4
description: Gemma 4
detect: {template: [<|tool_call>, <|"|>]}
stop: [<turn|>, <eos>, <|tool_response>]
reasoning: "<|channel>thought\n{TEXT}\n<channel|>"
call: <|tool_call>call:{NAME}{ARGUMENTS}<tool_call|>
dialect: bare
quote: <|"|>
key_order: [sorted, declared]
tolerate:
  call: <|tool_call>{NAME}{ARGUMENTS}<tool_call|>
prompt:
  efforts: {none: {enable_thinking: false}, medium: {enable_thinking: true}}
