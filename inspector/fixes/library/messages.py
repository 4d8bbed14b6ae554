"""Fixes for old messages that are edited: their text, their reminders, results and media."""

import re

from inspector.base.json import object_at, objects_in, text_at
from inspector.findings.edits import Edit
from inspector.findings.looks import text_of
from inspector.findings.steps import Step
from inspector.fixes.draft import BlockChange, Blocks, Draft, is_only_text, lacks, text_block, texts
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.fixes.library.updates import KEEPS_REMOVED_TEXT, append_updates, loses_text
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature
from inspector.protocol.request import Message

_CLEARING_EDIT = "clear_tool_uses_20250919"
_NO_REMINDER = "No request removes a reminder that an earlier one sent."
_SCOPED = {"role": "system", "clear_at": "next_user_message"}
_IN_RESULT = "A reminder is in a tool result or quotes one, which no system message may hold."
_NOT_ITS_TURN = "A reminder stays for more than one turn, or has a user message to itself."
_PHRASE_WORDS = 5

_Phrase = tuple[str, ...]


def _append_edits(rewrite: Rewrite) -> None:
    append_updates(rewrite, APPEND_EDITS.edits_in)


def _message_loses_text(step: Step) -> bool:
    return any(loses_text(old.blocks, new.blocks) for _, old, new in step.changes())


APPEND_EDITS = Fix(
    name="append-edits",
    title="Append edits, keep the history",
    summary="Leave sent messages as they were. Add what is new or changed at the end, "
    "in the role that it had.",
    apply=_append_edits,
    nothing_to_do="No request edits the text of an old user or system message, or inserts one.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_message_loses_text,
    snippets=Snippets(
        python="""\
# Never assign to messages[i], or insert ahead of a reply. Append:
note = {"type": "text", "text": correction}
messages.append({"role": "user", "content": [*tool_results, note]})""",
        typescript="""\
// Never assign to messages[i], or insert ahead of a reply. Append:
const note = { type: "text", text: correction } as const;
messages.push({ role: "user", content: [...toolResults, note] });""",
    ),
)


# Reminders, notes and wrappers: text that is sent once and then left out


def _keep_reminders(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for edit in reversed(reminder_edits(draft.step)):
            draft.undo(edit)


def reminder_edits(step: Step) -> list[Edit]:
    """Undoing these takes nothing from the model."""
    return [
        edit
        for edit in KEEP_REMINDERS.edits_in(step)
        if edit.reminders or edit.cause in (Cause.REMINDER_STRIPPED, Cause.NOTE_MOVED)
    ]


KEEP_REMINDERS = Fix(
    name="keep-reminders",
    title="Keep reminders in the history",
    summary="Store each reminder or note with the message it was sent in, wrapper and all, and "
    "send it again from then on.",
    apply=_keep_reminders,
    nothing_to_do=_NO_REMINDER,
    caution="The model goes on seeing old reminders, unless they have clear_at.",
    snippets=Snippets(
        python="""\
# Store it, and do not add it to a copy that is made for sending.
content = [*tool_results, {"type": "text", "text": reminder}]
messages.append({"role": "user", "content": content})""",
        typescript="""\
// Store it, and do not add it to a copy that is made for sending.
messages.push({
  role: "user",
  content: [...toolResults, { type: "text", text: reminder }],
});""",
    ),
)


def _scope_reminders(rewrite: Rewrite) -> None:
    # By the request that sent them: the reminders that the next one takes out again.
    in_text: dict[int, list[str]] = {}
    in_messages: dict[int, set[int]] = {}
    handled: dict[int, list[Edit]] = {}
    in_results = _phrases_in_results(rewrite)
    for step in rewrite.steps:
        for edit in filter(lambda edit: edit.reminders, SCOPE_REMINDERS.edits_in(step)):
            assert step.base
            lacking = lacks(step.base, Feature.SYSTEM_MESSAGES)
            if rewrite.is_blocked(lacking or _cannot_scope(step, edit, in_results)):
                continue
            if edit.kind == "changed":
                in_text[step.base.number] = list(edit.reminders)
            else:
                in_messages.setdefault(step.base.number, set()).update(edit.before)
                handled.setdefault(step.verdict.number, []).append(edit)
    for draft in rewrite:
        for edit in handled.get(draft.number, ()):
            draft.undo(edit)
        for index in in_messages.get(draft.number, ()):
            _scope_message(draft, index)
        if reminders := in_text.get(draft.number):
            _move_text(draft, reminders)


def _cannot_scope(step: Step, edit: Edit, in_results: set[_Phrase]) -> str:
    later = step.earlier[edit.before.stop :]
    if any(message.role != "system" for message in later):
        return _NOT_ITS_TURN
    if edit.kind == "removed":
        gone = step.earlier[edit.before.start : edit.before.stop]
        return "" if all(message.role == "system" for message in gone) else _NOT_ITS_TURN
    if edit.kind != "changed":
        return _NOT_ITS_TURN
    quotes = any(not in_results.isdisjoint(_phrases(text)) for text in edit.reminders)
    return _IN_RESULT if quotes or any(block.get("type") != "text" for block in edit.gone) else ""


def _phrases_in_results(rewrite: Rewrite) -> set[_Phrase]:
    messages = set().union(*(step.messages for step in rewrite.steps))
    results = [b for each in messages for b in each.blocks if b.get("type") == "tool_result"]
    return {phrase for block in results for phrase in _phrases(text_of(block))}


def _phrases(text: str) -> list[_Phrase]:
    """Each run of a few words, tags aside, or the whole of a shorter text."""
    words = re.findall(r"\w+", re.sub(r"</?[\w-]+>", " ", text))
    runs = zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False)
    return list(runs) or [tuple(words)]


def _scope_message(draft: Draft, index: int) -> None:
    message = draft.messages[index]
    # Tool changes and effort cannot be scoped to a turn, so such a message simply stays.
    if is_only_text(message):
        content = list(map(text_block, texts(message.blocks)))
        if message.value.get("clear_at") != _SCOPED["clear_at"]:
            draft.update(index, instead=draft.pool.message(_SCOPED | {"content": content}))
        draft.need(betas.CLEAR_AT)


def _move_text(draft: Draft, reminders: list[str]) -> None:
    if (index := draft.newest_user) is not None:
        draft.change(index, _without(reminders))
        draft.add_messages(index, _SCOPED | {"content": list(map(text_block, reminders))})
        draft.need(betas.CLEAR_AT)


def _without(reminders: list[str]) -> BlockChange:
    def remove(blocks: Blocks) -> Blocks:
        kept = []
        for block in blocks:
            text = whole = text_at(block, "text")
            for reminder in reminders:
                text = text.replace(reminder.strip(), "")
            if text == whole:
                kept.append(block)
            elif text.strip():
                kept.append({**block, "text": text.strip()})
        return kept

    return remove


SCOPE_REMINDERS = Fix(
    name="scope-reminders",
    title="Send reminders as system messages",
    summary="Append each reminder as a system message with clear_at, and leave it in place. "
    "The API stops showing and billing it after its turn.",
    apply=_scope_reminders,
    nothing_to_do=_NO_REMINDER,
    caution="Text in a system message has the operator's authority. Use it only for reminders "
    "that your own code writes.",
    relies_on=Feature.SYSTEM_MESSAGES,
    snippets=Snippets(
        python=f"""\
# After the newest user message. Never remove it.
messages.append(
    {{"role": "system", "content": reminder, "clear_at": "next_user_message"}}
)
betas.append("{betas.CLEAR_AT}")""",
        typescript=f"""\
// After the newest user message. Never remove it.
messages.push({{ role: "system", content: reminder, clear_at: "next_user_message" }});
betas.push("{betas.CLEAR_AT}");""",
    ),
)


# Tool results and media that are cut down after they were sent


def add_context_edit(draft: Draft, kind: str, beta: str) -> None:
    """A request for an on-demand summary may not carry any."""
    draft.need(beta)
    management = object_at(draft.params, "context_management")
    edits = objects_in(management.get("edits"))
    if not draft.asks_for_summary and all(edit.get("type") != kind for edit in edits):
        draft.set_params(context_management={**management, "edits": [*edits, {"type": kind}]})


def context_edit_snippets(comment: str, kind: str, beta: str) -> Snippets:
    """A request with one more strategy of context management, beside any that it has."""
    return Snippets(
        python=f"""\
# {comment}
edits = request.get("context_management", {{}}).get("edits", [])
changes = {{
    "context_management": {{"edits": [*edits, {{"type": "{kind}"}}]}},
    "betas": [*request.get("betas", []), "{beta}"],
}}
reply = client.beta.messages.create(**(request | changes))
messages.append({{"role": "assistant", "content": reply.content}})""",
        typescript=f"""\
// {comment}
const edits = request.context_management?.edits ?? [];
const reply = await client.beta.messages.create({{
  ...request,
  context_management: {{ edits: [...edits, {{ type: "{kind}" }}] }},
  betas: [...(request.betas ?? []), "{beta}"],
}});
messages.push({{ role: "assistant", content: reply.content }});""",
    )


def _context_editing(rewrite: Rewrite) -> None:
    trimming = {step.verdict.conversation for step in rewrite.steps if _clearings(step)}
    for draft in rewrite:
        if draft.verdict.conversation in trimming:
            for edit in reversed(_clearings(draft.step)):
                draft.undo(edit)
            if rewrite.can_use(draft, Feature.CONTEXT_EDITING):
                add_context_edit(draft, _CLEARING_EDIT, betas.CONTEXT_EDITING)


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
                draft.update(index, instead=draft.unmarked(last))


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
