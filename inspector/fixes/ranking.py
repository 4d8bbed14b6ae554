"""Chooses among fixes: those for one finding, ranked by trial, and `auto` for a whole session."""

import gc
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from inspector.engine.verdict import Fate
from inspector.findings.causes import fix_names
from inspector.findings.finding import Finding
from inspector.fixes.catalog import AUTOMATIC, fixes_for
from inspector.fixes.draft import lacks
from inspector.fixes.fix import Fix
from inspector.fixes.library.thinking import REPLAY_UNLESS_EDITED, STRIP_FAILING
from inspector.fixes.score import BlockCount, Ending, FixEffect, Score, passes
from inspector.fixes.simulation import Applied, NotApplicableError, Part
from inspector.fixes.whatif import WhatIf
from inspector.insights.cost import Loss, finding_losses

# A trial takes at least so many requests of a conversation, and so many after the finding's first.
_SHORTEST_TRIAL = 256
_REQUESTS_AFTER = 64
_LONG_TRIAL = 1000
# Where more conversations than this have like findings, the first stands for them all.
_MOST_CONVERSATIONS = 3


def fix_everything(start: WhatIf) -> WhatIf:
    """In each conversation, cures first. What they leave failing is stripped."""
    return start.each_conversation(_fixed)


def _fixed(start: Part) -> Part:
    cured = _cured(start)
    if cured is not start and _stripped_after_a_400(start):
        cured = _cured(_with(cured, REPLAY_UNLESS_EDITED))
    fixed = _stripped(cured)
    # A cure can cost more than it saves, as a summary of a long history for one cut turn does.
    if cured is not start and _lost(fixed) and _lost(fixed) > _lost(start):
        return min(fixed, _stripped(start), key=lambda each: (not passes(each), _lost(each)))
    return fixed


def _cured(part: Part) -> Part:
    """One edit can hide another in the same request, so the findings are read after each fix."""
    untried = list(AUTOMATIC)
    while True:
        wanted = {name for each in part.findings if each.is_break for name in fix_names(each)}
        fix = next((fix for fix in untried if fix.name in wanted), None)
        if fix is None or passes(part):
            return part
        untried.remove(fix)
        part = _with(part, fix)


def _stripped(part: Part) -> Part:
    return part if passes(part) else _with(part, STRIP_FAILING)


def _with(part: Part, fix: Fix) -> Part:
    with suppress(NotApplicableError):
        return part.then(fix)
    return part


def _lost(part: Part) -> int:
    return len(BlockCount(part).lost)


def _stripped_after_a_400(part: Part) -> bool:
    """Corrected code would not have had that 400 to recover from."""
    return any(
        verdict.relation == "retry"
        and verdict.parent
        and Fate.LEFT_OUT in verdict.fates
        and part.diagnosis.analysis.verdict(verdict.parent).outcome == "rejected"
        for verdict in part.verdicts
    )


class RankedFix(Struct, frozen=True, kw_only=True):
    """All of its text is safe to show."""

    fix: Fix
    why_not: str = ""
    """Why it does not apply. Empty if it does, and only then are the fields below set."""
    is_blocked: bool = False
    """It is meant for this edit, but the model, the platform or the request stands in its way."""
    effect: FixEffect = FixEffect()
    saves_usd: float = 0
    """An estimate. 0 where no usage is recorded, or the model has no price."""
    score: Score = Score(0, 0, 0, 0, 0, 0)
    """Of the requests that it was tried on, whatever the cause."""
    cache_restarts_before: int = 0
    needs: tuple[str, ...] = ()
    """Beta values."""
    warnings: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    """What only the server can make, and the what-if therefore marks."""

    @property
    def helps(self) -> bool:
        return self.effect.ending is not Ending.STANDS


class Ranking(Struct, frozen=True):
    finding: Finding
    """The one that the fixes were tried on."""
    fixes: list[RankedFix]
    """Best first. Those that leave the failure standing or do not apply come last."""
    tried_on: int
    conversation_length: int
    """Both count requests. A very long conversation is tried on its opening."""

    @property
    def helpful(self) -> list[RankedFix]:
        return [each for each in self.fixes if each.helps]

    @property
    def untried_cure(self) -> RankedFix | None:
        """The finding's own cure, where only the API's answer shows the edit that it acts on."""
        cures = self._cures_that_do_not_help() if self.finding.recorded else ()
        return next((f for f in cures if not (f.is_blocked or f.fix.is_special_case)), None)

    @property
    def blocked_cure(self) -> RankedFix | None:
        """The finding's own cure, where none applies and there is a reason to give."""
        return next((each for each in self._cures_that_do_not_help() if each.is_blocked), None)

    def _cures_that_do_not_help(self) -> list[RankedFix]:
        """None if any does."""
        cures = [each for each in self.fixes if each.fix.name in fix_names(self.finding)]
        return [] if any(each.helps for each in cures) else cures


class _Trial(Struct, frozen=True):
    applied: Applied
    score: Score
    effects: dict[Finding, FixEffect]


class _Trials:
    """Tries each fix once for all findings of a part, and keeps its counts but not its session."""

    def __init__(self, part: Part) -> None:
        self.before = BlockCount(part)
        self.score = self.before.score()
        self._done: dict[Fix, _Trial | RankedFix] = {}

    def of(self, fix: Fix) -> _Trial | RankedFix:
        if fix not in self._done:
            self._done[fix] = self._tried(fix)
            # A session is full of cycles, and the collector would let several pile up.
            if len(self.before.part.verdicts) > _LONG_TRIAL:
                gc.collect()
        return self._done[fix]

    def _tried(self, fix: Fix) -> _Trial | RankedFix:
        try:
            fixed = self.before.part.then(fix)
        except NotApplicableError as why:
            return RankedFix(fix=fix, why_not=str(why), is_blocked=bool(why.obstacles))
        after = BlockCount(fixed)
        return _Trial(fixed.applied[-1], after.score(), after.effects(self.before))


class Ranker:
    """For the findings of `start.diagnosis`. A fix is tried on the finding's conversation alone."""

    def __init__(self, start: WhatIf) -> None:
        self._diagnosis = start.diagnosis
        self._parts = {each: part for part in start.whole.troubled() for each in part.findings}
        self._trials: dict[tuple[Part, int], _Trials] = {}
        self._losses: dict[Finding, Loss] | None = None

    def examples(self) -> dict[Finding, Finding]:
        """For each break, the one to rank: itself, or among many that are alike, the first."""
        kinds: dict[Hashable, list[Finding]] = {}
        breaks = [each for each in self._diagnosis.findings if each.is_break]
        for finding in breaks:
            verdict = self._diagnosis.analysis.verdict(finding.request)
            where = verdict.setting.model, verdict.exchange.platform, verdict.outcome
            kind = finding.cause, finding.looks_like, finding.recorded, where
            kinds.setdefault(kind, []).append(finding)
        examples = {each: each for each in breaks}
        for alike in kinds.values():
            if len({each.conversation for each in alike}) > _MOST_CONVERSATIONS:
                examples.update(dict.fromkeys(alike, alike[0]))
        return examples

    def ranked(self, finding: Finding, tried: Iterable[RankedFix] | None = None) -> Ranking:
        """`tried` is for a caller that may give up between two of `self.tried`."""
        fixes = sorted(
            self.tried(finding) if tried is None else tried,
            key=lambda f: (bool(f.why_not), f.effect.ending, f.effect.loses, -f.effect.saves),
        )
        length = len(self._parts[finding].verdicts)
        return Ranking(finding, fixes, self._trial_length(finding), length)

    def tried(self, finding: Finding) -> Iterator[RankedFix]:
        key = part, length = self._parts[finding], self._trial_length(finding)
        if key not in self._trials:
            self._trials[key] = _Trials(part.opening(length))
        trials, verdict = self._trials[key], self._diagnosis.analysis.verdict(finding.request)
        for fix in fixes_for(finding):
            if finding.recorded and fix.relies_on and (why := lacks(verdict, fix.relies_on)):
                yield RankedFix(fix=fix, why_not=why, is_blocked=True)
                continue
            trial = trials.of(fix)
            if isinstance(trial, RankedFix):
                yield trial
                continue
            yield RankedFix(
                fix=fix,
                effect=trial.effects[finding],
                saves_usd=self._saved_usd(finding, trial.effects[finding]),
                score=trial.score,
                cache_restarts_before=trials.score.cache_restarts,
                needs=trial.applied.betas,
                warnings=trial.applied.warnings,
                stand_ins=trial.applied.stand_ins,
            )

    def _trial_length(self, finding: Finding) -> int:
        """Lengths double, so that the findings of one conversation share a few trials."""
        verdicts, length = self._parts[finding].verdicts, _SHORTEST_TRIAL
        while (
            length < len(verdicts) and verdicts[length - _REQUESTS_AFTER].number < finding.request
        ):
            length *= 2
        return min(length, len(verdicts))

    def _saved_usd(self, finding: Finding, effect: FixEffect) -> float:
        """Of what the finding cost in all, the share that the trial saved."""
        if self._losses is None:
            self._losses = finding_losses(self._diagnosis)
        loss, share = self._losses[finding], effect.saves / (effect.at_stake or 1)
        return round(
            loss.estimated_thinking_usd * share + loss.estimated_cache_usd * effect.cache_kept, 8
        )
