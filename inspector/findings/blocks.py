"""What was done to the thinking blocks themselves, with all else unchanged."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from inspector.base.json import text_at
from inspector.base.text import listed, safe
from inspector.engine.blocks import is_masked
from inspector.engine.verdict import LINKS, REPLAYED, Flaw, Slot, Turn, Verdict
from inspector.findings.evidence import Evidence, message_evidence, parameter_evidence
from inspector.findings.finding import NOT_AS_RETURNED, Observation, no_evidence
from inspector.protocol.causes import Cause


def broken_chain(slot: Slot, now: Verdict, verdict_of: Callable[[int], Verdict]) -> Observation:
    """Why a block does not follow the one that it followed when it was made."""
    block = slot.block
    assert block.binding
    then = verdict_of(block.binding.request)
    position = now.slots.index(slot)
    link = now.slots[LINKS.mask(now.fates).rfind(1, 0, position)]
    sent_now = {each.block for each in now.slots_with(REPLAYED)}
    sent_then = {each.block for each in then.slots_with(LINKS)}
    sent_then.update(then.turn.blocks if then.turn else ())
    place = link
    if block.predecessor and block.predecessor not in sent_now:
        cause, headline = (
            Cause.PREDECESSOR_MISSING,
            "thinking was left out between blocks that were sent",
        )
        absent = block.predecessor
        place = next((each for each in now.slots if each.block is absent), slot)
    elif link.block not in sent_then:
        cause, headline = Cause.PREDECESSOR_RESTORED, "thinking that had been left out was put back"
        absent = link.block
    else:
        cause, headline = Cause.PREDECESSOR_REORDERED, "thinking blocks were sent in another order"
        absent = link.block
    return Observation(
        cause=cause,
        path=place.path,
        headline=headline,
        identity=absent,
        against=then.number,
        details=[f"The block at {slot.path} no longer follows the one it followed when made."],
        recurs=True,
        absent=(absent, *(sent_now - sent_then if cause == Cause.PREDECESSOR_RESTORED else ())),
        evidence=_thinking_evidence(place, then, now),
    )


def moved_in_its_turn(slot: Slot, now: Verdict) -> Observation:
    """For a block that stands elsewhere in its own turn than it did."""
    damage = "thinking was moved"
    if Flaw.PART_OF_RUN in slot.flaw:
        damage = "a run of adjacent thinking blocks was broken up"
    elif Flaw.JOINED_RUNS in slot.flaw:
        damage = "what stood between two thinking blocks is gone, if only an empty text block"
    return Observation(
        cause=Cause.REPLY_REWRITTEN,
        path=slot.path,
        headline=f"{NOT_AS_RETURNED}: {damage}",
        identity=slot.block,
        against=slot.block.origin,
        recurs=True,
        evidence=_reply_evidence(slot, now),
    )


def is_in_another_turn(slot: Slot, now: Verdict) -> bool:
    return slot.block.origin is not None and slot.block.origin != _turn_of(slot, now).origin


def moved_to_another_turn(slot: Slot, now: Verdict) -> Observation:
    return Observation(
        cause=Cause.PREDECESSOR_REORDERED,
        path=slot.path,
        headline="a thinking block was moved into another turn",
        identity=slot.block,
        against=slot.block.origin,
        recurs=True,
        evidence=_reply_evidence(slot, now),
    )


def bad_signature(slot: Slot, now: Verdict, verdict_of: Callable[[int], Verdict]) -> Observation:
    assert slot.index is not None
    block, value = slot.block, now.request.messages[slot.message].blocks[slot.index]
    sent = text_at(value, "signature") or text_at(value, "data")
    if not sent and _has_extra_thinking(slot, now):
        seen = moved_in_its_turn(slot, now)
        seen.headline = f"{NOT_AS_RETURNED}: a block was split, as if for each delta of its stream"
        seen.at_least = "request"
        return seen
    cause, response = Cause.SIGNATURE_INVALID, None
    if block.origin:
        response = verdict_of(block.origin).exchange.response
    if not sent and not block.signature and response and not response.complete:
        cause, how = Cause.STREAM_CUT, "is missing, because the stream of its reply was cut"
    elif Flaw.TYPE in slot.flaw:
        kind = "thinking" if block.redacted else "redacted_thinking"
        how = f"came back in a block of another type, {kind}"
    elif block.producer and block.producer.other_vendor:
        how = f"was made by another vendor's model, {safe(block.producer.id)}"
    elif not sent:
        how = "is empty"
    elif is_masked(sent):
        how = "was masked, as if it were a secret"
    elif len(sent) < len(block.signature):
        how = f"was shortened from {len(block.signature):,} characters to {len(sent):,}"
    else:
        how = "is not the one that the API returned"
    return Observation(
        cause=cause,
        path=slot.path,
        headline=f"a signature {how}",
        looks_like="block type" if Flaw.TYPE in slot.flaw else "",
        identity=block,
        against=block.origin,
        at_least="request",
        recurs=True,
        evidence=_reply_evidence(slot, now),
    )


def unreadable(slots: list[Slot], then: Verdict | None, now: Verdict) -> Observation:
    reader = now.setting.model
    producers = listed(slot.block.producer.name for slot in slots if slot.block.producer)
    if slots[0].block.superseded:
        return Observation(
            cause=Cause.FALLBACK_MISHANDLED,
            path=slots[0].path,
            headline="thinking from ahead of a fallback block was sent back",
            identity=slots[0].block,
            against=slots[0].block.origin,
            recurs=True,
            evidence=_reply_evidence(slots[0], now),
        )
    return Observation(
        cause=Cause.MODEL_SWITCH,
        path="model",
        headline=f"{safe(reader.name)} cannot read thinking made by {producers}",
        identity=(then and then.setting.model, reader),
        against=then.number if then else None,
        pattern=reader,
        recurs=True,
        evidence=parameter_evidence(then.request, now.request, ["model"]) if then else no_evidence,
    )


def left_out(slots: list[Slot], then: Verdict | None, now: Verdict) -> Observation:
    sent_before = set(map(attrgetter("block"), then.slots_with(LINKS))) if then else set()
    return Observation(
        cause=Cause.THINKING_LEFT_OUT,
        path=slots[0].path,
        headline="the client left thinking out",
        identity=slots[0].block,
        against=then.number if then else None,
        at_least="cache" if any(slot.block in sent_before for slot in slots) else "nothing",
        recurs=True,
        unsent=[slot.block for slot in slots],
    )


def reworded(then: Verdict | None, now: Verdict) -> Iterator[Observation]:
    known = {slot.block for slot in then.flawed} if then else set()
    for slot in now.flawed:
        if Flaw.TEXT in slot.flaw and slot.block not in known:
            yield Observation(
                cause=Cause.THINKING_TEXT_CHANGED,
                path=slot.path,
                headline="a thinking block's text changed, with its signature intact",
                identity=slot.block,
                against=slot.block.origin,
                at_least="nothing",
                evidence=_reply_evidence(slot, now),
            )
            return


def _turn_of(slot: Slot, now: Verdict) -> Turn:
    return next(turn for index, turn in reversed(now.turns) if index == slot.message)


def _has_extra_thinking(slot: Slot, now: Verdict) -> bool:
    turn, sent = _turn_of(slot, now), now.request.messages[slot.message]
    return turn.returned and len(sent.thoughts) > len(turn.message.thoughts) > 0


def _reply_evidence(slot: Slot, now: Verdict) -> Evidence:
    """The turn as it was first known, against the turn as it is sent now."""
    before = (*now.request.messages[: slot.message], _turn_of(slot, now).message)
    return message_evidence(now.request, before, slot.message + 1, [slot.message], [slot.message])


def _thinking_evidence(slot: Slot, then: Verdict, now: Verdict) -> Evidence:
    if slot.index is None or slot.message >= len(then.request.messages):
        return _reply_evidence(slot, now)
    before = (*now.request.messages[: slot.message], then.request.messages[slot.message])
    return message_evidence(now.request, before, slot.message + 1, [slot.message], [slot.message])
