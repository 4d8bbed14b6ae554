"""Switches tools off with `tool_choice`, which the check does not compare."""

from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.tool_changes import switch_off


def apply(rewrite: Rewrite) -> None:
    for draft in rewrite:
        if draft.base:
            switch_off(draft, draft.base.tools)


FIX = Fix(
    name="tool-choice-none",
    title="Switch tools off with tool_choice",
    summary="Where a request must not call tools, keep sending them and set tool_choice to none.",
    causes=("tool_set_changed",),
    apply=apply,
    nothing_to_do="No request leaves out all of its tools.",
    snippets=Snippets(
        python='client.messages.create(**request, tools=tools, tool_choice={"type": "none"})',
        typescript="""\
await client.messages.create({ ...request, tools, tool_choice: { type: "none" } });""",
    ),
)
