version: 1
name: deepseek_v4
description: DeepSeek V4
detect: {vocabulary: ｜DSML｜}
stop: <｜end▁of▁sentence｜>
reasoning: <think>{TEXT}</think>
calls: "\n\n<｜DSML｜tool_calls>\n{CALLS}</｜DSML｜tool_calls>"
call: "<｜DSML｜invoke name=\"{NAME}\">\n{ARGUMENTS}</｜DSML｜invoke>\n"
argument:
  - "<｜DSML｜parameter name=\"{KEY}\" string=\"true\">{STRING}</｜DSML｜parameter>\n"
  - "<｜DSML｜parameter name=\"{KEY}\" string=\"false\">{JSON}</｜DSML｜parameter>\n"
tolerate:
  argument: "<｜DSML｜parameter name=\"{KEY}\">{VALUE}</｜DSML｜parameter>\n"
prompt:
  efforts:
    none: {thinking: false}
    medium: {thinking: true}
    max: {thinking: true, reasoning_effort: max}
