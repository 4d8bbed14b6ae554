"""Writes lines of the native format. Each ends with a newline and holds no credential header."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from msgspec import to_builtins

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps, loads
from inspector.capture.formats.native import FORMAT_VERSION, VERSION_WITH_REFERENCES
from inspector.capture.formats.references import ReferenceWriter
from inspector.capture.http.routes import caller_of, public_url, session_of
from inspector.capture.masking import ExchangeMasker
from inspector.protocol.exchange import Exchange, Fidelity, RawHeaders, allowed_headers
from inspector.protocol.request import Request

# In valid JSON a line break is never inside a string, so it can be lifted out and put back.
_LINE_BREAK = re.compile(rb"[\r\n][ \t\r\n]*")
_HOLDS_MESSAGES_ONCE = "claude-code"
_BLANKS = b" \t\r\n"
_MCP_TOKEN_KEY = b'"authorization_token"'
_MCP_TOKEN = re.compile(rb'(%b\s*:\s*")([^"\\]*(?:\\.[^"\\]*)*)' % _MCP_TOKEN_KEY)


def capture_lines(exchanges: Iterable[Exchange]) -> Iterator[bytes]:
    """The lines of one file, in version 1 of the format unless they come from a transcript."""
    references = ReferenceWriter()
    for exchange in exchanges:
        if exchange.fidelity.format == _HOLDS_MESSAGES_ONCE:
            fields, body = references.shortened(exchange.request)
            fields |= {"format_version": VERSION_WITH_REFERENCES}
            yield _exchange_line(exchange, dumps(body), fields)
        else:
            yield exchange_line(exchange)


def exchange_line(exchange: Exchange, messages: Iterable[bytes] | None = None) -> bytes:
    """A line that reads back, by itself, to the same verdicts as this exchange.

    `messages`, each as JSON, take the place of the request's own.
    """
    request = exchange.request
    if messages is None:
        messages = [message.encoded for message in request.messages]
    # The messages are JSON already, so they are put into the empty list that ends the body.
    without_messages = dumps(Request(request.system, request.tools, (), request.params).body())
    sent = b"%b%b]}" % (without_messages.removesuffix(b"]}"), b",".join(messages))
    return _exchange_line(exchange, sent, {})


def _exchange_line(exchange: Exchange, sent: bytes, more_fields: JsonObject) -> bytes:
    before = _opening(exchange.time, exchange.conversation_id, exchange.url, exchange.headers)
    before |= _fidelity_fields(exchange.fidelity)
    if exchange.caller:
        before["caller"] = exchange.caller
    if exchange.cut_from is not None:
        before["cut_from"] = exchange.cut_from
    if exchange.betas is not None:
        before["betas"] = sorted(exchange.betas)
    if exchange.model != exchange.request.model:
        before["model"] = exchange.model
    before["endpoint"], before["platform"] = exchange.endpoint, exchange.platform
    if exchange.incomplete:
        before["incomplete"] = exchange.incomplete
    before |= more_fields
    response = exchange.response
    if response is None:
        return _line(before, sent, {})
    body = response.body | {"content": response.reply.blocks} if response.reply else response.body
    return _line(before, sent, _answer(response.status, response.headers, body, response.complete))


@lru_cache(maxsize=16)
def _fidelity_fields(fidelity: Fidelity) -> JsonObject:
    return _present(
        headers_complete=fidelity.headers,
        simulated=fidelity.simulated,
        recorder=fidelity.format if fidelity.format != "native" else None,
        thinking_text=None if fidelity.thinking_text else False,
        reply_order=None if fidelity.reply_order else False,
        settings=None if fidelity.settings else False,
        rehearsed=fidelity.rehearsed or None,
        redacted=fidelity.redacted or None,
        limits=list(fidelity.limits) or None,
    )


def recorded_line(
    request: bytes,
    *,
    time: float | None = None,
    url: str = "",
    headers: RawHeaders | None = None,
    status: int | None = None,
    response_headers: RawHeaders | None = None,
    response: JsonObject | None = None,
    complete: bool = True,
    rehearsed: bool = False,
) -> bytes:
    """A line that keeps the exact bytes of `request`, a decompressed JSON object.

    `headers` are all that were sent. `response` is a body from `read_answer`.
    Raises `InputError` if `request` is not a JSON object.
    """
    body = loads(request)
    if not isinstance(body, dict):
        raise InputError("the request body is not a JSON object")
    before = _opening(time, "", url, headers)
    before |= {"headers_complete": True, "simulated": False, "exact": True}
    caller = caller_of(body.get("metadata"), session_of(headers))
    before |= _present(caller=caller or None, rehearsed=rehearsed or None)
    request, line_breaks = _on_one_line(request)
    after = _answer(status, response_headers, response, complete)
    return _line(before, request, after | _present(line_breaks=line_breaks or None))


def masked_lines(exchanges: Iterable[Exchange]) -> Iterator[bytes]:
    """With a stand-in for each credential in the content."""
    return capture_lines(map(ExchangeMasker().mask, exchanges))


def mcp_tokens(request: bytes) -> list[str]:
    """The credentials that a body holds for MCP servers. A line has `*` in their place."""
    return [token.decode(errors="replace") for _, token in _MCP_TOKEN.findall(request)]


def _opening(
    time: float | None, conversation_id: str, url: str, headers: RawHeaders | None
) -> JsonObject:
    fields: JsonObject = {"format_version": FORMAT_VERSION}
    if time is not None:
        # This is ISO 8601 with a Z, in a third of the time that `isoformat` takes.
        fields["timestamp"] = to_builtins(datetime.fromtimestamp(time, UTC))
    if conversation_id:
        fields["conversation_id"] = conversation_id
    if shown_url := public_url(url):
        fields["url"] = shown_url
    fields["headers"] = allowed_headers(headers)
    return fields


def _answer(
    status: int | None, headers: RawHeaders | None, body: JsonObject | None, complete: bool
) -> JsonObject:
    fields: JsonObject = {}
    if status is not None:
        fields["status"] = status
    if kept_headers := allowed_headers(headers):
        fields["response_headers"] = kept_headers
    if body:
        fields["response"] = body
    if not complete:
        fields["response_complete"] = False
    return fields


def _present(**fields: Any) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


def _line(before: JsonObject, request: bytes, after: JsonObject) -> bytes:
    closing = b"," + dumps(after)[1:] if after else b"}"
    line = b"".join((dumps(before)[:-1], b',"request":', request, closing, b"\n"))
    # `find` is several times quicker than the pattern, and few lines hold a token.
    if line.find(_MCP_TOKEN_KEY) < 0:
        return line
    return _MCP_TOKEN.sub(lambda token: token[1] + b"*" * len(token[2]), line)


def _on_one_line(request: bytes) -> tuple[bytes, list[tuple[int, str]]]:
    """The object without line breaks or padding, and each piece taken out, with its offset."""
    core = request.strip(_BLANKS)
    leading = len(request) - len(request.lstrip(_BLANKS))
    taken, removed = [(0, request[:leading])], 0
    if b"\n" in core or b"\r" in core:
        for match in _LINE_BREAK.finditer(core):
            taken.append((match.start() - removed, match[0]))
            removed += len(match[0])
    taken.append((len(core) - removed, request[leading + len(core) :]))
    line = _LINE_BREAK.sub(b"", core) if removed else core
    return line, [(offset, text.decode()) for offset, text in taken if text]
