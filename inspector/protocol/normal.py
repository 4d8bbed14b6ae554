"""The normal form: two values have the same one exactly when the API sees no edit between them.

Where a recorder cut a string short, `may_be_equal` says what can still be told.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from xxhash import xxh3_64_intdigest

from inspector.base.errors import InputError
from inspector.base.json import (
    MAX_NESTING,
    TOO_DEEP,
    JsonObject,
    dumps,
    object_at,
    objects_in,
    text_at,
)

THINKING_TYPES = ("thinking", "redacted_thinking")
MEDIA_TYPES = ("image", "document")
RESULT_TYPES = ("tool_result", "mcp_tool_result", "search_result")
"""Blocks whose `content` holds further blocks."""
ANY_URL = "(the bytes behind a URL)"

# Claude Code opens `system` with this block, and rewrites it on every request.
BILLING_BLOCK = "x-anthropic-billing-header:"
_BLOCK_DEFAULTS: JsonObject = {"citations": [], "is_error": False, "tool_changes": []}
_TOOL_DEFAULTS: JsonObject = {
    "type": "custom",
    "description": "",
    "allowed_callers": ["direct"],
    "strict": False,
    "input_examples": [],
    "defer_loading": False,
}
_MESSAGE_DEFAULTS: JsonObject = {"clear_at": "never"}
_OBJECTS = frozenset([dict])
_UNCOMPARED_BLOCKS = (*THINKING_TYPES, "fallback", "mcp_tool_listing")
_UNCOMPARED_FIELDS = frozenset(("cache_control", "caller"))
# These hold the user's own JSON, in which a null is a value like any other.
_SCHEMAS = ("input_schema", "output_schema")
_FREE_FORM = frozenset(("input", "input_examples", "output_examples", *_SCHEMAS))

CUT_WORDS = (b"truncated", b"__REDACTED__", b"[Scrubbed")
"""Every mark holds one of these, and looking for them is many times quicker than the pattern."""
# Only recorders' own marks count. A plain "[truncated]" is the client's work, and was sent so.
_MARKS = (
    r"\(litellm_truncated skipped \d[^)]{0,400}\)?",
    r"\(?truncated by litellm[^)]{0,400}\)?",
    r"\[base64_data truncated[^\]]{0,400}\]?",
    r"<truncated due to size exceeding limit>",  # Langfuse
    r'(?<![^"])__REDACTED__(?![^"])',  # OpenInference
    r"\[Scrubbed due to [^\]]{0,400}\]?",  # Logfire
)
# A mark, with the dots around it.
_GAP = re.compile(rf"(?:\.\.\. ?)?(?:{'|'.join(_MARKS)})(?: ?\.\.\.)?")


def digest_of(value: Any) -> int:
    """A digest of the serialised value: unlike `==`, it tells `true` from `1`."""
    return xxh3_64_intdigest(dumps(value, sort=True))


def content_blocks(content: Any) -> list[JsonObject]:
    """Content as a list of blocks: a string stands for one text block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is None:
        return []
    if isinstance(content, list) and _OBJECTS.issuperset(map(type, content)):
        return content
    raise InputError("content is neither a string nor a list of blocks")


def normal_block(block: JsonObject, depth: int = 0) -> JsonObject | None:
    """A content block as compared, or None for one that the comparison passes over."""
    if depth > MAX_NESTING:
        raise InputError(TOO_DEEP)
    kind = block.get("type")
    if kind in _UNCOMPARED_BLOCKS:
        return None
    if kind == "compaction" and block.get("content") is None:
        return None
    normal = _fields(block, _BLOCK_DEFAULTS, depth)
    if kind == "text":
        normal["text"] = text = text_at(block, "text").strip()
        return normal if text else None
    if kind in RESULT_TYPES:
        _normalise_content(normal, depth)
    if "source" in normal and isinstance(source := normal["source"], dict):
        if source.get("type") == "url":
            source["url"] = ANY_URL
        elif source.get("type") == "content":
            _normalise_content(source, depth)
    if "tool" in normal and (definition := object_at(normal, "tool", "definition")):
        normal["tool"]["definition"] = normal_tool(definition)
    return normal


def normal_system_block(block: JsonObject) -> JsonObject | None:
    return None if text_at(block, "text").startswith(BILLING_BLOCK) else normal_block(block)


def normal_tool(tool: JsonObject) -> JsonObject:
    """An MCP server's pinned list is left out: see `listed_tools`."""
    return _fields(
        {**tool, "tools": None} if "mcp_server_name" in tool else tool, _TOOL_DEFAULTS, 0
    )


def listed_tools(holders: Iterable[JsonObject]) -> dict[str, int]:
    """By MCP server, the digest of the tools that a listing or a pinned toolset gives it.

    Such a list may come and go. It is compared only where both requests carry one.
    """
    return {
        text_at(holder, "mcp_server_name"): hash(
            frozenset(digest_of(normal_tool(tool)) for tool in objects_in(holder["tools"]))
        )
        for holder in holders
        if "mcp_server_name" in holder and isinstance(holder.get("tools"), list)
    }


def same_listings(ours: Mapping[str, int], theirs: Mapping[str, int]) -> bool:
    return all(ours[server] == theirs[server] for server in ours.keys() & theirs.keys())


def normal_message_fields(message: JsonObject) -> JsonObject:
    """Everything in a message that is compared but its content: the role, and `clear_at`."""
    return _fields({**message, "content": None, "output_config": None}, _MESSAGE_DEFAULTS, 0)


def _normalise_content(holder: JsonObject, depth: int) -> None:
    content = holder.pop("content", None)
    try:
        blocks = content_blocks(content)
    except InputError:
        holder["content"] = content
    else:
        if kept := [normal for block in blocks if (normal := normal_block(block, depth + 2))]:
            holder["content"] = kept


def _fields(value: JsonObject, defaults: JsonObject, depth: int) -> JsonObject:
    """Those that are compared, which leaves out each that is null or has its default value."""
    compared: JsonObject = {}
    for key, item in value.items():
        if item is None or key in _UNCOMPARED_FIELDS:
            continue
        if key in defaults and item == defaults[key]:
            continue
        compared[key] = item if isinstance(item, str) else _field(key, item, depth + 1)
    return compared


def _field(key: str, value: Any, depth: int) -> Any:
    plain = _plain(value, depth, key in _FREE_FORM)
    if key in _SCHEMAS and isinstance(plain, dict):
        for optional in ("properties", "required"):
            if plain.get(optional) is None:
                plain.pop(optional, None)
    return plain


def _plain(value: Any, depth: int, free_form: bool) -> Any:
    """A copy in which 1.0 is 1. Null fields stay only in free-form JSON."""
    if isinstance(value, str):
        return value
    if depth > MAX_NESTING:
        raise InputError(TOO_DEEP)
    if isinstance(value, dict):
        plain = {}
        for key, item in value.items():
            if isinstance(item, str):
                plain[key] = item
            elif free_form:
                plain[key] = _plain(item, depth + 1, True)
            elif item is not None:
                plain[key] = _field(key, item, depth + 1)
        return plain
    if isinstance(value, list):
        return [_plain(item, depth + 1, free_form) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def holds_cut(value: Any) -> bool:
    return _GAP.search(dumps(value).decode()) is not None


def may_be_equal(old: Any, new: Any) -> bool:
    """Whether two values may have been the same before the recorder cut either."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(may_be_equal(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(may_be_equal, old, new))
    if old == new or not (isinstance(old, str) and isinstance(new, str)):
        return bool(old == new)
    ours, theirs = _GAP.split(old), _GAP.split(new)
    if len(ours) == len(theirs) == 1:
        return False
    heads, tails = (sorted((ours[end], theirs[end]), key=len) for end in (0, -1))
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])
