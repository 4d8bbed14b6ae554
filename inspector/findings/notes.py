"""What was assumed, and what a capture cannot show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inspector.base.json import object_at
from inspector.base.text import counted, listed, safe
from inspector.engine.engine import Analysis
from inspector.engine.verdict import PREFIX_FAILING, REPLAYED, UNKNOWN, WHY, Grade, Verdict
from inspector.findings.answers import has_unpinned_mcp
from inspector.protocol import betas
from inspector.protocol.exchange import Capture

# All that a request adds to its baseline: a reply, what answers it, and a system message or two.
_NEW_MESSAGES = 4


class _Note(NamedTuple):
    content_free: str
    quoting: str = ""
    """The same with the capture's own words, made safe, where it has any."""


def notes(capture: Capture, analysis: Analysis) -> tuple[str, ...]:
    return tuple({note.quoting or note.content_free: None for note in _notes(capture, analysis)})


def content_free_notes(capture: Capture, analysis: Analysis) -> tuple[str, ...]:
    return tuple({note.content_free: None for note in _notes(capture, analysis)})


def _notes(capture: Capture, analysis: Analysis) -> Iterator[_Note]:
    verdicts = analysis.verdicts
    fidelities = dict.fromkeys(exchange.fidelity for exchange in capture.exchanges)
    if any(fidelity.simulated for fidelity in fidelities):
        yield _Note("This is a simulated session: its signatures would not verify.")
    if any(fidelity.rehearsed for fidelity in fidelities):
        yield _Note(
            "This session was rehearsed offline: its signatures are stand-ins, and its answers are "
            "no evidence of what the API would do."
        )
    for fidelity in fidelities:
        for limit in fidelity.limits:
            yield _Note("The recorder has limits, which check lists.", safe(limit))
    models = dict.fromkeys(v.setting.model for v in verdicts if v.fates)
    if unlisted := [m.name for m in models if not m.listed and not m.other_vendor]:
        yield _Note(
            "A model is not in the table, so how it behaves is assumed.",
            f"Not in the model table, and assumed to check the prefix: {listed(unlisted)}. "
            "Settings can add a model.",
        )
    yield from map(_Note, (*_unjudged(verdicts), *_assumed(analysis), *_unseen(verdicts)))
    for note in capture.notes:
        yield _Note("Some input was passed over, which check lists.", safe(note))


def _unjudged(verdicts: Sequence[Verdict]) -> Iterator[str]:
    if verdicts and not any(REPLAYED.count(verdict.fates) for verdict in verdicts):
        yield "No request sends a thinking block back, so this capture proves nothing about them."
    unknown = [verdict for verdict in verdicts if UNKNOWN.count(verdict.fates)]
    for fate in sorted(UNKNOWN.members):
        if count := sum(fate in verdict.fates for verdict in unknown):
            yield f"In {counted(count, 'request')}, a block cannot be judged: {WHY[fate]}."
    if partial := sum(not verdict.whole for verdict in verdicts):
        yield (
            f"The capture holds only part of {counted(partial, 'request')}, such as a thread that "
            "began before it."
        )


def _assumed(analysis: Analysis) -> Iterator[str]:
    verdicts = analysis.verdicts
    if analysis.options.model:
        yield (
            "Every request is judged as if the chosen model had served it, its parameters too. "
            "That model is assumed to reply as the captured one did."
        )
        if any(block.assumed for each in verdicts if each.turn for block in each.turn.blocks):
            yield (
                "That model always thinks, so a thinking block is assumed in each reply that has "
                "none, and the client is assumed to send it back."
            )
    if analysis.unsigned_files:
        yield (
            "Some signatures are masked or empty. Since those requests were answered, that is "
            "taken to be the recorder's doing."
        )
    failing = [verdict for verdict in verdicts if PREFIX_FAILING.count(verdict.fates)]
    if not analysis.options.account and any(
        not (v.behavior or v.setting.model.always_enforces)
        and v.conversation not in analysis.shown_accounts
        for v in failing
    ):
        yield (
            f"The account is assumed to be {analysis.options.assumed_account}. One created before "
            "2026-08-31 lets failing blocks through, and a newer one answers 400."
        )
    # Judging a block without an origin fails it in the first request that differs.
    first_failures = [next(verdict.slots(PREFIX_FAILING)).block for verdict in failing]
    if any(block.origin is None for block in first_failures):
        yield (
            "A block whose producing request is not proved fails, assuming it was valid when "
            "first seen."
        )
    if any(block.grade is Grade.DEDUCED and not block.assumed for block in first_failures):
        yield "Without recorded answers, producing requests are deduced from the shared history."


def _unseen(verdicts: Sequence[Verdict]) -> Iterator[str]:
    replaying = [verdict for verdict in verdicts if verdict.fates]
    if any(
        verdict.exchange.betas is None
        and object_at(verdict.request.params, "thinking", "block_binding")
        for verdict in verdicts
    ):
        yield (
            f"Beta values were not recorded. block_binding needs {betas.BINDING_CONTROLS}, "
            "which is assumed to have been sent."
        )
    if replaying and any(
        message.urls
        for verdict in verdicts
        for message in verdict.request.messages[-_NEW_MESSAGES if verdict.baseline else 0 :]
    ):
        yield "Media is sent by URL. Its bytes are not in the capture, and are assumed unchanged."
    if any(map(has_unpinned_mcp, replaying)):
        yield "An MCP server's tool list is not pinned. A change to it would not show here."
