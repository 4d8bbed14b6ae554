"""Predictions, recorded answers and the conclusion, in a few words each."""

from itertools import islice

from inspector.base.text import counted
from inspector.engine.engine import Analysis
from inspector.engine.verdict import REPLAYED, Block, Fate, Verdict
from inspector.findings.answers import likely_reasons
from inspector.findings.attribute import likely_edit
from inspector.findings.conclusion import Conclusion
from inspector.findings.diagnosis import Diagnosis
from inspector.render.lines import Line, Span

_FEW_CONVERSATIONS = 10
_MOST_TRIED = 50
_MOST_GUESSES = 3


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
