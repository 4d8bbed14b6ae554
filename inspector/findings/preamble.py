"""Observes all that is outside the messages: `system`, `tools`, the model and the parameters."""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

from msgspec.structs import replace

from inspector.base.json import JsonObject, dumps, object_at
from inspector.base.sequences import shared_prefix
from inspector.base.text import listed, safe
from inspector.engine.verdict import Verdict
from inspector.findings.edits import Edit, regrouping
from inspector.findings.finding import (
    WHITESPACE_CHANGED,
    Observation,
    evidence_between,
    parameter_evidence,
)
from inspector.findings.looks import (
    is_another_prompt,
    is_regrouped,
    looks_like,
    names_another_role,
    text_of,
)
from inspector.protocol.causes import Cause
from inspector.protocol.normal import normal_tool
from inspector.protocol.request import Request, System, Toolset


def observe_preamble(then: Verdict, now: Verdict) -> Observation | None:
    old, new = then.request, now.request
    if old.system is new.system and old.tools is new.tools:
        return None
    referenced = then.references
    if then.turn:
        referenced |= then.turn.message.references
    system = _observe_system(old.system, new.system)
    tools = _observe_tools(old.tools, new.tools, referenced)
    seen = system or tools
    if seen is None:
        return None
    if system and tools:
        seen.cause, seen.recurs = Cause.SYSTEM_AND_TOOLS_CHANGED, False
        seen.headline = "the system prompt and the tools changed"
        seen.details.append(f"In tools: {tools.headline}.")
        seen.identity, seen.undoes = (seen.identity, tools.identity), (seen.undoes, tools.undoes)
        seen.edits += tools.edits
    if system and not system.pattern and _is_handoff(old, new):
        replaced = "and the tools were" if tools else "was"
        seen.headline = f"the system prompt {replaced} replaced, as in a handoff to another agent"
        seen.looks_like, seen.recurs, seen.pattern = "handoff", True, "handoff"
    # Both sides keep the same messages, which say what deferred tools were referenced.
    before = replace(new, system=old.system, tools=old.tools)
    seen.evidence = evidence_between(before, new, lambda entry: entry.effect == "compared")
    seen.against = then.number
    return seen


def _is_handoff(old: Request, new: Request) -> bool:
    """Any two of: mostly other words, another role, and some tools swapped for others."""
    before, after = text_of(old.system.compared()), text_of(new.system.compared())
    had, has = old.tools.by_name.keys(), new.tools.by_name.keys()
    other_tools, other_role = bool(had - has and has - had), names_another_role(before, after)
    if other_tools and other_role:
        return True
    return (other_tools or other_role) and is_another_prompt(before, after)


def _observe_system(old: System, new: System) -> Observation | None:
    if old.digest == new.digest:
        return None
    before, after = old.compared(), new.compared()
    look, frame = looks_like(text_of(before), text_of(after))
    gone = tuple(block for block in before if block not in after)
    come = tuple(block for block in after if block not in before)
    verb = "was added" if not before else "changed" if after else "was left out"
    headline = f"the system prompt {verb}"
    if is_regrouped(gone, come):
        look, headline = "block boundaries", f"in the system prompt, {regrouping(gone, come)}"
    cause = Cause.SYSTEM_RERENDERED
    edit = Edit(
        kind="system", cause=cause, headline=headline, gone=gone, come=come, looks_like=look
    )
    return Observation(
        cause=cause,
        path=_system_path(old, new),
        headline=headline,
        identity=(old.digest, new.digest),
        undoes=(new.digest, old.digest),
        looks_like=look,
        pattern=frame,
        recurs=look in ("clock", "summary"),
        edits=[edit],
    )


def _system_path(old: System, new: System) -> str:
    compared = [index for index, part in enumerate(new.parts) if part]
    same = shared_prefix(list(filter(None, old.parts)), list(filter(None, new.parts)))
    if isinstance(new.value, list) and compared:
        return f"system.{compared[same] if same < len(compared) else len(new.parts)}"
    return "system"


def _observe_tools(old: Toolset, new: Toolset, referenced: frozenset[str]) -> Observation | None:
    if old is new or old.matches(new, referenced):
        return None
    tools = (*old.by_name.values(), *new.by_name.values())
    compared = dict.fromkeys(t.name for t in tools if not t.deferred or t.name in referenced)
    differing = [name for name in compared if old.digest_of(name) != new.digest_of(name)]
    by_verb = {
        "added": [name for name in differing if name not in old.by_name],
        "removed": [name for name in differing if name not in new.by_name],
        "redefined": [name for name in differing if name in old.by_name and name in new.by_name],
    }
    phrases = [
        f"{'tools' if len(names) > 1 else 'tool'} {listed(names)} "
        f"{'were' if len(names) > 1 else 'was'} {verb}"
        for verb, names in by_verb.items()
        if names
    ]
    before, after = (
        tuple(side.digest_of(name) for name in sorted(differing)) for side in (old, new)
    )
    first = next((new.by_name[name].index for name in differing if name in new.by_name), None)
    seen = Observation(
        cause=Cause.TOOL_SET_CHANGED,
        path="tools" if first is None else f"tools.{first}",
        headline="; ".join(phrases) if new.by_name else "tools was left out",
        identity=(before, after),
        undoes=(after, before),
        pattern=tuple(map(bool, by_verb.values())),
    )
    if by_verb["redefined"] == differing:
        pair = [normal_tool(side.by_name[differing[0]].value) for side in (old, new)]
        old_text, new_text = (dumps(tool, sort=True, indent=True).decode() for tool in pair)
        if len(old_text) == len(new_text):
            seen.costly_details = partial(_reordered_lists, *pair)
        seen.cause, seen.pattern = Cause.TOOL_SCHEMA_CHANGED, tuple(differing)
        seen.looks_like = looks_like(old_text, new_text)[0]
        seen.recurs = seen.looks_like == "clock"
    gone, come = (
        tuple(side.by_name[name].value for name in differing if name in side.by_name)
        for side in (old, new)
    )
    seen.edits.append(
        Edit(kind="tools", cause=seen.cause, headline=seen.headline, gone=gone, come=come)
    )
    return seen


def _reordered_lists(old: JsonObject, new: JsonObject) -> list[str]:
    if sorted(dumps(old)) != sorted(dumps(new)):
        return []
    # Imported late: it takes as long as all the rest of a small check.
    from deepdiff import DeepDiff

    # It need not pair up the items that differ, which is slow.
    if DeepDiff(
        old, new, ignore_order=True, report_repetition=True, cutoff_intersection_for_pairs=0
    ):
        return []
    return ["Only the order inside a list differs, as when it is built from a set. Sort it."]


def observe_respelled_preamble(then: Verdict, now: Verdict) -> Observation | None:
    """For a `system` and `tools` that are the same to the API."""
    if then.request.tools is not now.request.tools and (order := _observe_tool_order(then, now)):
        return order
    old, new = then.request.system, now.request.system
    if old is new or _system_texts(old) == _system_texts(new):
        return None
    return Observation(
        cause=Cause.RESERIALIZED,
        path="system",
        headline=WHITESPACE_CHANGED,
        identity=(old, new),
        against=then.number,
        evidence=evidence_between(replace(now.request, system=old), now.request),
    )


def _system_texts(system: System) -> list[str]:
    return [text_of(block) for block in compress(system.blocks, system.parts)]


def _observe_tool_order(then: Verdict, now: Verdict) -> Observation | None:
    old, new = (
        [name for name, tool in each.request.tools.by_name.items() if not tool.deferred]
        for each in (then, now)
    )
    if old == new:
        return None
    return Observation(
        cause=Cause.TOOLS_REORDERED,
        path="tools",
        headline="the same tools came in another order",
        identity=(tuple(old), tuple(new)),
        against=then.number,
        evidence=evidence_between(replace(now.request, tools=then.request.tools), now.request),
    )


def observe_parameters(then: Verdict, now: Verdict) -> Iterator[Observation]:
    old, new = then.setting, now.setting
    if old.organization and new.organization and old.organization != new.organization:
        yield Observation(
            cause=Cause.ACCOUNT_SWITCH,
            path="headers.anthropic-organization-id",
            headline="another organization sent this request",
            identity=(old.organization, new.organization),
            against=then.number,
            recurs=True,
        )
    if old.model is not new.model and not _may_be_one_model(then, now):
        yield Observation(
            cause=Cause.MODEL_SWITCH,
            path="model",
            headline=f"the model changed from {safe(old.model.name)} to {safe(new.model.name)}",
            identity=(old.model, new.model),
            against=then.number,
            pattern=new.model,
            recurs=True,
            evidence=parameter_evidence(then.request, now.request, ["model"]),
        )
    elif then.request.params != now.request.params:
        before, after = _cached_parameters(then), _cached_parameters(now)
        if keys := [key for key in before if before[key] != after[key]]:
            yield Observation(
                cause=Cause.PARAMETER_CHANGED,
                path=keys[0],
                headline=f"{listed(keys)} changed",
                identity=(then.number, *keys),
                against=then.number,
                pattern=tuple(keys),
                evidence=parameter_evidence(then.request, now.request, keys),
            )


def _may_be_one_model(then: Verdict, now: Verdict) -> bool:
    """Both asked for it by one name, and only one answer says what that name stands for."""
    answered = then.exchange.reply is not None and now.exchange.reply is not None
    return then.request.model == now.request.model != "" and not answered


def _cached_parameters(verdict: Verdict) -> dict[str, Any]:
    """The parameters that the cache is keyed on, with their defaults spelled out."""
    params = verdict.request.params
    thinking = object_at(params, "thinking")
    model = verdict.setting.model
    always_on = "disabled" in model.refused_thinking
    mode = thinking.get("type") or ("adaptive" if always_on else None)
    return {
        "speed": params.get("speed") or "standard",
        "tool_choice": params.get("tool_choice") or {"type": "auto"},
        "thinking": (mode, thinking.get("budget_tokens")),
        "output_config": object_at(params, "output_config").get("effort") or model.default_effort,
    }
