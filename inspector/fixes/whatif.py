"""A session as corrected code would have sent it: rewritten by fixes, and judged again.

Each reply keeps its captured signature and is bound to its rewritten request, which the real API
would not accept. So every exchange is marked as simulated. A `WhatIf` is made of `Part`s, and only
those that a fix changes are judged again. `auto` chooses the fixes for each part by itself.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.files import create_output
from inspector.base.text import safe
from inspector.capture.native_writer import masked_lines
from inspector.engine.verdict import Fate, Verdict
from inspector.findings.causes import fix_names
from inspector.findings.conclusion import Status
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.findings.finding import Finding
from inspector.findings.steps import Step, step_of
from inspector.fixes.fix import Fix, Rewrite, simulated
from inspector.fixes.library import AUTOMATIC, FOR_ANY_CAUSE, REPLAY_UNLESS_EDITED, FixOrAuto
from inspector.fixes.library.prompt import FILE_AS_RESULT
from inspector.fixes.library.thinking import STRIP_FAILING
from inspector.fixes.score import Score, Scorer
from inspector.protocol.exchange import Capture, Exchange

# Each round settles at least the first failure of every conversation. Two are nearly always enough.
_MOST_ROUNDS = 12


class NotApplicableError(Exception):
    """The fix would change nothing. The message says why, and is safe to show."""

    def __init__(self, fix: Fix, obstacles: Iterable[str]) -> None:
        self.fix = fix
        self.obstacles = tuple(dict.fromkeys(obstacles))
        """Empty where the fix found nothing of its kind."""
        super().__init__(" ".join(self.obstacles) or fix.nothing_to_do)


class Applied(Struct, frozen=True):
    """What a fix did."""

    fix: Fix
    changed: tuple[int, ...] = ()
    """The requests that it rewrote, by their numbers in the capture."""
    betas: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()

    @classmethod
    def of(cls, fix: Fix, rewrite: Rewrite) -> "Applied":
        changed = tuple(draft.captured.number for draft in rewrite if draft.is_changed)
        betas = tuple({beta for draft in rewrite for beta in draft.betas})
        hazards = (text for draft in rewrite for text in draft.hazards())
        warnings = (*rewrite.warnings, *hazards, *_not_everywhere(rewrite.obstacles))
        return cls(fix, changed, betas, warnings, tuple(rewrite.stand_ins))


def _merged(*applied: Applied) -> Applied:
    """One fix, as applied in several passes or to several conversations."""
    return Applied(
        applied[0].fix,
        tuple(sorted({number for each in applied for number in each.changed})),
        tuple(sorted({beta for each in applied for beta in each.betas})),
        tuple(dict.fromkeys(chain.from_iterable(each.warnings for each in applied))),
        tuple(dict.fromkeys(chain.from_iterable(each.stand_ins for each in applied))),
    )


def _not_everywhere(obstacles: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"Not applied everywhere: {each}" for each in dict.fromkeys(obstacles))


class Part(Struct, frozen=True, eq=False, dict=True):
    """Requests that can be rewritten and judged apart from the rest of the capture."""

    original: Diagnosis
    diagnosis: Diagnosis
    """That which `verdicts` and `findings` are taken from. It may hold others too."""
    verdicts: Sequence[Verdict]
    captured: Sequence[Verdict]
    """For each verdict, the request as captured. For an added one, the one that it precedes."""
    findings: Sequence[Finding]
    applied: tuple[Applied, ...] = ()

    @property
    def is_all(self) -> bool:
        return len(set(self.captured)) == len(self.original.verdicts)

    def scorer(self) -> Scorer:
        return Scorer(self.original, self.captured, self.diagnosis, self.verdicts)

    @cached_property
    def score(self) -> Score:
        return self.scorer().score()

    @cached_property
    def passes(self) -> bool:
        return not any(self.scorer().failing())

    @cached_property
    def troubled(self) -> list["Part"]:
        """Each conversation that has a finding or a failure, with those that it draws on."""
        group = _groups(self.verdicts, self.diagnosis)
        # A failure that only an answer shows leaves no mark on a rewritten request.
        pairs = zip(self.verdicts, self.captured, strict=True)
        failing = (now for now, then in pairs if now.fails or (then is not now and then.fails))
        findings: dict[int, list[Finding]] = {group[each.conversation]: [] for each in failing}
        for finding in self.findings:
            findings.setdefault(group[finding.conversation], []).append(finding)
        members: dict[int, list[int]] = {}
        for at, verdict in enumerate(self.verdicts):
            if group[verdict.conversation] in findings:
                members.setdefault(group[verdict.conversation], []).append(at)
        return [
            replace(
                self,
                verdicts=[self.verdicts[at] for at in positions],
                captured=[self.captured[at] for at in positions],
                findings=findings[key],
            )
            for key, positions in members.items()
        ]

    def opening(self, count: int) -> "Part":
        """Only its first requests."""
        verdicts = self.verdicts[:count]
        findings = [each for each in self.findings if each.request <= verdicts[-1].number]
        return replace(self, verdicts=verdicts, captured=self.captured[:count], findings=findings)

    def then(self, fix: Fix) -> "Part":
        """With one more fix. Raises `NotApplicableError`."""
        passes: list[Applied] = []
        obstacles: list[str] = []
        current, first_steps = self, self._steps(fix)
        for stage in filter(None, (fix, fix.followed_by)):
            for _ in range(_MOST_ROUNDS if stage.repeats else 1):
                steps = first_steps if current is self else current._steps(fix)
                rewrite = Rewrite(steps, current.captured)
                stage.apply(rewrite)
                obstacles += rewrite.obstacles
                passes.append(Applied.of(fix, rewrite))
                if not passes[-1].changed:
                    break
                current = current.judged(rewrite.exchanges())
        if current is self:
            raise NotApplicableError(fix, obstacles)
        self._refuse_new_faults(current, fix)
        if fix.caution and (fix.caution_for is None or any(map(fix.caution_for, first_steps))):
            passes.insert(0, Applied(fix, warnings=(fix.caution,)))
        return replace(current, applied=(*self.applied, _merged(*passes)))

    def judged(self, rewritten: Iterable[tuple[Verdict, Exchange]]) -> "Part":
        """With these exchanges in the place of its own, each with the request it stands for."""
        captured, exchanges = zip(*rewritten, strict=True)
        capture = Capture(exchanges)
        if self.is_all:
            capture = replace(self.original.capture, exchanges=exchanges)
        options = self.original.analysis.options
        # Rewritten requests lose the answers that showed the account's age.
        if len(accounts := {verdict.account for verdict in captured}) == 1:
            options = replace(options, assumed_account=accounts.pop())
        now = diagnose(capture, options)
        return Part(self.original, now, now.verdicts, captured, now.findings, self.applied)

    def _steps(self, fix: Fix) -> list[Step]:
        # An agent that takes over starts afresh: no cure may give it the last one's prompt.
        handoffs = {
            occurrence.request
            for finding in self.findings
            if finding.looks_like == "handoff" and not fix.everywhere
            for occurrence in finding.occurrences
        }
        verdicts = self.diagnosis.verdicts
        return [Step(v) if v.number in handoffs else step_of(v, verdicts) for v in self.verdicts]

    def _refuse_new_faults(self, after: "Part", fix: Fix) -> None:
        # A fix may add requests, but removes none. The last for a captured one is its own.
        before, now = (dict(zip(p.captured, p.verdicts, strict=True)) for p in (self, after))
        for captured, verdict in now.items():
            if (reason := _fault_of(verdict)) and not _fault_of(before[captured]):
                refusal = f"The API would refuse request {captured.number}: {reason}."
                raise NotApplicableError(fix, [refusal])


def _fault_of(verdict: Verdict) -> str:
    # A request for a summary holds only old turns, and a fix may have taken them all out.
    if not verdict.request.messages:
        return "it would have no messages left"
    return safe(verdict.faults[0].reason) if verdict.faults else ""


def _groups(verdicts: Sequence[Verdict], diagnosis: Diagnosis) -> dict[int, int]:
    """By conversation, the first of those that it shares a request, a block or a summary with."""
    conversations = {verdict.number: verdict.conversation for verdict in verdicts}
    earlier = {conversation: conversation for conversation in sorted(conversations.values())}

    def first(conversation: int) -> int:
        while earlier[conversation] != conversation:
            conversation = earlier[conversation]
        return conversation

    for verdict in verdicts:
        summary, block = verdict.setting.summary, verdict.last_link
        sources = [verdict.parent, summary and summary.request, block and block.origin]
        # Without its answer, a request for a summary may be tied to that only after a fix.
        if verdict.request.asks_for_summary and (base := step_of(verdict, diagnosis.verdicts).base):
            sources.append(base.number)
        for source in sources:
            if source and conversations.get(source, verdict.conversation) != verdict.conversation:
                low, high = sorted((first(conversations[source]), first(verdict.conversation)))
                earlier[high] = low
    return {conversation: first(conversation) for conversation in earlier}


class WhatIf(Struct, frozen=True, eq=False, dict=True):
    """A session with fixes applied. `WhatIf.of(diagnosis)` is the session as captured."""

    base: Part
    """The session as it was last judged as a whole."""
    rewritten: Mapping[Part, Part] = {}
    """What has become of some of `base.troubled` since."""
    applied: tuple[Applied, ...] = ()

    @classmethod
    def of(cls, diagnosis: Diagnosis) -> "WhatIf":
        verdicts = diagnosis.verdicts
        return cls(Part(diagnosis, diagnosis, verdicts, verdicts, diagnosis.findings))

    # Applying

    def then(self, fix: FixOrAuto) -> "WhatIf":
        """Raises `NotApplicableError`, but `auto` gives this what-if back if it changes nothing."""
        if fix == "auto":
            return self._each_conversation(_fixed_automatically)
        if fix.everywhere:
            whole = self.whole.then(fix)
            return WhatIf(whole, {}, (*self.applied, whole.applied[-1]))
        obstacles: list[str] = []

        def attempt(part: Part) -> Part:
            try:
                return part.then(fix)
            except NotApplicableError as reason:
                obstacles.extend(reason.obstacles)
                return part

        fixed = self._each_conversation(attempt)
        if fixed is self:
            raise NotApplicableError(fix, obstacles)
        applied = _merged(fixed.applied[-1], Applied(fix, warnings=_not_everywhere(obstacles)))
        return replace(fixed, applied=(*self.applied, applied))

    def _each_conversation(self, fixed: Callable[[Part], Part]) -> "WhatIf":
        rewritten, by_fix = dict(self.rewritten), dict[Fix, list[Applied]]()
        for start, before in zip(self.base.troubled, self._troubled(), strict=True):
            if (after := fixed(before)) is not before:
                rewritten[start] = after
                for applied in after.applied[len(before.applied) :]:
                    by_fix.setdefault(applied.fix, []).append(applied)
        if not by_fix:
            return self
        cures_first = sorted(by_fix, key=FOR_ANY_CAUSE.__contains__)
        merged = (_merged(*by_fix[fix]) for fix in cures_first)
        return WhatIf(self.base, rewritten, (*self.applied, *merged))

    def _troubled(self) -> list[Part]:
        """Each of `base.troubled`, as it now stands."""
        return [self.rewritten.get(start, start) for start in self.base.troubled]

    # The result

    @property
    def original(self) -> Diagnosis:
        return self.base.original

    @property
    def label(self) -> str:
        return " + ".join(each.fix.name for each in self.applied)

    @property
    def passes(self) -> bool:
        return not self.original.capture.refusals and all(each.passes for each in self._troubled())

    @cached_property
    def score(self) -> Score:
        total = self.base.score
        for start, now in self.rewritten.items():
            total = total.replacing(start.score, now.score)
        return total

    @property
    def status(self) -> Status:
        """A session whose blocks cannot be judged is not clean."""
        if self.original.capture.problems:
            return Status.UNREADABLE
        unjudged = 0 < self.score.unknown == self.score.kept
        return Status.CLEAN if self.passes and not unjudged else Status.FAILS

    def remaining(self) -> list[tuple[int, Finding]]:
        """What still breaks, each with the captured number of the request in which it does."""
        found = []
        for part in self._troubled():
            if breaks := [finding for finding in part.findings if finding.is_break]:
                pairs = zip(part.verdicts, part.captured, strict=True)
                numbers = {verdict.number: captured.number for verdict, captured in pairs}
                found += [(numbers[finding.request], finding) for finding in breaks]
        return sorted(found, key=lambda each: each[0])

    def caveats(self) -> list[str]:
        """What the counts cannot show."""
        breaks = [each for each in self.original.findings if each.is_break and self.applied]
        found = []
        if any(each.recorded for each in breaks):
            found.append(
                "Some of what failed showed only in the API's answers. A rewritten request has no "
                "answer, so the blocks that the API refused count as lost."
            )
        is_file = any(each.looks_like == "memory file" for each in breaks)
        if is_file and all(each.fix is not FILE_AS_RESULT for each in self.applied):
            found.append(
                "What changes looks like a memory file. If others can edit it, keep it out of "
                f"the prompt with {FILE_AS_RESULT.name}."
            )
        return found

    @cached_property
    def whole(self) -> Part:
        """All conversations in one analysis. Unless there is only one, that judges them all."""
        if not self.rewritten:
            return self.base
        if (first := next(iter(self.rewritten.values()))).is_all:
            return first
        return self.base.judged(self._exchanges())

    @property
    def diagnosis(self) -> Diagnosis:
        return self.whole.diagnosis

    def judged_whole(self) -> "WhatIf":
        """The same what-if, for a caller that will read all of it."""
        return WhatIf(self.whole, {}, self.applied) if self.rewritten else self

    def _exchanges(self) -> Iterator[tuple[Verdict, Exchange]]:
        rewritten: dict[Verdict, list[Verdict]] = {}
        for part in self.rewritten.values():
            for captured, verdict in zip(part.captured, part.verdicts, strict=True):
                rewritten.setdefault(captured, []).append(verdict)
        done = None
        for captured, verdict in zip(self.base.captured, self.base.verdicts, strict=True):
            if captured not in rewritten:
                yield captured, simulated(verdict.exchange)
            elif captured is not done:
                yield from ((captured, each.exchange) for each in rewritten[captured])
            done = captured

    def save(self, path: Path, *, inputs: Iterable[str | Path], force: bool) -> None:
        with create_output(path, inputs=inputs, force=force) as file:
            file.writelines(masked_lines(exchange for _, exchange in self._exchanges()))


def counterparts(original: Diagnosis, rewritten: Diagnosis) -> Iterator[tuple[Verdict, Verdict]]:
    """Each request with its rewritten self. A fix may add requests, but removes none."""
    remaining = iter(rewritten.verdicts)
    for before in original.verdicts:
        place = before.exchange.place
        yield before, next(after for after in remaining if after.exchange.place == place)


# What `auto` does in one conversation


def _fixed_automatically(start: Part) -> Part:
    """Cures first. What they leave failing is stripped."""
    cured = _cured(start)
    if cured is start:
        return _stripped(start)
    if _stripped_after_a_400(start):
        cured = _cured(_then_if_it_applies(cured, REPLAY_UNLESS_EDITED))
    fixed = _stripped(cured)
    # A cure can cost more than it saves, as a summary of a long history for one cut turn does.
    if fixed.score.lost and fixed.score.lost > start.score.lost:
        return min(fixed, _stripped(start), key=lambda each: (not each.passes, each.score.lost))
    return fixed


def _cured(part: Part) -> Part:
    """One edit can hide another in the same request, so the findings are read after each fix."""
    untried = list(AUTOMATIC)
    while True:
        wanted = {name for each in part.findings if each.is_break for name in fix_names(each)}
        fix = next((fix for fix in untried if fix.name in wanted), None)
        if fix is None or part.passes:
            return part
        untried.remove(fix)
        part = _then_if_it_applies(part, fix)


def _stripped(part: Part) -> Part:
    return part if part.passes else _then_if_it_applies(part, STRIP_FAILING)


def _then_if_it_applies(part: Part, fix: Fix) -> Part:
    with suppress(NotApplicableError):
        return part.then(fix)
    return part


def _stripped_after_a_400(part: Part) -> bool:
    """Corrected code would not have had that 400 to recover from."""
    return any(
        verdict.relation == "retry"
        and verdict.parent
        and Fate.LEFT_OUT in verdict.fates
        and part.diagnosis.analysis.verdict(verdict.parent).outcome == "rejected"
        for verdict in part.verdicts
    )
