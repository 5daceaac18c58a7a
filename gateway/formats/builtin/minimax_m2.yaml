version: 1
name: minimax_m2
description: MiniMax M2
detect: {template: <minimax:tool_call>}
stop: "[e~["
reasoning: "<think>\n{TEXT}\n</think>\n\n"
calls: "\n<minimax:tool_call>\n{CALLS}</minimax:tool_call>"
call: "<invoke name=\"{NAME}\">\n{ARGUMENTS}</invoke>\n"
argument: "<parameter name=\"{KEY}\">{VALUE}</parameter>\n"
