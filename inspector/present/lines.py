"""Styled text that knows no markup, so captured text can only ever be text."""

from typing import Literal, NamedTuple

Role = Literal[
    "plain",
    "title",
    "muted",
    "path",
    "good",
    "warning",
    "bad",
    "removed",
    "added",
    "removed_bytes",
    "added_bytes",
]


class Span(NamedTuple):
    """Captured text passes through `base.text` before it gets here."""

    text: str
    role: Role = "plain"


Line = list[Span]


def plain_text(line: Line) -> str:
    return "".join(span.text for span in line)
