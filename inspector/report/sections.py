"""The sections of a report, in order: the reply, then the evidence for it."""

from collections.abc import Iterator

from inspector.base.text import counted, in_a_row
from inspector.render.lines import Line, Span, more_lines
from inspector.report.facts import (
    MOST_MAP_CELLS,
    BestFix,
    Cited,
    Code,
    Comparison,
    Described,
    Facts,
    Map,
    RepairFacts,
    Shown,
)
from inspector.report.formats import TITLE, Heading, Items, Part, Reply
from inspector.report.reply import reply, reply_lines

_LIMITS = (
    "Whatever changes a request after the point of capture, such as a gateway, is not seen.",
    "Predictions follow the API's published rules. No request was sent to make them.",
)


def all_sections(facts: Facts) -> Iterator[Part]:
    answer = reply(facts.reply)
    yield from (Heading(1, [Span(TITLE)]), Reply(reply_lines(answer), facts.tone))
    sections = {
        "Result": _result(facts, said=set().union(*answer.values())),
        "Causes": _causes(facts.causes),
        "Repair": _repair(facts.reply.repair),
        "What the API answered": _answers(facts),
        **{f"By {each.by}": _comparison(each) for each in facts.comparisons},
        "Where thinking fails": _map(facts.map),
        "Cache and cost": _cost(facts),
        "Readiness": _readiness(facts),
        "What this capture cannot show": _limits(facts),
        "Questions that this raises": (_labelled(*each) for each in facts.questions),
    }
    for title, section in sections.items():
        if parts := list(section):
            yield from (Heading(2, [Span(title)]), *parts)
    yield _aside(f"Written by thinking-inspector {facts.version}. {facts.notice}")


def _aside(text: str) -> Line:
    return [Span(text, "muted")]


def _labelled(label: str, text: str) -> Line:
    return [Span(label, "title"), Span(f" {text}")]


def _request(cited: Cited, more: str = "") -> Line:
    name = f"Request {cited.number}{more}" if cited.number else "An unread request"
    return [Span(name, "title"), Span(f" ({cited.where})", "muted")]


def _result(facts: Facts, said: set[str]) -> Iterator[Part]:
    yield _aside(" · ".join(facts.scope))
    if unsaid := [[Span(each)] for each in facts.conclusion if each not in said]:
        yield Items(unsaid)


def _causes(causes: list[Described]) -> Iterator[Part]:
    for cause in causes:
        if not cause.shown:
            continue
        yield Heading(3, [Span(cause.name, "path"), Span(f": {cause.title}")])
        yield _extent(cause)
        if cause.is_break and cause is causes[0]:
            yield [Span(cause.meaning)]
        yield from _evidence(cause, cause.shown)
        if cause.needs_a_fix:
            yield _labelled("Fix:", cause.lead_in)
        if cause.code:
            yield cause.code
        if best := cause.shown.best_fix:
            yield from (_best_fix(best), best.code)
    if rest := [_brief(each) for each in causes if not each.shown]:
        yield from (Heading(3, [Span("Other causes")]), Items(rest))


def _extent(cause: Described) -> Line:
    parts = [counted(cause.occurrences, "time")]
    if cause.conversations > 1:
        parts[0] += f" in {cause.conversations:,} conversations"
    if cause.lost_blocks:
        parts.append(counted(cause.lost_blocks, "block"))
    if cause.loss:
        parts.append(f"lost {cause.loss}")
    return [cause.severity, Span(f" · {' · '.join(parts)}", "muted")]


def _evidence(cause: Described, shown: Shown) -> Iterator[Part]:
    line = _request(cause.request, f" against {shown.against}" if shown.against else "")
    line.append(Span(f": {cause.headline}"))
    if shown.path:
        line += (Span(", at "), Span(shown.path, "path"))
    yield [*line, Span(" ".join([".", *shown.details]))]
    yield from shown.excerpts
    if shown.source:
        yield [Span("Probably written by:")]
        yield Items([[Span(at), Span(" "), Span(text, "path")] for at, text in shown.source])
    elif shown.source is not None:
        yield [Span("No line of the source code fits this change.")]
    if shown.elsewhere:
        further = [counted(shown.further, "more place")] if shown.further else []
        yield _aside(f"Also at {in_a_row([*shown.elsewhere, *further])}.")


def _best_fix(fix: BestFix) -> Line:
    trial = f"its first {fix.tried_on:,} requests" if fix.tried_on else "that conversation"
    lead = f"The best fix, as tried on {trial}: "
    conditions = (*(f"Needs the beta value {beta}." for beta in fix.betas), *fix.warnings)
    return [
        Span(lead if fix.is_tried else "The lasting fix, which this capture is too short to try: "),
        Span(fix.title, "title"),
        Span(" ("),
        Span(fix.name, "path"),
        Span(f"). {fix.result}"),
        Span("".join(f" {each}" for each in conditions), "muted"),
    ]


def _brief(cause: Described) -> Line:
    lost = cause.lost_money and f"; lost {cause.lost_money}"
    return [
        Span(cause.name, "path"),
        Span(", "),
        cause.severity,
        Span(f": {cause.headline}"),
        Span(f" ({cause.request.where}{lost})", "muted"),
        Span(f". {cause.advice}" if cause.needs_a_fix else "."),
    ]


def _repair(repair: RepairFacts | None) -> Iterator[Part]:
    if not repair:
        return
    number, where = repair.request.number, repair.request.where
    keeps = f"It keeps {repair.kept:,} of {counted(repair.sent, 'thinking block')}."
    sentences = [
        f"The command below writes request {number} ({where}) so that it can be sent.",
        *repair.steps,
        *([keeps] if repair.sent else ()),
        *(f"It needs the beta value {beta}." for beta in repair.betas),
        *repair.warnings,
    ]
    yield [Span(" ".join(sentences))]
    options = f"--request {number}" + (" --error error.txt" if repair.needs_error else "")
    yield Code("sh", f"thinking-inspector repair CAPTURE {options} -o repaired.json")


def _answers(facts: Facts) -> Iterator[Part]:
    if facts.errors:
        yield Items([_error(*each) for each in facts.errors])
    if count := facts.reply.disagreements:
        share = f"{count:,} of {counted(facts.compared, 'prediction')}"
        yield [Span(f"Its answer contradicts {share}. Where they differ, believe the API.")]
        yield Items([_disagreement(*each) for each in facts.disagreeing])
        yield from more_lines(count - len(facts.disagreeing), "such request")


def _error(request: Cited, others: int, text: str) -> Line:
    like_it = f", and {others:,} more like it" if others else ""
    return [*_request(request), Span(f"{like_it}: "), Span(text, "path")]


def _disagreement(request: Cited, verdicts: Line, reasons: list[str]) -> Line:
    why = f" Likely reasons: {' '.join(reasons)}" if reasons else ""
    return [*_request(request), Span(": "), *verdicts, Span(f".{why}")]


def _comparison(comparison: Comparison) -> Iterator[Part]:
    if listed := comparison.outcomes.rows:
        yield comparison.outcomes
    yield from more_lines(comparison.unlisted, comparison.by)
    if comparison.quiet:
        files = counted(comparison.quiet, "other file" if listed else "file")
        yield _aside(f"Nothing is known to fail in {files}.")
    if comparison.spending.rows:
        yield comparison.spending


def _map(survival: Map | None) -> Iterator[Part]:
    if not survival:
        return
    legend = [Span("A row is a request, and a column a thinking block.")]
    for glyph, meaning in survival.legend:
        legend += (Span(" "), glyph, Span(f"\N{NO-BREAK SPACE}{meaning}."))
    if survival.has_disagreement:
        legend.append(Span(" ≠ marks an answer that is not as predicted."))
    shared = ", several to a cell" if survival.blocks > MOST_MAP_CELLS else ""
    caption = (
        f"The conversation that starts at {survival.start}",
        counted(survival.requests, "request"),
        counted(survival.blocks, "block") + shared,
    )
    yield from (legend, _aside(" · ".join(caption)), survival)


def _cost(facts: Facts) -> Iterator[Part]:
    if not facts.cost:
        return
    yield [Span(facts.cost)]
    # Each cause gives its own loss where it is described.
    if facts.other_losses:
        yield Items([[Span(f"Lost {loss}: {why}.")] for loss, why in facts.other_losses])
    yield _aside(facts.estimates)


def _readiness(facts: Facts) -> Iterator[Part]:
    if not facts.if_enforced:
        return
    yield Items(
        [
            [state, Span(f": {title}"), Span(detail and f" ({detail})", "muted")]
            for state, title, detail in facts.checks
        ]
    )
    title, outlook = facts.if_enforced
    yield _labelled(f"{title}:", outlook)


def _limits(facts: Facts) -> Iterator[Part]:
    yield Items([*facts.guesses, *([Span(limit)] for limit in (*facts.notes, *_LIMITS))])
    if facts.problems:
        yield [Span("Not read, and so not judged:", "bad")]
        yield Items([[Span(problem)] for problem in facts.problems])
        yield from more_lines(facts.unlisted_problems, "problem")
