version: 1
name: hy_v4
description: Tencent Hunyuan V4 (Hy4)
detect: {template: hy_middle}
variables:
  suffix: {token: '<tool_calls(:[^\s>]+)?>'}
stop: <｜hy_end{suffix}｜>
reasoning: <think{suffix}>{TEXT}</think{suffix}>
calls: <tool_calls{suffix}>{CALLS}</tool_calls{suffix}>
call: <tool_call{suffix}>{NAME}{ARGUMENTS}</tool_call{suffix}>
argument: <arg_key{suffix}>{KEY}</arg_key{suffix}><arg_value{suffix}>{VALUE}</arg_value{suffix}>
value_ends: </tool_call{suffix}></tool_calls{suffix}>{END}
text_after_calls: drop
prompt:
  # Every release has these two levels, and the template raises on one that it lacks.
  efforts: {none: {reasoning_effort: no_think}, high: {reasoning_effort: high}}
