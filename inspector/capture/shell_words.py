"""Splits a pasted command into words, as a shell would. Nothing is expanded or run."""

import re

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.capture.limits import MAX_PARTS, TOO_MANY_PARTS

_PIECE = re.compile(
    "|".join(
        (
            r"(?P<gap>(?>(?:[ \t\r]+|[\\`^][ \t\r]*+\n)+))",
            r"(?P<end>[\n;|&]|\Z)",
            r"""\"?\$\(\s*+cat\s*+<<-?[ \t]*['"]?(?P<tag>\w++)['"]?\s"""
            r"""(?P<inline>.*?)\n\s*+(?P=tag)\s*+\)\"?""",
            r"""<<-?[ \t]*['"]?(?P<heredoc>\w++)['"]?""",
            r"'(?P<literal>[^']*+)'",
            r"\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'",
            r'"(?P<quoted>(?:[^"\\]++|\\.)*+)"',
            r"\\(?P<escaped>.)",
            r"""(?P<plain>[^\s'"\\;|&$<`^]++|[^'"])""",
        )
    ),
    re.DOTALL,
)
_QUOTED_ESCAPE = re.compile(r'\\(?:(["\\$`])|\n)')
_ANSI_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_CUT = "the command is cut short: a quote or a here-document is never closed"


class Command(Struct, frozen=True):
    words: list[str]
    stdin: str
    """Its here-document."""
    end: int


def split_command(text: str, start: int) -> Command:
    words: list[str] = []
    word: list[str] = []
    tag = ""
    for _ in range(MAX_PARTS):
        piece = _PIECE.match(text, start)
        if piece is None:
            raise InputError(_CUT)
        start, kind = piece.end(), piece.lastgroup or ""
        if kind == "heredoc":
            tag = piece[kind]
        elif kind not in ("gap", "end"):
            word.append(_unquoted(kind, piece[kind]))
        elif word:
            words.append("".join(word))
            word = []
        if kind == "end":
            return (
                _with_heredoc(words, text, piece.start(), tag) if tag else Command(words, "", start)
            )
    raise InputError(TOO_MANY_PARTS)


def without_carets(text: str) -> str:
    """A command for Windows' cmd, as browsers copy it, with the quoting of a POSIX shell."""
    return re.sub(r"\^(?:\r?\n(\r?\n)?|(.))", lambda m: m[2] or ("\n" if m[1] else " "), text)


def _with_heredoc(words: list[str], text: str, start: int, tag: str) -> Command:
    first = text.find("\n", start) + 1
    closing = re.compile(rf"^[ \t]*{tag}\r?$", re.MULTILINE).search(text, first)
    if not first or closing is None:
        raise InputError(_CUT)
    return Command(words, text[first : closing.start()], closing.end())


def _unquoted(kind: str, text: str) -> str:
    if kind == "quoted":
        return _QUOTED_ESCAPE.sub(lambda match: match[1] or "", text)
    return _ANSI_ESCAPE.sub(_ansi_character, text) if kind == "ansi" else text


def _ansi_character(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, match[0])
