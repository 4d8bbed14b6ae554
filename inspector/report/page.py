"""A report as one HTML page, which runs no script and loads nothing."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from html import escape
from pathlib import Path

from inspector.base.text import counted
from inspector.render.lines import Excerpt, Line, Span
from inspector.render.tables import Table
from inspector.report.document import (
    MAP_HEADINGS,
    Code,
    Heading,
    Items,
    Map,
    MapRow,
    Paragraph,
    Part,
    Quote,
    Reply,
)

_TAGS = {"title": "strong", "path": "code"}


def page(title: str, parts: Iterable[Part]) -> str:
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    # The browser itself then refuses everything but this style sheet.
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    body = "\n".join(map(_part, parts))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
"""


def _part(part: Part) -> str:
    match part:
        case Heading(level, line):
            return f"<h{level}>{_line(line)}</h{level}>"
        case Paragraph(line):
            return f"<p>{_line(line)}</p>"
        case Reply(lines, tone):
            paragraphs = "".join(f"<p>{_line(line)}</p>" for line in lines)
            return f'<div class="reply {tone}">{paragraphs}</div>'
        case Items(lines, ranked):
            tag = "ol" if ranked else "ul"
            return f"<{tag}>{''.join(f'<li>{_line(line)}</li>' for line in lines)}</{tag}>"
        case Table(columns, rows):
            headings = [column.heading for column in columns]
            return _table("list", headings, (_row(_line([cell]) for cell in row) for row in rows))
        case Quote(excerpt):
            return _quote(excerpt)
        case Code(_, text):
            return f"<pre>{escape(text)}</pre>"
        case Map(rows):
            return _table("map", MAP_HEADINGS, (html for row in rows for html in _map_rows(row)))


def _line(line: Line) -> str:
    return "".join(_span(span) for span in line if span.text)


def _span(span: Span) -> str:
    text = escape(span.text, quote=False)
    if tag := _TAGS.get(span.role):
        return f"<{tag}>{text}</{tag}>"
    return text if span.role == "plain" else f'<span class="{span.role}">{text}</span>'


def _table(kind: str, headings: Sequence[str], rows: Iterable[str]) -> str:
    head = "".join(f'<th scope="col">{escape(each)}</th>' for each in headings)
    body = "\n".join(rows)
    return f'<div class="{kind}"><table><thead><tr>{head}</tr></thead>\n{body}</table></div>'


def _row(cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _map_rows(row: MapRow) -> Iterator[str]:
    if row.skipped:
        skipped = counted(row.skipped, "request")
        yield f'<tr class="gap"><td colspan="{len(MAP_HEADINGS)}">⋮ {skipped}</td></tr>'
    cells = "".join(
        "<i></i>" if glyph == " " else f'<i class="{role}">{glyph}</i>'
        for text, role in row.cells
        for glyph in text
    )
    rest = (row.predicted, row.recorded, Span(row.cause, "path"))
    yield _row([str(row.request), f"<div>{cells}</div>", *(_line([span]) for span in rest)])


def _quote(excerpt: Excerpt) -> str:
    lead, trail = escape(excerpt.lead), escape(excerpt.trail)
    sides = (("removed", "−", "del", excerpt.removed), ("added", "+", "ins", excerpt.added))
    lines = "".join(
        f'<div class="{role}"><b>{sign}</b>{lead}<{tag}>{escape(changed)}</{tag}>{trail}</div>'
        for role, sign, tag, changed in sides
        if changed or lead or trail
    )
    caption = f"{escape(excerpt.path)}, byte {excerpt.offset:,}"
    return f"<figure><figcaption>{caption}</figcaption>{lines}</figure>"
