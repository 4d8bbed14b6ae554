"""Gives each exchange of a capture its redacted twin."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace
from xxhash import xxh3_128_digest

from inspector.base.json import JsonObject, dumps, loads
from inspector.base.sequences import shared_prefix
from inspector.capture.formats import FORMAT_NAMES
from inspector.capture.http.routes import known_client
from inspector.capture.native_writer import exchange_line
from inspector.engine.verdict import Fate, Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.rows import UnbuiltExchange
from inspector.protocol.exchange import (
    DIAGNOSTIC,
    ORGANIZATION,
    REQUEST_ID,
    USER_AGENT,
    VERSION,
    Exchange,
    Fidelity,
    Response,
)
from inspector.protocol.history import History, spliced
from inspector.protocol.request import Message, Request, System, Toolset
from inspector.protocol.signatures import is_damaged_copy
from inspector.redact.fields import FieldWalk
from inspector.redact.pseudonyms import PseudonymKey, Pseudonyms, Texts

_REDACTED = "This capture is redacted: its text, names, ids and signatures are stand-ins."
_LIMITED = "The original capture could not show everything. Run check on it to see what it lacks."
LEFT_OUT = bytes([Fate.LEFT_OUT])
_INCOMPLETE = "the recorder kept only part of it"
# How many messages are remembered with their stand-ins. A skipped conversation is soon over.
_RECENT_PARTS = 20_000
_RECENT_SKIPPED_PARTS = 4_000
_BATCH_SIZE = 64

T = TypeVar("T")


class Redaction:
    """One run, under one key. The `place` of an exchange stays, and is never written."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        key = PseudonymKey()
        self._names = Pseudonyms(key, diagnosis.analysis.options.catalog)
        for copy, original in _damaged_signatures(diagnosis):
            self._names.note_damaged_copy(copy, original)
        self._texts = Texts(key, {finding.looks_like for finding in diagnosis.findings})

    def exchanges(self, verdicts: Sequence[Verdict]) -> Iterator[Exchange]:
        """Those of these verdicts, which are of whole conversations."""
        redactor = _ExchangeRedactor(self._names, self._texts.text, _RECENT_PARTS)
        for batch in _batches(_with_conversation_ids(verdicts, self._diagnosis)):
            yield from list(map(redactor.exchange, batch))

    def skipped_lines(self) -> Iterator[tuple[int, bytes]]:
        """A line for each request that the first pass found healthy, with its number.

        Go through `exchanges` first, so that a text which both hold gets one stand-in.
        """
        text = lru_cache(_RECENT_SKIPPED_PARTS)(self._texts.plain_text)
        redactor = _ExchangeRedactor(self._names, text, _RECENT_SKIPPED_PARTS)
        skipped = self._diagnosis.skipped
        for batch in _batches(skipped.exchanges() if skipped else ()):
            numbers, exchanges = zip(*batch, strict=True)
            twins = list(map(redactor.exchange, map(_without_plain_messages, exchanges)))
            messages = list(map(redactor.plain_messages, exchanges))
            lines = list(map(exchange_line, twins, messages))
            yield from zip(numbers, lines, strict=True)


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Take each step for a whole batch before the next step, which saves a quarter of the time.

    The processor's caches can hold the code of one step, but not that of them all.
    """
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        yield batch


def _without_plain_messages(skipped: Exchange | UnbuiltExchange) -> Exchange:
    return skipped.shell if isinstance(skipped, UnbuiltExchange) else skipped


def _with_conversation_ids(verdicts: Sequence[Verdict], diagnosis: Diagnosis) -> Iterator[Exchange]:
    """Where only its wording holds a conversation together, an id takes over from that."""
    by_wording = {v.conversation for v in verdicts if _joined_by_wording(v, diagnosis)}
    for verdict in verdicts:
        exchange = verdict.exchange
        if verdict.conversation in by_wording and not exchange.conversation_id:
            exchange = replace(exchange, conversation_id=f"conversation {verdict.conversation}")
        yield exchange


def _joined_by_wording(verdict: Verdict, diagnosis: Diagnosis) -> bool:
    """Whether it changes the request that it follows, and no recorded signature links the two."""
    if not verdict.baseline:
        return False
    baseline, turns = diagnosis.analysis.verdict(verdict.baseline), verdict.turns
    if len(turns) == 1 and not turns[0][1].returned:
        return baseline.digests[:2] != verdict.digests[:2]
    sends_thinking = verdict.fates.strip(LEFT_OUT)
    return not sends_thinking and baseline.digests != verdict.digests[: len(baseline.digests)]


class _ExchangeRedactor:
    def __init__(self, names: Pseudonyms, text: Callable[[str], str], remembered: int) -> None:
        self._names = names
        self._walk = walk = FieldWalk(names, text)
        # Parts are interned, so the repeated history is redacted once.
        recent = lru_cache(maxsize=remembered)
        self._message = recent(lambda message: _packed(walk.prompt(message.value)))
        self._system = recent(lambda system: System(walk.prompt(system.value)))
        self._tools = recent(lambda tools: Toolset(walk.prompt(tools.value)))
        self._params = recent(lambda spelling: walk.parameters(loads(spelling)))
        self._latest_histories: dict[Message, tuple[Sequence[Message], Sequence[Message]]] = {}
        """By first message: the latest long history, as it was and as it is redacted."""
        self._encoded: dict[bytes, bytes] = {}
        """By the digest of a message that is not interned."""

    def plain_messages(self, skipped: Exchange | UnbuiltExchange) -> list[bytes] | None:
        """Redacted, and each as JSON. None for an exchange whose request holds its messages."""
        if not isinstance(skipped, UnbuiltExchange):
            return None
        if len(self._encoded) >= _RECENT_PARTS:
            self._encoded.clear()
        redacted = []
        for message in skipped.messages:
            digest = xxh3_128_digest(dumps(message))
            encoded = self._encoded.get(digest)
            if encoded is None:
                encoded = self._encoded[digest] = dumps(self._walk.prompt(message))
            redacted.append(encoded)
        return redacted

    def exchange(self, exchange: Exchange) -> Exchange:
        names, betas = self._names, exchange.betas
        client = known_client(exchange.client)
        headers: dict[str, str] = {}
        if version := exchange.headers.get(VERSION):
            headers[VERSION] = names.term(version)
        if client:
            headers[USER_AGENT] = client
        return Exchange(
            place=exchange.place,
            fidelity=_fidelity(exchange.fidelity),
            request=self._request(exchange.request),
            response=self._response(exchange.response) if exchange.response else None,
            model=names.model(exchange.model),
            time=exchange.time,
            conversation_id=names.word(exchange.conversation_id),
            caller=names.word(exchange.caller),
            client=client,
            headers=headers,
            betas=None if betas is None else frozenset(map(names.beta, betas)),
            endpoint=exchange.endpoint,
            platform=exchange.platform,
            incomplete=exchange.incomplete and _INCOMPLETE,
            cut_from=exchange.cut_from,
        )

    def _request(self, request: Request) -> Request:
        return Request(
            self._system(request.system),
            self._tools(request.tools),
            self._history(request.messages),
            self._params(dumps(request.params)),
        )

    def _history(self, messages: Sequence[Message]) -> Sequence[Message]:
        """A history that shares its start with an earlier one is redacted from where they part."""
        if not isinstance(messages, History):
            return tuple(map(self._message, messages))
        earlier, redacted = self._latest_histories.get(messages[0], ((), ()))
        same = shared_prefix(earlier, messages)
        redacted = spliced(redacted, same, map(self._message, messages[same:]))
        self._latest_histories[messages[0]] = messages, redacted
        return redacted

    def _response(self, response: Response) -> Response:
        headers: dict[str, str] = {}
        for name, value in response.headers.items():
            if name in (ORGANIZATION, REQUEST_ID):
                headers[name] = self._names.word(value)
            elif name == DIAGNOSTIC:
                headers[name] = self._names.diagnostic(value)
        reply = self._message(response.reply) if response.reply else None
        body = self._walk.answer(response.body | {"content": None} if reply else response.body)
        return Response(response.status, headers, body, reply, response.complete)


def _packed(message: JsonObject) -> Message:
    """It is written many times, so it is held as JSON."""
    return Message(message, dumps(message))


@lru_cache(maxsize=16)
def _fidelity(fidelity: Fidelity) -> Fidelity:
    """A native capture can say anything as its recorder and its limits. The rest are flags."""
    return replace(
        fidelity,
        format=fidelity.format if fidelity.format in FORMAT_NAMES else "native",
        redacted=True,
        limits=(_REDACTED, _LIMITED) if set(fidelity.limits) - {_REDACTED} else (_REDACTED,),
    )


def _damaged_signatures(diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    """Each as it was sent, and as it was first known."""
    for verdict in diagnosis.judged:
        for slot in verdict.flawed:
            original, thought = slot.block.signature, verdict.thought(slot)
            sent = thought.signature if thought else ""
            if sent not in ("", original) and is_damaged_copy(sent, original):
                yield sent, original
