"""What every reader produces, whatever the format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct

from inspector.base.json import JsonObject, loads, text_at
from inspector.protocol.request import Message, Request

Endpoint = Literal["messages", "count_tokens", "batch"]
Platform = Literal["claude", "bedrock", "bedrock_converse", "vertex", "foundry", "chat_completions"]
Reread = Callable[[], bytes]
"""Reads bytes from the capture again, unmasked. Raises `InputError` if they are gone."""


UNKNOWN_TEXT = "(not in the transcript: "
"""Opens the text that stands in for a message which a transcript lists only by its hash."""

BETA = "anthropic-beta"
VERSION = "anthropic-version"
ORGANIZATION = "anthropic-organization-id"
DIAGNOSTIC = "anthropic-thinking-prefix-mismatch"
REQUEST_ID = "request-id"
AWS_REQUEST_ID = "x-amzn-requestid"
USER_AGENT = "user-agent"

_ALLOWED = frozenset(
    {BETA, VERSION, ORGANIZATION, DIAGNOSTIC, REQUEST_ID, AWS_REQUEST_ID, USER_AGENT}
)

RawHeaders = Mapping[str, Any] | Iterable[tuple[str, Any]]


class Place(Struct, frozen=True, gc=False):
    file: str
    """The name to show. It also tells the files of one capture apart."""
    position: str = ""
    """A line number, or the format's own way to name a record, such as `entry 3`."""

    def __str__(self) -> str:
        return f"{self.file}:{self.position}" if self.position else self.file


class Problem(Struct, frozen=True):
    """Input that may hold Claude traffic and could not be read. It never quotes content."""

    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class Refusal(Struct, frozen=True):
    """A recorded 400 about the history, whose request is missing or could not be read."""

    place: Place
    error: str
    """The API's message, which may quote captured content."""
    client: str = ""
    """As in `Exchange`, where the file shows it."""
    platform: Platform | None = None
    """Where the text around the error shows it."""


class Fidelity(Struct, frozen=True, kw_only=True):
    """What a recorder keeps, so that what it loses is never blamed on the client."""

    format: str
    headers: bool = False
    """Request headers are complete: one that is absent was not sent."""
    thinking_text: bool = True
    reply_order: bool = True
    """A response's blocks are all there, in their order."""
    settings: bool = True
    """`thinking` and the status are kept. Without them a reply says nothing of the account."""
    simulated: bool = False
    """A what-if: its signatures would not verify."""
    rehearsed: bool = False
    """Its replies came from the offline stand-in for the API, not from a model."""
    redacted: bool = False
    """Its content and signatures are stand-ins."""
    limits: tuple[str, ...] = ()
    """Sentences on what this format cannot prove, and on what to capture instead."""


class Response(Struct, frozen=True, eq=False, gc=False):
    status: int | None
    headers: dict[str, str]
    """Allow-listed, with lower-case names."""
    fields: JsonObject
    """The body, or where that is `packed`, those of its fields that a verdict can depend on."""
    reply: Message | None
    """The body's content as an assistant message."""
    complete: bool = True
    """False for a stream that stopped early."""
    packed: bytes = b""
    """An ordinary body as JSON, without its content."""

    @property
    def body(self) -> JsonObject:
        """The message, assembled if it was streamed, or the error. Empty where not recorded."""
        if not (self.packed and self.reply):
            return self.fields
        body: JsonObject = loads(self.packed)
        body["content"] = self.reply.value["content"]
        return body

    @property
    def error(self) -> str:
        return text_at(self.fields["error"], "message") if "error" in self.fields else ""

    @property
    def accepted(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class AnswerIds(Struct, frozen=True, gc=False):
    """The ids by which a ticket may name an exchange. Each is empty where none is recorded."""

    request: str
    aws_request: str
    message: str

    @classmethod
    def of(cls, headers: Mapping[str, str], body: JsonObject) -> "AnswerIds":
        """`headers` are as in `Response`."""
        request = headers.get(REQUEST_ID) or text_at(body, "request_id")
        return cls(request, headers.get(AWS_REQUEST_ID, ""), text_at(body, "id"))


class Exchange(Struct, frozen=True, eq=False, kw_only=True, gc=False):
    """One request, in the Claude API's own schema, and its answer if that was recorded."""

    place: Place
    fidelity: Fidelity
    request: Request
    response: Response | None = None
    model: str = ""
    """The requested model as spelled in the body or the URL."""
    time: float | None = None
    """Seconds since the epoch."""
    conversation_id: str = ""
    caller: str = ""
    """Who sent it, by `metadata.user_id` and session headers. An opaque key: never show it."""
    client: str = ""
    """The framework or SDK that `User-Agent` names, such as `langchain-anthropic/1.9.3`."""
    url: str = ""
    """Without its query or user information, which can hold credentials."""
    headers: dict[str, str] = {}
    """Allow-listed, with lower-case names."""
    betas: frozenset[str] | None = None
    """None where the capture does not show which beta values were sent."""
    endpoint: Endpoint = "messages"
    platform: Platform = "claude"
    incomplete: str = ""
    """Why `request` is not all that was sent, if so. Its blocks cannot be judged."""
    cut_from: int | None = None
    """The first message with a string that the recorder cut short; -1 for `system` or `tools`."""
    reread: Reread | None = None
    """The whole record as captured."""
    wire: Reread | None = None
    """The request body's exact bytes. None where the recorder did not keep them."""

    @property
    def reply(self) -> Message | None:
        return self.response.reply if self.response else None


class Capture(Struct, frozen=True):
    exchanges: tuple[Exchange, ...]
    """In the order they were sent."""
    problems: tuple[Problem, ...] = ()
    """What was not read, and so not judged. With any of these, a capture cannot pass."""
    notes: tuple[str, ...] = ()
    """What was passed over on purpose: other traffic, and requests refused as malformed."""
    refusals: tuple[Refusal, ...] = ()


def name_value_pairs(headers: RawHeaders) -> Iterable[tuple[str, Any]]:
    # A list is the usual case, and is told much more quickly than a `Mapping`.
    if isinstance(headers, list) or not isinstance(headers, Mapping):
        return headers
    return headers.items()


def allowed_headers(headers: RawHeaders | None) -> dict[str, str]:
    """Allow-listed headers under lower-case names, with repeats and lists joined by commas."""
    kept: dict[str, str] = {}
    for name, value in name_value_pairs(headers) if headers else ():
        key = str(name).lower()
        if key in _ALLOWED and value is not None:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            kept[key] = f"{kept[key]},{text}" if key in kept else text
    return kept


def header_pairs(headers: Any) -> list[tuple[str, Any]]:
    """Headers from a mapping, a list of pairs or a list of `{name, value}`. Junk gives none."""
    if isinstance(headers, dict):
        pairs = list(headers.items())
    elif isinstance(headers, list):
        pairs = list(_listed_pairs(headers))
    else:
        return []
    for index, (name, value) in enumerate(pairs):
        if type(name) is not str or type(value) is bytes:
            pairs[index] = str(_decoded(name)), _decoded(value)
    return pairs


def _listed_pairs(items: list[Any]) -> Iterator[tuple[Any, Any]]:
    for item in items:
        if isinstance(item, dict):
            yield item.get("name"), item.get("value")
        elif isinstance(item, (tuple, list)) and len(item) == 2:
            yield item[0], item[1]


def _decoded(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def content_encoding(headers: RawHeaders | None) -> str:
    for name, value in name_value_pairs(headers) if headers else ():
        if str(name).lower() == "content-encoding":
            return str(value[0] if isinstance(value, list) and value else value)
    return ""
