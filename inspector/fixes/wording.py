"""Tells a model what changed in a text that it has already been sent."""

import re
from collections.abc import Iterable, Sequence

from inspector.diff.align import align

_LONG_LINE = 240
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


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
    hunks = [h for h in align(old, new, [0] * len(old), [0] * len(new)) if h.kind != "same"]
    gone = [old[index] for hunk in hunks for index in hunk.before]
    come = [new[index] for hunk in hunks for index in hunk.after]
    if not gone:
        return "\n".join([f"Added to {subject}:", *come]) if come else ""
    replaced = ["It now says:", *come] if come else []
    return "\n".join([f"This part of {subject} no longer applies:", *gone, *replaced])


def only_adds(before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether every word is still there, in its order: going back then brings nothing back."""
    remaining = iter(" ".join(after).split())
    return all(word in remaining for word in " ".join(before).split())
