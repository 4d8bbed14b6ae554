"""Leaves a reminder in the history, where and as it was sent."""

from collections.abc import Iterator

from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.steps import Edit, Step
from inspector.fixes.trims import lost_a_reminder

REMINDER_CAUSES = ("reminder_stripped", "history_block_stripped", "system_blocks_stripped")
NO_REMINDER = "No request removes a reminder that an earlier one sent."


def apply(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for edit in reminder_edits(draft.step):
            draft.undo(edit)


def reminder_edits(step: Step) -> Iterator[Edit]:
    yield from (edit for edit, old, new in step.changes() if lost_a_reminder(old, new))
    for edit in step.edits:
        gone = map(step.earlier.__getitem__, edit.before)
        if edit.kind == "removed" and all(
            message.role == "system" or set(message.kinds) == {"text"} for message in gone
        ):
            yield edit


FIX = Fix(
    name="keep-reminders",
    title="Keep reminders in the history",
    summary="Store each reminder with the message it was sent in, and send it again from then on.",
    causes=REMINDER_CAUSES,
    apply=apply,
    nothing_to_do=NO_REMINDER,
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
