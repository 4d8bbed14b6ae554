"""Takes the credentials that a client uses out of the bodies that it sends and receives.

Each is replaced by a stand-in of its own, the same one everywhere. So two requests differ after
masking exactly where they differed before, and every verdict stays as it was.
"""

import hmac
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from inspector.base.jsonio import dumps, loads
from inspector.base.text import utf8

_CREDENTIAL_NAME = re.compile(r"(?i)(?!.*idempotency).*(auth|key|token|secret|passw|cookie|cred)")
_MCP_TOKEN = re.compile(rb'"authorization_token"\s*:\s*"((?:[^"\\]++|\\.)++)"')
# No JSON or URL encoder respells these characters, so a run of them is found however it is quoted.
_RUN = re.compile(r"[\w-]+", re.ASCII)
_MARK_LENGTH = 6
_SHORTEST = 8
_MOST_REMEMBERED = 32


class Secrets:
    def __init__(self, always: Iterable[str] = ()) -> None:
        self._always = list(always)
        # Random and never written, so that a stand-in cannot be used to test guesses.
        self._key = os.urandom(32)
        self._recent: dict[bytes, None] = {}
        self._in_content: dict[bytes, bytes] = {}

    def mask(self, line: bytes, credentials: Iterable[str]) -> tuple[bytes, dict[bytes, bytes]]:
        """The masked line, and each secret first found in it with its stand-in.

        Earlier lines may hold those too, from before they were known to be secrets.
        """
        values = [*self._always, *credentials]

        def without_token(match: re.Match[bytes]) -> bytes:
            values.append(loads(b'"%b"' % match[1]))
            return match[0][: match.start(1) - match.start()] + self._stand_in(values[-1]) + b'"'

        if b'"authorization_token"' in line:
            line = _MCP_TOKEN.sub(without_token, line)
        current = dict.fromkeys(part for value in values for part in _telling_parts(value))
        earlier = [secret for secret in self._recent if secret not in current]
        self._recent = dict.fromkeys([*current, *earlier[:_MOST_REMEMBERED]])
        for secret, stand_in in self._in_content.items():
            line = line.replace(secret, stand_in)
        found = {}
        for secret in sorted(self._recent.keys() - self._in_content.keys(), key=len, reverse=True):
            if secret in line:
                found[secret] = self._in_content[secret] = self._stand_in(secret.decode())
                line = line.replace(secret, found[secret])
        return line, found

    def _stand_in(self, secret: str) -> bytes:
        """As long as the secret, so that byte offsets hold."""
        data = utf8(secret)
        mark = hmac.new(self._key, data, "sha256").hexdigest()[:_MARK_LENGTH]
        return mark.encode().rjust(max(len(data), _SHORTEST), b"*")


def credentials_in(*fields: Mapping[str, str] | None) -> list[str]:
    """The values of the headers or query parameters that are named like credentials."""
    pairs = (pair for each in fields if each for pair in each.items())
    return [value for name, value in pairs if _CREDENTIAL_NAME.match(name)]


def _telling_parts(credential: str) -> Iterator[bytes]:
    """What to look for in JSON: the key without its `Bearer`, or each cookie of a list."""
    for word in re.split(r"[\s;]+", credential):
        parts = [run for run in _RUN.findall(word) if _is_telling(run)]
        for part in parts or filter(_is_telling, [word]):
            yield dumps(part)[1:-1]


def _is_telling(text: str) -> bool:
    """A placeholder key such as `test`, or a number, would match ordinary content."""
    if len(text) < _SHORTEST or not re.search(r"[A-Za-z]", text):
        return False
    return len(text) >= 2 * _SHORTEST or not text.isalpha()
