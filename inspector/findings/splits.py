"""The ways to divide a capture's requests, and the one that tells failing from healthy."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import starmap
from math import prod
from typing import Literal

from msgspec import Struct

from inspector.base.text import counted, safe
from inspector.engine.verdict import JUDGED, Verdict

Dimension = Literal["model", "account", "behavior", "client", "file"]

UNKNOWN_KEY = "unknown"


def _behavior(verdict: Verdict) -> str:
    if not (verdict.exchange.fidelity.settings or verdict.request.behavior):
        return UNKNOWN_KEY
    return verdict.behavior or "unset"


KEY_OF: dict[Dimension, Callable[[Verdict], str]] = {
    "model": lambda verdict: verdict.setting.model.id,
    "account": lambda verdict: verdict.account,
    "behavior": _behavior,
    "client": lambda verdict: verdict.exchange.client or UNKNOWN_KEY,
    "file": lambda verdict: verdict.exchange.place.file,
}
"""Keys are as captured: make them safe before they are shown."""

Namer = Callable[[Dimension, str], str]

_PHRASES: dict[Dimension, str] = {
    "model": "on {}",
    "account": "on {} accounts",
    "behavior": "with prefix_mismatch_behavior {}",
    "client": "with client {}",
    "file": "in {}",
}
# With more on either side, a split is a list and no longer an answer.
_MOST_KEYS = 3
_BY_CHANCE = 0.05


def as_captured(by: Dimension, key: str) -> str:
    return safe(key)


class Contrast(Enum):
    """Each value is the sentence that states it."""

    FAILING = "Requests fail only {}, and not {} ({} judged)."
    ENFORCED = "Here the check is enforced only {}: {}, failures are let through ({})."
    REFUSED = "Here a failure is a 400 only {}: {}, the thinking is dropped ({})."


class Split(Struct, frozen=True):
    by: Dimension
    contrast: Contrast
    affected: list[str]
    spared: list[str]
    spared_requests: int

    def sentence(self, name: Namer = as_captured) -> str:
        sides = (
            _PHRASES[self.by].format(" or ".join(name(self.by, key) for key in keys))
            for keys in (self.affected, self.spared)
        )
        return self.contrast.value.format(*sides, counted(self.spared_requests, "request"))


def telling_split(verdicts: Sequence[Verdict], failing: Sequence[Verdict]) -> Split | None:
    """The most telling that holds. It is an observation, and names no cause."""
    rejected, dropped, allowed = (
        [each for each in failing if each.outcome == outcome]
        for outcome in ("rejected", "dropped", "allowed")
    )
    enforced = rejected + dropped
    # An account's age shows only in the answer to a failure, so it cannot explain the failure.
    trials: tuple[tuple[Contrast, Dimension, Sequence[Verdict], Sequence[Verdict]], ...] = (
        (Contrast.FAILING, "model", failing, verdicts),
        (Contrast.FAILING, "client", failing, verdicts),
        (Contrast.ENFORCED, "account", enforced, enforced + allowed),
        (Contrast.ENFORCED, "model", enforced, enforced + allowed),
        (Contrast.ENFORCED, "behavior", enforced, enforced + allowed),
        (Contrast.REFUSED, "behavior", rejected, enforced),
        (Contrast.FAILING, "behavior", failing, verdicts),
        (Contrast.FAILING, "file", failing, verdicts),
    )
    return next(filter(None, starmap(_split, trials)), None) if failing else None


def _split(
    contrast: Contrast, by: Dimension, affected: Sequence[Verdict], among: Sequence[Verdict]
) -> Split | None:
    key_of = KEY_OF[by]
    hit = Counter(key for key, _ in {(key_of(each), each.conversation): None for each in affected})
    if UNKNOWN_KEY in hit or not 0 < len(hit) <= _MOST_KEYS:
        return None
    if hit.keys() == set(map(key_of, among)):
        return None
    # A request in which nothing was judged could not have failed.
    judged = [(key_of(each), each.conversation) for each in among if JUDGED.count(each.fates)]
    spared = Counter(key for key, _ in judged if key not in hit and key != UNKNOWN_KEY)
    if not 0 < len(spared) <= _MOST_KEYS:
        return None
    conversations = Counter(key for key, _ in set(judged))
    others = sum(conversations[key] for key in spared)
    theirs = sum(max(conversations[key], count) for key, count in hit.items())
    # One key whose conversations are all affected needs no numbers. Any other split does.
    is_plain = len(hit) == 1 and hit.total() == theirs
    by_chance = prod(1 - others / (theirs + others - drawn) for drawn in range(hit.total()))
    if not is_plain and by_chance > _BY_CHANCE:
        return None
    return Split(by, contrast, list(hit), list(spared), spared.total())
