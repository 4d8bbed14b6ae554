"""Counts what a rewritten session keeps, from the engine's verdicts on it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import starmap
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple

from inspector.engine.verdict import REPLAYED, UNKNOWN, Block, Fate, Fates, Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.library.thinking import is_refused_for_another_reason, refused_by_answer
from inspector.fixes.simulation import Part

SURVIVING = Fates(Fate.KEPT, *(UNKNOWN.members - {Fate.REFUSED_BEFORE}))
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


def score(part: Part) -> Score:
    return BlockCount(part).score()


def passes(part: Part) -> bool:
    return not any(_failing(part))


def _failing(part: Part) -> Iterator[tuple[Verdict, Verdict]]:
    """As captured, and as rewritten."""
    then, now = _Names(part.original), _Names(part.diagnosis)
    for captured, verdict in zip(part.captured, part.verdicts, strict=True):
        if verdict.fails:
            yield captured, verdict
        elif captured.fails:
            # The rewritten request has no answer, so what only the answer showed still holds.
            is_sent = then.refused(captured) & now.of(verdict, REPLAYED)
            if is_sent or is_refused_for_another_reason(captured):
                yield captured, verdict


def _is_refused(captured: Verdict, verdict: Verdict) -> bool:
    if verdict.outcome == "rejected" or is_refused_for_another_reason(captured):
        return True
    has_error = captured.recorded is not None and captured.recorded.error is not None
    now_drops = verdict.behavior == "drop_block" != captured.behavior
    return has_error and bool(refused_by_answer(captured)) and not now_drops


class BlockCount:
    """What becomes of the blocks that a part's requests sent as captured."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.rewritten = part.by_captured()
        self._then, self._now = _Names(part.original), _Names(part.diagnosis)
        self._sent: set[Hashable] = set()
        self._unknown: set[Hashable] = set()
        self._refused: set[Hashable] = set()
        self._omitted: set[Hashable] = set()
        self.lost: set[Hashable] = set()
        for captured, verdict in self.rewritten.items():
            if captured.fates:
                self._count(captured, verdict)

    def _count(self, captured: Verdict, verdict: Verdict) -> None:
        sent = self._then.of(captured, REPLAYED)
        self._sent |= sent
        if UNKNOWN.count(verdict.fates):
            self._unknown |= self._now.of(verdict, UNKNOWN)
        refused = self._then.refused(captured)
        self._refused |= refused
        self.lost |= refused
        if missing := sent - self._now.of(verdict, SURVIVING):
            self.lost |= missing
            self._omitted |= missing - self._now.of(verdict, REPLAYED)

    def score(self) -> Score:
        kept, failing = self._sent - self.lost, list(_failing(self.part))
        return Score(
            kept=len(kept),
            lost=len(self.lost),
            failing_requests=len(failing),
            refused_requests=sum(starmap(_is_refused, failing)),
            cache_restarts=sum(map(self._restarts, self.part.captured, self.part.verdicts)),
            unknown=len(kept & self._unknown),
        )

    def effects(self, before: "BlockCount") -> dict[Finding, FixEffect]:
        """Of the fixes that lead from `before` to this, on each of its findings."""
        made_in: dict[Finding, list[Verdict]] = {each: [] for each in before.part.findings}
        due: dict[Finding, dict[Hashable, Verdict]] = {each: {} for each in before.part.findings}
        for captured, verdict in before.rewritten.items():
            for finding in before.part.diagnosis.made_in.get(verdict.number, ()):
                made_in[finding].append(captured)
            for finding, name in before._costs(captured, verdict):
                due[finding].setdefault(name, captured)
        return {each: self._effect(before, each, made_in[each], due[each]) for each in made_in}

    def _costs(self, captured: Verdict, verdict: Verdict) -> Iterator[tuple[Finding, Hashable]]:
        """The blocks that are lost in one request, each with every finding that costs it."""
        diagnosis = self.part.diagnosis
        blame = diagnosis.blame.get(verdict.number, {})
        for block, finding in blame.items():
            yield finding, self._now[block]
        if len(made := self._made_in(verdict)) > 1:
            # Only the first is blamed for a block that each of them would cost alone.
            for finding in made:
                yield from ((finding, self._now[block]) for block in blame.keys() & finding.blocks)
        if blamed := _blamed_for_answer(self._made_in(verdict)):
            refused = self._then.refused(captured) | self._now.of(verdict, _REFUSED_BEFORE)
            if verdict.baseline:
                refused -= self._now.of(
                    diagnosis.analysis.verdict(verdict.baseline), _REFUSED_BEFORE
                )
            yield from ((blamed, name) for name in refused)
        for finding in self._made_in(verdict):
            if Fate.LEFT_OUT in verdict.fates:
                left_out = set(map(_block, verdict.slots_with(_LEFT_OUT))).intersection(
                    finding.blocks
                )
                yield from ((finding, self._now[block]) for block in left_out)

    def _effect(
        self,
        before: "BlockCount",
        finding: Finding,
        made_in: list[Verdict],
        due: dict[Hashable, Verdict],
    ) -> FixEffect:
        ending = max(
            (self._ending(before, finding, each) for each in made_in), default=Ending.STANDS
        )
        given_up = self._omitted | self._refused
        surviving = {
            each: self._now.of(self.rewritten[each], SURVIVING) for each in set(due.values())
        }
        saved = {name for name, each in due.items() if name in surviving[each]} - given_up
        # Once its own failure has ended, a block that is still sent fails for another cause.
        own = due.keys() & given_up if ending is Ending.ENDS else due.keys() - saved
        loses = (own & self.lost) | (self.lost - before.lost)
        restarts = [each for each in made_in if before._restarts(each, before.rewritten[each])]
        ended = sum(not self._restarts(each, self.rewritten[each]) for each in restarts)
        return FixEffect(
            ending=ending,
            at_stake=len(due),
            saves=len(saved),
            unproved=len(saved & self._unknown),
            loses=len(loses),
            still_failing=len(due.keys() - saved - own),
            lost_elsewhere=len(self.lost - loses),
            cache_kept=ended / len(restarts) if restarts else 0,
        )

    def _ending(self, before: "BlockCount", finding: Finding, captured: Verdict) -> Ending:
        was, now = before.rewritten[captured], self.rewritten[captured]
        if finding.recorded:
            refused = self._then.refused(captured)
            stands = not refused or not refused.isdisjoint(self._now.of(now, REPLAYED))
        else:
            stands = _recurs(finding, before._made_in(was), self._made_in(now))
        if not stands:
            return Ending.ENDS
        is_accepted_now = _is_refused(captured, was) and not _is_refused(captured, now)
        return Ending.ENDS_THE_400 if is_accepted_now else Ending.STANDS

    def _made_in(self, verdict: Verdict) -> Sequence[Finding]:
        return self.part.diagnosis.made_in.get(verdict.number, ())

    def _restarts(self, captured: Verdict, verdict: Verdict) -> bool:
        if not verdict.baseline:
            return bool(captured.baseline) and self.rewritten[captured] is verdict
        return _restarts_cache(verdict, self.part.diagnosis.analysis.verdict(verdict.baseline))


def _blamed_for_answer(findings: Iterable[Finding]) -> Finding | None:
    breaks = (each for each in findings if each.is_break)
    return max(breaks, key=attrgetter("recorded"), default=None)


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
