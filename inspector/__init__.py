"""See which thinking blocks survive in a recorded Claude session, and why."""

__version__ = "0.1.0"
