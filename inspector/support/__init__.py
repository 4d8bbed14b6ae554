"""What a support engineer asks of a diagnosis: where to look, what it cost, what to send back."""
