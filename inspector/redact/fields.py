"""Walks requests and responses. A field that no table here lists is replaced, name and all."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import MAX_NESTING, TOO_DEEP, JsonObject
from inspector.findings.causes import causes
from inspector.protocol.answer import ApiError, read_error
from inspector.redact.pseudonyms import (
    DIAGNOSTIC_TERMS,
    ERROR_PHRASES,
    TELLING_WORDS,
    Pseudonyms,
    Texts,
)

_INDEX = r"\.[0-9]{1,6}(?![0-9])"
_PATH = rf"messages{_INDEX}(?:\.content{_INDEX})?"
_PUNCTUATION = " .,:`"


Fields = Mapping[str, str]
"""For each field that keeps its name, the rule for its value."""


def redact_path(path: str, pseudonyms: Pseudonyms) -> str:
    known = re.fullmatch(rf"{_PATH}|(?:system|tools)(?:{_INDEX})?", path)
    return path if known else pseudonyms.word(path)


def redact_error(text: str) -> str:
    """Its paths and its familiar phrases, with `…` for the rest."""
    # Splitting on one group leaves what may stay at the odd places.
    pieces = _familiar().split(re.sub(rf"({_PATH})[\w.]*:", r"\1:", " ".join(text.split())))
    for index in range(0, len(pieces), 2):
        if rest := pieces[index].strip(_PUNCTUATION):
            pieces[index] = pieces[index].replace(rest, "…")
    kept, error = "".join(pieces), read_error(text)
    # An error that is worded or wrapped in an unusual way must still be read as what it was.
    return kept if replace(read_error(kept), text=text) == error else _restated(error)


def _restated(error: ApiError) -> str:
    words = [TELLING_WORDS[part] for part in (error.kind, *error.blames)]
    place = "A message older than" if error.changed_earlier else "first at"
    words += [f"{place} `{error.changed_at}`"] if re.fullmatch(_PATH, error.changed_at) else []
    words += ["setting requires the"] if error.lacks_beta else []
    opening = re.fullmatch(_PATH, error.path)
    return (f"{opening[0]}: " if opening else "") + " … ".join(words)


def redact_diagnostic(header: str, pseudonyms: Pseudonyms) -> str:
    def token(match: re.Match[str]) -> str:
        known = match[0] in DIAGNOSTIC_TERMS or match[0] in causes()
        return match[0] if known else redact_path(match[0], pseudonyms)

    return re.sub(r"[^;=, ]+", token, header)


@cache
def _familiar() -> re.Pattern[str]:
    longest_first = sorted(ERROR_PHRASES, key=len, reverse=True)
    phrases = "|".join(re.escape(phrase).replace("`", "`?") for phrase in longest_first)
    return re.compile(f"({_PATH}|{phrases})")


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


class Redactor:
    def __init__(self, pseudonyms: Pseudonyms, texts: Texts) -> None:
        self._pseudonyms = pseudonyms
        self._text = texts.text
        self._string_rules: dict[str, Callable[[str], str]] = {
            "term": pseudonyms.term,
            "word": pseudonyms.word,
            "model": pseudonyms.model,
            "beta": pseudonyms.beta,
            "signature": pseudonyms.signature,
            "path": lambda path: redact_path(path, pseudonyms),
            "error": redact_error,
        }

    def prompt(self, value: Any) -> Any:
        """A message, `system` or `tools`."""
        return self._value(value, "prompt", "", 0)

    def parameters(self, params: JsonObject) -> JsonObject:
        return self._object(params, _PARAMETERS, 0)

    def answer(self, body: JsonObject) -> JsonObject:
        return self._object(body, _ANSWER, 0)

    def _value(self, value: Any, rule: str, field: str, depth: int) -> Any:
        if isinstance(value, str):
            return self._string_rules.get(rule, self._text)(value)
        if depth > _DEEPEST:
            raise InputError(TOO_DEEP)
        if isinstance(value, dict):
            return self._object(value, _TABLES.get(rule, {}), depth)
        if isinstance(value, list):
            return [self._value(item, rule, field, depth + 1) for item in value]
        if isinstance(value, bool):
            return self._pseudonyms.flag(value, field) if rule == "data" else value
        if isinstance(value, int | float):
            stays = rule == "count" or (rule == "flag" and value in (0, 1))
            return value if stays else self._pseudonyms.number(value)
        return None if value is None else self._text(str(value))

    def _object(self, value: JsonObject, fields: Fields, depth: int) -> JsonObject:
        return {
            key if key in fields else self._pseudonyms.word(key): self._value(
                item, fields.get(key, "data"), key, depth + 1
            )
            for key, item in value.items()
        }
