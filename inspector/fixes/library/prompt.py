"""Fixes for a system prompt or a first message that is rendered again for each request."""

import re
from collections.abc import Sequence

from msgspec import Struct

from inspector.base.json import JsonObject, object_at, text_at
from inspector.base.sequences import shared_prefix
from inspector.findings.steps import Step
from inspector.fixes.draft import Blocks, Draft, text_block, texts, unmarked
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.fixes.library.tools import FREEZE_TOOLS, all_unchanged
from inspector.fixes.library.updates import (
    KEEPS_REMOVED_TEXT,
    append_updates,
    loses_text,
    update,
    whole_update,
)
from inspector.protocol.models import Feature
from inspector.protocol.request import Request, System, Tool, Toolset

_WAITS = "A change waits for the next user message where a request ends on an assistant turn."
_READS = re.compile(r"read|view|open|memory|notes|(?<![a-z])cat(?![a-z])", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w./-]+\.(?:md|mdc|txt|rst)\b")
_POINTER = "The file's current text is in the latest tool result that reads it."


def _freeze_system(rewrite: Rewrite) -> None:
    # By request: the frozen prompt, and the version that the model was last told of, if it knows.
    states: dict[int, tuple[System, System | None]] = {}
    for draft in rewrite:
        wanted = draft.verdict.request.system
        frozen, told = states[draft.base.number] if draft.base else (wanted, wanted)
        if draft.lost_notes:
            told = None if any(draft.notes()) else frozen
        differs = wanted.digest != frozen.digest
        is_news = told is None or told.digest != wanted.digest
        if (differs or is_news) and rewrite.can_use(draft, Feature.SYSTEM_MESSAGES):
            draft.system = frozen if differs else wanted
            if is_news and draft.newest_user is not None:
                _announce(draft, told, wanted)
                told = wanted
            elif is_news and not draft.asks_for_summary:
                rewrite.warn(_WAITS)
        states[draft.number] = frozen, told


def _announce(draft: Draft, told: System | None, wanted: System) -> None:
    now = texts(wanted.compared())
    if told is None:
        text = whole_update("the system prompt", "\n\n".join(now))
    else:
        text = update("the system prompt", texts(told.compared()), now)
    if text:
        draft.add_system_message([text_block(text)], note=wanted)


def _system_loses_text(step: Step) -> bool:
    old, new = (step.base or step.verdict).request.system, step.verdict.request.system
    return old.digest != new.digest and loses_text(old.compared(), new.compared())


FREEZE_SYSTEM = Fix(
    name="freeze-system",
    title="Append a system message",
    summary="Send system as it first was. When it changes, append a system message with the "
    "whole section that changed, and leave that in the history.",
    apply=_freeze_system,
    nothing_to_do="No conversation changes its system prompt.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_system_loses_text,
    relies_on=Feature.SYSTEM_MESSAGES,
    snippets=Snippets(
        python="""\
system = render_system()  # once, when the conversation starts

# Before each request, after the newest user message. Send the whole section, heading and all.
if (section := render_section()) != last_section:
    update = f"This section of the system prompt now reads, in full:\\n{section}"
    messages.append({"role": "system", "content": update})
    last_section = section""",
        typescript="""\
const system = renderSystem(); // once, when the conversation starts

// Before each request, after the newest user message. Send the whole section, heading and all.
const section = renderSection();
if (section !== lastSection) {
  const content = `This section of the system prompt now reads, in full:\\n${section}`;
  messages.push({ role: "system", content });
  lastSection = section;
}""",
    ),
)


def _prompt_loses_text(step: Step) -> bool:
    old, new = (step.base or step.verdict).request.tools, step.verdict.request.tools
    return not all_unchanged(old.by_name, new) or _system_loses_text(step)


FREEZE_PROMPT = Fix(
    name="freeze-prompt",
    title="Append both as system messages",
    summary="Send system and tools as they first were, and append each change as a system message.",
    apply=_freeze_system,
    followed_by=FREEZE_TOOLS,
    nothing_to_do="No conversation changes its system prompt or its tools.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_prompt_loses_text,
    relies_on=Feature.TOOL_CHANGES,
    snippets=Snippets(
        f"{FREEZE_SYSTEM.snippets.python}\n\n{FREEZE_TOOLS.snippets.python}",
        f"{FREEZE_SYSTEM.snippets.typescript}\n\n{FREEZE_TOOLS.snippets.typescript}",
    ),
)


def _freeze_first_message(rewrite: Rewrite) -> None:
    append_updates(rewrite, FREEZE_FIRST_MESSAGE.edits_in)


def _first_message_loses_text(step: Step) -> bool:
    first = ((old, new) for edit, old, new in step.changes() if edit.before.start == 0)
    return any(loses_text(old.blocks, new.blocks) for old, new in first)


FREEZE_FIRST_MESSAGE = Fix(
    name="freeze-first-message",
    title="Freeze the first message",
    summary="Build the first message once. Put each new value in the newest user message, "
    "after its tool results.",
    apply=_freeze_first_message,
    nothing_to_do="No conversation changes the text of its first message.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_first_message_loses_text,
    snippets=Snippets(
        python="""\
# messages[0] is built once, when the conversation starts.
content = [*tool_results]
if context != last_context:
    content.append({"type": "text", "text": f"Update: {context}"})
    last_context = context
messages.append({"role": "user", "content": content})""",
        typescript="""\
// messages[0] is built once, when the conversation starts.
const content: Anthropic.Beta.BetaContentBlockParam[] = [...toolResults];
if (context !== lastContext) {
  content.push({ type: "text", text: `Update: ${context}` });
  lastContext = context;
}
messages.push({ role: "user", content });""",
    ),
)


class _File(Struct, frozen=True):
    """A part of the prompt that keeps changing, and is better sent in tool results."""

    in_system: bool
    versions: dict[int, str]
    """Its text, by the digest of the `system` or the first message that holds it."""
    rest: Blocks
    """What is sent in the place of each of those."""


def _file_as_result(rewrite: Rewrite) -> None:
    conversations: dict[int, list[Step]] = {}
    for step in rewrite.steps:
        conversations.setdefault(step.verdict.conversation, []).append(step)
    # The prompt has to be the same throughout, so it is all of a conversation or none of it.
    files = {
        number: file
        for number, steps in conversations.items()
        if (file := _find_file(steps))
        and not any(rewrite.is_blocked(_cannot_read(step.verdict.request)) for step in steps)
    }
    delivered: dict[int, str] = {}
    for draft in rewrite:
        known = delivered[draft.base.number] if draft.base and not draft.lost_notes else ""
        if file := files.get(draft.verdict.conversation):
            text = _take_out(draft, file)
            if text is not None and text != known and draft.takes_user_text:
                _deliver_file(draft, text, "system" if file.in_system else "message")
                known = text
        delivered[draft.number] = known


def _find_file(steps: Sequence[Step]) -> _File | None:
    """The file is the paragraphs that differ between the versions of a prompt."""
    systems = (step.verdict.request.system for step in steps)
    holders = {system.digest: system.blocks for system in systems}
    in_system = len(holders) > 1
    if not in_system:
        holders = {
            message.digest: list(map(unmarked, message.blocks))
            for step in steps
            for edit, old, new in step.changes()
            if edit.after.start == 0
            and new.role == "user"
            and all(block.get("type") == "text" for block in (*edit.gone, *edit.come))
            for message in (old, new)
        }
    if not holders:
        return None
    lines = {digest: [line for _, line in _lines(blocks)] for digest, blocks in holders.items()}
    first = next(iter(lines.values()))
    head = min(shared_prefix(first, each) for each in lines.values())
    tail = min(shared_prefix(first[head:][::-1], each[head:][::-1]) for each in lines.values())
    while head and first[head - 1].strip():
        head -= 1
    while tail and first[-tail].strip():
        tail -= 1
    versions = {
        key: "\n".join(each[head : len(each) - tail]).strip() for key, each in lines.items()
    }
    return _File(in_system, versions, _without_file(next(iter(holders.values())), head, tail))


def _lines(blocks: Blocks) -> list[tuple[int, str]]:
    """Each with the index of its block. A block's end counts as a blank line."""
    return [
        (index, line)
        for index, block in enumerate(blocks)
        for line in (*text_at(block, "text").strip().split("\n"), "")
    ]


def _cannot_read(request: Request) -> str:
    if request.thinking_type == "enabled":
        return "Manual thinking refuses a tool call that the client wrote."
    return "" if _reader(request.tools) else "A request declares no tool that reads files."


def _reader(tools: Toolset) -> Tool | None:
    usable = (t for t in tools.by_name.values() if not t.deferred and "input_schema" in t.value)
    return next((tool for tool in usable if _READS.search(tool.name)), None)


def _without_file(blocks: Blocks, head: int, tail: int) -> Blocks:
    """Only so many lines of each end, and a pointer to the file."""
    lines = _lines(blocks)
    rest = lines[:head] + lines[len(lines) - tail :]
    kept = []
    for index, block in enumerate(blocks):
        if block.get("type") != "text":
            kept.append(block)
        elif text := "\n".join(line for owner, line in rest if owner == index).strip():
            kept.append({**block, "text": text})
    return [*kept, text_block(_POINTER)]


def _take_out(draft: Draft, file: _File) -> str | None:
    """The file's text. None where the first message has become another one, such as a summary."""
    if file.in_system:
        text = file.versions[draft.system.digest]
        draft.system = draft.pool.system(file.rest)
        return text
    for first in draft.messages[:1]:
        if first.digest in file.versions:
            draft.update(0, instead=draft.pool.message({**first.value, "content": file.rest}))
            return file.versions[first.digest]
    return None


def _deliver_file(draft: Draft, text: str, source: str) -> None:
    reader, index = _reader(draft.tools), draft.newest_user
    assert reader and index is not None
    call_id = f"toolu_from_{source}_{draft.captured.number}"
    call = {"type": "tool_use", "id": call_id, "name": reader.name, "input": _input(reader, text)}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": text or "(empty)"}
    turn = {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}
    draft.add_messages(index, *turn, note=True)


def _input(reader: Tool, text: str) -> JsonObject:
    named = _FILE_NAME.search(text[:1000])
    properties = object_at(reader.value, "input_schema", "properties")
    takes_text = [key for key, schema in properties.items() if text_at(schema, "type") == "string"]
    return dict.fromkeys(takes_text[:1], named[0] if named else "NOTES.md")


FILE_AS_RESULT = Fix(
    name="file-as-result",
    title="Deliver the file as a tool result",
    summary="Take the changing section out of the prompt. Append a call that reads it and the "
    "result, at the start and for each new version. Use this for text that others can edit.",
    apply=_file_as_result,
    nothing_to_do="Neither system nor the first message changes.",
    caution="The model takes a tool result as information, and not as your instruction.",
    repeats=True,
    is_special_case=True,
    snippets=Snippets(
        python="""\
if text != last_text:  # after the newest user message, with a new id each time
    call = {"type": "tool_use", "id": new_id(), "name": "read_file", "input": {"path": path}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
    messages.append({"role": "assistant", "content": [call]})
    messages.append({"role": "user", "content": [result]})""",
        typescript="""\
if (text !== lastText) { // after the newest user message, with a new id each time
  const id = newId();
  messages.push(
    { role: "assistant", content: [{ type: "tool_use", id, name: "read_file", input: { path } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: text }] },
  );
}""",
    ),
)
