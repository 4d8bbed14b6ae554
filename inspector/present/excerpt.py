"""Short quotations around each change of a finding, safe to show."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from inspector.base.text import safe, visible
from inspector.diff.model import Change, Stretch, Value
from inspector.findings.finding import Finding

_CONTEXT = 32
_LONGEST_CHANGE = 96


class Excerpt(Struct, frozen=True):
    """`lead + removed + trail` became `lead + added + trail`."""

    path: str
    offset: int
    """Of the first changed byte, in the value as UTF-8."""
    lead: str
    removed: str
    added: str
    trail: str


def excerpts(finding: Finding, most: int = 3) -> list[Excerpt]:
    return list(islice((e for change in _changes(finding) for e in _excerpts(change)), most))


def _changes(finding: Finding) -> Iterator[Change]:
    for entry in finding.evidence().entries:
        yield entry.main_block(entry.indices[0]) if isinstance(entry, Stretch) else entry


def _excerpts(change: Change) -> Iterator[Excerpt]:
    # Imported late: a clean capture has nothing to quote.
    from inspector.present.diff_cells import Side

    nothing = Value("", b"")
    old, new = Side(change.before or nothing, ()), Side(change.after or nothing, ())

    def quote(side: Side, start: int, stop: int) -> str:
        # A cut may fall inside a character, whose remains are dropped.
        span = range(max(start, 0), min(stop, len(side.data)))
        return side.masked(span).decode("utf-8", "ignore")

    def changed(side: Side, span: range) -> str:
        text = quote(side, span.start, min(span.stop, span.start + _LONGEST_CHANGE))
        return visible(text) + ("…" if len(span) > _LONGEST_CHANGE else "")

    for before, after in change.edits:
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
