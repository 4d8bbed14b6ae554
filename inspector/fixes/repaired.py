"""The result of a repair: one request body that can be sent, and what was done to it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from inspector.base.files import create_output
from inspector.base.json import JsonObject, dumps, objects_in
from inspector.capture.formats.claude_code import drop_billing_stand_in
from inspector.engine.verdict import FAILING, REPLAYED, UNKNOWN, WHY, Fates, Grade, Verdict
from inspector.findings.answers import rejected_by_answer
from inspector.findings.conclusion import Status
from inspector.findings.edits import only_in
from inspector.fixes.effects import Effects
from inspector.fixes.rejected_blocks import (
    NOT_FAILING,
    is_rejected_for_another_reason,
    rejected,
    still_has_rejected_setting,
    unvouched,
)
from inspector.protocol.models import platform_name
from inspector.protocol.request import after_last_reply
from inspector.protocol.signatures import is_usable

Method = Literal[
    "unchanged", "mend", "append", "restore", "strip-failing", "strip-all", "remove-text"
]

_TOKEN = "authorization_token"
_IN_DOUBT = Fates(*FAILING.members, *UNKNOWN.members)
_CANNOT_STAY = "it is malformed, or is outside the longest chain of blocks that can stay"
_GOES_WITH_THE_REST: dict[Method, str] = {
    "strip-all": "all thinking is stripped",
    "remove-text": "it came after the removed text",
}
_IN_ANOTHER_SCHEMA = {
    "bedrock_converse": "Make the same change to your Converse request.",
    "chat_completions": "Make the same change to your chat completions request, whose thinking is "
    "in thinking_blocks or reasoning_details.",
}


class Repair(Struct, frozen=True, kw_only=True):
    captured: Verdict
    verdict: Verdict
    """On the repaired request, against the real ledger."""
    unstripped: Verdict
    """On the request with all changes made but the stripping."""
    method: Method
    betas: tuple[str, ...]
    """Those that the changes need, beside any that the client sends."""
    warnings: tuple[str, ...]
    effects: Effects
    offer: "Repair | None" = None
    """A restore that would keep more, and must be chosen by name."""

    @property
    def sent(self) -> int:
        return REPLAYED.count(self.captured.fates)

    @property
    def kept(self) -> int:
        return NOT_FAILING.count(self.verdict.fates)

    @property
    def passes(self) -> bool:
        """Nothing in it is known to fail. Blocks of another account are dropped, with no 400."""
        verdict = self.verdict
        if verdict.outcome == "rejected" or (verdict.recorded and verdict.recorded.error):
            return False
        if still_has_rejected_setting(self.captured, verdict):
            return False
        return not (is_rejected_for_another_reason(self.captured) or rejected(verdict))

    @property
    def vouched(self) -> bool:
        """It keeps no block that might be rejected."""
        return not unvouched(self.verdict)

    @property
    def status(self) -> Status:
        if not self.passes:
            return Status.FAILS
        return Status.CLEAN if self.vouched else Status.UNJUDGED

    def is_better_than(self, other: "Repair") -> bool:
        return (self.passes, self.kept) > (other.passes, other.kept)

    def removed(self) -> dict[str, str]:
        """By its path in the captured request, why each thinking block had to go."""
        before, messages = self.captured, self.verdict.request.messages
        staying = Counter(thought.signature for each in messages for thought in each.thoughts)
        faulted = set(rejected_by_answer(before).values())
        # Once one fault is mended, a block may have to go for another.
        later_fates = {}
        for slot, fate in self.unstripped.fated(_IN_DOUBT):
            if thought := self.unstripped.thought(slot):
                later_fates[thought.signature] = fate
        reasons = {}
        for slot, first_fate in before.fated(REPLAYED):
            thought = before.thought(slot)
            if thought is None:
                continue
            fate = later_fates.get(thought.signature, first_fate)
            if staying[thought.signature]:
                staying[thought.signature] -= 1
            elif slot.block in faulted:
                reasons[slot.path] = "the API's error names this block or an earlier one"
            elif fate in _IN_DOUBT:
                reasons[slot.path] = WHY[fate]
            else:
                reasons[slot.path] = _GOES_WITH_THE_REST.get(self.method, _CANNOT_STAY)
        return reasons

    def added(self) -> dict[str, JsonObject]:
        """By its path in the repaired request, each block that is new or appended. Unmasked."""
        before, after = self.captured.request.messages, self.verdict.request.messages
        new = set(only_in(after, before))
        if self.method in ("append", "restore"):
            # Old text and results are put back, not added. What is appended may only have moved.
            answered = {call for message in before for call in message.answers}
            new = {
                (message, at)
                for message, at in new
                if message.kinds[at] != "text"
                and message.blocks[at].get("tool_use_id") not in answered
            }
            new.update(only_in(after_last_reply(after), after_last_reply(before)))
        return {
            f"messages.{index}.content.{at}": block
            for index, message in enumerate(after)
            for at, block in enumerate(message.blocks)
            if (message, at) in new
        }

    def body(self) -> JsonObject:
        """Secrets inside the prompt stay, since masking them would be an edit."""
        body = self.verdict.exchange.request.body()
        if _holds_token(body):
            servers = objects_in(body["mcp_servers"])
            body["mcp_servers"] = [s | {_TOKEN: "****"} if s.get(_TOKEN) else s for s in servers]
        drop_billing_stand_in(body)
        return body

    def encoded(self) -> bytes:
        return dumps(self.body(), indent=True) + b"\n"

    def save(self, path: Path, *, inputs: Iterable[str | Path], force: bool) -> None:
        with create_output(path, inputs=inputs, force=force) as file:
            file.write(self.encoded())


def cautions(captured: Verdict, repaired: Verdict) -> Iterator[str]:
    """What the user must know before sending the repaired request."""
    yield from _remaining_trouble(captured, repaired)
    yield from _limits_of_the_capture(captured, repaired)
    exchange = repaired.exchange
    if captured.exchange.request.continues_thread and not exchange.request.continues_thread:
        yield (
            "The server holds a thread's history, and nobody can change it. So this request leaves "
            "the thread, and sends the whole history."
        )
    if _holds_token(repaired.request.params):
        yield f"Each MCP server's {_TOKEN} is masked, so put it back."
    if exchange.platform in _IN_ANOTHER_SCHEMA:
        yield f"The request is in the Messages schema. {_IN_ANOTHER_SCHEMA[exchange.platform]}"
    elif exchange.platform != "claude":
        yield f"Send the request to {platform_name(exchange)}, where the original went."


def _remaining_trouble(captured: Verdict, repaired: Verdict) -> Iterator[str]:
    for fault in repaired.faults:
        yield f"The API would still reject {fault.path}: {fault.reason}."
    # Only an unchanged request has an answer.
    answer = repaired.recorded
    has_unexplained_error = answer is not None and answer.error and not repaired.faults
    if has_unexplained_error or is_rejected_for_another_reason(captured):
        yield "The API rejected the request for a reason that no repair addresses."
    elif answer and answer.binding_failure:
        yield "The API drops blocks that another account or end user made."


def _limits_of_the_capture(captured: Verdict, repaired: Verdict) -> Iterator[str]:
    exchange = repaired.exchange
    thoughts = [thought for message in captured.request.messages for thought in message.thoughts]
    if thoughts and not exchange.fidelity.thinking_text:
        yield "This recorder does not store thinking as it was sent, so none is kept."
    if any(slot.block.grade is Grade.DEDUCED for slot in repaired.slots_with(NOT_FAILING)):
        yield (
            "The capture lacks the replies that held some kept blocks, so an edit made before they "
            "were first sent back would not show. If the API still rejects the request, use "
            "strip-all."
        )
    if exchange.fidelity.rehearsed:
        yield "The capture is of a rehearsal, so only the offline API would take its signatures."
    if not all(is_usable(thought.signature) for thought in thoughts):
        yield "Blocks whose signature is masked or empty in the capture cannot be sent."
    if "max_tokens" not in repaired.request.params and captured.exchange.endpoint != "count_tokens":
        yield "The capture lacks max_tokens, and maybe other parameters. Add your own."


def _holds_token(params: JsonObject) -> bool:
    return any(server.get(_TOKEN) for server in objects_in(params.get("mcp_servers")))
