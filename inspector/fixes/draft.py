"""One request while a fix rewrites it, and what is remembered of it afterwards."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.json import JsonObject, object_at, text_at
from inspector.base.text import safe
from inspector.engine.verdict import Verdict
from inspector.findings.edits import Edit
from inspector.findings.preamble import observe_preamble
from inspector.findings.steps import Step
from inspector.fixes.blocks import (
    BlockChange,
    Blocks,
    new_message,
    unmarked,
    unmarked_message,
    with_blocks,
)
from inspector.fixes.patches import Patch, PatchedMessages, Patcher
from inspector.fixes.tolerance import Tolerance
from inspector.protocol import betas
from inspector.protocol.exchange import BETA, ORGANIZATION, Exchange, Response
from inspector.protocol.models import Feature, obstacle
from inspector.protocol.request import Message, Request

Judge = Callable[[Exchange], Verdict]
"""Gives the verdict that a request would get after those that were really sent before it."""

# The rest of an answer, such as its usage and what it dropped, was about another request.
_STILL_TRUE = ("id", "type", "role", "model", "stop_reason", "stop_sequence")
# These differ from a related value only in their date, so no other date will do.
_EXACT_BETAS = (betas.ON_DEMAND_COMPACTION, betas.THRESHOLD_COMPACTION, betas.MCP_PINNING)
_UNREACHED = "a fix could not change some messages, because the server held them"


def lacks(verdict: Verdict, feature: Feature) -> str:
    """Why a fix cannot rely on a feature in this request. Empty if it can."""
    return obstacle(feature, verdict.setting.model, verdict.exchange)


class Sent(Struct, frozen=True, eq=False):
    """What went to the API for one of the client's requests. The next step starts from it."""

    verdict: Verdict
    """On the client's request."""
    request: Request
    history: PatchedMessages
    betas: frozenset[str] = frozenset()
    memory: dict[Hashable, Any] = {}
    reply_change: BlockChange | None = None

    @classmethod
    def unchanged(cls, verdict: Verdict) -> "Sent":
        request = verdict.request
        return cls(verdict, request, PatchedMessages.unchanged(request.messages))

    @property
    def is_worth_remembering(self) -> bool:
        """Otherwise `unchanged` gives the same."""
        asked, sent = self.verdict.request, self.request
        if sent.system is not asked.system or sent.tools is not asked.tools:
            return True
        return bool(self.history.patches or self.memory or self.betas or self.reply_change)


class Draft:
    """The client's request, with the patches of `base` already in it. A fix changes it further."""

    def __init__(
        self,
        step: Step,
        base: Sent | None,
        judge: Judge,
        captured: Verdict,
        tolerance: Tolerance = Tolerance.ANY,
    ) -> None:
        self.step, self.verdict = step, step.verdict
        self.messages = step.messages
        """As the client sent them. Every index refers to these."""
        self.base = base
        """What was sent for the request whose history this one carries on."""
        self.captured = captured
        """The request before any fix, with its recorded answer."""
        self.tolerance = tolerance
        self.stays_on_thread = False
        """The server holds the history, so only the new messages are sent."""
        self.may_leave_thread = False
        """The change matters more than a thread, so the whole history is sent if need be."""
        self._judge = judge
        self._last_judged: tuple[tuple[object, ...], Verdict] | None = None
        self.start_over()

    def start_over(self) -> None:
        """Takes back all that was done to this request."""
        base, asked = self.base, self.verdict.request
        self.system, self.tools, self.params = asked.system, asked.tools, asked.params
        inherited = base.history if base else PatchedMessages.unchanged(())
        self.history = Patcher(self.messages, inherited, self.step.hunks)
        if base and base.verdict.setting.summary is not self.verdict.setting.summary:
            self.history.lost_notes |= any(patch.notes for patch in inherited.patches)
        self.betas: frozenset[str] = base.betas if base else frozenset()
        """The beta values that the changes need."""
        self.unwanted_betas: frozenset[str] = frozenset()
        """Beta values that must not be sent."""
        self.memory: dict[Hashable, Any] = dict(base.memory) if base else {}
        """What a fix needs to know in later requests. Replace a value, and never edit one."""
        if not self.verdict.exchange.request.continues_thread and self.memory.pop(_UNREACHED, None):
            # The client sends the whole history again, so a fix can now get at all of it.
            self.history.fresh = list(range(len(self.messages)))
        self.was_released = False
        self.reply_change: BlockChange | None = None
        self.preceded_by: list[Exchange] = []
        """What corrected code would send first, with a stand-in for the answer."""
        self.warnings: list[str] = []
        self.obstacles: list[str] = []
        """Why an edit that the fix is meant for was left as it is."""
        self.stand_ins: list[str] = []
        """What only the server can make, and a what-if therefore marks."""

    def leave_history_alone(self) -> None:
        """Takes back all but the changes to the parameters and the beta values, as on a thread."""
        params, betas = self.params, self.betas
        self.start_over()
        self.params, self.betas = params, betas
        self.memory[_UNREACHED] = True

    def release(self) -> None:
        """Gives up every earlier change but the stripping, and sends what the client wrote."""
        self.history.release(0)
        self.system, self.tools = self.verdict.request.system, self.verdict.request.tools
        self.betas, self.memory, self.was_released = frozenset(), {}, True

    # What the client sent

    @property
    def edits(self) -> list[Edit]:
        return own_edits(self.step)

    @cached_property
    def system_edit(self) -> Edit | None:
        earlier = self.step.base
        if earlier is None or earlier.request.system.digest == self.verdict.request.system.digest:
            return None
        seen = observe_preamble(earlier, self.verdict)
        return seen.edits[0] if seen else None

    @property
    def is_handoff(self) -> bool:
        """The prompt is mostly replaced, as when another agent takes over the conversation."""
        return self.system_edit is not None and self.system_edit.looks_like == "handoff"

    @property
    def asks_for_summary(self) -> bool:
        """Nothing can be added to such a request."""
        return self.verdict.request.asks_for_summary

    @property
    def newest_user(self) -> int | None:
        """The user message that the request ends on, system messages aside."""
        if self.asks_for_summary:
            return None
        for index in reversed(range(len(self.messages))):
            if self.messages[index].role != "system":
                return index if self.messages[index].role == "user" else None
        return None

    @property
    def takes_user_text(self) -> bool:
        """Text must wait while a server tool, or code that calls tools, is still running."""
        index = self.newest_user
        if index is None:
            return False
        return index == 0 or not _is_still_running(self.messages[index - 1].blocks)

    def notes(self) -> Iterator[Any]:
        """What fixes have told the model and it can still see, oldest first."""
        for _, patch in self.history.patches(self.verdict.compared_from):
            yield from patch.notes

    def sent_earlier(self, indices: range) -> tuple[Message, ...]:
        """What `base` sent for these of its messages."""
        assert self.base
        sent = self.base.history.sent_for(indices.start, indices.stop)
        return tuple(map(unmarked_message, sent))

    # Changing it

    def undo(self, edit: Edit) -> None:
        """Sends the messages of an edit as `base` sent them."""
        assert self.base
        history, index = self.history, edit.after.start
        if edit.kind == "changed":
            old = self.base.history.patch(edit.before.start).instead
            history.update(
                index, instead=old or unmarked_message(self.step.earlier[edit.before[0]])
            )
            return
        history.drop(edit.after)
        earlier, reply_at = self.sent_earlier(edit.before), self.step.reply_at
        if reply_at is not None and reply_at in edit.after:
            # The client merged what was left of the old turns into the reply.
            history.put(reply_at, Patch(changes=(_without_blocks_of(earlier),)))
        history.update(index, before=earlier + history.patch(index).before)

    def moved_copies(self, edit: Edit) -> list[int]:
        """Where the user messages that an edit removed stand again, after the newest reply."""
        reply_at = self.step.reply_at
        if edit.kind != "removed" or reply_at is None:
            return []
        removed = {self.step.earlier[index].digest for index in edit.before}
        newest = [i for i in range(reply_at, len(self.messages)) if self.messages[i].role == "user"]
        copies = [index for index in newest if self.messages[index].digest in removed]
        # If nothing else is new, then the user has said it a second time.
        return copies if len(copies) < len(newest) else []

    def add_system_message(self, blocks: Blocks, note: Any) -> None:
        last = len(self.messages) - 1
        self.history.add_after(last, new_message("system", blocks))
        self.history.note(last, note)

    def add_user_text(self, blocks: Blocks, note: Any) -> None:
        """Only where `takes_user_text` holds."""
        index = self.newest_user
        assert index is not None
        self.history.change(index, lambda own: [*own, *blocks])
        self.history.note(index, note)

    def strip_slots(self, verdict: Verdict, positions: Iterable[int]) -> bool:
        """Strips these of a verdict's slots, each with its whole run of adjacent thinking.

        The verdict is the draft's own, or the latest from `judged`. False if nothing was stripped.
        """
        chosen: dict[int, set[int]] = {}
        for slot in map(verdict.slots.__getitem__, positions):
            # An assumed block has no place in the request.
            if slot.index is not None:
                chosen.setdefault(slot.message, set()).add(slot.index)
        indices = list(chosen) if verdict is self.verdict else self._client_indices(chosen)
        has_stripped = False
        for position, index in zip(chosen, indices, strict=True):
            thoughts = verdict.request.messages[position].thoughts
            runs = {each.run for each in thoughts if each.index in chosen[position]}
            signatures = [each.signature for each in thoughts if each.run in runs]
            has_stripped |= self.history.strip(index, signatures)
        return has_stripped

    def need(self, beta: str) -> None:
        self.betas |= {beta}

    def set_params(self, **params: Any) -> None:
        self.params = {**self.params, **params}

    def is_blocked(self, reason: str) -> bool:
        """Notes an obstacle, if there is a reason."""
        if reason:
            self.obstacles.append(reason)
        return bool(reason)

    def can_use(self, feature: Feature) -> bool:
        """Notes an obstacle, if the model or the platform lacks the feature."""
        return not self.is_blocked(lacks(self.verdict, feature))

    # The result

    @property
    def changes_prefix(self) -> bool:
        if self.stays_on_thread:
            return False
        asked = self.verdict.request
        is_same = self.system is asked.system and self.tools is asked.tools
        return not is_same or self.history.finished().is_changed

    @property
    def is_changed(self) -> bool:
        return (
            self.changes_prefix
            or self.params is not self.verdict.request.params
            or self.reply_change is not None
            or self._betas_to_send() != self.verdict.exchange.betas
        )

    def request(self) -> Request:
        history = self.history.finished()
        messages: Sequence[Message] = history.sent if history.is_changed else self.messages
        positions = self._sendable_positions()
        if positions is not None:
            messages = tuple(history.sent[position] for position in positions)
        return Request(self.system, self.tools, messages, self.params)

    def exchange(self) -> Exchange:
        """What to send. It has no answer yet."""
        own = self.verdict.exchange.request
        if own.continues_thread and not self.changes_prefix:
            is_same = self.params is self.verdict.request.params
            return self.exchange_for(own if is_same else replace(own, params=self.params))
        request = self.request()
        if own.continues_thread:
            params = {key: value for key, value in request.params.items() if key != "thread"}
            request = replace(request, params=params)
        return self.exchange_for(request)

    def exchange_for(self, request: Request) -> Exchange:
        """A request from the same client, with the beta values that this draft needs."""
        exchange, sent_betas = self.verdict.exchange, self._betas_to_send()
        headers, in_body = exchange.headers, request.params.get("anthropic_beta")
        if sent_betas is not None and sent_betas != exchange.betas:
            headers = {**headers, BETA: ",".join(sorted(sent_betas))}
            if isinstance(in_body, list):
                kept = [beta for beta in in_body if beta not in self.unwanted_betas]
                added = sorted(sent_betas - (exchange.betas or frozenset()))
                request = replace(
                    request, params={**request.params, "anthropic_beta": kept + added}
                )
        return replace(
            exchange,
            request=request,
            headers=headers,
            betas=sent_betas,
            response=None,
            reread=None,
            wire=None,
        )

    def judged(self) -> Verdict:
        """The verdict on the draft as it stands."""
        # Messages compare by identity, so this is quick, and holds even after `start_over`.
        state = (
            self.history.finished().sent,
            self.system,
            self.tools,
            self.params,
            self._betas_to_send(),
        )
        if self._last_judged is None or self._last_judged[0] != state:
            self._last_judged = state, self._judge(self.exchange())
        return self._last_judged[1]

    def position_of(self, index: int) -> int:
        """Where one of the client's messages stands in `request`."""
        position = self.history.finished().position(index) + len(self.history.patch(index).before)
        sendable = self._sendable_positions()
        return position if sendable is None else sendable.index(position)

    def sent(self) -> Sent:
        history = self.history.finished()
        return Sent(
            self.verdict, self.request(), history, self.betas, self.memory, self.reply_change
        )

    def hazards(self) -> Iterator[str]:
        """Warnings about a request that was rewritten in the middle of a tool round."""
        index = self.newest_user
        if not index or not self.messages[index].answers:
            return
        calling = self.history.sent_for(index - 1, index)
        if self.messages[index - 1].thoughts and calling and not any(m.thoughts for m in calling):
            lead = "It strips the thinking of a tool round that is still open."
            if text_at(self.params.get("thinking"), "type") == "enabled":
                yield f"{lead} Manual thinking needs that block, so use adaptive thinking."
            else:
                yield f"{lead} The model has to work out again why it made the call."
        model, added = self.verdict.setting.model, self.history.patch(len(self.messages) - 1).after
        adds_text = any(each.role == "system" and "text" in each.kinds for each in added)
        if adds_text and model.doubts_system_messages:
            yield (
                f"A system message follows tool results, where {safe(model.name)} may take it for "
                "an injection and ignore it."
            )

    def _betas_to_send(self) -> frozenset[str] | None:
        """None where the capture does not show the client's own."""
        own = self.verdict.exchange.betas
        if own is None or not (self.betas or self.unwanted_betas):
            return own
        missing = {beta for beta in self.betas if beta in _EXACT_BETAS or betas.lacks(own, beta)}
        return (own | missing) - self.unwanted_betas

    def _sendable_positions(self) -> list[int] | None:
        """A model that takes no system messages gets none of a fix's. None where all can go."""
        history = self.history.finished()
        if not history.is_changed or not lacks(self.verdict, Feature.SYSTEM_MESSAGES):
            return None
        own = {message for _, message in self.verdict.system_messages}
        sent = enumerate(history.sent)
        return [at for at, message in sent if message.role != "system" or message in own]

    def _client_indices(self, positions: Iterable[int]) -> list[int]:
        """The client's message for each of these positions in `request`."""
        sendable = self._sendable_positions()
        if sendable is not None:
            positions = [sendable[position] for position in positions]
        return list(map(self.history.finished().index_at, positions))


def own_edits(step: Step) -> list[Edit]:
    """Leaving system messages out for a model that rejects them is no edit to be fixed."""
    if not step.edits or not step.base:
        return step.edits
    if not any(lacks(side, Feature.SYSTEM_MESSAGES) for side in (step.base, step.verdict)):
        return step.edits
    return [
        edit
        for edit in step.edits
        if any(step.earlier[index].role != "system" for index in edit.before)
        or any(step.messages[index].role != "system" for index in edit.after)
    ]


def borrowed_response(response: Response | None, change: BlockChange | None) -> Response | None:
    """A reply as if a rewritten request had got it. It has no status, since nothing was sent."""
    if response is None or response.reply is None:
        return None
    reply = response.reply
    if change:
        reply = with_blocks(reply, change(reply.blocks))
    headers = {key: value for key, value in response.headers.items() if key == ORGANIZATION}
    answer = response.body
    body = {key: answer[key] for key in _STILL_TRUE if key in answer}
    return Response(None, headers, body | {"content": reply.blocks}, reply, response.complete)


def _is_still_running(reply: Blocks) -> bool:
    answered = {text_at(block, "tool_use_id") for block in reply}
    for block in reply:
        if object_at(block, "caller").get("type", "direct") != "direct":
            return True
        if block.get("type") == "server_tool_use" and text_at(block, "id") not in answered:
            return True
    return False


def _without_blocks_of(messages: Sequence[Message]) -> BlockChange:
    unwanted: list[JsonObject] = [block for message in messages for block in message.blocks]
    return lambda blocks: [block for block in blocks if unmarked(block) not in unwanted]
