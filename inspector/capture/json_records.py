"""Reads JSON records: one a line, pretty-printed one after another, or in an array."""

import re
from collections.abc import Iterator
from typing import Any

from inspector.base.errors import InputError
from inspector.base.json import loads
from inspector.capture import records
from inspector.capture.calls import Record
from inspector.capture.collector import UNKNOWN_RECORD, Collector
from inspector.capture.formats.native import read_pasted_error
from inspector.capture.json_stream import Cursor, Cut
from inspector.capture.sources import Source
from inspector.capture.streams import Stream, TooBig
from inspector.protocol.exchange import Place, Problem

_OPENS_ARRAY = re.compile(rb'\[\s*(?:[{\]]|"\{|\Z)')
_OPENS_RECORD = re.compile(rb'\{\s*(?:"|\Z)|"\{\\"')
_JSON_FRAGMENT = re.compile(rb'"\s*(?::|\]?\s*\})|^[\s\]]*\}')
_PYTHON_MESSAGES = re.compile(rb"'(?:messages|role)':")
_LOG_LINE = re.compile(
    rb"\W{0,8}(?:\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|(?:INFO|DEBUG|WARN(?:ING)?|ERROR)\b)"
    rb"|[\w@.]+(?:\t[\w@.]+)+\s*$"  # The header of a table.
)
_OPENS_HAR = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"log"\s*:\s*\{')
_DECORATION = re.compile(rb"```\w*\s*$|#|//|---+\s*$|,\s*$")
_LOOKAHEAD = 256
_LONGEST_PREFIX = 4096
_LONGEST_PASTE = 64 << 10
_LONGEST_FIRST_LINE = 16 << 20


class JsonRecords:
    """Can go on from where it stopped, once the file has grown."""

    def __init__(self, source: Source, collector: Collector, format: str | None) -> None:
        self._source, self._collector, self._format = source, collector, format
        self._parse = collector.builder.skimmer.parse
        self.offset, self._line = 0, 1
        self.cut: Problem | None = None
        """The last record, if it is unfinished."""
        self.parsed = 0
        self.resumable = True
        self._in_array = False
        self._by_line = False
        self._entries: int | None = None
        """How many entries of a HAR file were met."""
        self._ended_on = 0
        """The line on which the latest record ended."""
        self._is_pasted = False

    def read(self, stream: Stream) -> Iterator[None]:
        cursor = Cursor(stream, self.offset, self._line)
        self.cut, self._is_pasted = None, stream.is_pasted
        if not self.offset and _OPENS_HAR.match(stream.head):
            self._enter_har(cursor)
        while first := cursor.skip_blanks():
            self.offset, self._line = cursor.offset, cursor.line
            try:
                self._step(cursor, first)
                if self._by_line:
                    yield from self._buffered_lines(cursor)
            except TooBig as error:
                self.resumable = False
                self._collector.problem(
                    self._place(), f"{error}; the rest of the file was not read"
                )
                return
            except Cut as error:
                self.cut = Problem(self._place(), str(error))
                break
            yield
        else:
            self.offset, self._line = cursor.offset, cursor.line
            if self._in_array:
                self.cut = Problem(self._place(), "the file ends before its list of records does")
        records.finish(self._collector)

    def _buffered_lines(self, cursor: Cursor) -> Iterator[None]:
        """The common case, with little to do for each: whole records, one after each newline."""
        buffer = cursor.buffer
        while buffer.startswith(b"\n{", cursor.start, cursor.end):
            if (end := buffer.find(b"\n", cursor.start + 1, cursor.end)) < 0:
                return
            yield
            cursor.advance(1, 1)
            self.offset, self._line = cursor.offset, cursor.line
            if not self._whole_line(cursor, end - cursor.start):
                return

    def _enter_har(self, cursor: Cursor) -> None:
        self.resumable = False
        if not (cursor.enter(b"log") and cursor.enter(b"entries") and cursor.peek(1) == b"["):
            raise InputError("this looks like a HAR file, but it has no list of entries")
        cursor.advance(1)
        self._in_array, self._entries = True, self._entries or 0

    def _leave_har(self, cursor: Cursor) -> None:
        """Another may follow, where files were joined."""
        cursor.advance(1)
        cursor.leave()
        cursor.leave()
        if cursor.skip_blanks() and _OPENS_HAR.match(cursor.peek(_LOOKAHEAD)):
            self._enter_har(cursor)
        else:
            self._in_array, self._entries = False, None

    def _step(self, cursor: Cursor, first: bytes) -> None:
        if first == b"]" and self._entries is not None:
            self._leave_har(cursor)
        elif first == b"{" or (first == b'"' and cursor.peek(2) == b'"{'):
            self._record(cursor)
        elif self._in_array and first in (b",", b"]"):
            self._in_array = first == b","
            cursor.advance(1)
        elif first == b"[" and _OPENS_ARRAY.match(cursor.peek(_LOOKAHEAD)):
            self._in_array, self._by_line, self.resumable = True, False, False
            cursor.advance(1)
        elif first == b",":
            cursor.advance(1)
        elif self._in_array:
            self._collector.pass_over(UNKNOWN_RECORD)
            cursor.advance(cursor.value_length() or 1)
        else:
            self._text(cursor)

    def _record(self, cursor: Cursor) -> None:
        if self._entries is not None:
            self._entries += 1
        if (self._by_line or self._could_be_by_line(cursor)) and self._whole_line(
            cursor, cursor.line_length()
        ):
            self._by_line = True
            return
        length = 0
        try:
            value, length = cursor.parse_object(self._parse)
            if not length:
                length = cursor.value_length()
                value = self._parse(cursor.buffer, cursor.start, cursor.start + length)
        except TooBig:
            raise
        except InputError as error:
            self._skip_damage(cursor, error, length)
            return
        self._deliver(cursor, value, length)
        cursor.advance(length)
        self._ended_on = cursor.line
        one_line = cursor.line == self._line and cursor.peek(1) in (b"\r", b"\n")
        self._by_line = one_line and not self._in_array

    def _could_be_by_line(self, cursor: Cursor) -> bool:
        if self.parsed or self._in_array:
            return False
        return cursor.line_length(_LONGEST_FIRST_LINE) < _LONGEST_FIRST_LINE

    def _whole_line(self, cursor: Cursor, length: int, skip: int = 0) -> bool:
        """Read the rest of the line, from `skip` bytes on, if it is one value."""
        length -= cursor.buffer[cursor.start + length - 1] == ord("\r")
        try:
            value = self._parse(cursor.buffer, cursor.start + skip, cursor.start + length)
        except InputError:
            return False
        if skip:
            cursor.advance(skip, 0)
        self._deliver(cursor, value, length - skip)
        cursor.advance(length - skip, 0)
        return True

    def _deliver(self, cursor: Cursor, value: Any, length: int) -> None:
        self.parsed += 1
        reread = self._source.span(
            cursor.offset, cursor.buffer, cursor.start, cursor.start + length
        )
        place = self._place()
        with self._collector.reading(place):
            if isinstance(value, str):
                record = Record({}, place, reread)
                value, reread = loads(value), record.string_at()
            record = Record(value, place, reread)
            records.read_record(record, self._collector, self._format)

    def _skip_damage(self, cursor: Cursor, error: InputError, length: int) -> None:
        """Go on at the next record, or raise `Cut` if the input ends inside this one."""
        if self._in_array and length:
            self._collector.damaged(self._place(), str(error), cursor.peek(length))
            cursor.advance(length)
            return
        line = cursor.line_length()
        # A pretty-printed record ends at a line indented as its own first one is.
        spread = line < _LOOKAHEAD and cursor.peek(line).strip() == b"{"
        pending = cursor.buffer[cursor.start + line : cursor.end] if isinstance(error, Cut) else b""
        if isinstance(error, Cut) and not re.search(rb"\n\{" if spread else rb"\S", pending):
            raise error
        if not spread and read_pasted_error(
            self._paste(cursor, line), self._place(), self._collector
        ):
            cursor.advance(line)
            return
        reason = "the record is cut short" if isinstance(error, Cut) else str(error)
        self._collector.damaged(self._place(), reason, cursor.peek(line))
        cursor.advance(line)
        if spread:
            _skip_to_next_record(cursor)

    def _text(self, cursor: Cursor) -> None:
        """What is not JSON: a log's words around a record, a pasted error, or damage."""
        length = cursor.line_length()
        opening = cursor.peek(min(length, _LONGEST_PREFIX))
        # The prefix may have braces of its own, as in `{main}`.
        found = _OPENS_RECORD.search(opening)
        if _DECORATION.match(opening):
            cursor.advance(length)
        elif found and found.start() and not _JSON_FRAGMENT.search(opening, 0, found.start()):
            cursor.advance(found.start())
        elif not (found and self._whole_line(cursor, length, found.start())):
            self._stray_text(cursor, length)
            cursor.advance(length)

    def _stray_text(self, cursor: Cursor, length: int) -> None:
        place, line = self._place(), cursor.peek(length)
        if read_pasted_error(self._paste(cursor, length), place, self._collector):
            return
        expected = self._is_pasted or self._ended_on == cursor.line
        is_data = _JSON_FRAGMENT.search(line) or _PYTHON_MESSAGES.search(line)
        if is_data or not (expected or _LOG_LINE.match(line)):
            self._collector.damaged(place, "this line is not JSON", line)
        elif not expected:
            self._collector.pass_over(UNKNOWN_RECORD)

    def _paste(self, cursor: Cursor, length: int) -> str:
        return cursor.peek(length).decode("utf-8", "replace") if length < _LONGEST_PASTE else ""

    def _place(self) -> Place:
        if self._entries is not None:
            return Place(self._source.name, f"entry {self._entries}")
        if self._in_array and self._line == 1:
            return Place(self._source.name, f"item {self.parsed + self._collector.problem_count}")
        return Place(self._source.name, str(self._line))


def _skip_to_next_record(cursor: Cursor) -> None:
    """From the end of a pretty-printed record's first line, to the next line indented less."""
    members = None
    while cursor.peek(1):
        cursor.advance(1)
        length = cursor.line_length()
        opening = cursor.peek(min(length, _LOOKAHEAD))
        text = opening.lstrip()
        indent = len(opening) - len(text)
        members = members or indent
        if text and indent < max(members, 1):
            if text.startswith(b"{"):
                return
            if text.startswith(b"}") and members:
                cursor.advance(indent + 1)
                return
        cursor.advance(length)
