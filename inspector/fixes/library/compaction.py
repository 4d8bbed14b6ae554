"""Fixes that let the server summarise a history which the client cuts or summarises itself.

Only a model can write a summary, so these are simulated with a stand-in.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from inspector.base.json import JsonObject, object_at, objects_in
from inspector.findings.edits import Edit
from inspector.findings.steps import Step
from inspector.fixes.blocks import (
    BlockChange,
    Blocks,
    new_message,
    text_block,
    texts,
    unmarked_message,
)
from inspector.fixes.draft import Draft, lacks
from inspector.fixes.fix import Fix, Hindsight, Snippets, StepFunction
from inspector.fixes.library.appending import append_updates
from inspector.fixes.library.messages import add_context_edit, context_edit_snippets
from inspector.protocol import betas
from inspector.protocol.exchange import Exchange, Place, Response
from inspector.protocol.models import Feature
from inspector.protocol.request import Message

THRESHOLD_EDIT = "compact_20260112"
NO_CUT = "No request cuts turns out of its history."

_STAND_IN = "[Stand-in from a what-if. The API would write this.]"
_SUMMARY_WOULD_MISS = "An old turn is changed in a way that a summary of it would miss."
_NOT_WHILE_COMPACTING = ("context_management", "stop_sequences", "tool_choice", "stream")
_HELD = "how many of the client's messages the last summary had seen"
_OWED = "the client's own summary is undone, and the server's is yet to come"


def _has_own_summary(cuts: Iterable[Edit]) -> bool:
    return any(cut.come for cut in cuts)


def _stand_in_summary(draft: Draft, stop: int) -> JsonObject:
    """It repeats what the user says in the client's messages up to `stop`, own summary and all."""
    in_cuts = {index for cut in draft.step.cuts for index in cut.after}
    said = [f"{_STAND_IN} A summary of the history before request {draft.captured.number}."]
    for index, message in enumerate(draft.messages[:stop]):
        if message.role == "user" or index in in_cuts:
            said += texts(message.blocks)
    return {"type": "compaction", "content": "\n\n".join(said)}


def _cuts_to_undo(draft: Draft, fix: Fix) -> list[Edit]:
    """First passes on what the client changed or added among messages that a summary replaces."""
    hidden = [edit for edit in draft.edits if _is_hidden_news(draft, edit)]
    cuts = [edit for edit in fix.edits_in(draft.step) if edit.kind == "cut"]
    changes_a_result = any("tool_use_id" in block for cut in cuts for block in cut.come)
    left = append_updates(draft, hidden)
    if not left and not changes_a_result:
        return cuts
    # The model must get the change, so the client's own history takes the summary's place.
    draft.obstacles.append(_SUMMARY_WOULD_MISS)
    draft.history.release(0)
    return []


def _is_hidden_news(draft: Draft, edit: Edit) -> bool:
    if edit.kind not in ("changed", "inserted") or not edit.come or edit.is_trim or edit.reminders:
        return False
    return draft.history.patch(edit.after.start).dropped


def _compact_on_demand(draft: Draft) -> None:
    cuts = _cuts_to_undo(draft, COMPACT_ON_DEMAND)
    if cuts and not draft.is_blocked(_obstacle(draft)):
        held = draft.memory.get(_HELD, 0)
        # A window slides on every turn. Compacting once per window's length keeps it as small.
        is_due = cuts[-1].before.stop > held or _has_own_summary(cuts)
        for cut in reversed(cuts):
            draft.undo(cut)
        if is_due:
            _compact(draft, _first_kept(draft, cuts[-1]))
            draft.memory[_HELD] = draft.step.reply_at
        else:
            draft.memory[_HELD] = held - sum(len(cut.before) for cut in cuts)
    if _HELD in draft.memory:
        draft.params = without_remaining_budget(_without_threshold(draft.params))


def _obstacle(draft: Draft) -> str:
    assert draft.base
    if draft.step.reply_at is None:
        return "The requests ahead of the cut are not all in the capture."
    feature = Feature.ON_DEMAND_COMPACTION
    return lacks(draft.base.verdict, feature) or lacks(draft.verdict, feature)


def _compact(draft: Draft, first_kept: int) -> None:
    """Adds the request for a summary, and puts its answer in the place of the old turns."""
    assert draft.base
    history, earlier = draft.history, draft.base.request
    summarised = history.sent_for(0, first_kept) + history.patch(first_kept).before
    signature = f"stand-in-{draft.captured.number}-{draft.verdict.digests[-1] % 2**32:08x}"
    block = _stand_in_summary(draft, first_kept) | {"signature": signature}
    summary = new_message("assistant", [block])
    if any(index < first_kept and m.blocks for index, m in draft.verdict.system_messages):
        draft.warnings.append("A system message that is summarised lapses, so send it again.")
    draft.need(betas.ON_DEMAND_COMPACTION)
    messages = tuple(map(unmarked_message, summarised))
    asking = replace(earlier, messages=messages, params=_compaction_params(earlier.params))
    draft.preceded_by.append(_answered(draft.exchange_for(asking), summary))
    draft.stand_ins.append("each compaction request's summary and its signature")
    history.drop(range(first_kept))
    history.update(first_kept, before=())
    history.update(0, before=(summary,))


def _answered(asking: Exchange, summary: Message) -> Exchange:
    body = {"type": "message", "role": "assistant", "stop_reason": "compaction"}
    response = Response(None, {}, {**body, "content": summary.blocks}, summary)
    place = Place(asking.place.file, f"{asking.place.position} (added)".strip())
    return replace(asking, place=place, response=response, endpoint="messages")


def _first_kept(draft: Draft, cut: Edit) -> int:
    """It cannot be a system message, or share a role or a tool round with what is summarised."""
    assert draft.step.reply_at is not None
    history, start = draft.history, cut.after.stop
    ahead = (history.sent_for(0, start) + history.patch(start).before)[-1]
    for index in range(start, draft.step.reply_at):
        message = draft.messages[index]
        if message.role not in ("system", ahead.role) and not (message.answers or ahead.calls):
            return index
        ahead = message
    return draft.step.reply_at


def _compaction_params(params: JsonObject) -> JsonObject:
    allowed = {key: value for key, value in params.items() if key not in _NOT_WHILE_COMPACTING}
    config = object_at(params, "output_config")
    if "format" in config:
        allowed["output_config"] = without_key(config, "format")
    return without_remaining_budget(allowed) | {"compaction": {"type": "summarize"}}


def without_key(value: JsonObject, key: str) -> JsonObject:
    return {name: item for name, item in value.items() if name != key}


def without_remaining_budget(params: JsonObject) -> JsonObject:
    """The API rejects it in a request that asks for a summary on demand, or holds one."""
    budget = object_at(params, "output_config", "task_budget")
    if "remaining" not in budget:
        return params
    config = {**params["output_config"], "task_budget": without_key(budget, "remaining")}
    return {**params, "output_config": config}


def _without_threshold(params: JsonObject) -> JsonObject:
    """The API rejects this strategy beside a summary that was made on demand."""
    management = object_at(params, "context_management")
    edits = objects_in(management.get("edits"))
    others = [edit for edit in edits if edit.get("type") != THRESHOLD_EDIT]
    if len(others) == len(edits):
        return params
    if not others:
        return without_key(params, "context_management")
    return {**params, "context_management": {**management, "edits": others}}


COMPACT_ON_DEMAND = Fix(
    name="compact-on-demand",
    title="Compact on demand",
    summary="Ask the API to summarise the old turns, and put its signed block in their place. "
    "The turns after it keep their thinking, also if the summary is made in the background.",
    step=_compact_on_demand,
    nothing_to_do=NO_CUT,
    caution="Each summary costs one more request.",
    needs_a_summary=True,
    relies_on=Feature.ON_DEMAND_COMPACTION,
    snippets=Snippets(
        python=f"""\
summary = client.beta.messages.create(
    **settings,  # model, max_tokens, system and tools, as ever
    betas=["{betas.ON_DEMAND_COMPACTION}"],
    compaction={{"type": "summarize"}},
    messages=messages[:cut],
)
# Summarising can fail with a 200. Then keep the history, and try again later.
if any(block.type == "compaction" and block.content for block in summary.content):
    messages[:cut] = [{{"role": "assistant", "content": summary.content}}]
    betas.append("{betas.ON_DEMAND_COMPACTION}")""",
        typescript=f"""\
const summary = await client.beta.messages.create({{
  ...settings, // model, max_tokens, system and tools, as ever
  betas: ["{betas.ON_DEMAND_COMPACTION}"],
  compaction: {{ type: "summarize" }},
  messages: messages.slice(0, cut),
}});
// Summarising can fail with a 200. Then keep the history, and try again later.
if (summary.content.some((block) => block.type === "compaction" && block.content)) {{
  messages.splice(0, cut, {{ role: "assistant", content: summary.content }});
  betas.push("{betas.ON_DEMAND_COMPACTION}");
}}""",
    ),
)


def _plan_threshold(steps: Sequence[Step]) -> StepFunction:
    """The strategy is set from a conversation's first request on, as real code would set it."""
    cutting = {step.verdict.conversation for step in steps if step.cuts}

    def take_step(draft: Draft) -> None:
        if draft.verdict.conversation in cutting:
            _compact_at_threshold(draft)

    return take_step


def _compact_at_threshold(draft: Draft) -> None:
    reply_at = draft.step.reply_at
    # The last reply opened with a summary, and this request is the first to send it back.
    add_summary = None
    if draft.base and draft.base.reply_change and reply_at is not None:
        add_summary = draft.base.reply_change
        draft.history.note(reply_at, THRESHOLD_EDIT)
    start = _drop_summarised(draft)
    cuts = _cuts_to_undo(draft, COMPACT_AT_THRESHOLD)
    if add_summary and THRESHOLD_EDIT not in draft.history.patch(start).notes:
        # That summary would hide a change. So it is left out, and the server writes another.
        add_summary = None
        draft.start_over()
        _drop_summarised(draft)
        cuts = _cuts_to_undo(draft, COMPACT_AT_THRESHOLD)
    is_able = draft.can_use(Feature.THRESHOLD_COMPACTION)
    for cut in reversed(cuts if is_able else ()):
        draft.undo(cut)
    if add_summary:
        draft.history.change(start, add_summary)
        draft.history.drop(range(start))
        draft.history.update(start, before=(), notes=(THRESHOLD_EDIT,))
        draft.memory.pop(_OWED, None)
    if not is_able:
        return
    add_context_edit(draft, THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION)
    if _has_own_summary(cuts):
        draft.memory[_OWED] = True
    # A window that slides on every turn is summarised once it has passed the last summary.
    is_due = _OWED in draft.memory or (cuts and THRESHOLD_EDIT not in draft.notes())
    if is_due and draft.verdict.turn and not draft.asks_for_summary:
        draft.reply_change = _opening_with(_stand_in_summary(draft, len(draft.messages)))
        draft.stand_ins.append("the summary that opens a reply where the client used to cut")


def _drop_summarised(draft: Draft) -> int:
    """Gives the index of the turn that the newest summary opens, or 0.

    The API ignores what precedes that turn, and without it the history stays bounded.
    """
    if not draft.step.edits and not (draft.base and draft.base.reply_change):
        return 0
    history = draft.history
    start = max((at for at, each in history.patches() if THRESHOLD_EDIT in each.notes), default=0)
    history.drop([at for at in range(start) if not history.patch(at).dropped])
    return start


def _opening_with(summary: JsonObject) -> BlockChange:
    return lambda blocks: [summary, *blocks]


COMPACT_AT_THRESHOLD = Fix(
    name="compact-at-threshold",
    title="Compact at a threshold",
    summary="Stop cutting, and let the server summarise the whole history when it passes a "
    "trigger. No thinking outlives such a summary.",
    step=Hindsight(_plan_threshold),
    nothing_to_do=NO_CUT,
    caution="The what-if compacts where the client cut. The server does so at its trigger, which "
    "is 50,000 tokens or more.",
    needs_a_summary=True,
    relies_on=Feature.THRESHOLD_COMPACTION,
    snippets=context_edit_snippets(
        "Never cut the history yourself.", THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION
    ),
)


def _summary_only(draft: Draft) -> None:
    cuts = _cuts_to_undo(draft, SUMMARY_ONLY)
    # A cut of turns that an earlier summary has replaced removes nothing.
    if not (_has_own_summary(cuts) or any(draft.sent_earlier(cut.before) for cut in cuts)):
        return
    newest = draft.newest_user
    if newest is None:
        draft.obstacles.append("A request that ends on an assistant turn cannot start afresh.")
        return
    heading = f"{_STAND_IN} A summary of the newest turns before request {draft.captured.number}."

    def without_results(blocks: Blocks) -> Blocks:
        return [text_block(heading), *(b for b in blocks if b.get("type") != "tool_result")]

    draft.history.drop(range(_first_turn_after(draft.messages, cuts[0]), newest))
    draft.history.change(newest, without_results)
    draft.stand_ins.append("the summary of the turns that used to be kept")


def _first_turn_after(messages: Sequence[Message], cut: Edit) -> int:
    """The client's own summary stays, but no system message may end what is left."""
    start = next((index for index in cut.after if messages[index].role != "user"), cut.after.stop)
    while start and messages[start - 1].role == "system":
        start -= 1
    return start


SUMMARY_ONLY = Fix(
    name="summary-only",
    title="Send the summary only",
    summary="Summarise the newest turns as well, and send none of them back.",
    step=_summary_only,
    nothing_to_do=NO_CUT,
    needs_a_summary=True,
    snippets=Snippets(
        python="""\
summary = summarise(messages)  # every turn, the newest included
messages = [{"role": "user", "content": summary}]""",
        typescript="""\
const summary = await summarise(messages); // every turn, the newest included
messages = [{ role: "user", content: summary }];""",
    ),
)
