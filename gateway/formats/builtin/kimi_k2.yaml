version: 1
name: kimi_k2
description: Kimi K2, K2 Thinking, K2.5
detect: {template: <|tool_calls_section_begin|>}
stop: [<|im_end|>, "[EOS]"]
reasoning: <think>{TEXT}</think>
calls: <|tool_calls_section_begin|>{CALLS}<|tool_calls_section_end|>
call: <|tool_call_begin|>{ID}<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>
ids: {shape: "functions.{NAME}:{INDEX}"}
prompt:
  efforts: {none: {thinking: false}, medium: {thinking: true}}
  split_pattern: "[\\p{Han}]+\
    |[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?\
    |[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}&&[^\\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?\
    |\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
