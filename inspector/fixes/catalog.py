"""Every fix that can be chosen by name."""

from difflib import get_close_matches

from inspector.base.errors import InputError
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library import (
    append_edits,
    compact_at_threshold,
    compact_on_demand,
    context_editing,
    declare_tools,
    drop_block,
    file_as_result,
    freeze_first_message,
    freeze_prompt,
    freeze_system,
    freeze_tools,
    inline_tools,
    keep_reminders,
    mend_settings,
    pair_tool_calls,
    replay_verbatim,
    scope_reminders,
    stable_media,
    strip_after_cut,
    strip_all,
    strip_failing,
    strip_from_gap,
    summary_only,
    tool_choice_none,
    trim_first,
)

# What `auto` may use, in the order it tries them. The history is settled before anything is
# appended to it, and none of these moves text into a role with more authority.
AUTOMATIC = (
    mend_settings.FIX,
    pair_tool_calls.FIX,
    replay_verbatim.FIX,
    keep_reminders.FIX,
    context_editing.FIX,
    trim_first.FIX,
    compact_on_demand.FIX,
    compact_at_threshold.FIX,
    freeze_first_message.FIX,
    append_edits.FIX,
    tool_choice_none.FIX,
    freeze_prompt.FIX,
    freeze_system.FIX,
    freeze_tools.FIX,
)
_BY_CHOICE = (
    declare_tools.FIX,
    inline_tools.FIX,
    scope_reminders.FIX,
    file_as_result.FIX,
    strip_after_cut.FIX,
    summary_only.FIX,
    strip_from_gap.FIX,
    stable_media.FIX,
)
FOR_ANY_CAUSE = (strip_failing.FIX, drop_block.FIX, strip_all.FIX)

FIXES = {fix.name: fix for fix in (*AUTOMATIC, *_BY_CHOICE, *FOR_ANY_CAUSE)}

# Nothing that a client does to a request helps with these.
_BEYOND_REWRITING = ("model_switch", "account_switch", "parameter_invalid")


def fix_named(name: str) -> Fix:
    if name in FIXES:
        return FIXES[name]
    close = get_close_matches(name, FIXES, 1)
    hint = f"Did you mean {close[0]}?" if close else f"Choose from: auto, {', '.join(FIXES)}"
    raise InputError(f"there is no fix called {name!r}. {hint}")


def fixes_for(finding: Finding) -> list[Fix]:
    """In order of preference, which decides between fixes that keep the same."""
    own = [fix for fix in FIXES.values() if finding.cause in fix.causes]
    if file_as_result.FIX in own and finding.looks_like:
        own.remove(file_as_result.FIX)
        if finding.looks_like == "memory file":
            own.insert(0, file_as_result.FIX)
    general = finding.is_break and finding.cause not in _BEYOND_REWRITING
    return [*own, *FOR_ANY_CAUSE] if general else own
