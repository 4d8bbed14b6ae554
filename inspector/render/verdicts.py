"""Predictions, recorded answers and the conclusion, in a few words each.

Why one request has its verdict, for the app and for `check --find`.

The survival map: a row for each request, and a column for each thinking block.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import groupby, islice

from inspector.base.text import counted, preview
from inspector.engine.engine import Analysis
from inspector.engine.verdict import PREFIX_FAILING, REPLAYED, UNKNOWN, WHY, Block, Fate, Verdict
from inspector.findings.answers import likely_reasons
from inspector.findings.attribute import likely_edit
from inspector.findings.conclusion import Conclusion
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.insights.source_search import FindingSource
from inspector.render.findings import finding_lines
from inspector.render.insights import request_cost_lines
from inspector.render.lines import Line, Span, more_lines, spaced, wrap_all

_FEW_CONVERSATIONS = 10
_MOST_TRIED = 50
_MOST_GUESSES = 3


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


def predicted(verdict: Verdict) -> Span:
    match verdict.outcome:
        case "rejected":
            return Span("400", "bad")
        case "dropped" if verdict.failing_count == verdict.fates.count(Fate.UNREADABLE):
            return Span(f"{verdict.failing_count:,} dropped", "warning")
        case "dropped":
            return Span(f"{verdict.failing_count:,} dropped", "bad")
        case "allowed":
            return Span(f"{verdict.failing_count:,} allowed", "warning")
        case "unknown":
            count = verdict.unknown_count
            return Span(f"{count:,} unknown" if count else "unknown", "muted")
        case "clean":
            return Span("clean", "good" if REPLAYED.count(verdict.fates) else "plain")


def recorded(verdict: Verdict) -> Span:
    """With `≠` where it contradicts the prediction. A tick would read as approval of a failure."""
    answer, response = verdict.recorded, verdict.exchange.response
    if answer is None:
        status = response and not verdict.exchange.fidelity.rehearsed and response.status
        return Span(str(status or ""), "muted")
    text = str(answer.status)
    if answer.report:
        dropped = sum(entry.dropped for entry in answer.report)
        text = f"{dropped:,} dropped" if dropped else f"{len(answer.report):,} allowed"
    if verdict.agrees is False:
        return Span(f"{text} ≠", "bad")
    return Span(text, "bad" if answer.binding_failure else "plain")


def verdict_line(verdict: Verdict) -> Line:
    answer = recorded(verdict)
    line = [Span("predicted ", "muted"), predicted(verdict)]
    return [*line, Span(" · recorded ", "muted"), answer] if answer.text else line


def origin_grade(block: Block) -> str:
    return "assumed" if block.assumed else block.grade.value


def account_label(analysis: Analysis) -> str:
    if analysis.options.account:
        return f"{analysis.options.account} (set)"
    shown = set(analysis.shown_accounts.values())
    assumed = analysis.options.assumed_account
    if not shown:
        return f"{assumed} (assumed)"
    label = f"{' and '.join(sorted(shown))} (as answered)"
    all_shown = all(each.conversation in analysis.shown_accounts for each in analysis.verdicts)
    return label if all_shown else f"{label}, else {assumed} (assumed)"


def disagreement_lines(verdict: Verdict) -> list[Line]:
    if verdict.agrees is not False:
        return []
    heading = [
        Span(f"The API disagrees on request {verdict.number}: ", "bad"),
        *verdict_line(verdict),
    ]
    return [heading, *([Span(f"  - {reason}")] for reason in likely_reasons(verdict))]


def note_lines(diagnosis: Diagnosis) -> list[Line]:
    return [[Span("Note: ", "muted"), Span(note)] for note in diagnosis.notes]


def overview_line(diagnosis: Diagnosis, conclusion: Conclusion) -> Line:
    parts = (
        counted(conclusion.tally.conversations, "conversation"),
        counted(conclusion.tally.requests, "request"),
        counted(len(diagnosis.findings), "finding"),
        f"account: {account_label(diagnosis.analysis)}",
    )
    return [Span(" · ".join(parts), "title")]


def conclusion_line(conclusion: Conclusion) -> Line:
    """Unwrapped."""
    rest = "".join(f" {sentence}" for sentence in conclusion.details())
    return [Span(conclusion.headline, conclusion.tone), Span(rest)]


def guess_lines(
    diagnosis: Diagnosis, conclusion: Conclusion, *, everything: bool = False
) -> list[Line]:
    """Likely edits ahead of blocks that cannot be judged. They quote nothing. Unwrapped."""
    guessed = conclusion.tally.guessed
    if guessed and not everything and conclusion.tally.conversations > _FEW_CONVERSATIONS:
        text = (
            f"In {counted(len(guessed), 'request')}, a block's producing request can only be "
            "guessed. Among so many conversations a guess means little: check --all shows any "
            "likely edits."
        )
        return [[Span(text, "muted")]]
    tried = guessed if everything else guessed[:_MOST_TRIED]
    found = ((each, likely_edit(each, diagnosis.analysis)) for each in tried)
    lines = (
        [Span(f"Request {each.number} cannot be judged. ", "muted"), Span(guess)]
        for each, guess in found
        if guess
    )
    return list(islice(lines, None if everything else _MOST_GUESSES))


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
    for slot in verdict.slots_with(REPLAYED):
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


class CellState(IntEnum):
    """Where several blocks share a cell, the highest shows."""

    ABSENT = 0
    COMPACTED = 1
    NEW = 2
    KEPT = 3
    UNKNOWN = 4
    LEFT_OUT = 5
    UNREADABLE = 6
    ALLOWED = 7
    FAILS = 8


GLYPHS: dict[int, Span] = {
    CellState.ABSENT: Span(" "),
    CellState.COMPACTED: Span("·", "muted"),
    CellState.KEPT: Span("●", "good"),
    CellState.NEW: Span("+", "path"),
    CellState.UNKNOWN: Span("?", "muted"),
    CellState.LEFT_OUT: Span("○", "warning"),
    CellState.UNREADABLE: Span("◌", "warning"),
    CellState.ALLOWED: Span("!", "warning"),
    CellState.FAILS: Span("✗", "bad"),
}

MEANINGS = {
    CellState.KEPT: "kept",
    CellState.NEW: "made by this request",
    CellState.FAILS: "dropped, or the request is rejected for it",
    CellState.ALLOWED: "fails, but is let through",
    CellState.UNREADABLE: "dropped, because this model cannot read it",
    CellState.LEFT_OUT: "left out by the client",
    CellState.COMPACTED: "ahead of a compaction block",
    CellState.UNKNOWN: "cannot be judged",
}


_BY_FATE = {
    Fate.KEPT: CellState.KEPT,
    Fate.LEFT_OUT: CellState.LEFT_OUT,
    Fate.COMPACTED: CellState.COMPACTED,
    Fate.UNREADABLE: CellState.UNREADABLE,
    **dict.fromkeys(UNKNOWN.members, CellState.UNKNOWN),
}
_ENFORCED = bytes(_BY_FATE.get(fate, CellState.FAILS) for fate in range(256))
_LET_THROUGH = bytes(
    CellState.ALLOWED if fate in PREFIX_FAILING else _ENFORCED[fate] for fate in range(256)
)


def states(verdict: Verdict) -> bytes:
    """One `CellState` for each of the request's slots."""
    return verdict.fates.translate(_LET_THROUGH if verdict.outcome == "allowed" else _ENFORCED)


class SurvivalMap:
    """The columns of one conversation, in the order in which its blocks appear."""

    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        self._columns: dict[Block, int] = {}
        columns = self._columns
        for verdict in verdicts:
            slots, reused = verdict.slots, verdict.reused_slots
            # What it took over has its columns already, unless it came from another conversation.
            known = reused if reused and slots[reused - 1].block in columns else 0
            for slot in slots[known:]:
                columns.setdefault(slot.block, len(columns))
            for block in _made_by(verdict):
                columns.setdefault(block, len(columns))

    def __len__(self) -> int:
        return len(self._columns)

    def row(self, verdict: Verdict, width: int) -> Line:
        """At most `width` cells. With more blocks than that, neighbours share a cell."""
        columns, count = self._columns, len(self._columns)
        width = min(width, count)
        cells = bytearray(width)
        shown = [slot.block for slot in verdict.slots] + _made_by(verdict)
        shown_as = states(verdict).ljust(len(shown), bytes([CellState.NEW]))
        for block, state in zip(shown, shown_as, strict=True):
            if (column := columns.get(block)) is not None:
                cell = column * width // count
                if state > cells[cell]:
                    cells[cell] = state
        return [
            Span(GLYPHS[state].text * len(list(run)), GLYPHS[state].role)
            for state, run in groupby(cells)
        ]


def _made_by(verdict: Verdict) -> list[Block]:
    return list(verdict.turn.blocks) if verdict.turn else []
