version: 1
name: deepseek_v3_2
description: DeepSeek V3.2
extends: deepseek_v4
detect: {vocabulary: ｜DSML｜}
calls: "\n\n<｜DSML｜function_calls>\n{CALLS}</｜DSML｜function_calls>"
prompt:
  efforts: {none: {thinking: false}, medium: {thinking: true}}
