"""What differs between two requests: messages are aligned first, then bytes."""
