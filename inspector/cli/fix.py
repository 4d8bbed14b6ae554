"""Replay a session as corrected code would have sent it, and judge it again.

Without --apply, rank the fixes for each finding. A what-if is for reading, never for sending:
to get a stuck conversation going, use repair.

exit codes: 0 no request fails, 1 one does or no block can be judged, 2 the call or the input is bad
"""

import textwrap
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Iterator

from inspector.base.errors import InputError
from inspector.base.files import check_output
from inspector.base.json import JsonObject
from inspector.base.text import counted
from inspector.cli import Command, output
from inspector.cli.arguments import (
    add_error,
    add_judging,
    add_output,
    add_paths,
    add_removal,
    diagnose_paths,
    next_step_lines,
    texts_to_remove,
)
from inspector.findings.causes import causes
from inspector.findings.conclusion import Status, conclude
from inspector.findings.diagnosis import Diagnosis
from inspector.fixes.fix import Fix
from inspector.fixes.library import FIXES, FixOrAuto, fix_named
from inspector.fixes.library.cuts import cut
from inspector.fixes.library.remove_text import remove_text
from inspector.fixes.ranking import Ranker, Ranking, step_after
from inspector.fixes.score import Ending, Score
from inspector.fixes.whatif import Applied, NotApplicableError, WhatIf
from inspector.insights.frameworks import Language, advise
from inspector.render.fixes import (
    LANGUAGES,
    code_samples,
    condition_lines,
    placed_heading,
    result_lines,
    sample_lines,
    score_sentences,
)
from inspector.render.json import as_json
from inspector.render.lines import Line, Role, Span, indented, wrap, wrap_all
from inspector.render.tables import table_lines
from inspector.render.verdicts import conclusion_line

_NAMES = textwrap.fill(
    ", ".join(sorted(FIXES)),
    78,
    initial_indent="  ",
    subsequent_indent="  ",
    break_on_hyphens=False,
)
EXAMPLES = f"""\
  thinking-inspector fix session.jsonl
  thinking-inspector fix session.jsonl --apply auto --code python
  thinking-inspector fix session.jsonl --apply freeze-system,freeze-tools -o what-if.jsonl
  thinking-inspector fix session.jsonl --cut 6:7 --apply compact-on-demand

fixes:
{_NAMES}"""
_SIMULATED = "Simulated: its signatures would not verify, so none of it can be sent."


def configure(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--apply", metavar="auto|NAME[,NAME]", help="the fixes to apply, in order")
    parser.add_argument(
        "--cut",
        type=_cut,
        metavar="N:M",
        help="first cut the turns ahead of messages.M out of request N and those after it",
    )
    add_removal(parser)
    add_output(parser, "write the what-if as a capture", required=False)
    parser.add_argument("--code", choices=LANGUAGES, help="show the change to make in your client")
    parser.add_argument("--all", action="store_true", help="also list the fixes that do not help")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_judging(parser)
    add_error(parser)


def _cut(text: str) -> Fix:
    number, _, message = text.partition(":")
    if not (number.isdecimal() and message.isdecimal()):
        raise ArgumentTypeError("give a request's number and a message's index, as in 6:7")
    return cut(int(number), int(message))


def run(arguments: Namespace) -> int:
    fixes, inputs = _chosen(arguments), [*arguments.paths, *arguments.remove_file]
    if arguments.output:
        if not fixes:
            raise InputError("there is no what-if to write without --apply")
        check_output(arguments.output, inputs=inputs, force=arguments.force)
    diagnosis = diagnose_paths(arguments)
    if not diagnosis.verdicts:
        raise InputError("the capture has no request")
    if not fixes:
        return _print_rankings(diagnosis, arguments)
    captured = WhatIf.of(diagnosis)
    whatif = _apply(captured, fixes)
    if arguments.output:
        whatif.save(arguments.output, inputs=inputs, force=arguments.force)
    if arguments.json:
        output.print_json(_whatif_json(whatif, captured.score))
    else:
        output.print_lines(_whatif_lines(whatif, captured.score, output.width(), arguments.code))
    return whatif.status


def _chosen(arguments: Namespace) -> list[FixOrAuto]:
    fixes: list[FixOrAuto] = [arguments.cut] if arguments.cut else []
    if texts := texts_to_remove(arguments):
        fixes.append(remove_text(*texts))
    names = [] if arguments.apply is None else arguments.apply.replace("_", "-").split(",")
    return fixes + [fix_named(name.strip()) for name in names]


def _apply(whatif: WhatIf, fixes: list[FixOrAuto]) -> WhatIf:
    for fix in fixes:
        try:
            whatif = whatif.then(fix)
        except NotApplicableError as reason:
            # These two take a value from the user, so finding nothing to do means it is wrong.
            if reason.fix.name not in FIXES:
                raise InputError(str(reason)) from None
            output.warn(f"{reason.fix.name} does not apply: {reason}")
    return whatif


def _print_rankings(diagnosis: Diagnosis, arguments: Namespace) -> int:
    ranker, conclusion, width = Ranker(WhatIf.of(diagnosis)), conclude(diagnosis), output.width()
    examples = ranker.examples()
    counts = Counter(examples.values())
    rankings = {finding: ranker.ranked(finding) for finding in counts}
    code = int(Status.FAILS if conclusion.status is Status.UNJUDGED else conclusion.status)
    if arguments.json:
        lists = {finding: _ranking_json(ranking) for finding, ranking in rankings.items()}
        fixes = [lists[examples[each]] if each in examples else [] for each in diagnosis.findings]
        output.print_json(as_json(diagnosis, conclusion) | {"fixes": fixes, "exit_code": code})
        return code
    for finding, ranking in rankings.items():
        lines = _ranking_lines(
            ranking, width, alike=counts[finding] - 1, every=arguments.all, language=arguments.code
        )
        output.print_lines([*lines, []])
    if arguments.code:
        # What breaks no request has no ranking, but a framework's cure may still keep thinking.
        unranked = (each for each in diagnosis.findings if each not in examples)
        if cures := sample_lines(code_samples(None, unranked, arguments.code), width):
            output.print_lines([*cures[1:], []])
    output.print_lines(wrap(conclusion_line(conclusion), width))
    if step := step_after(rankings.values(), conclusion):
        output.print_lines(next_step_lines(step, arguments))
    return code


def _ranking_lines(
    ranking: Ranking, width: int, *, alike: int, every: bool, language: Language | None
) -> list[Line]:
    """`alike` counts the findings that this one stands for. `every` lists useless fixes too."""
    finding, best = ranking.finding, ranking.best
    said: list[tuple[Fix, Line]] = []
    for ranked in ranking.fixes if every else ranking.helpful:
        refusal = [Span(f"Does not apply. {ranked.why_not}", "muted")]
        said.append((ranked.fix, refusal if ranked.why_not else score_sentences(ranked)))
    if cure := ranking.untried_cure:
        lead = "The lasting fix, which this capture is too short to try."
        said.append((cure.fix, [Span(f"{lead} {cure.fix.summary}")]))
    body: list[Line] = []
    for fix, line in said:
        body += [_named(fix), *wrap_all(indented([line]), width - 2, hanging=2)]
    notes = ([Span(text, "muted")] for text in _ranking_notes(ranking, alike))
    body += wrap_all(notes, width - 2, hanging=2)
    samples = code_samples(best.fix if best else None, [finding], language) if language else []
    heading = wrap(placed_heading(finding, finding.request), width, hanging=2)
    return [*heading, *indented(body), *sample_lines(samples, width)]


def _ranking_notes(ranking: Ranking, alike: int) -> Iterator[str]:
    advice = advise(ranking.finding)
    if blocked := ranking.blocked_cure:
        yield f"{blocked.fix.name} cannot be used here. {blocked.why_not}"
    elif not ranking.best:
        yield causes()[ranking.finding.cause].no_fix or "No rewrite of the requests ends this."
        yield advice.text
    elif not ranking.has_cure:
        yield f"To avoid it: {advice.text}"
    if ranking.helpful and (lost := ranking.helpful[0].effect.lost_elsewhere):
        yield f"Other findings cost this conversation {counted(lost, 'block')}."
    if ranking.tried_on < ranking.conversation_length:
        length = f"{ranking.conversation_length:,}"
        yield f"Tried on the first {ranking.tried_on:,} of this conversation's {length} requests."
    if alike:
        yield f"Not tried on {counted(alike, 'more finding')} like it."


def _ranking_json(ranking: Ranking) -> list[JsonObject]:
    return [
        {
            "name": ranked.fix.name,
            "title": ranked.fix.title,
            "why_not": ranked.why_not,
            "ends": ranked.effect.ending is Ending.ENDS,
            "ends_only_the_400": ranked.effect.ending is Ending.ENDS_THE_400,
            "untried_cure": ranked is ranking.untried_cure,
            "at_stake": ranked.effect.at_stake,
            "saves": ranked.effect.saves,
            "saves_unproved": ranked.effect.unproved,
            "loses": ranked.effect.loses,
            "lost_elsewhere": ranked.effect.lost_elsewhere,
            "saves_usd": ranked.saves_usd or None,
            "kept": ranked.score.kept,
            "lost": ranked.score.lost,
            "failing_requests": ranked.score.failing_requests,
            "cache_restarts": (ranked.cache_restarts_before, ranked.score.cache_restarts),
            "tried_on": {"finding_at": ranking.finding.request, "requests": ranking.tried_on},
            "needs": ranked.needs,
            "warnings": ranked.warnings,
            "stand_ins": ranked.stand_ins,
            "snippets": ranked.fix.snippets,
        }
        for ranked in ranking.fixes
    ]


def _named(fix: Fix) -> Line:
    return [Span(fix.name, "path"), Span(f": {fix.title}", "title")]


def _whatif_lines(
    whatif: WhatIf, before: Score, width: int, language: Language | None
) -> list[Line]:
    if not whatif.applied:
        return wrap_all([[Span("No fix was applied.", "title")], *result_lines(whatif)], width)
    lines = wrap([Span(_SIMULATED, "warning")], width)
    for applied in whatif.applied:
        lines += [[], *wrap_all(_applied_lines(applied), width, hanging=2)]
        if language:
            samples = code_samples(applied.fix, whatif.original.findings, language)
            lines += sample_lines(samples, width)
    lines += [[], *_comparison_lines(before, whatif.score), []]
    return lines + wrap_all(result_lines(whatif), width, hanging=2)


def _applied_lines(applied: Applied) -> list[Line]:
    body = [
        [Span(applied.fix.summary)],
        [Span(f"Rewrites {counted(len(applied.changed), 'request')}.", "muted")],
        *condition_lines(applied.betas, applied.stand_ins, applied.warnings),
    ]
    return [_named(applied.fix), *indented(body)]


def _comparison_lines(before: Score, after: Score) -> list[Line]:
    rows = []
    for label, was, now, better in (
        ("failing requests", before.failing_requests, after.failing_requests, -1),
        ("  with a 400", before.refused_requests, after.refused_requests, -1),
        ("thinking blocks kept", before.kept - before.unknown, after.kept - after.unknown, 1),
        ("thinking blocks lost", before.lost, after.lost, -1),
        ("thinking blocks unknown", before.unknown, after.unknown, 0),
        ("prompt cache restarts", before.cache_restarts, after.cache_restarts, -1),
    ):
        gain = (now - was) * better
        role: Role = "good" if gain > 0 else "bad" if gain else "plain"
        if was or now:
            rows.append([Span(label), Span(f"{was:,}"), Span(f"{now:,}", role)])
    return table_lines(["", "before", "after"], rows) if rows else []


def _whatif_json(whatif: WhatIf, before: Score) -> JsonObject:
    applied = [
        {
            "name": each.fix.name,
            "title": each.fix.title,
            "requests": each.changed,
            "needs": each.betas,
            "warnings": each.warnings,
            "stand_ins": each.stand_ins,
            "snippets": each.fix.snippets,
        }
        for each in whatif.applied
    ]
    return as_json(whatif.diagnosis) | {
        "simulated": True,
        "applied": applied,
        "before": before,
        "after": whatif.score,
        "caveats": whatif.caveats(),
        "exit_code": int(whatif.status),
    }


FIX = Command(__doc__, EXAMPLES, configure, run)
