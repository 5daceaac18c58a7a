version: 1
name: mistral_small
description: Mistral Small 3.2
extends: mistral
detect: {template: ["[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"]}
call: ["[TOOL_CALLS]{NAME}[CALL_ID]{ID}[ARGS]{ARGUMENTS}", "[TOOL_CALLS]{NAME}[ARGS]{ARGUMENTS}"]
