"""Why one request has its verdict, for the app and for `check --find`."""

from collections.abc import Iterator, Mapping

from inspector.base.text import counted, preview
from inspector.engine.verdict import REPLAYED, UNKNOWN, WHY, Fate, Verdict
from inspector.findings.attribute import likely_edit
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.insights.source_search import FindingSource
from inspector.render.findings import finding_lines
from inspector.render.insights import request_cost_lines
from inspector.render.lines import Line, Span, more_lines, spaced, wrap_all
from inspector.render.verdicts import disagreement_lines, note_lines, origin_grade

_MOST_FINDINGS = 8
_LONGEST_ERROR = 600
_MOST_ORIGINS = 5
_GRADES = {
    "recorded": " in a reply",
    "deduced": " from the history",
    "guessed": " from likeness, which proves nothing",
    "unseen": " in this capture",
    "assumed": ", since the chosen model always thinks",
}


def why_lines(
    diagnosis: Diagnosis,
    number: int,
    width: int,
    *,
    carets: bool = True,
    sources: Mapping[Finding, FindingSource] | None = None,
) -> list[Line]:
    """Wrapped, with the cause first, since a small screen shows little else."""
    sources = sources or {}
    verdict = diagnosis.analysis.verdict(number)
    findings = diagnosis.findings_at(number)
    sections = [wrap_all(disagreement_lines(verdict), width, hanging=2)]
    if not any(finding.is_break for finding in findings):
        sections.append(wrap_all(_state(verdict), width))
    sections += (
        finding_lines(f, width, carets=carets, source=sources.get(f))
        for f in findings[:_MOST_FINDINGS]
    )
    sections.append(more_lines(len(findings) - _MOST_FINDINGS, "finding"))
    facts = [
        *_unjudged(verdict),
        *_origins(verdict, diagnosis),
        *_answer(verdict),
        *request_cost_lines(diagnosis, number),
    ]
    sections.append(wrap_all(facts, width, hanging=2))
    sections.append(wrap_all(note_lines(diagnosis), width, hanging=2))
    return spaced(sections)


def _answer(verdict: Verdict) -> Iterator[Line]:
    response, recorded = verdict.exchange.response, verdict.recorded
    if response and response.error:
        label = f"The API answered {response.status}: " if response.status else "The API answered: "
        yield [Span(label, "muted"), Span(preview(response.error, _LONGEST_ERROR))]
    if recorded and recorded.diagnostic:
        pairs = "; ".join(f"{key}={value}" for key, value in recorded.diagnostic.items())
        yield [Span("Its diagnostic header: ", "muted"), Span(preview(pairs, _LONGEST_ERROR))]
    if response and not response.complete:
        yield [Span("The response stopped before its end.", "warning")]


def _state(verdict: Verdict) -> list[Line]:
    sent, kept = REPLAYED.count(verdict.fates), verdict.fates.count(Fate.KEPT)
    if not verdict.whole:
        reason = (
            verdict.exchange.incomplete or "it continues a thread that began before the capture"
        )
        return [
            [Span(f"Request {verdict.number} cannot be judged: {preview(reason, 300)}", "warning")]
        ]
    if not sent:
        return [[Span(f"Request {verdict.number} sends no thinking back, so none can fail.")]]
    if verdict.unknown_count == sent:
        blocks = counted(sent, "thinking block")
        return [[Span(f"Request {verdict.number} sends {blocks} that cannot be judged.")]]
    text = f"Request {verdict.number} keeps {kept:,} of {counted(sent, 'thinking block')}."
    return [[Span(text, "good" if kept == sent else "plain")]]


def _unjudged(verdict: Verdict) -> Iterator[Line]:
    for fate in (*sorted(UNKNOWN.members), Fate.LEFT_OUT, Fate.COMPACTED):
        if count := verdict.fates.count(fate):
            state = "unknown" if fate in UNKNOWN else "not read"
            label = f"{counted(count, 'block')} {state}{'. For each' if count > 1 else ''}: "
            yield [Span(label, "muted"), Span(f"{WHY[fate]}.")]


def _origins(verdict: Verdict, diagnosis: Diagnosis) -> Iterator[Line]:
    """How the producing requests are known, which is how far the verdict can be trusted."""
    by_grade: dict[str, list[int | None]] = {}
    for slot in verdict.slots(REPLAYED):
        by_grade.setdefault(origin_grade(slot.block), []).append(slot.block.origin)
    for grade, origins in by_grade.items():
        known = sorted({origin for origin in origins if origin})
        label = f"Producing request of {counted(len(origins), 'block')}: "
        made_by = f" ({_requests(known)})" if known else ""
        yield [Span(label, "muted"), Span(f"{grade}{_GRADES[grade]}{made_by}.")]
    if guess := likely_edit(verdict, diagnosis.analysis):
        yield [Span(guess, "warning")]


def _requests(numbers: list[int]) -> str:
    listed = list(map(str, numbers))
    if len(listed) > _MOST_ORIGINS:
        listed[2:-1] = ["…"]
    return f"{'requests' if listed[1:] else 'request'} {', '.join(listed)}"
