"""The answer to send to the customer: what happened, what to do now, and the lasting fix."""

from collections.abc import Iterator

from inspector.base.text import counted, in_a_row
from inspector.protocol.betas import BINDING_CONTROLS
from inspector.render.lines import Line, Span, plain_text
from inspector.report.facts import Code, Culprit, ModelUse, Refused, ReplyFacts, Standing

_MOST_WORDS = 200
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


def reply(facts: ReplyFacts) -> dict[str, list[str]]:
    """The sentences of each paragraph, by its label."""
    blamed = [facts.blamed] if facts.blamed else []
    for most, asides, with_repair in _LENGTHS:
        named = facts.culprits[:most]
        causes = _causes(facts, named, asides) if named else _no_cause(facts)
        parts = {
            "What happened": [*_result(facts), *causes, *(_differences(facts) if asides else ())],
            "What to do now": [*_now(facts), *(_repair(facts) if with_repair else ())],
            "The lasting fix": _numbered([each.advice for each in named or blamed]),
        }
        if sum(len(plain_text(line).split()) for line in reply_lines(parts)) <= _MOST_WORDS:
            break
    return parts


def reply_lines(paragraphs: dict[str, list[str]]) -> list[Line]:
    return [
        [Span(f"{label}:", "title"), Span(f" {' '.join(filter(None, sentences))}")]
        for label, sentences in paragraphs.items()
        if sentences
    ]


def reply_code(facts: ReplyFacts) -> list[Code]:
    """For a reply that is sent without the report: a framework's cure for the worst cause."""
    return [each.code for each in facts.culprits[:1] if each.code]


def _numbered(texts: list[str]) -> list[str]:
    return [f"({n}) {text}" for n, text in enumerate(texts, 1)] if len(texts) > 1 else texts


def _result(facts: ReplyFacts) -> Iterator[str]:
    if facts.is_simulated:
        yield "This session is simulated: the API never saw it."
    if facts.requests:
        as_if = facts.as_if_model and f", as if sent to {facts.as_if_model}"
        yield f"We checked {counted(facts.requests, 'request')}{as_if}."
    if facts.has_unread_refusal and not facts.requests:
        yield "The API refused a request with a 400. We have the error, but not the request."
    elif facts.failing:
        yield facts.effects
        if facts.has_problems:
            yield "Part of the input could not be read."
        if facts.disagreements:
            requests = counted(facts.disagreements, "request")
            yield f"The API answered {requests} otherwise than predicted."
    else:
        yield from facts.statements
        if facts.why_unknown:
            yield f"A block cannot be judged because {facts.why_unknown}."


def _no_cause(facts: ReplyFacts) -> Iterator[str]:
    if facts.blamed:
        yield _THE_CHECK if facts.blamed.is_checked else ""
        yield f"Going by the API's answer, {facts.blamed.title}."
    elif facts.standing is Standing.FAILS:
        yield "The capture does not show why."


def _causes(facts: ReplyFacts, named: list[Culprit], asides: bool) -> Iterator[str]:
    total, worst = len(facts.culprits), named[0]
    if asides and worst.is_checked:
        yield _THE_CHECK
    if worst.harm != "breaks":
        yield "The prompt cache is missed because" if worst.harm == "cache" else "We found that"
    elif total > len(named):
        yield f"There are {total} causes. The worst:"
    else:
        yield "The cause:" if total == 1 else f"There are {total} causes:"
    yield "; ".join(_numbered([_clause(each, asides) for each in named])) + "."
    if facts.is_partly_unexplained:
        yield "Some failures have no cause that the capture shows."


def _clause(culprit: Culprit, asides: bool) -> str:
    what = culprit.headline if asides else culprit.title
    if culprit.recorded:
        what = f"going by the API's answer, {culprit.title}"
    look = culprit.look and f", in what looks like {culprit.look}"
    return f"{what}{look} ({culprit.where})" if asides else what


def _differences(facts: ReplyFacts) -> Iterator[str]:
    yield facts.split
    if facts.split_by == "account":
        yield "New means created since 2026-08-31."
    if names := in_a_row(facts.unchecked_models):
        yield f"The same kind of edit is made on {names}, where it is not checked."
    if facts.models:
        yield f"In an average answer, {'; '.join(map(_use, facts.models))}."


def _use(model: ModelUse) -> str:
    figures = (
        f"wrote {counted(model.output_tokens, 'token')}",
        f"read {model.cached_share:.0%} of its input from the cache",
        *([f"cost {model.price} at list prices"] if model.price else ()),
    )
    return f"{model.name} {in_a_row(figures)}"


def _now(facts: ReplyFacts) -> Iterator[str]:
    if facts.only_the_api_knows:
        yield 'Only the API can settle this. The command "thinking-inspector confirm" asks it.'
    elif facts.standing is not Standing.FAILS:
        yield _NOW[facts.standing]
    elif facts.failing and facts.as_if_model and not facts.observed:
        yield "Make the change below before you switch models."
    elif facts.refused:
        yield from _way_out(facts.refused)
    elif facts.predicted["rejected"]:
        yield "Expect a 400 wherever the API enforces the check, until the change below is made."
    elif facts.observed["dropped"] or facts.predicted["dropped"]:
        yield "Nothing is blocked: such requests succeed, but Claude works without that reasoning."
    elif facts.observed["flagged"]:
        yield "Nothing is blocked, but Claude may be working without that reasoning."
    else:
        yield _NOT_YET
    if facts.standing is Standing.FAILS and (facts.is_partly_unexplained or not facts.failing):
        yield _SEND_MORE


def _way_out(refused: Refused) -> Iterator[str]:
    yield "Retrying a refused request will not help."
    if refused.is_malformed:
        yield "It has to be corrected first."
        return
    yield "Remove the thinking blocks from its stored history, and send it again."
    if refused.can_drop:
        yield (
            'Or set thinking.block_binding.prefix_mismatch_behavior to "drop_block" '
            f"from now on (beta {BINDING_CONTROLS}), and the API drops the invalid ones."
        )
    yield "Claude loses the reasoning that is removed."


def _repair(facts: ReplyFacts) -> Iterator[str]:
    """Only where it does more than the customer can by hand."""
    if (repair := facts.repair) and (repair.kept or repair.mends):
        keeps = f" that keeps {repair.kept:,} of {counted(repair.sent, 'thinking block')}"
        yield (
            f'For {repair.place}, "thinking-inspector repair" writes '
            f"a corrected request{keeps if repair.kept else ''}."
        )
