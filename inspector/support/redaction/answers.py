"""The API's verdicts, without whatever else an error or a header holds."""

import re
from functools import cache

from inspector.findings.causes import causes
from inspector.support.redaction.pseudonyms import Pseudonyms
from inspector.support.redaction.vocabulary import DIAGNOSTIC_TERMS, ERROR_PHRASES

_INDEX = r"\.[0-9]{1,6}(?![0-9])"
_PATH = rf"messages{_INDEX}(?:\.content{_INDEX})?"
_PUNCTUATION = " .,:`"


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
    return "".join(pieces)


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
