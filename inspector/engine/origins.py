"""Finds the request that a turn answered, where no recorded signature says so.

A link needs proof: an exact match, an earlier turn that only this conversation has, or an opening
that no other conversation in the input shares. Likeness alone gives a guess, and no link.

What proves a link may be undone by a later request. The lesson is then kept, and the requests that
rested on it go into `LateEvidence.doubted` to be judged again.
"""

from collections.abc import Hashable, Sequence

from msgspec import Struct

from inspector.base.json import text_at
from inspector.engine.likeness import (
    is_summary,
    likeness,
    may_follow,
    opens_alike,
    quotes_reply,
    system_distance,
)
from inspector.engine.memory import Incoming, LateEvidence, UndoableTable, caller_of, preamble_of
from inspector.engine.verdict import Turn, Verdict
from inspector.protocol.exchange import Exchange
from inspector.protocol.models import Model
from inspector.protocol.request import Message, after_last_reply

# Bounds the search where thousands of requests open alike.
_MOST_CANDIDATES = 32


class Origin(Struct, frozen=True):
    request: Verdict | None = None
    exact: bool = False
    claims: bool = True
    """False where it only stands for an identical request, whose line is missing."""
    lookalikes: tuple[Verdict, ...] = ()


class _UnmatchedTurn(Struct, frozen=True):
    time: float | None
    follows: str
    """The newest signature ahead of the turn."""

    def may_answer(self, late: Exchange) -> bool:
        """One that comes later in the input must match in its thinking too."""
        in_time = late.time is None or self.time is None or late.time <= self.time
        return in_time and self.follows in ("", _newest_signature(late.request.messages))


class Origins:
    """Holds the requests whose reply has not come back yet. Each has one, and is claimed once."""

    def __init__(
        self, table: UndoableTable, late_evidence: LateEvidence, assume_thinking: bool
    ) -> None:
        self._table, self._late_evidence = table, late_evidence
        self._assume_thinking = assume_thinking
        self._waiting: dict[int, dict[Verdict, None]] = {}
        self._unmatched: dict[int, dict[int, _UnmatchedTurn]] = {}
        """By place, the requests that found no exact origin for a turn there."""
        self._awaited: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unmatched)

    def enter(self, incoming: Incoming, verdict: Verdict) -> None:
        """Take in a request that was, or may have been, answered."""
        caller, preamble, layout = incoming.caller, incoming.preamble, verdict.layout
        reply, place = verdict.turn, _place(incoming, layout.digest)
        for key in [place] if reply else _keys(verdict):
            self._waiting.setdefault(key, {})[verdict] = None
        if verdict.request.asks_for_summary:
            return
        if layout.anchor is None and (reply.blocks if reply else self._could_think(verdict)):
            # A retry is the same request, and no second conversation.
            for mark in _opening_marks(caller, preamble, layout.digest):
                self.bear(mark, "request", (preamble, layout.digest))
                if reply:
                    self.bear(mark, "turn", _name(reply.message))
        if reply:
            return
        if layout.anchor is None:
            # An opening that many send alike stands for each of them, whichever lines are lost.
            once = hash(("sent", place, incoming.model))
            self._table.put(hash(("twins", once)) if self._table.get(once) else once, verdict)
        if last := verdict.request.messages[-1:]:
            self.bear(_ending_mark(caller, preamble, last[0]), "request", layout.digest)
        for number, unmatched_turn in self._unmatched.pop(place, {}).items():
            if unmatched_turn.may_answer(verdict.exchange):
                self._late_evidence.move_ahead(verdict.number, of=number)

    def release(self, verdict: Verdict) -> None:
        """It waits no more. One that was claimed inexactly can still be matched exactly."""
        keys = _keys(verdict)
        for key in keys[bool(verdict.turn and verdict.turn.inexact) :]:
            self._remove(key, verdict)

    def forget(self, verdict: Verdict) -> None:
        for key in _keys(verdict):
            self._remove(key, verdict)
        for place in self._awaited.pop(verdict.number, ()):
            unmatched = self._unmatched.get(place, {})
            unmatched.pop(verdict.number, None)
            if not unmatched:
                self._unmatched.pop(place, None)

    def exact(self, incoming: Incoming, message: Message, ahead: int) -> Verdict | None:
        """An unanswered request whose `system`, `tools` and messages are those ahead of a turn."""
        found = [
            each for each in self._at(incoming, ahead) if each.turn is None or each.turn.inexact
        ]
        if len(found) < 2:
            return found[0] if found else None
        # Ties go to one that could think, for the same model, and then the latest.
        thinks = bool(message.thoughts)
        return max(
            found,
            key=lambda each: (
                each.turn is None,
                thinks and self._could_think(each),
                each.setting.model is incoming.model or self._may_be_fallback(incoming, each),
                each.exchange.place.file == incoming.file,
                each.number,
            ),
        )

    def unreplayed(self, incoming: Incoming, message: Message, ahead: int) -> Turn | None:
        """The recorded reply that an unsigned message at its place is, or was made from."""
        replies = [
            turn
            for each in self._at(incoming, ahead)
            if (turn := each.turn) and turn.replay is None and turn.origin == each.number
        ]
        for turn in replies:
            if turn.message.digest == message.digest:
                return turn
        if message.calls:
            return None
        text = "\n".join(text_at(block, "text") for block in message.blocks)
        return next((turn for turn in replies if quotes_reply(text, turn.message)), None)

    def find(self, incoming: Incoming, index: int, ahead: int, exact: Verdict | None) -> Origin:
        """For a turn that is new to the ledger. `exact` is what that method gave."""
        message = incoming.request.messages[index]
        thinks = bool(message.thoughts) or self._assume_thinking
        if incoming.anchor is None and thinks:
            # Under an id, a second first turn is the same conversation after a cut.
            marks = _opening_marks(incoming.caller, incoming.preamble, ahead)
            for mark in marks[:1] if incoming.exchange.conversation_id else marks:
                self.bear(mark, "turn", _name(message))
        if self._late_evidence.homes and (home := self._home(message)):
            return Origin(home, exact=True)
        if exact and (exact.setting.model is incoming.model or not thinks):
            return Origin(exact, exact=True)
        if exact and exact.turn is None and self._may_be_fallback(incoming, exact):
            if not incoming.anchor:
                opening, _ = _opening_marks(incoming.caller, incoming.preamble, ahead)
                self.is_only_bearer(incoming, opening)
            return Origin(exact)
        place = _place(incoming, ahead)
        if thinks and (twin := self._twin(place, incoming.model)):
            return Origin(twin, exact=True, claims=False)
        if thinks and not self._table.on_trial:
            self._await(incoming, index, place)
        return self._inexact(incoming, index, ahead)

    def doubt(self, turn: Turn, incoming: Incoming, index: int, ahead: int) -> None:
        """Look for an exact match again, as where an edit at a turn's first replay is undone."""
        signature = next((block.signature for block in turn.blocks if block.signature), "")
        if not signature or signature in self._late_evidence.homes or self._table.on_trial:
            return
        messages = incoming.request.messages
        home = self.exact(incoming, messages[index], ahead)
        if home is None or home.turn:
            if index + 2 >= len(messages):
                self._await(incoming, index, _place(incoming, ahead))
            return
        marks = _opening_marks(incoming.caller, incoming.preamble, ahead)
        if incoming.anchor or any(self.is_only_bearer(incoming, mark) for mark in marks):
            self._late_evidence.homes[signature] = _keys(home)[0]
            self._late_evidence.doubted |= {home.number, turn.first_seen}
            self._late_evidence.move_ahead(home.number, of=turn.first_seen)

    def bar(self, number: int, claimant: int) -> None:
        """The request did not produce the turn that claimed it without matching it."""
        if not self._table.on_trial and number not in self._late_evidence.exact_only:
            self._late_evidence.exact_only.add(number)
            self._late_evidence.doubted |= {number, claimant}

    def is_only_bearer(self, incoming: Incoming, mark: int) -> bool:
        """Whether no other conversation bears a mark so far. The caller then relies on that."""
        if self._is_shared(mark):
            return False
        if self._table.get(key := hash(("relies", mark))) is None:
            self._table.put(key, incoming.number)
        return True

    def bear(self, mark: int, kind: str, name: Hashable) -> None:
        """A mark is shared once two of a kind bear it under different names."""
        if mark in self._late_evidence.shared_marks:
            return
        key = hash((kind, mark))
        first = self._table.get(key)
        if first is None:
            self._table.put(key, hash(name))
        elif first != hash(name):
            self.share(mark)

    def share(self, mark: int) -> None:
        """A second conversation bears it."""
        if self._table.on_trial:
            self._table.put(hash(("shared", mark)), True)
        elif mark not in self._late_evidence.shared_marks:
            self._late_evidence.shared_marks.add(mark)
            if relying := self._table.get(hash(("relies", mark))):
                self._late_evidence.doubted.add(relying)

    def on_demand(self, incoming: Incoming, kept: Sequence[Verdict]) -> Verdict | None:
        """One that asked for a summary outright. `kept` knew the turns that follow it."""
        alike = self._latest(hash(("on demand", incoming.caller, incoming.preamble)))
        if not kept:
            return next(iter(alike), None)

        def opens_kept(asker: Verdict) -> bool:
            return any(each.opens_with(asker) for each in kept)

        conversation = kept[0].conversation
        asked = self._latest(hash(("asks in", conversation))) + alike
        ours = (each for each in asked if each.conversation == conversation or opens_kept(each))
        return max(ours, key=lambda each: (opens_kept(each), each.number), default=None)

    def _twin(self, place: int, model: Model) -> Verdict | None:
        """An opening that many send alike, or whose reply as replayed could be anybody's."""
        once = hash(("sent", place, model))
        twin: Verdict | None = self._table.get(hash(("twins", once)))
        sole: Verdict | None = self._table.get(once)
        return twin or (sole if sole and sole.turn and not sole.turn.is_anchor else None)

    def _await(self, incoming: Incoming, index: int, place: int) -> None:
        follows = _newest_signature(incoming.request.messages[:index])
        unmatched = self._unmatched.setdefault(place, {})
        unmatched[incoming.number] = _UnmatchedTurn(incoming.exchange.time, follows)
        self._awaited.setdefault(incoming.number, []).append(place)

    def _inexact(self, incoming: Incoming, index: int, ahead: int) -> Origin:
        messages = incoming.request.messages
        message = messages[index]
        is_newest = all(each.role != "assistant" for each in messages[index + 1 : index + 9])
        # Clients invent turns, such as "Understood" after a summary. Those answered no request.
        if not (message.thoughts or message.calls or is_newest):
            return Origin()
        ours = messages[:index]
        proved: Verdict | None = None
        likely: list[Verdict] = []
        if incoming.anchor:
            proved, likely = self._by_anchor(incoming.anchor, ours, ahead)
        elif ours:
            proved, likely = self._by_opening(incoming, ours, ahead)
        if proved is None and message.summary:
            return self._at_threshold(incoming)
        if proved and proved.number not in self._late_evidence.exact_only:
            return Origin(proved)
        if not likely and not incoming.anchor and is_newest and is_summary(ours):
            alike = self._latest(_setting_mark(incoming.caller, incoming.preamble))
            likely = [each for each in alike if each.layout.anchor]
        usable = (each for each in likely if each.number not in self._late_evidence.exact_only)
        return Origin(lookalikes=tuple(usable))

    def _by_anchor(
        self, anchor: Turn, ours: Sequence[Message], ahead: int
    ) -> tuple[Verdict | None, list[Verdict]]:
        """The anchor proves the conversation. What follows it tells a fork from the main line."""
        latest = anchor.latest
        if latest is None:
            return None, []
        tail, scored, siblings = after_last_reply(ours), [], []
        for each in self._latest(hash(("conversation", latest.conversation))):
            theirs = after_last_reply(each.request.messages)
            if each.layout.anchor is anchor:
                siblings.append(each)
                # An attempt that was repeated, and answered then, is as good as spent.
                if not (latest.turn and latest.layout.digest == each.layout.digest):
                    scored.append((likeness(tail, theirs), each.number, each))
            elif any(turn is anchor for _, turn in reversed(each.turns)):
                # The turns in between were cut out.
                same = [message.digest for message in theirs[-1:]] == [ours[-1].digest]
                scored.append((same, each.number, each))
                # Or the client went back, and the line on which it did is lost.
                siblings += [each] * (ahead in each.digests)
        score, _, best = max(scored, default=(0, 0, None))
        return (best if score else None), siblings

    def _by_opening(
        self, incoming: Incoming, ours: Sequence[Message], ahead: int
    ) -> tuple[Verdict | None, list[Verdict]]:
        opening, setting = _opening_marks(incoming.caller, incoming.preamble, ahead)
        ending = _ending_mark(incoming.caller, incoming.preamble, ours[-1])
        likely: list[Verdict] = []
        for mark in (opening, ending, setting):
            found = self._latest(mark)
            if mark == setting and not incoming.exchange.conversation_id:
                found = [each for each in found if opens_alike(ours, each.request.messages)]
            elif mark == setting and not is_summary(ours):
                # A session can hold several chats, and this one's first line may be lost.
                found = [each for each in found if each.layout.anchor is None]
            if mark != opening:
                found = [each for each in found if may_follow(ours, each.request.messages)]
            found.sort(key=self._could_think, reverse=True)
            if found and not likely and self.is_only_bearer(incoming, mark):
                return found[0], found
            likely += found
        return None, sorted(
            likely, key=lambda each: system_distance(each.request, incoming.request)
        )

    def _at_threshold(self, incoming: Incoming) -> Origin:
        """Blocks after the server's summary are bound to that, so all candidates agree."""
        found = [
            each
            for each in self._latest(_setting_mark(incoming.caller, incoming.preamble))
            if each.setting.model is incoming.model and each.request.compaction_strategies
        ]
        is_sole = len({each.conversation for each in found}) == 1
        return Origin(found[0], exact=True, claims=is_sole) if found else Origin()

    def _home(self, message: Message) -> Verdict | None:
        places = (
            self._late_evidence.homes.get(thought.signature, 0) for thought in message.thoughts
        )
        return next((each for key in places for each in self._latest(key) if not each.turn), None)

    def _at(self, incoming: Incoming, ahead: int) -> list[Verdict]:
        found = self._latest(_place(incoming, ahead))
        if not found and incoming.caller and not incoming.anchor:
            # A conversation may get its id only with a reply.
            return self._latest(_place_key("", incoming.preamble, ahead))
        return found

    def _latest(self, key: int) -> list[Verdict]:
        waiting = self._waiting.get(key)
        if waiting is None:
            return []
        return [each for each, _ in zip(reversed(waiting), range(_MOST_CANDIDATES), strict=False)]

    def _remove(self, key: int, verdict: Verdict) -> None:
        if waiting := self._waiting.get(key):
            waiting.pop(verdict, None)
            if not waiting:
                del self._waiting[key]

    def _is_shared(self, mark: int) -> bool:
        return mark in self._late_evidence.shared_marks or bool(
            self._table.get(hash(("shared", mark)))
        )

    def _may_be_fallback(self, incoming: Incoming, candidate: Verdict) -> bool:
        """The same prompt on another model is a second try, unless it may be somebody else's."""
        opening, _ = _opening_marks(incoming.caller, incoming.preamble, candidate.layout.digest)
        is_ours = bool(incoming.anchor) or not self._is_shared(opening)
        return is_ours and candidate.number not in self._late_evidence.exact_only

    def _could_think(self, verdict: Verdict) -> bool:
        """Models that still take a thinking budget think only when they are asked to."""
        mode, model = verdict.request.thinking_type, verdict.setting.model
        by_default = not model.listed or "enabled" in model.refused_thinking
        return self._assume_thinking or (mode != "disabled" if mode else by_default)


def _place(incoming: Incoming, ahead: int) -> int:
    """Behind an anchor the history itself says whose it is, whatever the ids."""
    return _place_key(incoming.anchor or incoming.caller, incoming.preamble, ahead)


def _place_key(owner: Hashable, preamble: int, ahead: int) -> int:
    return hash(("place", owner, preamble, ahead))


def _opening_marks(caller: Hashable, preamble: int, ahead: int) -> tuple[int, int]:
    return hash(("opening", caller, ahead)), _setting_mark(caller, preamble)


def _setting_mark(caller: Hashable, preamble: int) -> int:
    return hash(("setting", caller, preamble))


def _ending_mark(caller: Hashable, preamble: int, last: Message) -> int:
    return hash(("ending", caller, preamble, last.digest))


def _keys(verdict: Verdict) -> list[int]:
    """What a waiting request is found by, its place first."""
    request, layout = verdict.request, verdict.layout
    caller, preamble = caller_of(verdict.exchange), preamble_of(request)
    keys = [_place_key(layout.anchor or caller, preamble, layout.digest)]
    if verdict.turn and verdict.turn.message is verdict.exchange.reply:
        return keys
    if request.asks_for_summary:
        return [hash(("on demand", caller, preamble)), hash(("asks in", verdict.conversation))]
    opening, setting = _opening_marks(caller, preamble, layout.digest)
    keys += (setting, hash(("conversation", verdict.conversation)) if layout.anchor else opening)
    if request.messages:
        keys.append(_ending_mark(caller, preamble, request.messages[-1]))
    return keys


def _name(reply: Message) -> Hashable:
    return reply.thoughts[0].signature if reply.thoughts else reply.digest


def _newest_signature(messages: Sequence[Message]) -> str:
    return next((each.thoughts[-1].signature for each in reversed(messages) if each.thoughts), "")
