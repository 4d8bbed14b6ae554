"""The fix that the guard, `repair` and `Session` use when nobody has chosen one.

It tries the cures that only append, and keeps each one only if it has no effect on the meaning.
Whatever they cannot deliver goes as the client wrote it, and the thinking that then fails is
stripped. So text that the client removed never comes back, clocks and counters aside.
"""

from inspector.engine.verdict import Fate, Verdict
from inspector.findings.answers import rejected_by_answer
from inspector.findings.edits import Edit
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Snippets, StepFunction
from inspector.fixes.library.appending import append_updates
from inspector.fixes.library.cuts import STRIP_AFTER_CUT
from inspector.fixes.library.messages import APPEND_EDITS
from inspector.fixes.library.prompt import (
    FREEZE_FIRST_MESSAGE,
    FREEZE_PROMPT,
    FREEZE_SYSTEM,
    freeze_system,
)
from inspector.fixes.library.reminders import KEEP_REMINDERS, was_the_users_whole_turn
from inspector.fixes.library.replies import REPLAY_VERBATIM, replay_verbatim
from inspector.fixes.library.thinking import (
    STRIP_FAILING,
    STRIP_FROM_GAP,
    fewest_to_strip,
    strip_rejected_by_answer,
    strip_until_none,
)
from inspector.fixes.library.tools import FREEZE_TOOLS, freeze_tools
from inspector.fixes.rejected_blocks import NOT_FAILING, rejected
from inspector.fixes.tolerance import Tolerance

_IN_FORCE = "the names of the cures in force"

CURES = (
    APPEND_EDITS,
    FREEZE_FIRST_MESSAGE,
    REPLAY_VERBATIM,
    FREEZE_SYSTEM,
    FREEZE_TOOLS,
    FREEZE_PROMPT,
)
"""The fixes whose work this step does by itself, wherever they have no effect."""
STRIPS_LIKE_THE_GUARD = (STRIP_FAILING, STRIP_FROM_GAP, STRIP_AFTER_CUT)


def cures_in_force(draft: Draft) -> tuple[str, ...]:
    names: tuple[str, ...] = draft.memory.get(_IN_FORCE, ())
    return names


def _take_safe_step(draft: Draft) -> None:
    if not cures_in_force(draft) and not needs_help(draft):
        return
    if cure_safely(draft):
        cured = _stripped(draft)
        if not draft.history.newly_stripped and NOT_FAILING.count(cured.fates) + _unreadable(cured):
            return
        # A cure that keeps no more than stripping alone is not worth what it adds to a request.
        if _kept(cured) > _kept(send_as_written(draft)):
            draft.start_over()
            cure_safely(draft)
            _stripped(draft)
    else:
        send_as_written(draft)


def needs_help(draft: Draft) -> bool:
    """An old account is allowed its failing blocks, so stripping them would only lose them."""
    if rejected_by_answer(draft.captured):
        return True
    verdict = draft.judged()
    return verdict.outcome != "allowed" and bool(rejected(verdict))


def send_as_written(draft: Draft) -> Verdict:
    """Takes back every cure, and strips what then fails."""
    draft.start_over()
    if cures_in_force(draft):
        draft.release()
    return _stripped(draft)


def _stripped(draft: Draft) -> Verdict:
    strip_rejected_by_answer(draft)
    return strip_until_none(draft, fewest_to_strip)


def _kept(verdict: Verdict) -> int:
    return NOT_FAILING.count(verdict.fates)


def _unreadable(verdict: Verdict) -> int:
    """Such blocks count again when the conversation returns to a model that reads them."""
    return verdict.fates.count(Fate.UNREADABLE)


def cure_safely(draft: Draft) -> bool:
    """Applies every cure that has no effect. False if none is of any use here."""
    draft.tolerance = Tolerance.NO_EFFECT
    _using(draft, KEEP_REMINDERS, _keep_questions_in_place)
    _using(draft, APPEND_EDITS, _cure_messages)
    _using(draft, REPLAY_VERBATIM, replay_verbatim)
    _using(draft, FREEZE_SYSTEM, freeze_system)
    _using(draft, FREEZE_TOOLS, freeze_tools)
    return bool(cures_in_force(draft)) and not draft.was_released


def _using(draft: Draft, fix: Fix, take_step: StepFunction) -> None:
    """Takes a step, and notes the name of its fix if it changes the request."""
    before = draft.history.writes, draft.system, draft.tools
    take_step(draft)
    names = cures_in_force(draft)
    if before != (draft.history.writes, draft.system, draft.tools) and fix.name not in names:
        draft.memory[_IN_FORCE] = (*names, fix.name)


def _cure_messages(draft: Draft) -> None:
    if draft.base is None:
        return
    if draft.base.verdict.setting.summary is draft.verdict.setting.summary:
        _release_unexplained_changes(draft)
    else:
        # The model reads nothing ahead of a summary, so no update there is ever taken back.
        draft.history.release(0, draft.verdict.compared_from)
    moved = _moved_questions(draft)
    append_updates(draft, [edit for edit in draft.edits if edit not in moved])


def _release_unexplained_changes(draft: Draft) -> None:
    """Some changes are no edits, as after a rewind. Updates for those messages must go too."""
    explained = {edit.after.start for edit in draft.edits}
    for hunk in draft.step.hunks:
        start = hunk.after.start
        is_explained = not explained.isdisjoint([start, *hunk.after])
        if hunk.kind != "same" and start >= draft.verdict.compared_from and not is_explained:
            draft.history.release(start)
            return


def _moved_questions(draft: Draft) -> list[Edit]:
    """Some clients put the user's question last in every request, also after its tool round."""
    return [
        edit
        for edit in draft.edits
        if edit.kind == "removed"
        and was_the_users_whole_turn(draft, edit)
        and len(draft.moved_copies(edit)) == len(edit.before)
    ]


def _keep_questions_in_place(draft: Draft) -> None:
    for edit in _moved_questions(draft):
        draft.undo(edit)
        draft.history.drop(draft.moved_copies(edit))


_GUARD_COMMAND = "thinking-inspector guard -- YOUR_COMMAND"

SAFE = Fix(
    name="safe",
    title="Do what the guard does",
    summary="Append a change where that has no effect on what the model reads. Otherwise send it "
    "as written, and strip the thinking that fails.",
    step=_take_safe_step,
    nothing_to_do="No block fails the prefix check.",
    snippets=Snippets(
        python="""\
import anthropic
import inspector

client = anthropic.Anthropic(middleware=[inspector.Guard()])""",
        typescript=f"// Change no code. Start your program with: {_GUARD_COMMAND}",
    ),
)
