"""Requests, findings and recorded errors in groups, worst first: where to look, and who differs."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from inspector.engine.verdict import Outcome, Verdict
from inspector.findings.conclusion import Conclusion
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import WORST_FIRST, Breaks, Finding
from inspector.findings.tally import KEY_OF, Dimension, observed_effect
from inspector.protocol.answer import ApiError, read_error
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import Place

WORST_OUTCOME_FIRST: tuple[Outcome, ...] = ("rejected", "dropped", "allowed", "unknown", "clean")


class Group(Struct, frozen=True, kw_only=True):
    """The requests that share a key, such as a model or a file."""

    key: str
    """As captured: make it safe before it is shown."""
    verdicts: Sequence[Verdict]
    failing: int
    """Requests, whether predicted or recorded. A model drop alone is no failure."""
    outcomes: Counter[Outcome]
    """As predicted."""
    lost_blocks: int
    disagreements: int
    causes: tuple[Cause, ...]
    """Worst first, without those that break nothing."""
    problems: int
    """Records of a file that could not be read."""
    request: int | None
    """The one to open: the first that fails, else the first with a cause, else the first."""
    assumed: int = 0
    """Requests that have this key only by assumption."""

    @property
    def outcome(self) -> Outcome:
        """The worst that is predicted."""
        return next(filter(self.outcomes.__contains__, WORST_OUTCOME_FIRST), "unknown")


def groups_by(diagnosis: Diagnosis, by: Dimension) -> list[Group]:
    problems = diagnosis.capture.problems if by == "file" else ()
    groups = _groups(diagnosis, KEY_OF[by], Counter(problem.place.file for problem in problems))
    if by != "account" or diagnosis.analysis.options.account:
        return groups
    shown = diagnosis.analysis.shown_accounts
    return [
        replace(group, assumed=sum(each.conversation not in shown for each in group.verdicts))
        for group in groups
    ]


def conversation_groups(diagnosis: Diagnosis) -> list[Group]:
    return _groups(diagnosis, lambda verdict: str(verdict.conversation), Counter())


def _groups(
    diagnosis: Diagnosis, key_of: Callable[[Verdict], str], problems: Counter[str]
) -> list[Group]:
    members: dict[str, list[Verdict]] = {}
    for verdict in diagnosis.verdicts:
        members.setdefault(key_of(verdict), []).append(verdict)
    keys = dict.fromkeys((*members, *problems))
    groups = (_group(diagnosis, key, members.get(key, ()), problems[key]) for key in keys)
    return sorted(groups, key=_urgency)


def _group(diagnosis: Diagnosis, key: str, verdicts: Sequence[Verdict], problems: int) -> Group:
    numbers = [verdict.number for verdict in verdicts]
    failing = [verdict.number for verdict in verdicts if verdict.fails]
    made = [
        (number, finding)
        for number in filter(diagnosis.made_in.__contains__, numbers)
        for finding in diagnosis.made_in[number]
        if finding.breaks != "nothing"
    ]
    # A group may only suffer from an edit that was made in another, as in the file before it.
    findings = [finding for _, finding in made]
    findings += diagnosis.blamed_findings(failing[0]).values() if failing else ()
    findings.sort(key=lambda finding: WORST_FIRST.index(finding.breaks))
    return Group(
        key=key,
        verdicts=verdicts,
        failing=len(failing),
        outcomes=Counter(verdict.outcome for verdict in verdicts),
        lost_blocks=len(set().union(*filter(None, map(diagnosis.blame.get, numbers)))),
        disagreements=sum(verdict.agrees is False for verdict in verdicts),
        causes=tuple(dict.fromkeys(finding.cause for finding in findings)),
        problems=problems,
        request=next(iter(failing or [number for number, _ in made] or numbers), None),
    )


def _urgency(group: Group) -> tuple[int, ...]:
    return (
        not group.failing,
        not group.problems,
        WORST_OUTCOME_FIRST.index(group.outcome),
        -group.lost_blocks,
        -group.failing,
        -group.disagreements,
        -len(group.causes),
    )


class CauseGroup(Struct, frozen=True, eq=False, kw_only=True):
    cause: Cause
    findings: list[Finding]
    """Worst first."""
    request: int
    """Where the first of them does its worst."""
    occurrences: int
    conversations: int
    files: int
    lost_blocks: int

    @property
    def example(self) -> Finding:
        return self.findings[0]

    @property
    def breaks(self) -> Breaks:
        return self.example.breaks


def cause_groups(diagnosis: Diagnosis) -> list[CauseGroup]:
    verdict = diagnosis.analysis.verdict
    harm: dict[Finding, tuple[int, int]] = {}
    by_cause: dict[Cause, list[Finding]] = {}
    for finding in diagnosis.findings:
        harm[finding] = min(
            (_harm(finding, verdict(each.request)), each.request) for each in finding.occurrences
        )
        by_cause.setdefault(finding.cause, []).append(finding)
    groups = []
    for cause, findings in by_cause.items():
        findings.sort(key=harm.__getitem__)
        numbers = [each.request for finding in findings for each in finding.occurrences]
        groups.append(
            CauseGroup(
                cause=cause,
                findings=findings,
                request=harm[findings[0]][1],
                occurrences=len(numbers),
                conversations=len({finding.conversation for finding in findings}),
                files=len({verdict(number).exchange.place.file for number in numbers}),
                lost_blocks=len({block for finding in findings for block in finding.blocks}),
            )
        )
    return sorted(groups, key=lambda g: (harm[g.example][0], -g.lost_blocks, g.request))


def _harm(finding: Finding, verdict: Verdict) -> int:
    """0 is the worst: a 400 that was seen comes ahead of one that is only predicted."""
    if not finding.is_break:
        return 5 if finding.breaks == "cache" else 6
    # A model drop is no bug, so it never comes ahead of one.
    if finding.cause == Cause.MODEL_SWITCH:
        return 4
    if observed_effect(verdict) == "rejected":
        return 0
    return {"rejected": 1, "allowed": 3}.get(verdict.outcome, 2)


class ErrorGroup(Struct):
    """Recorded 400s about the history that say the same, their paths aside."""

    error: ApiError
    """The first."""
    place: Place
    request: int | None
    """None where the request itself could not be read."""
    count: int = 0


def error_groups(diagnosis: Diagnosis, conclusion: Conclusion) -> list[ErrorGroup]:
    groups: dict[object, ErrorGroup] = {}
    for each in _refusals(diagnosis, conclusion.tally.failing):
        key = (each.error.kind, each.error.blames, each.request is None)
        groups.setdefault(key, each).count += 1
    return list(groups.values())


def _refusals(diagnosis: Diagnosis, failing: Iterable[Verdict]) -> Iterable[ErrorGroup]:
    for verdict in failing:
        error = verdict.recorded.error if verdict.recorded else None
        if error and error.text and observed_effect(verdict):
            yield ErrorGroup(error, verdict.exchange.place, verdict.number)
    for refusal in diagnosis.capture.refusals:
        yield ErrorGroup(read_error(refusal.error), refusal.place, None)
