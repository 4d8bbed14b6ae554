"""What a signature covers, worked out the slow and obvious way."""

import json

from tests.synthetic.blocks import THINKING, blocks_of

_TOOL_DEFAULTS = {
    "type": "custom",
    "description": "",
    "allowed_callers": ["direct"],
    "strict": False,
    "eager_input_streaming": False,
    "defer_loading": False,
}


def prefix_of(body, message, position):
    """The `system`, `tools` and messages ahead of one block, each as JSON text."""
    messages = body["messages"][: message + 1]
    messages[-1] = {**messages[-1], "content": blocks_of(messages[-1]["content"])[:position]}
    messages = _from_newest_summary(messages)
    referenced = set(_references(messages))
    tools = [
        _spelled({k: v for k, v in each.items() if (k, v) not in _TOOL_DEFAULTS.items()})
        for each in body.get("tools") or []
        if not each.get("defer_loading") or each["name"] in referenced
    ]
    return {
        "system": _spelled(_content(body.get("system"))),
        "tools": sorted(tools),
        "messages": [_spelled({**each, "content": _content(each["content"])}) for each in messages],
    }


def summary_position(messages):
    """Where the newest compaction block stands, or the very start."""
    found = [
        (index, position)
        for index, message in enumerate(messages)
        for position, block in enumerate(blocks_of(message["content"]))
        if block["type"] == "compaction" and block.get("content") is not None
    ]
    return found[-1] if found else (0, 0)


def _from_newest_summary(messages):
    index, position = summary_position(messages)
    first = {**messages[index], "content": blocks_of(messages[index]["content"])[position:]}
    return [first, *messages[index + 1 :]]


def _content(content):
    kept = []
    for block in map(dict, blocks_of(content)):
        if block["type"] == "text":
            block["text"] = block["text"].strip()
        if block["type"] == "tool_result":
            block["content"] = _content(block.get("content"))
        for field in ("citations", "is_error"):
            block[field] = block.get(field) or None
        if block["type"] not in (*THINKING, "fallback") and block.get("text") != "":
            kept.append(block)
    return kept


def _spelled(value):
    return json.dumps(_parsed(value), sort_keys=True)


def _parsed(value):
    if isinstance(value, dict):
        return {k: _parsed(v) for k, v in value.items() if v is not None and k != "cache_control"}
    if isinstance(value, list):
        return [_parsed(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _references(value):
    if isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield value.get("tool_name") or value.get("name")
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
