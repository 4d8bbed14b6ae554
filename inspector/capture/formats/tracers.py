"""Tracers' exports: OpenTelemetry's spans, LangSmith's runs and Langfuse's observations.

They hold what an integration chose to log. A call that lacks part of its request is counted and
never judged: without `system`, `tools` or signatures, a broken session would pass for clean.
"""

import re
from collections import defaultdict
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from inspector.base.json import JsonObject, dumps, object_at, objects_in, text_at
from inspector.base.text import counted
from inspector.capture.calls import Call, Record, embedded_json, first_of, seconds
from inspector.capture.collector import (
    OTHER_TRAFFIC,
    RECORD_COMMAND,
    UNKNOWN_RECORD,
    Collector,
    FileState,
    UnreadCalls,
)
from inspector.capture.formats import Reader
from inspector.capture.http import chat
from inspector.capture.http.response import error_body, status_of
from inspector.capture.http.routes import is_messages_request, is_other_vendors_model
from inspector.protocol.exchange import Fidelity

_AS_CALLED = "A trace holds the arguments of a call and no headers, so beta values may be missing."
_UNTRANSLATED = (
    "This trace holds LangChain's messages, so edits that it makes in sending them cannot be "
    "seen, and paths may differ from the API's."
)
_GENERIC = (
    "`gen_ai` attributes leave out `thinking` settings and some fields of blocks, so an edit to "
    "those cannot be seen."
)
OPENINFERENCE = Fidelity(format="otlp", limits=(_AS_CALLED,))
GEN_AI = Fidelity(format="otlp", reply_order=False, settings=False, limits=(_AS_CALLED, _GENERIC))
LANGSMITH = Fidelity(format="langsmith", reply_order=False, limits=(_AS_CALLED,))
LANGFUSE = Fidelity(
    format="langfuse",
    reply_order=False,
    limits=(
        "Langfuse holds what the integration logged, which may differ from what was sent: "
        "treat these verdicts as approximate.",
    ),
)

_MODEL_ATTRIBUTES = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_PROVIDER_ATTRIBUTES = ("gen_ai.provider.name", "gen_ai.system", "llm.system", "llm.provider")
_CHAT_OPERATIONS = ("", "chat", "text_completion", "generate_content")
_FAILED = (2, "STATUS_CODE_ERROR")


class _PartialCalls(FileState):
    """Those of which a tracer did not log the whole request."""

    def __init__(self) -> None:
        self._by_tracer: defaultdict[str, UnreadCalls] = defaultdict(UnreadCalls)

    def add(self, tracer: str, call: Call) -> None:
        unread_calls = self._by_tracer[tracer]
        unread_calls.calls += 1
        unread_calls.reply(object_at(call.response).get("content"))
        unread_calls.error(call.place, text_at(object_at(call.response, "error"), "message"))

    def finish(self, collector: Collector) -> None:
        for tracer, unread_calls in self._by_tracer.items():
            some = f"for {counted(unread_calls.calls, 'call')}, " if collector.exchanges else ""
            collector.unread.append(
                f"{some}this {tracer} export holds no whole request, with its system prompt, tools "
                f"and signatures. {unread_calls}. Run the program under {RECORD_COMMAND}"
            )


class _Spans(FileState):
    """Two instrumentations often trace one call, each span inside the other's."""

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.parents_of_read: set[str] = set()
        self.partial: dict[str, tuple[str, Call]] = {}
        """Those without a whole request, by id, each with its parent's id."""

    def is_read(self, span_id: str, parent_id: str) -> bool:
        return span_id in self.read or span_id in self.parents_of_read or parent_id in self.read

    def finish(self, collector: Collector) -> None:
        left = _PartialCalls()
        for span_id, (parent_id, call) in self.partial.items():
            if not self.is_read(span_id, parent_id) and parent_id not in self.partial:
                left.add("OpenTelemetry", call)
        left.finish(collector)


def _read_span(record: Record, collector: Collector) -> None:
    span, spans = record.value, collector.state(_Spans)
    attributes = _attributes(span.get("attributes"))
    model = str(first_of(attributes, *_MODEL_ATTRIBUTES) or "")
    is_call = (
        attributes.get("openinference.span.kind", "LLM") == "LLM"
        and text_at(attributes, "gen_ai.operation.name") in _CHAT_OPERATIONS
        and attributes.get("logfire.span_type") != "pending_span"
    )
    if not (is_call and _is_claude(model, first_of(attributes, *_PROVIDER_ATTRIBUTES))):
        collector.pass_over(OTHER_TRAFFIC)
        return
    call = _openinference_call(record, attributes) or _gen_ai_call(record, attributes, model)
    call.time = seconds(span.get("startTimeUnixNano"))
    call.session = str(first_of(attributes, "gen_ai.conversation.id", "session.id") or "")
    if (status := object_at(span, "status")).get("code") in _FAILED:
        _note_error(call, text_at(status, "message"))
    span_id, parent_id = text_at(span, "spanId"), text_at(span, "parentSpanId")
    if call.body is None:
        spans.partial[span_id] = parent_id, call
    elif attributes.get("logfire.span_type") == "log":
        # Logfire ends a streamed call's span at once, and logs the call again with its reply.
        collector.add_answer(call)
    elif not spans.is_read(span_id, parent_id):
        spans.read.add(span_id)
        spans.parents_of_read.add(parent_id)
        collector.add_request(call)


def _attributes(listed: Any) -> JsonObject:
    """OTLP's list of keys and typed values, as an object."""
    if isinstance(listed, dict):
        return listed
    return {text_at(each, "key"): _any_value(each.get("value")) for each in objects_in(listed)}


def _any_value(typed: Any) -> Any:
    kind, value = next(iter(object_at(typed).items()), ("", None))
    if kind == "kvlistValue":
        return _attributes(object_at(value).get("values"))
    if kind == "arrayValue":
        return [_any_value(each) for each in objects_in(object_at(value).get("values"))]
    is_integer = kind == "intValue" and re.fullmatch(r"[0-9]{1,19}", str(value))
    return int(str(value)) if is_integer else value


def _openinference_call(record: Record, attributes: JsonObject) -> Call | None:
    sent, output, settings = (
        object_at(embedded_json(attributes.get(key)))
        for key in ("input.value", "output.value", "llm.invocation_parameters")
    )
    call = _traced_call(record, OPENINFERENCE, sent, output, settings)
    return None if call.body is None else call


def _gen_ai_call(record: Record, attributes: JsonObject, model: str) -> Call:
    messages, replies, system, tools = (
        embedded_json(attributes.get(f"gen_ai.{key}"))
        for key in ("input.messages", "output.messages", "system_instructions", "tool.definitions")
    )
    call = Call(place=record.place, fidelity=GEN_AI, body=None, record=record.reread)
    if reply := next(iter(objects_in(replies)), None):
        call.status = 200
        call.response = {
            "id": attributes.get("gen_ai.response.id"),
            "model": attributes.get("gen_ai.response.model"),
            "stop_reason": reply.get("finish_reason"),
            **chat.from_gen_ai(reply),
        }
    # An attribute over the exporter's limit is cut, and is then text and no list.
    cut = attributes.get("anthropic.content.truncated") or isinstance(tools, str)
    cut = cut or (isinstance(system, str) and system.startswith("[{"))
    history = [chat.from_gen_ai(message) for message in objects_in(messages)]
    if history and not cut and chat.is_signed([*history, object_at(call.response)]):
        call.body = {
            "model": model,
            "max_tokens": attributes.get("gen_ai.request.max_tokens"),
            **chat.as_request(history, chat.gen_ai_blocks(system), tools),
        }
        call.keys = (("span", record.place.file, xxh3_64_intdigest(dumps(call.body))),)
    return call


def _read_run(record: Record, collector: Collector) -> None:
    run = record.value
    collector.read_parts(record, "child_runs", "run", _read_run)
    sent, output, extra = (
        object_at(embedded_json(run.get(key))) for key in ("inputs", "outputs", "extra")
    )
    metadata, settings = object_at(extra, "metadata"), object_at(extra, "invocation_params")
    model = text_at(metadata, "ls_model_name") or text_at(sent | settings, "model")
    if run.get("run_type") != "llm" or not _is_claude(model, metadata.get("ls_provider")):
        collector.pass_over(OTHER_TRAFFIC)
        return
    call = _traced_call(record, LANGSMITH, sent, output, {"model": model, **settings})
    call.time = seconds(run.get("start_time"))
    call.session = str(first_of(metadata, "thread_id", "session_id", "conversation_id") or "")
    if version := text_at(object_at(metadata, "lc_versions"), "langchain-anthropic"):
        call.headers = {"user-agent": f"langchain-anthropic/{version}"}
    _note_error(call, text_at(run, "error"))
    if call.body is None:
        collector.state(_PartialCalls).add("LangSmith", call)
    else:
        collector.add_request(call)


def _traced_call(
    record: Record, fidelity: Fidelity, sent: JsonObject, output: JsonObject, settings: JsonObject
) -> Call:
    """From the arguments and the result of a call to the SDK or to a LangChain model."""
    call = Call(place=record.place, fidelity=fidelity, body=None, record=record.reread)
    if (body := chat.from_langchain(sent, settings)) is not None:
        call.fidelity = replace(fidelity, reply_order=False, limits=(_AS_CALLED, _UNTRANSLATED))
        call.body, call.response = body, chat.langchain_reply(output)
        return call
    if "model" in sent | settings and "max_tokens" in sent and is_messages_request(sent, None):
        call.body = {"model": settings.get("model"), **chat.with_system_apart(sent)}
    if "tool_calls" in output:
        # LangSmith keeps only the text and the calls of such a reply.
        output = {key: output.get(key) for key in ("id", "model", "stop_reason")}
    call.response = output if "stop_reason" in output else None
    return call


def _read_langfuse(record: Record, collector: Collector) -> None:
    if "traceId" in record.value:
        _read_observation(record, collector)
        return
    if not objects_in(record.value.get("observations")):
        collector.pass_over(UNKNOWN_RECORD)
    collector.read_parts(record, "observations", "observation", _read_observation)


def _read_observation(record: Record, collector: Collector) -> None:
    row = record.value
    if text_at(row, "type").upper() != "GENERATION":
        return
    if is_other_vendors_model(text_at(row, "model")):
        collector.pass_over(OTHER_TRAFFIC)
        return
    sent, output, settings = (
        object_at(embedded_json(row.get(key))) for key in ("input", "output", "modelParameters")
    )
    call = Call(place=record.place, fidelity=LANGFUSE, body=None, record=record.reread)
    call.response = output if "content" in output else None
    call.time, call.session = seconds(row.get("startTime")), text_at(row, "sessionId")
    _note_error(call, text_at(row, "statusMessage") if row.get("level") == "ERROR" else "")
    if "messages" in sent and not sent.keys().isdisjoint(("system", "tools", "max_tokens")):
        parsed = {key: embedded_json(value) for key, value in settings.items()}
        collector.add(replace(call, body={"model": row.get("model"), **parsed, **sent}))
    else:
        collector.state(_PartialCalls).add("Langfuse", call)


def _is_claude(model: str, provider: Any) -> bool:
    return "claude" in model.lower() or (
        "anthropic" in str(provider).lower() and not is_other_vendors_model(model)
    )


def _note_error(call: Call, text: str) -> None:
    if text:
        call.response = error_body(text.partition("Traceback (most")[0] or text)
        call.status = status_of(call.response)


OTLP_READER = Reader(read_record=_read_span)
LANGSMITH_READER = Reader(read_record=_read_run)
LANGFUSE_READER = Reader(read_record=_read_langfuse)
