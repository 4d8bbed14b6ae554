"""The `Record` that a format is given, the `Call` it finds, and the `Exchange` built of that."""

import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, check_nesting, dumps, loads, object_at, text_at
from inspector.capture.http.bodies import read_answer, status_of
from inspector.capture.http.chat import ChatTranslator
from inspector.capture.http.chat_detection import is_chat_request, is_for_claude
from inspector.capture.http.converse import (
    is_converse_request,
    translate_message,
    translate_settings,
)
from inspector.capture.http.routes import (
    ApiRoute,
    caller_of,
    client_of,
    is_chat_route,
    is_messages_request,
    public_url,
    session_of,
)
from inspector.capture.http.siblings import SiblingFiles
from inspector.capture.http.wrappers import file_named, unwrapped_body
from inspector.capture.skim import Skimmer, message_values
from inspector.capture.streams import decode_content
from inspector.protocol.exchange import (
    BETA,
    USER_AGENT,
    Endpoint,
    Exchange,
    Fidelity,
    Place,
    Platform,
    RawHeaders,
    Reread,
    Response,
    allowed_headers,
    content_encoding,
    header_pairs,
)
from inspector.protocol.history import History
from inspector.protocol.normal import CUT_WORDS, holds_cut
from inspector.protocol.pool import Pool
from inspector.protocol.request import Message, Request, System, Toolset
from inspector.protocol.signatures import is_rehearsed

_MASKED_THINKING = "<REDACTED>"
WATCHED_WORDS = (*CUT_WORDS, _MASKED_THINKING.encode())
"""Text without any of these has surely not been cut short or masked by its recorder."""
_MASKED_LIMIT = "The recorder masked all thinking text, so changes to it cannot be seen."
_CHAT_LIMIT = (
    "These requests went to an OpenAI-compatible gateway, which translates them. They show your "
    "program's edits, but not the gateway's own, and paths count messages as the API would. To see "
    "what reached the API, record between the gateway and the API."
)
_BETA_VALUE = re.compile(r"[a-z0-9][a-z0-9_.]*(?:-[a-z0-9_.]+)+")
# What an SDK takes beside the body, where someone logged the arguments of its call.
_SDK_OPTIONS = frozenset(("betas", "extra_headers", "extra_body", "extra_query", "timeout"))
_NO_HEADERS: dict[str, str] = {}
_NO_BETAS: frozenset[str] = frozenset()
_RECENT_MESSAGES = 64


Payload = JsonObject | list[Any] | str | bytes | None
"""A body as a recorder left it: parsed, a list of events, text, or bytes, compressed or not."""


class Record(Struct, frozen=True):
    """One unit of a capture file, such as a line or a HAR entry, parsed."""

    value: JsonObject
    """A request's `messages` inside it may be a tuple, already interned: see `message_values`."""
    place: Place
    reread: Reread | None
    time: float | None = None
    """When the wrapper around it was logged."""

    def derived(self, pick: Callable[[bytes], bytes]) -> Reread | None:
        """Reads the record again, and picks bytes from it."""
        return self.reread and _Picked(self.reread, pick)

    def string_at(self, *path: str | int) -> Reread | None:
        """Reads again the string at this path."""
        return self.derived(partial(_value_at, path))

    def part(self, value: JsonObject, label: str, *path: str | int) -> "Record":
        """A record that this one holds at `path`."""
        position = f"{self.place.position}, {label}" if self.place.position else label
        return Record(value, Place(self.place.file, position), self.string_at(*path), self.time)


class Written(Struct, frozen=True):
    """What a native capture states outright, since the signs of it may be gone."""

    caller: str
    cut_from: int | None


class Call(Struct):
    """A request and its answer, each part as the recorder left it. Any of them may be junk."""

    place: Place
    fidelity: Fidelity
    reread: Reread | None = None
    """Reads the record that holds it again."""
    body: Payload = None
    url: str = ""
    method: str = ""
    headers: RawHeaders | None = None
    status: int | None = None
    response_headers: RawHeaders | None = None
    response: Payload | InputError = None
    """An error met in unpacking it is reported only if this is a Messages request."""
    complete: bool = True
    time: float | None = None
    conversation_id: str = ""
    session: str = ""
    """The id of a user or a session, known from somewhere other than the headers or the body."""
    model: str = ""
    betas: frozenset[str] | None = None
    """Known from somewhere other than the headers or the body."""
    endpoint: Endpoint | None = None
    platform: Platform | None = None
    incomplete: str = ""
    written: Written | None = None
    wire: Reread | None = None
    """Reads the exact bytes of its request again."""
    keys: tuple[Hashable, ...] = ()
    """What an answer recorded elsewhere may know this call by, the surest first."""


def embedded_json(value: Any) -> Any:
    """A value that an export may have saved as JSON text, even twice over."""
    with suppress(InputError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            value = loads(value)
    return value


class _Picked(Struct, frozen=True, gc=False):
    reread: Reread
    pick: Callable[[bytes], bytes]

    def __call__(self) -> bytes:
        return self.pick(self.reread())


def _value_at(path: tuple[str | int, ...], data: bytes) -> bytes:
    value = loads(data)
    for step in path:
        value = embedded_json(value)[step]
    return value.encode("utf-8", "backslashreplace") if isinstance(value, str) else dumps(value)


class Builder:
    """Shared by every file of a capture, so that they share their messages."""

    def __init__(self) -> None:
        self.pool = Pool(watch_for=WATCHED_WORDS)
        self.skimmer = Skimmer(self.pool)
        self.siblings = SiblingFiles()
        self._start_caches()

    def forget_all_but(self, exchanges: Iterable[Exchange]) -> None:
        """Frees what was interned since the last call, unless one of these exchanges holds it."""
        wanted: set[object] = set()
        for exchange in exchanges:
            request = exchange.request
            wanted.update(request.messages, (request.system, request.tools, exchange.reply))
        self.pool.sweep(wanted)
        self.skimmer.forget()
        self._start_caches()

    def _start_caches(self) -> None:
        pool = self.pool
        self.chat = ChatTranslator(pool)
        # Parts are interned, so each is searched or translated once.
        self._holds_cut = cache(lambda part: holds_cut(part.value))
        self._translated = cache(lambda message: pool.message(translate_message(message.value)))

    def body(self, call: Call) -> Any:
        """The request as JSON, which may be anything. Raises `InputError` if it is not JSON."""
        if isinstance(call.body, dict) and "messages" in call.body:
            return call.body
        body = unwrapped_body(self._held(call.body, call.place))
        if body is not call.body:
            call.wire = None  # It would give the wrapper's bytes.
        if isinstance(body, dict):
            return body
        if isinstance(body, str):
            body = body.removeprefix("\ufeff")
        if isinstance(body, str | bytes):
            data = decode_content(body, content_encoding(call.headers))
            body = self.skimmer.parse(data) if data.strip() else None
            # Bedrock's token counter wraps the request on the wire.
            if isinstance(body, dict) and body.keys() == {"input"}:
                return self.body(replace(call, body=body, headers=None))
        return body

    def is_for_claude(self, call: Call, body: JsonObject) -> bool:
        """For a call on none of Claude's own routes: its URL is masked, missing or a gateway's."""
        if call.platform == "chat_completions":
            return True
        if _is_chat(call, body):
            return is_for_claude(body, call.response)
        return is_messages_request(body, call.response)

    def exchange(
        self, call: Call, body: JsonObject, route: ApiRoute | None, response: Response | None
    ) -> Exchange:
        headers, betas = _kept_headers(call.headers), body.get("betas")
        if not _SDK_OPTIONS.isdisjoint(body):
            headers = headers | allowed_headers(header_pairs(body.get("extra_headers")))
            own = {key: value for key, value in body.items() if key not in _SDK_OPTIONS}
            body = own | object_at(body, "extra_body")
        model = call.model or (route and route.model) or text_at(body, "modelId")
        platform = call.platform or _platform(call, body, route)
        if call.platform:
            # A written capture names its platform, and is translated already.
            request = self.pool.request(body)
        elif platform == "bedrock_converse":
            request = self._converse(body)
        elif platform == "chat_completions":
            request = self.pool.request(self.chat.body(body))
            session = call.session or text_at(body, "user")
            call = replace(call, fidelity=_through_gateway(call.fidelity), session=session)
        else:
            request = self.pool.request(body)
        listed = (betas, request.params.get("anthropic_beta"), headers.get(BETA))
        cut_from = None
        if call.written:
            cut_from = call.written.cut_from
        elif self.pool.watched and _may_cut(call):
            cut_from = self._first_cut(request)
        exchange = Exchange(
            place=call.place,
            fidelity=call.fidelity,
            request=request,
            response=response,
            model=model or request.model,
            time=call.time,
            conversation_id=call.conversation_id,
            caller=caller_in(call, request.params),
            client=client_of(headers[USER_AGENT]) if USER_AGENT in headers else "",
            url=call.url and public_url(call.url),
            headers=headers,
            betas=_betas(call, listed),
            endpoint=call.endpoint or (route.endpoint if route else "messages"),
            platform=platform,
            incomplete=call.incomplete,
            cut_from=cut_from,
            reread=call.reread,
            wire=call.wire,
        )
        exchange = _noting_rehearsal(exchange)
        return _noting_masks(exchange) if self.pool.watched else exchange

    def response(self, call: Call) -> tuple[Response | None, str]:
        """The answer, if one was recorded, and what is damaged in it."""
        status, headers = call.status, _kept_headers(call.response_headers)
        if call.response is None:
            known = status is not None or headers
            return (Response(status, headers, {}, None, call.complete) if known else None), ""
        try:
            held = self._held(call.response, call.place)
        except InputError as error:
            held = error
        answer = read_answer(held, status, content_encoding(call.response_headers))
        body, damage, reply, packed = answer.body, answer.damage, None, b""
        # A what-if's replies come with no status, since the API never gave one.
        if status is None and body and call.fidelity.settings and not call.fidelity.simulated:
            status = status_of(body) if "error" in body and "content" not in body else 200
        try:
            check_nesting(rest := {**body, "content": None}, spelling := dumps(rest))
            if isinstance(content := body.get("content"), list):
                reply = self.pool.message({"role": "assistant", "content": content})
                if self.pool.watched and _may_cut(call) and self._is_cut(reply):
                    # Its replay would differ from it through no fault of the client's.
                    body, reply = {k: v for k, v in body.items() if k != "content"}, None
                elif _is_ordinary(body, reply):
                    packed = spelling
                    body = _verdict_fields(text_at(body, "model"), "input_transformations" in body)
        except InputError as error:
            body, damage = {}, f"the response cannot be read: {error}"
        if status is None and not body and not headers:
            return None, damage
        complete = answer.complete and call.complete
        return Response(status, headers, body, reply, complete, packed), damage

    def _held(self, body: Any, place: Place) -> Any:
        """The body itself, where the record has only the name of the file that holds it."""
        path = file_named(body)
        return self.siblings.read(place.file, path) if path else body

    def _converse(self, body: JsonObject) -> Request:
        sent = self.pool.request({"messages": body.get("messages")}).messages
        messages = tuple(map(self._translated, sent))
        return self.pool.request({**translate_settings(body), "messages": messages})

    def _is_cut(self, part: Message | System | Toolset) -> bool:
        """Whether it holds a string that a recorder cut short or hid, which proves nothing."""
        return part in self.pool.watched and self._holds_cut(part)

    def _first_cut(self, request: Request) -> int | None:
        """As `Exchange.cut_from`."""
        if self._is_cut(request.system) or self._is_cut(request.tools):
            return -1
        watched = filter(self.pool.watched.__contains__, request.messages)
        first = next(filter(self._holds_cut, watched), None)
        return request.messages.index(first) if first else None


def caller_in(call: Call, body: JsonObject) -> str:
    """As `Exchange.caller`."""
    if call.written and call.written.caller:
        return call.written.caller
    if call.headers or call.session or "metadata" in body:
        return caller_of(body.get("metadata"), session_of(call.headers) or call.session)
    return ""


def noting_what_thinking_shows(exchange: Exchange) -> Exchange:
    """Adds to its fidelity what its thinking shows, once an answer has been joined to it."""
    return _noting_masks(_noting_rehearsal(exchange))


def _noting_rehearsal(exchange: Exchange) -> Exchange:
    """Any recorder may have recorded the offline API, whose answers are no evidence."""
    request = exchange.request
    if len(request.messages) > _RECENT_MESSAGES:
        # A long history without thinking would otherwise be searched for every request.
        request = replace(request, messages=request.messages[-_RECENT_MESSAGES:])
    if exchange.fidelity.rehearsed or not is_rehearsed(request, exchange.response):
        return exchange
    return replace(exchange, fidelity=_as_rehearsed(exchange.fidelity))


@lru_cache(maxsize=16)
def _as_rehearsed(fidelity: Fidelity) -> Fidelity:
    return replace(fidelity, rehearsed=True)


def _noting_masks(exchange: Exchange) -> Exchange:
    """Claude Code masks thinking text in the bodies that it logs."""
    newest = next((m for m in reversed(exchange.request.messages[-8:]) if m.thoughts), None)
    texts = [thought.text for each in (exchange.reply, newest) if each for thought in each.thoughts]
    if _MASKED_THINKING not in texts or not exchange.fidelity.thinking_text:
        return exchange
    limits = (*exchange.fidelity.limits, _MASKED_LIMIT)
    fidelity = replace(exchange.fidelity, thinking_text=False, limits=limits)
    return replace(exchange, fidelity=fidelity)


def _may_cut(call: Call) -> bool:
    """On the wire, a recorder's mark is content: an agent may be reading that recorder's logs."""
    return not (call.fidelity.headers or call.written)


def _is_chat(call: Call, body: JsonObject) -> bool:
    return is_chat_route(call.url) or is_chat_request(body, call.response)


@lru_cache(maxsize=16)
def _through_gateway(fidelity: Fidelity) -> Fidelity:
    """A gateway adds beta values and `thinking` settings of its own, which no client sees."""
    limits = (*fidelity.limits, _CHAT_LIMIT)
    return replace(fidelity, headers=False, settings=False, limits=limits)


def _platform(call: Call, body: JsonObject, route: ApiRoute | None) -> Platform:
    if route is None and _is_chat(call, body):
        return "chat_completions"
    # Bedrock's token counter takes either schema.
    if route and (route.endpoint != "count_tokens" or route.platform != "bedrock"):
        return route.platform
    version, messages = text_at(body, "anthropic_version"), body.get("messages")
    if version.startswith(("bedrock", "vertex")):
        return "bedrock" if version.startswith("bedrock") else "vertex"
    opening = message_values(messages[:1]) if isinstance(messages, list | tuple | History) else []
    if opening and is_converse_request(body, opening[0]):
        return "bedrock_converse"
    return route.platform if route else "claude"


def _betas(call: Call, listed: tuple[Any, ...]) -> frozenset[str] | None:
    if listed.count(None) == len(listed):
        return _NO_BETAS if call.betas is None and call.fidelity.headers else call.betas
    shown = (each for each in listed if each is not None)
    text = ",".join(",".join(map(str, v)) if isinstance(v, list) else str(v) for v in shown)
    return _parsed_betas(text, call.betas)


@lru_cache(maxsize=256)
def _parsed_betas(text: str, known: frozenset[str] | None) -> frozenset[str] | None:
    values = frozenset(filter(None, map(str.strip, text.split(","))))
    # A masked header says no more than a missing one.
    return values | (known or set()) if all(map(_BETA_VALUE.fullmatch, values)) else known


def _is_ordinary(body: JsonObject, reply: Message) -> bool:
    """Whether its model, and that it reports nothing, is all that a verdict needs of a body."""
    usage = body.get("usage")
    return not (
        "error" in body
        or body.get("input_transformations", []) != []
        or (isinstance(usage, dict) and usage.get("iterations"))
        or "fallback" in reply.kinds
    )


@lru_cache(maxsize=64)
def _verdict_fields(model: str, has_report: bool) -> JsonObject:
    return {"model": model} | ({"input_transformations": []} if has_report else {})


def _kept_headers(headers: RawHeaders | None) -> dict[str, str]:
    return _shared_headers(tuple(allowed_headers(headers).items())) if headers else _NO_HEADERS


@lru_cache(maxsize=256)
def _shared_headers(pairs: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return dict(pairs)
