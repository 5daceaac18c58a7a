version: 1
name: harmony
description: OpenAI gpt-oss
detect:
  vocabulary: [<|channel|>, <|message|>, <|call|>, <|return|>]
  vocabulary_lacks: <rfl:parameter name="
  template_lacks: [rfl:parameter, llm-jp-harmony]
stop: [<|return|>, <|call|>, <|endoftext|>]
variables:
  channel: [commentary, analysis, final]
  type: [" <|constrain|>json", " json", "<|constrain|>json", ""]
  code: ["", " code", " <|constrain|>code", " json", " <|constrain|>json"]
next: <|end|><|start|>assistant
reasoning: <|channel|>analysis<|message|>{TEXT}
reasoning_repeats: true
preamble: <|channel|>commentary<|message|>{TEXT}
answer: ["<|channel|>final<|message|>{TEXT}", "<|channel|>final{type}<|message|>{TEXT}"]
call:
  - <|channel|>{channel} to=functions.{NAME}{type}<|message|>{ARGUMENTS}
  - " to=functions.{NAME}<|channel|>{channel}{type}<|message|>{ARGUMENTS}"
separator: <|end|><|start|>assistant
builtin:
  call:
    - <|channel|>{channel} to={NAME}{code}<|message|>{ARGUMENTS}
    - " to={NAME}<|channel|>{channel}{code}<|message|>{ARGUMENTS}"
  tools: {python: [python], browser: [browser.search, browser.open, browser.find], container: [container.exec]}
  raw: python
header:
  opens: [<|channel|>, to=, <|constrain|>, <|message|>]
  closes: <|message|>
  routes:
    - {match: '^(user|system|developer|tool)\b|^functions\.|\bto=assistant(?![\w.-])', to: drop}
    - {match: '\bto=functions\.(?P<name>[^\s<][^<]*)', to: call}
    - {match: '\bto=(?P<name>python)(?![\w.-])(?!.*json)', to: raw_builtin}
    - {match: '\bto=(?P<name>(python|browser|container)(\.[\w.]+)?)(?![\w-])', to: builtin}
    - {match: '\bto=(?!functions\.)(?P<name>[^\s<]+)', to: call}
    - {match: '\bto=functions\.', to: drop}
    - {match: '<\|channel\|>\s*(final|commentary)', to: answer}
    - {match: '<\|channel\|>', to: reasoning}
    - {match: '', to: answer}
prompt:
  renderer: harmony
  efforts: {low: {reasoning_effort: low}, medium: {reasoning_effort: medium}, high: {reasoning_effort: high}}
