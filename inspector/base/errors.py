"""The one error that front ends show as a message instead of a traceback."""


class InputError(Exception):
    """Something the user gave us cannot be used. The message says what, and where."""
