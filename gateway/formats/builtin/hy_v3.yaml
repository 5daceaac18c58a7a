version: 1
name: hy_v3
description: Tencent Hunyuan V3 (Hy3)
extends: hy_v4
detect: {template: [hy_Assistant, <tool_sep], template_lacks: hy_middle}
stop: <｜hy_eos{suffix}｜>
calls: "<tool_calls{suffix}>\n{CALLS}</tool_calls{suffix}>"
call: "<tool_call{suffix}>{NAME}<tool_sep{suffix}>\n{ARGUMENTS}</tool_call{suffix}>\n"
argument: "<arg_key{suffix}>{KEY}</arg_key{suffix}>\n<arg_value{suffix}>{VALUE}</arg_value{suffix}>\n"
value_ends: []
prompt:
  efforts: {none: {reasoning_effort: no_think}, low: {reasoning_effort: low}, high: {reasoning_effort: high}}
