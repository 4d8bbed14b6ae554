"""Counts what rewritten requests keep, and what that does for each finding."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import starmap
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple

from inspector.engine.verdict import REPLAYED, UNKNOWN, Block, Fate, Fates, Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.refused_blocks import (
    SURVIVING,
    is_refused_for_another_reason,
    refused_by_answer,
)

_REFUSED_BEFORE = Fates(Fate.REFUSED_BEFORE)
_LEFT_OUT = Fates(Fate.LEFT_OUT)
_block = attrgetter("block")


class Score(Struct, frozen=True):
    kept: int
    lost: int
    """Blocks that the captured session sent, and that this one fails or omits in that request."""
    failing_requests: int
    refused_requests: int
    """Those of them that get a 400."""
    cache_restarts: int
    """Requests that do not begin with all of the one before, and so pay for part of it again."""
    unknown: int
    """How many of `kept` cannot be judged."""

    def replacing(self, old: "Score", new: "Score") -> "Score":
        """Where one part of the session now scores otherwise."""
        columns = zip(astuple(self), astuple(old), astuple(new), strict=True)
        return Score(*(total - was + now for total, was, now in columns))


class Ending(IntEnum):
    """What becomes of a finding's failure, best first."""

    ENDS = 0
    ENDS_THE_400 = 1
    """The blocks still fail, and are dropped."""
    STANDS = 2


class FixEffect(Struct, frozen=True):
    """What a fix does about one finding."""

    ending: Ending = Ending.STANDS
    at_stake: int = 0
    """How many blocks the finding costs."""
    saves: int = 0
    """Those of them that now survive the request that lost them, and are not left out later."""
    unproved: int = 0
    """How many of those it saves from this failure, but cannot show to be sound."""
    loses: int = 0
    """Those of them that it gives up, and any other block that was not lost before."""
    still_failing: int = 0
    """Those of them that it frees of this failure, and that fail for another cause too."""
    lost_elsewhere: int = 0
    """Blocks that other findings cost, with or without this fix."""
    cache_kept: float = 0
    """The share of the finding's cache restarts that no longer happen."""


class _Names(dict[Block, Hashable]):
    """What a block is known by in every analysis of one session."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        super().__init__()
        self._analysis = diagnosis.analysis

    def __missing__(self, block: Block) -> Hashable:
        name: Hashable = block.signature
        if not name:
            origin = self._analysis.verdict(block.origin).exchange.place if block.origin else None
            name = origin, block.lead, block.text
        self[block] = name
        return name

    def of(self, verdict: Verdict, fates: Fates) -> set[Hashable]:
        return set(map(self.__getitem__, map(_block, verdict.slots_with(fates))))

    def refused(self, verdict: Verdict) -> set[Hashable]:
        """Those that only the recorded answer faults. No rewrite can be shown to save them."""
        return set(map(self.__getitem__, refused_by_answer(verdict).values()))


class _Blocks(Struct, frozen=True):
    """What becomes of the blocks that were sent as captured, by their names."""

    kept: set[Hashable]
    lost: set[Hashable]
    given_up: set[Hashable]
    """Those of `lost` that a rewritten request leaves out, or that an answer refused."""
    unknown: set[Hashable]


class Scorer:
    """Compares requests as `original` has them with their rewritten selves in `diagnosis`."""

    def __init__(
        self,
        original: Diagnosis,
        captured: Sequence[Verdict],
        diagnosis: Diagnosis,
        verdicts: Sequence[Verdict],
    ) -> None:
        self._captured, self._verdicts, self._diagnosis = captured, verdicts, diagnosis
        self._rewritten = dict(zip(captured, verdicts, strict=True))
        self._then, self._now = _Names(original), _Names(diagnosis)

    def failing(self) -> Iterator[tuple[Verdict, Verdict]]:
        """Each as captured, and as rewritten."""
        for captured, verdict in zip(self._captured, self._verdicts, strict=True):
            if verdict.fails or (captured.fails and self._answer_stands(captured, verdict)):
                yield captured, verdict

    def score(self) -> Score:
        blocks, failing = self._blocks, list(self.failing())
        return Score(
            kept=len(blocks.kept),
            lost=len(blocks.lost),
            failing_requests=len(failing),
            refused_requests=sum(starmap(_is_refused, failing)),
            cache_restarts=sum(map(self._restarts, self._captured, self._verdicts)),
            unknown=len(blocks.kept & blocks.unknown),
        )

    def effects(self, before: "Scorer", findings: Sequence[Finding]) -> dict[Finding, FixEffect]:
        """Of the fixes that lead from `before` to this, on each of its findings."""
        made_in: dict[Finding, list[Verdict]] = {each: [] for each in findings}
        due: dict[Finding, dict[Hashable, Verdict]] = {each: {} for each in findings}
        for captured, verdict in before._rewritten.items():
            for finding in before._made_in(verdict):
                made_in[finding].append(captured)
            for finding, name in before._costs(captured, verdict):
                due[finding].setdefault(name, captured)
        return {each: self._effect(before, each, made_in[each], due[each]) for each in findings}

    def _answer_stands(self, captured: Verdict, verdict: Verdict) -> bool:
        """A rewritten request has no answer, so what only the answer showed still holds."""
        still_sent = self._then.refused(captured) & self._now.of(verdict, REPLAYED)
        return bool(still_sent) or is_refused_for_another_reason(captured)

    @cached_property
    def _blocks(self) -> _Blocks:
        blocks = _Blocks(set(), set(), set(), set())
        for captured, verdict in self._rewritten.items():
            if not captured.fates:
                continue
            sent = self._then.of(captured, REPLAYED)
            blocks.kept.update(sent)
            blocks.given_up.update(self._then.refused(captured))
            if UNKNOWN.count(verdict.fates):
                blocks.unknown.update(self._now.of(verdict, UNKNOWN))
            if missing := sent - self._now.of(verdict, SURVIVING):
                blocks.lost.update(missing)
                blocks.given_up.update(missing - self._now.of(verdict, REPLAYED))
        blocks.lost.update(blocks.given_up)
        blocks.kept.difference_update(blocks.lost)
        return blocks

    def _costs(self, captured: Verdict, verdict: Verdict) -> Iterator[tuple[Finding, Hashable]]:
        """The blocks that are lost in one request, each with every finding that costs it."""
        names, made = self._now, self._made_in(verdict)
        blame = self._diagnosis.blame.get(verdict.number, {})
        yield from ((finding, names[block]) for block, finding in blame.items())
        # Only the first is blamed for a block that each of them would cost alone.
        shared = set(blame) if len(made) > 1 else set()
        if made and Fate.LEFT_OUT in verdict.fates:
            shared.update(map(_block, verdict.slots_with(_LEFT_OUT)))
        for finding in made if shared else ():
            yield from ((finding, names[block]) for block in shared.intersection(finding.blocks))
        if breaks := [each for each in made if each.is_break]:
            blamed = max(breaks, key=attrgetter("recorded"))
            refused = self._then.refused(captured) | names.of(verdict, _REFUSED_BEFORE)
            if base := self._base_of(verdict):
                refused -= names.of(base, _REFUSED_BEFORE)
            yield from ((blamed, name) for name in refused)

    def _effect(
        self,
        before: "Scorer",
        finding: Finding,
        made_in: list[Verdict],
        due: dict[Hashable, Verdict],
    ) -> FixEffect:
        """`due` has the blocks that the finding costs, each with the request that loses it."""
        blocks, rewritten = self._blocks, self._rewritten
        endings = (self._ending(before, finding, each) for each in made_in)
        ending = max(endings, default=Ending.STANDS)
        surviving = {each: self._now.of(rewritten[each], SURVIVING) for each in set(due.values())}
        saved = {name for name, each in due.items() if name in surviving[each]} - blocks.given_up
        # Once its own failure has ended, a block that is still sent fails for another cause.
        own = due.keys() & blocks.given_up if ending is Ending.ENDS else due.keys() - saved
        loses = (own & blocks.lost) | (blocks.lost - before._blocks.lost)
        restarts = [each for each in made_in if before._restarts(each, before._rewritten[each])]
        ended = sum(not self._restarts(each, rewritten[each]) for each in restarts)
        return FixEffect(
            ending=ending,
            at_stake=len(due),
            saves=len(saved),
            unproved=len(saved & blocks.unknown),
            loses=len(loses),
            still_failing=len(due.keys() - saved - own),
            lost_elsewhere=len(blocks.lost - loses),
            cache_kept=ended / len(restarts) if restarts else 0,
        )

    def _ending(self, before: "Scorer", finding: Finding, captured: Verdict) -> Ending:
        was, now = before._rewritten[captured], self._rewritten[captured]
        if finding.recorded:
            refused = self._then.refused(captured)
            stands = not refused or not refused.isdisjoint(self._now.of(now, REPLAYED))
        else:
            stands = _recurs(finding, before._made_in(was), self._made_in(now))
        if not stands:
            return Ending.ENDS
        is_accepted_now = _is_refused(captured, was) and not _is_refused(captured, now)
        return Ending.ENDS_THE_400 if is_accepted_now else Ending.STANDS

    def _restarts(self, captured: Verdict, verdict: Verdict) -> bool:
        if base := self._base_of(verdict):
            return _restarts_cache(verdict, base)
        return bool(captured.baseline) and self._rewritten[captured] is verdict

    def _made_in(self, verdict: Verdict) -> Sequence[Finding]:
        return self._diagnosis.made_in.get(verdict.number, ())

    def _base_of(self, verdict: Verdict) -> Verdict | None:
        return self._diagnosis.analysis.verdict(verdict.baseline) if verdict.baseline else None


def _is_refused(captured: Verdict, verdict: Verdict) -> bool:
    if verdict.outcome == "rejected" or is_refused_for_another_reason(captured):
        return True
    has_error = captured.recorded is not None and captured.recorded.error is not None
    now_drops = verdict.behavior == "drop_block" != captured.behavior
    return has_error and bool(refused_by_answer(captured)) and not now_drops


def _recurs(finding: Finding, before: Iterable[Finding], after: Iterable[Finding]) -> bool:
    """Half a cure leaves a failure in the same part of the request, under another name."""
    others = {each.cause for each in before if each.is_break} - {finding.cause}
    in_messages = finding.path.startswith("messages")
    return any(
        each.cause == finding.cause
        or (each.cause not in others and each.path.startswith("messages") == in_messages)
        for each in after
        if each.is_break or not finding.is_break
    )


def _restarts_cache(verdict: Verdict, base: Verdict) -> bool:
    if base.turn is None or _cached_setting(base) != _cached_setting(verdict):
        return base.turn is not None
    return not (verdict.opens_with(base) and _shown(verdict).startswith(_shown(base)))


def _cached_setting(verdict: Verdict) -> tuple[object, ...]:
    setting = verdict.setting
    tools = [tool.digest for tool in setting.tools.by_name.values() if not tool.deferred]
    choice = verdict.request.params.get("tool_choice")
    return setting.model, setting.system.digest, tools, setting.summary, choice


def _shown(verdict: Verdict) -> bytes:
    """Which blocks the model is given."""
    return (REPLAYED if verdict.outcome == "allowed" else SURVIVING).mask(verdict.fates)
