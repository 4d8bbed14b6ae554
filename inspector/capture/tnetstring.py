"""Typed netstrings, `<length>:<bytes><tag>`, in which mitmproxy stores its flows."""

import re
from typing import Any

from inspector.base.errors import InputError
from inspector.capture.limits import MAX_PARTS

LENGTH = re.compile(rb"([0-9]{1,18}):")

_DAMAGED = "the flow is damaged"
_DEEPEST = 32


def parse(data: bytes, wanted: frozenset[str]) -> Any:
    """One value. If it is a dictionary, only the `wanted` members are read."""
    try:
        return _Parser(data).value(*_bounds(data, 0, len(data)), 0, wanted)
    except ValueError:
        raise InputError(_DAMAGED) from None


class _Parser:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._values = 0

    def value(self, start: int, end: int, depth: int, wanted: frozenset[str] | None = None) -> Any:
        data = self._data
        tag = data[end : end + 1]
        if tag == b"]":
            return [self.value(*item, depth + 1) for item in self._items(start, end, depth)]
        if tag == b"}":
            items = self._items(start, end, depth)
            # Keys are text in current versions and bytes in old ones.
            keys = [data[first:last].decode("latin-1") for first, last in items[::2]]
            return {
                key: self.value(*item, depth + 1)
                for key, item in zip(keys, items[1::2], strict=True)
                if wanted is None or key in wanted
            }
        return _scalar(tag, data[start:end])

    def _items(self, start: int, end: int, depth: int) -> list[tuple[int, int]]:
        items = []
        while start < end:
            self._values += 1
            if depth > _DEEPEST or self._values > MAX_PARTS:
                raise InputError("the flow has more parts or levels than any HTTP call does")
            items.append(_bounds(self._data, start, end))
            start = items[-1][1] + 1
        return items


def _bounds(data: bytes, at: int, limit: int) -> tuple[int, int]:
    """Of the payload of the value at `at`. Its tag is the byte after."""
    length = LENGTH.match(data, at, limit)
    if length is None or length.end() + int(length[1]) >= limit:
        raise InputError(_DAMAGED)
    return length.end(), length.end() + int(length[1])


def _scalar(tag: bytes, payload: bytes) -> Any:
    match tag:
        case b",":
            return payload
        case b";":
            return payload.decode("utf-8", "replace")
        case b"#":
            return int(payload)
        case b"^":
            return float(payload)
        case b"!":
            return payload == b"true"
        case b"~":
            return None
    raise InputError(_DAMAGED)
