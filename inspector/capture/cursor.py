"""Finds where JSON values and lines end in a stream, through one reused buffer."""

import re
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from math import inf
from typing import TypeVar

import msgspec

from inspector.base.errors import InputError
from inspector.base.json import MAX_NESTING, TOO_DEEP
from inspector.capture.streams import CHUNK, MAX_RECORD, RECORD_TOO_BIG, Stream, TooBig

# Joined files leave byte-order marks between records, and JSON text sequences a separator.
_BLANKS = re.compile(rb"[ \t\r\n\x1e]*(?:\xef\xbb\xbf[ \t\r\n]*)?")
# Repeats are bounded because the matcher's memory grows with them.
_TO_BRACKET = re.compile(rb'[^"\[\]{}]*(?:"[^"\\\n]{0,200}"[^"\[\]{}]*){0,200}')
_TO_QUOTE = re.compile(rb'[^"\\\n]*(?:\\[^\n][^"\\\n]*){0,2000}')
_SCALAR = re.compile(rb"[^,\]}\s]{0,400}")
_QUOTE, _NEWLINE = b'"\n'
_FIRST_KEY = re.compile(rb'\{\s{0,80}"[^"]{0,80}"')
_BETWEEN = re.compile(rb"[,\s]*")
_GUESSES = 8
_SMALLEST_CHUNK = 16 << 10
_LONGEST_INDENT = 256
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode

T = TypeVar("T")


class Cut(InputError):
    """The input ends inside a value."""


class Cursor:
    """`buffer[start:end]` is read and not yet consumed. Lengths count from `start`."""

    def __init__(self, stream: Stream, offset: int = 0, line: int = 1) -> None:
        self._stream = stream
        # Clearing a whole `CHUNK` of memory takes longer than reading a small file.
        self._chunk = max(len(stream.head) or CHUNK, _SMALLEST_CHUNK)
        self.buffer = bytearray()
        self.start = self.end = 0
        self.offset = offset
        self.line = line
        self._longest = 0

    def fill(self) -> bool:
        """Read more. False at the end of the input."""
        pending = self.end - self.start
        if pending > MAX_RECORD:
            raise TooBig(RECORD_TOO_BIG)
        if len(self.buffer) < pending + self._chunk:
            self.buffer += bytes(pending + self._chunk - len(self.buffer))
        with memoryview(self.buffer) as view:
            if self.start:
                view[:pending] = view[self.start : self.end]
            self.start, self.end = 0, pending
            self.end += self._stream.readinto(view[pending : pending + self._chunk])
        return self.end > pending

    def peek(self, count: int) -> bytes:
        while self.end - self.start < count and self.fill():
            pass
        return bytes(self.buffer[self.start : min(self.start + count, self.end)])

    def advance(self, length: int, lines: int | None = None) -> None:
        """Consume bytes. Give `lines` where it is known: counting costs a pass over them."""
        stop = self.start + length
        if lines is None:
            # Looking is much quicker than counting, and a long record is often on one line.
            first = self.buffer.find(b"\n", self.start, stop)
            lines = self.buffer.count(b"\n", first, stop) if first >= 0 else 0
        self.line += lines
        self.start = stop
        self.offset += length

    def skip_blanks(self) -> bytes:
        """Consume white space, and return the byte after it: none at the end of the input."""
        began = self.offset
        while self.peek(3):
            length = self._match(_BLANKS, 0)
            if not length:
                return self.peek(1)
            self.advance(length)
            if self.offset - began > MAX_RECORD:
                raise TooBig(RECORD_TOO_BIG)
        return b""

    def line_length(self, enough: float = inf) -> int:
        """Up to the next newline or the end of the input, unless `enough` bytes come first."""
        searched = 0
        while (found := self.buffer.find(b"\n", self.start + searched, self.end)) < 0:
            searched = self.end - self.start
            if searched >= enough or not self.fill():
                return searched
        return found - self.start

    def value_length(self) -> int:
        """Of the value ahead, going by its brackets and quotes alone."""
        first = self.peek(400)[:1]
        if first == b'"':
            return self._string_end(1)
        if first not in (b"{", b"["):
            return self._match(_SCALAR, 0)
        return self.parse_object(_check_syntax)[1] or self._balanced_length()

    def parse_object(self, parse: Callable[[bytearray, int, int], T]) -> tuple[T | None, int]:
        """The object ahead and its length, if a guess at where it ends parses. Else None and 0.

        Records in a row open alike, so one probably ends just ahead of the next such opening.
        """
        key = _FIRST_KEY.match(self.buffer, self.start, self.end)
        if key is None:
            return None, 0
        opening, searched = bytes(key[0]), 1
        reach = 2 * self._longest + 4 * CHUNK
        for _ in range(_GUESSES):
            while (found := self.buffer.find(opening, self.start + searched, self.end)) < 0:
                searched = max(self.end - self.start - len(opening), searched)
                if searched > reach or not self.fill():
                    break
            stop = self.buffer.rfind(b"}", self.start, self.end if found < 0 else found) + 1
            if stop and (found < 0 or _BETWEEN.fullmatch(self.buffer, stop, found)):
                with suppress(InputError):
                    value = parse(self.buffer, self.start, stop)
                    self._longest = max(self._longest, stop - self.start)
                    return value, stop - self.start
            if found < 0:
                break
            searched = found + 1 - self.start
        return None, 0

    def _balanced_length(self) -> int:
        at, depth, closed_at = 0, 0, -1
        while True:
            at = self._match(_TO_BRACKET, at)
            if self.start + at == self.end:
                self._need_more()
                continue
            byte = self.buffer[self.start + at]
            if byte == _QUOTE:
                at = self._string_end(at + 1)
            elif byte in b"]}":
                at = closed_at = at + 1
                depth -= 1
                if not depth:
                    self._longest = max(self._longest, at)
                    return at
            else:
                depth += 1
                # Envelopes and archives of them add a few levels to a body's own.
                if depth > MAX_NESTING + 16:
                    raise InputError(TOO_DEEP)
                if 0 <= at - closed_at <= 2 and self._match(_BLANKS, max(closed_at, 0)) == at > 0:
                    raise InputError("the record is cut short")
                at += 1

    def enter(self, key: bytes) -> bool:
        """Move to the value of this member of the object ahead."""
        if self.skip_blanks() != b"{":
            return False
        while self.skip_blanks() in (b"{", b","):
            self.advance(1)
            self.skip_blanks()
            length = self.value_length()
            name = self.peek(length)
            self.advance(length)
            if self.skip_blanks() != b":":
                return False
            self.advance(1)
            self.skip_blanks()
            if name[1:-1] == key:
                return True
            self.advance(self.value_length())
        return False

    def leave(self) -> None:
        """Move past the remaining members of the object that we are in."""
        while (first := self.skip_blanks()) not in (b"}", b""):
            self.advance(1 if first in b",:" else self.value_length() or 1)
        self.advance(len(first))

    def skip_indented(self) -> None:
        """From the end of a pretty-printed object's first line, to the next line indented less."""
        members = 0
        while self.peek(1):
            self.advance(1)
            length = self.line_length()
            opening = self.peek(min(length, _LONGEST_INDENT))
            text = opening.lstrip()
            indent = len(opening) - len(text)
            members = members or indent
            if text and indent < max(members, 1):
                if text.startswith(b"{"):
                    return
                if text.startswith(b"}") and members:
                    self.advance(indent + 1)
                    return
            self.advance(length)

    def _string_end(self, at: int) -> int:
        while True:
            at = self._match(_TO_QUOTE, at)
            ahead = self.buffer[self.start + at : min(self.start + at + 2, self.end)]
            if ahead[:1] == b'"':
                return at + 1
            if _NEWLINE in ahead:
                raise InputError("the record is cut short inside a string")
            if len(ahead) < 2:
                self._need_more()

    def _match(self, pattern: re.Pattern[bytes], at: int) -> int:
        match = pattern.match(self.buffer, self.start + at, self.end)
        assert match, "these patterns match the empty string"
        return match.end() - self.start

    def _need_more(self) -> None:
        if not self.fill():
            raise Cut("the last record is cut short")


def _check_syntax(buffer: bytearray, start: int, stop: int) -> None:
    with memoryview(buffer) as view, view[start:stop] as value:
        try:
            _skip_value(value)
        except (msgspec.DecodeError, RecursionError):
            raise InputError("it is not one value") from None


def member_bytes(data: bytes, key: str) -> bytes:
    """The exact bytes of the value under this key."""
    cursor = Cursor(Stream(BytesIO(data).readinto))
    if not cursor.enter(key.encode()):
        raise InputError("the request's bytes cannot be found in its record")
    return cursor.peek(cursor.value_length())
