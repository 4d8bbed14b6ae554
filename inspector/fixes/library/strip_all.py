"""Sends no thinking back."""

from inspector.fixes.fix import Fix
from inspector.fixes.rewrite import Rewrite
from inspector.fixes.snippets import strip_snippets


def apply(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for index in draft.fresh:
            draft.strip(index)


FIX = Fix(
    name="strip-all",
    title="Strip all thinking",
    summary="Send no thinking block back, so that none can fail.",
    apply=apply,
    nothing_to_do="No request sends thinking back.",
    caution="The model never sees its earlier reasoning.",
    snippets=strip_snippets("Before every request:", "0"),
)
