"""Fixes for requests that the API refuses as malformed."""

from itertools import takewhile

from inspector.base.json import JsonObject, object_at, text_at
from inspector.fixes.draft import BlockChange, Blocks, Draft, is_only_text, text_block
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.fixes.library.cuts import THRESHOLD_EDIT
from inspector.fixes.library.messages import add_context_edit
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.request import NO_BINDING_MODES, Message
from inspector.protocol.validity import SAMPLING

_NO_RESULT = "No result was recorded for this call."
_NO_CALL = "(The result of a tool call that is no longer in the history was removed.)"


def _mend_settings(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for fault in draft.verdict.faults:
            if fault.beta:
                draft.need(fault.beta)
            elif fault.cause == Cause.BLOCK_BINDING_INVALID:
                _mend_binding(draft)
                rewrite.warn("What the API refuses in block_binding is left out.")


def _mend_binding(draft: Draft) -> None:
    thinking = dict(object_at(draft.params, "thinking"))
    del thinking["block_binding"]
    behavior = draft.verdict.request.behavior
    is_on = thinking.get("type") not in NO_BINDING_MODES
    if is_on and behavior in ("error", "drop_block"):
        thinking["block_binding"] = {"prefix_mismatch_behavior": behavior}
    draft.set_params(thinking=thinking)


MEND_SETTINGS = Fix(
    name="mend-settings",
    title="Send the missing beta values",
    summary="Add the beta values that the request's features need, and leave out a block_binding "
    "that the API refuses.",
    apply=_mend_settings,
    nothing_to_do="No request lacks a beta value or has a block_binding that the API refuses.",
    repeats=True,
    snippets=Snippets(
        python="""\
changes = {"betas": [*request.get("betas", []), missing_beta]}
reply = client.beta.messages.create(**(request | changes))""",
        typescript="""\
const reply = await client.beta.messages.create({
  ...request,
  betas: [...(request.betas ?? []), missingBeta],
});""",
    ),
)


def _mend_parameters(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for fault in draft.verdict.faults:
            if fault.cause != Cause.PARAMETER_INVALID:
                continue
            if said := _mend_parameter(draft, fault.path):
                rewrite.warn(said)
            else:
                rewrite.decline(f"Only you can say what should take the place of {fault.path}.")


def _mend_parameter(draft: Draft, path: str) -> str:
    """Says what it did. Empty where no one replacement is plainly meant."""
    thinking = object_at(draft.params, "thinking")
    if path in SAMPLING:
        draft.params = {key: value for key, value in draft.params.items() if key != path}
        return f"{path} is left out."
    if path == "context_management.edits":
        add_context_edit(draft, THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION)
        return f"The {THRESHOLD_EDIT} strategy is added, so the server may compact again."
    is_manual = path == "thinking.type" and thinking.get("type") == "enabled"
    if is_manual and "adaptive" not in draft.verdict.setting.model.refused_thinking:
        kept = {key: value for key, value in thinking.items() if key != "budget_tokens"}
        draft.set_params(thinking=kept | {"type": "adaptive"})
        return "Thinking is adaptive, and has no budget: output_config.effort sets its depth."
    return ""


MEND_PARAMETERS = Fix(
    name="mend-parameters",
    title="Replace the refused parameter",
    summary="Use adaptive thinking in place of a budget, leave out refused sampling parameters, "
    "and name the strategy that a compaction block needs.",
    apply=_mend_parameters,
    nothing_to_do="No request has a parameter that its model refuses.",
    snippets=Snippets(
        python="""\
for name in ("temperature", "top_p", "top_k"):
    request.pop(name, None)
request["thinking"] = {"type": "adaptive"}  # in place of a budget""",
        typescript="""\
const { temperature, top_p, top_k, ...accepted } = request as Record<string, any>;
const reply = await client.beta.messages.create({
  ...(accepted as typeof request),
  thinking: { type: "adaptive" }, // in place of a budget
});""",
    ),
)


def _place_system_messages(rewrite: Rewrite) -> None:
    for draft in rewrite:
        moved: dict[int, list[Message]] = {}
        for index in (fault.message for fault in draft.verdict.faults if fault.misplaced):
            message = draft.messages[index]
            if draft.patch(index).instead:
                continue
            if (user := _last_user_of_turn(draft, index)) is not None:
                draft.drop(range(index, index + 1))
                moved.setdefault(user, []).append(message)
                rewrite.warn("A system message is moved to just after the next user message.")
            elif is_only_text(message):
                as_user = draft.pool.message({"role": "user", "content": message.value["content"]})
                draft.update(index, instead=as_user)
                rewrite.warn(
                    "A system message that no user message follows is sent as a user message, "
                    "and so loses the operator's authority."
                )
            else:
                rewrite.decline("A change of tools or effort needs a user message to follow.")
        for user, messages in moved.items():
            draft.update(user, after=tuple(messages))


def _last_user_of_turn(draft: Draft, index: int) -> int | None:
    """The last user message between this message and the next reply."""
    later = range(index + 1, len(draft.messages))
    turn = takewhile(lambda at: draft.messages[at].role != "assistant", later)
    return max((at for at in turn if draft.messages[at].role == "user"), default=None)


PLACE_SYSTEM_MESSAGES = Fix(
    name="place-system-messages",
    title="Move the system message",
    summary="Send a system message just after a user message. Where there is none, as after a "
    "reply, send its text in a user message.",
    apply=_place_system_messages,
    nothing_to_do="No system message stands where the API refuses one.",
    snippets=Snippets(
        python="""\
# Add it last, when the request is otherwise ready to send.
role = "system" if messages and messages[-1]["role"] != "assistant" else "user"
messages.append({"role": role, "content": text})""",
        typescript="""\
// Add it last, when the request is otherwise ready to send.
const role = messages.length && messages.at(-1)?.role !== "assistant" ? "system" : "user";
messages.push({ role, content: text });""",
    ),
)


def _pair_tool_calls(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for fault in draft.verdict.faults:
            if fault.cause != Cause.TOOL_ROUND_SPLIT:
                continue
            if draft.messages[fault.message].role == "assistant":
                _answer(draft, fault.message)
                rewrite.warn("A tool call that had no result is answered with an error.")
            else:
                calls = _calls_before(draft, fault.message) | _still_running(draft, fault.message)
                draft.change(fault.message, _without_strays(calls))
                rewrite.warn("A tool result that had no call is removed.")


def _calls_before(draft: Draft, index: int) -> frozenset[str]:
    while index and draft.messages[index - 1].role != "assistant":
        index -= 1
    calls: frozenset[str] = frozenset()
    while index and draft.messages[index - 1].role == "assistant":
        index -= 1
        calls |= draft.messages[index].calls
    return calls


def _still_running(draft: Draft, index: int) -> set[str]:
    """The calls that take a late result, since their last one said that they were running."""
    statuses = {
        text_at(block, "tool_use_id"): block.get("status")
        for message in draft.messages[:index]
        for block in message.blocks
        if block.get("type") == "tool_result"
    }
    return {call for call, status in statuses.items() if status == "running"}


def _answer(draft: Draft, index: int) -> None:
    missing = _calls_before(draft, index + 1)
    for message in draft.messages[index + 1 :]:
        if message.role == "assistant":
            break
        missing -= message.answers
    if draft.messages[index + 1].role == "user":
        draft.change(index + 1, lambda blocks: _results(missing, blocks) + blocks)
    elif not draft.patch(index).after:
        draft.add_messages(index, {"role": "user", "content": _results(missing, [])})


def _results(calls: frozenset[str], present: Blocks) -> list[JsonObject]:
    answered = {text_at(block, "tool_use_id") for block in present}
    return [
        {"type": "tool_result", "tool_use_id": call, "content": _NO_RESULT, "is_error": True}
        for call in sorted(calls - answered)
    ]


def _without_strays(calls: frozenset[str]) -> BlockChange:
    """A stray result is not turned into text, where it would speak for the user."""

    def belongs(block: JsonObject) -> bool:
        return block.get("type") != "tool_result" or text_at(block, "tool_use_id") in calls

    return lambda blocks: list(filter(belongs, blocks)) or [text_block(_NO_CALL)]


PAIR_TOOL_CALLS = Fix(
    name="pair-tool-calls",
    title="Keep tool rounds whole",
    summary="Answer a call that has no result with an error, and remove a result that has no call.",
    apply=_pair_tool_calls,
    nothing_to_do="Every tool call has its result.",
    snippets=Snippets(
        python="""\
# Cut only ahead of an assistant turn, never between a call and its result.
while cut < len(messages) and messages[cut]["role"] != "assistant":
    cut += 1""",
        typescript="""\
// Cut only ahead of an assistant turn, never between a call and its result.
while (cut < messages.length && messages[cut].role !== "assistant") cut += 1;""",
    ),
)

MENDS = (MEND_SETTINGS, MEND_PARAMETERS, PLACE_SYSTEM_MESSAGES, PAIR_TOOL_CALLS)
