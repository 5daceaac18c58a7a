version: 1
name: smollm2
description: SmolLM2 Instruct
detect:
  template: <|im_start|>
  template_lacks: tools
  vocabulary: [<repo_name>, <reponame>, <jupyter_script>]
stop: [<|im_end|>, <|endoftext|>]
calls: <tool_call>[{CALLS}]</tool_call>
call: '{"name": "{NAME}", "arguments": {ARGUMENTS}}'
separator: [", ", ","]
prompt:
  tools: |-
    You are an assistant that can call functions. You have access to the following tools:
    <tools>{TOOLS}</tools>

    When a function helps with the request, reply with the calls in this format and nothing else:
    <tool_call>[{"name": "func_name", "arguments": {"argument": "value"}}]</tool_call>
    When none helps, answer in plain text.
  result: "The function {NAME} returned: {TEXT}"
  # Given a bare result, the model repeats its call.
  results: "{RESULTS}\n\nUse this result to answer my question in plain text."
