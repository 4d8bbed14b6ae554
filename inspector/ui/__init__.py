"""The terminal app. It shows what the core found, and decides nothing."""
