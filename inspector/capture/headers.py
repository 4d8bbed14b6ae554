"""The headers worth keeping. The rest, credentials among them, are dropped as they are read."""

from collections.abc import Iterable, Mapping
from typing import Any

BETA = "anthropic-beta"
VERSION = "anthropic-version"
ORGANIZATION = "anthropic-organization-id"
DIAGNOSTIC = "anthropic-thinking-prefix-mismatch"
REQUEST_ID = "request-id"
AWS_REQUEST_ID = "x-amzn-requestid"

_ALLOWED = frozenset({BETA, VERSION, ORGANIZATION, DIAGNOSTIC, REQUEST_ID, AWS_REQUEST_ID})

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


def header_pairs(headers: Any) -> list[tuple[str, Any]]:
    """Headers from a mapping, a list of pairs or a list of `{name, value}`. Junk gives none."""
    pairs = []
    items = headers.items() if isinstance(headers, dict) else headers
    for item in items if isinstance(headers, dict | list) else ():
        pair = (item.get("name"), item.get("value")) if isinstance(item, dict) else item
        if isinstance(pair, tuple | list) and len(pair) == 2:
            name, value = (p.decode("latin-1") if isinstance(p, bytes) else p for p in pair)
            pairs.append((str(name), value))
    return pairs


def content_encoding(headers: RawHeaders | None) -> str:
    for name, value in headers.items() if isinstance(headers, Mapping) else headers or ():
        if str(name).lower() == "content-encoding":
            return str(value[0] if isinstance(value, list) and value else value)
    return ""
