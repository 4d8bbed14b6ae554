"""What the request bodies cannot show: what an answer adds, why it may disagree with a prediction,
and what had to be assumed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inspector.base.json import object_at
from inspector.base.text import counted, listed, preview, safe
from inspector.engine.engine import Analysis
from inspector.engine.verdict import (
    PREFIX_FAILING,
    REPLAYED,
    UNKNOWN,
    WHY,
    Answered,
    Fate,
    Grade,
    Turn,
    Verdict,
    last_link,
)
from inspector.findings.causes import causes
from inspector.findings.edits import in_turns
from inspector.findings.finding import Breaks, Observation
from inspector.protocol import betas
from inspector.protocol.answer import (
    ACCOUNT_MISMATCHES,
    MODEL_MISMATCH,
    PREFIX_MISMATCH,
    ApiError,
    ErrorKind,
    Recorded,
    blamed_cause,
)
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import Capture

_REFUSALS: dict[ErrorKind, str] = {
    "signature": "the API refused a signature as not its own",
    "modified": "the API says that the latest reply's thinking was modified",
    "setting": "the API refused block_binding",
    "thinking_block": "the API refused a thinking block as malformed",
    "thinking_expected": "the API refused a turn for where its thinking stands, or for having none",
    "tool_pairing": "the API says that tool calls and results do not pair up",
    "system_message": "the API refused a system message",
    "compaction": "the API refused a compaction block or request",
}
_OF_A_BLOCK: tuple[ErrorKind, ...] = ("signature", "modified", "cut_short")
# All that a request adds to its baseline: a reply, what answers it, and a system message or two.
_NEW_MESSAGES = 4


def observe_answer(verdict: Verdict) -> Iterator[Observation]:
    """Only what the prediction does not already account for."""
    recorded = verdict.recorded
    if recorded is None or not recorded.is_telling:
        return
    error = recorded.error
    if error and error.kind in _REFUSALS:
        if not verdict.faults and Fate.BAD_SIGNATURE not in verdict.fates:
            yield _refusal(verdict, error)
        return
    paths = {entry.reason: entry.path for entry in reversed(recorded.report or ())}
    for reason in ACCOUNT_MISMATCHES:
        if reason in paths:
            headline = f"the API dropped thinking as {reason}"
            yield _recorded(Cause.ACCOUNT_SWITCH, headline, paths[reason], "thinking")
    if MODEL_MISMATCH in paths and Fate.UNREADABLE not in verdict.fates:
        headline = "the API dropped thinking that this model cannot read"
        yield _recorded(Cause.MODEL_SWITCH, headline, paths[MODEL_MISMATCH], "thinking")
    if PREFIX_FAILING.count(verdict.fates):
        return
    if error and error.kind == "cut_short":
        if Fate.BAD_SIGNATURE not in verdict.fates:
            headline = "the API refused a thinking block, and the error ends before it says why"
            yield _recorded(Cause.UNEXPLAINED_MISMATCH, headline, error.path, "request")
    elif (error and error.kind == "binding") or PREFIX_MISMATCH in paths or recorded.diagnostic:
        block = error.path if error else paths.get(PREFIX_MISMATCH, "")
        yield _mismatch(verdict, recorded, block or recorded.diagnostic.get("block", ""))


def refuses_a_block(verdict: Verdict) -> bool:
    """Whether the API refused a thinking block without saying that its prefix changed."""
    error = verdict.recorded.error if verdict.recorded else None
    return error is not None and error.kind in _OF_A_BLOCK


def _refusal(verdict: Verdict, error: ApiError) -> Observation:
    if error.kind == "tool_pairing" and (path := _text_after_a_call(verdict)):
        headline = "the API found a tool call unanswered, probably because text follows it"
        seen = _recorded(Cause.TEXT_AFTER_TOOL_USE, headline, path, "request")
        seen.details.append("Every call in this request has its result.")
        return seen
    cause, path = blamed_cause(error, {})
    place = "thinking.block_binding" if error.kind == "setting" else "messages"
    return _recorded(cause, _REFUSALS[error.kind], path or place, "request")


def _text_after_a_call(verdict: Verdict) -> str:
    """Its path, if there is any. A request that is not whole may lack a result unseen."""
    for index, message in enumerate(verdict.request.messages if verdict.whole else ()):
        if message.calls and "text" in message.kinds[(call := message.kinds.index("tool_use")) :]:
            return f"messages.{index}.content.{message.kinds.index('text', call)}"
    return ""


def _mismatch(verdict: Verdict, recorded: Recorded, block: str) -> Observation:
    cause, place = blamed_cause(recorded.error, recorded.diagnostic)
    headline = f"the API says: {causes()[cause].title}"
    if cause == Cause.UNEXPLAINED_MISMATCH:
        headline = "the API says that a block is bound to a different conversation"
    seen = _recorded(cause, headline, place or block, "thinking")
    if recorded.error and len(recorded.error.blames) > 1:
        seen.details.append(f"It blames {', '.join(recorded.error.blames)}.")
    if not verdict.is_fully_judged:
        seen.details.append(
            "The capture does not show which request produced the block, so the changed bytes "
            "cannot be shown. Capture the conversation from its first request, with the replies."
        )
    return seen


def _recorded(cause: Cause, headline: str, path: str, at_least: Breaks) -> Observation:
    return Observation(
        cause=cause,
        path=preview(path, 120) or "messages",
        headline=headline,
        identity=("recorded", path),
        at_least=at_least,
        pattern="recorded",
        recurs=True,
        recorded=True,
    )


def likely_reasons(verdict: Verdict) -> list[str]:
    """Likeliest first. Empty unless the prediction and the recorded answer disagree."""
    return list(_reasons(verdict)) if verdict.agrees is False else []


def _reasons(verdict: Verdict) -> Iterator[str]:
    recorded = verdict.recorded
    assert recorded
    kind = recorded.error.kind if recorded.error else ""
    if any(entry.reason in ACCOUNT_MISMATCHES for entry in recorded.report or ()):
        yield "The blocks belong to another account or end user, which no request body shows."
    elif kind == "setting":
        yield "A gateway removed the beta value that block_binding needs."
    elif refuses_a_block(verdict) and (path := _changed_reply(verdict)):
        yield f"The reply at {path} was not sent back as it was returned."
    elif refuses_a_block(verdict):
        if kind == "cut_short":
            yield from _refused_though_clean(verdict)
        yield "A gateway altered the thinking blocks on the way, in either direction."
    elif kind == "tool_pairing" and (path := _text_after_a_call(verdict)):
        yield f"Text follows a tool call, at {path}. Some models refuse that."
    elif kind in _REFUSALS:
        yield "The API applies a rule that is not known here: its error says which."
        yield "A gateway or plug-in changes the request after the point where it was captured."
    elif recorded.binding_failure and not PREFIX_FAILING.count(verdict.fates):
        yield from _refused_though_clean(verdict)
    else:
        if not verdict.behavior and not verdict.setting.model.always_enforces:
            yield f"The account may not be {verdict.account}: try the other age."
        yield "A gateway may have stripped the thinking, or changed the behavior or the model."
        yield "The recorder may have masked or reshaped what was really sent."
    if not verdict.setting.model.listed:
        yield "The model is not in the table, so how it behaves is assumed."


def _refused_though_clean(verdict: Verdict) -> Iterator[str]:
    if _uses_urls(verdict):
        yield "A URL served other bytes than when the block was made."
    if has_unpinned_mcp(verdict):
        yield "An MCP server returned another list of tools."
    yield "A gateway or plug-in changes the request after the point where it was captured."
    yield "A beta value made the server add a tool of its own."
    if not _uses_urls(verdict) and not has_unpinned_mcp(verdict):
        yield "Neither media by URL nor an unpinned MCP tool list is to blame: there is none."


def _changed_reply(verdict: Verdict) -> str:
    """The path of the newest reply that held thinking and came back with other blocks."""
    messages = verdict.request.messages
    sent: dict[Turn, list[int]] = {}
    for index, turn in verdict.turns:
        if turn.returned and turn.blocks:
            sent.setdefault(turn, []).append(index)
    for turn, indices in reversed(sent.items()):
        if in_turns([turn.message]) != in_turns(messages[index] for index in indices):
            return f"messages.{indices[0]}"
    return ""


def _uses_urls(verdict: Verdict) -> bool:
    return any(message.urls for message in verdict.request.messages)


def has_unpinned_mcp(verdict: Verdict) -> bool:
    request = verdict.request
    if not request.params.get("mcp_servers"):
        return False
    return not any("mcp_tool_listing" in message.kinds for message in request.messages)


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
    first_failures = [next(verdict.slots_with(PREFIX_FAILING)).block for verdict in failing]
    if any(block.origin is None for block in first_failures):
        yield (
            "A block whose producing request is not proved fails, assuming it was valid when "
            "first seen."
        )
    if any(map(_chain_rests_on_unproved, failing)):
        yield (
            "A block fails for the thinking ahead of it, assuming that an earlier block whose "
            "producing request is not proved was valid when first seen."
        )
    if any(block.grade is Grade.DEDUCED and not block.assumed for block in first_failures):
        yield "Without recorded answers, producing requests are deduced from the shared history."


def _chain_rests_on_unproved(verdict: Verdict) -> bool:
    """An earlier block that was failing all along was never a link, so it may go unmissed."""
    if (end := verdict.fates.find(Fate.BROKEN_CHAIN)) < 0:
        return False
    neighbours = (
        verdict.slots[end].block.predecessor,
        last_link(verdict.slots, verdict.fates[:end]),
    )
    return any(
        block and not block.proof and block.answered is Answered.NOTHING for block in neighbours
    )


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
