"""The text of `check`, which the library prints too: requests, findings, notes, conclusion."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice

from inspector.base.text import preview, safe
from inspector.engine.verdict import Verdict
from inspector.findings.causes import is_harmless
from inspector.findings.conclusion import Conclusion
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding, worst_first
from inspector.insights.source_search import FindingSource
from inspector.insights.triage import ErrorGroup, cause_groups, error_groups, groups_by
from inspector.render.findings import brief_line, finding_lines
from inspector.render.insights import cause_table, group_table
from inspector.render.lines import Line, Span, more_lines, spaced, wrap_all
from inspector.render.tables import Column, table_lines
from inspector.render.verdicts import (
    disagreement_lines,
    guess_lines,
    note_lines,
    overview_line,
    predicted,
    recorded,
)

Sources = Mapping[Finding, FindingSource]

_COLUMNS = (
    Column("request"),
    Column("file", flexible=True),
    Column("conversation"),
    *map(Column, ("model", "predicted", "recorded", "cause")),
)
_FEW_REQUESTS = 20
_FEW_CONVERSATIONS = 10
_MOST_ROWS = 40
_MOST_FILES = 12
_FEW_FINDINGS = 4
_MOST_DISAGREEMENTS = 3
_LONGEST_ERROR = 600


def check_lines(
    diagnosis: Diagnosis,
    conclusion: Conclusion,
    width: int,
    *,
    carets: bool = True,
    everything: bool = False,
    sources: Sources | None = None,
    appendix: Sequence[list[Line]] = (),
) -> list[Line]:
    """`sources` go under their findings, and `appendix` holds further sections, laid out."""
    sections = [wrap_all([overview_line(diagnosis, conclusion)], width)]
    sections += _tables(diagnosis, conclusion, everything)
    disagreeing = (each for each in diagnosis.verdicts if each.agrees is False)
    answers = [
        *map(_error_lines, error_groups(diagnosis, conclusion)),
        *map(disagreement_lines, islice(disagreeing, None if everything else _MOST_DISAGREEMENTS)),
    ]
    sections += (wrap_all(lines, width, hanging=2) for lines in answers)
    shown = worst_first(diagnosis.findings) if everything else shown_findings(diagnosis)
    for finding in shown:
        if everything or not is_harmless(finding):
            source = sources.get(finding) if sources else None
            sections.append(finding_lines(finding, width, carets=carets, source=source))
    brief = [_brief(each) for each in shown if is_harmless(each) and not everything]
    hidden = len(diagnosis.findings) - len(shown)
    brief += more_lines(hidden, "finding", " of the same causes, which --all shows")
    guesses = guess_lines(diagnosis, conclusion, everything=everything)
    sections += (wrap_all(brief, width, hanging=2), wrap_all(guesses, width, hanging=2), *appendix)
    details = ([Span(sentence)] for sentence in conclusion.details())
    for lines in (note_lines(diagnosis), [[Span(conclusion.headline, conclusion.tone)], *details]):
        sections.append(wrap_all(lines, width, hanging=2))
    return spaced(sections)


def shown_findings(diagnosis: Diagnosis) -> list[Finding]:
    """All of a few, and otherwise each cause as one conversation shows it. Worst first."""
    few = len(diagnosis.findings) <= _FEW_FINDINGS
    return [
        finding
        for group in cause_groups(diagnosis)
        for finding in group.findings[:_FEW_FINDINGS]
        if few or finding.conversation == group.example.conversation
    ]


def _error_lines(group: ErrorGroup) -> list[Line]:
    place = safe(str(group.place))
    what = f"request {group.request} ({place})" if group.request else f"a request at {place}"
    others = f", and {group.count - 1:,} more like it" if group.count > 1 else ""
    text = preview(group.error.text, _LONGEST_ERROR)
    return [[Span(f"The API refused {what}{others}: ", "bad"), Span(text)]]


def _brief(finding: Finding) -> Line:
    return brief_line(finding, f"request {finding.request}, {finding.path}")


def _tables(diagnosis: Diagnosis, conclusion: Conclusion, everything: bool) -> list[list[Line]]:
    """The requests, or for a folder or a gateway's log, the worst files and the causes."""
    verdicts = diagnosis.verdicts
    several_files = len({verdict.exchange.place.file for verdict in verdicts}) > 1
    conversations = conclusion.tally.conversations
    if everything or len(verdicts) <= _FEW_REQUESTS:
        runs = [[verdict] for verdict in verdicts]
    elif several_files or conversations > _FEW_CONVERSATIONS:
        causes = cause_groups(diagnosis)
        by_cause = table_lines(*cause_table(causes)) if causes else []
        return [_file_lines(diagnosis) if several_files else [], by_cause]
    else:
        runs = list(islice(_runs(diagnosis), _MOST_ROWS))
    rows = [_row(run, diagnosis, several_files, conversations > 1) for run in runs]
    kept = [at for at in range(len(_COLUMNS)) if any(row[at].text for row in rows)]
    columns, cells = [_COLUMNS[at] for at in kept], [[row[at] for at in kept] for row in rows]
    lines = table_lines(columns, cells) if rows else []
    lines += more_lines(len(verdicts) - sum(map(len, runs)), "request", ", which --all shows")
    return [lines]


def _file_lines(diagnosis: Diagnosis) -> list[Line]:
    files = groups_by(diagnosis, "file")
    lines = table_lines(*group_table("file", files[:_MOST_FILES]))
    lines += more_lines(len(files[_MOST_FILES:]), "file", ", which --by file shows")
    return lines


def _runs(diagnosis: Diagnosis) -> Iterator[list[Verdict]]:
    """Neighbours with one story share a row."""

    def story(verdict: Verdict) -> tuple[object, ...]:
        made = [each for each in diagnosis.made_in.get(verdict.number, ()) if each.is_break]
        return verdict.outcome, verdict.fails, verdict.agrees is False, made

    return (list(run) for _, run in groupby(diagnosis.verdicts, story))


def _row(run: list[Verdict], diagnosis: Diagnosis, file: bool, conversation: bool) -> list[Span]:
    first, last = run[0], run[-1]
    conversations = {verdict.conversation for verdict in run}
    models = {verdict.setting.model for verdict in run}
    made = [each.cause for each in diagnosis.made_in.get(first.number, ()) if each.is_break]
    outcome, answer = predicted(last), recorded(last)
    if predicted(first) != outcome:
        outcome = Span(first.outcome, outcome.role)
    if any(recorded(verdict) != answer for verdict in run):
        answer = Span("agrees" if all(verdict.agrees for verdict in run) else "various")
    number = str(first.conversation) if len(conversations) == 1 else "several"
    return [
        Span(f"{first.number}–{last.number}" if len(run) > 1 else str(first.number)),
        Span(safe(first.exchange.place.file) if file else ""),
        Span(number if conversation else ""),
        Span(preview(first.setting.model.name, 24) if len(models) == 1 else "several"),
        outcome,
        answer,
        Span(", ".join(made)),
    ]
