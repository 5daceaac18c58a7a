version: 1
name: solar_open
description: Upstage Solar Open 100B
detect:
  - template: [<|tool_call:begin|>, <|tool_call:args|>]
  - vocabulary: [<|tool_call:begin|>, <|tool_call:args|>]
stop: [<|flush|>, <|calls|>]
next: <|end|><|begin|>assistant
reasoning: <|think|>{TEXT}
answer: <|content|>{TEXT}
calls: <|tool_calls|>{CALLS}
call: <|tool_call:begin|>{ID}<|tool_call:name|>{NAME}<|tool_call:args|>{ARGUMENTS}<|tool_call:end|>
ids: {length: 10}
prompt:
  efforts:
    minimal: {reasoning_effort: minimal}
    low: {reasoning_effort: low}
    medium: {reasoning_effort: medium}
    high: {reasoning_effort: high}
