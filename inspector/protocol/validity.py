"""Requests that the API refuses as malformed, before it looks at any signature."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from inspector.base.json import object_at, text_at
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import VERSION, Exchange
from inspector.protocol.models import Feature, Model, refusal
from inspector.protocol.request import NO_BINDING_MODES, Message, Request

SAMPLING = ("temperature", "top_p", "top_k")

_TOOL_CHANGES = ("tool_addition", "tool_removal")
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_SUMMARY = attrgetter("summary")


class Fault(Struct, frozen=True):
    cause: Cause
    path: str
    reason: str
    message: int = -1
    """Index of the message at fault, if it is one."""
    beta: str = ""
    """The beta value whose absence is the fault, if that is what it is."""
    misplaced: bool = False
    """A system message that would be accepted somewhere else."""


def message_faults(messages: Sequence[Message], start: int) -> Iterator[Fault]:
    """Faults of shape and placement from `start`, which is 0 or opens an assistant turn."""
    unanswered: frozenset[str] = frozenset()
    called_at = start
    for index in range(start, len(messages)):
        message = messages[index]
        if message.role == "assistant":
            if unanswered and messages[index - 1].role != "assistant":
                yield _unanswered(called_at)
                unanswered = frozenset()
            unanswered, called_at = (
                unanswered | message.calls if unanswered else message.calls,
                index,
            )
            for thought in message.thoughts:
                if not thought.is_plain:
                    yield from _thinking_faults(message, index, thought.index)
        elif message.role == "system":
            yield from _system_message_faults(messages, index)
        elif message.answers:
            if not message.answers <= unanswered and not all(
                _is_late_result(call, messages, index) for call in message.answers - unanswered
            ):
                reason = "a tool_result has no tool_use in the turn before it"
                yield Fault(Cause.TOOL_ROUND_SPLIT, f"messages.{index}", reason, index)
            unanswered -= message.answers
    if unanswered and messages[-1].role != "assistant":
        yield _unanswered(called_at)


def request_faults(
    exchange: Exchange,
    system_messages: Sequence[tuple[int, Message]],
    model: Model,
    *,
    has_summary: bool,
) -> Iterator[Fault]:
    """Faults that depend on the parameters, the beta values or the model.

    The caller knows `system_messages` and `has_summary` without a walk over the whole history.
    """
    request = exchange.request
    params, messages = request.params, request.messages
    # Every request comes through here, so each check stands behind a quick test.
    if isinstance(thinking := params.get("thinking"), dict):
        if "block_binding" in thinking:
            yield from _binding_setting_faults(request, exchange.betas)
        if (mode := thinking.get("type")) in model.refused_thinking:
            yield _parameter("thinking.type", f"{model.id} does not take thinking type {mode}")
    if model.refuses_forced_tools and "tool_choice" in params and request.forces_a_tool:
        yield _parameter("tool_choice", f"{model.id} does not take a forced tool choice")
    if exchange.headers.get(VERSION) == _FIRST_VERSION_WITHOUT_SAMPLING:
        yield from _sampling_faults(request)
    if params.get("compaction"):
        yield from _compaction_request_faults(exchange, model)
    if "thread" in params and request.continues_thread:
        for key, part in (("system", request.system), ("tools", request.tools)):
            if part.value:
                yield _parameter(key, f"a continued thread cannot set {key}")
    else:
        if has_summary:
            yield from _summary_faults(exchange)
        if messages and messages[-1].is_running:
            yield from _async_tool_faults(request)
    for index, message in system_messages:
        if fault := _unsupported(message, index, exchange, model):
            yield fault
            break


def _is_late_result(call: str, messages: Sequence[Message], index: int) -> bool:
    """A call stays open, and takes more results, for as long as its last one says `running`."""
    for earlier in range(index - 1, -1, -1):
        message = messages[earlier]
        if call in message.answers:
            results = [block for block in message.blocks if text_at(block, "tool_use_id") == call]
            return results[-1].get("status") == "running"
    # A summary may stand for the call, and then only a status shows that it was left open.
    blocks = messages[index].blocks
    return any(map(_SUMMARY, messages[:index])) and any("status" in block for block in blocks)


def _unanswered(index: int) -> Fault:
    reason = "a tool_use has no tool_result in the turn after it"
    return Fault(Cause.TOOL_ROUND_SPLIT, f"messages.{index}", reason, index)


def _thinking_faults(message: Message, index: int, position: int) -> Iterator[Fault]:
    block = message.blocks[position]
    path = f"messages.{index}.content.{position}"
    required = ("thinking", "signature") if block["type"] == "thinking" else ("data",)
    for field in required:
        if not isinstance(block.get(field), str):
            reason = f"a {block['type']} block needs its {field} field, even if empty"
            yield Fault(Cause.THINKING_BLOCK_INVALID, f"{path}.{field}", reason, index)
    if block.get("cache_control") is not None:
        reason = "a thinking block cannot carry cache_control"
        yield Fault(Cause.THINKING_BLOCK_INVALID, f"{path}.cache_control", reason, index)


def _system_message_faults(messages: Sequence[Message], index: int) -> Iterator[Fault]:
    message = messages[index]
    path, cause = f"messages.{index}", Cause.SYSTEM_MESSAGE_INVALID
    if reason := next(_shape_reasons(message), ""):
        yield Fault(cause, path, reason, index)
    elif message.blocks:
        # Consecutive system messages are placed as one.
        before = _first_turn(messages, range(index, -1, -1))
        after = _first_turn(messages, range(index, len(messages)))
        if reason := next(_placement_reasons(message, before, after), ""):
            yield Fault(cause, path, reason, index, misplaced=True)


def _first_turn(messages: Sequence[Message], indices: range) -> Message | None:
    return next((messages[index] for index in indices if messages[index].role != "system"), None)


def _shape_reasons(message: Message) -> Iterator[str]:
    effort = message.value.get("output_config")
    if not message.blocks and not effort:
        yield "a system message needs content or output_config"
    if not set(message.kinds) <= {"text", *_TOOL_CHANGES}:
        yield "a system message holds only text, tool_addition and tool_removal blocks"
    if _is_turn_scoped(message) and (
        effort
        or any(kind != "text" for kind in message.kinds)
        or any(block.get("cache_control") for block in message.blocks)
    ):
        yield "a turn-scoped system message is text only, without cache_control or output_config"


def _placement_reasons(
    message: Message, before: Message | None, after: Message | None
) -> Iterator[str]:
    paused = before is not None and before.role == "assistant"
    if before is None or (paused and not "".join(before.kinds[-1:]).endswith("_tool_result")):
        yield "a system message must follow a user message or a server tool's result"
    elif paused and any(kind in _TOOL_CHANGES for kind in message.kinds):
        yield "a tool change cannot directly follow a paused assistant turn"
    if after is not None and after.role != "assistant":
        yield "a system message must come last or just before an assistant message"


def _is_turn_scoped(message: Message) -> bool:
    return message.value.get("clear_at") == "next_user_message"


def _unsupported(message: Message, index: int, exchange: Exchange, model: Model) -> Fault | None:
    """The first part of a system message that the model, platform or beta values rule out."""
    cause = Cause.SYSTEM_MESSAGE_INVALID
    for field, title, feature, wanted in _needs(message):
        if reason := refusal(feature, model, exchange):
            return Fault(cause, f"messages.{index}{field}", reason, index)
        if wanted and betas.surely_lacks(exchange.betas, *wanted):
            reason = f"{title} needs the beta value {wanted[0]}"
            return Fault(cause, f"messages.{index}{field}", reason, index, beta=wanted[0])
    return None


def _needs(message: Message) -> Iterator[tuple[str, str, Feature, tuple[str, ...]]]:
    """For each part: its path, what to call it, its feature, and beta values that turn it on."""
    yield "", "", Feature.SYSTEM_MESSAGES, ()
    if message.value.get("clear_at"):
        yield ".clear_at", "clear_at", Feature.SYSTEM_MESSAGES, (betas.CLEAR_AT,)
    if message.value.get("output_config"):
        title = "effort on a message"
        yield ".output_config", title, Feature.MESSAGE_EFFORT, (betas.MESSAGE_EFFORT,)
    for position, block in enumerate(message.blocks):
        if block.get("type") in _TOOL_CHANGES:
            path, title = f".content.{position}", "this tool change"
            if object_at(block, "tool").get("type") == "tool_definition":
                yield path, title, Feature.INLINE_TOOLS, (betas.INLINE_TOOLS,)
            else:
                yield path, title, Feature.TOOL_CHANGES, (betas.TOOL_CHANGES, betas.INLINE_TOOLS)


def _binding_setting_faults(request: Request, sent: frozenset[str] | None) -> Iterator[Fault]:
    thinking = object_at(request.params, "thinking")
    binding = thinking.get("block_binding")
    if not isinstance(binding, dict):
        return
    beta = ""
    if betas.lacks(sent, betas.BINDING_CONTROLS):
        beta = betas.BINDING_CONTROLS
        reason = f"block_binding needs the beta value {beta}, which was not sent"
    elif request.behavior and thinking.get("type") in NO_BINDING_MODES:
        reason = f"block_binding cannot be set while thinking is {thinking['type']}"
    elif binding.get("prefix_mismatch_behavior") and binding.get("mismatch_behavior"):
        reason = "prefix_mismatch_behavior and its old name mismatch_behavior are both set"
    elif request.behavior not in ("", "error", "drop_block"):
        reason = "prefix_mismatch_behavior is neither error nor drop_block"
    else:
        return
    yield Fault(Cause.BLOCK_BINDING_INVALID, "thinking.block_binding", reason, beta=beta)


def _sampling_faults(request: Request) -> Iterator[Fault]:
    for key in SAMPLING:
        if request.params.get(key) is not None:
            yield _parameter(key, f"this API version does not take {key}")


def _compaction_request_faults(exchange: Exchange, model: Model) -> Iterator[Fault]:
    request = exchange.request
    barred = {
        "context_management": request.params.get("context_management"),
        "output_config.format": object_at(request.params, "output_config").get("format"),
        "stop_sequences": request.params.get("stop_sequences"),
        "tool_choice": request.forces_a_tool,
    }
    for key in filter(barred.get, barred):
        yield _parameter(key, f"a compaction request cannot set {key}")
    if request.messages and request.messages[-1].calls:
        yield _parameter("compaction", "a compaction request cannot end on an unanswered tool call")
    if reason := refusal(Feature.ON_DEMAND_COMPACTION, model, exchange):
        yield _parameter("compaction", reason)


def _summary_faults(exchange: Exchange) -> Iterator[Fault]:
    request = exchange.request
    # A request for a summary cannot name a strategy, and some recorders keep no parameters.
    if request.asks_for_summary or not exchange.fidelity.settings:
        return
    if not request.compaction_strategies and any(
        not summary.signature for summary in map(_SUMMARY, request.messages) if summary
    ):
        reason = "a compaction block without a signature needs the compact_20260112 strategy"
        yield _parameter("context_management.edits", reason)


def _async_tool_faults(request: Request) -> Iterator[Fault]:
    tools = request.tools.value
    if tools and not any(text_at(tool, "type").startswith("wait_") for tool in tools):
        yield _parameter("tools", "a tool_result with the status running needs the wait tool")


def _parameter(path: str, reason: str) -> Fault:
    return Fault(Cause.PARAMETER_INVALID, path, reason)
