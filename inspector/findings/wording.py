"""Phrases that findings share."""

from collections.abc import Iterable

from inspector.base.text import in_a_row, preview

NOT_AS_RETURNED = "the reply was not sent back as it was returned"

_MOST_NAMES = 4


def listed(names: Iterable[str]) -> str:
    """Names from a capture, made safe: `a, b and c`, or the first few and a count."""
    distinct = list(dict.fromkeys(names))
    shown = [preview(name, 48) for name in distinct[:_MOST_NAMES]]
    if len(distinct) > _MOST_NAMES:
        shown.append(f"{len(distinct) - _MOST_NAMES:,} more")
    return in_a_row(shown)
