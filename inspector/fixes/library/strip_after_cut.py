"""Strips the thinking of the turns that outlive a cut."""

from inspector.fixes.fix import Fix
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.snippets import strip_snippets
from inspector.fixes.summaries import CUT_CAUSES, NO_CUT


def apply(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for cut in draft.step.cuts[:1]:
            for index in range(cut.after.start, len(draft.messages)):
                draft.strip(index)


FIX = Fix(
    name="strip-after-cut",
    title="Strip thinking after the cut",
    summary="Keep the cut, and send the turns that follow it without their thinking.",
    causes=CUT_CAUSES,
    apply=apply,
    nothing_to_do=f"{NO_CUT} Or no thinking follows the cut.",
    snippets=strip_snippets("Whenever turns are cut or summarised, from the cut on:", "cut"),
)
