"""Fixes for tool results and media that are cut down after they were sent."""

from collections.abc import Iterable

from inspector.base.json import JsonObject, object_at, objects_in, text_at
from inspector.findings.edits import Edit
from inspector.findings.steps import Step
from inspector.fixes.draft import (
    Draft,
    Rewrite,
    lacks,
)
from inspector.fixes.fix import Fix, Snippets, context_edit_snippets
from inspector.protocol import betas
from inspector.protocol.models import Feature
from inspector.protocol.request import Message

_CLEARING_EDIT = "clear_tool_uses_20250919"


def add_context_edit(draft: Draft, kind: str) -> None:
    """A request for an on-demand summary may not carry any."""
    management = object_at(draft.params, "context_management")
    edits = objects_in(management.get("edits"))
    if not draft.params.get("compaction") and kind not in _types(edits):
        draft.set_params(context_management={**management, "edits": [*edits, {"type": kind}]})


def _types(edits: Iterable[JsonObject]) -> set[str]:
    return {text_at(edit, "type") for edit in edits}


def _context_editing(rewrite: Rewrite) -> None:
    trimming = {step.verdict.conversation for step in rewrite.steps if _clearings(step)}
    for draft in rewrite:
        if draft.verdict.conversation in trimming:
            for edit in reversed(_clearings(draft.step)):
                draft.undo(edit)
            if not rewrite.is_blocked(lacks(draft.verdict, Feature.CONTEXT_EDITING)):
                add_context_edit(draft, _CLEARING_EDIT)
                draft.need(betas.CONTEXT_EDITING)


def _clearings(step: Step) -> list[Edit]:
    """Where the client does by hand what the server would: it cuts results down, or out."""
    return [
        edit
        for edit in CONTEXT_EDITING.edits_in(step)
        if edit.kind == "cut"
        or (edit.is_trim and all(block.get("type") == "tool_result" for block in edit.gone))
    ]


CONTEXT_EDITING = Fix(
    name="context-editing",
    title="Let the server clear old results",
    summary="Send results unchanged. Context editing clears old ones, and that is never an edit.",
    apply=_context_editing,
    nothing_to_do="No request trims or removes a tool result, which is all that context editing "
    "clears.",
    caution="Results stay whole until the trigger is reached, and the cache restarts wherever "
    "the server then clears. It is no way to remove a secret.",
    relies_on=Feature.CONTEXT_EDITING,
    snippets=context_edit_snippets(
        "Send every call and result as it was first sent.", _CLEARING_EDIT, betas.CONTEXT_EDITING
    ),
)


def _trim_first(rewrite: Rewrite) -> None:
    trimmed: dict[tuple[int, int], Message] = {}
    for step in rewrite.steps:
        for edit, old, new in step.changes():
            if edit.is_trim:
                trimmed[step.verdict.conversation, old.digest] = new
    for draft in rewrite:
        for index in draft.fresh if trimmed else ():
            last = message = draft.messages[index]
            seen = set()
            while (key := (draft.verdict.conversation, last.digest)) in trimmed and key not in seen:
                seen.add(key)
                last = trimmed[key]
            if last.digest != message.digest:
                draft.update(index, instead=draft.pool.unmarked(last))


TRIM_FIRST = Fix(
    name="trim-first",
    title="Trim before the first send",
    summary="Cut a result or an image down before it is first sent, and never touch it again.",
    apply=_trim_first,
    nothing_to_do="No request trims a result or an image that an earlier one sent.",
    caution="The model never sees what was trimmed, so its replies might have been different.",
    snippets=Snippets(
        python="""\
result = {"type": "tool_result", "tool_use_id": call.id, "content": trim(output)}
messages.append({"role": "user", "content": [result]})  # final from here on""",
        typescript="""\
messages.push({
  role: "user", // final from here on
  content: [{ type: "tool_result", tool_use_id: call.id, content: trim(output) }],
});""",
    ),
)


STABLE_MEDIA = Fix(
    name="stable-media",
    title="Send media by file_id or base64",
    summary="Upload an image or a document once, or embed it, so that its bytes cannot change.",
    apply=lambda _: None,
    nothing_to_do="This is advice: a capture cannot show the bytes behind a URL.",
    snippets=Snippets(
        python="""\
file = client.beta.files.upload(file=path)  # once; store file.id
block = {"type": "image", "source": {"type": "file", "file_id": file.id}}""",
        typescript="""\
const file = await client.beta.files.upload({ file: stream }); // once; store file.id
const block = { type: "image", source: { type: "file", file_id: file.id } } as const;""",
    ),
)
