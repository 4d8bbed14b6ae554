"""A report before it has a format. It holds no markup, so captured text can only ever be text."""

from collections.abc import Sequence

from msgspec import Struct

from inspector.findings.conclusion import Tone
from inspector.render.lines import Excerpt, Line, Span, more_lines
from inspector.render.tables import Table

MAP_HEADINGS = ("#", "thinking", "predicted", "recorded", "cause")


class Heading(Struct, frozen=True):
    level: int
    line: Line


class Paragraph(Struct, frozen=True):
    line: Line


class Reply(Struct, frozen=True):
    """What the reader came for, in paragraphs."""

    lines: Sequence[Line]
    tone: Tone


class Items(Struct, frozen=True):
    lines: Sequence[Line]
    ranked: bool = False


class Quote(Struct, frozen=True):
    excerpt: Excerpt


class Code(Struct, frozen=True):
    """The inspector's own, never captured."""

    language: str
    text: str


class MapRow(Struct, frozen=True):
    request: int
    cells: Line
    predicted: Span
    recorded: Span
    cause: str
    skipped: int
    """How many requests are not shown between the row above and this one."""


class Map(Struct, frozen=True):
    rows: Sequence[MapRow]


Part = Heading | Paragraph | Reply | Items | Table | Quote | Code | Map


def heading(level: int, text: str) -> Heading:
    return Heading(level, [Span(text)])


def sentence(text: str) -> Paragraph:
    return Paragraph([Span(text)])


def aside(text: str) -> Paragraph:
    return Paragraph([Span(text, "muted")])


def and_more(count: int, noun: str) -> list[Paragraph]:
    return [Paragraph(line) for line in more_lines(count, noun)]
