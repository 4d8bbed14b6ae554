"""Takes the requests that only append, as the readers find them. The rest become exchanges."""

from collections.abc import Hashable
from functools import lru_cache

import orjson

from inspector.base.errors import InputError
from inspector.base.json import JsonObject
from inspector.capture.calls import WATCHED_WORDS, Call, caller_in
from inspector.capture.collector import Collector
from inspector.first_pass.chains import Chains, Constants
from inspector.first_pass.kinds import Kinds, is_as_spelled, spelling_of, whole_answer
from inspector.first_pass.pace import LARGEST_PARSED_WHOLE, Pace
from inspector.first_pass.steps import (
    Addition,
    Unusual,
    digest,
    interned_step,
    message_digest,
    plain_step,
    unmarked,
)
from inspector.protocol.exchange import AnswerIds, Exchange, Place, allowed_headers

# A capture may hold any value in any place. Whatever `steps` trips over is left to the engine.
_UNEXPECTED = (Unusual, InputError, LookupError, TypeError, AttributeError, ValueError)
# orjson needs room for several copies of what it writes, and cannot say when there is none.
_LARGEST_RECORD = 4 << 20
_RECENT_MESSAGES = 20_000


class Sieve:
    """A `Collector` offers it each call, and if that is not taken, the exchange built of it."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._chains = Chains()
        self.table = self._chains.table
        self._kinds = Kinds()
        self._message_digest = lru_cache(_RECENT_MESSAGES)(message_digest)
        # Of the latest call.
        self._place = Place("")
        self._length = 0
        self._is_undecided = False
        """It may still be taken once it is built."""
        self._spelled: tuple[Hashable, JsonObject] | None = None
        """Its spelling and its body, if its messages are plain JSON."""

    def takes_call(self, collector: Collector, call: Call, body: JsonObject) -> bool:
        """The quick way, for a call that is spelled like an earlier one."""
        self._is_undecided, self._spelled = self._may_take(collector, call), None
        if not self._is_undecided:
            return False
        try:
            if not self._takes_unbuilt(collector, call, body):
                return False
        except _UNEXPECTED:
            # Where a reader translates, what is unusual here may be plain once it is built.
            self._is_undecided = self._spelled is None or not self._is_known(self._spelled[0])
            return False
        self._pace.note_taken(collector.builder)
        return True

    def takes_exchange(self, collector: Collector, call: Call, exchange: Exchange) -> bool:
        """The way for the first of a kind, and for what a reader has translated or skimmed."""
        if self._is_undecided:
            try:
                self._take_built(collector, call, exchange)
            except _UNEXPECTED:
                pass
            else:
                self._pace.note_taken(collector.builder, built=True)
                return True
        if not self._pace.has_stopped:
            self._pace.note_kept(collector.builder, exchange)
        return False

    def finish(self) -> None:
        """Takes no more, and frees what only reading needs."""
        self._pace.has_stopped = True
        self._chains.tips.clear()
        self._message_digest.cache_clear()

    def _may_take(self, collector: Collector, call: Call) -> bool:
        """Whether the call can be read again alone, and nothing else in its file depends on it."""
        span, exchanges = collector.line_span, collector.exchanges
        if self._pace.has_stopped or self._pace.is_waiting or span is None:
            return False
        previous_place, self._place, self._length = self._place, call.place, span.length
        return (
            call.response is not None
            and call.reread is not None
            and call.place != previous_place
            and span.length < _LARGEST_RECORD
            and not collector.joins_records
            # A file is told from one without requests by its exchanges. And an answer on a line of
            # its own goes to the newest exchange, if that has none.
            and bool(exchanges)
            and exchanges[-1].response is not None
        )

    def _is_known(self, spelling: Hashable) -> bool:
        return spelling in self._kinds.by_spelling

    def _takes_unbuilt(self, collector: Collector, call: Call, body: JsonObject) -> bool:
        """False where the call has to be built first."""
        messages = body.get("messages")
        if not isinstance(messages, list) or self._length >= LARGEST_PARSED_WHOLE:
            return False
        answer = whole_answer(call)
        if answer is None:
            return False
        answer_headers = allowed_headers(call.response_headers)
        spelling = spelling_of(call, body, answer, answer_headers)
        self._spelled = spelling, body
        kind = self._kinds.by_spelling.get(spelling)
        if kind is None:
            return False
        step = plain_step(messages, answer)
        if _has_watched_word(step, body):
            return False
        constants = Constants(kind, caller_in(call, body), call.conversation_id, body)
        self._chains.take(collector, call, constants, step)
        self.table.note_ids(AnswerIds.of(answer_headers, answer))
        return True

    def _take_built(self, collector: Collector, call: Call, exchange: Exchange) -> None:
        kind, request = self._kinds.of(exchange), exchange.request
        assert exchange.response
        answer = exchange.response.body
        if self._spelled and is_as_spelled(call, self._spelled[1], exchange):
            spelling, body = self._spelled
            step = plain_step(body["messages"], answer)
            if not _has_watched_word(step, body) and exchange.fidelity == call.fidelity:
                self._kinds.learn(spelling, kind)
        else:
            body = {**request.params, "system": request.system.value, "tools": request.tools.value}
            step = interned_step(request.messages, answer, self._message_digest)
        constants = Constants(kind, exchange.caller, exchange.conversation_id, body)
        try:
            self._chains.take(collector, call, constants, step)
        except Unusual:
            if not LARGEST_PARSED_WHOLE <= self._length < 2 * LARGEST_PARSED_WHOLE:
                raise
            # The conversation may just have outgrown the records that are parsed whole.
            step.before = digest(unmarked([message.value for message in request.messages[:-2]]))
            self._chains.take(collector, call, constants, step)
        self.table.note_ids(AnswerIds.of(exchange.response.headers, answer))


def _has_watched_word(step: Addition, body: JsonObject) -> bool:
    """Whether its new text may hold a recorder's mark. Only the builder can tell."""
    text = step.new_text
    if step.messages == 1:
        text += orjson.dumps(body.get("system"))
    return max(map(text.find, WATCHED_WORDS)) >= 0
