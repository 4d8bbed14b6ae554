"""Finds the ledger's turn for an assistant message, however it was stripped, respelled or moved.

The evidence is tried in the order of its strength, and the first that fits wins:

1. A signature in the message.
2. The id of one of its tool calls.
3. Its spot: a turn that said the same has stood here before.
4. A reply that was recorded at this place, and has not been sent back yet.
5. Its words, if only one turn in the input says them.

A message that none of these finds is a new turn, and `origins.py` looks for its request. A message
that holds several replies counts as the last of them (`joins.py`).
"""

from collections.abc import Mapping

from msgspec.structs import replace

from inspector.base.json import text_at
from inspector.engine.assumptions import mock_trait, words_trait
from inspector.engine.incoming import Incoming, Sighting
from inspector.engine.joins import Joins
from inspector.engine.ledger import Ledger
from inspector.engine.lessons import Lessons
from inspector.engine.likeness import Likeness, likeness, quotes_reply
from inspector.engine.marks import Mark
from inspector.engine.replays import Replays
from inspector.engine.verdict import Replay, Turn, Verdict
from inspector.protocol.request import Message
from inspector.protocol.signatures import is_damaged_copy, is_usable

# A request adds a reply and its answer, and at times a system message after that.
_MOST_MESSAGES_AFTER_NEWEST_TURN = 2


class Matcher:
    def __init__(self, ledger: Ledger, lessons: Lessons, verdicts: Mapping[int, Verdict]) -> None:
        self._ledger, self._verdicts = ledger, verdicts
        self._marks, self._origins = ledger.marks, ledger.origins
        self._assumptions = ledger.assumptions
        self._joins = Joins(ledger)
        self._replays = Replays(ledger, lessons, verdicts)

    def base_for(self, incoming: Incoming) -> Verdict | None:
        """An earlier request of the same conversation, whose work this one can take over.

        The messages that the two share are then not matched again.
        """
        messages = incoming.request.messages
        for message in reversed(messages):
            if message.role != "assistant" or not (message.thoughts or message.calls):
                continue
            text = message.thoughts[0].signature if message.thoughts else min(message.calls)
            mark = self._marks.find(incoming.file, text)
            if mark:
                return self._request_with(mark, incoming)
        # Without marks, try the request that this one would follow by a reply and an answer.
        if len(messages) < 3:
            return None
        return self._ledger.unanchored_request(incoming, len(messages) - 2)

    def match(
        self, incoming: Incoming, index: int, message: Message, ahead: int
    ) -> tuple[Turn, Replay]:
        """Match the message at `index`, which follows a history with the digest `ahead`."""
        turn = self._unchanged_turn(incoming, message, ahead)
        if turn is None:
            turn = self._search(Sighting(incoming, index, message, ahead))
        replay = turn.replay
        if replay is None or replay.message is not message:
            replay = self._replays.enter(incoming, message, turn)
        if turn.is_recorded:
            return turn, replay
        has_moved = turn.ahead != ahead or turn.preamble != incoming.preamble
        if has_moved and not turn.has_sure_origin:
            self._origins.look_again(turn, Sighting(incoming, index, message, ahead))
        return turn, replay

    def _request_with(self, mark: Mark, incoming: Incoming) -> Verdict | None:
        turn = mark.turn
        if turn.origin is None and turn.preamble != incoming.preamble:
            # Under this `system` and these `tools`, a waiting request may match the turn exactly.
            return None
        request = turn.latest or self._verdicts.get(turn.first_seen)
        if request is None or request.request.system is incoming.request.system:
            return request
        # Under another prompt, a mock's mark or one from another file may be another test's.
        return request if mark.is_unique and turn.file == incoming.file else None

    def _unchanged_turn(self, incoming: Incoming, message: Message, ahead: int) -> Turn | None:
        """A short cut for nearly every message: a signed turn of this conversation, as it was."""
        anchor = incoming.anchor
        if anchor is None or not message.thoughts:
            return None
        mark = self._marks.find(incoming.file, message.thoughts[-1].signature)
        if mark is None:
            return None
        turn = mark.turn
        is_unchanged = turn.root == anchor.root and turn.message.digest == message.digest
        return turn if is_unchanged and mark.is_proof_at(ahead) else None

    def _search(self, sighting: Sighting) -> Turn:
        resumed = self._joins.resumed_part(sighting)
        if resumed:
            return resumed
        signed = self._by_signature(sighting)
        if signed:
            merged = self._joins.merged_reply(signed, sighting)
            if merged:
                return merged
            self._follow_move(signed, sighting)
            return signed
        message = sighting.message
        called = self._by_tool_id(sighting) if message.calls else None
        if called and _signatures_agree(called, message):
            return called
        placed = self._by_spot(sighting)
        if placed and self._is_replayed_in_place(placed, sighting):
            return placed
        exact, replies = self._origins.at_place_of(sighting)
        recorded = self._recorded_here(sighting, replies) if replies else None
        if recorded:
            return recorded
        # A request that waits at this very place outranks what is left, which is weaker.
        if exact is None:
            if placed:
                return placed
            # Its signature was replaced: the same calls with the same ids come from one reply.
            if called and called.message.digest == message.digest:
                return called
            worded = self._by_words(sighting)
            if worded:
                self._follow_move(worded, sighting)
                return worded
        return self._ledger.enter_replay(sighting, self._origins.find(sighting, exact))

    def _follow_move(self, turn: Turn, sighting: Sighting) -> None:
        """Note the new spot of a first turn, which a retry without thinking is found by."""
        incoming = sighting.incoming
        if incoming.anchor is None and self._ledger.turn_at(sighting) is None:
            self._ledger.note_spot(sighting, turn)

    # 1 and 2: by a mark

    def _by_signature(self, sighting: Sighting) -> Turn | None:
        """Of several replies that are joined in one message, this gives the last."""
        for thought in reversed(sighting.message.thoughts):
            turn = self._by_mark(thought.signature, sighting)
            if turn:
                return self._host_of_moved_thinking(turn, sighting) or turn
        return None

    def _host_of_moved_thinking(self, signed: Turn, sighting: Sighting) -> Turn | None:
        """Where thinking was moved into another turn's message, the other marks say whose it is."""
        message, file = sighting.message, sighting.incoming.file
        if message.calls.isdisjoint(signed.message.calls):
            for call in message.calls:
                mark = self._marks.find(file, call)
                if mark and mark.turn.message.digest == message.digest:
                    return mark.turn
        # Joined replies stand oldest first. So a newer reply ahead of this thinking is its host.
        for thought in message.thoughts[:-1]:
            mark = self._marks.find(file, thought.signature)
            is_newer = mark is not None and mark.turn.first_seen > signed.first_seen
            if mark and is_newer and mark.turn.message.digest == message.digest:
                return mark.turn
        return None

    def _by_tool_id(self, sighting: Sighting) -> Turn | None:
        for call in sorted(sighting.message.calls):
            turn = self._by_mark(call, sighting)
            if turn:
                return turn
        return None

    def _by_mark(self, text: str, sighting: Sighting) -> Turn | None:
        """The turn that has this mark, unless the message is another that got the same one."""
        mark = self._marks.find(sighting.incoming.file, text)
        if mark is None:
            return None
        turn = mark.turn
        is_in_place = (turn.ahead, turn.preamble) == (sighting.ahead, sighting.incoming.preamble)
        if is_in_place and turn.message.digest == sighting.message.digest:
            return turn
        if mark.is_unique:
            is_same = self._is_same_by_unique_mark(turn, sighting)
        else:
            is_same = self._is_same_by_mock_mark(turn, sighting, text)
        return turn if is_same else None

    def _is_same_by_unique_mark(self, turn: Turn, sighting: Sighting) -> bool:
        """A mark like the API's is believed, unless it looks pasted into another test."""
        says_the_same = turn.message.digest == sighting.message.digest
        if _is_in_same_conversation(turn, sighting) or turn.ahead == sighting.ahead:
            return True
        if says_the_same and not turn.has_sure_origin:
            return True
        is_plausible = says_the_same or turn.file == sighting.incoming.file
        return is_plausible and not self._has_own_source(turn, sighting)

    def _is_same_by_mock_mark(self, turn: Turn, sighting: Sighting, text: str) -> bool:
        """A mock's mark is believed only if something else about the message fits as well."""
        if self._has_own_source(turn, sighting):
            return False
        message = sighting.message
        is_ours = _is_in_same_conversation(turn, sighting)
        if turn.message.digest == message.digest:
            if is_ours:
                return True
        else:
            is_at_its_place = turn.ahead == sighting.ahead and (
                turn.preamble == sighting.incoming.preamble or turn.replay is None
            )
            is_first_replay_of_call = turn.replay is None and _share_a_call(turn.message, message)
            fits = is_ours or is_at_its_place or is_first_replay_of_call
            if not (fits and _think_alike(turn.message, message)):
                return False
        return self._assumptions.rely_on_trait(sighting.incoming, mock_trait(turn, text))

    def _has_own_source(self, marked: Turn, sighting: Sighting) -> bool:
        """Whether another turn or a waiting request, at this very place, explains the message."""
        placed = self._ledger.turn_at(sighting)
        if placed and placed is not marked and _signatures_agree(placed, sighting.message):
            return True
        exact, _ = self._origins.at_place_of(sighting)
        return exact is not None and exact.turn is None

    # 3 and 4: by its place

    def _by_spot(self, sighting: Sighting) -> Turn | None:
        turn = self._ledger.turn_at(sighting)
        if turn is None:
            return None
        # A spot includes the tool ids, so with calls it is the same turn whatever the signature.
        if not (sighting.message.calls or _signatures_agree(turn, sighting.message)):
            return None
        return None if self._may_be_a_strangers(turn, sighting) else turn

    def _is_replayed_in_place(self, turn: Turn, sighting: Sighting) -> bool:
        """Whether a turn that was found by its spot is surely the message."""
        if turn.ahead != sighting.ahead or not _signatures_agree(turn, sighting.message):
            return False
        if sighting.incoming.anchor or turn.replay is None:
            return True
        # Many users may have been given this very reply, each for a request of their own. Each of
        # them first sends it back as the newest turn.
        return sighting.messages_after > _MOST_MESSAGES_AFTER_NEWEST_TURN

    def _recorded_here(self, sighting: Sighting, replies: list[Turn]) -> Turn | None:
        """Which of the replies at this place a message without a signature stands for."""
        if any(self._marks.can_identify(each.signature) for each in sighting.message.thoughts):
            return None
        reply = _source_of(sighting.message, replies)
        if reply is None:
            return None
        if reply.is_anchor and self._may_be_a_strangers(reply, sighting):
            # Its thinking was stripped, whoever's it is, but it proves nothing of what follows.
            reply = replace(reply, is_anchor=False)
        self._ledger.note_spot(sighting, reply)
        return reply

    def _may_be_a_strangers(self, turn: Turn, sighting: Sighting) -> bool:
        """Whether another user may have got the same words, with other thinking or with none.

        It matters only where thinking is at stake, and nothing else shows the conversation.
        """
        incoming, message = sighting.incoming, sighting.message
        if incoming.anchor or message.calls or not (turn.is_anchor or message.thoughts):
            return False
        if not (turn.is_anchor or turn.origin):
            return True
        words = words_trait(incoming.caller, sighting.previous, message)
        return not self._assumptions.rely_on_trait(incoming, words)

    # 5: by its words

    def _by_words(self, sighting: Sighting) -> Turn | None:
        """The only turn in the input that says the same, if possible after the same message."""
        caller, message = sighting.incoming.caller, sighting.message
        words = words_trait(caller, sighting.previous, message)
        turn = self._ledger.turn_saying(words)
        if not (turn and _may_be_found_by_words(turn, message)):
            words = words_trait(caller, None, message)
            turn = self._ledger.turn_saying(words)
            if not (turn and _may_be_found_by_words(turn, message)):
                return None
            if not (message.thoughts or self._follows_edit_of_its_request(turn, sighting)):
                return None
        if any(earlier.digest == message.digest for earlier in sighting.history):
            # The request says it twice, and the turn may be the first time.
            return None
        return turn if self._assumptions.rely_on_trait_alone(sighting, words) else None

    def _follows_edit_of_its_request(self, turn: Turn, sighting: Sighting) -> bool:
        """Whether the message ahead is an edit of the one that this recorded reply answered."""
        origin, previous = self._verdicts.get(turn.first_seen), sighting.previous
        if origin is None or previous is None or not turn.is_recorded or turn.replay:
            return False
        return likeness([previous], origin.request.messages[-1:]) is not Likeness.NONE


def _is_in_same_conversation(turn: Turn, sighting: Sighting) -> bool:
    anchor = sighting.incoming.anchor
    return anchor is not None and anchor.root == turn.root


def _may_be_found_by_words(turn: Turn, message: Message) -> bool:
    """A turn without an origin or a mark may be one that the client makes up for every user."""
    return bool(turn.origin or turn.is_anchor) and _signatures_agree(turn, message)


def _source_of(message: Message, replies: list[Turn]) -> Turn | None:
    """The reply that says the same, or that the message quotes, as when only text is kept."""
    for turn in replies:
        if turn.message.digest == message.digest:
            return turn
    if message.calls:
        return None
    text = "\n".join(text_at(block, "text") for block in message.blocks)
    return next((turn for turn in replies if quotes_reply(text, turn.message)), None)


def _share_a_call(one: Message, other: Message) -> bool:
    """Whether both hold a `tool_use` block with the same id, name and input."""
    calls = (part for kind, part in zip(one.kinds, one.parts, strict=True) if kind == "tool_use")
    return any(call in other.parts for call in calls)


def _think_alike(one: Message, other: Message) -> bool:
    """False only where both have thinking, and none of it has the same text."""
    ours = {thought.text for thought in one.thoughts}
    theirs = {thought.text for thought in other.thoughts}
    return not ours or not theirs or not ours.isdisjoint(theirs)


def _signatures_agree(turn: Turn, message: Message) -> bool:
    """False where the signatures show that the turn and the message are two replies."""
    sent = [thought.signature for thought in message.thoughts if is_usable(thought.signature)]
    if not sent:
        return True
    if turn.returned and not turn.message.thoughts:
        return False
    known = [block.signature for block in turn.blocks if block.signature]
    return not known or any(is_damaged_copy(ours, theirs) for ours in sent for theirs in known)
