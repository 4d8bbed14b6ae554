"""Turns any edit of an old user or system message into an addition at the end."""

from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.updates import append_updates
from inspector.fixes.wording import KEEPS_REMOVED_TEXT


def apply(rewrite: Rewrite) -> None:
    append_updates(rewrite, lambda *_: True)


FIX = Fix(
    name="append-edits",
    title="Append edits, keep the history",
    summary="Leave sent messages as they were. Add what is new or changed at the end, "
    "in the role that it had.",
    causes=(
        "message_rewritten",
        "block_inserted",
        "system_block_rerendered",
        "history_block_stripped",
        "messages_regrouped",
        "reserialized",
    ),
    apply=apply,
    nothing_to_do="No request edits the text of an old user or system message, or inserts one.",
    caution=KEEPS_REMOVED_TEXT,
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
