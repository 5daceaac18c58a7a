"""One module a subcommand. Each has `run(arguments)`, which returns the exit status."""
