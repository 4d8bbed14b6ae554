"""The headers worth keeping. The rest, credentials among them, are dropped as they are read."""

from collections.abc import Iterable, Mapping
from typing import Any

BETA = "anthropic-beta"
VERSION = "anthropic-version"
ORGANIZATION = "anthropic-organization-id"
DIAGNOSTIC = "anthropic-thinking-prefix-mismatch"
REQUEST_ID = "request-id"

_ALLOWED = frozenset({BETA, VERSION, ORGANIZATION, DIAGNOSTIC, REQUEST_ID, "x-amzn-requestid"})

RawHeaders = Mapping[str, Any] | Iterable[tuple[str, Any]]


def allowed_headers(headers: RawHeaders | None) -> dict[str, str]:
    """Allow-listed headers under lower-case names, with repeats and lists joined by commas."""
    kept: dict[str, str] = {}
    for name, value in headers.items() if isinstance(headers, Mapping) else headers or ():
        key = str(name).lower()
        if key in _ALLOWED and value is not None:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            kept[key] = f"{kept[key]},{text}" if key in kept else text
    return kept
