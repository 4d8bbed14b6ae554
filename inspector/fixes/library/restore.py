"""The step of `repair --strategy restore`: go back to the last request, and append what changed.

Unlike `keep-as-sent`, it loses nothing that is new. Unlike the safe step, it brings back whatever
the client has removed.
"""

from inspector.findings.edits import Edit
from inspector.fixes.blocks import sendable, unmarked_message, with_blocks
from inspector.fixes.draft import Draft
from inspector.fixes.library.appending import append_updates
from inspector.fixes.library.prompt import freeze_system
from inspector.fixes.library.reminders import keep_reminders, reminder_edits
from inspector.fixes.library.tools import freeze_tools
from inspector.protocol.request import Message


def restore(draft: Draft) -> None:
    if draft.is_handoff:
        return
    reminders = reminder_edits(draft.step)
    left = append_updates(draft, [edit for edit in draft.edits if edit not in reminders])
    freeze_system(draft)
    freeze_tools(draft)
    keep_reminders(draft)
    for edit in reversed(left):
        if not _corrects_a_result(edit):
            draft.undo(edit)
    _restore_thinking(draft)


def _corrects_a_result(edit: Edit) -> bool:
    """A correction cannot be appended in its own role, so it stays where the client put it."""
    has_a_result = any(block.get("type") == "tool_result" for block in edit.come)
    return has_a_result and not edit.is_trim and edit.shape.kind != "respelled"


def _restore_thinking(draft: Draft) -> None:
    """Each reply goes as the last request had it, and the newest as the API returned it."""
    step = draft.step
    earlier_forms: dict[int, Message] = {}
    for hunk in step.hunks:
        if hunk.kind == "same":
            old_messages = step.earlier[hunk.before.start : hunk.before.stop]
            earlier_forms.update(zip(hunk.after, old_messages, strict=True))
    if step.base and step.base.turn and step.reply_at is not None:
        earlier_forms[step.reply_at] = step.base.turn.message
    for index, earlier in earlier_forms.items():
        now = draft.messages[index]
        if now.calls == earlier.calls and _substance(now) != _substance(earlier):
            restored = with_blocks(earlier, sendable(earlier.blocks))
            draft.history.update(index, instead=unmarked_message(restored))


def _substance(message: Message) -> tuple[object, ...]:
    thinking = [(each.signature, each.text, each.lead) for each in message.thoughts]
    return message.digest, thinking, len({each.run for each in message.thoughts})
