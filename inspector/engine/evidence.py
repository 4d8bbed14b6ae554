"""What a recorded answer settles, and whether it bears a prediction out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

from inspector.engine.judge import Judge, bind_where_seen
from inspector.engine.verdict import (
    FAILING,
    LINKS,
    PREFIX_FAILING,
    REASONS,
    REPLAYED,
    UNKNOWN,
    Account,
    Answered,
    Block,
    Fate,
    Fates,
    Verdict,
)
from inspector.protocol.answer import (
    MODEL_MISMATCH,
    PREFIX_MISMATCH,
    ApiError,
    Recorded,
    Transformation,
)
from inspector.protocol.request import Message

_AGES: tuple[Account, ...] = ("new", "old")
_WITHOUT_ORIGIN = (Fate.UNSEEN_ORIGIN, Fate.REFUSED_BEFORE)
_BY_CHAIN = Fates(Fate.BROKEN_CHAIN, Fate.BROKEN_RUN)


class Accounts:
    """The account's age, as far as the answers to proved failures give it away."""

    def __init__(self, assumed: Account) -> None:
        self._assumed = assumed
        self._by_conversation: dict[int, tuple[Account, str]] = {}
        """With the organization that answered."""
        self._overall: Counter[tuple[Account, str]] = Counter()
        """How many conversations show each age, by organization and, under "", in all."""
        self.has_moved = False
        self._settled: set[tuple[Account, str]] = set()

    def __bool__(self) -> bool:
        return bool(self._overall)

    def age(self, verdict: Verdict) -> Account:
        return (self.shown(verdict) if self._overall else None) or self._assumed

    def shown(self, verdict: Verdict) -> Account | None:
        """A conversation that shows nothing takes the age of the others, if they show only one."""
        if own := self._by_conversation.get(verdict.conversation):
            return own[0]
        ages = [age for age in _AGES if self._overall[age, verdict.setting.organization]]
        return ages[0] if len(ages) == 1 else None

    def learn(self, verdict: Verdict) -> bool:
        """True if the age of its conversation has changed."""
        age = _shown_account(verdict)
        known = self._by_conversation.get(verdict.conversation)
        # A 400 is the firmer evidence: a 200 may only mean that we misjudged a block.
        if age is None or (known and known[0] in (age, "new")):
            return False
        self.retract(verdict.conversation)
        organization = verdict.setting.organization
        self._by_conversation[verdict.conversation] = age, organization
        self._overall.update({(age, organization), (age, "")})
        self.has_moved = True
        return True

    def retract(self, conversation: int) -> None:
        if known := self._by_conversation.pop(conversation, None):
            self._overall -= Counter({known, (known[0], "")})
            self.has_moved = True

    def forget(self, conversation: int) -> None:
        """What it showed still holds for the others."""
        self._by_conversation.pop(conversation, None)

    def settle(self) -> bool:
        """Whether the age that other conversations take may have changed since the last call."""
        before, self._settled, self.has_moved = self._settled, set(self._overall), False
        return before != self._settled


def _shown_account(verdict: Verdict) -> Account | None:
    recorded, model = verdict.recorded, verdict.setting.model
    if recorded is None or model.always_enforces or not model.checks_prefix:
        return None
    if verdict.request.behavior or not verdict.exchange.fidelity.settings:
        return None
    if recorded.error:
        return "new" if recorded.error.kind == "binding" else None
    if recorded.report is not None:
        mismatches = (entry for entry in recorded.report if entry.reason == PREFIX_MISMATCH)
        mismatch = next(mismatches, None)
        return None if mismatch is None else "new" if mismatch.dropped else "old"
    # An enforced batch item drops blocks without a word, which looks like letting them through.
    let_through = PREFIX_FAILING.count(verdict.fates) and verdict.exchange.endpoint != "batch"
    return "old" if let_through else None


def dispute_first_replays(verdict: Verdict, verdicts: Mapping[int, Verdict]) -> bool:
    """A replay is evidence only if it came first. True if the request must be judged again.

    Between files without times, only the history orders requests, and it cannot order two that
    end in the same turn.
    """
    disputed = False
    for slot in verdict.slots_with(PREFIX_FAILING):
        block = slot.block
        first = verdicts.get(block.binding.request) if block.binding and not block.proof else None
        if first and first.layout.anchor is verdict.layout.anchor and not block.disputed:
            block.disputed = first.exchange.place.file != verdict.exchange.place.file
            disputed |= block.disputed
    return disputed


def refuted_origin(verdict: Verdict, claimed: Iterable[Verdict]) -> int | None:
    """A request that this one took for an origin without matching it, as its answer disproves."""
    recorded = verdict.recorded
    inexact = {each.number for each in claimed if each.turn and each.turn.inexact}
    if not inexact or recorded is None or recorded.error or recorded.diagnostic:
        return None
    if recorded.report is None:
        behavior, is_batch = verdict.request.behavior, verdict.exchange.endpoint == "batch"
        enforced = verdict.setting.model.always_enforces and not is_batch
        if not (behavior == "error" if behavior else enforced):
            return None
    reported = {entry.path for entry in recorded.report or ()}
    passed = (
        slot.block for slot in verdict.slots_with(PREFIX_FAILING) if slot.path not in reported
    )
    return next((block.origin for block in passed if block.origin in inexact), None)


def learn(verdict: Verdict, judge: Judge) -> bool:
    """Update the ledger from its answer. True if it must be judged again."""
    recorded = verdict.recorded
    if recorded is None or verdict.keeps_all:
        return False
    if not (UNKNOWN.count(verdict.fates) or _fails_by_assumption(verdict)):
        return False
    reported = {entry.path: entry.reason for entry in recorded.report or ()}
    passed = _passed_until(verdict, recorded)
    refused = recorded.error is not None and recorded.error.kind == "binding"
    # Only a report would have named a block that the model cannot read.
    is_silent = recorded.report is None and recorded.error is None
    unsettled = _WITHOUT_ORIGIN if is_silent else (*_WITHOUT_ORIGIN, Fate.UNSEEN_PRODUCER)
    learned = False
    link: Block | None = None
    for position, (slot, fate) in enumerate(zip(verdict.slots, verdict.fates, strict=True)):
        block, reason = slot.block, reported and reported.get(slot.path)
        valid = position < passed and not reason
        assumed = block.proof is None and fate in PREFIX_FAILING and recorded.report is not None
        if (fate in unsettled or assumed) and valid:
            block.answered, learned = Answered.UNEDITED if is_silent else Answered.VALID, True
            bind_where_seen(slot, verdict.number, verdict.setting, link)
            link = block
        elif fate == Fate.UNSEEN_ORIGIN and (refused or reason == PREFIX_MISMATCH):
            block.answered, learned = Answered.REFUSED, True
        elif reason == MODEL_MISMATCH and (fate in unsettled or assumed):
            learned |= verdict.setting.model not in block.unread_by
            block.unread_by |= {verdict.setting.model}
            link = block
        elif fate in LINKS:
            link = block
            read = recorded.report is not None and not reason
            if fate == Fate.UNLISTED_READER and block.producer and read:
                judge.learn_readable(verdict.setting.model, block.producer)
                learned = True
    return learned


def _fails_by_assumption(verdict: Verdict) -> bool:
    first = next(verdict.slots_with(PREFIX_FAILING), None)
    return first is not None and first.block.proof is None


def named_slot(verdict: Verdict, error: ApiError) -> int | None:
    """Which slot a 400 names. None where folded messages make its position unreliable."""
    for position, slot in enumerate(verdict.slots):
        if slot.path == error.path and slot.index is not None:
            return None if is_folded(verdict.request.messages, slot.message) else position
    return None


def is_folded(messages: tuple[Message, ...], index: int) -> bool:
    """Errors count system messages, and repeats of a role, as part of the message before."""
    roles = [message.role for message in messages[: index + 2]]
    repeats = any(role == before for before, role in pairwise(roles))
    return repeats or "system" in roles[: index + 1]


def _passed_until(verdict: Verdict, recorded: Recorded) -> int:
    """How many leading slots the answer vouches for, those that it reports aside."""
    if recorded.error:
        return (recorded.error.kind == "binding" and named_slot(verdict, recorded.error)) or 0
    # A bare 200 vouches for nothing: without the beta value, blocks are dropped in silence.
    strict = recorded.report is not None or verdict.request.behavior == "error"
    return len(verdict.fates) if strict else 0


def agreement(verdict: Verdict) -> bool | None:
    recorded, outcome = verdict.recorded, verdict.outcome
    if recorded is None or not verdict.whole:
        return None
    if recorded.error:
        return _agrees_with_error(verdict, recorded.error)
    if outcome == "rejected":
        return False
    if recorded.report is not None:
        return _agrees_with_report(verdict, recorded.report)
    if recorded.diagnostic:
        return None if outcome == "unknown" else bool(PREFIX_FAILING.count(verdict.fates))
    # A 200 with no report says nothing of drops.
    return True if outcome in ("clean", "allowed") else None


def _agrees_with_error(verdict: Verdict, error: ApiError) -> bool | None:
    outcome, faults = verdict.outcome, verdict.faults
    if not error.about_binding:
        # Many 400s have nothing to do with thinking, and a log may keep the status alone.
        return True if faults or (outcome == "rejected" and not error.text) else None
    if error.kind in ("modified", "setting"):
        return bool(faults) or _unless_unknown(verdict)
    if error.kind == "signature" or (
        error.kind == "cut_short" and Fate.BAD_SIGNATURE in verdict.fates
    ):
        return Fate.BAD_SIGNATURE in verdict.fates or _unless_unknown(verdict)
    # How the error counts positions is not published, so its position alone refutes nothing.
    return (
        outcome == "rejected" if PREFIX_FAILING.count(verdict.fates) else _unless_unknown(verdict)
    )


def _unless_unknown(verdict: Verdict) -> bool | None:
    return None if UNKNOWN.count(verdict.fates) else False


def _agrees_with_report(verdict: Verdict, report: tuple[Transformation, ...]) -> bool | None:
    outcome = verdict.outcome
    if not report and outcome == "clean":
        return True
    predicted = {
        Transformation(slot.path, REASONS[fate], outcome != "allowed" or fate == Fate.UNREADABLE)
        for slot, fate in verdict.fated(FAILING)
    }
    surplus = set(report) - predicted
    unreported = {entry.path for entry in predicted - set(report)}
    if outcome == "allowed" and report:
        # Blocks that are let through stay in the chain, so a gap may be reported only once.
        unreported -= {slot.path for slot in verdict.slots_with(_BY_CHAIN)}
    if unreported:
        return False
    if not surplus:
        return True
    fates = {slot.path: fate for slot, fate in verdict.fated(REPLAYED)}
    surplus = {entry for entry in surplus if not _is_connector_text(verdict, entry.path)}
    if any(fates.get(entry.path, Fate.KEPT) not in UNKNOWN for entry in surplus):
        return False
    return None if surplus else True


def _is_connector_text(verdict: Verdict, path: str) -> bool:
    """The API drops these along with thinking, and they have no verdict of their own."""
    return any(
        path == f"messages.{index}.content.{position}"
        for index, message in enumerate(verdict.request.messages)
        if "connector_text" in message.kinds
        for position, kind in enumerate(message.kinds)
        if kind == "connector_text"
    )
