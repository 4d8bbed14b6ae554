"""What a captured value becomes. The API's own words stay, and all else gets a stand-in.

Equal values get equal stand-ins, and unequal values unequal ones.
"""

import re
import secrets
from binascii import hexlify
from collections.abc import Container
from functools import lru_cache
from hashlib import blake2b

from msgspec.structs import astuple, replace
from xxhash import xxh3_128_digest

from inspector.base.sequences import shared_prefix
from inspector.base.text import split_tagged, utf8
from inspector.findings.causes import causes
from inspector.findings.values import VALUE_PATTERNS
from inspector.protocol.exchange import UNKNOWN_TEXT
from inspector.protocol.models import Catalog, built_in_catalog, canonical_id
from inspector.protocol.normal import BILLING_BLOCK
from inspector.protocol.signatures import is_masked
from inspector.redact.errors import INDEX, PATH

_VERSION = r"(?:(?:^|-)20\d\d-[01]\d-[0-3]\d|_20\d\d[01]\d[0-3]\d)\Z"
_CLAUDE_MODEL = r"claude-(?:opus|sonnet|haiku|fable|mythos)(?:-\d\d?){1,2}"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TERMS = _words(
    """
    user assistant system message error
    text image document thinking redacted_thinking tool_use tool_result server_tool_use
    mcp_tool_use mcp_tool_result mcp_tool_listing search_result container_upload connector_text
    compaction fallback tool_addition tool_removal tool_reference tool_definition
    web_search_tool_result web_search_result web_fetch_tool_result web_fetch_result
    code_execution_tool_result code_execution_result bash_code_execution_tool_result
    bash_code_execution_result text_editor_code_execution_tool_result tool_search_tool_result
    tool_search_tool_search_result
    base64 url file content image/png image/jpeg image/gif image/webp application/pdf text/plain
    custom direct mcp_toolset bash computer memory text_editor web_search web_fetch code_execution
    tool_search_tool_regex tool_search_tool_bm25 wait running
    ephemeral 5m 1h never next_user_message
    enabled disabled adaptive between_tools summarized omitted drop_block
    auto any tool none low medium high xhigh max fast standard standard_only priority batch
    us global not_available json_schema
    summarize compact clear_tool_uses clear_thinking create continue fallback_message
    end_turn max_tokens stop_sequence pause_turn refusal model_context_window_exceeded
    bedrock vertex
    invalid_request_error authentication_error permission_error not_found_error request_too_large
    rate_limit_error api_error overloaded_error timeout_error billing_error
    thinking_dropped thinking_mismatch_allowed prefix_binding_mismatch model_binding_mismatch
    organization_binding_mismatch end_user_binding_mismatch
    model_changed system_changed tools_changed messages_changed previous_message_not_found
    unavailable
    """
)
"""Values of `type`, `role` and the other enumerations, without the date that some end in."""

_TERM_PREFIXES = ("compact_",)
_TERM_SUFFIXES = ("_tool_result", "_tool_use", "tool_result", "tool_use")
"""What the rules read in a type that is otherwise unfamiliar."""

_BETAS = _words(
    """
    thinking-binding-controls thinking-display-updates thinking-display-titles thinking-token-count
    interleaved-thinking mid-conversation-system-clear-at mid-conversation-tool-changes
    mid-conversation-output-config inline-tools per-turn-control compact context-management
    mcp-client server-side-fallback fallback-credit message-threads cache-diagnosis
    prompt-caching prompt-caching-scope extended-cache-ttl context-1m output-128k effort fast-mode
    fine-grained-tool-streaming token-efficient-tools advanced-tool-use structured-outputs
    code-execution computer-use files-api web-fetch skills message-batches token-counting
    """
)
"""Without their dates."""

_ID_PREFIXES = ("toolu_", "srvtoolu_", "mcptoolu_", "msg_", "req_", "file_")

_DIAGNOSTIC_TERMS = _words(
    """
    block kind pattern sections changed_validated position at before after
    system tools messages system_changed tools_changed multiple blocks_modified blocks_removed
    blocks_inserted blocks_replaced many_changes unrelated tail_kept foreign_prefix not_applicable
    unknown
    """
)
"""In the diagnostic header, beside the names of causes."""

_FAST = "-fast"
_SIGNATURE_LENGTH = 48
# With digits in it, a stand-in would be taken for an id or a counter.
_DIGITS_TO_LETTERS = bytes.maketrans(b"0123456789", b"ghjkmnpqrs")
_EXACT_IN_A_FLOAT = 10**15
_LOOKALIKES = {"clock": "clock 00:00:00.{:015}", "id": "id{:015}", "counter": "counter {:015}"}


def _undated(value: str) -> str:
    return re.sub(_VERSION, "", value, flags=re.ASCII)


def is_public(model_id: str) -> bool:
    """All of it must be: settings can list a deployment, whose name may well hold its model's."""
    listed = any(model_id == each.id for each in built_in_catalog().listed())
    return listed or bool(re.fullmatch(_CLAUDE_MODEL, model_id, re.ASCII))


class PseudonymKey:
    """The secret behind every stand-in. It is random and never stored, so none can be guessed."""

    def __init__(self) -> None:
        self._keyed = blake2b(key=secrets.token_bytes(32), digest_size=_SIGNATURE_LENGTH // 2)

    def letters(self, value: str, length: int = 16) -> str:
        """At most as many as a signature's stand-in has."""
        return self._hex_digest(value)[:length].translate(_DIGITS_TO_LETTERS).decode()

    def number(self, value: str) -> int:
        return int(self._hex_digest(value)[-16:], 16) % _EXACT_IN_A_FLOAT

    def _hex_digest(self, value: str) -> bytes:
        hasher = self._keyed.copy()
        hasher.update(utf8(value))
        return hexlify(hasher.digest())


class Pseudonyms:
    def __init__(self, key: PseudonymKey, catalog: Catalog) -> None:
        self._key = key
        self._catalog = catalog
        self._damaged: dict[str, str] = {}
        # The same few come up in every request.
        recent = lru_cache(maxsize=1024)
        self.word, self.term = recent(self._word), recent(self._term)
        self.beta, self.model = recent(self._beta), recent(self._model)
        self.number = lru_cache(maxsize=1024, typed=True)(self._number)
        # A reply's signature comes again when the reply is sent back.
        self._whole_signature = recent(self._signature_stand_in)

    def _word(self, value: str) -> str:
        """For a name, a key or an id."""
        prefix = value[: value.index("_") + 1] if value.startswith(_ID_PREFIXES) else "x"
        return value and prefix + self._key.letters(f"word {value}")

    def _number(self, value: int | float) -> int | float:
        """1 and 1.0 stay two spellings of one value."""
        whole = isinstance(value, int) or value.is_integer()
        return type(value)(self._key.number(hex(int(value)) if whole else repr(value)))

    def flag(self, value: bool, field: str) -> bool:
        """About half of all fields have theirs turned over."""
        return value ^ bool(self._key.number(f"flag {field}") % 2)

    def _term(self, value: str) -> str:
        """One of the API's enumerations stays."""
        if not (name := _undated(value)) or name in _TERMS:
            return value
        prefix = next(filter(value.startswith, _TERM_PREFIXES), "")
        return prefix + self.word(value) + next(filter(value.endswith, _TERM_SUFFIXES), "")

    def _beta(self, value: str) -> str:
        """An unfamiliar one keeps its family, which decides what it might turn on."""
        if _undated(value) in _BETAS:
            return value
        shared = value[: max(shared_prefix(value, f"{known}-") for known in _BETAS)]
        return shared[: shared.rfind("-") + 1] + self.word(value)

    def _model(self, spelling: str) -> str:
        """The id alone, since an ARN names an account. On Foundry, its ending sets the speed."""
        name = self._model_id(spelling)
        is_fast = spelling.lower().endswith(_FAST) and not name.endswith(_FAST)
        return name + _FAST if is_fast else name

    def _model_id(self, spelling: str) -> str:
        model = self._catalog.find(spelling)
        if is_public(model.id):
            return model.id
        # One that settings declare to be `like` another goes by the name of that other.
        for public in built_in_catalog().listed():
            if astuple(replace(model, id=public.id)) == astuple(public):
                return public.id
        if is_public(named := canonical_id(model.id)):
            return named
        words = re.findall(r"o\d|[a-z]+", model.id.lower()) if model.other_vendor else []
        vendors = [f"{word}-" for word in words if self._catalog.find(word).other_vendor]
        return "".join(vendors[:1]) + self.word(model.id)

    def path(self, path: str) -> str:
        known = re.fullmatch(rf"{PATH}|(?:system|tools)(?:{INDEX})?", path)
        return path if known else self.word(path)

    def diagnostic(self, header: str) -> str:
        def token(match: re.Match[str]) -> str:
            known = match[0] in _DIAGNOSTIC_TERMS or match[0] in causes()
            return match[0] if known else self.path(match[0])

        return re.sub(r"[^;=, ]+", token, header)

    def signature(self, value: str) -> str:
        """An empty or masked one stays so. No stand-in could be taken for a real signature."""
        return self._damaged.get(value) or self._whole_signature(value)

    def _signature_stand_in(self, value: str) -> str:
        if is_masked(value):
            return f"[{self._key.letters(value)}]"
        return value and f"standin{self._key.letters(value, _SIGNATURE_LENGTH)}"

    def note_damaged_copy(self, copy: str, original: str) -> None:
        """Makes the stand-in for `copy` a damaged copy of that for `original`."""
        if copy in self._damaged:
            return
        whole = self.signature(original)
        if len(copy) < len(original):
            # Punctuation tells one cut copy from another, and keeps it a part of the whole.
            marks = f"{self._key.number(copy) % 2**24:024b}".replace("0", "+").replace("1", "/")
            damaged = whole[: _SIGNATURE_LENGTH // 2] + marks
        else:
            damaged = whole + self._key.letters(copy)
        self._damaged[copy] = damaged + ("..." if is_masked(copy) else "")


class Texts:
    """Stand-ins for free text, which keep just enough of its structure for a cause to be told.

    Two texts may differ only in whitespace, in tagged spans, or in a clock, id or counter. Their
    stand-ins then differ in the same way:

        Be brief. It is 09:00.    redacted kqmd… clock 00:00:00.000351…
        Be brief. It is 09:01.    redacted kqmd… clock 00:00:00.000918…
    """

    def __init__(self, key: PseudonymKey, looks: Container[str]) -> None:
        """`looks` are what the findings look like. Other text gives away no such structure."""
        self._key = key
        has_changing_values = any(kind in looks for kind, _ in VALUE_PATTERNS)
        self._value_patterns = VALUE_PATTERNS if has_changing_values else ()
        self._stand_ins: dict[bytes, str] = {}
        """By the digest of a text, so that no copy of the text is held."""
        self._uses: dict[str, int] = {}

    def text(self, value: str) -> str:
        core = value.strip()
        if not core:
            return value
        digest = xxh3_128_digest(utf8(core))
        if digest not in self._stand_ins:
            self._stand_ins[digest] = self._unique(self._outline(core))
        return _in_place_of(core, value, self._stand_ins[digest])

    def plain_text(self, value: str) -> str:
        """For text in which no edit is to be found. It has no structure, and is not remembered.

        A text that `text` has met keeps the stand-in that it got there.
        """
        core = value.strip()
        if not core:
            return value
        stand_in = self._stand_ins.get(xxh3_128_digest(utf8(core)))
        if stand_in is None:
            stand_in = f"{_kept_opening(core)}redacted {self._key.letters(f'whole {core}')}"
        return _in_place_of(core, value, stand_in)

    def _outline(self, text: str) -> str:
        spans, rest = split_tagged(text)
        lines = [self._words(rest)] if rest.strip() else []
        lines += (f"<reminder>{self._words(span)}</reminder>" for span in spans)
        return _kept_opening(text) + "\n".join(lines)

    def _words(self, text: str) -> str:
        frame, lookalikes = " ".join(text.split()), []
        for kind, pattern in self._value_patterns:
            if values := re.findall(pattern, frame):
                frame = re.sub(pattern, "#", frame)
                lookalikes.append(_LOOKALIKES[kind].format(self._key.number(" ".join(values))))
        return " ".join(["redacted", self._key.letters(f"text {frame}"), *lookalikes])

    def _unique(self, outline: str) -> str:
        """Texts that share an outline are told apart by the width of a gap."""
        self._uses[outline] = self._uses.get(outline, 0) + 1
        return outline.replace(" ", " " * self._uses[outline], 1)


def _in_place_of(core: str, text: str, stand_in: str) -> str:
    """The stand-in, with the white space that `text` has around its `core`."""
    return stand_in if len(core) == len(text) else text.replace(core, stand_in, 1)


def _kept_opening(text: str) -> str:
    """A line of words that are not the user's, and by which the inspector knows a kind of block."""
    for opening in (BILLING_BLOCK, UNKNOWN_TEXT):
        if text.startswith(opening):
            return f"{opening}\n"
    return ""
