"""Masks credentials wherever they appear, keeping every offset as it was."""

import re
from functools import cache

_NAME = (
    r"(?:authorization|cookie|api[-_]?key|apikey|(?:access|auth|refresh|session|security|id)"
    r"[-_]?token|secret(?:[-_]?access)?(?:[-_]?key)?|private[-_]?key|passw(?:or)?d)"
)
# A quote, escaped any number of times: bodies are often JSON inside JSON.
_QUOTE = r"""\\*["']"""
_QUOTED = r"""((?:[^"'\\\n]|\\/)+)"""

# Each pattern's one group is the secret. Beside it are words of which it needs one, because
# searching for a word is far quicker than running the pattern.
_NAMES = ("authorization", "cookie", "key", "token", "secret", "passw")
_PATTERNS = (
    (("sk-",), r"(?:\b|(?<=\\[nrt]))sk-(?:ant-)?([\w.-]{8,})"),
    (("bearer ",), r"(?i)bearer ((?=[a-z]*[\d._~+/=-])[\w.~+/=-]{8,})"),
    (("akia", "asia"), r"(?<![A-Z0-9+/])A[KS]IA([A-Z0-9]{16})\b"),
    (("absk", "bedrock-api-key-"), r"\b(?:ABSK|bedrock-api-key-)([A-Za-z0-9+/=]{20,})"),
    (("ghp_", "gho_", "ghs_", "ghu_", "github_pat_"), r"(?:gh[posu]_|github_pat_)(\w{20,})"),
    (("xox", "glpat-", "_live_"), r"(?:xox[abprs]-|glpat-|[sr]k_live_)([\w-]{10,})"),
    (("aiza", "ya29."), r"\b(?:AIza|ya29\.)([\w.-]{30,})"),
    (("eyj",), r"\beyJ([\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
    (("private key-",), r"PRIVATE KEY-----((?:[\w+/=\s:,]|\\+[nr/])+)"),
    (("://",), r"://[^/\s:@\"']{0,256}:([^/\s@\"']{1,256})@"),
    (
        ("sig", "key=", "token=", "credential="),
        r"(?i)(?:[?&]|\\u0026)(?:[\w-]{0,32}(?:signature|credential|token)|sig|key)=([^&\s\"'\\]+)",
    ),
    # {"name": "x-api-key", "value": "..."}, and the same pair in YAML.
    (_NAMES, rf"(?i){_NAME}{_QUOTE},\s*{_QUOTE}value{_QUOTE}:\s*{_QUOTE}{_QUOTED}"),
    (_NAMES, rf"(?i){_NAME}\r?\n\s*value: ([^\n]+)"),
    # "x-api-key": "...", also as a one-item list or a pair.
    (_NAMES, rf"(?i){_NAME}(?:{_QUOTE})?\s*[:=]\s*\[?\s*b?{_QUOTE}{_QUOTED}"),
    (_NAMES, rf"(?i)[\[(]\s*b?{_QUOTE}[\w-]{{0,32}}{_NAME}{_QUOTE},\s*b?{_QUOTE}{_QUOTED}"),
    # Header lines, YAML header lists and environment assignments.
    (_NAMES, r"(?i)(?:authorization|cookie):(?:\s+-)?[ \t]+(?![\"'{\[])([^\n\"'\\]+)"),
    (_NAMES, rf"(?i){_NAME}:\s+- ([^\n]+)"),
    (_NAMES, rf"(?i){_NAME}(?:=|:[ \t]*)([\w.~+/=@!#$%^*-]{{6,}})(?![\w.(\[])"),
)


def mask_credentials(text: str) -> str:
    """Replace each character of every recognised secret with `*`."""
    lowered = text.lower()
    for words, pattern in _PATTERNS:
        if any(word in lowered for word in words):
            text = _compiled(pattern).sub(_masked, text)
    return text


def mask_credential_bytes(data: bytes) -> bytes:
    """As `mask_credentials`, byte for byte."""
    return mask_credentials(data.decode("latin-1")).encode("latin-1")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _masked(match: re.Match[str]) -> str:
    start, end = (edge - match.start() for edge in match.span(1))
    return match[0][:start] + "*" * (end - start) + match[0][end:]
