"""A request as the API reads it: its messages, its system prompt and its tools."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import (
    JsonObject,
    dumps,
    loads,
    object_at,
    objects_in,
    text_at,
)
from inspector.protocol.normal import (
    THINKING_TYPES,
    content_blocks,
    digest_of,
    listed_tools,
    normal_block,
    normal_message_fields,
    normal_system_block,
    normal_tool,
    same_listings,
)

NO_BINDING_MODES = ("disabled", "between_tools")
"""Types of `thinking` under which the API refuses `block_binding`."""


_NO_IDS: frozenset[str] = frozenset()


class Thought(Struct, frozen=True, gc=False):
    """A `thinking` or `redacted_thinking` block in its message."""

    index: int
    signature: str
    text: str
    lead: int
    """Digest of the compared blocks ahead of it in this message."""
    run: int
    """Index of the first block in its run of adjacent thinking blocks."""
    redacted: bool
    is_plain: bool = False
    """It has its text and its signature, and no other field."""


class Summary(Struct, frozen=True):
    """A `compaction` block: comparison starts at the newest one."""

    index: int
    digest: int
    signature: str


class Message:
    """Immutable, and interned by `Pool`: compare messages with `is`, and never edit `value`.

    All that judging needs is worked out once. The content of a short message is then held as
    JSON, in a tenth of the memory, and parsed whenever it is asked for.
    """

    __slots__ = (
        "_content",
        "answers",
        "calls",
        "digest",
        "head",
        "input_order",
        "is_running",
        "kinds",
        "parts",
        "references",
        "role",
        "summary",
        "thoughts",
        "urls",
    )
    parts: tuple[int, ...]
    """One digest per block, 0 for a block that the comparison passes over."""

    def __init__(self, value: JsonObject, packed: bytes | None = None) -> None:
        self._content = packed or value
        role = value.get("role")
        if len(value) == 2 and "content" in value and isinstance(role, str):
            self.role, self.head = _plain_head(role)
        else:
            self.role, self.head = text_at(value, "role"), digest_of(normal_message_fields(value))
        self.calls = self.answers = self.references = _NO_IDS
        self.summary: Summary | None = None
        """The newest one."""
        self.thoughts: tuple[Thought, ...] = ()
        self.urls: tuple[str, ...] = ()
        self.input_order = b""
        self.is_running = False
        """It holds a result that leaves its call open."""
        content = self._read(content_blocks(value.get("content")))
        # Of what is compared after `summary`; 0 where that is nothing.
        self.digest = hash((self.head, content)) if content or role == "system" else 0

    @property
    def value(self) -> JsonObject:
        content = self._content
        return loads(content) if isinstance(content, bytes) else content

    @property
    def encoded(self) -> bytes:
        """The message as JSON."""
        content = self._content
        return content if isinstance(content, bytes) else dumps(content)

    @property
    def blocks(self) -> list[JsonObject]:
        return content_blocks(self.value.get("content"))

    def share_pieces(self, known: dict[Any, Any]) -> None:
        """Uses the objects in `known` in place of equal ones of its own, to save memory.

        A reply and its replay have the same thinking, and a call and its result the same ids.
        """
        self.parts = known.setdefault(self.parts, self.parts)
        if self.thoughts:
            self.thoughts = known.setdefault(self.thoughts, self.thoughts)
        if self.calls:
            self.calls = known.setdefault(self.calls, self.calls)
        if self.answers:
            self.answers = known.setdefault(self.answers, self.answers)

    def compared(self) -> JsonObject:
        """This message in normal form, without its thinking."""
        content = [normal for block in self.blocks if (normal := normal_block(block))]
        return {**normal_message_fields(self.value), "content": content}

    def lead(self, index: int, start: int = 0) -> int:
        """Digest of the compared blocks ahead of `index`, continuing from the digest `start`."""
        first = self.summary.index + 1 if self.summary and self.summary.index < index else 0
        for part in self.parts[first:index]:
            if part:
                start = chain(start, part)
        return start

    def _read(self, blocks: list[JsonObject]) -> int:
        """Notes what each block is, and returns the digest of those that are compared."""
        kinds: list[str] = []
        parts: list[int] = []
        calls: list[str] = []
        answers: list[str] = []
        lead = run = 0
        has_nested = False
        for index, block in enumerate(blocks):
            kind = block.get("type")
            kinds.append(kind if isinstance(kind, str) else "")
            if kind in THINKING_TYPES:
                parts.append(0)
                self.thoughts += (_thought(block, index, lead, run),)
                continue
            normal, run = normal_block(block), index + 1
            parts.append(part := digest_of(normal) if normal is not None else 0)
            lead = hash((lead, part)) if part else lead
            if kind == "tool_use":
                calls.append(text_at(block, "id"))
            elif kind == "tool_result":
                answers.append(text_at(block, "tool_use_id"))
                self.is_running |= block.get("status") == "running"
                has_nested |= not isinstance(block.get("content"), str)
            elif kind != "text":
                has_nested = True
                if kind == "compaction" and part:
                    self.summary, lead = Summary(index, part, text_at(block, "signature")), 0
        self.kinds = _shared_kinds(tuple(kinds))
        self.parts = tuple(parts)
        if calls:
            self.calls, self.input_order = frozenset(calls), input_order(blocks)
        if answers:
            self.answers = frozenset(answers)
        if has_nested:
            self._read_nested(list(nested_blocks(blocks)))
        return lead

    def _read_nested(self, nested: list[JsonObject]) -> None:
        named = [block for block in nested if block.get("type") == "tool_reference"]
        if named:
            self.references = frozenset(
                text_at(b, "tool_name") or text_at(b, "name") for b in named
            )
        sources = (object_at(block, "source") for block in nested)
        self.urls = tuple(
            text_at(source, "url") for source in sources if source.get("type") == "url"
        )


@lru_cache(maxsize=16)
def _plain_head(role: str) -> tuple[str, int]:
    """Consecutive messages with the same head are one turn."""
    return role, digest_of(normal_message_fields({"role": role}))


@lru_cache(maxsize=1024)
def _shared_kinds(kinds: tuple[str, ...]) -> tuple[str, ...]:
    """One tuple for the many messages that have the same kinds of block."""
    return kinds


def _thought(block: JsonObject, index: int, lead: int, run: int) -> Thought:
    redacted = block["type"] != "thinking"
    signature, text = block.get("data" if redacted else "signature"), block.get("thinking")
    if isinstance(signature, str) and isinstance(text, str):
        return Thought(index, signature, text, lead, run, redacted, len(block) == 3)
    signature = signature if isinstance(signature, str) else ""
    return Thought(index, signature, text_at(block, "thinking"), lead, run, redacted)


def chain(ahead: int, digest: int) -> int:
    """The digest of a sequence, from that of its start and that of its next item."""
    return hash((ahead, digest))


def input_order(blocks: list[JsonObject]) -> bytes:
    """Tool inputs with their keys as sent: the one key order that the prompt cache can see."""
    inputs = [block.get("input") for block in blocks if block.get("type") == "tool_use"]
    spelling = dumps(inputs)
    return spelling if spelling.find(b",") >= 0 else b""


def after_last_reply(messages: Sequence[Message]) -> list[Message]:
    """What follows the newest assistant message."""
    return list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]


def nested_blocks(content: Any) -> Iterator[JsonObject]:
    """Blocks at every depth. Tool inputs and schemas are data, so they are not entered."""
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict) and block.get("type") != "tool_removal":
            yield block
            for key in ("content", "source", "tool", "tool_references", "tool_changes"):
                if key in block:
                    yield from nested_blocks(block[key])


class System:
    """Immutable, and interned by `Pool`. `value` is None where the request has no `system`."""

    __slots__ = ("digest", "parts", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        # One digest per block, 0 for a block that the comparison passes over.
        self.parts = tuple(
            digest_of(normal) if (normal := normal_system_block(block)) else 0
            for block in self.blocks
        )
        self.digest = hash(tuple(filter(None, self.parts)))

    @property
    def blocks(self) -> list[JsonObject]:
        return content_blocks(self.value)

    def compared(self) -> list[JsonObject]:
        return [normal for block in self.blocks if (normal := normal_system_block(block))]


class Tool(Struct, frozen=True):
    name: str
    index: int
    value: JsonObject
    digest: int
    deferred: bool


class Toolset:
    """Immutable, and interned by `Pool`. `value` is None where the request has no `tools`."""

    __slots__ = ("by_name", "digest", "listings", "value")

    def __init__(self, value: Any, digests: Sequence[int] = ()) -> None:
        """`digests` has one for each tool, where the caller has worked them out before."""
        definitions = objects_in(value)
        if value is not None and (not isinstance(value, list) or len(definitions) != len(value)):
            raise InputError("tools is not a list of objects")
        self.value: list[JsonObject] | None = value
        self.listings = listed_tools(definitions)
        self.by_name: dict[str, Tool] = {}
        for index, tool in enumerate(definitions):
            name = tool_name(tool)
            deferred = tool.get("defer_loading") is True
            digest = digests[index] if digests else digest_of(normal_tool(tool))
            self.by_name[name] = Tool(name, index, tool, digest, deferred)
        # Order does not count, and a deferred tool counts only once it is referenced.
        self.digest = hash(tuple(sorted(t.digest for t in self.by_name.values() if not t.deferred)))

    def compared(self) -> list[JsonObject]:
        return [normal_tool(self.by_name[name].value) for name in sorted(self.by_name)]

    def matches(self, other: "Toolset", referenced: frozenset[str]) -> bool:
        """Whether a block that has seen these deferred tools referenced can tell the two apart."""
        return self is other or (
            self.digest == other.digest
            and same_listings(self.listings, other.listings)
            and all(self.digest_of(name) == other.digest_of(name) for name in referenced)
        )

    def digest_of(self, name: str) -> int | None:
        return self.by_name[name].digest if name in self.by_name else None


def tool_name(tool: JsonObject) -> str:
    """What identifies a tool in the set. Toolsets have a server or a type instead of a name."""
    return text_at(tool, "name") or text_at(tool, "mcp_server_name") or text_at(tool, "type")


class Request(Struct, frozen=True, eq=False, gc=False):
    """A Messages API body. Derive others with `msgspec.structs.replace`."""

    system: System
    tools: Toolset
    messages: Sequence[Message]
    """A tuple, or a `History` that shares its memory with earlier requests."""
    params: JsonObject
    """Every other field, `model` among them."""

    @property
    def model(self) -> str:
        return text_at(self.params, "model")

    @property
    def behavior(self) -> str:
        """`prefix_mismatch_behavior`, or its old name on Bedrock. Empty where unset."""
        thinking = self.params.get("thinking")
        binding = thinking.get("block_binding") if isinstance(thinking, dict) else None
        if not isinstance(binding, dict):
            return ""
        setting = binding.get("prefix_mismatch_behavior") or binding.get("mismatch_behavior")
        return setting if isinstance(setting, str) else ""

    @property
    def thinking_type(self) -> str:
        """Empty where unset."""
        return text_at(self.params.get("thinking"), "type")

    @property
    def forces_a_tool(self) -> bool:
        return text_at(self.params.get("tool_choice"), "type") in ("any", "tool")

    @property
    def asks_for_summary(self) -> bool:
        """Its reply is then a `compaction` block, and no turn of the conversation."""
        return bool(self.params.get("compaction"))

    @property
    def compaction_strategies(self) -> list[JsonObject]:
        """The context edits that have the server compact at a threshold."""
        edits = objects_in(object_at(self.params, "context_management").get("edits"))
        return [edit for edit in edits if text_at(edit, "type").startswith("compact_")]

    @property
    def continues_thread(self) -> bool:
        """Its body then holds only what is new: the server has the rest."""
        return "thread" in self.params and text_at(self.params["thread"], "type") == "continue"

    def body(self) -> JsonObject:
        """The body as a JSON object. Its parts are shared, so copy what you edit."""
        body = dict(self.params)
        if self.system.value is not None:
            body["system"] = self.system.value
        if self.tools.value is not None:
            body["tools"] = self.tools.value
        body["messages"] = [message.value for message in self.messages]
        return body
