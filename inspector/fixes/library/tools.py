"""Fixes for a list of tools that changes."""

from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.json import JsonObject
from inspector.fixes.draft import Draft, lacks
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.protocol import betas
from inspector.protocol.models import Feature
from inspector.protocol.normal import digest_of, normal_tool
from inspector.protocol.request import Tool, Toolset

Manner = Literal["declared", "appended", "inline"]
"""How a new tool gets its definition: deferred from the start, deferred late, or in a message."""

_NO_TOOL_CHANGE = "No conversation changes its tools."


class _Said(Struct, frozen=True):
    """What one system message did to each tool. None is a removal."""

    tools: dict[str, Tool | None]


class _ToolState(Struct, frozen=True):
    declared: Toolset
    offered: dict[str, Tool]
    """What the model can use, as far as it has been told."""
    inlined: frozenset[str] = frozenset()
    up_to_date: Toolset | None = None
    """The client's list, once the model has been told all about it."""


def _freeze_tools(rewrite: Rewrite, manner: Manner) -> None:
    late = _late_tools(rewrite) if manner == "declared" else {}
    states: dict[int, _ToolState] = {}
    for draft in rewrite:
        wanted = draft.verdict.request.tools
        if draft.base is None:
            declared = _declare(draft, wanted, *late.get(draft.number, {}).values())
            state = _ToolState(declared, dict(wanted.by_name), up_to_date=wanted)
        else:
            state = states[draft.base.number]
        if draft.lost_notes:
            state = _recount(draft, state)
        if state.up_to_date is not wanted and not _alike(state.offered, wanted):
            if _switch_off(draft, state.declared):
                states[draft.number] = state
                continue
            if rewrite.can_use(draft, Feature.TOOL_CHANGES):
                state = _catch_up(rewrite, draft, state, manner)
        is_able = not lacks(draft.verdict, Feature.TOOL_CHANGES)
        if is_able and not _alike(state.declared.by_name, wanted):
            draft.tools = state.declared
        states[draft.number] = state


def _switch_off(draft: Draft, frozen: Toolset) -> bool:
    """A request without tools gets the frozen ones, and may not call them."""
    if draft.tools.by_name or not frozen.by_name:
        return False
    draft.tools = frozen
    draft.set_params(tool_choice={"type": "none"})
    return True


def _alike(tools: dict[str, Tool], wanted: Toolset) -> bool:
    return tools is wanted.by_name or (
        tools.keys() == wanted.by_name.keys() and all_unchanged(tools, wanted)
    )


def all_unchanged(tools: dict[str, Tool], later: Toolset) -> bool:
    """Whether `later` has each of these as it was. It may have others too."""
    return all(tool.digest == later.digest_of(name) for name, tool in tools.items())


def _late_tools(rewrite: Rewrite) -> dict[int, dict[str, Tool]]:
    """By opening request: the tools that its conversation gains."""
    roots: dict[int, int] = {}
    late: dict[int, dict[str, Tool]] = {}
    opening: dict[int, Toolset] = {}
    for step in rewrite.steps:
        number, tools = step.verdict.number, step.verdict.request.tools
        root = roots[number] = roots[step.base.number] if step.base else number
        first = opening.setdefault(root, tools)
        if tools.digest != first.digest and _has_anchor(first):
            for name, tool in tools.by_name.items():
                if name not in first.by_name and not _is_mcp(tool):
                    late.setdefault(root, {}).setdefault(name, tool)
    return late


def _recount(draft: Draft, state: _ToolState) -> _ToolState:
    """What the model knows from the messages that are left."""
    known = state.offered
    offered = {
        name: tool
        for name, tool in state.declared.by_name.items()
        if not tool.deferred or (name in known and known[name].deferred)
    }
    for name, tool in _said(draft):
        offered.pop(name, None)
        if tool:
            offered[name] = tool
    return replace(state, offered=offered, up_to_date=None)


def _said(draft: Draft) -> list[tuple[str, Tool | None]]:
    notes = (note for note in draft.notes() if isinstance(note, _Said))
    return [change for note in notes for change in note.tools.items()]


def _catch_up(rewrite: Rewrite, draft: Draft, state: _ToolState, manner: Manner) -> _ToolState:
    if draft.newest_user is None:
        if not draft.asks_for_summary:
            rewrite.warn("A tool change waits for the next user message after a paused turn.")
        return state
    wanted = draft.verdict.request.tools
    assert draft.base
    referenced = draft.base.verdict.references | state.inlined
    referenced |= {name for name, _ in _said(draft)}
    declared, inlined = state.declared, state.inlined
    said: dict[str, Tool | None] = {}
    blocks: list[JsonObject] = []
    for name in {**state.offered, **wanted.by_name}:
        old, new = state.offered.get(name), wanted.by_name.get(name)
        held = declared.by_name.get(name)
        if old and new and not _is_news(old, new):
            continue
        unseen = name not in referenced and (held is None or held.deferred)
        if unseen and all(tool.deferred for tool in (old, new) if tool):
            declared = _redeclare(draft, declared, name, new.value if new else None)
            continue
        if new is None:
            assert old
            blocks.append({"type": "tool_removal", "tool": _reference(old)})
        elif held and name not in inlined and _definition(held) == _definition(new):
            blocks.append({"type": "tool_addition", "tool": _reference(new)})
        elif unseen and manner != "inline" and _has_anchor(declared) and not _is_mcp(new):
            declared = _redeclare(draft, declared, name, _deferred(new))
            blocks.append({"type": "tool_addition", "tool": _reference(new)})
        elif rewrite.can_use(draft, Feature.INLINE_TOOLS):
            blocks.append(_inline(draft, new))
            inlined |= {name}
        else:
            declared = _redeclare(draft, declared, name, new.value)
            continue
        said[name] = new
    if blocks:
        draft.need(betas.INLINE_TOOLS if inlined else betas.TOOL_CHANGES)
        draft.add_system_message(blocks, note=_Said(said))
    return _ToolState(declared, dict(wanted.by_name), inlined, wanted)


def _is_news(old: Tool, new: Tool) -> bool:
    return _definition(old) != _definition(new) or (old.deferred and not new.deferred)


def _inline(draft: Draft, tool: Tool) -> JsonObject:
    if _is_mcp(tool):
        draft.need(betas.MCP_PINNING)
    defined = {"type": "tool_definition", "definition": _plain(tool)}
    return {"type": "tool_addition", "tool": defined}


def _declare(draft: Draft, tools: Toolset, *late: Tool) -> Toolset:
    if not late or lacks(draft.verdict, Feature.TOOL_CHANGES):
        return tools
    return draft.pool.tools([*(tools.value or ()), *map(_deferred, late)])


def _redeclare(draft: Draft, tools: Toolset, name: str, value: JsonObject | None) -> Toolset:
    values = {each: tool.value for each, tool in tools.by_name.items()} | {name: value or {}}
    return draft.pool.tools(list(filter(None, values.values())))


def _plain(tool: Tool) -> JsonObject:
    return {k: v for k, v in tool.value.items() if k not in ("defer_loading", "cache_control")}


def _deferred(tool: Tool) -> JsonObject:
    return _plain(tool) | {"defer_loading": True}


def _definition(tool: Tool) -> int:
    return digest_of(normal_tool(_plain(tool))) if tool.deferred else tool.digest


def _reference(tool: Tool) -> JsonObject:
    if _is_mcp(tool):
        return {"type": "mcp_toolset_reference", "server_name": tool.name}
    return {"type": "tool_reference", "name": tool.name}


def _is_mcp(tool: Tool) -> bool:
    return tool.value.get("type") == "mcp_toolset"


def _has_anchor(tools: Toolset) -> bool:
    """The API may refuse a list in which every tool is deferred."""
    return any(not tool.deferred for tool in tools.by_name.values())


def _addition_snippets(comment: str, python: str, typescript: str, beta: str) -> Snippets:
    return Snippets(
        python=f"""\
# {comment}
block = {{"type": "tool_addition", "tool": {python}}}
messages.append({{"role": "system", "content": [block]}})
betas.append("{beta}")""",
        typescript=f"""\
// {comment}
const block = {{ type: "tool_addition", tool: {typescript} }} as const;
messages.push({{ role: "system", content: [block] }});
betas.push("{beta}");""",
    )


def _reference_snippets(comment: str) -> Snippets:
    python = '{"type": "tool_reference", "name": name}'
    return _addition_snippets(
        comment, python, '{ type: "tool_reference", name }', betas.TOOL_CHANGES
    )


FREEZE_TOOLS = Fix(
    name="freeze-tools",
    title="Change tools by system message",
    summary="Leave tools as they were. Append a new one with defer_loading and offer it with "
    "tool_addition, withdraw one with tool_removal, and define a changed one inline.",
    apply=partial(_freeze_tools, manner="appended"),
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.TOOL_CHANGES,
    snippets=_reference_snippets("Append the tool to tools with defer_loading set, then offer it:"),
)

DECLARE_TOOLS = Fix(
    name="declare-tools",
    title="Declare every tool up front",
    summary="List every tool from the first request, the late ones with defer_loading. Offer and "
    "withdraw them with tool_addition and tool_removal.",
    apply=partial(_freeze_tools, manner="declared"),
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.TOOL_CHANGES,
    snippets=_reference_snippets(
        "tools never changes, and late ones have defer_loading set. To offer one:"
    ),
)

INLINE_TOOLS = Fix(
    name="inline-tools",
    title="Define new tools inline",
    summary="Leave tools as they were, and put the definition of a new or changed tool in a "
    "tool_addition block.",
    apply=partial(_freeze_tools, manner="inline"),
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.INLINE_TOOLS,
    snippets=_addition_snippets(
        "tools never changes. For a new or changed tool:",
        '{"type": "tool_definition", "definition": tool}',
        '{ type: "tool_definition", definition }',
        betas.INLINE_TOOLS,
    ),
)


def _tool_choice_none(rewrite: Rewrite) -> None:
    for draft in rewrite:
        if draft.base:
            _switch_off(draft, draft.base.tools)


TOOL_CHOICE_NONE = Fix(
    name="tool-choice-none",
    title="Switch tools off with tool_choice",
    summary="Where a request must not call tools, keep sending them and set tool_choice to none.",
    apply=_tool_choice_none,
    nothing_to_do="No request leaves out all of its tools.",
    is_special_case=True,
    snippets=Snippets(
        python="""\
changes = {"tools": tools, "tool_choice": {"type": "none"}}
reply = client.beta.messages.create(**(request | changes))""",
        typescript="""\
const reply = await client.beta.messages.create({
  ...request,
  tools,
  tool_choice: { type: "none" },
});""",
    ),
)
