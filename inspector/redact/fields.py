"""Rebuilds a JSON value field by field. A field that no table lists is replaced, name and all."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import MAX_NESTING, TOO_DEEP, JsonObject
from inspector.redact.errors import redact_error
from inspector.redact.pseudonyms import Pseudonyms

Fields = Mapping[str, str]
"""For each field that keeps its name, the rule for its value."""


def _table(**names_by_rule: str) -> Fields:
    return {name: rule for rule, names in names_by_rule.items() for name in names.split()}


# Messages, blocks and tools. The customer's own JSON can stand here, so no number stays.
_PROMPT = _table(
    prompt="content source tool definition tool_references tool_changes cache_control caller "
    "output_config from to",
    term="type role media_type ttl clear_at effort allowed_callers status",
    flag="is_error strict defer_loading eager_input_streaming",
    word="id tool_use_id tool_id file_id name tool_name server_name mcp_server_name",
    model="model",
    signature="signature data",
    data="text thinking description input input_schema input_examples citations title context url "
    "encrypted_content tools trigger",
)
_PARAMETERS = _table(
    parameters="thinking block_binding tool_choice output_config context_management edits trigger "
    "compaction thread cache_control diagnostics fallbacks",
    term="type display prefix_mismatch_behavior mismatch_behavior effort speed service_tier ttl "
    "inference_geo anthropic_version",
    flag="stream disable_parallel_tool_use pause_after_compaction",
    count="max_tokens budget_tokens temperature top_p top_k value",
    word="name previous_message_id",
    model="model",
    beta="anthropic_beta betas",
    data="metadata stop_sequences mcp_servers format instructions container keep",
)
_ANSWER = _table(
    prompt="content",
    answer="usage cache_creation output_tokens_details iterations error input_transformations "
    "context_management applied_edits diagnostics cache_miss_reason",
    term="type role stop_reason reason service_tier speed inference_geo",
    count="input_tokens output_tokens cache_read_input_tokens cache_creation_input_tokens "
    "ephemeral_5m_input_tokens ephemeral_1h_input_tokens thinking_tokens cache_missed_input_tokens",
    word="id request_id",
    model="model",
    path="path",
    error="message",
    data="stop_sequence stop_details container server_tool_use",
)
_TABLES = {"prompt": _PROMPT, "parameters": _PARAMETERS, "answer": _ANSWER}
# The limit on nesting counts from a block, and this walk from its message.
_DEEPEST = MAX_NESTING + 4


class _Rule(Struct):
    """What becomes of the value of a field."""

    name: str
    stand_in: Callable[[str], str]
    """For a string."""
    fields: dict[str, "_Rule"] = {}
    """For an object: the fields that keep their names, each with its own rule."""


class FieldWalk:
    def __init__(self, names: Pseudonyms, text: Callable[[str], str]) -> None:
        """`text` gives the stand-in for free text."""
        self._names, self._text = names, text
        stand_ins: dict[str, Callable[[str], str]] = {
            **dict.fromkeys((*_TABLES, "data", "flag", "count"), text),
            "term": names.term,
            "word": names.word,
            "model": names.model,
            "beta": names.beta,
            "signature": names.signature,
            "path": names.path,
            "error": redact_error,
        }
        self._rules = {name: _Rule(name, stand_in) for name, stand_in in stand_ins.items()}
        for name, table in _TABLES.items():
            self._rules[name].fields = {field: self._rules[rule] for field, rule in table.items()}

    def prompt(self, value: Any) -> Any:
        """A message, a `system` or a list of tools."""
        return self._value(value, self._rules["prompt"], "", 0)

    def parameters(self, value: JsonObject) -> JsonObject:
        return self._object(value, self._rules["parameters"], 0)

    def answer(self, value: JsonObject) -> JsonObject:
        return self._object(value, self._rules["answer"], 0)

    def _value(self, value: Any, rule: _Rule, field: str, depth: int) -> Any:
        if depth > _DEEPEST:
            raise InputError(TOO_DEEP)
        if isinstance(value, dict):
            return self._object(value, rule, depth)
        if isinstance(value, list):
            items = []
            for item in value:
                items.append(self._value(item, rule, field, depth + 1))
            return items
        if isinstance(value, str):
            return rule.stand_in(value)
        if value is None:
            return None
        if isinstance(value, bool):
            return self._names.flag(value, field) if rule.name == "data" else value
        if isinstance(value, (int, float)):
            stays = rule.name == "count" or (rule.name == "flag" and value in (0, 1))
            return value if stays else self._names.number(value)
        return self._text(str(value))

    def _object(self, value: JsonObject, rule: _Rule, depth: int) -> JsonObject:
        redacted: JsonObject = {}
        for key, item in value.items():
            own = rule.fields.get(key)
            if own is None:
                name = self._names.word(key)
                redacted[name] = self._value(item, self._rules["data"], key, depth + 1)
            elif type(item) is str:
                # Most fields are strings, and a call of `_value` for each would double the time.
                redacted[key] = own.stand_in(item)
            else:
                redacted[key] = self._value(item, own, key, depth + 1)
        return redacted
