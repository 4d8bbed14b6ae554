"""Stand-ins for captured values. Equal values get equal ones, and unequal values unequal ones."""

import re
import secrets
from hashlib import blake2b
from os.path import commonprefix

from inspector.base.text import utf8
from inspector.binding.signatures import is_masked
from inspector.findings.looks import TAGGED_SPAN
from inspector.models.catalog import Catalog, canonical_id
from inspector.support.redaction.vocabulary import (
    BETAS,
    ID_PREFIXES,
    TERM_PREFIXES,
    TERM_SUFFIXES,
    TERMS,
)

# The API passes over a system block that opens so.
_BILLING_BLOCK = "x-anthropic-billing-header:"
_VERSION = r"(?:(?:^|-)20\d\d-[01]\d-[0-3]\d|_20\d\d[01]\d[0-3]\d)\Z"
_CLAUDE_MODEL = r"claude-(?:opus|sonnet|haiku|fable|mythos)(?:-\d\d?){1,2}"
_KEPT_TERMS = TERMS | {""}
_SIGNATURE_BYTES = 48
_EXACT_IN_A_FLOAT = 10**15


class Pseudonyms:
    """The key is random and never leaves this object, so no guess can be tested against them."""

    def __init__(self, catalog: Catalog) -> None:
        self._key = secrets.token_bytes(32)
        self._catalog = catalog
        self._spacings: dict[str, dict[str, int]] = {}
        self._damaged: dict[str, str] = {}

    def word(self, value: str) -> str:
        """For a name, a key or an id."""
        prefix = next(filter(value.startswith, ID_PREFIXES), "x")
        return value and prefix + self._digest(value)

    def text(self, value: str) -> str:
        """Texts that differ only in whitespace, or only in tagged spans, still do."""
        core = value.strip()
        if not core:
            return value
        lead = value[: len(value) - len(value.lstrip())]
        exact = self._digest(core)
        untagged, spans = re.subn(TAGGED_SPAN, "", core) if "</" in core else (core, 0)
        parts = [_BILLING_BLOCK] if core.startswith(_BILLING_BLOCK) else []
        if words := untagged.split():
            digest = self._digest(" ".join(words))
            spacings = self._spacings.setdefault(digest, {})
            gap = " " * (1 if spans else spacings.setdefault(exact, len(spacings) + 1))
            parts.append(f"redacted{gap}{digest}")
        parts += [f"<reminder>{exact}</reminder>"] * spans
        return lead + " ".join(parts) + value[len(lead) + len(core) :]

    def number(self, value: int | float) -> int | float:
        """1 and 1.0 stay two spellings of one value."""
        whole = isinstance(value, int) or value.is_integer()
        stand_in = int(self._digest(hex(int(value)) if whole else repr(value)), 16)
        return type(value)(stand_in % _EXACT_IN_A_FLOAT)

    def flag(self, value: bool, field: str) -> bool:
        """About half of all fields have theirs turned over."""
        return value ^ (self._digest(f"flag {field}") < "8")

    def term(self, value: str) -> str:
        """One of the API's enumerations stays."""
        if re.sub(_VERSION, "", value, flags=re.ASCII) in _KEPT_TERMS:
            return value
        prefix = next(filter(value.startswith, TERM_PREFIXES), "")
        return prefix + self.word(value) + next(filter(value.endswith, TERM_SUFFIXES), "")

    def beta(self, value: str) -> str:
        """An unfamiliar one keeps its family, which decides what it might turn on."""
        if re.sub(_VERSION, "", value, flags=re.ASCII) in BETAS:
            return value
        shared = max((commonprefix([value, f"{known}-"]) for known in BETAS), key=len)
        return shared[: shared.rfind("-") + 1] + self.word(value)

    def model(self, spelling: str) -> str:
        """The id alone: an ARN names an account, and a deployment is named by its owner."""
        model = self._catalog.find(spelling)
        if model.listed or re.fullmatch(_CLAUDE_MODEL, model.id, re.ASCII):
            return model.id
        words = re.findall(r"o\d|[a-z]+", model.id.lower()) if model.other_vendor else []
        vendors = [f"{word}-" for word in words if self._catalog.find(word).other_vendor]
        return "".join(vendors[:1]) + self.word(canonical_id(spelling))

    def signature(self, value: str) -> str:
        """An empty or masked one stays so. No stand-in could be taken for a real signature."""
        if value in self._damaged:
            return self._damaged[value]
        if is_masked(value):
            return f"[{self._digest(value)}]"
        return value and f"standin{self._digest(value, _SIGNATURE_BYTES)}"

    def note_damaged_copy(self, copy: str, original: str) -> None:
        """Makes the stand-in for `copy` a damaged copy of that for `original`."""
        if copy and copy not in self._damaged:
            whole, mark = self.signature(original), self._digest(copy)
            # Punctuation tells one cut copy from another, and keeps it a part of the whole.
            marks = "".join("+/"[digit < "8"] for digit in mark)
            damaged = (
                whole[:_SIGNATURE_BYTES] + marks if len(copy) < len(original) else whole + mark
            )
            self._damaged[copy] = damaged + ("..." if is_masked(copy) else "")

    def _digest(self, value: str, size: int = 8) -> str:
        return blake2b(utf8(value), key=self._key, digest_size=size).hexdigest()
