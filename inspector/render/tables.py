"""Lays tables out in the cells of a terminal, for the commands, reports and the app."""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from inspector.base.sequences import shared_prefix
from inspector.render.lines import Line, Span, cells, cropped, plain_text

_GAP = Span("  ")
_NARROWEST = 22
_WIDEST = 40


class Column(NamedTuple):
    heading: str
    numeric: bool = False
    """Aligned to the right."""
    flexible: bool = False
    """Its text may be shortened."""
    listing: bool = False
    """It holds names and commas, and is shortened by whole names."""
    spare: int = 0
    """Where there is no room, columns go, the highest first. 0 stays."""
    slack: int = 0
    """It also goes where less than this would be left for the others to grow into."""
    least: int = 0
    """The narrowest that is of use. `table_lines` measures this and the next."""
    widest: int = 0


class Table(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Span]]


class Grid:
    """The columns that a width has room for. It needs no rows, so each is drawn when it is due."""

    def __init__(self, columns: Sequence[Column], width: int) -> None:
        self._columns = columns
        self.widths = widths = {at: column.least for at, column in enumerate(columns)}
        """Of each column that is shown, by its index."""
        room = width - sum(widths.values()) - len(_GAP.text) * (len(columns) - 1)
        for at in sorted(widths, key=lambda at: -columns[at].spare):
            if columns[at].spare and room < columns[at].slack:
                room += widths.pop(at) + len(_GAP.text)
        while room > 0 and (growing := [at for at in widths if widths[at] < columns[at].widest]):
            for at in growing[:room]:
                widths[at] += 1
            room -= len(growing)

    def heading(self) -> Line:
        return self.row(lambda at, _: [Span(self._columns[at].heading, "muted")])

    def row(self, draw: Callable[[int, int], Line]) -> Line:
        """`draw` gives the cell of a column that is shown, from its index and its width."""
        line: Line = []
        for at, width in self.widths.items():
            cell = draw(at, width)
            if self._columns[at].numeric:
                cell = [Span(" " * (width - cells(plain_text(cell)))), *cell]
            line += (_GAP, *cropped(cell, width, pad=True))
        return line[1:]


def table_lines(
    columns: Sequence[Column | str], rows: Sequence[Sequence[Span]], width: int | None = None
) -> list[Line]:
    """A line of headings, then one for each row. With `width`, columns give way to fit it."""
    specs = [Column(each) if isinstance(each, str) else each for each in columns]
    table = [[Span(each.heading, "muted") for each in specs], *rows]
    texts = [{row[at].text for row in table} for at in range(len(specs))]
    specs = [_measured(*each, width) for each in zip(specs, texts, strict=True)]
    grid = Grid(specs, sys.maxsize if width is None else width - len(_GAP.text))
    fitted = {at: _fitted(specs[at], texts[at], size) for at, size in grid.widths.items()}

    def line(row: Sequence[Span]) -> Line:
        return grid.row(lambda at, _: [Span(fitted[at][row[at].text], row[at].role)])

    return list(map(line, table))


def _measured(column: Column, texts: set[str], width: int | None) -> Column:
    widest = max(map(cells, texts))
    if column.flexible and width is None:
        widest = min(widest, _WIDEST)
    least = min(widest, _NARROWEST) if column.flexible or column.listing else widest
    return column._replace(least=least, widest=widest)


def _fitted(column: Column, texts: set[str], width: int) -> dict[str, str]:
    if column.listing:
        return {text: shortened(_fewer(text.split(", "), width), width) for text in texts}
    return told_apart(texts, width) if column.flexible else {text: text for text in texts}


def shortened(name: str, width: int) -> str:
    """Without its middle, since files differ at either end."""
    kept, text = min(len(name), width), name
    while cells(text) > width and kept > 1:
        kept -= 1
        text = f"{name[: kept - kept // 2]}…{name[len(name) - kept // 2 :]}"
    return text


def told_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name within `width`, with the part where it differs from the one most like it."""
    ordered = sorted(set(names))
    shared = list(starmap(shared_prefix, pairwise(["", *ordered, ""])))
    fitted = {}
    for name, differs_at in zip(ordered, map(max, pairwise(shared)), strict=True):
        head, start = width // 4, differs_at - width // 6
        # Otherwise it lies in one of the ends that `shortened` keeps.
        if cells(name) > width and width // 2 - 2 < differs_at < len(name) - width // 2 + 2:
            rest, room = name[max(start, head) :], width - head - 1
            text = f"{name[:head]}…{rest if len(rest) <= room else rest[: room - 1] + '…'}"
            fitted[name] = shortened(text, width)
        else:
            fitted[name] = shortened(name, width)
    return fitted


def _fewer(names: list[str], width: int) -> str:
    """As many as fit, and a count of the rest."""
    for count in range(len(names), 0, -1):
        text = ", ".join(names[:count]) + (f" +{len(names) - count}" if names[count:] else "")
        if len(text) <= width:
            break
    return text
