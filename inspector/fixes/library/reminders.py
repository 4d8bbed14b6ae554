"""Fixes for reminders, notes and wrappers: text that is sent once and then left out."""

import re

from inspector.base.json import text_at
from inspector.findings.edits import Edit
from inspector.findings.looks import text_of
from inspector.findings.steps import Step
from inspector.fixes.draft import BlockChange, Blocks, Draft, Rewrite, lacks, text_block, texts
from inspector.fixes.fix import Fix, Snippets
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature

_NO_REMINDER = "No request removes a reminder that an earlier one sent."
_SCOPED = {"role": "system", "clear_at": "next_user_message"}
_IN_RESULT = "A reminder is in a tool result or quotes one, which no system message may hold."
_NOT_ITS_TURN = "A reminder stays for more than one turn, or has a user message to itself."
_PHRASE_WORDS = 5

_Phrase = tuple[str, ...]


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
            obstacle = lacks(step.base, Feature.SYSTEM_MESSAGES) or _obstacle(
                step, edit, in_results
            )
            if rewrite.is_blocked(obstacle):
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


def _obstacle(step: Step, edit: Edit, in_results: set[_Phrase]) -> str:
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
    if set(message.kinds) == {"text"} and not message.value.get("output_config"):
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
