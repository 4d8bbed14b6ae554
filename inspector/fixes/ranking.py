"""Ranks the fixes for a finding, by trying each on the finding's conversation."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.gc_tuning import free_cycles
from inspector.findings.conclusion import Conclusion, NextStep
from inspector.findings.finding import Finding
from inspector.fixes.draft import lacks
from inspector.fixes.fix import Fix
from inspector.fixes.library import FOR_ANY_CAUSE, fixes_for
from inspector.fixes.score import Ending, FixEffect, Score
from inspector.fixes.whatif import NotApplicableError, Part, WhatIf
from inspector.insights.cost import Loss, finding_losses

# A trial takes at least so many requests of a conversation, and so many after the finding's first.
_SHORTEST_TRIAL = 256
_REQUESTS_AFTER = 64
_LONG_TRIAL = 1000
# Where more conversations than this have like findings, the first stands for them all.
_MOST_CONVERSATIONS = 3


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

    @property
    def rank(self) -> tuple[bool, Ending, int, int]:
        """Lower is better: one that applies, then ends the failure, loses least and saves most."""
        return bool(self.why_not), self.effect.ending, self.effect.loses, -self.effect.saves


class Ranking(Struct, frozen=True):
    finding: Finding
    """The one that the fixes were tried on."""
    fixes: list[RankedFix]
    """Best first. Among equals, in the order of the table of causes."""
    tried_on: int
    conversation_length: int
    """Both count requests. A very long conversation is tried on its opening."""

    @property
    def helpful(self) -> list[RankedFix]:
        return [each for each in self.fixes if each.helps]

    @property
    def best(self) -> RankedFix | None:
        """The one to recommend."""
        return self.untried_cure or next(iter(self.helpful), None)

    @property
    def choices(self) -> list[RankedFix]:
        """Those that help, and an untried cure. A blocked one only if there is no other."""
        cure = self.untried_cure or (None if self.helpful else self.blocked_cure)
        return [*self.helpful, *filter(None, [cure])]

    @property
    def has_cure(self) -> bool:
        """Some fix does more than give up thinking."""
        return bool(self.untried_cure) or any(f.fix not in FOR_ANY_CAUSE for f in self.helpful)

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
        cures = [each for each in self.fixes if each.fix.is_for(self.finding)]
        return [] if any(each.helps for each in cures) else cures


def step_after(rankings: Iterable[Ranking], conclusion: Conclusion) -> NextStep | None:
    """What to run once the rankings have been read."""
    if best := {each.helpful[0].fix.name for each in rankings if each.helpful}:
        name, what = (*best, "the first fix") if len(best) == 1 else ("auto", "the fixes")
        return NextStep(
            f"see {what} at work, with the code", "fix", ("--apply", name, "--code", "python")
        )
    return None if conclusion.next_step.command == "fix" else conclusion.next_step


class _Trials:
    """Tries each fix once for all findings of a part, and keeps its counts but not its session."""

    def __init__(self, part: Part) -> None:
        self._part, self._before = part, part.scorer()
        self._restarts_before = self._before.score().cache_restarts
        self._done: dict[Fix, dict[Finding, RankedFix]] = {}

    def of(self, fix: Fix, finding: Finding) -> RankedFix:
        if fix not in self._done:
            self._done[fix] = self._tried(fix)
            # A session is full of cycles, and the collector would let several pile up.
            if len(self._part.verdicts) > _LONG_TRIAL:
                free_cycles()
        return self._done[fix][finding]

    def _tried(self, fix: Fix) -> dict[Finding, RankedFix]:
        findings = self._part.findings
        try:
            fixed = self._part.then(fix)
        except NotApplicableError as why:
            ranked = RankedFix(fix=fix, why_not=str(why), is_blocked=bool(why.obstacles))
            return dict.fromkeys(findings, ranked)
        after, applied = fixed.scorer(), fixed.applied[-1]
        ranked = RankedFix(
            fix=fix,
            score=after.score(),
            cache_restarts_before=self._restarts_before,
            needs=applied.betas,
            warnings=applied.warnings,
            stand_ins=applied.stand_ins,
        )
        effects = after.effects(self._before, findings)
        return {finding: replace(ranked, effect=effects[finding]) for finding in findings}


class Ranker:
    """For the findings of `start.diagnosis`. A fix is tried on the finding's conversation alone."""

    def __init__(self, start: WhatIf) -> None:
        self._diagnosis = start.diagnosis
        self._parts = {each: part for part in start.whole.troubled for each in part.findings}
        self._trials: dict[tuple[Part, int], _Trials] = {}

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
        fixes = sorted(self.tried(finding) if tried is None else tried, key=lambda each: each.rank)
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
            else:
                ranked = trials.of(fix, finding)
                yield replace(ranked, saves_usd=self._saved_usd(finding, ranked.effect))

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
        loss, share = self._losses[finding], effect.saves / (effect.at_stake or 1)
        return round(
            loss.estimated_thinking_usd * share + loss.estimated_cache_usd * effect.cache_kept, 8
        )

    @cached_property
    def _losses(self) -> dict[Finding, Loss]:
        return finding_losses(self._diagnosis)
