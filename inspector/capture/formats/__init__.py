"""The table of capture formats, and how each is told by its content.

A format is a `Reader` in a module here, and a row in `FORMATS`. Its module is imported only when
the format is met.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from inspector.base.json import JsonObject

if TYPE_CHECKING:
    from inspector.capture.calls import Record
    from inspector.capture.collector import Collector
    from inspector.capture.sources import Source
    from inspector.capture.streams import Stream

    ReadFile = Callable[[Source, Stream, Collector], Iterator[None]]


class Reader(NamedTuple):
    read_record: "Callable[[Record, Collector], None] | None" = None
    """Reads one JSON record."""
    read_file: "ReadFile | None" = None
    """Reads a file that is not JSON, yielding after each record."""


class Format(NamedTuple):
    name: str
    reader: str
    """Where its `Reader` is, as `module.NAME`."""
    keys: tuple[str, ...] = ()
    """A JSON record is in this format if it has all the keys in one of these lists."""
    mark: bytes = b""
    """A file that is not JSON is in this format if this pattern is found near its start."""


_BOM = rb"(?:\xef\xbb\xbf)?"

# The first that fits is taken.
FORMATS = (
    Format("native", "native.READER", ("format_version request",)),
    Format("har", "har.HAR_READER", ("startedDateTime request",)),
    Format("claude-trace", "har.CLAUDE_TRACE_READER", ("logged_at request",)),
    Format(
        "claude-tap",
        "claude_tap.READER",
        (
            "__claude_tap_compact_trace__",
            "__claude_tap_compact_record__",
            "turn duration_ms request",
            "turn duration_ms messages response",
        ),
        rb"\ASQLite format 3\0",
    ),
    Format(
        "claude-code",
        "claude_code.TRANSCRIPT_READER",
        ("type sessionId", "type leafUuid", "type messageId snapshot"),
    ),
    Format("claude-code-bodies", "claude_code.INDEX_READER", ("request_file",)),
    Format(
        "litellm",
        "gateways.LITELLM_READER",
        ("call_type model_parameters", "call_type proxy_server_request"),
    ),
    Format(
        "helicone",
        "gateways.HELICONE_READER",
        ("request_created_at response_status", "signed_body_url"),
    ),
    Format("bedrock-log", "api_logs.BEDROCK_READER", ("schemaType modelId",)),
    Format("batch", "api_logs.BATCH_READER", ("custom_id params", "custom_id result")),
    Format("otlp", "tracers.OTLP_READER", ("spanId attributes",)),
    Format("langsmith", "tracers.LANGSMITH_READER", ("run_type inputs",)),
    Format(
        "langfuse",
        "tracers.LANGFUSE_READER",
        ("observations", "traceId type input", "traceId type startTime"),
    ),
    Format("mitmproxy", "mitmproxy.READER", mark=rb"\A\d+:\d+:[a-z_]+[;,]"),
    Format("httprr", "cassettes.HTTPRR_READER", mark=rb"\A\s*httprr trace v1\n"),
    Format(
        "vcr",
        "cassettes.VCR_READER",
        ("interactions", "http_interactions"),
        rb"(?m)^%s(?:(?:http_)?interactions|requests|when):" % _BOM,
    ),
    Format(
        "csv",
        "csv_rows.READER",
        mark=rb'(?:\A%s|[,;\t\n])"[^"\n]{0,300}\{\s*""[\w@]' % _BOM,
    ),
    Format("python-log", "sdk_logs.PYTHON_READER", mark=rb"Request options: \{'method'"),
    Format(
        "typescript-log", "sdk_logs.TYPESCRIPT_READER", mark=rb"\[log_[0-9a-f]{6}\] sending request"
    ),
    Format("curl", "curl.READER", mark=rb"(?m)^%s[ \t]*(?:[$>%%] )?curl(?:\.exe)?\s" % _BOM),
    Format(
        "sse", "api_logs.SSE_READER", mark=rb"\A%s\s*(?:event: ?message_start|data: ?\{)" % _BOM
    ),
)
FORMAT_NAMES = tuple(each.name for each in FORMATS)

_KEY_SETS = [(each.name, frozenset(keys.split())) for each in FORMATS for keys in each.keys]
_OPENS_AS_JSON = rb'%s\s*(?:\{\s*(?:["}]|\Z)|\[\s*(?:[{\]]|"\{)|"\{(?!\s*""))' % _BOM


@cache
def reader_of(name: str) -> Reader:
    module, _, attribute = FORMATS[FORMAT_NAMES.index(name)].reader.partition(".")
    reader: Reader = getattr(import_module(f"{__name__}.{module}"), attribute)
    return reader


def opens_as_json(head: bytes) -> bool:
    return re.match(_OPENS_AS_JSON, head) is not None


def file_reader(head: bytes, forced: str | None) -> "ReadFile | None":
    """What reads a file that opens with `head`. None for JSON records."""
    if forced:
        reader = reader_of(forced)
        return None if reader.read_record and opens_as_json(head) else reader.read_file
    if opens_as_json(head):
        return None
    marked = (each.name for each in FORMATS if each.mark and re.search(each.mark, head))
    return next((reader_of(name).read_file for name in marked), None)


def format_with_keys(value: JsonObject) -> str | None:
    keys = value.keys()
    return next((name for name, needed in _KEY_SETS if keys >= needed), None)
