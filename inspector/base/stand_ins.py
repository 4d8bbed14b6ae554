"""Masks for secrets in a file that will be judged again."""

import hmac
import os

_MARK_LENGTH = 6


class StandIns:
    """Two secrets stay two, since a token that rotates is an edit."""

    def __init__(self) -> None:
        # Random and never written, so that a stand-in cannot be used to test guesses.
        self._key = os.urandom(32)

    def of(self, secret: bytes, length: int) -> str:
        """Padded with stars to `length`, so that offsets hold."""
        return hmac.new(self._key, secret, "sha256").hexdigest()[:_MARK_LENGTH].rjust(length, "*")
