"""Counts what happened to a capture's requests and blocks, in one pass over the verdicts."""

from collections import Counter
from typing import Literal

from msgspec import Struct, field

from inspector.engine.verdict import JUDGED, REPLAYED, UNKNOWN, Block, Fate, Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.protocol.answer import MODEL_MISMATCH

ObservedEffect = Literal["rejected", "dropped", "allowed", "flagged"]
"""`flagged`: the diagnostic header names a mismatch, and not what came of it."""


class Tally(Struct, kw_only=True):
    requests: int
    conversations: int = 0
    failing: list[Verdict] = []
    """In send order, whether predicted or recorded. A model drop alone is no failure."""
    observed: Counter[str] = field(default_factory=Counter)
    """By `ObservedEffect`, the failures that the API's own answers show."""
    predicted: Counter[str] = field(default_factory=Counter)
    """By outcome, the failures that are only predicted."""
    disagreements: int = 0
    unjudged_requests: int = 0
    """Those that cannot be fully judged."""
    unknown_fates: set[int] = set()
    """Why blocks cannot be judged."""
    guessed: list[Verdict] = []
    """Those that first replay a block whose producing request can only be guessed."""
    stuck: list[Verdict] = []
    """The rejections at which a conversation ends."""
    judged_blocks: int = 0
    """Each count of blocks takes a block once, however often it is sent."""
    assumed_blocks: int = 0
    """Those of the judged that are not in the capture, but that the chosen model would make."""
    lost_blocks: int = 0
    sent_blocks: int = 0
    unsent_blocks: int = 0
    """Left out of the turn that held them, every time."""

    @property
    def only_the_api_knows(self) -> bool:
        """Whether the unknown blocks would stay so in a fuller capture."""
        unpublished = {Fate.UNLISTED_READER, Fate.OTHER_ACCOUNT}
        return bool(self.unknown_fates) and self.unknown_fates <= unpublished

    @property
    def most_stuck(self) -> Verdict | None:
        """The latest of `stuck`, where a 400 that was seen comes ahead of a predicted one."""
        return max(self.stuck, key=lambda v: (v.recorded is not None, v.number), default=None)


def tally(diagnosis: Diagnosis) -> Tally:
    verdicts, options = diagnosis.verdicts, diagnosis.analysis.options
    counts = Tally(requests=len(verdicts), lost_blocks=len(set().union(*diagnosis.blame.values())))
    # The answers then belong to the real run, and the predictions to another.
    as_if = bool(options.model or options.behavior)
    last: dict[int, Verdict] = {}
    for verdict in verdicts:
        last[verdict.conversation] = verdict
        answer = verdict.recorded
        uneventful = answer is None or not (answer.error or answer.report or answer.diagnostic)
        if verdict.outcome == "clean" and uneventful:
            continue
        counts.disagreements += verdict.agrees is False
        if not verdict.is_fully_judged:
            counts.unjudged_requests += 1
            counts.unknown_fates |= UNKNOWN.members.intersection(verdict.fates)
            if diagnosis.analysis.guess(verdict):
                counts.guessed.append(verdict)
        if verdict.fails:
            counts.failing.append(verdict)
            if effect := observed_effect(verdict):
                counts.observed[effect] += 1
            if (as_if or not effect) and _is_predicted_to_fail(verdict):
                counts.predicted[verdict.outcome] += 1
    counts.conversations = len(last)
    counts.stuck = [v for v in counts.failing if last[v.conversation] is v and is_refused(v)]
    _count_blocks(diagnosis, counts)
    return counts


def observed_effect(verdict: Verdict) -> ObservedEffect | None:
    """The failure that the recorded answer shows, if it shows one."""
    answer = verdict.recorded
    if answer is None:
        return None
    if answer.error:
        return (
            "rejected"
            if answer.binding_failure or answer.refuses_history or verdict.agrees
            else None
        )
    if entries := [each for each in answer.report or () if each.reason != MODEL_MISMATCH]:
        return "dropped" if any(each.dropped for each in entries) else "allowed"
    return "flagged" if answer.diagnostic else None


def _is_predicted_to_fail(verdict: Verdict) -> bool:
    model_drops = verdict.fates.count(Fate.UNREADABLE)
    return verdict.outcome == "rejected" or verdict.failing_count > model_drops


def is_refused(verdict: Verdict) -> bool:
    """By its answer, or where there is none, by prediction."""
    if verdict.recorded:
        return observed_effect(verdict) == "rejected"
    return verdict.outcome == "rejected" and verdict.turn is None


def repeats_blocks(later: Verdict, earlier: Verdict) -> bool:
    """Whether `later` opens with the blocks of `earlier`, and gives them the same fates."""
    last = len(earlier.fates) - 1
    return later.fates.startswith(earlier.fates) and (
        last < 0 or later.layout.lists.slots[last].block is earlier.layout.lists.slots[last].block
    )


def _count_blocks(diagnosis: Diagnosis, counts: Tally) -> None:
    """A request whose blocks a later one repeats is skipped, which keeps this linear."""
    judged: set[Block] = set()
    sent: set[Block] = set()
    left_out = {block for finding in diagnosis.findings for block in finding.unsent}
    successors: dict[int | None, Verdict] = {}
    for verdict in reversed(diagnosis.verdicts):
        if not verdict.fates:
            continue
        later = successors.pop(verdict.number, None)
        successors[verdict.baseline] = verdict
        if later and repeats_blocks(later, verdict):
            continue
        for slot, fate in zip(verdict.layout.slots, verdict.fates, strict=True):
            if fate in JUDGED.members:
                judged.add(slot.block)
            elif fate in REPLAYED.members:
                sent.add(slot.block)
            elif fate == Fate.LEFT_OUT and not slot.block.superseded:
                left_out.add(slot.block)
    sent |= judged
    counts.judged_blocks, counts.sent_blocks = len(judged), len(sent)
    counts.assumed_blocks = sum(block.assumed for block in judged)
    counts.unsent_blocks = len(left_out - sent)
