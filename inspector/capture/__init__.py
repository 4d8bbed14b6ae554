"""From bytes to exchanges: containers, formats, and the order in which requests were sent."""
