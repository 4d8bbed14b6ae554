"""A request on its way to being repaired, judged after each change against the real ledger.

Its signatures are the real ones, so the past cannot be rewritten, and only this request changes.
"""

from collections.abc import Callable, Sequence
from itertools import compress, groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from inspector.engine.engine import Engine
from inspector.engine.verdict import REPLAYED, UNKNOWN, Block, Fate, Fates, Slot, Verdict
from inspector.findings.edits import Edit
from inspector.findings.steps import Step
from inspector.fixes.draft import Draft, Rewrite, texts
from inspector.fixes.fix import own_edits
from inspector.fixes.library.reminders import reminder_edits
from inspector.fixes.library.system import FREEZE_SYSTEM, append_updates
from inspector.fixes.library.thinking import REFUSED, refused_from, strip_slots
from inspector.fixes.library.tools import FREEZE_TOOLS
from inspector.fixes.library.validity import MENDS
from inspector.fixes.score import SURVIVING
from inspector.fixes.updates import only_adds
from inspector.protocol.request import Message

# The other unknown blocks have passed the prefix check, and at worst are dropped.
_MAY_BE_REFUSED = Fates(*(UNKNOWN.members - {Fate.UNLISTED_READER, Fate.OTHER_ACCOUNT}))


class Candidate(Struct, frozen=True):
    engine: Engine
    verdict: Verdict
    betas: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()

    @property
    def sent(self) -> int:
        return sum(len(message.thoughts) for message in self.verdict.request.messages)

    @property
    def kept(self) -> int:
        return SURVIVING.count(self.verdict.fates)

    @property
    def signatures(self) -> list[str]:
        """Of each slot, as sent. Empty for a block that was left out."""
        thoughts = map(self.verdict.thought, self.verdict.slots)
        return [thought.signature if thought else "" for thought in thoughts]

    def after(self, rewrite: Rewrite) -> "Candidate":
        """The last request of a finished rewrite, or this candidate if that is no different."""
        draft = rewrite.draft(rewrite.steps[-1])
        if not draft.is_changed:
            return self
        verdict = self.engine.preview(replace(draft.as_sent(draft.request()), endpoint="messages"))
        warnings = (*self.warnings, *rewrite.warnings, *draft.hazards())
        return Candidate(self.engine, verdict, self.betas | draft.betas, warnings)

    def rewritten(self, apply: Callable[[Rewrite], None]) -> "Candidate":
        rewrite = Rewrite([Step(self.verdict)], [self.verdict])
        apply(rewrite)
        return self.after(rewrite)

    def without(self, positions: set[int]) -> "Candidate":
        if sent := {at for at in positions if self.verdict.fates[at] in REPLAYED}:
            return self.rewritten(lambda rewrite: strip_slots(next(iter(rewrite)), sent))
        return self

    def mended(self) -> "Candidate":
        """Well formed, as far as it is plain how."""
        candidate = self
        while faults := candidate.verdict.faults:
            for fix in MENDS:
                candidate = candidate.rewritten(fix.apply)
            if candidate.verdict.faults == faults:
                break
        return candidate

    def stripped(self, *, certain: bool) -> "Candidate":
        """With the most thinking that it can carry. If `certain`, none that might be refused."""
        start = self.without(unvouched(self.verdict)) if certain else self
        choices = [start]
        if Fate.BROKEN_CHAIN in start.verdict.fates:
            choices.insert(0, start.without(_outside_longest_chain(start.verdict)))
        return max((each._settled(certain) for each in choices), key=lambda each: each.kept)

    def _settled(self, certain: bool) -> "Candidate":
        """A placeholder in an emptied message is an edit too, so one round may not be enough."""
        doubted = unvouched(self.verdict) if certain else set()
        stripped = self.without(refused_from(self.verdict, 0) | doubted)
        return self if stripped is self else stripped._settled(certain)

    def restored(self, *, everything: bool) -> "Candidate | None":
        """As the request that it carries on from had things, with what changed appended."""
        verdict = self.verdict
        base = self.engine.verdict(verdict.baseline) if verdict.baseline else None
        # Nothing can be appended to a request for a summary.
        if base is None or not base.whole or verdict.request.params.get("compaction"):
            return None
        rewrite = Rewrite([Step(base), Step(verdict, base)], [base, verdict])
        (_restore_everything if everything else _restore_additions)(rewrite)
        # A warning here means that the addition could not be appended yet, and would be lost.
        if rewrite.warnings and not everything:
            return None
        restored = self.after(rewrite)
        return None if restored is self else restored


def unvouched(verdict: Verdict) -> set[int]:
    """Positions in `Verdict.slots` of the blocks that the capture cannot clear of a 400."""
    model = verdict.setting.model
    if model.listed and not model.checks_prefix:
        return set()
    return set(compress(range(len(verdict.fates)), _MAY_BE_REFUSED.mask(verdict.fates)))


def _outside_longest_chain(verdict: Verdict) -> set[int]:
    """Positions in `Verdict.slots`. A chain may start anywhere, and of two the newer one wins."""
    slots = verdict.slots
    sent = [at for at, fate in enumerate(verdict.fates) if fate in REPLAYED]
    # By a chain's last block: its length and its last position. `earlier` leads back from there.
    best: dict[Block | None, tuple[int, int]] = {}
    longest = nothing = (0, -1)
    earlier: dict[int, int] = {}
    for _, members in groupby(sent, lambda at: _run(verdict, slots[at])):
        run = list(members)
        if not _is_sound(verdict, slots, run):
            continue
        first = slots[run[0]].block
        length, last = (
            longest
            if _is_free(verdict, first, verdict.fates[run[0]])
            else best.get(first.predecessor, nothing)
        )
        earlier.update(zip(run, [last, *run], strict=False))
        best[slots[run[-1]].block] = chain = (length + len(run), run[-1])
        longest = max(longest, chain)
    outside, at = set(sent), longest[1]
    while at >= 0:
        outside.remove(at)
        at = earlier[at]
    return outside


def _run(verdict: Verdict, slot: Slot) -> tuple[int, int]:
    thought = verdict.thought(slot)
    assert thought
    return slot.message, thought.run


def _is_sound(verdict: Verdict, slots: Sequence[Slot], run: list[int]) -> bool:
    """Nothing is wrong with it, unless with the block ahead of it."""
    fates = verdict.fates
    return all(fates[at] == Fate.BROKEN_CHAIN or fates[at] not in REFUSED for at in run) and all(
        _is_free(verdict, slots[at].block, fates[at])
        or slots[at].block.predecessor is slots[before].block
        for before, at in pairwise(run)
    )


def _is_free(verdict: Verdict, block: Block, fate: int) -> bool:
    """It may follow any block: the API does not check it, or nobody knows what it followed."""
    if block.producer is None:
        return block.predecessor is None
    checked = block.producer.checks_prefix and verdict.setting.model.checks_prefix
    return fate == Fate.UNREADABLE or not checked


def _restore_additions(rewrite: Rewrite) -> None:
    """People also edit history to get a secret out of it. This brings nothing back."""
    old, new = (step.verdict.request for step in rewrite.steps)
    append_updates(rewrite, lambda step: filter(_only_adds, own_edits(step)))
    if only_adds(texts(old.system.compared()), texts(new.system.compared())):
        FREEZE_SYSTEM.apply(rewrite)
    if all(new.tools.digest_of(name) == tool.digest for name, tool in old.tools.by_name.items()):
        FREEZE_TOOLS.apply(rewrite)


def _only_adds(edit: Edit) -> bool:
    return only_adds(texts(edit.gone), texts(edit.come))


def _restore_everything(rewrite: Rewrite) -> None:
    """An edit that says something new, and cannot be put as an addition, stays."""
    step = rewrite.steps[-1]
    reminders = reminder_edits(step)
    append_updates(rewrite, lambda each: [e for e in own_edits(each) if e not in reminders])
    FREEZE_SYSTEM.apply(rewrite)
    FREEZE_TOOLS.apply(rewrite)
    draft = rewrite.draft(step)
    for edit in reversed(own_edits(step)):
        is_news = (
            any(block.get("type") == "tool_result" for block in edit.come) and not edit.is_trim
        )
        if edit in reminders or not (is_news or _is_undone(draft, edit)):
            draft.undo(edit)
    _restore_thinking(draft)


def _is_undone(draft: Draft, edit: Edit) -> bool:
    return edit.kind == "inserted" and draft.patch(edit.after.start).dropped


def _restore_thinking(draft: Draft) -> None:
    step = draft.step
    pairs = [
        (step.earlier[old], new)
        for hunk in step.hunks
        if hunk.kind == "same"
        for old, new in zip(hunk.before, hunk.after, strict=True)
    ]
    if step.base and step.base.turn and step.reply_at is not None:
        pairs.append((step.base.turn.message, step.reply_at))
    for received, index in pairs:
        sent = draft.messages[index]
        if sent.calls == received.calls and _substance(sent) != _substance(received):
            draft.update(index, instead=draft.pool.unmarked(received))


def _substance(message: Message) -> tuple[object, ...]:
    return message.digest, [(each.signature, each.text, each.lead) for each in message.thoughts]
