"""Judges each replayed block, and from their fates the request."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import takewhile

from inspector.base.sequences import shared_prefix
from inspector.engine.verdict import (
    EDITED,
    FAILING,
    LINKS,
    PREFIX_FAILING,
    Answered,
    Binding,
    Block,
    Compaction,
    Fate,
    Flaw,
    Layout,
    Outcome,
    Setting,
    Slot,
    Verdict,
    last_link,
)
from inspector.protocol.causes import Cause
from inspector.protocol.models import Catalog, Model
from inspector.protocol.normal import may_be_equal, same_listings
from inspector.protocol.request import Message, Request
from inspector.protocol.validity import Fault

_FLAWLESS = Flaw.NONE
_REGROUPED = Flaw.PART_OF_RUN | Flaw.JOINED_RUNS
_NOT_READ = (Fate.UNREADABLE, Fate.COMPACTED, Fate.BAD_SIGNATURE)
_KEPT = Fate.KEPT
_BY_ANSWER = {Answered.VALID: Fate.KEPT, Answered.UNEDITED: Fate.UNSEEN_PRODUCER}


class Judge:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._readable: dict[tuple[Model, Model], bool | None] = {}

    def learn_readable(self, reader: Model, producer: Model) -> None:
        self._readable[reader, producer] = True

    def fates(
        self,
        number: int,
        layout: Layout,
        setting: Setting,
        cuts: "RecorderCuts | None",
        known: bytes = b"",
    ) -> bytes:
        """`known` holds the fates of the first slots, where they cannot have changed."""
        slots, boundary = layout.lists.slots, layout.scopes[-1].boundary
        if not layout.slot_count:
            return b""
        fates = bytearray(known)
        if boundary != (0, 0):
            is_after = partial(_is_after, boundary)
            compacted = bisect_left(slots, True, hi=layout.slot_count, key=is_after)
            fates[:compacted] = bytes([Fate.COMPACTED]) * compacted
        link = last_link(slots, bytes(fates))
        seamless = setting.summary is None or _is_seamless(layout, setting.summary)
        broken = bool(known.strip(b"\0") and PREFIX_FAILING.count(known))
        for slot in slots[len(fates) : layout.slot_count]:
            block = slot.block
            if slot.index is None and not block.assumed:
                fates.append(Fate.LEFT_OUT)
                continue
            if block.binding is None:
                bind_where_seen(slot, number, setting, link)
                block.seen_behind_edit = broken
            fate = self._fate(slot, setting, None if block.assumed else link, seamless)
            if block.seen_behind_edit and not broken and fate in PREFIX_FAILING:
                fate = Fate.UNSEEN_ORIGIN
            if cuts:
                fate = cuts.temper(slot, fate)
            fates.append(fate)
            if fate in LINKS.members and not block.assumed:
                link = block
            elif fate in PREFIX_FAILING.members:
                broken = True
        return bytes(fates)

    def _fate(self, slot: Slot, now: Setting, link: Block | None, seamless: bool) -> Fate:
        block, model = slot.block, now.model
        producer, made = block.producer, block.binding
        assert made
        if model.other_vendor:
            return Fate.KEPT if producer is model else Fate.UNLISTED_READER
        if slot.flaw is not _FLAWLESS and Flaw.SIGNATURE in slot.flaw:
            return Fate.BAD_SIGNATURE
        readable: bool | None = True
        if producer is not model and producer is not None:
            if producer.other_vendor:
                return Fate.BAD_SIGNATURE
            readable = self._reads(model, producer)
            if readable is False:
                return Fate.UNREADABLE
        if producer is None or block.proof is None:
            return self._fate_without_origin(slot, made, now, link, seamless)
        checked = model.checks_prefix and producer.checks_prefix
        if checked and (mismatch := _mismatch(slot, made, now, link, seamless)):
            return mismatch
        if readable is None:
            return Fate.UNLISTED_READER
        if producer.account_bound and _changed_account(made.setting, now):
            return Fate.OTHER_ACCOUNT
        return _KEPT

    def _fate_without_origin(
        self, slot: Slot, seen: Binding, now: Setting, link: Block | None, seamless: bool
    ) -> Fate:
        """Its first replay is the evidence: an edit against that fails it."""
        block, first_reader = slot.block, seen.setting.model
        # A model that cannot read it does not check it, so there it stays in the chain.
        if block.answered is Answered.REFUSED and now.model not in block.unread_by:
            return Fate.REFUSED_BEFORE
        if now.model in block.unread_by or (block.disputed and block.answered is Answered.NOTHING):
            return Fate.UNSEEN_ORIGIN
        # What it followed is unknown where it was first seen with nothing ahead of it.
        mismatch = _mismatch(slot, seen, now, link if block.predecessor else None, seamless)
        checked = now.model.checks_prefix and first_reader.checks_prefix
        if mismatch and checked and self._reads(now.model, first_reader) is not False:
            return mismatch
        if now.model is not first_reader or _changed_account(seen.setting, now):
            return Fate.UNSEEN_ORIGIN
        return _BY_ANSWER.get(block.answered, Fate.UNSEEN_ORIGIN)

    def _reads(self, reader: Model, producer: Model) -> bool | None:
        if (reader, producer) not in self._readable:
            self._readable[reader, producer] = self._catalog.reads(reader, producer)
        return self._readable[reader, producer]


def bind_where_seen(slot: Slot, number: int, setting: Setting, link: Block | None) -> None:
    slot.block.binding = Binding(number, setting, slot.prefix, slot.scope)
    slot.block.predecessor, slot.block.seen_behind_edit = link, False


def _changed_account(then: Setting, now: Setting) -> bool:
    """No answer shows that two are linked: such a block can be dropped without a report."""
    return then.organization != now.organization and bool(then.organization and now.organization)


def _is_after(boundary: tuple[int, int], slot: Slot) -> bool:
    # A block left out of the message that holds the summary has no index to go by.
    return (slot.message, boundary[1] if slot.index is None else slot.index) >= boundary


def _mismatch(
    slot: Slot, made: Binding, now: Setting, link: Block | None, seamless: bool
) -> Fate | None:
    then = made.setting
    if then is not now:
        compacted = then.summary is not now.summary
        references = made.scope.references
        if compacted:
            references &= slot.scope.references
        if changed := _preamble_mismatch(then, now, references):
            return changed
        if compacted and (lost := _compaction_mismatch(then, now, seamless)):
            return lost
    if slot.prefix != made.prefix:
        return Fate.MESSAGES_CHANGED
    if (slot.scope.listings or made.scope.listings) and not same_listings(
        {**then.tools.listings, **made.scope.listings},
        {**now.tools.listings, **slot.scope.listings},
    ):
        return Fate.TOOLS_CHANGED
    if slot.flaw is not _FLAWLESS and Flaw.PART_OF_RUN in slot.flaw:
        return Fate.BROKEN_RUN
    followed = slot.block.predecessor
    if link is not None and link is not followed and not (followed and link.is_copy_of(followed)):
        return Fate.BROKEN_CHAIN
    return None


def _preamble_mismatch(then: Setting, now: Setting, references: frozenset[str]) -> Fate | None:
    if then.system.digest != now.system.digest:
        return Fate.SYSTEM_CHANGED
    if then.tools is not now.tools and not then.tools.matches(now.tools, references):
        return Fate.TOOLS_CHANGED
    return None


def _compaction_mismatch(then: Setting, now: Setting, seamless: bool) -> Fate | None:
    """A block outlives a compaction only if it was on demand, and changed nothing else."""
    summary = now.summary
    while summary is not then.summary:
        if summary and summary.signed_elsewhere:
            return Fate.UNSEEN_SUMMARY
        asker = summary.setting if summary else None
        if asker is None or not asker.model.checks_prefix or not seamless:
            return Fate.MESSAGES_CHANGED
        if changed := _preamble_mismatch(then, asker, frozenset()):
            return changed
        summary = asker.summary
    return None


def _is_seamless(layout: Layout, summary: Compaction) -> bool:
    """The first kept turn must not be one that the API would fold into the summarised ones."""
    if summary.setting is None:
        return True
    first_kept = next((message for message in layout.messages if message.digest), None)
    return first_kept is None or first_kept.role not in ("system", summary.last_role)


def outcome(verdict: Verdict) -> Outcome:
    fates = verdict.fates
    if verdict.keeps_all and not verdict.faults:
        return "clean" if verdict.whole else "unknown"
    if verdict.faults or Fate.BAD_SIGNATURE in fates:
        return "rejected"
    if PREFIX_FAILING.count(fates):
        if verdict.behavior:
            return "dropped" if verdict.behavior == "drop_block" else "rejected"
        if verdict.account == "old" and not verdict.setting.model.always_enforces:
            return "allowed"
        return "dropped" if verdict.exchange.endpoint == "batch" else "rejected"
    if FAILING.count(fates):
        return "dropped"
    return "clean" if verdict.is_fully_judged else "unknown"


def reply_faults(verdict: Verdict) -> Iterator[Fault]:
    """Regrouped thinking that the API refuses outright, whatever the behaviour."""
    layout = verdict.layout
    for slot in layout.flawed:
        if not slot.flaw & _REGROUPED or verdict.fates[layout.lists.slots.index(slot)] in _NOT_READ:
            continue
        if _straddles_fallback(verdict, slot):
            reason = "a fallback block must stay where it was, between the two runs of thinking"
            yield Fault(Cause.FALLBACK_MISHANDLED, slot.path, reason, slot.message)
            return
        if slot.message == verdict.turns[-1][0]:
            reason = "thinking blocks in the latest assistant message cannot be modified"
            yield Fault(Cause.REPLY_REWRITTEN, slot.path, reason, slot.message)
            return


def _straddles_fallback(verdict: Verdict, slot: Slot) -> bool:
    if Flaw.PART_OF_RUN in slot.flaw:
        kinds = verdict.request.messages[slot.message].kinds[slot.index :]
        run = list(takewhile(lambda kind: "thinking" in kind or kind == "fallback", kinds))
        return "fallback" in run[:-1]
    neighbours = (each for each in verdict.slots if each.message == slot.message)
    return any(each.block.superseded for each in neighbours)


class RecorderCuts:
    """Tempers the fates of one request's blocks, where it or an origin holds a cut string.

    A string that a recorder cut proves nothing, but an edit in what remains is still an edit.
    """

    def __init__(
        self, request: Request, cut_from: int | None, model: Model, verdicts: Mapping[int, Verdict]
    ) -> None:
        self._request, self._cut_from = request, cut_from
        self._model, self._verdicts = model, verdicts

    def temper(self, slot: Slot, fate: Fate) -> Fate:
        block, cut_from = slot.block, self._cut_from
        if fate is Fate.KEPT and cut_from is not None:
            behind = slot.message > cut_from or (slot.message == cut_from and block.lead)
            checked = self._model.checks_prefix and (block.producer or self._model).checks_prefix
            return Fate.BEHIND_A_CUT if behind and checked else fate
        then = self._verdicts.get(block.binding.request) if block.binding else None
        if then and fate in EDITED and (cut_from, then.exchange.cut_from) != (None, None):
            return Fate.BEHIND_A_CUT if self._may_be_unedited(then, slot) else fate
        return fate

    def _may_be_unedited(self, then: Verdict, slot: Slot) -> bool:
        old, new = then.request, self._request
        # A block without an origin is bound to a request that holds its turn already.
        before = old.messages if slot.block.proof else old.messages[: slot.message]
        after = new.messages[: slot.message]
        same = shared_prefix(before, after)
        return (
            len(before) == len(after)
            and (
                old.system is new.system
                or may_be_equal(old.system.compared(), new.system.compared())
            )
            and (old.tools is new.tools or may_be_equal(old.tools.compared(), new.tools.compared()))
            and all(map(_message_fits, before[same:], after[same:]))
        )


def _message_fits(old: Message, new: Message) -> bool:
    return old.digest == new.digest or may_be_equal(old.compared(), new.compared())
