"""Fixes for a history from which turns are cut or summarised."""

from collections.abc import Iterable

from msgspec.structs import replace

from inspector.base.json import JsonObject, object_at
from inspector.engine.verdict import Verdict
from inspector.findings.edits import Edit
from inspector.fixes.draft import BlockChange, Blocks, Draft, lacks, text_block, texts
from inspector.fixes.fix import Fix, Rewrite, Snippets, own_edits
from inspector.fixes.library.messages import add_context_edit, context_edit_snippets
from inspector.fixes.library.thinking import strip_snippets
from inspector.fixes.library.updates import Appender
from inspector.protocol import betas
from inspector.protocol.exchange import Exchange, Place, Response
from inspector.protocol.models import Feature
from inspector.protocol.request import Message

_STAND_IN = "[Stand-in from a what-if. The API would write this.]"
_NO_CUT = "No request cuts turns out of its history."
_SUMMARY_WOULD_MISS = "An old turn is changed in a way that a summary of it would miss."
_NOT_WHILE_COMPACTING = ("context_management", "stop_sequences", "tool_choice", "stream")
THRESHOLD_EDIT = "compact_20260112"


def _has_own_summary(cuts: Iterable[Edit]) -> bool:
    return any(cut.come for cut in cuts)


def _stand_in_summary(draft: Draft, stop: int) -> JsonObject:
    """It repeats what the user says in the client's messages up to `stop`, own summary and all."""
    in_cuts = {index for cut in draft.step.cuts for index in cut.after}
    said = texts(
        block
        for index, message in enumerate(draft.messages[:stop])
        if message.role == "user" or index in in_cuts
        for block in message.blocks
    )
    heading = f"{_STAND_IN} A summary of the history before request {draft.captured.number}."
    return {"type": "compaction", "content": "\n\n".join([heading, *said])}


def _cuts_to_undo(rewrite: Rewrite, draft: Draft, appender: Appender, fix: Fix) -> list[Edit]:
    """First passes on what the client changed or added among messages that a summary replaces."""
    hidden = [
        edit
        for edit in own_edits(draft.step)
        if edit.kind in ("changed", "inserted") and edit.come
        if draft.patch(edit.after.start).dropped and not (edit.is_trim or edit.reminders)
    ]
    cuts = [edit for edit in fix.edits_in(draft.step) if edit.kind == "cut"]
    changes_a_result = any("tool_use_id" in block for cut in cuts for block in cut.come)
    if appender.append(draft, hidden) and not changes_a_result:
        return cuts
    # The model must get the change, so the client's own history takes the summary's place.
    rewrite.decline(_SUMMARY_WOULD_MISS)
    for index in range(len(draft.messages)):
        draft.put(index, None)
    return []


def _compact_on_demand(rewrite: Rewrite) -> None:
    # By request: how many of the client's messages had been there at the last compaction.
    kept: dict[int, int] = {}
    appender = Appender(rewrite)
    for draft in rewrite:
        cuts, base = _cuts_to_undo(rewrite, draft, appender, COMPACT_ON_DEMAND), draft.base
        held = kept[base.number] if base else 0
        if cuts and base and not rewrite.is_blocked(_obstacle(draft, base)):
            due = cuts[-1].before.stop > held or _has_own_summary(cuts)
            held -= sum(len(cut.before) for cut in cuts)
            for cut in reversed(cuts):
                draft.undo(cut)
            # A window slides on every turn. Compacting once per window's length is as small.
            if due:
                _compact(rewrite, draft, base, _first_kept(draft, cuts[-1]))
                held = draft.step.reply_at or 0
        kept[draft.number] = held


def _obstacle(draft: Draft, base: Draft) -> str:
    if draft.step.reply_at is None:
        return "The requests ahead of the cut are not all in the capture."
    return lacks(base.verdict, Feature.ON_DEMAND_COMPACTION) or lacks(
        draft.verdict, Feature.ON_DEMAND_COMPACTION
    )


def _compact(rewrite: Rewrite, draft: Draft, base: Draft, first_kept: int) -> None:
    summarised = draft.rewritten(0, first_kept) + draft.patch(first_kept).before
    summarised = tuple(map(draft.unmarked, summarised))
    signature = f"stand-in-{len(rewrite.steps)}-{draft.captured.number}"
    block = _stand_in_summary(draft, first_kept) | {"signature": signature}
    if any(message.role == "system" and message.blocks for message in draft.messages[:first_kept]):
        rewrite.warn("A system message that is summarised lapses: send it again.")
    summary = draft.pool.message({"role": "assistant", "content": [block]})
    draft.need(betas.ON_DEMAND_COMPACTION)
    asking = replace(base.request(), messages=summarised, params=_compaction_params(base.params))
    draft.preceded_by.append(_answered(draft.as_sent(asking), summary))
    rewrite.stand_ins.append("each compaction request's summary and its signature")
    draft.drop(range(first_kept))
    draft.update(first_kept, before=())
    draft.update(0, before=(summary,))


def _answered(asking: Exchange, summary: Message) -> Exchange:
    body = {"type": "message", "role": "assistant", "stop_reason": "compaction"}
    response = Response(None, {}, {**body, "content": summary.blocks}, summary)
    place = Place(asking.place.file, f"{asking.place.position} (added)".strip())
    return replace(asking, place=place, response=response, endpoint="messages")


def _first_kept(draft: Draft, cut: Edit) -> int:
    """It cannot be a system message, or share a role or a tool round with what is summarised."""
    assert draft.step.reply_at is not None
    start = cut.after.stop
    ahead = (draft.rewritten(0, start) + draft.patch(start).before)[-1]
    for index in range(start, draft.step.reply_at):
        message = draft.messages[index]
        if message.role not in ("system", ahead.role) and not (message.answers or ahead.calls):
            return index
        ahead = message
    return draft.step.reply_at


def _compaction_params(params: JsonObject) -> JsonObject:
    allowed = {key: value for key, value in params.items() if key not in _NOT_WHILE_COMPACTING}
    if "format" in (config := object_at(params, "output_config")):
        allowed["output_config"] = {key: value for key, value in config.items() if key != "format"}
    return allowed | {"compaction": {"type": "summarize"}}


COMPACT_ON_DEMAND = Fix(
    name="compact-on-demand",
    title="Compact on demand",
    summary="Ask the API to summarise the old turns, and put its signed block in their place. "
    "The kept turns keep their thinking, also if the summary is made in the background.",
    apply=_compact_on_demand,
    nothing_to_do=_NO_CUT,
    caution="Each summary costs one more request. What stands ahead of the cut, such as the "
    "opening message, reaches the model only as summarised.",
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


def _compact_at_threshold(rewrite: Rewrite) -> None:
    cutting = {step.verdict.conversation for step in rewrite.steps if step.cuts}
    # The requests in which the client's own summary is undone, and the server's is yet to come.
    owing: set[int] = set()
    appender = Appender(rewrite)
    for draft in rewrite:
        base, reply_at, opening = draft.base, draft.step.reply_at, None
        if base and reply_at is not None and (opening := base.reply_change):
            draft.update(reply_at, note=THRESHOLD_EDIT)
        start = _drop_summarised(draft)
        cuts = _cuts_to_undo(rewrite, draft, appender, COMPACT_AT_THRESHOLD)
        if draft.verdict.conversation not in cutting:
            continue
        if opening and not draft.patch(start).note:
            opening = None  # The client's own history has taken the summary's place.
        is_able = rewrite.can_use(draft, Feature.THRESHOLD_COMPACTION)
        for cut in reversed(cuts if is_able else ()):
            draft.undo(cut)
        if opening:
            draft.change(start, opening)
            draft.drop(range(start))
            draft.update(start, before=(), note=THRESHOLD_EDIT)
        if not is_able:
            continue
        add_context_edit(draft, THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION)
        if _has_own_summary(cuts) or (base and base.number in owing and not opening):
            owing.add(draft.number)
        # A window that slides on every turn is summarised once it has passed the last summary.
        is_due = draft.number in owing or (cuts and THRESHOLD_EDIT not in draft.notes())
        if is_due and draft.verdict.turn and not draft.asks_for_summary:
            draft.reply_change = _opening_with(_stand_in_summary(draft, len(draft.messages)))
            rewrite.stand_ins.append("the summary that opens a reply where the client used to cut")


def _drop_summarised(draft: Draft) -> int:
    """Gives the index of the turn that the newest summary opens, or 0.

    The API ignores what precedes that turn, and without it the history stays bounded.
    """
    patches = enumerate(draft.patches)
    start = max((at for at, each in patches if each and each.note == THRESHOLD_EDIT), default=0)
    draft.drop(at for at in range(start) if not draft.patch(at).dropped)
    return start


def _opening_with(summary: JsonObject) -> BlockChange:
    return lambda blocks: [summary, *blocks]


COMPACT_AT_THRESHOLD = Fix(
    name="compact-at-threshold",
    title="Compact at a threshold",
    summary="Stop cutting. The server summarises the whole history when it passes a trigger.",
    apply=_compact_at_threshold,
    nothing_to_do=_NO_CUT,
    caution="No thinking outlives a summary. The what-if compacts where the client cut; "
    "the server does at its trigger, which is 50,000 tokens or more.",
    relies_on=Feature.THRESHOLD_COMPACTION,
    snippets=context_edit_snippets(
        "Never cut the history yourself.", THRESHOLD_EDIT, betas.THRESHOLD_COMPACTION
    ),
)


def _strip_after_cut(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for cut in draft.step.cuts[:1]:
            for index in range(cut.after.start, len(draft.messages)):
                draft.strip(index)


STRIP_AFTER_CUT = Fix(
    name="strip-after-cut",
    title="Strip thinking after the cut",
    summary="Keep the cut, and send the turns that follow it without their thinking. That ends "
    "the failures, and costs the model its reasoning in those turns at every cut.",
    apply=_strip_after_cut,
    nothing_to_do=f"{_NO_CUT} Or no thinking follows the cut.",
    snippets=strip_snippets("Whenever turns are cut or summarised, from the cut on:", "cut"),
)


def _summary_only(rewrite: Rewrite) -> None:
    appender = Appender(rewrite)
    for draft in rewrite:
        cuts = _cuts_to_undo(rewrite, draft, appender, SUMMARY_ONLY)
        # A cut of turns that an earlier summary has replaced removes nothing.
        if not (_has_own_summary(cuts) or any(draft.earlier(cut.before) for cut in cuts)):
            continue
        if draft.newest_user is None:
            rewrite.decline("A request that ends on an assistant turn cannot start afresh.")
            continue
        _summarise_tail(draft, cuts[0].after, draft.newest_user)
        rewrite.stand_ins.append("the summary of the turns that used to be kept")


def _summarise_tail(draft: Draft, cut: range, newest: int) -> None:
    start = next((i for i in cut if draft.messages[i].role != "user"), cut.stop)
    while start and draft.messages[start - 1].role == "system":
        start -= 1
    draft.drop(range(start, newest))
    heading = f"{_STAND_IN} A summary of the newest turns before request {draft.captured.number}."

    def without_results(blocks: Blocks) -> Blocks:
        return [text_block(heading), *(b for b in blocks if b.get("type") != "tool_result")]

    draft.change(newest, without_results)


SUMMARY_ONLY = Fix(
    name="summary-only",
    title="Send the summary only",
    summary="Summarise the newest turns as well, and send none of them back.",
    apply=_summary_only,
    nothing_to_do=_NO_CUT,
    caution="The newest turns, their results and system messages survive only as summarised.",
    snippets=Snippets(
        python="""\
summary = summarise(messages)  # every turn, the newest included
messages = [{"role": "user", "content": summary}]""",
        typescript="""\
const summary = await summarise(messages); // every turn, the newest included
messages = [{ role: "user", content: summary }];""",
    ),
)


# A cut that the user places, to see what would follow


def cut_points(verdict: Verdict) -> list[int]:
    """The assistant turns that can be the first one kept: any but the oldest."""
    messages = verdict.request.messages
    turns = [i for i, _ in verdict.turns if i and messages[i - 1].role != "assistant"]
    return turns[1:]


def cut(number: int, first_kept: int) -> Fix:
    """From request `number` on, only the opening and the messages from `first_kept` are sent."""

    def apply(rewrite: Rewrite) -> None:
        for draft in rewrite:
            if (
                draft.captured.number == number
                and not draft.asks_for_summary
                and first_kept in cut_points(draft.verdict)
            ):
                oldest = next(index for index, _ in draft.verdict.turns if index)
                draft.drop(range(oldest, first_kept))

    return Fix(
        name="cut",
        title=f"Cut ahead of messages.{first_kept} in request {number}",
        summary="Remove the turns between the opening message and this one, for good.",
        apply=apply,
        everywhere=True,
        nothing_to_do=f"Request {number} has no assistant turn at messages.{first_kept} with "
        "another one ahead of it.",
        snippets=Snippets(
            f"del messages[1:{first_kept}]", f"messages.splice(1, {max(first_kept - 1, 0)});"
        ),
    )
