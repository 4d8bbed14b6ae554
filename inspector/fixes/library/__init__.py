"""The fixes, a module for each family.

To add one, write a `Fix` in the module of its family and name it under a cause in
`findings/causes.toml`, which says what each is offered for.
"""

from functools import partial
from typing import Literal

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.text import closest
from inspector.findings.causes import causes, fix_names
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library import cuts, messages, prompt, thinking, tools, validity

FixOrAuto = Fix | Literal["auto"]

FAMILIES = (tools, prompt, messages, cuts, thinking, validity)
FIXES = {
    value.name: value
    for family in FAMILIES
    for value in vars(family).values()
    if isinstance(value, Fix)
}
FOR_ANY_CAUSE = (thinking.STRIP_FAILING, thinking.DROP_BLOCK, thinking.STRIP_ALL)

# `auto` may not take back what the user put into a reply.
REPLAY_UNLESS_EDITED = replace(
    thinking.REPLAY_VERBATIM, apply=partial(thinking.replay_verbatim, keep_new_text=True)
)
# What `auto` may use, in the order it tries them. The history is settled before anything is
# appended to it, and none of these moves text into a role with more authority.
AUTOMATIC = (
    *validity.MENDS,
    REPLAY_UNLESS_EDITED,
    messages.KEEP_REMINDERS,
    messages.CONTEXT_EDITING,
    messages.TRIM_FIRST,
    cuts.COMPACT_ON_DEMAND,
    cuts.COMPACT_AT_THRESHOLD,
    prompt.FREEZE_FIRST_MESSAGE,
    messages.APPEND_EDITS,
    tools.TOOL_CHOICE_NONE,
    prompt.FREEZE_PROMPT,
    prompt.FREEZE_SYSTEM,
    tools.FREEZE_TOOLS,
)


def fix_named(name: str) -> FixOrAuto:
    if name == "auto":
        return "auto"
    if name in FIXES:
        return FIXES[name]
    names = ["auto", *sorted(FIXES)]
    close = closest(name, names)
    hint = f"Did you mean {close}?" if close else f"Choose from: {', '.join(names)}"
    raise InputError(f"there is no fix called {name!r}. {hint}")


def fixes_for(finding: Finding) -> list[Fix]:
    """In order of preference, which decides between fixes that keep the same."""
    general = FOR_ANY_CAUSE if finding.is_break and causes()[finding.cause].stripping_helps else ()
    return list(dict.fromkeys([*map(FIXES.__getitem__, fix_names(finding)), *general]))
