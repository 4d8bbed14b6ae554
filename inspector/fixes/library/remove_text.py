"""Removes a secret or injected text, and all the thinking that may have taken it in."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import dumps, text_at
from inspector.base.secrets import mask_credentials
from inspector.base.text import counted, preview
from inspector.fixes.draft import Blocks, Draft, stripping, text_block
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.protocol.request import Message, Request

REMOVED = "[removed]"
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
        pairs = [(block, self.value(block)) for block in stripping()(blocks)]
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

    def apply(rewrite: Rewrite) -> None:
        scrubber = _Scrubber(texts)
        calls: dict[str, str] = {}
        exposed: set[int] = set()
        for draft in rewrite:
            if _scrub(draft, scrubber, calls, bool(draft.base and draft.base.number in exposed)):
                exposed.add(draft.number)
        if exposed:
            for number, text in enumerate(texts, 1):
                if text in scrubber.unseen:
                    rewrite.warn(f"Text {number} of {len(texts)} was not found.")
            if not all(step.verdict.whole for step in rewrite.steps):
                rewrite.warn("A request that is not captured whole is left as is, and may hold it.")
            _list_calls(rewrite, list(calls.values()))

    return Fix(
        name="remove-text",
        title="Remove a text everywhere",
        summary="Replace it wherever it appears, and strip all thinking after its first "
        "appearance, which may repeat it or act on it.",
        apply=apply,
        nothing_to_do="The text does not appear in any request or reply.",
        caution="Only exact copies are found. Revoke a secret that was sent.",
        snippets=_SNIPPETS,
        everywhere=True,
    )


def _scrub(draft: Draft, scrubber: _Scrubber, calls: dict[str, str], inherited: bool) -> bool:
    """Whether the model has seen the text, now or earlier in this conversation."""
    system, tools = scrubber.value(draft.system.value), scrubber.value(draft.tools.value)
    first = len(draft.messages)
    if (system, tools) != (draft.system.value, draft.tools.value):
        draft.system, draft.tools, first = draft.pool.system(system), draft.pool.tools(tools), 0
    if (params := scrubber.value(draft.params)) != draft.params:
        draft.params = params
    holders = [index for index in draft.fresh if scrubber.holds(draft.messages[index])]
    first = min([first, *holders])
    if inherited:
        first = min(first, draft.step.reply_at or 0)
    later = range(first, len(draft.messages))
    for index in later:
        if draft.patches[index]:
            continue
        if (message := draft.messages[index]).thoughts or scrubber.holds(message):
            draft.change(index, scrubber.blocks)
        _note_calls(message, scrubber, calls)
    reply = draft.verdict.exchange.reply
    exposed = bool(later) or bool(reply and scrubber.holds(reply))
    if exposed and reply:
        _note_calls(reply, scrubber, calls)
        if reply.thoughts or scrubber.holds(reply):
            draft.reply_change = scrubber.blocks
    return exposed


def _note_calls(message: Message, scrubber: _Scrubber, calls: dict[str, str]) -> None:
    for block in message.blocks:
        if text_at(block, "type").endswith("tool_use") and text_at(block, "id") not in calls:
            arguments = dumps(scrubber.value(block.get("input"), True)).decode()
            calls[text_at(block, "id")] = preview(f"{text_at(block, 'name')} {arguments}", 80)


def _list_calls(rewrite: Rewrite, calls: list[str]) -> None:
    rewrite.warn(f"{counted(len(calls), 'tool call')} came after it, and may have acted on it.")
    for number, call in enumerate(calls, 1):
        rewrite.warn(f"Call {number}: {call}")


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
