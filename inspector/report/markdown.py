"""A report as Markdown, which also reads well where a ticket shows it raw."""

import re
from collections.abc import Iterable, Iterator

from inspector.base.text import counted
from inspector.render.lines import Excerpt, Line, Span, plain_text
from inspector.render.tables import Table, table_lines
from inspector.report.document import (
    MAP_HEADINGS,
    Code,
    Heading,
    Items,
    Map,
    Paragraph,
    Part,
    Quote,
    Reply,
)

# An underscore inside a word means nothing, and a dollar sign ahead of a price opens no formula.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])")
_OPENS_A_BLOCK = re.compile(r"^(?:[-+#=]|\d+[.)])")
# Ticket systems turn these into links and mentions even when they are escaped.
_LINKED = re.compile(r"([^ ]*(?:://|www\.|@)[^ ]*)", re.IGNORECASE)


def markdown(parts: Iterable[Part]) -> str:
    return "\n\n".join(map(_part, parts)) + "\n"


def _part(part: Part) -> str:
    match part:
        case Heading(level, line):
            # A hash at its end would close it, and be lost.
            return "#" * level + " " + re.sub(r"#(?= *$)", r"\#", _line(line))
        case Paragraph(line):
            return _block(line)
        case Reply(lines):
            return "\n>\n".join(f"> {_block(line)}" for line in lines)
        case Items(lines, ranked):
            return "\n".join(
                f"{f'{number}.' if ranked else '-'} {_block(line)}"
                for number, line in enumerate(lines, 1)
            )
        case Table():
            return _table(part)
        case Quote(excerpt):
            return _fenced("diff", "\n".join(_diff(excerpt)))
        case Code(language, text):
            return _fenced(language, text)
        case Map():
            return _fenced("text", "\n".join(_map(part)))


def _block(line: Line) -> str:
    return _OPENS_A_BLOCK.sub(lambda m: f"{m[0][:-1]}\\{m[0][-1]}", _line(line).strip())


def _line(line: Line) -> str:
    return "".join(_span(span) for span in line if span.text)


def _span(span: Span) -> str:
    if span.role == "path":
        return _code(span.text)
    pieces = _LINKED.split(span.text)
    text = "".join(
        _code(piece) if index % 2 else _MARKUP.sub(r"\\\g<0>", piece)
        for index, piece in enumerate(pieces)
    )
    return f"**{text}**" if span.role == "title" else text


def _code(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _fenced(language: str, text: str) -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _table(table: Table) -> str:
    # A bar ends a cell even inside code, so a cell shows a look-alike for it.
    rows = [[_line([Span(text.replace("|", "¦"), role)]) for text, role in r] for r in table.rows]
    ruled = [[column.heading for column in table.columns], ["---"] * len(table.columns), *rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


def _diff(excerpt: Excerpt) -> Iterator[str]:
    yield f"@@ {excerpt.path}, byte {excerpt.offset:,} @@"
    for sign, changed in (("-", excerpt.removed), ("+", excerpt.added)):
        if changed or excerpt.lead or excerpt.trail:
            yield f"{sign} {excerpt.lead}{changed}{excerpt.trail}"


def _map(survival: Map) -> Iterator[str]:
    rows = [
        [Span(str(r.request)), Span(plain_text(r.cells)), r.predicted, r.recorded, Span(r.cause)]
        for r in survival.rows
    ]
    gaps = (0, *(row.skipped for row in survival.rows))
    for line, skipped in zip(table_lines(MAP_HEADINGS, rows), gaps, strict=True):
        if skipped:
            yield f"… {counted(skipped, 'request')}"
        yield plain_text(line).rstrip()
