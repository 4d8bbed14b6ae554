"""Fits lines to a width, counted in terminal cells."""

import re
from collections.abc import Iterable, Iterator

from inspector.present.lines import Line, Span

_NARROWEST = 20


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    # Imported late: `check` counts its milliseconds, and most lines are ASCII.
    from rich.cells import cell_len

    return cell_len(text)


def wrap(line: Line, width: int, hanging: int = 0) -> list[Line]:
    """Breaks at spaces. Later rows keep the line's indent, and `hanging` more."""
    width = max(width, _NARROWEST)
    if sum(cells(span.text) for span in line) <= width:
        return [line]
    opening = line[0].text
    indent = min(len(opening) - len(opening.lstrip(" ")) + hanging, width // 2)
    rows: list[Line] = [[]]
    room = width
    for word in _words(line, width - indent):
        if cells(word.text.rstrip(" ")) > room:
            rows.append([Span(" " * indent)])
            room = width - indent
        text = word.text if cells(word.text) <= room else word.text.rstrip(" ")
        room -= cells(word.text)
        if rows[-1] and rows[-1][-1].role == word.role:
            text = rows[-1].pop().text + text
        rows[-1].append(Span(text, word.role))
    return rows


def wrap_all(lines: Iterable[Line], width: int, hanging: int = 0) -> list[Line]:
    return [row for line in lines for row in wrap(line, width, hanging)]


def indented(lines: Iterable[Line], by: int = 2) -> list[Line]:
    return [[Span(" " * by), *line] if line else line for line in lines]


def _words(line: Line, longest: int) -> Iterator[Span]:
    """Words with the spaces after them, each cut to fit a row."""
    for text, role in line:
        for word in re.findall(r"[^ ]+ *| +", text):
            step = longest if word.isascii() else longest // 2
            if cells(word.rstrip(" ")) <= longest:
                step = len(word)
            yield from (Span(word[at : at + step], role) for at in range(0, len(word), step))
