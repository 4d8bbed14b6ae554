"""The native format: bare bodies, or envelopes around them as we and other people write them."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, loads, object_at, objects_in, text_at
from inspector.capture.calls import Call, Payload, Record, Written, embedded_json
from inspector.capture.collector import Collector
from inspector.capture.cursor import member_bytes
from inspector.capture.formats import Reader
from inspector.capture.formats.fields import first_of, seconds, status_code
from inspector.capture.formats.loose_answers import is_answer, read_answer_record
from inspector.capture.formats.references import ReferenceReader
from inspector.capture.http.bodies import error_body
from inspector.capture.http.wrappers import unwrapped_body
from inspector.capture.order import file_keys, name_key
from inspector.capture.streams import decode_content
from inspector.protocol.exchange import (
    BETA,
    USER_AGENT,
    Endpoint,
    Fidelity,
    Platform,
    Reread,
    header_pairs,
)

FORMAT_VERSION = 1
VERSION_WITH_REFERENCES = 2
NATIVE = Fidelity(format="native")

_REQUEST_KEYS = ("request", "request_body", "body", "params", "payload", "kwargs", "req")
_RESPONSE_KEYS = ("response", "response_body", "error")
_TIME_KEYS = (
    *("timestamp", "time", "ts", "request_created_at", "created_at"),
    *("recordedAt", "loggedDate", "@timestamp", "_time"),
)
_BESIDE_A_BODY = {"response", "status", "headers", "response_headers", "conversation_id"}
_URL_KEYS = ("url", "uri", "path", "urlPath", "target_url", "request_path")
_BETA_KEYS = ("betas", "beta", BETA)
_AGENT_KEYS = ("user_agent", "http_user_agent")
# With one of these, a list of `messages` is a request, and not a chat or a framework's state.
_SETTINGS = ("model", "max_tokens", "anthropic_version", "modelId", "inferenceConfig")
_INNER_ENVELOPE = re.compile(r'"(?:request|request_body|body|call_type|schemaType)"\s*:')
_BODY_ELSEWHERE = re.compile(r"(?i)body_?(?:b(?:ase)?64|file$)|b(?:ase)?64_?body")


def is_record(value: JsonObject) -> bool:
    """Whether this is surely a request, an envelope around one, or an answer."""
    return is_body(value) or _request_key(value) is not None or is_answer(value)


def is_body(value: JsonObject) -> bool:
    return "messages" in value and not value.keys().isdisjoint(_SETTINGS)


def _read(record: Record, collector: Collector) -> None:
    value = record.value
    if "format_version" in value:
        _check_version(value["format_version"])
    if "messages" in value and "request" not in value:
        collector.add(_bare(record))
    elif key := _request_key(value) or (value.get("request") is not None and "request"):
        call = envelope(record, key)
        if value.get("format_version") == VERSION_WITH_REFERENCES:
            call.body = collector.state(ReferenceReader).whole_body(value, collector.builder.pool)
            call.wire = None
        collector.add(_as_written(call, value) if "format_version" in value else call)
    elif is_answer(value):
        read_answer_record(record, collector)
    elif "model" in value and "max_tokens" in value:
        raise InputError("the request has no list of messages")
    else:
        collector.pass_over_unknown(record.place, value)


def _request_key(value: JsonObject) -> str | None:
    for key in _REQUEST_KEYS:
        held = value.get(key)
        if isinstance(held, dict):
            if "messages" in held:
                return key
            is_call = key in ("request", "req") and not held.keys().isdisjoint(_URL_KEYS)
            is_call = is_call and any("body" in name.lower() for name in held)
            if is_call or "messages" in object_at(held, "body"):
                return key
            if _is_encoded_request(held):
                return key
        elif isinstance(held, str) and held.lstrip("\ufeff \r\n").startswith("{"):
            messages = held.find('"messages"')
            if messages >= 0 and not _INNER_ENVELOPE.search(held, 0, messages):
                return key
        elif held and _is_encoded_request(held):
            return key
    return None


def _is_encoded_request(held: Any) -> bool:
    try:
        body = unwrapped_body(held)
        return isinstance(body, bytes) and b'"messages"' in decode_content(body)
    except InputError:
        return False


def time_of(value: JsonObject) -> float | None:
    return seconds(first_of(value, *_TIME_KEYS))


def http_call(record: Record, fidelity: Fidelity) -> Call:
    """From `{request: {url, headers, body}, response: {status, headers, body}}`."""
    request, response = object_at(record.value, "request"), object_at(record.value, "response")
    headers = header_pairs(request.get("headers"))
    if fidelity.headers and not headers:
        fidelity = replace(fidelity, headers=False)
    call = Call(
        record.place,
        fidelity,
        record.reread,
        body=_body_in(request, "body", "json", "data"),
        url=text_at(request, "url") or text_at(request, "uri") or text_at(request, "path"),
        method=text_at(request, "method"),
        headers=headers,
        status=status_code(first_of(response, "status", "status_code")),
        response_headers=header_pairs(response.get("headers")),
        response=_body_in(response, "body", "body_raw", "json"),
        time=time_of(request) or time_of(record.value) or record.time,
        wire=record.string_at("request", "body") if isinstance(request.get("body"), str) else None,
    )
    return _as_wiremock(call, request, response) if "bodyPatterns" in request else call


def _body_in(message: JsonObject, *keys: str) -> Payload:
    """The body of an HTTP message, or the members that say where else it is."""
    body: Payload = first_of(message, *keys)
    if body is not None:
        return body
    # Such as `body_base64` or `bodyFile`, which make a wrapper of their own.
    return {key: item for key, item in message.items() if _BODY_ELSEWHERE.match(key)} or None


def _as_wiremock(call: Call, request: JsonObject, response: JsonObject) -> Call:
    """A mapping holds the request as matchers, and may keep its response in another file."""
    patterns = objects_in(request["bodyPatterns"])
    bodies = (first_of(pattern, "equalToJson", "equalTo") for pattern in patterns)
    # A stub that matches only a part of the body was written by hand, and records no call.
    call.body = next(filter(None, bodies), None)
    call.url = (call.url or text_at(request, "urlPath")) if call.body else ""
    headers = header_pairs(request.get("headers"))
    call.headers = {name: text_at(rule, "equalTo") or None for name, rule in headers}
    call.response = call.response or response.get("jsonBody") or b""
    file = text_at(response, "bodyFileName")
    call.keys = (name_key(file),) if file else ()
    return call


def _check_version(version: Any) -> None:
    if version in (None, FORMAT_VERSION, VERSION_WITH_REFERENCES):
        return
    if isinstance(version, int) and VERSION_WITH_REFERENCES < version < 10_000:
        raise InputError(
            f"this record has format version {version}, and this release reads up to version "
            f"{VERSION_WITH_REFERENCES}. Upgrade thinking-inspector"
        )
    raise InputError("format_version names no version that exists")


def _bare(record: Record) -> Call:
    value, reread = record.value, record.reread
    if "response" in value or "timestamp" in value:
        # A logger put its own fields beside the body's.
        beside = _BESIDE_A_BODY.union(_TIME_KEYS)
        body = {key: item for key, item in value.items() if key not in beside}
        return replace(envelope(record, "request"), body=body, wire=None)
    keys = file_keys(record.place.file)
    return Call(record.place, NATIVE, reread, value, time=record.time, wire=reread, keys=keys)


def envelope(record: Record, key: str) -> Call:
    """From a logger's own fields, of which `key` holds the request."""
    value, held = record.value, object_at(record.value, key)
    fields = _fields_among(tuple(value))
    response = value.get("response")
    if "messages" in held and (
        response is None or (isinstance(response, dict) and is_answer(response))
    ):
        time = seconds(first_of(value, *fields.time)) or record.time
        call = Call(record.place, NATIVE, record.reread, held)
        call.time, call.wire = time, record.derived(_picker(key))
        call.response = response or _response_beside(value, key)
    else:
        call = _around_http(record, key)
    if fields.url:
        call.url = call.url or str(first_of(value, *fields.url) or "")
    if fields.headers or fields.as_headers:
        sent = header_pairs(call.headers or first_of(value, *fields.headers))
        call.headers = sent + _listed_headers(value) if fields.as_headers else sent
    if "response_headers" in value:
        call.response_headers = header_pairs(value["response_headers"]) or call.response_headers
    if fields.conversation:
        call.conversation_id = str(first_of(value, *fields.conversation) or "")
    if "method" in value:
        call.method = call.method or text_at(value, "method")
    call.status = status_code(first_of(value, *fields.status)) or call.status
    return call


def _around_http(record: Record, key: str) -> Call:
    """The request or the response may be an HTTP message, with the body inside it."""
    value, held = record.value, object_at(record.value, key)
    call = http_call(record, NATIVE)
    is_http = key == "request" and (call.body is not None or "bodyPatterns" in held or call.url)
    if not is_http or "messages" in held:
        call.body = value.get(key) if "messages" in held else held.get("body", value.get(key))
        if key == "request":
            call.headers, call.url, call.method = None, "", ""
        call.wire = _wire(record, key) if call.body is value.get(key) else None
    if call.response is None or is_answer(object_at(value, "response")):
        call.response = _response_beside(value, key)
    return call


class _Fields(NamedTuple):
    """The names under which loggers keep each thing, the likeliest first."""

    time: tuple[str, ...] = _TIME_KEYS
    url: tuple[str, ...] = _URL_KEYS
    headers: tuple[str, ...] = ("headers", "request_headers", "reqheaders")
    as_headers: tuple[str, ...] = (*_BETA_KEYS, *_AGENT_KEYS)
    status: tuple[str, ...] = ("status", "status_code", "response_status")
    conversation: tuple[str, ...] = ("conversation_id", "session_id")


@lru_cache(maxsize=64)
def _fields_among(keys: tuple[str, ...]) -> _Fields:
    """A log's records nearly all have the same keys."""
    return _Fields(*(tuple(name for name in names if name in keys) for names in _Fields()))


def _response_beside(value: JsonObject, request_key: str) -> Payload:
    response: Payload = first_of(value, *_RESPONSE_KEYS)
    if response is None:
        others = (embedded_json(each) for key, each in value.items() if key != request_key)
        return next((each for each in others if is_answer(object_at(each))), None)
    return error_body(response) if response is value.get("error") else response


def _listed_headers(value: JsonObject) -> list[tuple[str, Any]]:
    """Those that a logger keeps as fields."""
    if "format_version" in value:
        return []
    fields = ((BETA, first_of(value, *_BETA_KEYS)), (USER_AGENT, first_of(value, *_AGENT_KEYS)))
    return [field for field in fields if field[1]]


def _wire(record: Record, key: str) -> Reread | None:
    if isinstance(record.value.get(key), str):
        return record.string_at(key)
    return record.derived(_picker(key))


@lru_cache(maxsize=16)
def _picker(key: str) -> Callable[[bytes], bytes]:
    """One for all the records of a log, since each exchange holds on to it."""
    return partial(_request_bytes, key)


def _request_bytes(key: str, line: bytes) -> bytes:
    """The request object's bytes, with the white space that a line could not hold put back."""
    line_breaks = object_at(loads(line)).get("line_breaks") if b'"line_breaks"' in line else None
    try:
        breaks = msgspec.convert(line_breaks or [], list[tuple[int, str]])
    except msgspec.ValidationError:
        raise InputError("line_breaks is not a list of offsets and text") from None
    data, pieces, done = member_bytes(line, key), [], 0
    for offset, text in breaks:
        pieces += [data[done:offset], text.encode("ascii", "replace")]
        done = offset
    return b"".join([*pieces, data[done:]])


_fidelity = lru_cache(maxsize=16)(Fidelity)


def _as_written(call: Call, value: JsonObject) -> Call:
    """Add what only `native_writer` records."""
    limits, betas = value.get("limits"), value.get("betas")
    call.fidelity = _fidelity(
        format=text_at(value, "recorder") or "native",
        headers=value.get("headers_complete") is True,
        thinking_text=value.get("thinking_text") is not False,
        reply_order=value.get("reply_order") is not False,
        settings=value.get("settings") is not False,
        simulated=value.get("simulated") is True,
        rehearsed=value.get("rehearsed") is True,
        redacted=value.get("redacted") is True,
        limits=tuple(map(str, limits)) if isinstance(limits, list) else (),
    )
    call.betas = frozenset(map(str, betas)) if isinstance(betas, list) else None
    call.model, call.incomplete = text_at(value, "model"), text_at(value, "incomplete")
    cut_from = value.get("cut_from")
    is_index = isinstance(cut_from, int) and cut_from >= -1
    call.written = Written(text_at(value, "caller"), cut_from if is_index else None)
    call.complete = value.get("response_complete") is not False
    call.endpoint = value["endpoint"] if value.get("endpoint") in get_args(Endpoint) else None
    call.platform = value["platform"] if value.get("platform") in get_args(Platform) else None
    call.wire = call.wire if value.get("exact") is True else None
    return call


READER = Reader(read_record=_read)
