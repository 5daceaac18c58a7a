version: 1
name: mistral
description: Ministral 3, and other recent Mistral models
detect: {template: ["[TOOL_CALLS]", "[ARGS]"], template_lacks: "[CALL_ID]"}
stop: </s>
reasoning: "[THINK]{TEXT}[/THINK]"
call: "[TOOL_CALLS]{NAME}[ARGS]{ARGUMENTS}"
ids: {length: 9, alphabet: abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789}
