version: 1
name: deepseek_v4_1
description: DeepSeek V4.1
extends: deepseek_v4
detect: {vocabulary: ｜DSML｜}
calls: "\n\n<｜DSML｜ calls>\n{CALLS}</｜DSML｜ calls>"
call: "<｜DSML｜ invoke name=\"{NAME}\">\n{ARGUMENTS}</｜DSML｜ invoke>\n"
argument:
  - "<｜DSML｜ parameter name=\"{KEY}\" string=\"true\">{STRING}</｜DSML｜ parameter>\n"
  - "<｜DSML｜ parameter name=\"{KEY}\" string=\"false\">{JSON}</｜DSML｜ parameter>\n"
tolerate:
  argument: "<｜DSML｜ parameter name=\"{KEY}\">{VALUE}</｜DSML｜ parameter>\n"
prompt:
  efforts: {none: {enable_thinking: false}, medium: {enable_thinking: true}}
