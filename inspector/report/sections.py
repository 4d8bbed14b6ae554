"""The sections of a report, in order: the reply, then the evidence for it."""

from collections.abc import Iterator
from itertools import islice

from inspector import __version__
from inspector.base.text import counted
from inspector.engine.verdict import Verdict
from inspector.findings.answers import likely_reasons
from inspector.findings.conclusion import Standing
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.tally import Dimension
from inspector.insights.cost import CaptureCost
from inspector.insights.triage import ErrorGroup, error_groups, groups_by
from inspector.protocol.causes import Cause
from inspector.render.explain import questions
from inspector.render.insights import (
    ENFORCED_TITLE,
    ESTIMATES,
    STATES,
    group_table,
    loss_text,
    miss_title,
    spend_table,
    total_text,
)
from inspector.render.lines import Line, Span, plain_text
from inspector.render.verdicts import (
    GLYPHS,
    MEANINGS,
    SurvivalMap,
    account_label,
    guess_lines,
    predicted,
    recorded,
    verdict_line,
)
from inspector.report.causes import causes_section, repair_section
from inspector.report.document import (
    Items,
    Map,
    MapRow,
    Paragraph,
    Part,
    Reply,
    and_more,
    aside,
    heading,
    sentence,
)
from inspector.report.facts import Facts
from inspector.report.reply import reply
from inspector.report.wording import file_names

TITLE = "Preserved thinking report"

_MOST_GROUPS = 15
_MOST_LISTED = 5
_MOST_MODELS = 3
_MOST_MAP_ROWS = 30
_MOST_MAP_CELLS = 24


def all_sections(facts: Facts, *, by: Dimension | None) -> Iterator[Part]:
    cost, answer = facts.cost(), reply(facts)
    yield from (heading(1, TITLE), Reply(answer, facts.conclusion.tone))
    yield from _result(facts, said=" ".join(map(plain_text, answer)))
    yield from causes_section(facts, cost.by_cause)
    yield from repair_section(facts)
    yield from _answers(facts)
    yield from _comparisons(facts, by)
    yield from _map(facts)
    yield from _cost(cost)
    yield from _readiness(facts)
    yield from _limits(facts)
    yield from _questions(facts)
    yield aside(f"Written by thinking-inspector {__version__}. {facts.words.notice}")


def _result(facts: Facts, said: str) -> Iterator[Part]:
    diagnosis, conclusion = facts.diagnosis, facts.conclusion
    files, behavior = file_names(diagnosis), diagnosis.analysis.options.behavior
    scope = [
        facts.words.key("file", files[0]) if len(files) == 1 else counted(len(files), "file"),
        counted(conclusion.tally.conversations, "conversation"),
        counted(conclusion.tally.requests, "request"),
        f"account: {account_label(diagnosis.analysis)}",
        *([f"judged as if with {behavior}"] if behavior else ()),
    ]
    yield heading(2, "Result")
    yield aside(" · ".join(scope))
    sentences = (conclusion.headline, *conclusion.details(facts.words.key))
    if unsaid := [[Span(each)] for each in sentences if each not in said]:
        yield Items(unsaid)


def _answers(facts: Facts) -> Iterator[Part]:
    verdicts, disagreements = facts.diagnosis.verdicts, facts.conclusion.tally.disagreements
    errors = error_groups(facts.diagnosis, facts.conclusion)
    if not (errors or disagreements):
        return
    yield heading(2, "What the API answered")
    if errors:
        yield Items([_error(facts, group) for group in errors])
    if disagreements:
        compared = sum(verdict.agrees is not None for verdict in verdicts)
        yield sentence(
            f"Its answer contradicts {disagreements:,} of {counted(compared, 'prediction')}. "
            "Where they differ, believe the API."
        )
        first = islice((each for each in verdicts if each.agrees is False), _MOST_LISTED)
        yield Items([_disagreement(facts, verdict) for verdict in first])
        yield from and_more(disagreements - _MOST_LISTED, "such request")


def _error(facts: Facts, group: ErrorGroup) -> Line:
    where = facts.where(group.request) if group.request else facts.words.place(group.place)
    return [
        Span(f"Request {group.request}" if group.request else "An unread request", "title"),
        Span(f" ({where})", "muted"),
        Span(f", and {group.count - 1:,} more like it: " if group.count > 1 else ": "),
        Span(facts.words.error(group.error.text), "path"),
    ]


def _disagreement(facts: Facts, verdict: Verdict) -> Line:
    line = [Span(f"Request {verdict.number}", "title")]
    line += (Span(f" ({facts.where(verdict.number)})", "muted"), Span(": "), *verdict_line(verdict))
    reasons = " ".join(likely_reasons(verdict))
    return [*line, Span(f". Likely reasons: {reasons}" if reasons else ".")]


def _comparisons(facts: Facts, asked: Dimension | None) -> Iterator[Part]:
    """By what was asked for, by what tells failing from healthy, and by model and by file."""
    split, name = facts.split, facts.words.key
    telling = split.by if split else None
    dimensions: list[Dimension | None] = [asked, telling, "model", "file"]
    for by in dict.fromkeys(filter(None, dimensions)):
        groups = groups_by(facts.diagnosis, by)
        is_a_medley = by == "model" != telling and len(groups) > _MOST_MODELS
        if (len(groups) < 2 or is_a_medley) and by != asked:
            continue
        yield heading(2, f"By {by}")
        # In a large folder, the healthy files would bury the others.
        eventful = [each for each in groups if each.failing or each.causes or each.problems]
        listed = eventful if by == "file" != asked and len(groups) > _MOST_LISTED else groups
        if listed:
            yield group_table(by, listed[:_MOST_GROUPS], name)
        yield from and_more(len(listed) - _MOST_GROUPS, by)
        if quiet := len(groups) - len(listed):
            yield aside(
                f"Nothing is known to fail in {counted(quiet, 'other file' if listed else 'file')}."
            )
        if by == asked or by == "model":
            spent = spend_table(facts.diagnosis, by, groups[:_MOST_GROUPS], name)
            yield from [spent] if spent.rows else []


def _map(facts: Facts) -> Iterator[Part]:
    worst = next((each.example for each in facts.causes if each.example.blocks), None)
    if not worst:
        return
    verdicts = facts.conversation(worst.conversation)
    columns = SurvivalMap(verdicts)
    rows = list(_map_rows(facts.diagnosis, verdicts, columns))
    glyphs = {span.text[0] for row in rows for span in row.cells}
    caption = (
        f"The conversation that starts at {facts.words.place(verdicts[0].exchange.place)}",
        counted(len(verdicts), "request"),
        counted(len(columns), "block") + ", several to a cell" * (len(columns) > _MOST_MAP_CELLS),
    )
    legend = [Span("A row is a request, and a column a thinking block.")]
    for state, meaning in MEANINGS.items():
        if GLYPHS[state].text in glyphs:
            legend += (Span(" "), GLYPHS[state], Span(f"\N{NO-BREAK SPACE}{meaning}."))
    if any(verdict.agrees is False for verdict in verdicts):
        legend.append(Span(" ≠ marks an answer that is not as predicted."))
    yield from (heading(2, "Where thinking fails"), Paragraph(legend))
    yield from (aside(" · ".join(caption)), Map(rows))


def _map_rows(
    diagnosis: Diagnosis, verdicts: list[Verdict], columns: SurvivalMap
) -> Iterator[MapRow]:
    previous = -1
    for index in _mapped_requests(diagnosis, verdicts):
        verdict = verdicts[index]
        made = diagnosis.made_in.get(verdict.number, ())
        yield MapRow(
            verdict.number,
            columns.row(verdict, _MOST_MAP_CELLS),
            predicted(verdict),
            recorded(verdict),
            ", ".join(finding.cause for finding in made if finding.breaks != "nothing"),
            index - previous - 1,
        )
        previous = index


def _mapped_requests(diagnosis: Diagnosis, verdicts: list[Verdict]) -> list[int]:
    """Both ends, the first breaks with their neighbours, and an even spread of the rest."""
    count = len(verdicts)
    if count <= _MOST_MAP_ROWS:
        return list(range(count))
    breaks = [
        index
        for index, verdict in enumerate(verdicts)
        if verdict.agrees is False
        or any(each.is_break for each in diagnosis.made_in.get(verdict.number, ()))
    ]
    chosen = {index + step for index in breaks[: _MOST_MAP_ROWS // 6] for step in (-1, 0, 1)}
    steps = _MOST_MAP_ROWS // 3
    chosen.update(step * (count - 1) // steps for step in range(steps + 1))
    return sorted(index for index in chosen if 0 <= index < count)


def _cost(cost: CaptureCost) -> Iterator[Part]:
    if not cost.requests_with_usage:
        return
    yield heading(2, "Cache and cost")
    yield sentence(total_text(cost))
    # Each cause gives its own loss where it is described.
    others = [
        [Span(f"Lost {loss_text(loss)}: {miss_title(reason)}.")]
        for reason, loss in cost.by_cause.items()
        if not isinstance(reason, Cause)
    ]
    yield from [Items(others)] if others else []
    yield aside(ESTIMATES)


def _readiness(facts: Facts) -> Iterator[Part]:
    """Where something fails, the causes have said all that the checklist would."""
    if facts.conclusion.standing is Standing.FAILS or not facts.conclusion.tally.judged_blocks:
        return
    ready = facts.readiness()
    shown = [check for check in ready.checks if check.state != "not_shown"]
    yield heading(2, "Readiness")
    yield Items(
        [
            [STATES[c.state], Span(f": {c.title}"), Span(c.detail and f" ({c.detail})", "muted")]
            for c in shown
        ]
    )
    yield Paragraph([Span(f"{ENFORCED_TITLE}:", "title"), Span(f" {ready.enforced.summary}")])


def _limits(facts: Facts) -> Iterator[Part]:
    problems = facts.diagnosis.capture.problems
    limits = (
        *facts.diagnosis.notes,
        "Whatever changes a request after the point of capture, such as a gateway, is not seen.",
        "Predictions follow the API's published rules. No request was sent to make them.",
    )
    yield heading(2, "What this capture cannot show")
    guesses = guess_lines(facts.diagnosis, facts.conclusion)
    yield Items([*guesses, *([Span(limit)] for limit in limits)])
    if problems:
        shown = dict.fromkeys(map(facts.words.problem, problems[:_MOST_LISTED]))
        yield Paragraph([Span("Not read, and so not judged:", "bad")])
        yield Items([[Span(problem)] for problem in shown])
        yield from and_more(len(problems) - _MOST_LISTED, "problem")


def _questions(facts: Facts) -> Iterator[Part]:
    """Those that this capture raises."""
    conclusion = facts.conclusion
    not_yet = any(each.outcome == "allowed" for each in conclusion.tally.failing)
    raised = {
        "who": not_yet or conclusion.standing is Standing.FAILS_IF_ENFORCED,
        "models": conclusion.standing is Standing.MODEL_DROP,
        "accounts": any(each.cause == Cause.ACCOUNT_SWITCH for each in facts.causes),
        "clients": any(v.exchange.client.startswith("claude-") for v in conclusion.tally.failing),
    }
    usual = questions(facts.diagnosis.analysis.options.catalog)
    if asked := [usual[name] for name, is_raised in raised.items() if is_raised]:
        yield heading(2, "Questions that this raises")
    for each in asked:
        yield Paragraph([Span(each.question, "title"), Span(f" {each.answer}")])
