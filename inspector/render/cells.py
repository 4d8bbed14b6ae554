"""Draws the bytes of a value as text or hex, or quotes them, with credentials masked."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter

from inspector.base.secrets import mask_credential_bytes
from inspector.base.text import MASKING_MARGIN, safe, visible
from inspector.diff.align import inside_character
from inspector.diff.model import ByteEdit, Change, Diff, Stretch, Value
from inspector.diff.requests import JsonPaths
from inspector.render.lines import Excerpt, Line, Role, Span, cells

_LONGEST_WORD = 16
_PAGE = MASKING_MARGIN
# Glyphs, because an escape would look like the two characters that a client may have sent instead.
_CONTROL_GLYPHS = str.maketrans("\n\r\t", "↵␍⇥")
_ONE_CELL_EACH = re.compile(rb"[\x20-\x7e\n\r\t]*")
_LINE_END = re.compile(rb"[ \t\r]*(?:\n|\Z)")
_BYTE_GLYPHS = bytes(byte if 0x20 <= byte < 0x7F else ord(".") for byte in range(256))
_CONTEXT = 32
_LONGEST_CHANGE = 96
_MOST_EXCERPTS = 3


class Side:
    """One side of a change: its bytes, which of them changed, and which must not be shown."""

    def __init__(
        self, value: Value | None, changed: Sequence[range] = (), *, wire: bool = False
    ) -> None:
        """`value` is None for the side that an addition or a removal lacks."""
        value = value or Value("", b"")
        self.data = value.data
        self._value = value
        self._changed = [span for span in changed if span]
        self._pages: dict[int, bytes] = {}
        self._paths = JsonPaths(value.data) if wire else None

    def path(self, offset: int) -> str:
        return safe(self._paths.at(offset) if self._paths else self._value.path)

    def masked(self, span: range) -> bytes:
        if self._value.secret:
            return b"*" * len(span)
        first = span.start // _PAGE
        pages = b"".join(map(self._page, range(first, span.stop // _PAGE + 1)))
        return pages[span.start - first * _PAGE : span.stop - first * _PAGE]

    def parts(self, span: range) -> Iterator[tuple[range, bool]]:
        """The span cut into unchanged and changed parts."""
        at = span.start
        index = bisect_right(self._changed, at, key=attrgetter("stop"))
        while index < len(self._changed) and self._changed[index].start < span.stop:
            changed = self._changed[index]
            if at < changed.start:
                yield range(at, changed.start), False
            start, at = max(at, changed.start), min(span.stop, changed.stop)
            yield range(start, at), True
            index += 1
        if at < span.stop:
            yield range(at, span.stop), False

    def text(self, span: range) -> str:
        """Masked, but with its invisible characters still in it."""
        masked = self.masked(span)
        real = self.data[span.start : span.stop]
        if masked != real:
            # One star for a character, so that masking never makes a row wider.
            kept = (i for i, byte in enumerate(masked) if byte == real[i] or real[i] & 0xC0 != 0x80)
            masked = bytes(masked[i] for i in kept)
        return masked.decode("utf-8", "backslashreplace")

    def _page(self, number: int) -> bytes:
        # Masking a megabyte costs more than diffing it, so only pages on show are masked.
        if number not in self._pages:
            start = number * _PAGE
            lead = min(start, MASKING_MARGIN)
            window = self.data[start - lead : start + _PAGE + MASKING_MARGIN]
            self._pages[number] = mask_credential_bytes(window)[lead : lead + _PAGE]
        return self._pages[number]


class TextColumn:
    """Lines of text. A long line counts as several, so that it folds around its changes too."""

    def __init__(self, width: int) -> None:
        self.width = width

    def row_end(self, data: bytes, start: int, limit: int) -> int:
        """After a space, if there is one near the end of a full row."""
        stop = self._full_row_end(data, start, limit)
        if stop == limit or data[stop - 1] in b" \n":
            return stop
        return data.rfind(b" ", max(stop - _LONGEST_WORD, (start + stop) // 2), stop) + 1 or stop

    def _full_row_end(self, data: bytes, start: int, limit: int) -> int:
        stop = min(limit, start + self.width)
        stop = data.find(b"\n", start, stop) + 1 or stop
        if _ONE_CELL_EACH.fullmatch(data, start, stop):
            return stop
        whole_line = stop == limit or data[stop - 1] == ord("\n")
        if whole_line and _drawn_width(data[start:stop]) <= self.width:
            return stop
        room, stop = self.width, start
        while stop < limit and (stop == start or data[stop - 1] != ord("\n")):
            end = stop + 1
            while end < min(limit, stop + 4) and inside_character(data, end):
                end += 1
            room -= _drawn_width(data[stop:end])
            if room < 0 and stop > start:
                break
            stop = end
        return stop

    def row_start(self, data: bytes, stop: int, limit: int) -> int:
        """Where the row that ends at `stop` starts."""
        start = max(limit, stop - self.width)
        line = data.rfind(b"\n", max(limit, start - 1), stop - 1) + 1
        return line or _word_start(data, start, limit, stop - 1)

    def lead(self, data: bytes, change: int, limit: int) -> int:
        """Where to start drawing, so that a change has its line or enough of it ahead."""
        start = max(limit, change - self.width + 8)
        line = data.rfind(b"\n", max(limit, start - 1), change) + 1
        if line or start == limit:
            return line or start
        return _word_start(data, change - self.width // 3, limit, change)

    def trail(self, data: bytes, change: int, limit: int) -> int:
        stop = min(limit, change + self.width)
        line = data.find(b"\n", change, stop) + 1
        if line or stop == limit:
            return line or stop
        return _character_start(data, change + self.width // 3, change)

    def draw(self, side: Side, span: range, role: Role, changed_role: Role) -> Line:
        line: Line = []
        for part, changed in side.parts(span):
            text = side.text(part)
            marked = changed and changed_role != role
            if not marked and (text != "\n" or not changed):
                text = text.removesuffix("\n")
            if changed:
                text = _with_edge_spaces(text, side.data, part)
            line.append(Span(_drawn(text), changed_role if changed else role))
        return line


class HexColumn:
    """Rows of bytes in hex, with their ASCII beside them."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._count = next((count for count in (32, 16, 8, 4) if 4 * count < width), 2)

    def row_end(self, data: bytes, start: int, limit: int) -> int:
        return min(limit, start + self._count)

    def row_start(self, data: bytes, stop: int, limit: int) -> int:
        return max(limit, stop - self._count)

    def lead(self, data: bytes, change: int, limit: int) -> int:
        return max(limit, change - change % self._count)

    def trail(self, data: bytes, change: int, limit: int) -> int:
        return min(limit, change + -change % self._count)

    def draw(self, side: Side, span: range, role: Role, changed_role: Role) -> Line:
        digits: Line = []
        glyphs: Line = []
        for part, changed in side.parts(span):
            masked = side.masked(part)
            pairs = zip(masked, side.data[part.start : part.stop], strict=True)
            text = " ".join(f"{byte:02x}" if byte == real else "**" for byte, real in pairs)
            style = changed_role if changed else role
            digits += [Span(text, style), Span(" ", role)]
            glyphs.append(Span(masked.translate(_BYTE_GLYPHS).decode(), style))
        return [*digits, Span("   " * (self._count - len(span)) + " ", role), *glyphs]


ByteColumn = TextColumn | HexColumn


def offset_label(offset: int) -> str:
    """For a margin, where a bare number would be taken for that of a line."""
    return f"@{offset} "


def carets(line: Line) -> Line:
    """Marks for the row below, which show the changed bytes where there is no colour."""
    marks: Line = []
    column = marked = 0
    for text, role in line:
        end = column + cells(text)
        if role in ("removed_bytes", "added_bytes"):
            # A combining mark has no cell of its own: point at the character that bears it.
            start = max(marked, min(column, end - 1))
            style: Role = "removed" if role == "removed_bytes" else "added"
            marks.append(Span(" " * (start - marked) + "^" * (end - start), style))
            marked = max(marked, end)
        column = end
    return marks


def _with_edge_spaces(text: str, data: bytes, part: range) -> str:
    """Spaces as dots where nothing else would show them: alone, first of all, or last in a line."""
    if not text.strip():
        return text.replace(" ", "·")
    if part.start == 0:
        text = text.lstrip(" ").rjust(len(text), "·")
    body = text.rstrip()
    if text.endswith("\n") or _LINE_END.match(data, part.stop) or data[part.stop - 1] == ord("\n"):
        return body + text[len(body) :].replace(" ", "·")
    return text


def _drawn(text: str) -> str:
    return visible(text.translate(_CONTROL_GLYPHS))


@lru_cache(maxsize=8192)
def _drawn_width(text: bytes) -> int:
    return cells(_drawn(text.decode("utf-8", "backslashreplace")))


def _word_start(data: bytes, offset: int, floor: int, ceiling: int) -> int:
    """The next one, if it is near."""
    if offset <= floor:
        return floor
    word = data.find(b" ", offset - 1, min(offset + _LONGEST_WORD, ceiling)) + 1
    return word or _character_start(data, offset, floor)


def _character_start(data: bytes, offset: int, limit: int) -> int:
    while offset > limit and inside_character(data, offset):
        offset -= 1
    return offset


def excerpts(diff: Diff) -> list[Excerpt]:
    """Of its first few edits."""
    changes = (e.main_block(e.indices[0]) if isinstance(e, Stretch) else e for e in diff.entries)
    return list(islice(chain.from_iterable(map(_excerpts, changes)), _MOST_EXCERPTS))


def _joined(edits: Sequence[ByteEdit]) -> list[ByteEdit]:
    """An excerpt's context is common to both sides, so it must hold no other edit."""
    joined: list[ByteEdit] = []
    for edit in edits:
        if joined and edit.after.start - joined[-1].after.stop < _CONTEXT:
            last = joined.pop()
            before = range(last.before.start, edit.before.stop)
            joined.append(ByteEdit(before, range(last.after.start, edit.after.stop)))
        else:
            joined.append(edit)
    return joined


def _excerpts(change: Change) -> Iterator[Excerpt]:
    old, new = Side(change.before), Side(change.after)

    def quote(side: Side, start: int, stop: int) -> str:
        # A cut may fall inside a character, whose remains are dropped.
        span = range(max(start, 0), min(stop, len(side.data)))
        return side.masked(span).decode("utf-8", "ignore")

    def changed(side: Side, span: range) -> str:
        text = quote(side, span.start, min(span.stop, span.start + _LONGEST_CHANGE))
        return visible(text) + ("…" if len(span) > _LONGEST_CHANGE else "")

    for before, after in _joined(change.edits):
        start, stop = after.start - _CONTEXT, after.stop + _CONTEXT
        lead = ("…" * (start > 0) + quote(new, start, after.start)).rpartition("\n")[2]
        trail = (quote(new, after.stop, stop) + "…" * (stop < len(new.data))).partition("\n")[0]
        yield Excerpt(
            safe(change.path),
            after.start,
            visible(lead),
            changed(old, before),
            changed(new, after),
            visible(trail),
        )
