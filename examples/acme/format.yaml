version: 1
name: acme
stop: <|im_end|>
reasoning: "<plan>{TEXT}</plan>\n"
call: "<use tool={NAME}>\n{ARGUMENTS}</use>"
argument: "<set {KEY}>{VALUE}</set>\n"
separator: "\n"
