"""Reads a body: the wrapping and encoding that it was saved in, and the message or error in it."""

import re
import zlib
from collections.abc import Iterable
from io import BytesIO
from typing import Any

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps, loads, object_at, objects_in, text_at
from inspector.capture.http.converse import translate_events, translate_response
from inspector.capture.http.events import (
    LOOKS_LIKE_SSE,
    Assembler,
    from_base64,
    looks_like_eventstream,
    read_eventstream,
    read_sse,
)
from inspector.capture.streams import BODY_TOO_BIG, GZIP_MAGIC, MAX_RECORD, ZSTD_MAGIC
from inspector.protocol.answer import error_object, find_pasted_error, read_error

# The members under which cassettes, Helicone and Bedrock's token counter keep a body.
_HOLDERS = (
    *("base64_string", "string", "value", "chunks", "content", "streamed_data"),
    *("input", "converse", "invokeModel"),
)
_BODY_KINDS = ("json", "text", "binary", "none")
_LARGEST_WRAPPER = 3
_HEX = re.compile(r"(?:[0-9a-f]{2})++")
_PLAIN = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]]|event:|data:|<[!a-zA-Z]{4}|\Z)|\0\0|[ -~]{24}')
_ENCODING_DAMAGED = "a compressed body is damaged"
_LONGEST = 64 << 10
_STATUSES = {
    "invalid_request_error": 400,
    "validationException": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "overloaded_error": 529,
}


class Assembled(Struct, frozen=True):
    body: JsonObject
    complete: bool = True
    damage: str = ""
    """What could not be read, if anything."""


def read_answer(body: Any, status: int | None = None, content_encoding: str = "") -> Assembled:
    """Reads an object, a list of events, or JSON or a stream as text or bytes. Never raises."""
    failed = status is not None and status >= 400
    try:
        if isinstance(body, InputError):
            raise body
        body = unwrapped_body(body)
        if isinstance(body, (str, bytes)):
            return _from_bytes(decode_content(body, content_encoding), status, failed)
        return _from_value(body, failed)
    except InputError as error:
        return Assembled({}, False, f"the response cannot be read: {error}")


def _from_bytes(data: bytes, status: int | None, failed: bool) -> Assembled:
    if not data.strip():
        return Assembled({})
    if LOOKS_LIKE_SSE.match(data):
        return _assembled(read_sse(data))
    if looks_like_eventstream(data):
        return _assembled(translate_events(read_eventstream(data)))
    try:
        return _from_value(loads(data), failed)
    except InputError:
        text = data.decode("utf-8", "replace")
        if failed or (status is None and find_pasted_error(text)):
            return Assembled(error_body(text))
        raise


def _from_value(value: Any, failed: bool) -> Assembled:
    if isinstance(value, list):
        items = objects_in(value)
        if len(items) == 1 and "error" in items[0]:
            return Assembled(error_body(items[0]))
        return _assembled(translate_events(map(_event, items))) if items else Assembled({})
    body = object_at(value)
    if "output" in body and object_at(body, "output", "message"):
        return Assembled(translate_response(body))
    if body and "content" not in body and (failed or body.get("error")):
        return Assembled(error_body(body))
    return Assembled(body)


def _assembled(events: Iterable[Any]) -> Assembled:
    """The message that these events spell. They may stop by raising `InputError`."""
    assembler = Assembler()
    try:
        for event in events:
            if isinstance(event, dict):
                assembler.take(event)
    except InputError as error:
        return Assembled(assembler.message(), False, str(error))
    return Assembled(assembler.message(), assembler.complete)


def _event(item: JsonObject) -> Any:
    """Recorders keep an event as it is, or as its name and data."""
    data = item.get("data", item)
    data = loads(data) if isinstance(data, str) and data.startswith("{") else data
    name = text_at(item, "event")
    return {"type": name, **data} if name and isinstance(data, dict) else data


def unwrapped_body(body: Any) -> Any:
    """The body inside what a recorder put around it. Anything else is returned as it is."""
    while isinstance(body, dict) and len(body) <= _LARGEST_WRAPPER and "messages" not in body:
        kind = text_at(body, "kind") or text_at(body, "type")
        key = next((key for key in _HOLDERS if key in body), None)
        if key is None or (key == "content" and not (kind in _BODY_KINDS and len(body) == 2)):
            return None if kind == "empty" else body
        body = body[key]
        if key == "chunks" and isinstance(body, list):
            return "\n\n".join(map(str, body))
        if key == "invokeModel":
            body, kind = object_at(body).get("body"), "base64"
        if isinstance(body, str) and (kind in ("base64", "binary") or key == "base64_string"):
            return from_base64(body)
    if isinstance(body, dict):
        return body
    # nock spells a binary body in hex, whole or in chunks.
    chunks = [body] if isinstance(body, str) else body if isinstance(body, list) else None
    if chunks and all(isinstance(chunk, str) and _HEX.fullmatch(chunk) for chunk in chunks):
        return bytes.fromhex("".join(chunks))
    return body


def decode_content(data: bytes | str, content_encoding: str = "") -> bytes:
    """The decompressed body, or as much of it as is there.

    Recorders often decompress a body and keep its header, so the bytes decide. The header counts
    only for the encodings that have no magic number.
    """
    if isinstance(data, str):
        data = data.encode("utf-8", "backslashreplace")
    if data.startswith(GZIP_MAGIC):
        return _inflate(data, zlib.MAX_WBITS | 16)
    if data.startswith(ZSTD_MAGIC):
        return _unzstd(data)
    encoding = content_encoding.strip().lower()
    if encoding not in ("br", "deflate") or _PLAIN.match(data):
        return data
    if encoding == "br":
        return _unbrotli(data)
    return _inflate(data, zlib.MAX_WBITS if data[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)


def _inflate(data: bytes, window_bits: int) -> bytes:
    output = bytearray()
    while data:
        inflater = zlib.decompressobj(window_bits)
        try:
            output += inflater.decompress(data, MAX_RECORD + 1 - len(output))
        except zlib.error:
            raise InputError(_ENCODING_DAMAGED) from None
        _check_size(output)
        data = inflater.unused_data if inflater.unused_data.startswith(GZIP_MAGIC) else b""
    return bytes(output)


def _unzstd(data: bytes) -> bytes:
    import zstandard

    output = bytearray()
    reader = zstandard.ZstdDecompressor().stream_reader(BytesIO(data), read_across_frames=True)
    try:
        while piece := reader.read(1 << 20):
            output += piece
            _check_size(output)
    except zstandard.ZstdError:
        raise InputError(_ENCODING_DAMAGED) from None
    return bytes(output)


def _unbrotli(data: bytes) -> bytes:
    import brotli

    output = bytearray()
    decompressor = brotli.Decompressor()
    try:
        while piece := decompressor.process(data, output_buffer_limit=1 << 20):
            output += piece
            _check_size(output)
            data = b""
    except brotli.error:
        raise InputError(_ENCODING_DAMAGED) from None
    return bytes(output)


def _check_size(output: bytearray) -> None:
    if len(output) > MAX_RECORD:
        raise InputError(BODY_TOO_BIG)


def error_body(answer: Any) -> JsonObject:
    """An error in the Claude API's shape, from whatever a platform, gateway or log made of it."""
    if isinstance(answer, str):
        try:
            answer = object_at(loads(answer)) or answer
        except InputError:
            kind = next((kind for kind in _STATUSES if kind in answer), "error")
            return error_object(kind, find_pasted_error(answer) or answer[:_LONGEST].strip())
    body = error = object_at(answer)
    while isinstance(error.get("error"), dict):
        error = error["error"]
    wrapped = (text_at(error, key) for key in ("message", "Message", "error", "detail"))
    message = next(filter(None, wrapped), "")
    if "{" in message:
        message = find_pasted_error(message) or message
    elif read_error(message).kind == "other":
        # A gateway may say something of its own, and quote the API in another field.
        quoted = find_pasted_error(dumps(body, convert=str).decode())
        message = quoted if read_error(quoted).kind != "other" else message
    if message == text_at(body.get("error"), "message"):
        return body
    return error_object(text_at(error, "type") or "error", message)


def status_of(error: JsonObject) -> int | None:
    """The status that goes with an error body, for a log that kept only the body."""
    details = object_at(error, "error")
    found = read_error(text_at(details, "message"))
    if found.path or found.kind != "other":
        return 400
    return _STATUSES.get(text_at(details, "type"))
