"""Replaces the kept turns with a summary too, so that no old thinking comes back."""

from inspector.fixes.content import STAND_IN, Blocks, text_block
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.summaries import CUT_CAUSES, NO_CUT, written_by_client


def apply(rewrite: Rewrite) -> None:
    for draft in rewrite:
        cuts = draft.step.cuts
        # A cut of turns that an earlier summary has replaced removes nothing.
        if not (written_by_client(draft) or any(draft.earlier(cut.before) for cut in cuts)):
            continue
        if draft.newest_user is None:
            rewrite.is_blocked("A request that ends on an assistant turn cannot start afresh.")
            continue
        _summarise_tail(draft, draft.newest_user)
        rewrite.stand_ins["the summary of the turns that used to be kept"] = None


def _summarise_tail(draft: Draft, newest: int) -> None:
    cut = draft.step.cuts[0].after
    start = next((i for i in cut if draft.messages[i].role != "user"), cut.stop)
    while start and draft.messages[start - 1].role == "system":
        start -= 1
    draft.drop(range(start, newest))
    heading = f"{STAND_IN} A summary of the newest turns before request {draft.number}."

    def without_results(blocks: Blocks) -> Blocks:
        return [text_block(heading), *(b for b in blocks if b.get("type") != "tool_result")]

    draft.change(newest, without_results)


FIX = Fix(
    name="summary-only",
    title="Send the summary only",
    summary="Summarise the newest turns as well, and replay none of them.",
    causes=CUT_CAUSES,
    apply=apply,
    nothing_to_do=NO_CUT,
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
