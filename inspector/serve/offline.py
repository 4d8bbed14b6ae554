"""The Messages API, offline. The engine judges each request, and this answers as the API would."""

import time
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from itertools import pairwise

from aiohttp import web
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps, object_at, text_at
from inspector.base.text import preview
from inspector.capture.calls import Builder, Call
from inspector.capture.http.routes import ApiRoute, recognise_route
from inspector.engine.verdict import FAILING, PREFIX_FAILING, REASONS, Fate, Slot, Verdict
from inspector.protocol import betas
from inspector.protocol.answer import error_object
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import REQUEST_ID, Exchange, Fidelity, Place, Problem
from inspector.protocol.request import Message, System, Toolset
from inspector.protocol.validity import Fault
from inspector.serve.live import LiveChecker
from inspector.serve.replies import Replies, Script
from inspector.serve.routing import versioned
from inspector.serve.server import Service
from inspector.serve.writer import CaptureWriter, RawExchange

_REHEARSED = Fidelity(format="native", headers=True, rehearsed=True)
_BYTES_PER_TOKEN = 4
_DEFAULT_TRIGGER = 150_000
_PLATFORMS_OWN_SCHEMA = (("bedrock_converse", "messages"), ("bedrock", "count_tokens"))

# The API's own words, since recovery code matches on them.
_BAD_SIGNATURE = "Invalid `signature` in `thinking` block"
_BAD_DATA = "Invalid `data` in `redacted_thinking` block"
_BOUND = (
    f"{_BAD_SIGNATURE}. The block is bound to a different conversation. Remove the block, or set "
    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
)
_NEEDS_BETA = (
    f"That setting requires the `{betas.BINDING_CONTROLS}` value in the `anthropic-beta` header."
)
_MODIFIED = (
    "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified. "
    "These blocks must remain as they were in the original response."
)
_WHAT_DIFFERS = {
    Fate.SYSTEM_CHANGED: "The `system` prompt differs from the one this block was created with.",
    Fate.TOOLS_CHANGED: "The `tools` list differs from the one this block was created with.",
    Fate.MESSAGES_CHANGED: "The earlier `messages` differ from when this block was created.",
}


class OfflineApi(Service):
    def __init__(
        self,
        script: Script,
        checker: LiveChecker,
        writer: CaptureWriter | None,
        say: Callable[[str], None],
        on_judged: Callable[[Verdict], None],
    ) -> None:
        super().__init__("rehearse", say)
        self._script, self._checker, self._writer = script, checker, writer
        self._name = writer.file.path.name if writer else "rehearsal"
        self._on_judged = on_judged
        self._builder, self._sizes = Builder(), _Sizes()
        self._is_continued: dict[str, bool] = {}
        """By the id of each reply on a thread."""
        self._requests = 0
        self.replies = Replies(script)
        self.most_tokens = 0
        """The largest prompt, as it was reported."""
        self.problems: list[Problem] = []
        self.turned_away = 0
        """Requests to a path that is not served, or with a body that the engine cannot take."""

    async def respond(self, request: web.Request) -> web.StreamResponse:
        path = versioned(request.raw_path).partition("?")[0]
        route = recognise_route(path) if request.method == "POST" else None
        if (
            route is None
            or route.endpoint == "batch"
            or (route.platform, route.endpoint) in _PLATFORMS_OWN_SCHEMA
        ):
            asked = preview(f"{request.method} {path}", 100)
            message = f"{asked} is not served: only Messages and token counting are rehearsed"
            self.turned_away += 1
            return self.error(404, "not_found_error", message)
        raw = RawExchange(
            time=time.time(),
            url=f"http://{request.host}{path}",
            query=request.query,
            headers=request.headers,
            request=[await request.content.read()],
            ending="whole",
        )
        place = Place(self._name, str(self._requests + 1))
        try:
            return self._exchange(raw, route, place)
        except InputError as error:
            self.turned_away += 1
            return self.error(400, "invalid_request_error", str(error))
        except Exception as error:
            # Only its kind: the text of an exception can quote the request.
            problem = f"a request could not be judged: {type(error).__name__}"
            self.problems.append(Problem(place, problem))
            return self.error(500, "api_error", problem)

    def _exchange(self, raw: RawExchange, route: ApiRoute, place: Place) -> web.Response:
        """Never yields to another request, so each is judged against all that came before."""
        call = Call(
            place=place,
            fidelity=_REHEARSED,
            body=raw.request[0],
            url=raw.url,
            headers=raw.headers,
            time=raw.time,
        )
        exchange = self._read(call, route)
        previous = text_at(exchange.request.params.get("thread"), "previous_message_id")
        if exchange.request.continues_thread and self._is_continued.get(previous, True):
            return _thread_error(known=previous in self._is_continued)
        self._requests += 1
        seed = hash((self._script.seed, self._requests))
        stamp = xxh3_64_hexdigest(raw.request[0], seed)
        status, body = self._answer(self._checker.engine.preview(exchange), stamp)
        headers = {REQUEST_ID: f"req_rehearsed_{stamp}"}
        if status != 200:
            body["request_id"] = headers[REQUEST_ID]
        elif exchange.request.params.get("thread") and "id" in body:
            self._is_continued |= {previous: True, body["id"]: False}
        data = dumps(body)
        response = web.Response(
            status=status, body=data, headers=headers, content_type="application/json"
        )
        call.status, call.response, call.response_headers = status, data, headers
        answered = replace(exchange, response=self._builder.response(call)[0])
        self._on_judged(self._checker.add(answered))
        if self._writer:
            raw.status, raw.response_headers = status, response.headers.copy()
            raw.response = [data]
            self._writer.add(raw)
        if "content" in body:
            _stream_if_asked(response, body, exchange)
        return response

    def _read(self, call: Call, route: ApiRoute) -> Exchange:
        body = self._builder.body(call)
        if not isinstance(body, dict):
            raise InputError("the request body is not a JSON object")
        exchange = self._builder.exchange(call, body, route, None)
        request = exchange.request
        if not request.continues_thread:
            if not exchange.model:
                raise InputError("model: Field required")
            if not request.messages:
                raise InputError("messages: at least one message is required")
            if exchange.endpoint == "messages" and "max_tokens" not in request.params:
                raise InputError("max_tokens: Field required")
        # Only the new ones at the end, so that the cost does not grow with the history.
        for index in reversed(range(len(request.messages))):
            message = request.messages[index]
            if message in self._sizes:
                break
            if message.role not in ("user", "assistant", "system"):
                raise InputError(f"messages.{index}.role: must be user, assistant or system")
            if message.role != "system" and message.value.get("content") is None:
                raise InputError(f"messages.{index}.content: Field required")
        return exchange

    def _answer(self, verdict: Verdict, stamp: str) -> tuple[int, JsonObject]:
        if refusal := _refusal(verdict, strict=self._script.strict):
            return 400, error_object("invalid_request_error", refusal)
        tokens = self._tokens(self._sizes.of_prompt(verdict))
        if verdict.exchange.endpoint == "count_tokens":
            return 200, {"input_tokens": tokens}
        self.most_tokens = max(self.most_tokens, tokens)
        message = {
            "id": f"msg_rehearsed_{stamp}",
            "type": "message",
            "role": "assistant",
            "model": verdict.exchange.model or verdict.request.model,
            **self._reply(verdict, stamp, tokens),
            "stop_sequence": None,
        }
        if verdict.request.params.get("context_management"):
            message["context_management"] = {"applied_edits": []}
        if not _lacks_beta(verdict):
            message["input_transformations"] = list(_transformations(verdict))
        return 200, message

    def _reply(self, verdict: Verdict, stamp: str, tokens: int) -> JsonObject:
        """`content`, `stop_reason` and `usage`, with a compaction first where one is due."""
        on_demand = verdict.request.asks_for_summary
        strategy = _due_compaction(verdict, tokens)
        content, iterations = [], []
        if on_demand or strategy:
            content.append(self.replies.summary(verdict, stamp, signed=on_demand))
            iterations.append({"type": "compaction", **self._usage(tokens, content)})
            tokens = self._tokens(self._sizes.of_preamble(verdict) + len(dumps(content)))
        if on_demand or strategy.get("pause_after_compaction"):
            stop_reason, usage = "compaction", self._usage(0, [])
        else:
            said = self.replies.content(verdict, stamp)
            content += said
            stop_reason = "tool_use" if said[-1]["type"] == "tool_use" else "end_turn"
            usage = self._usage(tokens, said)
            iterations += [{"type": "message", **usage}] if iterations else []
        usage |= {"iterations": iterations} if iterations else {}
        return {"content": content, "stop_reason": stop_reason, "usage": usage}

    def _usage(self, input_tokens: int, output: list[JsonObject]) -> JsonObject:
        return {
            "input_tokens": input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": self._tokens(len(dumps(output))) if output else 0,
        }

    def _tokens(self, size: int) -> int:
        return max(round(size * self._script.usage_scale / _BYTES_PER_TOKEN), 1)


class _Sizes(dict[Message | System | Toolset, int]):
    """In bytes, each worked out once."""

    _latest: tuple[tuple[Message, ...], int] = ((), 0)
    """The last history and its size, since the next mostly only appends."""

    def __missing__(self, part: Message | System | Toolset) -> int:
        self[part] = size = len(dumps(part.value)) if part.value else 0
        return size

    def of_preamble(self, verdict: Verdict) -> int:
        return self[verdict.request.system] + self[verdict.request.tools]

    def of_prompt(self, verdict: Verdict) -> int:
        messages, (known, size) = _since_summary(verdict), self._latest
        if messages[: len(known)] != known:
            known, size = (), 0
        size += sum(map(self.__getitem__, messages[len(known) :]))
        self._latest = messages, size
        return self.of_preamble(verdict) + size


def _lacks_beta(verdict: Verdict) -> bool:
    return betas.lacks(verdict.exchange.betas, betas.BINDING_CONTROLS)


def _since_summary(verdict: Verdict) -> tuple[Message, ...]:
    return verdict.request.messages[verdict.compared_from :]


def _due_compaction(verdict: Verdict, tokens: int) -> JsonObject:
    """The strategy whose threshold the prompt has reached, or an empty one."""
    for edit in verdict.request.compaction_strategies:
        trigger = object_at(edit, "trigger").get("value")
        if tokens >= (trigger if isinstance(trigger, int) else _DEFAULT_TRIGGER):
            # Under scaled usage a summary alone can pass the threshold, again and again.
            turns = (message.role == "assistant" for message in _since_summary(verdict)[1:])
            return edit if any(turns) else {}
    return {}


def _refusal(verdict: Verdict, *, strict: bool) -> str:
    """A malformed request is always refused. One whose thinking fails, only if `strict`."""
    for fault in verdict.faults:
        if strict or fault.cause != Cause.REPLY_REWRITTEN:
            return _fault_text(fault, verdict)
    return _binding_text(verdict) if strict and verdict.outcome == "rejected" else ""


def _fault_text(fault: Fault, verdict: Verdict) -> str:
    if fault.cause == Cause.REPLY_REWRITTEN:
        return f"{fault.path}: {_MODIFIED}"
    if fault.cause == Cause.BLOCK_BINDING_INVALID and _lacks_beta(verdict):
        mode = verdict.request.thinking_type
        return f"thinking.{mode}.block_binding: Extra inputs are not permitted"
    return f"{fault.path}: {fault.reason}"


def _binding_text(verdict: Verdict) -> str:
    for slot, fate in verdict.fated(FAILING):
        if fate == Fate.BAD_SIGNATURE:
            kind = verdict.request.messages[slot.message].kinds[slot.index or 0]
            return f"{slot.path}: {_BAD_SIGNATURE if kind == 'thinking' else _BAD_DATA}"
    slot, fate = next(verdict.fated(PREFIX_FAILING))
    sentences = (_BOUND, _NEEDS_BETA if _lacks_beta(verdict) else "", _WHAT_DIFFERS.get(fate))
    return f"{_folded_path(verdict, slot)}: {' '.join(filter(None, sentences))}"


def _folded_path(verdict: Verdict, slot: Slot) -> str:
    """The API counts a system message, or a repeat of a role, as part of the message before."""
    messages = verdict.request.messages[: slot.message + 1]
    index, offset = 0, 0
    for before, message in pairwise(each for each in messages if each.role != "system"):
        folds = message.role == before.role
        index, offset = index + (not folds), offset + len(before.blocks) if folds else 0
    return f"messages.{index}.content.{offset + (slot.index or 0)}"


def _transformations(verdict: Verdict) -> Iterator[JsonObject]:
    """Where the API would have refused the request, its failing blocks count as dropped."""
    for slot, fate in verdict.fated(FAILING):
        if fate != Fate.BAD_SIGNATURE:
            allowed = verdict.outcome == "allowed" and fate in PREFIX_FAILING
            kind = "thinking_mismatch_allowed" if allowed else "thinking_dropped"
            yield {"type": kind, "path": slot.path, "reason": REASONS[fate]}


def _thread_error(*, known: bool) -> web.Response:
    """The SDKs answer either by sending the whole conversation again."""
    status, kind, code, reason = (
        (400, "invalid_request_error", "thread_already_continued", "has been continued already")
        if known
        else (404, "not_found_error", "thread_not_found", "is on no thread")
    )
    body = error_object(kind, f"thread.previous_message_id: this response {reason}")
    body["error"]["details"] = {"error_code": code}
    return web.json_response(body, status=status)


def _stream_if_asked(response: web.Response, message: JsonObject, exchange: Exchange) -> None:
    """Spells the whole message as server-sent events, or as Bedrock's frames."""
    if exchange.url.endswith("-stream"):
        response.content_type = "application/vnd.amazon.eventstream"
        response.body = b"".join(map(_bedrock_frame, _events(message)))
    elif exchange.request.params.get("stream"):
        response.content_type = "text/event-stream"
        response.body = b"".join(
            b"event: %b\ndata: %b\n\n" % (event["type"].encode(), dumps(event))
            for event in _events(message)
        )


def _events(message: JsonObject) -> Iterator[JsonObject]:
    usage = {key: value for key, value in message["usage"].items() if key != "iterations"}
    usage["output_tokens"] = 1
    opening: JsonObject = {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        start, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _in_pieces(block: JsonObject) -> tuple[JsonObject, list[JsonObject]]:
    """The fields that a streamed block starts without, and the deltas that fill them in."""

    def halves(kind: str, key: str, text: str) -> list[JsonObject]:
        middle = len(text) // 2
        return [{"type": kind, key: half} for half in (text[:middle], text[middle:]) if half]

    match block["type"]:
        case "text":
            return {"text": ""}, halves("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            text = halves("thinking_delta", "thinking", block["thinking"])
            return {"thinking": "", "signature": ""}, [*text, signature]
        case "tool_use":
            json = dumps(block["input"]).decode()
            return {"input": {}}, halves("input_json_delta", "partial_json", json)
        case "compaction" if "signature" not in block:
            return {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
    return {}, []


def _bedrock_frame(event: JsonObject) -> bytes:
    """One message of an AWS event stream."""
    fields = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(
        b"%c%b\x07%b%b" % (len(name), name, len(value).to_bytes(2), value)
        for name, value in fields.items()
    )
    payload = dumps({"bytes": b64encode(dumps(event)).decode()})
    lengths = (16 + len(headers) + len(payload)).to_bytes(4) + len(headers).to_bytes(4)
    frame = lengths + zlib.crc32(lengths).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)
