"""Fixes for a list of tools that changes.

The list stays as it was, and a system message tells the model of each change: `tool_addition`
offers a tool, and `tool_removal` withdraws one. A new tool needs a definition too. It can join the
list with `defer_loading`, where the prefix check ignores it, or stand inline in the message.
"""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.json import JsonObject
from inspector.findings.steps import Step
from inspector.fixes.blocks import new_message
from inspector.fixes.draft import Draft, lacks
from inspector.fixes.fix import Fix, Hindsight, Snippets, StepFunction
from inspector.fixes.tolerance import Tolerance, excerpt
from inspector.protocol import betas
from inspector.protocol.models import Feature
from inspector.protocol.normal import digest_of, normal_tool
from inspector.protocol.request import Tool, Toolset

_NO_TOOL_CHANGE = "No conversation changes its tools."
_WAITS = "A tool change waits for the next user message after a paused turn."


class _Said(Struct, frozen=True):
    """The note for one system message: what it did to each tool. None is a removal."""

    tools: dict[str, Tool | None]


class _FrozenTools(Struct, frozen=True):
    """What a conversation remembers of its tools."""

    declared: Toolset
    """The list that goes to the API."""
    offered: dict[str, Tool]
    """What the model can use, as far as it has been told."""
    mentioned: frozenset[str] = frozenset()
    """The tools that a message has named. From then on the prefix check compares them."""
    inlined: frozenset[str] = frozenset()


def freeze_tools(draft: Draft, *, prefer_inline: bool = False) -> None:
    """Where it cannot, the client's own list is sent, which fails every older block."""
    if draft.base is None:
        return
    wanted, earlier = draft.verdict.request.tools, draft.base.verdict.request.tools
    if draft.is_handoff:
        draft.release()
        return
    state: _FrozenTools = draft.memory.get(_FrozenTools) or _FrozenTools(earlier, earlier.by_name)
    if draft.history.lost_notes:
        state = _after_a_cut(draft, state)
    is_told = _are_alike(state.offered, wanted)
    if is_told and _FrozenTools not in draft.memory:
        return
    draft.memory[_FrozenTools] = state
    obstacle = lacks(draft.verdict, Feature.TOOL_CHANGES)
    if obstacle:
        if not _switch_off(draft, state.declared):
            draft.obstacles.append(obstacle)
        return
    if not is_told and not _tell_changes(draft, state, prefer_inline):
        draft.release()
        return
    declared = draft.memory[_FrozenTools].declared
    if not _are_alike(declared.by_name, wanted):
        draft.tools = declared


def _switch_off(draft: Draft, declared: Toolset) -> bool:
    """A request without tools gets the declared ones, and may not call them."""
    if draft.tools.by_name or not declared.by_name:
        return False
    tools = excerpt(tools=declared)
    if not draft.tolerance.allows(earlier=tools, asked=excerpt(), sent=tools):
        return False
    draft.tools = declared
    draft.set_params(tool_choice={"type": "none"})
    return True


def _are_alike(tools: dict[str, Tool], wanted: Toolset) -> bool:
    if tools is wanted.by_name:
        return True
    return tools.keys() == wanted.by_name.keys() and all(
        tool.digest == wanted.digest_of(name) for name, tool in tools.items()
    )


def _after_a_cut(draft: Draft, state: _FrozenTools) -> _FrozenTools:
    """Works out what the model knows from the messages that are left."""
    offered = {}
    for name, tool in state.declared.by_name.items():
        client_defers_it = name in state.offered and state.offered[name].deferred
        if not tool.deferred or client_defers_it:
            offered[name] = tool
    for note in draft.notes():
        for name, said in note.tools.items() if isinstance(note, _Said) else ():
            offered.pop(name, None)
            if said:
                offered[name] = said
    return replace(state, offered=offered)


def _tell_changes(draft: Draft, state: _FrozenTools, prefer_inline: bool) -> bool:
    """Appends the system message. False if that changes the meaning more than is tolerated."""
    wanted = draft.verdict.request.tools
    if not _tolerates_old_definitions(draft):
        return False
    if draft.newest_user is None:
        if draft.asks_for_summary:
            return True
        draft.warnings.append(_WAITS)
        return draft.tolerance is not Tolerance.NO_EFFECT
    changes = _Changes(draft, state, prefer_inline)
    for name in {**state.offered, **wanted.by_name}:
        changes.add(name, state.offered.get(name), wanted.by_name.get(name))
    if changes.blocks:
        draft.need(betas.INLINE_TOOLS if changes.inlined else betas.TOOL_CHANGES)
        draft.add_system_message(changes.blocks, _Said(changes.said))
    draft.memory[_FrozenTools] = _FrozenTools(
        declared=changes.declared(),
        offered=wanted.by_name,
        mentioned=state.mentioned.union(changes.said),
        inlined=frozenset(changes.inlined),
    )
    return True


def _tolerates_old_definitions(draft: Draft) -> bool:
    """A new definition does not take the old one out of the list that the model reads."""
    assert draft.base
    if draft.tolerance is not Tolerance.NO_EFFECT:
        return True
    earlier, wanted = draft.base.verdict.request.tools.by_name, draft.verdict.request.tools.by_name
    for name in earlier.keys() & wanted.keys():
        if _is_same_tool(earlier[name], wanted[name]):
            continue
        old, new = Toolset([_plain(earlier[name])]), Toolset([_plain(wanted[name])])
        addition = new_message("system", [{"type": "tool_addition", "tool": _inline(wanted[name])}])
        if not draft.tolerance.allows(
            earlier=excerpt(tools=old), asked=excerpt(tools=new), sent=excerpt(addition, tools=old)
        ):
            return False
    return True


class _Changes:
    """Collects the blocks of one system message, and the changes to the list that they need."""

    def __init__(self, draft: Draft, state: _FrozenTools, prefer_inline: bool) -> None:
        assert draft.base
        self.blocks: list[JsonObject] = []
        self.said: dict[str, Tool | None] = {}
        self.inlined = set(state.inlined)
        self._draft, self._declared = draft, state.declared
        self._referenced = draft.base.verdict.references | state.mentioned
        self._may_defer = not prefer_inline and _has_loaded_tool(state.declared)
        self._cannot_inline = lacks(draft.verdict, Feature.INLINE_TOOLS)
        self._redeclared: dict[str, Tool | None] = {}

    def add(self, name: str, old: Tool | None, new: Tool | None) -> None:
        """`old` is what the model was told, and `new` what the client now sends."""
        if old and new and not _is_news(old, new):
            return
        held = self._declared.by_name.get(name)
        is_uncompared = name not in self._referenced and (held is None or held.deferred)
        if is_uncompared and all(tool.deferred for tool in (old, new) if tool):
            self._redeclared[name] = new
        elif new is None:
            assert old
            self._say(name, None, {"type": "tool_removal", "tool": _reference(old)})
        elif held and name not in self.inlined and _is_same_tool(held, new):
            self._offer(new, _reference(new))
        elif is_uncompared and self._may_defer and not _is_mcp(new):
            self._redeclared[name] = _deferred(new)
            self._offer(new, _reference(new))
        elif self._draft.is_blocked(self._cannot_inline):
            self._redeclared[name] = new
        else:
            if _is_mcp(new):
                self._draft.need(betas.MCP_PINNING)
            self.inlined.add(name)
            self._offer(new, _inline(new))

    def declared(self) -> Toolset:
        if not self._redeclared:
            return self._declared
        tools = self._declared.by_name | self._redeclared
        return _toolset([tool for tool in tools.values() if tool])

    def _offer(self, tool: Tool, named: JsonObject) -> None:
        self._say(tool.name, tool, {"type": "tool_addition", "tool": named})

    def _say(self, name: str, tool: Tool | None, block: JsonObject) -> None:
        self.said[name] = tool
        self.blocks.append(block)


def _toolset(tools: Sequence[Tool]) -> Toolset:
    return Toolset([tool.value for tool in tools], [tool.digest for tool in tools])


def _is_news(old: Tool, new: Tool) -> bool:
    return not _is_same_tool(old, new) or (old.deferred and not new.deferred)


def _plain(tool: Tool) -> JsonObject:
    return {k: v for k, v in tool.value.items() if k not in ("defer_loading", "cache_control")}


def _deferred(tool: Tool) -> Tool:
    value = _plain(tool) | {"defer_loading": True}
    return replace(tool, value=value, digest=digest_of(normal_tool(value)), deferred=True)


def _is_same_tool(one: Tool, other: Tool) -> bool:
    """Whether two definitions are the same to the API, deferred or not."""
    if one.deferred == other.deferred:
        return one.digest == other.digest
    first, second = _plain(one), _plain(other)
    # Plain equality is the usual case, and is told much more quickly.
    return first == second or normal_tool(first) == normal_tool(second)


def _reference(tool: Tool) -> JsonObject:
    if _is_mcp(tool):
        return {"type": "mcp_toolset_reference", "server_name": tool.name}
    return {"type": "tool_reference", "name": tool.name}


def _inline(tool: Tool) -> JsonObject:
    return {"type": "tool_definition", "definition": _plain(tool)}


def _is_mcp(tool: Tool) -> bool:
    return tool.value.get("type") == "mcp_toolset"


def _has_loaded_tool(tools: Toolset) -> bool:
    """The API may reject a list in which every tool is deferred."""
    return any(not tool.deferred for tool in tools.by_name.values())


def _plan_declarations(steps: Sequence[Step]) -> StepFunction:
    late = _late_tools(steps)

    def take_step(draft: Draft) -> None:
        own = draft.verdict.request.tools
        added = late.get(draft.verdict.number)
        if added and not lacks(draft.verdict, Feature.TOOL_CHANGES):
            draft.tools = _toolset([*own.by_name.values(), *map(_deferred, added.values())])
            draft.memory[_FrozenTools] = _FrozenTools(draft.tools, own.by_name)
        else:
            freeze_tools(draft)

    return take_step


def _late_tools(steps: Sequence[Step]) -> dict[int, dict[str, Tool]]:
    """By the number of a conversation's first request, the tools that join it later."""
    opening_of: dict[int, Step] = {}
    late: dict[int, dict[str, Tool]] = {}
    for step in steps:
        opening = opening_of.get(step.base.number, step) if step.base else step
        opening_of[step.verdict.number] = opening
        first, tools = opening.verdict.request.tools, step.verdict.request.tools
        if tools.digest == first.digest or not _has_loaded_tool(first):
            continue
        for name, tool in tools.by_name.items():
            if name not in first.by_name and not _is_mcp(tool):
                late.setdefault(opening.verdict.number, {}).setdefault(name, tool)
    return late


_OFFER_BY_NAME = Snippets(
    python=f"""\
# Offer it at the end of the conversation, and leave this message in the history.
block = {{"type": "tool_addition", "tool": {{"type": "tool_reference", "name": tool["name"]}}}}
messages.append({{"role": "system", "content": [block]}})
betas.append("{betas.TOOL_CHANGES}")""",
    typescript=f"""\
// Offer it at the end of the conversation, and leave this message in the history.
const reference = {{ type: "tool_reference", name: definition.name }} as const;
messages.push({{ role: "system", content: [{{ type: "tool_addition", tool: reference }}] }});
betas.push("{betas.TOOL_CHANGES}");""",
)


def _deferring_snippets(comment: str) -> Snippets:
    return Snippets(
        python=f"""\
# {comment}
tools.append({{**tool, "defer_loading": True}})

{_OFFER_BY_NAME.python}""",
        typescript=f"""\
// {comment}
tools.push({{ ...definition, defer_loading: true }});

{_OFFER_BY_NAME.typescript}""",
    )


FREEZE_TOOLS = Fix(
    name="freeze-tools",
    title="Change tools by system message",
    summary="Leave the old entries in the list of tools, and announce each change in a system "
    "message at the end of the conversation. To add a tool, list it with defer_loading and name it "
    "in a tool_addition block. To withdraw one, name it in a tool_removal block. To change one, "
    "put its new definition in a tool_addition block.",
    step=freeze_tools,
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.TOOL_CHANGES,
    snippets=_deferring_snippets(
        "A deferred tool breaks nothing, since the model cannot see it yet."
    ),
)

DECLARE_TOOLS = Fix(
    name="declare-tools",
    title="Declare every tool up front",
    summary="List every tool from the first request on, and set defer_loading on those that come "
    "later. Offer and withdraw them with tool_addition and tool_removal.",
    step=Hindsight(_plan_declarations),
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.TOOL_CHANGES,
    snippets=_deferring_snippets(
        "Before the first request, for each tool that may be needed later:"
    ),
)

INLINE_TOOLS = Fix(
    name="inline-tools",
    title="Define new tools inline",
    summary="Keep sending the list of tools as it was, and put the definition of a new or changed "
    "tool in a tool_addition block.",
    step=partial(freeze_tools, prefer_inline=True),
    nothing_to_do=_NO_TOOL_CHANGE,
    relies_on=Feature.INLINE_TOOLS,
    snippets=Snippets(
        python=f"""\
# tools never changes. For a new or changed tool:
block = {{"type": "tool_addition", "tool": {{"type": "tool_definition", "definition": tool}}}}
messages.append({{"role": "system", "content": [block]}})
betas.append("{betas.INLINE_TOOLS}")""",
        typescript=f"""\
// tools never changes. For a new or changed tool:
const block = {{ type: "tool_addition", tool: {{ type: "tool_definition", definition }} }} as const;
messages.push({{ role: "system", content: [block] }});
betas.push("{betas.INLINE_TOOLS}");""",
    ),
)


def _tool_choice_none(draft: Draft) -> None:
    if draft.base and not draft.is_handoff:
        _switch_off(draft, draft.base.request.tools)


TOOL_CHOICE_NONE = Fix(
    name="tool-choice-none",
    title="Switch tools off with tool_choice",
    summary="Keep sending the tools. Where the model must not call any, set tool_choice to "
    '{"type": "none"}.',
    step=_tool_choice_none,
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
