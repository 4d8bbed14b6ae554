"""Gateways' logs: Helicone's request rows, and LiteLLM's logging payloads and spend rows.

LiteLLM logs much in the schema of chat completions, which is translated here into the Claude API's.
"""

from itertools import groupby, takewhile
from typing import Any

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, loads, object_at, objects_in, text_at
from inspector.capture.calls import Call, Record, embedded_json, seconds, status_code
from inspector.capture.collector import OTHER_TRAFFIC, Collector, FileState
from inspector.capture.formats import Reader
from inspector.capture.http.bodies import error_body
from inspector.capture.http.routes import SESSION_HEADERS
from inspector.capture.skim import message_values
from inspector.protocol.exchange import USER_AGENT, Fidelity
from inspector.protocol.normal import content_blocks
from inspector.protocol.pool import Pool
from inspector.protocol.request import Message

HELICONE = Fidelity(
    format="helicone",
    limits=("Helicone keeps no headers, so a missing `anthropic-beta` proves nothing.",),
)

_RESHAPED = "LiteLLM logs no headers and regroups each reply, so a reordered reply cannot be seen."
_UNTRANSLATED = (
    "LiteLLM logs a `completion` call before it translates it, so edits of its own cannot be "
    "seen and paths may differ from the API's. Record between LiteLLM and the API to be sure."
)
LITELLM = Fidelity(format="litellm", reply_order=False, limits=(_RESHAPED,))
LITELLM_COMPLETION = Fidelity(
    format="litellm", reply_order=False, limits=(_RESHAPED, _UNTRANSLATED)
)

_MASKED = "redacted-by-litellm"
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_THINKING_FIELDS = ("type", "thinking", "signature", "data")


def _read_helicone_row(record: Record, collector: Collector) -> None:
    row = record.value
    body = object_at(embedded_json(row.get("request_body")))
    call = Call(
        record.place,
        HELICONE,
        record.reread,
        body=body,
        url=text_at(row, "target_url") or text_at(row, "request_path"),
        status=status_code(row.get("response_status")),
        response=embedded_json(row.get("response_body")),
        time=seconds(row.get("request_created_at")),
        session=text_at(row, "request_user_id"),
    )
    if collector.passes_over(call):
        return
    if "messages" not in body and row.get("signed_body_url"):
        raise InputError(
            "this Helicone row keeps its bodies behind `signed_body_url`, which is never "
            "fetched: export the requests with their bodies"
        )
    collector.add(call)


def _read_litellm_row(record: Record, collector: Collector) -> None:
    row = record.value
    kind = text_at(row, "call_type")
    is_native = "anthropic_messages" in kind
    names = " ".join(text_at(row, key) for key in ("model", "custom_llm_provider")).lower()
    is_claude = "completion" in kind and ("claude" in names or "anthropic" in names)
    # A reply from LiteLLM's own cache never reached the API.
    if not (is_native or is_claude) or row.get("cache_hit") in (True, "True"):
        collector.pass_over(OTHER_TRAFFIC)
        return
    history, pool = collector.state(_TranslatedHistory), collector.builder.pool
    received, metadata = (
        object_at(embedded_json(row.get(key))) for key in ("proxy_server_request", "metadata")
    )
    body = _logged_body(row, received)
    messages = _interned(body.get("messages"), pool)
    if is_native:
        body = with_system_apart(body | {"messages": messages})
    else:
        body |= history.translated(messages, pool)
        if isinstance(body.get("tools"), list):
            body["tools"] = [from_chat_tool(tool) for tool in objects_in(body["tools"])]
    call = Call(
        record.place,
        LITELLM if is_native else LITELLM_COMPLETION,
        record.reread,
        body=body,
        url=text_at(row, "api_base"),
        time=seconds(row.get("startTime")),
        headers=_client_headers(row, received, metadata),
        session=text_at(row, "end_user"),
    )
    call.status, call.response = _answer(row, metadata)
    collector.add_request(call)


def _logged_body(row: JsonObject, received: JsonObject) -> JsonObject:
    """A spend-log row keeps the client's own body, which is better than the reshaped one."""
    sent = object_at(received, "body") or received
    if "messages" not in sent:
        sent = {**object_at(row, "model_parameters"), "messages": row.get("messages")}
    return {**sent, "model": row.get("model") or sent.get("model")}


def _client_headers(row: JsonObject, received: JsonObject, metadata: JsonObject) -> JsonObject:
    """Those that tell who called LiteLLM. The rest say nothing of what it sent on."""
    headers = {
        USER_AGENT: row.get("user_agent") or metadata.get("user_agent"),
        **object_at(metadata, "requester_custom_headers"),
        **object_at(received, "headers"),
    }
    wanted = (USER_AGENT, *SESSION_HEADERS)
    return {name.lower(): value for name, value in headers.items() if name.lower() in wanted}


def _interned(messages: Any, pool: Pool) -> tuple[Message, ...]:
    messages = embedded_json(messages)
    interned = pool.messages(messages) if isinstance(messages, list) else messages
    if (
        not (interned and isinstance(interned, tuple))
        or interned[0].value.get("content") == _MASKED
    ):
        raise InputError(
            "LiteLLM did not log this request's messages: turn message logging on, "
            "and for the spend log set `store_prompts_in_spend_logs`"
        )
    return interned


def _answer(row: JsonObject, metadata: JsonObject) -> tuple[int | None, JsonObject | None]:
    error = object_at(row, "error_information") or object_at(metadata, "error_information")
    if message := text_at(error, "error_message") or text_at(row, "error_str"):
        return status_code(error.get("error_code")), error_body(message)
    response = object_at(embedded_json(row.get("response")))
    if "choices" in response:
        return None, _from_chat_response(response)
    return None, response if "content" in response else None


class _TranslatedHistory(FileState):
    """Works on each distinct message once, however many requests repeat it."""

    def __init__(self) -> None:
        self._translated: dict[tuple[Message, ...], Message] = {}

    def translated(self, messages: tuple[Message, ...], pool: Pool) -> JsonObject:
        """As LiteLLM sends them: neighbours on one side of the conversation become one message."""
        opening = list(takewhile(lambda each: each.role in ("system", "developer"), messages))
        sides = groupby(messages[len(opening) :], lambda m: "user" if m.role == "tool" else m.role)
        return {
            "system": [block for message in opening for block in message.blocks] or None,
            "messages": tuple(self._merged(tuple(run), pool) for _, run in sides),
        }

    def _merged(self, run: tuple[Message, ...], pool: Pool) -> Message:
        if run not in self._translated:
            parts = [pool.message(_from_chat_message(each.value)) for each in run]
            content = [block for part in parts for block in part.blocks]
            self._translated[run] = pool.message({"role": parts[0].role, "content": content})
        return self._translated[run]


def _from_chat_response(body: JsonObject) -> JsonObject:
    """The blocks are grouped by kind: their order in the reply is lost."""
    choice = next(iter(objects_in(body.get("choices"))), {})
    message, finish = object_at(choice, "message"), text_at(choice, "finish_reason")
    translated = {
        "type": "message",
        "id": body.get("id"),
        "model": body.get("model"),
        "role": "assistant",
        "content": _assistant_blocks(message),
        "stop_reason": _STOP_REASONS.get(finish, finish),
        "usage": _usage(object_at(body, "usage")),
    }
    report = object_at(message, "provider_specific_fields").get("input_transformations")
    return translated if report is None else {**translated, "input_transformations": report}


def _from_chat_message(message: JsonObject) -> JsonObject:
    role = message.get("role")
    if role == "assistant":
        return {"role": role, "content": _assistant_blocks(message)}
    if role == "tool":
        result = {"tool_use_id": message.get("tool_call_id"), "content": message.get("content")}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    return {"role": "system" if role == "developer" else role, "content": message.get("content")}


def from_chat_tool(tool: JsonObject) -> JsonObject:
    function = object_at(tool, "function")
    if not function and tool.get("type") == "function":
        function = {key: value for key, value in tool.items() if key != "type"}
    renamed = {"input_schema" if key == "parameters" else key: v for key, v in function.items()}
    return renamed or tool


def _assistant_blocks(message: JsonObject) -> list[JsonObject]:
    extra = object_at(message, "provider_specific_fields")
    thinking = message.get("thinking_blocks") or extra.get("thinking_blocks")
    return [
        *objects_in(extra.get("compaction_blocks")),
        *({k: b[k] for k in _THINKING_FIELDS if k in b} for b in objects_in(thinking)),
        *content_blocks(message.get("content") or None),
        *map(from_chat_tool_call, objects_in(message.get("tool_calls"))),
    ]


def from_chat_tool_call(call: JsonObject) -> JsonObject:
    function = object_at(call, "function")
    arguments: Any = function.get("arguments") or {}
    try:
        arguments = loads(arguments) if isinstance(arguments, str) else arguments
    except InputError:
        arguments = {"arguments": arguments}
    return {
        "type": "tool_use",
        "id": call.get("id"),
        "name": function.get("name"),
        "input": arguments,
    }


def _usage(usage: JsonObject) -> JsonObject:
    """`prompt_tokens` includes what the cache served, and `input_tokens` does not."""
    counts = {key: value for key, value in usage.items() if isinstance(value, int)}
    cached = {key: value for key, value in counts.items() if key.endswith("_input_tokens")}
    if "prompt_tokens" not in counts:
        return {}
    return {
        "input_tokens": max(counts["prompt_tokens"] - sum(cached.values()), 0),
        "output_tokens": counts.get("completion_tokens", 0),
        **cached,
    }


def with_system_apart(body: JsonObject) -> JsonObject:
    """For a log that holds `system` as the first message."""
    messages = body["messages"]
    first = object_at(message_values(messages[:1])[0]) if messages else {}
    if first.get("role") != "system":
        return body
    return {**body, "system": body.get("system") or first.get("content"), "messages": messages[1:]}


HELICONE_READER = Reader(read_record=_read_helicone_row)
LITELLM_READER = Reader(read_record=_read_litellm_row)
