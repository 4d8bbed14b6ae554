"""What the offline API says: seeded replies, which call only the tools that the user named."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from math import inf
from random import Random
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps, loads, object_at, objects_in, text_at
from inspector.base.text import preview
from inspector.engine.verdict import Verdict
from inspector.protocol.request import Message, Request, after_last_reply, tool_name

DEFAULT_ROUNDS = 4
STAND_IN = "rehearsed/stand/in/"
"""What each of our signatures starts with."""

# The ways in which a reply opens. A run meets each in this order, and after that at random.
_OPENINGS = (
    ("thinking",),
    ("empty thinking",),
    ("thinking", "redacted thinking"),
    ("thinking", "text", "empty thinking"),
    ("redacted thinking", "text"),
    ("empty thinking", "thinking"),
    ("thinking", "text"),
)
_PARALLEL_EVERY = 3
_OUR_TEXT = "Rehearsed reply"
# The API runs these itself, so a client has no call to answer.
_SERVER_TOOL = re.compile(r"web_|code_execution|tool_search|mcp_|advisor|wait_")
_LARGEST_SCALE = 1_000_000

_DEEPEST = 12
_LONGEST = 1000
# A schema that requires itself, or nests long arrays, describes a value too large to build.
_MOST_VALUES = 10_000
_FORMATS = {
    "date": "2027-01-01",
    "date-time": "2027-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "email": "rehearsal@example.invalid",
    "hostname": "example.invalid",
    "uri": "https://example.invalid/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


class NamedTool(Struct, frozen=True):
    """A tool that the user allows to be called."""

    name: str
    arguments: JsonObject | None = None
    """None to build them from the tool's schema."""


class Script(Struct, frozen=True, kw_only=True):
    """How the offline API behaves."""

    tools: tuple[NamedTool, ...] = ()
    rounds: int = DEFAULT_ROUNDS
    """Replies that call tools, ahead of the one that ends a turn."""
    strict: bool = False
    usage_scale: float = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.rounds < 0:
            raise InputError("the number of rounds cannot be negative")
        if not 0 < self.usage_scale <= _LARGEST_SCALE:
            raise InputError(f"the usage scale must be above 0, and at most {_LARGEST_SCALE:,}")


def named_tools(tools: Iterable[str] | Mapping[str, JsonObject | None]) -> tuple[NamedTool, ...]:
    """From `NAME` or `NAME=JSON`, or from arguments by name. Raises `InputError`."""
    if isinstance(tools, Mapping):
        tools = [n if a is None else f"{n}={dumps(a).decode()}" for n, a in tools.items()]
    return tuple(map(_named_tool, [tools] if isinstance(tools, str) else tools))


def _named_tool(text: str) -> NamedTool:
    if not isinstance(text, str):
        raise InputError("give a tool by its name: its definition comes with the agent's request")
    name, equals, json = text.partition("=")
    if not name:
        raise InputError("a tool needs a name")
    try:
        arguments = loads(json) if equals else None
    except InputError as error:
        raise InputError(f"the arguments of {preview(name)}: {error}") from None
    if equals and not isinstance(arguments, dict):
        raise InputError(f"the arguments of {preview(name)} are not a JSON object")
    return NamedTool(name, arguments)


class Replies:
    """Writes the content of each reply. `stamp` is what makes its ids and signatures unique."""

    def __init__(self, script: Script) -> None:
        self._tools, self._rounds = script.tools, script.rounds
        self._random = Random(script.seed)
        self._replies = self._calls = self._call_rounds = 0
        # A client may cut the history, so the rounds of a turn cannot be counted in it.
        self._round_of_call: dict[str, int] = {}
        self._round_of_summary: dict[str, int] = {}
        self._latest_round = 0
        self.offered: dict[str, None] = {}
        """Every tool that a request has offered, in order."""

    def content(self, verdict: Verdict, stamp: str) -> list[JsonObject]:
        request = verdict.request
        self._replies += 1
        calls = self._tool_calls(verdict, stamp)
        opening = self._opening() if _thinks(verdict) else ()
        if object_at(request.params, "output_config", "format") or request.forces_a_tool:
            opening = tuple(kind for kind in opening if kind != "text")
        elif not calls and opening[-1:] == ("text",):
            opening = opening[:-1]
        omitted = text_at(request.params.get("thinking"), "display") == "omitted"
        blocks = [
            self._block(kind, f"{stamp}-{index}", omitted) for index, kind in enumerate(opening)
        ]
        return blocks + (calls or [self._closing_text(request)])

    def summary(self, verdict: Verdict, stamp: str, *, signed: bool) -> JsonObject:
        content = f"Rehearsed summary {stamp} of the conversation so far."
        self._round_of_summary[content] = self._rounds_done(verdict.request.messages)
        signature = {"signature": _signature(stamp)} if signed else {}
        return {"type": "compaction", "content": content, **signature}

    def _opening(self) -> tuple[str, ...]:
        if self._replies <= len(_OPENINGS):
            return _OPENINGS[self._replies - 1]
        return self._random.choice(_OPENINGS)

    def _block(self, kind: str, stamp: str, omitted: bool) -> JsonObject:
        if kind == "text":
            return {"type": "text", "text": f"Rehearsed remark {self._replies}."}
        if kind == "redacted thinking":
            return {"type": "redacted_thinking", "data": _signature(stamp)}
        # Line breaks, quotes and characters beyond ASCII are what careless storage changes.
        text = f'Rehearsed thought {self._replies}:\n"what next?" → go on.\n'
        shown = text if kind == "thinking" and not omitted else ""
        return {"type": "thinking", "thinking": shown, "signature": _signature(stamp)}

    def _closing_text(self, request: Request) -> JsonObject:
        schema = object_at(request.params, "output_config", "format", "schema")
        text = dumps(example(schema)).decode() if schema else f"{_OUR_TEXT} {self._replies}."
        return {"type": "text", "text": text}

    def _tool_calls(self, verdict: Verdict, stamp: str) -> list[JsonObject]:
        request, offered = verdict.request, _tools_on_offer(verdict)
        self.offered.update(dict.fromkeys(offered))
        choice = object_at(request.params, "tool_choice")
        allowed = [
            tool
            for tool in self._tools
            if tool.name in offered and choice.get("name", tool.name) == tool.name
        ]
        if not allowed or choice.get("type") == "none":
            return []
        done, forced = self._rounds_done(request.messages), request.forces_a_tool
        if done >= self._rounds and not forced:
            self._latest_round = 0
            return []
        self._latest_round = done + 1
        self._call_rounds += 1
        single = forced or choice.get("disable_parallel_tool_use")
        parallel = self._call_rounds % _PARALLEL_EVERY == 2 and not single
        calls = []
        for index in range(2 if parallel else 1):
            tool, call_id = allowed[self._calls % len(allowed)], f"toolu_rehearsed_{stamp}_{index}"
            self._calls += 1
            self._round_of_call[call_id] = done + 1
            arguments = tool.arguments
            if arguments is None:
                arguments = object_at(example(object_at(offered[tool.name], "input_schema")))
            calls.append({"type": "tool_use", "id": call_id, "name": tool.name, "input": arguments})
        return calls

    def _rounds_done(self, messages: Sequence[Message]) -> int:
        """In the turn that is under way, however the client has shortened its history."""
        newest = after_last_reply(messages)
        if answered := [call for message in newest for call in message.answers]:
            return max(self._round_of_call.get(call, self._latest_round) for call in answered)
        for message in messages[-len(newest) - 1 :]:
            if message.kinds == ("compaction",):
                return self._round_of_summary.get(text_at(message.blocks[0], "content"), 0)
        # A client that writes its own summary has had it from us, and may send nothing else.
        texts = (text_at(block, "text") for message in newest for block in message.blocks)
        restarted = len(newest) == len(messages) and any(_OUR_TEXT in text for text in texts)
        return self._latest_round if restarted else 0


def _signature(stamp: str) -> str:
    """Valid base64, as the API's are: some clients keep these values as bytes."""
    text = STAND_IN + stamp.replace("-", "/")
    return text + "/" * (-len(text) % 4)


def _thinks(verdict: Verdict) -> bool:
    mode = verdict.request.thinking_type
    if mode == "between_tools":
        return any(message.answers for message in verdict.request.messages[-2:])
    return verdict.setting.model.thinks(mode)


def _tools_on_offer(verdict: Verdict) -> dict[str, JsonObject]:
    """The client's tools, as system messages have changed them.

    A deferred one counts only once it is added, as no tool search runs here.
    """
    declared = verdict.request.tools.by_name
    offered = {name: tool.value for name, tool in declared.items() if not tool.deferred}
    for _, message in verdict.system_messages:
        for block in message.blocks:
            tool = object_at(block, "tool", "definition") or object_at(block, "tool")
            name = tool_name(tool)
            if block.get("type") == "tool_removal":
                offered.pop(name, None)
            elif block.get("type") == "tool_addition":
                by_name = tool.get("type") == "tool_reference" and name in declared
                offered[name] = declared[name].value if by_name else tool
    return {n: tool for n, tool in offered.items() if not _SERVER_TOOL.match(text_at(tool, "type"))}


def example(schema: Any) -> Any:
    """A small value that fits a JSON schema. Of an object, only what is required."""
    return _Example(object_at(schema)).of(schema, 0)


class _Example:
    def __init__(self, root: JsonObject) -> None:
        self._root, self._built = root, count()

    def of(self, schema: Any, depth: int, nth: int = 0) -> Any:
        """Values with another `nth` differ, where that is simple to do."""
        schema = self._flattened(object_at(schema), depth)
        if schema is None:
            return None
        if "const" in schema or (schema.get("default") is not None and not nth):
            return schema.get("const", schema.get("default"))
        for key in ("enum", "examples"):
            if isinstance(schema.get(key), list) and len(schema[key]) > nth:
                return schema[key][nth]
        properties = object_at(schema, "properties")
        kind = schema.get("type") or ("object" if properties else "string")
        if isinstance(kind, list):
            kind = next((each for each in kind if each != "null"), "null")
        match kind:
            case "object":
                names = _required(schema)
                return {name: self.of(properties.get(name), depth + 1, nth) for name in names}
            case "array":
                return self._array(schema, depth + 1)
            case "integer" | "number":
                return _number(schema, nth, whole=kind == "integer")
            case "boolean":
                return bool(nth)
            case "null":
                return None
        text = _FORMATS.get(text_at(schema, "format"), f"{nth or ''}rehearsal")
        padded = text.ljust(_size(schema, "minLength", 0), "x")
        return padded[: _size(schema, "maxLength", len(padded))]

    def _flattened(self, schema: JsonObject, depth: int) -> JsonObject | None:
        """With what it refers to, its `allOf` and its first alternative merged into it."""
        if depth > _DEEPEST or next(self._built) > _MOST_VALUES:
            return None
        parts = list(objects_in(schema.get("allOf")))
        if reference := text_at(schema, "$ref"):
            parts.append(_referred_to(self._root, reference))
        if choices := objects_in(schema.get("anyOf") or schema.get("oneOf")):
            parts.append(min(choices, key=lambda choice: choice.get("type") == "null"))
        flat = [self._flattened(part, depth + 1) for part in parts]
        return None if None in flat else _merged([*filter(None, flat), schema])

    def _array(self, schema: JsonObject, depth: int) -> list[Any]:
        items = schema.get("items")
        if fixed := objects_in(schema.get("prefixItems") or items):
            return [self.of(each, depth) for each in fixed]
        # Left empty further down, where a schema may refer to itself.
        usual = min(int(depth < _DEEPEST // 3), _size(schema, "maxItems", 1))
        places = range(max(_size(schema, "minItems", 0), usual))
        return [self.of(items, depth, nth if schema.get("uniqueItems") else 0) for nth in places]


def _referred_to(root: JsonObject, reference: str) -> JsonObject:
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): each for index, each in enumerate(target)}
        target = object_at(target).get(step.replace("~1", "/").replace("~0", "~"))
    return object_at(target)


def _merged(schemas: list[JsonObject]) -> JsonObject:
    return {
        **{key: value for schema in schemas for key, value in schema.items()},
        "properties": {k: v for each in schemas for k, v in object_at(each, "properties").items()},
        "required": [name for schema in schemas for name in _required(schema)],
    }


def _required(schema: JsonObject) -> list[str]:
    names = schema.get("required")
    return list(dict.fromkeys(map(str, names))) if isinstance(names, list) else []


def _size(schema: JsonObject, key: str, default: int) -> int:
    size = schema.get(key)
    return min(size, _LONGEST) if isinstance(size, int) else default


def _number(schema: JsonObject, nth: int, *, whole: bool) -> float:
    """1, or the nearest multiple that the bounds allow, or else a number between them."""
    given = {key: value for key, value in schema.items() if type(value) in (int, float)}
    step = given.get("multipleOf") or 1
    low, high = given.get("minimum", -inf), given.get("maximum", inf)
    above, below = given.get("exclusiveMinimum", -inf), given.get("exclusiveMaximum", inf)
    least, most = max(low, above), min(high, below)
    nearest = min(max(step, least), most) / step
    start = round(nearest) if abs(nearest) < inf else 0
    for multiple in (start + nth, start + nth + 1, start - nth, start - nth - 1):
        if low <= (number := multiple * step) <= high and above < number < below:
            return number
    middle: float = (least + most) / 2 if abs(most - least) < inf else step
    return round(middle) if whole else middle
