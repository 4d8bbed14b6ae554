"""Takes a file that others can edit out of the prompt, and delivers it as a tool's result."""

import re
from collections.abc import Sequence

from inspector.base.jsonio import JsonObject, object_at, text_at
from inspector.base.sequences import shared_prefix
from inspector.fixes.content import Blocks, text_block
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.steps import Step
from inspector.prompt.preamble import Tool, Toolset

_READS = re.compile(r"read|view|open|memory|notes|(?<![a-z])cat(?![a-z])", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w./-]+\.(?:md|mdc|txt|rst)\b")
_POINTER = "The file's current text is in the latest tool result that reads it."

_Lines = list[tuple[int, str]]
"""Each line of some blocks, with the index of its block."""


def apply(rewrite: Rewrite) -> None:
    conversations: dict[int, list[Step]] = {}
    for step in rewrite.steps:
        conversations.setdefault(step.verdict.conversation, []).append(step)
    margins = {number: _margins(steps) for number, steps in conversations.items()}
    delivered: dict[int, str | None] = {}
    for draft in rewrite:
        known = delivered[draft.base.number] if draft.base and not draft.lost_notes else None
        found = margins[draft.verdict.conversation]
        if found and not rewrite.is_blocked(_obstacle(draft)):
            text = _take_out(draft, *found)
            if text != known and draft.takes_user_text:
                _deliver(draft, text, "system" if found[0] else "message")
                known = text
        delivered[draft.number] = known


def _margins(steps: Sequence[Step]) -> tuple[bool, int, int] | None:
    """Whether the file is in `system`, and how many lines stand ahead of it and after it."""
    systems = {step.verdict.request.system.digest: step.verdict.request.system for step in steps}
    edited = [(old, new) for step in steps for e, old, new in step.changes() if not e.after.start]
    in_system = len(systems) > 1
    holders = list(systems.values()) if in_system else [each for pair in edited for each in pair]
    versions = [[line for _, line in _lines(holder.blocks)] for holder in holders]
    if not versions:
        return None
    first = versions[0]
    head = min(shared_prefix(first, each) for each in versions)
    tail = min(shared_prefix(first[head:][::-1], each[head:][::-1]) for each in versions)
    # The unchanged lines of the same paragraph are part of the file.
    while head and first[head - 1].strip():
        head -= 1
    while tail and first[-tail].strip():
        tail -= 1
    return in_system, head, tail


def _lines(blocks: Blocks) -> _Lines:
    """A block's end counts as a blank line."""
    return [
        (index, line)
        for index, block in enumerate(blocks)
        for line in (*text_at(block, "text").split("\n"), "")
    ]


def _obstacle(draft: Draft) -> str:
    if text_at(draft.params.get("thinking"), "type") == "enabled":
        return "Manual thinking refuses a tool call that the client wrote."
    return "" if _reader(draft.tools) else "No declared tool reads files."


def _reader(tools: Toolset) -> Tool | None:
    usable = (t for t in tools.by_name.values() if not t.deferred and "input_schema" in t.value)
    return next((tool for tool in usable if _READS.search(tool.name)), None)


def _take_out(draft: Draft, in_system: bool, head: int, tail: int) -> str:
    blocks = draft.system.blocks if in_system else draft.messages[0].blocks
    lines = _lines(blocks)
    stop = len(lines) - tail
    rest = [*lines[:head], (lines[min(head, len(lines) - 1)][0] if lines else 0, _POINTER)]
    rest += lines[stop:]
    kept = []
    for index, block in enumerate(blocks or [text_block("")]):
        text = "\n".join(line for owner, line in rest if owner == index).strip()
        if block.get("type") != "text":
            kept.append(block)
        elif text:
            kept.append({**block, "text": text})
    if in_system:
        draft.system = draft.bench.system(kept)
    else:
        draft.update(0, instead=draft.bench.message({**draft.messages[0].value, "content": kept}))
    return "\n".join(line for _, line in lines[head:stop]).strip()


def _deliver(draft: Draft, text: str, source: str) -> None:
    reader, index = _reader(draft.tools), draft.newest_user
    assert reader and index is not None
    call_id = f"toolu_from_{source}_{draft.number}"
    call = {"type": "tool_use", "id": call_id, "name": reader.name, "input": _input(reader, text)}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": text or "(empty)"}
    turn = {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}
    draft.add_messages(index, *turn, note=True)


def _input(reader: Tool, text: str) -> JsonObject:
    named = _FILE_NAME.search(text[:1000])
    properties = object_at(reader.value, "input_schema", "properties")
    takes_text = [key for key, schema in properties.items() if text_at(schema, "type") == "string"]
    return dict.fromkeys(takes_text[:1], named[0] if named else "NOTES.md")


FIX = Fix(
    name="file-as-result",
    title="Deliver the file as a tool result",
    summary="Take the changing section out of the prompt. Append a call that reads it and the "
    "result, at the start and for each new version. Use this for text that others can edit.",
    causes=("system_rerendered", "first_message_rewritten"),
    apply=apply,
    nothing_to_do="Neither system nor the first message changes.",
    caution="The model takes a tool result as information, and not as your instruction.",
    repeats=True,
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
