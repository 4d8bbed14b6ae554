"""A request as the API reads it: `system`, `tools` and messages, each distinct one held once."""
