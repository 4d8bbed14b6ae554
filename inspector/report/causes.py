"""Each cause with one example, its cost and its fixes, and the repair."""

from collections.abc import Iterator, Mapping

from inspector.base.text import counted, in_a_row
from inspector.findings.causes import causes, is_harmless
from inspector.findings.finding import Finding
from inspector.fixes.ranking import RankedFix
from inspector.insights.cost import Loss
from inspector.insights.source_search import SourceLine
from inspector.insights.triage import CauseGroup
from inspector.protocol.answer import is_pasted
from inspector.render.cells import excerpts
from inspector.render.findings import look_sentences, severity
from inspector.render.fixes import METHODS, removal_words, score_words
from inspector.render.insights import loss_text, money
from inspector.render.lines import Line, Span
from inspector.report.document import (
    Code,
    Heading,
    Items,
    Paragraph,
    Part,
    Quote,
    aside,
    heading,
    sentence,
)
from inspector.report.facts import Facts

_MOST_OTHERS = 3
_MOST_IN_FULL = 3


def causes_section(facts: Facts, losses: Mapping[str, Loss]) -> Iterator[Part]:
    if facts.causes:
        yield heading(2, "Causes")
    most = len(facts.causes) if facts.sources else _MOST_IN_FULL
    for rank, group in enumerate(facts.causes[:most]):
        example, known = group.example, causes()[group.cause]
        yield Heading(3, [Span(group.cause, "path"), Span(f": {known.title}")])
        yield Paragraph(_extent(group, losses.get(group.cause)))
        if example.is_break and not rank:
            yield sentence(known.meaning)
        yield from _evidence(facts, example)
        if example in facts.sources:
            yield from _source(facts.sources[example].lines)
        yield from _others(facts, group)
        advice = facts.advice(example)
        if _needs_a_fix(facts, example):
            yield Paragraph([Span("Fix:", "title"), Span(f" {advice.lead_in}")])
        if advice.code:
            yield Code(advice.language, advice.code)
        elif example.is_break and rank < _MOST_IN_FULL:
            yield from _best_fix(facts, example)
    if rest := facts.causes[most:]:
        yield heading(3, "Other causes")
        yield Items([_brief(facts, group, losses.get(group.cause)) for group in rest])


def _needs_a_fix(facts: Facts, finding: Finding) -> bool:
    return not is_harmless(finding) or facts.conclusion.tally.unsent_blocks > 0


def _brief(facts: Facts, group: CauseGroup, loss: Loss | None) -> Line:
    example = group.example
    lost = loss.estimated_cache_usd + loss.estimated_thinking_usd if loss else 0
    extent = [facts.where(example.request), *([f"lost {money(lost)}"] if lost else ())]
    return [
        Span(group.cause, "path"),
        Span(", "),
        severity(example),
        Span(f": {example.headline}"),
        Span(f" ({'; '.join(extent)})", "muted"),
        Span(f". {facts.advice(example).text}" if _needs_a_fix(facts, example) else "."),
    ]


def _extent(group: CauseGroup, loss: Loss | None) -> Line:
    parts = [counted(group.occurrences, "time")]
    if group.conversations > 1:
        parts[0] += f" in {group.conversations:,} conversations"
    if group.lost_blocks:
        parts.append(counted(group.lost_blocks, "block"))
    if loss:
        parts.append(f"lost {loss_text(loss)}")
    return [severity(group.example), Span(f" · {' · '.join(parts)}", "muted")]


def _evidence(facts: Facts, finding: Finding) -> Iterator[Part]:
    against = f" against {finding.against}" if finding.against else ""
    line = [
        Span(f"Request {finding.request}{against}", "title"),
        Span(f" ({facts.where(finding.request)})", "muted"),
        Span(f": {finding.headline}"),
    ]
    if finding.path:
        line += (Span(", at "), Span(finding.path, "path"))
    yield Paragraph([*line, Span(" ".join([".", *look_sentences(finding), *finding.details]))])
    yield from (Quote(each) for each in excerpts(finding) if each.removed or each.added)


def _others(facts: Facts, group: CauseGroup) -> Iterator[Part]:
    """Like findings are only pointed to."""
    if others := group.findings[1:]:
        verdicts = (facts.diagnosis.analysis.verdict(f.request) for f in others[:_MOST_OTHERS])
        places = [facts.words.place(each.exchange.place) for each in verdicts]
        places = list(dict.fromkeys(places))
        if len(others) > _MOST_OTHERS:
            places.append(counted(len(others) - _MOST_OTHERS, "more place"))
        yield aside(f"Also at {in_a_row(places)}.")


def _source(lines: list[SourceLine]) -> Iterator[Part]:
    if not lines:
        yield sentence("No line of the source code fits this change.")
        return
    yield sentence("Probably written by:")
    yield Items(
        [[Span(f"{each.file}:{each.line}"), Span(" "), Span(each.text, "path")] for each in lines]
    )


def _best_fix(facts: Facts, finding: Finding) -> Iterator[Part]:
    ranking = facts.fixes(finding)
    if best := ranking.untried_cure:
        lead, said = "The cure, which this capture is too short to try: ", best.fix.summary
    elif best := next(iter(ranking.helpful), None):
        lead, said = "The best fix, as tried on that conversation: ", score_words(best)
        if ranking.tried_on < ranking.conversation_length:
            lead = f"The best fix, as tried on its first {ranking.tried_on:,} requests: "
    else:
        return
    yield Paragraph([Span(lead), *_fix(facts, best, said)])
    yield Code("python", best.fix.snippets.python)


def _fix(facts: Facts, ranked: RankedFix, said: str) -> Line:
    needs = [f"Needs the beta value {beta}." for beta in ranked.needs]
    return [
        Span(ranked.fix.title, "title"),
        Span(" ("),
        Span(ranked.fix.name, "path"),
        Span(f"). {said}"),
        Span("".join(f" {each}" for each in (*needs, *facts.words.fix_warnings(ranked))), "muted"),
    ]


def repair_section(facts: Facts) -> Iterator[Part]:
    repair, stuck = facts.repair, facts.stuck
    if not (repair and stuck):
        return
    keeps = f"It keeps {repair.kept:,} of {counted(repair.sent, 'thinking block')}."
    sentences = [
        f"The command below writes request {stuck.number} ({facts.where(stuck.number)}) "
        "so that it can be sent.",
        METHODS[repair.method],
        *removal_words(repair),
        keeps if repair.sent else "",
        *(f"It needs the beta value {beta}." for beta in repair.betas),
        *facts.words.repair_warnings(repair),
    ]
    yield heading(2, "Repair")
    yield sentence(" ".join(filter(None, sentences)))
    error = " --error error.txt" if is_pasted(stuck.exchange) else ""
    yield Code(
        "sh", f"thinking-inspector repair CAPTURE --request {stuck.number}{error} -o repaired.json"
    )
