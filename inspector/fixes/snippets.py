"""Client code that several fixes share."""

from inspector.fixes.fix import Snippets


def strip_snippets(comment: str, start: str) -> Snippets:
    return Snippets(
        python=f"""\
# {comment}
THINKING = ("thinking", "redacted_thinking")
for message in messages[{start}:]:
    if message["role"] == "assistant" and isinstance(message["content"], list):
        kept = [b for b in message["content"] if b["type"] not in THINKING]
        message["content"] = kept or "(no visible reply)\"""",
        typescript=f"""\
// {comment}
for (const message of messages.slice({start})) {{
  if (message.role !== "assistant" || !Array.isArray(message.content)) continue;
  const kept = message.content.filter((b) => !b.type.endsWith("thinking"));
  message.content = kept.length ? kept : "(no visible reply)";
}}""",
    )


def system_message_snippets(comment: str, python: str, typescript: str, beta: str) -> Snippets:
    """A system message with one block, which needs a beta value."""
    return Snippets(
        python=f"""\
# {comment}
block = {python}
messages.append({{"role": "system", "content": [block]}})
betas.append("{beta}")""",
        typescript=f"""\
// {comment}
const block = {typescript} as const;
messages.push({{ role: "system", content: [block] }});
betas.push("{beta}");""",
    )
