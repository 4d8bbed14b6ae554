"""Results in words, as styled lines that the terminal, the app and reports all draw."""
