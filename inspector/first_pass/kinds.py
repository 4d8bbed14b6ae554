"""Sorts requests into kinds: those of one kind differ only in their words, and in who sent them."""

from collections.abc import Hashable

from inspector.base.json import JsonObject
from inspector.capture.calls import Call
from inspector.capture.http.bodies import read_answer
from inspector.first_pass.steps import Unusual, digest
from inspector.protocol.exchange import (
    AWS_REQUEST_ID,
    DIAGNOSTIC,
    REQUEST_ID,
    Exchange,
    allowed_headers,
)

_REQUEST_IDS = (REQUEST_ID, AWS_REQUEST_ID)
# With these, a request stands for more than its own messages.
_STATEFUL_PARAMETERS = ("thread", "compaction")
_TRANSLATED_PLATFORMS = ("bedrock_converse", "chat_completions")
_MOST_SPELLINGS = 10_000


class Kinds:
    """A kind is defined by exchanges, but building an exchange for each call would be slow.

    So a call is also known by its spelling, which is all of it but what `steps` looks at. Once a
    call has been built, the next one with the same spelling is sure to be of the same kind.
    """

    def __init__(self) -> None:
        self._by_traits: dict[Hashable, int] = {}
        self.by_spelling: dict[Hashable, int] = {}

    def of(self, exchange: Exchange) -> int:
        """The number of its kind. Raises `Unusual` unless it is whole, and got a plain reply."""
        request, response, fidelity = exchange.request, exchange.response, exchange.fidelity
        if response is None or not (response.accepted and response.complete and response.packed):
            raise Unusual
        if exchange.incomplete or exchange.cut_from is not None or exchange.endpoint != "messages":
            raise Unusual
        if fidelity.rehearsed or fidelity.simulated or DIAGNOSTIC in response.headers:
            raise Unusual
        if not request.params.keys().isdisjoint(_STATEFUL_PARAMETERS):
            raise Unusual
        traits = (
            (fidelity, exchange.platform, exchange.url, exchange.model, exchange.betas),
            digest([{**request.params, "metadata": None}, request.tools.value, response.fields]),
            _lasting_headers(exchange.headers),
            _lasting_headers(response.headers),
            response.status,
        )
        return self._by_traits.setdefault(traits, len(self._by_traits))

    def learn(self, spelling: Hashable, kind: int) -> None:
        if len(self.by_spelling) >= _MOST_SPELLINGS:
            self.by_spelling.clear()
        self.by_spelling[spelling] = kind


def spelling_of(
    call: Call, body: JsonObject, answer: JsonObject, answer_headers: dict[str, str]
) -> Hashable:
    """All of a call but its messages, its `system`, its reply and the ids."""
    usage = answer.get("usage")
    has_fallback = isinstance(usage, dict) and bool(usage.get("iterations"))
    # Whether a call is Claude's at all is told partly from its history, if it has one.
    is_first = len(body["messages"]) == 1
    settings = {**body, "messages": is_first, "system": "system" in body, "metadata": None}
    answer = {**answer, "id": None, "content": None, "stop_reason": None, "usage": has_fallback}
    return (
        digest([settings, answer]),
        call.fidelity,
        call.url,
        call.status,
        call.complete,
        call.model,
        call.betas,
        call.endpoint,
        call.platform,
        call.incomplete,
        call.written and call.written.cut_from,
        _lasting_headers(allowed_headers(call.headers)) if call.headers else (),
        _lasting_headers(answer_headers) if answer_headers else (),
    )


def whole_answer(call: Call) -> JsonObject | None:
    """The body of its answer, assembled if it was streamed. None if that is damaged or cut."""
    if isinstance(call.response, dict) and "content" in call.response:
        return call.response
    assembled = read_answer(call.response, call.status)
    return assembled.body if assembled.complete and not assembled.damage else None


def is_as_spelled(call: Call, body: JsonObject, exchange: Exchange) -> bool:
    """Whether an exchange of this kind has the body's own messages, `system` and `metadata`."""
    is_translated = exchange.platform in _TRANSLATED_PLATFORMS and not call.platform
    return not is_translated and "extra_body" not in body


def _lasting_headers(headers: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple([pair for pair in headers.items() if pair[0] not in _REQUEST_IDS])
