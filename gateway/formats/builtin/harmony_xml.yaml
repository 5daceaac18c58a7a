version: 1
name: harmony_xml
description: Reflection Beam
detect:
  - template: [<|channel|>, rfl:parameter]
  - vocabulary: <rfl:parameter name="
stop: [<|return|>, <|call|>, <|endoftext|>, <|im_end|>, <|fim_pad|>, <|repo_name|>, <|file_sep|>]
next: <|end|><|start|>assistant
reasoning: <|channel|>analysis<|message|>{TEXT}
reasoning_repeats: true
answer: ["<|channel|>final<|message|>{TEXT}", "<|channel|>final <|constrain|>json<|message|>{TEXT}"]
call: " to={NAME}<|channel|>analysis <|constrain|>xml<|message|>{ARGUMENTS}"
separator: <|end|><|start|>assistant
argument: "<rfl:parameter name=\"{KEY}\">\n{VALUE}\n</rfl:parameter>"
argument_separator: ["\n", ""]
key_order: [declared, sorted]
# The closer is one token that starts with a newline. Once the model has written that newline as text, it cannot close.
closer_optional: true
value_ends:
  - "\n<rfl:parameter name=\""
  - <rfl:parameter name="
  - "\n<|end|>"
  - <|end|><|start|>
  - "\n{END}"
  - "<|end|>{END}"
  - "{END}"
header:
  opens: [<|channel|>, to=, <|constrain|>, <|message|>]
  closes: <|message|>
  routes:
    - {match: '^(user|system|developer)\b|\bto=assistant(?![\w.-])', to: drop}
    - {match: '\bto=(?P<name>[^\s<][^<]*)', to: call}
    - {match: '<\|channel\|>\s*final', to: answer}
    - {match: '<\|channel\|>', to: reasoning}
    - {match: '', to: answer}
prompt:
  efforts:
    minimal: {reasoning_effort: minimal}
    low: {reasoning_effort: low}
    medium: {reasoning_effort: medium}
    high: {reasoning_effort: high}
    xhigh: {reasoning_effort: xhigh}
    max: {reasoning_effort: max}
