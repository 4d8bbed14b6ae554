"""What the API itself said of a request: its error, its report and its diagnosis header.

They are read from a recorded response, or from text that was pasted out of a log or a ticket.
"""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, objects_in, text_at
from inspector.base.text import counted
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import DIAGNOSTIC, Capture, Exchange, Response

PREFIX_MISMATCH = "prefix_binding_mismatch"
MODEL_MISMATCH = "model_binding_mismatch"
INVALID_SIGNATURE = "invalid_signature"
ACCOUNT_MISMATCHES = ("organization_binding_mismatch", "end_user_binding_mismatch")

_REASONS = (PREFIX_MISMATCH, MODEL_MISMATCH, *ACCOUNT_MISMATCHES)
_DROPPED = "thinking_dropped"
_TYPES = (_DROPPED, "thinking_mismatch_allowed")

SYNONYMS = {
    "tail_kept": Cause.COMPACTION_SUMMARY,
    "system_changed": Cause.SYSTEM_RERENDERED,
    "tools_changed": Cause.TOOL_SET_CHANGED,
    "blocks_removed": Cause.TURNS_REMOVED,
    "blocks_inserted": Cause.BLOCK_INSERTED,
    "blocks_modified": Cause.MESSAGE_REWRITTEN,
    "blocks_replaced": Cause.COMPACTION_SUMMARY,
    "foreign_prefix": Cause.UNEXPLAINED_MISMATCH,
    PREFIX_MISMATCH: Cause.UNEXPLAINED_MISMATCH,
    MODEL_MISMATCH: Cause.MODEL_SWITCH,
    INVALID_SIGNATURE: Cause.SIGNATURE_INVALID,
    **dict.fromkeys(ACCOUNT_MISMATCHES, Cause.ACCOUNT_SWITCH),
}
"""The API's own names for causes that have another here."""

ErrorKind = Literal[
    "binding",  # a block is bound to a different conversation
    "signature",  # a signature is not the API's own
    "cut_short",  # one of those two: the words that tell them apart may be missing
    "modified",  # the thinking of the latest reply was changed
    "setting",  # block_binding was refused
    "thinking_block",  # a thinking block lacks a field, or has one too many
    "thinking_expected",  # a turn has no thinking block where it needs one, or the reverse
    "tool_pairing",
    "system_message",
    "compaction",
    "parameter",  # the model refuses a thinking type, an effort or a forced tool choice
    "other",
]
Blame = Literal[
    "system",
    "tools",
    "messages",
    "missing",
    "inserted",
    "predecessor_missing",
    "predecessor_restored",
]

# These patterns are matched against `_bare` text, so their spaces are only for the reader.
_PATH = r"messages\.\d+(?:\.content\.\d+)?"
_OPENING = rf"({_PATH})(?:\.[a-z0-9_]{{1,30}}){{0,4}}:"
_INVALID = "invalid (?:signature|data) in (?:redacted_)?thinking block"
_DIFFER = "(?:the|and|system prompt|tools list|earlier messages){0,8}(?:both|all)? differs? from"
_BLAMES: dict[Blame, str] = {
    "system": f"system prompt {_DIFFER} (?:the one|when)",
    "tools": f"tools list {_DIFFER} (?:the one|when)",
    "messages": f"earlier messages {_DIFFER} when|content before this block (?:differs|was re)"
    "|a message older than messages",
    "missing": "content that preceded this block",
    "inserted": "has content before this block",
    "predecessor_missing": "block that preceded this one",
    "predecessor_restored": "another one now precedes|created as the first thinking block",
}
# The first that matches wins. Gateways and Bedrock word some of them in their own way.
_KINDS: dict[ErrorKind, str] = {
    "binding": "bound to a different conversation|not created in this conversation"
    rf"|{_INVALID}\. the block is b|remove the block or set|that setting requires the thinking"
    f"|{'|'.join(_BLAMES.values())}",
    "cut_short": rf"{_INVALID}\.",
    "signature": _INVALID,
    "modified": "in the latest assistant message cannot be modified",
    "setting": "block_binding(?!:{)",
    "thinking_block": rf"{_PATH}\.(?:redacted_)?thinking\.|each thinking block must contain",
    "thinking_expected": "expected thinking or redacted_thinking|must start with a thinking block"
    "|first block must be thinking|assistant message (?:in the final position)? cannot "
    "(?:contain|be) thinking|the blocks must match the parameters",
    "tool_pairing": "ids were found without|tool_use_id found in|tool_use ids must be unique"
    "|must have a (?:corresponding|single) (?:tool_|server_tool|result)|expected toolresult blocks"
    "|without a corresponding [a-z_]{0,40}tool_result|number of toolresult blocks"
    "|tool_result block(?:s)? (?:provided when|at the beginning)",
    "system_message": "role system|turn scoped system message|tool_(?:addition|removal)(?!tool:)"
    rf"|{_PATH}\.(?:clear_at|output_config)|tool_reference_unresolved",
    "compaction": rf"compaction blocks?|{_PATH}\.compaction\.|compaction_(?:block|signature|content"
    "|tool_changes|incomplete|nothing|too_many)",
    "parameter": r"thinking\.type\.[a-z_.]{1,20} is not supported"
    r"|output_config\.effort [a-z]{1,8} (?:is not supported|differs)"
    "|to turn thinking off on this model|tool_choice: type tool and any",
}

_CAUSE_OF_KIND: dict[ErrorKind, Cause] = {
    "signature": Cause.SIGNATURE_INVALID,
    "modified": Cause.REPLY_REWRITTEN,
    "setting": Cause.BLOCK_BINDING_INVALID,
    "thinking_block": Cause.THINKING_BLOCK_INVALID,
    "thinking_expected": Cause.THINKING_BLOCK_INVALID,
    "tool_pairing": Cause.TOOL_ROUND_SPLIT,
    "system_message": Cause.SYSTEM_MESSAGE_INVALID,
    "compaction": Cause.COMPACTION_INVALID,
    "parameter": Cause.PARAMETER_INVALID,
}
_CAUSE_OF_BLAME: dict[Blame, Cause] = {
    "system": Cause.SYSTEM_RERENDERED,
    "tools": Cause.TOOL_SET_CHANGED,
    "messages": Cause.MESSAGE_REWRITTEN,
    "missing": Cause.TURNS_REMOVED,
    "inserted": Cause.BLOCK_INSERTED,
    "predecessor_missing": Cause.PREDECESSOR_MISSING,
    "predecessor_restored": Cause.PREDECESSOR_RESTORED,
}


_LONGEST = 64 << 10
_WRAPPINGS = 4
# "message": "..." in JSON, in a Python repr, and as Node prints an object.
_MESSAGE = re.compile(
    r"""\b[Mm]essage["']?\s*[:=]\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')""", re.DOTALL
)
_ESCAPED_MESSAGE = re.compile(r"""\\["'][Mm]essage\\""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_IS_ERROR = re.compile(r"error|exception|\b400\b|messages\.\d", re.IGNORECASE)
_API_WORDS = re.compile(
    r"(?:\bmessages\.\d+[\w.]{0,80}: |\bthinking[\w.]{0,20}block_binding[\w.]{0,40}: "
    r"|Invalid `?signature`? in|The block is bound to a different"
    r"|`?thinking`? or `?redacted_thinking`? blocks)"
    r"(?:[^\n]|\n(?![ \t\r]*(?:\n|at |```)))*"
)
_ENTRY = re.compile(r"[{(]([^{}()]{1,400})[})]")
_ENTRY_FIELD = re.compile(r"""\b(type|path|reason)[\\"']*\s*[:=][\s\\"']*([\w.]+)""")
_HEADER_PAIR = re.compile(
    r"(?<![\w.-])(block|kind|pattern|sections|changed_validated|position)=([\w.,]{0,120}\w)"
)
_PASTED = "pasted"


class ApiError(Struct, frozen=True):
    """The text of a 400, taken apart."""

    text: str
    kind: ErrorKind
    path: str
    """Where it points. The API folds some messages together first, so not always as sent."""
    blames: tuple[Blame, ...]
    """What the last sentence of a binding error says has changed, if there is one."""
    changed_at: str
    """Where that sentence says that the change is."""
    changed_earlier: bool
    """The change is not at `changed_at`, but somewhere ahead of it."""
    lacks_beta: bool

    @property
    def about_binding(self) -> bool:
        """It concerns signatures, or the setting for checking them."""
        return self.kind in ("binding", "signature", "cut_short", "modified", "setting")

    @property
    def about_history(self) -> bool:
        """It concerns thinking, tool pairing, system messages or compaction."""
        return self.kind not in ("parameter", "other")


class Transformation(Struct, frozen=True):
    path: str
    reason: str
    dropped: bool


class Recorded(Struct, frozen=True):
    """An answer that says something about the request: a 200 or a 400."""

    status: int
    report: tuple[Transformation, ...] | None
    """`input_transformations`. None where the API did not report, which is not the same as ()."""
    error: ApiError | None
    diagnostic: dict[str, str]
    """The pairs in the `anthropic-thinking-prefix-mismatch` header."""

    @property
    def is_telling(self) -> bool:
        """It says more than that the request was accepted."""
        return bool(self.error or self.report or self.diagnostic)

    @property
    def is_failure(self) -> bool:
        return self.is_telling and (self.binding_failure or self.refuses_history)

    @property
    def binding_failure(self) -> bool:
        """As with predictions, a model drop alone is no failure."""
        if self.error and self.error.about_binding:
            return True
        reasons = {entry.reason for entry in self.report or ()}
        return bool(self.diagnostic or reasons - {MODEL_MISMATCH})

    @property
    def refuses_history(self) -> bool:
        """A 400 about the history, whether or not one was predicted."""
        return self.error is not None and (self.error.about_history or bool(self.diagnostic))


_ACCEPTED = Recorded(200, None, None, {})
_ACCEPTED_WITH_REPORT = Recorded(200, (), None, {})


def read_recorded(response: Response | None) -> Recorded | None:
    if response is None:
        return None
    entries = response.fields.get("input_transformations")
    if response.packed and response.status == 200 and DIAGNOSTIC not in response.headers:
        return _ACCEPTED if entries is None else _ACCEPTED_WITH_REPORT
    error = read_error(response.error) if response.error else None
    diagnostic = read_diagnostic(response.headers.get(DIAGNOSTIC, ""))
    # A gateway may pass the API's 400 on under a status of its own.
    if response.status == 400 or (error and error.about_history):
        return Recorded(400, None, error or read_error(""), diagnostic)
    if response.status is None or not response.accepted:
        return None
    report = read_report(objects_in(entries)) if isinstance(entries, list) else None
    return Recorded(response.status, report, None, diagnostic)


def read_error(text: str) -> ApiError:
    """Reads the API's words however they were quoted, escaped, wrapped or shortened."""
    # Of several errors in one text, the first that is familiar is read, and no other.
    whole = _bare(text)
    starts = [0, *(opening.start() for opening in re.finditer(_OPENING, whole)), len(whole)]
    parts = (whole[start:end] for start, end in pairwise(starts))
    known = ((part, kind) for part in parts for kind in _KINDS if _search(_KINDS[kind], part))
    unfamiliar: tuple[str, ErrorKind] = (whole, "other")
    bare, kind = next(known, unfamiliar)
    opening = _search(_OPENING, bare)
    changed_at = _search(f"(?:first at|starting at|older than) ({_PATH})", bare)
    return ApiError(
        text=text,
        kind=kind,
        path=opening[1] if opening else "",
        blames=tuple(part for part, words in _BLAMES.items() if _search(words, bare)),
        changed_at=changed_at[1] if changed_at else "",
        changed_earlier=bool(_search("older than messages", bare)),
        lacks_beta=bool(_search("setting requires the", bare)),
    )


def read_diagnostic(header: str) -> dict[str, str]:
    if not header:
        return {}
    pairs = (pair.partition("=") for pair in header.split(";"))
    return {key.strip(): value.strip() for key, equals, value in pairs if equals}


def read_report(entries: Iterable[JsonObject]) -> tuple[Transformation, ...]:
    """Entries of a type or a reason that is not known are left out, as the API asks."""
    return tuple(
        Transformation(text_at(entry, "path"), entry["reason"], entry["type"] == _DROPPED)
        for entry in entries
        if entry.get("type") in _TYPES and entry.get("reason") in _REASONS
    )


def blamed_cause(error: ApiError | None, diagnostic: dict[str, str]) -> tuple[Cause, str]:
    """The cause that an answer names, and where, if it says."""
    if error and error.kind in _CAUSE_OF_KIND:
        return _CAUSE_OF_KIND[error.kind], error.path
    place = diagnostic.get("changed_validated") or (error.changed_at if error else "")
    for key in ("pattern", "kind"):
        if cause := cause_named(diagnostic.get(key, "")):
            return cause, place
    if error is None or not error.blames:
        return Cause.UNEXPLAINED_MISMATCH, place
    blame = error.blames[0]
    if error.blames[:2] == ("system", "tools"):
        return Cause.SYSTEM_AND_TOOLS_CHANGED, "system"
    in_first = place.split(".")[:2] == ["messages", "0"]
    if blame == "messages" and in_first and not error.changed_earlier:
        return Cause.FIRST_MESSAGE_REWRITTEN, place
    return _CAUSE_OF_BLAME[blame], blame if blame in ("system", "tools") else place


def cause_named(name: str) -> Cause | None:
    """By our name for it, or the API's."""
    return next((cause for cause in Cause if cause == name), SYNONYMS.get(name))


def _bare(text: str) -> str:
    """Only what survives logs, terminals and tickets: no spaces, quotes, escapes or markup."""
    text = text.lower().replace("…", ".").replace("\\u2026", ".")
    return re.sub(r"\\u[0-9a-f]{4}|\\[nrt]|&#?\w{1,6};|\x1b\[[\d;]*m|[^a-z0-9_.:{}]", "", text)


def _search(words: str, bare: str) -> re.Match[str] | None:
    return re.search(words.replace(" ", ""), bare)


def error_object(kind: str, message: str) -> JsonObject:
    """The body of an error, in the API's shape."""
    return {"type": "error", "error": {"type": kind, "message": message}}


class Pasted(Struct, frozen=True):
    """The parts of an answer that a text holds."""

    error: ApiError
    """Of the kind `other` where the text holds no familiar error."""
    report: tuple[Transformation, ...]
    diagnostic: dict[str, str]

    @property
    def is_familiar(self) -> bool:
        return bool(self.error.kind != "other" or self.report or self.diagnostic)


def read_pasted(text: str) -> Pasted:
    """Reads a 400, entries of `input_transformations` and the diagnosis header, in any mix."""
    entries = (dict(_ENTRY_FIELD.findall(entry)) for entry in _ENTRY.findall(text))
    return Pasted(_error(text), read_report(entries), _diagnostic(text))


def find_pasted_error(text: str) -> str:
    """The API's message in raw JSON, an SDK's exception, a gateway's envelope or plain text.

    Empty if there is none.
    """
    text, found = text[-_LONGEST:], ""
    for _ in range(_WRAPPINGS if _IS_ERROR.search(text) else 0):
        quoted = [_unescaped(match[1] or match[2] or "") for match in _MESSAGE.finditer(text)]
        if from_the_api := next(filter(_is_from_the_api, quoted), ""):
            text = found = from_the_api
        elif _ESCAPED_MESSAGE.search(text):
            # A gateway says something of its own, and quotes the API in another field.
            text, found = _unescaped(text), next(iter(quoted), found)
        elif quoted:
            text = found = quoted[0]
        else:
            break
    words = _API_WORDS.search(text)
    # A terminal wraps a long message as it is pasted.
    return " ".join((words[0] if words else found).split())


def answered_with(capture: Capture, error: str, number: int | None = None) -> Capture:
    """`error` answers request `number`, by default the last. Raises `InputError`."""
    pasted = read_pasted(error).error
    if pasted.kind == "other":
        raise InputError(
            "--error was given no 400 about thinking or the history, nor a file of one"
        )
    exchanges = list(capture.exchanges)
    if not exchanges:
        return capture
    number = len(exchanges) if number is None else number
    if not 1 <= number <= len(exchanges):
        requests = counted(len(exchanges), "request")
        raise InputError(f"there is no request {number}: the capture has {requests}")
    refused = exchanges[number - 1]
    if refused.reply:
        raise InputError(f"the capture holds a reply to request {number}, so it got no 400")
    headers = refused.response.headers if refused.response else {}
    answer = Response(400, headers, {"error": {"message": pasted.text}, _PASTED: True}, None)
    exchanges[number - 1] = replace(refused, response=answer)
    return replace(capture, exchanges=tuple(exchanges))


def is_pasted(exchange: Exchange) -> bool:
    """Whether its answer came from the user, so that another command must be given it too."""
    return exchange.response is not None and _PASTED in exchange.response.body


def _error(text: str) -> ApiError:
    message = find_pasted_error(text)
    inner, whole = read_error(message), read_error(text)
    # Wrapping can put the end of a long error outside what looks like its message.
    error = whole if whole.kind == "binding" or inner.kind == "other" else inner
    return replace(error, text=message or " ".join(text.split()))


def _diagnostic(text: str) -> dict[str, str]:
    # Of several headers, the first is read.
    pairs: dict[str, str] = {}
    for key, value in _HEADER_PAIR.findall(text):
        if key in pairs:
            break
        pairs[key] = value
    named = "prefix-mismatch" in text.lower()
    return pairs if named or {"kind", "pattern"} <= pairs.keys() else {}


def _is_from_the_api(message: str) -> bool:
    return bool(_API_WORDS.search(message)) or read_error(message).kind != "other"


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else " " if code in "nrt" else code

    return _ESCAPE.sub(character, text)
