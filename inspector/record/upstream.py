"""The one server that requests go to."""

import re
from collections.abc import Mapping

from msgspec import Struct
from yarl import URL

from inspector.base.errors import InputError

BASE_URL_VARIABLE = "ANTHROPIC_BASE_URL"
CLAUDE_API = "https://api.anthropic.com"

# Some gateways take their key as a part of the path.
_MAY_BE_A_KEY = re.compile(r"[^/]{16,}")


class Upstream(Struct, frozen=True):
    url: URL
    """As given, so it may hold credentials."""

    def __str__(self) -> str:
        """Safe to show and to write."""
        return f"{self.url.origin()}{_MAY_BE_A_KEY.sub('***', self._prefix)}"

    @property
    def _prefix(self) -> str:
        return self.url.raw_path.rstrip("/")

    @property
    def credentials(self) -> list[str]:
        """Every part of the URL that may be one."""
        user = [self.url.user or "", self.url.password or ""]
        return [*user, *_MAY_BE_A_KEY.findall(self._prefix), *self.url.query.values()]

    def locate(self, target: str) -> URL:
        """Where a request's path and query go. They are not parsed, so they cannot name a host."""
        if query := self.url.raw_query_string:
            target += f"{'&' if '?' in target else '?'}{query}"
        return self.url.origin().with_path(self._prefix + target, encoded=True)


def choose_upstream(option: str | None, environment: Mapping[str, str]) -> Upstream:
    source, text = "--upstream", option
    if text is None:
        source, text = BASE_URL_VARIABLE, environment.get(BASE_URL_VARIABLE) or CLAUDE_API
    return Upstream(http_url(text, source))


def http_url(text: str, source: str) -> URL:
    """The error names `source` and never quotes the text, which may hold a password."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise InputError(f"{source} is not a valid http:// or https:// URL")
