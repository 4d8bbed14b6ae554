"""Fixes for requests that the API rejects as malformed."""

from itertools import takewhile

from inspector.base.json import JsonObject, object_at, text_at
from inspector.fixes.blocks import (
    BlockChange,
    Blocks,
    has_empty_text,
    is_only_text,
    new_message,
    sendable,
    text_block,
    texts,
)
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.library.compaction import THRESHOLD_EDIT, without_key, without_remaining_budget
from inspector.fixes.library.messages import add_context_edit
from inspector.fixes.rejected_blocks import rejected_setting
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.request import NO_BINDING_MODES, Message
from inspector.protocol.validity import SAMPLING

_NO_RESULT = "No result was recorded for this call."
_STRAY_FIELDS = ("citations", "text")
_NO_CALL = "(The result of a tool call that is no longer in the history was removed.)"


def _mend_settings(draft: Draft) -> None:
    if rejected_setting(draft.captured) in ("setting", "beta_value"):
        _leave_out_controls(draft)
        return
    if rejected_setting(draft.captured) == "thinking_type":
        draft.set_params(thinking={**object_at(draft.params, "thinking"), "type": "adaptive"})
    faults = draft.verdict.faults
    if any(fault.cause == Cause.BLOCK_BINDING_INVALID and not fault.beta for fault in faults):
        _mend_binding(draft)
        faults = draft.judged().faults
    for fault in faults:
        if fault.beta:
            draft.need(fault.beta)


def _leave_out_controls(draft: Draft) -> None:
    """The client's settings were valid, but a gateway or a platform does not know them."""
    thinking = object_at(draft.params, "thinking")
    if "block_binding" in thinking:
        draft.set_params(thinking={"type": "adaptive", **without_key(thinking, "block_binding")})
    draft.unwanted_betas = frozenset([betas.BINDING_CONTROLS])
    draft.warnings.append(
        "This route to the API does not take block_binding, so it is left out. Do not send the "
        f"beta value {betas.BINDING_CONTROLS} either, and strip failing blocks yourself."
    )


def _mend_binding(draft: Draft) -> None:
    thinking = without_key(object_at(draft.params, "thinking"), "block_binding")
    behavior = draft.verdict.request.behavior
    is_on = thinking.get("type") not in NO_BINDING_MODES
    if is_on and behavior in ("error", "drop_block"):
        thinking["block_binding"] = {"prefix_mismatch_behavior": behavior}
    draft.set_params(thinking=thinking)
    draft.warnings.append("What the API rejects in block_binding is left out.")


MEND_SETTINGS = Fix(
    name="mend-settings",
    title="Mend the beta values and block_binding",
    summary="Add the beta values that the request's features need, and leave out a block_binding "
    "that the API rejects.",
    step=_mend_settings,
    nothing_to_do="No request lacks a beta value or has a block_binding that the API rejects.",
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


def _mend_parameters(draft: Draft) -> None:
    for fault in draft.verdict.faults:
        if fault.cause != Cause.PARAMETER_INVALID:
            continue
        if done := _mend_parameter(draft, fault.path):
            draft.warnings.append(done)
        else:
            draft.obstacles.append(f"Only you can say what should take the place of {fault.path}.")


def _mend_parameter(draft: Draft, path: str) -> str:
    """Says what it did. Empty where no one replacement is plainly meant."""
    thinking = object_at(draft.params, "thinking")
    if path in SAMPLING:
        draft.params = without_key(draft.params, path)
        return f"{path} is left out."
    if path == "output_config.task_budget.remaining":
        draft.params = without_remaining_budget(draft.params)
        return f"{path} is left out."
    if path == "context_management.edits":
        add_context_edit(draft, THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION)
        return f"The {THRESHOLD_EDIT} strategy is added, so the server may compact again."
    is_manual = path == "thinking.type" and thinking.get("type") == "enabled"
    if is_manual and "adaptive" not in draft.verdict.setting.model.refused_thinking:
        draft.set_params(thinking=without_key(thinking, "budget_tokens") | {"type": "adaptive"})
        return "Thinking is adaptive, and has no budget: output_config.effort sets its depth."
    return ""


MEND_PARAMETERS = Fix(
    name="mend-parameters",
    title="Replace the rejected parameter",
    summary="Use adaptive thinking in place of a budget, leave out rejected sampling parameters, "
    "and name the strategy that a compaction block needs.",
    step=_mend_parameters,
    nothing_to_do="No request has a parameter that its model rejects.",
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


def _place_system_messages(draft: Draft) -> None:
    history = draft.history
    moved: dict[int, list[Message]] = {}
    for index in (fault.message for fault in draft.verdict.faults if fault.misplaced):
        message, user = draft.messages[index], _last_user_of_turn(draft, index)
        if user is not None:
            history.drop([index])
            moved.setdefault(user, []).append(message)
            draft.warnings.append("A system message is moved to just after the next user message.")
        elif is_only_text(message):
            history.update(index, instead=new_message("user", message.blocks))
        else:
            draft.obstacles.append("A change of tools or effort needs a user message to follow.")
    for user, messages in moved.items():
        history.update(user, after=tuple(messages))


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
    step=_place_system_messages,
    nothing_to_do="No system message stands where the API rejects one.",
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


def _pair_tool_calls(draft: Draft) -> None:
    for fault in draft.verdict.faults:
        if fault.cause != Cause.TOOL_ROUND_SPLIT:
            continue
        if draft.messages[fault.message].role == "assistant":
            _answer(draft, fault.message)
            draft.warnings.append("A tool call that had no result is answered with an error.")
        else:
            calls = _calls_before(draft, fault.message) | _still_running(draft, fault.message)
            draft.history.change(fault.message, _without_strays(calls))
            draft.warnings.append("A tool result that had no call is removed.")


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
        draft.history.change(index + 1, lambda blocks: _results(missing, blocks) + blocks)
    elif not draft.history.patch(index).after:
        draft.history.add_after(index, new_message("user", _results(missing, [])))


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
    step=_pair_tool_calls,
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


def _mend_blocks(draft: Draft) -> None:
    for fault in draft.verdict.faults:
        if fault.cause == Cause.COMPACTION_INVALID and fault.path.endswith(_STRAY_FIELDS):
            draft.history.change(fault.message, _without_stray_nulls)
    if rejected_setting(draft.captured) == "empty_text":
        for index, message in enumerate(draft.messages):
            if has_empty_text(message):
                draft.history.change(index, _without_empty_text)


def _without_empty_text(blocks: Blocks) -> Blocks:
    return [block for block in sendable(blocks) if texts([block]) != [""]] or blocks


def _without_stray_nulls(blocks: Blocks) -> Blocks:
    return [
        {key: value for key, value in block.items() if key not in _STRAY_FIELDS}
        if block.get("type") == "compaction"
        else block
        for block in blocks
    ]


MEND_BLOCKS = Fix(
    name="mend-blocks",
    title="Mend blocks that the API does not take back",
    summary="Leave out text blocks that have no text, but send a single space where one stands "
    "between two thinking blocks. Leave the null fields out of a compaction block.",
    step=_mend_blocks,
    nothing_to_do="The API rejected no empty text block, and no compaction block has stray fields.",
    snippets=Snippets(
        python="""\
content = [block.to_dict(exclude_none=True) for block in reply.content]
thinking = [i for i, block in enumerate(content) if block["type"].endswith("thinking")]
for i, block in enumerate(content):
    if block.get("text") == "" and thinking and thinking[0] < i < thinking[-1]:
        block["text"] = " "
messages.append({"role": "assistant", "content": [b for b in content if b.get("text") != ""]})""",
        typescript="""\
const reply = await client.beta.messages.create(request);
const thinks = reply.content.map((block) => block.type.endsWith("thinking"));
const content = reply.content.flatMap((block, i): Anthropic.Beta.BetaContentBlock[] => {
  if (block.type !== "text" || block.text !== "") return [block];
  const isBetween = thinks.slice(0, i).includes(true) && thinks.slice(i).includes(true);
  return isBetween ? [{ ...block, text: " " }] : [];
});
messages.push({ role: "assistant", content });""",
    ),
)

MENDS = (MEND_SETTINGS, MEND_PARAMETERS, PLACE_SYSTEM_MESSAGES, PAIR_TOOL_CALLS, MEND_BLOCKS)
