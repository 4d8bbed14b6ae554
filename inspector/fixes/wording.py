"""Tells a model what changed in a text that it has already been sent."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from inspector.diff.align import Hunk, align

_LONG_LINE = 240
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
KEEPS_REMOVED_TEXT = "What an edit removed stays in front of the model: no way to remove a secret."


def lines_of(texts: Iterable[str]) -> list[str]:
    """Long lines count sentence by sentence, so that a small change stays small."""
    return [
        piece
        for text in texts
        for line in text.strip().splitlines()
        for piece in (_SENTENCE_END.split(line) if len(line) > _LONG_LINE else [line])
        if piece.strip()
    ]


def update(subject: str, before: Iterable[str], after: Iterable[str]) -> str:
    """Only the lines that differ. Empty where none does."""
    old, new = lines_of(before), lines_of(after)
    hunks = align(old, new, [0] * len(old), [0] * len(new))
    runs = [list(run) for same, run in groupby(hunks, lambda h: h.kind == "same") if not same]
    return "\n\n".join(_said(subject, old, new, run) for run in runs)


def _said(subject: str, old: list[str], new: list[str], run: list[Hunk]) -> str:
    start = run[0].before.start
    gone = old[start : run[-1].before.stop]
    come = new[run[0].after.start : run[-1].after.stop]
    if gone:
        replaced = ["It now says:", *come] if come else []
        return "\n".join([f"This part of {subject} no longer applies:", *gone, *replaced])
    # A line can mean the opposite under another heading, so it comes with its place.
    place = ""
    if start < len(old):
        place = f', just ahead of "{old[start]}"'
        place += f' and just after "{old[start - 1]}"' if start else ""
    return "\n".join([f"Added to {subject}{place}:", *come])


def only_adds(before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether every word is still there, in its order: going back then brings nothing back."""
    remaining = iter(" ".join(after).split())
    return all(word in remaining for word in " ".join(before).split())
