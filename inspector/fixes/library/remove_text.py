"""Removes a secret or injected text, and all the thinking that may have taken it in."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import dumps, text_at
from inspector.base.secrets import mask_credentials
from inspector.base.text import counted, preview
from inspector.findings.steps import Step
from inspector.fixes.blocks import Blocks, text_block, without_thinking
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Hindsight, Snippets, StepFunction
from inspector.protocol.request import Message, Request, System, Toolset

REMOVED = "[removed]"
_EXPOSED = "the model has seen the text"
_LEAVES_THREAD = "The server holds a thread's history, so the requests must leave the thread."
_SHORTEST = 4
# Changing these would make the request invalid, or alter a signature.
_STRUCTURE = ("type", "role", "id", "tool_use_id", "signature", "media_type", "clear_at")
_NOT_TEXT = ("type", "role", "id", "tool_use_id", "signature", "data", "cache_control")
_MOST_PASSAGES = 200


class _Scrubber:
    def __init__(self, texts: list[str]) -> None:
        # The longest first, since one text may be part of another.
        self._spellings = {
            spelling: text
            for text in sorted(texts, key=len, reverse=True)
            for lines in (text, text.replace("\n", "\r\n"))
            # A tool's output is often JSON, in which the text is escaped once or twice.
            for escaped in _escapings(lines)
            for spelling in _escapings(escaped)
        }
        self.unseen = set(texts)
        self._holders: dict[Message, bool] = {}

    def holds(self, message: Message) -> bool:
        if message not in self._holders:
            self._holders[message] = self.value(message.blocks) != message.blocks
        return self._holders[message]

    def value(self, value: Any, is_data: bool = False) -> Any:
        if isinstance(value, str):
            for spelling, text in self._spellings.items():
                if spelling in value:
                    self.unseen.discard(text)
                    value = value.replace(spelling, REMOVED)
        elif isinstance(value, list):
            return [self.value(item, is_data) for item in value]
        elif isinstance(value, dict):
            if is_data:
                return {self.value(key): self.value(item, True) for key, item in value.items()}
            opaque = ("data",) if value.get("type") in ("base64", "redacted_thinking") else ()
            return {
                key: item if key in (*_STRUCTURE, *opaque) else self.value(item, key == "input")
                for key, item in value.items()
            }
        return value

    def blocks(self, blocks: Blocks) -> Blocks:
        """A summary cannot be edited, so one that holds the text goes whole."""
        pairs = [(block, self.value(block)) for block in without_thinking(blocks)]
        kept = [
            old if old == new else new
            for old, new in pairs
            if old == new or old.get("type") != "compaction"
        ]
        return kept or [text_block(REMOVED)]


def _escapings(text: str) -> tuple[str, ...]:
    return text, dumps(text)[1:-1].decode(), json.dumps(text)[1:-1]


def remove_text(*chosen: str) -> Fix:
    texts = [text.strip() for text in chosen]
    if any(len(text) < _SHORTEST or text in REMOVED for text in texts):
        raise InputError(f"the text to remove must have {_SHORTEST} characters or more of its own")

    def plan(steps: Sequence[Step]) -> StepFunction:
        return _Removal(texts, steps).take_step

    return Fix(
        name="remove-text",
        title="Remove a text everywhere",
        summary="Replace the text wherever it appears, and strip all thinking after its first "
        "appearance, which may repeat it or act on it.",
        step=Hindsight(plan),
        nothing_to_do="The text does not appear in any request or reply.",
        caution="Only exact copies are found. Revoke a secret that was sent.",
        snippets=_SNIPPETS,
        everywhere=True,
        is_an_edit=True,
    )


class _Removal:
    """Goes through the requests in order, and sums up what it found at the last one."""

    def __init__(self, texts: list[str], steps: Sequence[Step]) -> None:
        self._texts, self._scrubber = texts, _Scrubber(texts)
        whole = [step for step in steps if step.verdict.whole]
        self._last = whole[-1] if whole else None
        self._has_partial_requests = len(whole) < len(steps)
        self._was_found = False
        self._calls: dict[str, str] = {}
        """By id, the tool calls that came after the text."""

    def take_step(self, draft: Draft) -> None:
        if self._scrub(draft):
            draft.memory[_EXPOSED] = self._was_found = True
            draft.may_leave_thread = True
            if draft.verdict.exchange.request.continues_thread and draft.changes_prefix:
                draft.warnings.append(_LEAVES_THREAD)
        if draft.step is self._last and self._was_found:
            draft.warnings += self._summary()

    def _scrub(self, draft: Draft) -> bool:
        """Whether the model has seen the text in this request or its reply, or before."""
        scrubber, history = self._scrubber, draft.history
        holders = [index for index in history.fresh if scrubber.holds(draft.messages[index])]
        if self._scrub_preamble(draft):
            holders.append(0)
        if _EXPOSED in draft.memory:
            holders.append(draft.step.reply_at or 0)
        later = range(min(holders, default=len(draft.messages)), len(draft.messages))
        for index in later:
            message = draft.messages[index]
            if history.patch(index).changes:
                continue
            if message.thoughts or scrubber.holds(message):
                history.change(index, scrubber.blocks)
            self._note_calls(message)
        reply = draft.verdict.exchange.reply
        if reply is None or not (later or scrubber.holds(reply)):
            return bool(later)
        self._note_calls(reply)
        if reply.thoughts or scrubber.holds(reply):
            draft.reply_change = scrubber.blocks
        return True

    def _scrub_preamble(self, draft: Draft) -> bool:
        """Whether `system` or `tools` held the text."""
        scrubbed = self._scrubber.value
        params = scrubbed(draft.params)
        if params != draft.params:
            draft.params = params
        system, tools = scrubbed(draft.system.value), scrubbed(draft.tools.value)
        if (system, tools) == (draft.system.value, draft.tools.value):
            return False
        draft.system, draft.tools = System(system), Toolset(tools)
        return True

    def _note_calls(self, message: Message) -> None:
        for block in message.blocks:
            call_id = text_at(block, "id")
            if text_at(block, "type").endswith("tool_use") and call_id not in self._calls:
                arguments = dumps(self._scrubber.value(block.get("input"), True)).decode()
                self._calls[call_id] = preview(f"{text_at(block, 'name')} {arguments}", 80)

    def _summary(self) -> Iterator[str]:
        for number, text in enumerate(self._texts, 1):
            if text in self._scrubber.unseen:
                yield f"Text {number} of {len(self._texts)} was not found."
        if self._has_partial_requests:
            yield "A request that is not captured whole is left as it is, and may hold the text."
        yield f"{counted(len(self._calls), 'tool call')} came after it, and may have acted on it."
        for number, call in enumerate(self._calls.values(), 1):
            yield f"Call {number}: {call}"


_SNIPPETS = Snippets(
    python="""\
import json

# In the stored history, for good. Check system and tools for it too.
escaped = json.dumps(secret)[1:-1]
exposed = False
for message in messages:
    text = json.dumps(message["content"], default=lambda block: block.to_dict())
    if exposed := exposed or escaped in text:
        content = json.loads(text.replace(escaped, "[removed]"))
        if isinstance(content, list):
            content = [b for b in content if not b["type"].endswith("thinking")]
        message["content"] = content or "(no visible reply)\"""",
    typescript="""\
// In the stored history, for good. Check system and tools for it too.
const escaped = JSON.stringify(secret).slice(1, -1);
let exposed = false;
for (const message of messages) {
  const text = JSON.stringify(message.content);
  if (!(exposed ||= text.includes(escaped))) continue;
  message.content = JSON.parse(text.replaceAll(escaped, "[removed]"));
  if (!Array.isArray(message.content)) continue;
  const kept = message.content.filter((b) => !b.type.endsWith("thinking"));
  message.content = kept.length ? kept : "(no visible reply)";
}""",
)


# Finding the text to remove


class Passage(Struct, frozen=True):
    path: str
    text: str
    """As captured, so not safe to show."""
    shown: str
    """With its credentials masked, which `text` alone might not reveal as such."""


def passages(request: Request, containing: str = "") -> list[Passage]:
    """The lines that hold a text or, without one, whatever looks like a credential."""
    found: dict[str, Passage] = {}
    for path, text in _strings(request):
        for exact, shown in _lines(text, containing) if containing else _credentials(text):
            found.setdefault(exact, Passage(path, exact, shown))
            if len(found) == _MOST_PASSAGES:
                return list(found.values())
    return list(found.values())


def _lines(text: str, containing: str) -> Iterator[tuple[str, str]]:
    if containing.lower() in text.lower():
        masked = mask_credentials(text)
        for line in re.finditer(r"\S[^\n]*", text):
            if containing.lower() in line[0].lower():
                yield line[0].strip(), masked[line.start() : line.end()]


def _credentials(text: str) -> Iterator[tuple[str, str]]:
    masked = mask_credentials(text)
    for run in re.finditer(r"\*{4,}", masked) if masked != text else ():
        start, end = run.span()
        if text[start:end] != run[0]:
            yield text[start:end], masked[max(start - 24, 0) : end]


def _strings(request: Request) -> Iterator[tuple[str, str]]:
    yield from _within("system", request.system.value)
    for index, message in enumerate(request.messages):
        yield from _within(f"messages.{index}", message.blocks)


def _within(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _within(path, item)
    elif isinstance(value, dict):
        yield from _within(path, [item for key, item in value.items() if key not in _NOT_TEXT])
