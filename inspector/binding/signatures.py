"""Tells a damaged signature from a whole one by its spelling alone. Nothing here decodes one."""

import re

_MASK = re.compile(r"\.\.\.|…|\*\*|[\[<]|\bREDACTED\b|\bPLACEHOLDER\b", re.IGNORECASE)
_NOT_ALPHANUMERIC = re.compile(r"[^A-Za-z0-9]")


def is_masked(signature: str) -> bool:
    # Signatures are long and masks are rare, so the common case avoids the pattern.
    plain = signature.replace("+", "").replace("/", "").rstrip("=")
    return not (len(plain) > 16 and plain.isalnum()) and bool(_MASK.search(signature))


def is_usable(signature: str) -> bool:
    """Whether it can identify a block. Recorders give many blocks one mask, or none at all."""
    return bool(signature) and not is_masked(signature)


def is_damaged_copy(signature: str, original: str) -> bool:
    """Cut, run together with another, or with its punctuation re-encoded."""
    sent, whole = _NOT_ALPHANUMERIC.sub("", signature), _NOT_ALPHANUMERIC.sub("", original)
    return bool(whole) and (sent in whole or whole in sent) and len(max(sent, whole, key=len)) > 16
