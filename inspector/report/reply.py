"""The answer to send to the customer: what happened, what to do now, and the lasting fix."""

from collections.abc import Iterator

from inspector.base.text import counted, in_a_row
from inspector.engine.verdict import WHY, Fate, Verdict
from inspector.findings.causes import causes, is_doubtful
from inspector.findings.conclusion import Standing, effects
from inspector.findings.tally import is_refused
from inspector.insights.cost import spend
from inspector.insights.triage import CauseGroup, error_groups, groups_by
from inspector.protocol.answer import ErrorKind, blamed_cause, read_error
from inspector.protocol.betas import BINDING_CONTROLS
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature, obstacle
from inspector.protocol.request import NO_BINDING_MODES
from inspector.render.findings import look_sentences
from inspector.render.insights import money
from inspector.render.lines import Line, Span, plain_text
from inspector.report.document import Code
from inspector.report.facts import Facts

MOST_WORDS = 200
# Until the reply is short enough: how many causes are named, and whether the asides and the
# repair stay.
_LENGTHS = (
    (3, True, True),
    (3, True, False),
    (2, True, False),
    (1, True, False),
    (1, False, False),
)
_THE_CHECK = (
    "Claude's earlier thinking stays valid only if all that came before it is sent back unchanged."
)
_SEND_MORE = (
    "Please send a whole conversation from its first request, uncut and with the responses."
)
_NOT_YET = (
    "Nothing is blocked today. Make the change below before you move to a model that always "
    "enforces the check."
)
_NO_EDITS = (Cause.MODEL_SWITCH, Cause.UNEXPLAINED_MISMATCH)
_NOW = {
    Standing.NOT_READ: "Please send again what could not be read.",
    Standing.NEVER_SENT_BACK: "Nothing is blocked: the API allows thinking to be left out.",
    Standing.FAILS_IF_ENFORCED: _NOT_YET,
    Standing.NONE_JUDGED: _SEND_MORE,
    Standing.NONE_SENT: _SEND_MORE,
    Standing.MODEL_DROP: (
        "Nothing. That is no bug: keep sending the blocks, and a model that reads them will use "
        "them again."
    ),
    Standing.PARTLY_UNKNOWN: _SEND_MORE,
    Standing.DOUBTFUL: "Nothing is known to be blocked.",
    Standing.SURVIVES: "Nothing needs to change for thinking to be kept.",
}


def reply(facts: Facts) -> list[Line]:
    """Paragraphs, each opening with its label."""
    differences = (*_who_differs(facts), _model_comparison(facts))
    for most, asides, with_repair in _LENGTHS:
        named = _named_causes(facts)[:most]
        parts = {
            "What happened": [
                *_result(facts),
                *_causes(facts, named, asides),
                *(differences if asides else ()),
            ],
            "What to do now": [*_now(facts), *(_repair(facts) if with_repair else ())],
            "The lasting fix": list(_lasting_fixes(facts, named)),
        }
        lines = [
            [Span(f"{label}:", "title"), Span(f" {' '.join(filter(None, sentences))}")]
            for label, sentences in parts.items()
            if sentences
        ]
        if sum(len(plain_text(line).split()) for line in lines) <= MOST_WORDS:
            break
    return lines


def reply_code(facts: Facts) -> list[Code]:
    """For a reply that is sent without the report: a framework's cure for the worst cause."""
    worst = (facts.advice(group.example) for group in _named_causes(facts)[:1])
    return [Code(advice.language, advice.code) for advice in worst if advice.code]


def _named_causes(facts: Facts) -> list[CauseGroup]:
    """The worst kind only: what breaks thinking hides what merely costs the cache."""
    would_break = facts.conclusion.enforcement.would_break
    bugs = [each for each in facts.causes if each.cause not in _NO_EDITS]
    if breaking := [each for each in bugs if would_break(each.example)]:
        return breaking
    if facts.conclusion.standing is Standing.FAILS:
        return []
    unsent = facts.conclusion.tally.unsent_blocks
    return [
        each
        for each in bugs
        if each.breaks == "cache" or is_doubtful(each.example) or (unsent and _withholds(each))
    ]


def _blamed(facts: Facts) -> Cause | None:
    """By a 400 whose request is not in the capture."""
    refusals = facts.diagnosis.capture.refusals
    cause = blamed_cause(read_error(refusals[0].error), {})[0] if refusals else None
    return None if cause == Cause.UNEXPLAINED_MISMATCH else cause


def _withholds(group: CauseGroup) -> bool:
    return group.cause in (Cause.THINKING_LEFT_OUT, Cause.THINKING_AS_TEXT)


def _result(facts: Facts) -> Iterator[str]:
    conclusion, diagnosis = facts.conclusion, facts.diagnosis
    counts, as_if = conclusion.tally, ""
    if diagnosis.analysis.options.model and counts.requests:
        model = facts.words.key("model", diagnosis.verdicts[0].setting.model.id)
        as_if = f", as if sent to {model}"
    made = {each.fidelity for each in diagnosis.capture.exchanges}
    if any(each.simulated or each.rehearsed for each in made):
        yield "This session is simulated: the API never saw it."
    if counts.requests:
        yield f"We checked {counted(counts.requests, 'request')}{as_if}."
    if diagnosis.capture.refusals and not counts.requests:
        yield "The API refused a request with a 400. We have the error, but not the request."
    elif counts.failing:
        yield effects(diagnosis, counts)
        if diagnosis.capture.problems:
            yield "Part of the input could not be read."
        if counts.disagreements:
            requests = counted(counts.disagreements, "request")
            yield f"The API answered {requests} otherwise than predicted."
    else:
        yield from (conclusion.headline, *conclusion.remarks)
        for fate in sorted(counts.unknown_fates)[:1]:
            yield f"A block cannot be judged because {WHY[fate]}."


def _causes(facts: Facts, named: list[CauseGroup], asides: bool) -> Iterator[str]:
    if not named:
        if cause := _blamed(facts):
            yield _THE_CHECK if _is_edit(cause) else ""
            yield f"Going by the API's answer, {causes()[cause].title}."
        elif facts.conclusion.standing is Standing.FAILS:
            yield "The capture does not show why."
        return
    total, worst = len(_named_causes(facts)), named[0].example
    breaks = facts.conclusion.enforcement.would_break(worst)
    if asides and breaks and _is_edit(worst.cause) and (worst.blocks or worst.breaks != "request"):
        yield _THE_CHECK
    if breaks and total > len(named):
        yield f"There are {total} causes. The worst:"
    elif breaks:
        yield "The cause:" if total == 1 else f"There are {total} causes:"
    elif worst.breaks == "cache" and not is_doubtful(worst):
        yield "The prompt cache is missed because"
    else:
        yield "We found that"
    for rank, group in enumerate(named):
        what = causes()[group.cause].title
        if group.example.recorded:
            what = f"going by the API's answer, {what}"
        elif asides:
            what = group.example.headline
        where = f" ({facts.where(group.request)})" if asides else ""
        looks = look_sentences(group.example) if asides else ()
        look = "".join(f", in what {each.lower().removesuffix('.')}" for each in looks)
        number = f"({rank + 1}) " * (len(named) > 1)
        yield f"{number}{what}{look}{where}{';' if rank + 1 < len(named) else '.'}"
    if _is_partly_unexplained(facts):
        yield "Some failures have no cause that the capture shows."


def _is_edit(cause: Cause) -> bool:
    return causes()[cause].section in ("preamble", "history")


def _is_partly_unexplained(facts: Facts) -> bool:
    return any(each.cause == Cause.UNEXPLAINED_MISMATCH for each in facts.causes)


def _who_differs(facts: Facts) -> Iterator[str]:
    if not (split := facts.split):
        return
    yield split.sentence(facts.words.key)
    if split.by == "account":
        yield "New means created since 2026-08-31."
    elif split.by == "model":
        unchecked = {
            finding.verdict.setting.model.id
            for group in _named_causes(facts)
            if group.example.is_break
            for finding in group.findings
            if not finding.verdict.setting.model.checks_prefix
        }
        if names := [facts.words.key("model", each) for each in split.spared if each in unchecked]:
            yield f"The same kind of edit is made on {in_a_row(names)}, where it is not checked."


def _model_comparison(facts: Facts) -> str:
    """Where one of the two main models followed the other, as when a bill has changed."""
    busiest = sorted(groups_by(facts.diagnosis, "model"), key=lambda group: -len(group.verdicts))
    models = sorted(busiest[:2], key=lambda group: group.verdicts[0].number)
    if len(models) < 2 or models[0].verdicts[-1].number > models[1].verdicts[0].number:
        return ""
    clauses = []
    for group in models:
        spent = spend(facts.diagnosis, group.verdicts)
        if not spent.answers:
            return ""
        usage, paid = spent.usage, spent.estimated_usd
        figures = (
            f"wrote {counted(round(usage.output / spent.answers), 'token')}",
            f"read {usage.cached_share:.0%} of its input from the cache",
            *([f"cost {money(paid / spent.answers)} at list prices"] if paid else ()),
        )
        clauses.append(f"{facts.words.key('model', group.key)} {in_a_row(figures)}")
    return f"In an average answer, {'; '.join(clauses)}."


def _now(facts: Facts) -> Iterator[str]:
    counts, options = facts.conclusion.tally, facts.diagnosis.analysis.options
    refused = [each for each in counts.failing if is_refused(each)]
    if facts.conclusion.next_step.command == "confirm":
        yield 'Only the API can settle this. The command "thinking-inspector confirm" asks it.'
    elif facts.conclusion.standing is not Standing.FAILS:
        yield _NOW[facts.conclusion.standing]
    elif not counts.failing:
        error = error_groups(facts.diagnosis, facts.conclusion)[0].error
        yield from _way_out(error.kind, None)
    elif options.model and not counts.observed:
        yield "Make the change below before you switch models."
    elif refused:
        verdict = counts.most_stuck or refused[-1]
        answer = verdict.recorded.error if verdict.recorded else None
        yield from _way_out(answer.kind if answer and answer.text else None, verdict)
    elif counts.predicted["rejected"]:
        yield "Expect a 400 wherever the API enforces the check, until the change below is made."
    elif counts.observed["dropped"] or counts.predicted["dropped"]:
        yield "Nothing is blocked: such requests succeed, but Claude works without that reasoning."
    elif counts.observed["flagged"]:
        yield "Nothing is blocked, but Claude may be working without that reasoning."
    else:
        yield _NOT_YET
    is_unseen = _is_partly_unexplained(facts) or not counts.failing
    if facts.conclusion.standing is Standing.FAILS and is_unseen:
        yield _SEND_MORE


def _way_out(kind: ErrorKind | None, verdict: Verdict | None) -> Iterator[str]:
    """Either may be missing from the capture: the error's text, or the request."""
    yield "Retrying a refused request will not help."
    if (verdict and verdict.faults) or kind not in (
        None,
        "binding",
        "signature",
        "cut_short",
        "modified",
    ):
        yield "It has to be corrected first."
        return
    yield "Remove the thinking blocks from its stored history, and send it again."
    if (kind in (None, "binding") and _can_drop(verdict)) if verdict else kind == "binding":
        yield (
            'Or set thinking.block_binding.prefix_mismatch_behavior to "drop_block" '
            f"from now on (beta {BINDING_CONTROLS}), and the API drops the invalid ones."
        )
    yield "Claude loses the reasoning that is removed."


def _repair(facts: Facts) -> Iterator[str]:
    """Only where it does more than the customer can by hand."""
    repair, stuck = facts.repair, facts.stuck
    if repair and stuck and (repair.kept or repair.method == "mend"):
        keeps = f" that keeps {repair.kept:,} of {counted(repair.sent, 'thinking block')}"
        yield (
            f'For {facts.words.place(stuck.exchange.place)}, "thinking-inspector repair" writes '
            f"a corrected request{keeps * bool(repair.kept)}."
        )


def _can_drop(verdict: Verdict) -> bool:
    mode = verdict.request.thinking_type
    return not (
        mode in NO_BINDING_MODES
        or Fate.BAD_SIGNATURE in verdict.fates
        or obstacle(Feature.BINDING_CONTROLS, verdict.setting.model, verdict.exchange)
    )


def _lasting_fixes(facts: Facts, named: list[CauseGroup]) -> Iterator[str]:
    if not named and (cause := _blamed(facts)):
        yield causes()[cause].advice
    for number, group in enumerate(named, 1):
        yield f"({number}) " * (len(named) > 1) + facts.advice(group.example).text
