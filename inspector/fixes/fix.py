"""What a fix is, which edits are its own, and the code that it offers."""

from collections.abc import Callable

from msgspec import Struct

from inspector.findings.causes import fix_names
from inspector.findings.edits import Edit
from inspector.findings.steps import Step
from inspector.fixes.draft import Rewrite, lacks
from inspector.protocol.models import Feature


class Snippets(Struct, frozen=True):
    """The change to make in client code. Never holds captured text."""

    python: str
    typescript: str


class Fix(Struct, frozen=True, eq=False, kw_only=True):
    name: str
    title: str
    summary: str
    apply: Callable[[Rewrite], None]
    snippets: Snippets
    nothing_to_do: str
    """Why it does not apply, where it finds nothing to change."""
    caution: str = ""
    """What it costs."""
    caution_for: Callable[[Step], bool] | None = None
    """The caution is left out where this holds for no step."""
    repeats: bool = False
    """Its own changes can bring more work to light, so it runs until there is none."""
    followed_by: "Fix | None" = None
    """A second pass, which is judged as part of this fix."""
    relies_on: Feature | None = None
    """Where the model or the platform lacks this, it is not named as a cure that was not tried."""
    is_special_case: bool = False
    """It fits few edits of its cause, so it is named only where it was seen to work."""
    everywhere: bool = False
    """It also changes conversations in which nothing is wrong."""

    def edits_in(self, step: Step) -> list[Edit]:
        """Those for which the table of causes names this fix."""
        return [edit for edit in own_edits(step) if self.name in fix_names(edit)]


def own_edits(step: Step) -> list[Edit]:
    """Leaving system messages out for a model that refuses them is what a client should do."""
    sides = filter(None, (step.base, step.verdict)) if step.edits else ()
    if not any(lacks(verdict, Feature.SYSTEM_MESSAGES) for verdict in sides):
        return step.edits
    return [
        edit
        for edit in step.edits
        if any(step.earlier[index].role != "system" for index in edit.before)
        or any(step.messages[index].role != "system" for index in edit.after)
    ]


def strip_snippets(comment: str, start: str) -> Snippets:
    return Snippets(
        python=f"""\
# {comment}
for message in messages[{start}:]:
    if message["role"] == "assistant" and not isinstance(message["content"], str):
        # dict() reads the SDK's objects as well as plain ones.
        kept = [b for b in message["content"] if not dict(b)["type"].endswith("thinking")]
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
