"""Reads the `repr` of Python data as JSON values. It is parsed, and never evaluated."""

import ast
import re
import warnings
from collections.abc import Iterable
from typing import Any

from inspector.base.errors import InputError
from inspector.capture.limits import MAX_PARTS, TOO_MANY_PARTS

_STRING = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# Strings come first, so that only an `<object at 0x...>` outside them is taken for one.
_STRING_OR_OBJECT = re.compile(rf"""{_STRING}|<(?:[^<>\n]++|<[^<>\n]*+>)*+>|['"<].*""")
_TO_BRACE = re.compile(rf"""(?:[^'"{{}}]++|{_STRING})*+([{{}}])""")
_ABSENT = object()


def read_repr(text: str) -> Any:
    """Objects that are no data, such as functions and the SDK's `NOT_GIVEN`, are left out."""
    # The parser takes some hundred bytes for each part.
    if len(text) > MAX_PARTS and len(_STRING_OR_OBJECT.sub("s", text, MAX_PARTS)) > MAX_PARTS:
        raise InputError(TOO_MANY_PARTS)
    source = _STRING_OR_OBJECT.sub(_without_objects, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise InputError("the logged value is cut short or damaged") from None
    return None if value is _ABSENT else value


def dict_end(text: str, start: int) -> int | None:
    """Where the dictionary that opens at `start` ends, going by its braces and quotes alone."""
    depth = 0
    for _ in range(MAX_PARTS):
        brace = _TO_BRACE.match(text, start)
        if brace is None:
            break
        start, depth = brace.end(), depth + (1 if brace[1] == "{" else -1)
        if depth == 0:
            return start
    return None


def _without_objects(match: re.Match[str]) -> str:
    return "..." if match[0].startswith("<") and match[0].endswith(">") else match[0]


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.Constant(value=bytes(data)):
            return data.decode("utf-8", "replace")
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List() | ast.Tuple():
            return [item for item in map(_value, node.elts) if item is not _ABSENT]
        case ast.Dict():
            return _object(map(_value, node.keys), node.values)
        case ast.Call(args=[only], keywords=[]):
            return _value(only)  # Headers({...})
        case ast.Call(args=[]):
            # A block that was sent as the SDK returned it: TextBlock(text='...', type='text')
            return _object((each.arg for each in node.keywords), [e.value for e in node.keywords])
    return _ABSENT


def _object(keys: Iterable[Any], nodes: list[ast.expr]) -> dict[str, Any]:
    pairs = zip(keys, map(_value, nodes), strict=True)
    return {str(key): value for key, value in pairs if value is not _ABSENT}
