"""One module per command, with `EXAMPLES`, `configure(parser)` and `run(arguments) -> int`."""
