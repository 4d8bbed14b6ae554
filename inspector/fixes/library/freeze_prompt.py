"""Freezes `system` and `tools` together, where either alone would save nothing."""

from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.library import freeze_system, freeze_tools

FIX = Fix(
    name="freeze-prompt",
    title="Freeze system and tools",
    summary="Send both as they first were, and append each change as a system message.",
    causes=("system_and_tools_changed",),
    apply=freeze_system.apply,
    followed_by=freeze_tools.FIX,
    nothing_to_do="No conversation changes its system prompt or its tools.",
    snippets=Snippets(
        f"{freeze_system.FIX.snippets.python}\n\n{freeze_tools.FIX.snippets.python}",
        f"{freeze_system.FIX.snippets.typescript}\n\n{freeze_tools.FIX.snippets.typescript}",
    ),
)
