"""Keeps the first message as it was, and puts new values in the newest user message."""

from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.updates import append_updates
from inspector.fixes.wording import KEEPS_REMOVED_TEXT


def apply(rewrite: Rewrite) -> None:
    append_updates(rewrite, lambda _, edit: edit.kind == "changed" and edit.after.start == 0)


FIX = Fix(
    name="freeze-first-message",
    title="Freeze the first message",
    summary="Build the first message once. Put each new value in the newest user message, "
    "after its tool results.",
    causes=("first_message_rewritten",),
    apply=apply,
    nothing_to_do="No conversation changes the text of its first message.",
    caution=KEEPS_REMOVED_TEXT,
    snippets=Snippets(
        python="""\
# messages[0] is built once, when the conversation starts.
content = [*tool_results]
if context != last_context:
    content.append({"type": "text", "text": f"Update: {context}"})
messages.append({"role": "user", "content": content})""",
        typescript="""\
// messages[0] is built once, when the conversation starts.
const content: Anthropic.ContentBlockParam[] = [...toolResults];
if (context !== lastContext) {
  content.push({ type: "text", text: `Update: ${context}` });
}
messages.push({ role: "user", content });""",
    ),
)
