"""One request as it is being rewritten.

A change to a message is a `Patch`, and later requests inherit it wherever they repeat that
message. So a fix says only what it does at the moment of an edit, and its cost follows new content.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.json import JsonObject, object_at, text_at
from inspector.base.sequences import shared_prefix
from inspector.base.text import safe
from inspector.diff.align import Hunk
from inspector.engine.verdict import Verdict
from inspector.findings.edits import Edit
from inspector.findings.steps import Step
from inspector.protocol import betas
from inspector.protocol.exchange import BETA, ORGANIZATION, Exchange, Response
from inspector.protocol.models import Feature, obstacle
from inspector.protocol.normal import THINKING_TYPES, normal_block
from inspector.protocol.pool import Pool
from inspector.protocol.request import Message, Request

Blocks = list[JsonObject]
BlockChange = Callable[[Blocks], Blocks]

# The API refuses a message with no content.
_NO_REPLY = "(no visible reply)"
# The rest of an answer, such as its usage and what it dropped, was about another request.
_STILL_TRUE = ("id", "type", "role", "model", "stop_reason", "stop_sequence")


def lacks(verdict: Verdict, feature: Feature) -> str:
    """Why a fix cannot rely on a feature in this request, or ""."""
    return obstacle(feature, verdict.setting.model, verdict.exchange)


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def texts(blocks: Iterable[JsonObject]) -> list[str]:
    return [text_at(block, "text") for block in blocks if block.get("type") == "text"]


def is_only_text(message: Message) -> bool:
    """A system message may also change the tools or the effort."""
    return set(message.kinds) == {"text"} and not message.value.get("output_config")


def stripping(signatures: Collection[str] | None = None) -> BlockChange:
    """Removes the thinking with these signatures, or all of it."""

    def stays(block: JsonObject) -> bool:
        if block.get("type") not in THINKING_TYPES:
            return True
        signature = text_at(block, "signature" if block["type"] == "thinking" else "data")
        return signatures is not None and signature not in signatures

    def strip(blocks: Blocks) -> Blocks:
        kept = list(filter(stays, blocks))
        if any(block.get("type") in THINKING_TYPES or normal_block(block) for block in kept):
            return kept
        return [*(block for block in kept if block.get("type") != "text"), text_block(_NO_REPLY)]

    return strip


def unmarked(value: JsonObject) -> JsonObject:
    """Without cache markers: a request may carry only four, and the client has placed its own."""
    plain = {key: item for key, item in value.items() if key != "cache_control"}
    if isinstance(content := plain.get("content"), list):
        plain["content"] = [unmarked(each) if isinstance(each, dict) else each for each in content]
    return plain


class Patch(Struct, frozen=True, eq=False):
    """What is sent where the client had one message."""

    before: tuple[Message, ...] = ()
    instead: Message | None = None
    dropped: bool = False
    moved: bool = False
    """It is dropped here, and what it says was appended."""
    changes: tuple[BlockChange, ...] = ()
    after: tuple[Message, ...] = ()
    note: Any = None
    """What a fix has told the model here, in that fix's own terms."""


class Draft:
    """`base` is the draft of the request whose history this one carries on."""

    def __init__(self, step: Step, base: "Draft | None", captured: Verdict, pool: Pool) -> None:
        self.step, self.base, self.pool = step, base, pool
        self.verdict = step.verdict
        self.captured = captured
        """The request before any fix, with its recorded answer."""
        self.number = step.verdict.number
        self.messages = step.messages
        """As the client sent them. Every index refers to these."""
        sent = step.verdict.request
        self.system, self.tools, self.params = sent.system, sent.tools, sent.params
        self.betas: frozenset[str] = base.betas if base else frozenset()
        """Those that the rewrite needs."""
        self.reply_change: BlockChange | None = None
        self.preceded_by: list[Exchange] = []
        """What corrected code would send first, with a stand-in for the answer."""
        self.lost_notes = False
        """Something that a fix told the model has since been cut or summarised away."""
        self.fresh: list[int] = []
        """The messages that `base` did not have in just this spelling."""
        self.patches: list[Patch | None] = []
        self._groups: list[tuple[Message, ...]] = []
        if base:
            self._inherit(base)
        for _ in range(len(self.patches), len(self.messages)):
            self._add(None)
        if base:
            self._check_notes(base)

    # Reading

    def request(self) -> Request:
        sent, messages = self.verdict.request, self.messages
        if any(self.patches):
            messages = self.rewritten(0, len(messages))
            if lacks(self.verdict, Feature.SYSTEM_MESSAGES):
                own = set(self.messages)
                messages = tuple(m for m in messages if m.role != "system" or m in own)
        request = Request(self.system, self.tools, messages, self.params)
        same = (request.system, request.tools, messages) == (sent.system, sent.tools, self.messages)
        return sent if same and self.params is sent.params else request

    @property
    def is_changed(self) -> bool:
        is_same = self.request() is self.verdict.request
        return not is_same or bool(self.reply_change or self._missing_betas())

    def as_sent(self, request: Request) -> Exchange:
        """`request` in the place of its own, with the beta values it needs and no answer."""
        exchange, missing = self.verdict.exchange, self._missing_betas()
        headers, sent = exchange.headers, exchange.betas
        # A thread's history is on the server and cannot be edited, so the whole of it is sent.
        params = {key: value for key, value in request.params.items() if key != "thread"}
        if missing and sent is not None:
            sent |= missing
            headers = {**headers, BETA: ",".join(sorted(sent))}
        if isinstance(in_body := params.get("anthropic_beta"), list):
            params["anthropic_beta"] = [*in_body, *sorted(b for b in missing if b not in in_body)]
        request = replace(request, params=params)
        exchange = replace(exchange, request=request, headers=headers, betas=sent)
        return replace(exchange, response=None, reread=None, wire=None)

    def response(self) -> Response | None:
        """The same reply, without a status: the API has not answered the rewritten request."""
        response = self.verdict.exchange.response
        if response is None or (reply := response.reply) is None:
            return None
        if self.reply_change:
            reply = self._changed(reply, self.reply_change)
        headers = {key: value for key, value in response.headers.items() if key == ORGANIZATION}
        body = {key: response.body[key] for key in _STILL_TRUE if key in response.body}
        return Response(None, headers, body | {"content": reply.blocks}, reply, response.complete)

    def _missing_betas(self) -> frozenset[str]:
        sent = self.verdict.exchange.betas
        if sent is None:
            return frozenset()
        # The two kinds of compaction differ only in their date.
        exact = (betas.ON_DEMAND_COMPACTION, betas.THRESHOLD_COMPACTION, betas.MCP_PINNING)
        return frozenset(b for b in self.betas - sent if b in exact or betas.lacks(sent, b))

    def rewritten(self, start: int, stop: int) -> tuple[Message, ...]:
        return tuple(chain.from_iterable(self._groups[start:stop]))

    def earlier(self, indices: range) -> tuple[Message, ...]:
        """What the rewritten `base` sent for these of its messages."""
        assert self.base
        return tuple(map(self.unmarked, self.base.rewritten(indices.start, indices.stop)))

    def unmarked(self, message: Message) -> Message:
        value = unmarked(message.value)
        return message if value == message.value else self.pool.message(value)

    def notes(self) -> Iterator[Any]:
        """Those that the model can still see, oldest first."""
        start = self.verdict.compared_from
        return (patch.note for patch in filter(None, self.patches[start:]) if patch.note)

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
        if not index:
            return index is not None
        blocks = self.messages[index - 1].blocks
        answered = {text_at(block, "tool_use_id") for block in blocks}
        return not any(
            object_at(block, "caller").get("type", "direct") != "direct"
            or (block.get("type") == "server_tool_use" and text_at(block, "id") not in answered)
            for block in blocks
        )

    def hazards(self) -> Iterator[str]:
        """Warnings about a request that was rewritten in the middle of a tool round."""
        index = self.newest_user
        if not index or not self.messages[index].answers:
            return
        calling = self.rewritten(index - 1, index)
        if self.messages[index - 1].thoughts and calling and not any(m.thoughts for m in calling):
            manual = text_at(self.params.get("thinking"), "type") == "enabled"
            yield "It strips the thinking of a tool round that is still open: " + (
                "manual thinking needs that turn to open with a block, so use adaptive thinking."
                if manual
                else "the model has to work out again why it made the call."
            )
        model, added = self.verdict.setting.model, self.patch(len(self.messages) - 1).after
        if model.doubts_system_messages and any(
            m.role == "system" and "text" in m.kinds for m in added
        ):
            yield (
                f"A system message follows tool results, where {safe(model.name)} may take it for "
                "an injection and ignore it."
            )

    # Writing

    def patch(self, index: int) -> Patch:
        return self.patches[index] or Patch()

    def put(self, index: int, patch: Patch | None) -> None:
        self.patches[index] = patch
        self._groups[index] = self._group(self.messages[index], patch)

    def update(self, index: int, **fields: Any) -> None:
        self.put(index, replace(self.patch(index), **fields))

    def change(self, index: int, change: BlockChange) -> None:
        self.update(index, changes=(*self.patch(index).changes, change))

    def drop(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.put(index, Patch(dropped=True))

    def strip(self, index: int, signatures: Collection[str] | None = None) -> None:
        if any(message.thoughts for message in self._groups[index]):
            self.change(index, stripping(signatures))

    def strip_slots(self, positions: Iterable[int]) -> None:
        """Strips these of `verdict.slots`, each with its whole run of adjacent thinking blocks."""
        by_message: dict[int, set[int]] = {}
        for slot in map(self.verdict.slots.__getitem__, positions):
            # An assumed block has no place in the request.
            if slot.index is not None:
                by_message.setdefault(slot.message, set()).add(slot.index)
        for index, chosen in by_message.items():
            thoughts = self.messages[index].thoughts
            runs = {each.run for each in thoughts if each.index in chosen}
            self.strip(index, {each.signature for each in thoughts if each.run in runs})

    def undo(self, edit: Edit) -> None:
        """Sends what `base` sent."""
        assert self.base
        if edit.kind == "changed":
            held = self.base.patch(edit.before.start)
            old = held.instead or self.unmarked(self.base.messages[edit.before.start])
            self.update(edit.after.start, instead=old)
            return
        self.drop(edit.after)
        index, earlier, reply_at = edit.after.start, self.earlier(edit.before), self.step.reply_at
        if reply_at is not None and reply_at in edit.after:
            # What was left of the old turns has been merged into the reply.
            left = [block for message in earlier for block in message.blocks]
            self.put(
                reply_at, Patch(changes=(lambda new: [b for b in new if unmarked(b) not in left],))
            )
        self.update(index, before=earlier + self.patch(index).before)

    def add_messages(self, index: int, *values: JsonObject, note: Any = None) -> None:
        added = tuple(map(self.pool.message, values))
        self.update(index, after=self.patch(index).after + added, note=note)

    def add_system_message(self, blocks: Blocks, note: Any) -> None:
        self.add_messages(len(self.messages) - 1, {"role": "system", "content": blocks}, note=note)

    def need(self, beta: str) -> None:
        self.betas |= {beta}

    def set_params(self, **params: Any) -> None:
        self.params = {**self.params, **params}

    # Inheriting

    def _inherit(self, base: "Draft") -> None:
        for hunk in self.step.hunks:
            if hunk.kind == "same":
                self._inherit_same(base, hunk)
            elif hunk.kind == "changed":
                for held in base.patches[hunk.before.start : hunk.before.stop]:
                    # The client has a new version, which an older one must not hide.
                    is_summary = self.messages[len(self.patches)].summary
                    self._add(replace(held, instead=None) if held and not is_summary else None)
            elif hunk.kind == "inserted":
                for _ in hunk.after:
                    self._add(None)

    def _inherit_same(self, base: "Draft", hunk: Hunk) -> None:
        old, new = hunk.before.start, hunk.after.start
        while new < hunk.after.stop:
            if base.messages[old] is self.messages[new]:
                count = shared_prefix(base.messages[old:], self.messages[new : hunk.after.stop])
                self.patches += base.patches[old : old + count]
                self._groups += base._groups[old : old + count]
            else:
                count = 1
                self._add(base.patches[old])
            old, new = old + count, new + count

    def _add(self, patch: Patch | None) -> None:
        index = len(self.patches)
        self.fresh.append(index)
        self.patches.append(patch)
        self._groups.append(self._group(self.messages[index], patch))

    def _check_notes(self, base: "Draft") -> None:
        for hunk in self.step.hunks:
            last = hunk.after.stop - 1
            if hunk.kind == "removed":
                gone = filter(None, base.patches[hunk.before.start : hunk.before.stop])
                self.lost_notes |= any(patch.note for patch in gone)
            elif hunk.after and self._is_stranded(last):
                self.update(last, after=(), note=None)
                self.lost_notes = True
        now, then = (each.verdict.setting.summary for each in (self, base))
        self.lost_notes |= now is not then and any(base.notes())

    def _is_stranded(self, index: int) -> bool:
        """A system message cannot stand just ahead of a user message."""
        neighbours = self.patch(index).after[-1:] + self.messages[index + 1 : index + 2]
        return [message.role for message in neighbours] == ["system", "user"]

    def _group(self, message: Message, patch: Patch | None) -> tuple[Message, ...]:
        if patch is None:
            return (message,)
        if patch.dropped:
            return patch.before + patch.after
        own = self._changed(patch.instead or message, *patch.changes)
        return (*patch.before, own, *patch.after)

    def _changed(self, message: Message, *changes: BlockChange) -> Message:
        blocks = sent = message.blocks
        for change in changes:
            blocks = change(blocks)
        return (
            message if blocks == sent else self.pool.message({**message.value, "content": blocks})
        )
