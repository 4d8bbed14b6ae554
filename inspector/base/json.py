"""Exact JSON, and small helpers for the values that it holds.

msgspec reads and writes captured JSON, and the standard library takes the half emoji that it
rejects. orjson is as fast, but reads an integer beyond 64 bits as a float, and crashes the process
where it runs out of memory. It writes only values that hold a program's own objects.
"""

import json
from collections.abc import Callable
from typing import Any

import msgspec
import orjson

from inspector.base.errors import InputError

JsonObject = dict[str, Any]
Bytes = bytes | bytearray | memoryview

MAX_NESTING = 200
TOO_DEEP = f"JSON is nested more than {MAX_NESTING} levels deep"
# Most messages fit, so the encoder seldom has to enlarge its buffer.
_FIRST_BUFFER = 448

_decode = msgspec.json.Decoder().decode
# Unlike `encode`, which crashes the process, `encode_into` raises MemoryError when memory runs out.
_encode_into = msgspec.json.Encoder().encode_into
_encode_sorted_into = msgspec.json.Encoder(order="sorted").encode_into


def loads(data: Bytes | str) -> Any:
    """Parse one JSON value, or raise `InputError`."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeEncodeError):
            return json.loads(data if isinstance(data, str) else str(data, "utf-8"))
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").lower()
        raise InputError(f"invalid JSON at character {error.pos + 1}: {reason}") from None
    except UnicodeDecodeError:
        raise InputError("the text is not valid UTF-8") from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except ValueError:
        raise InputError("a number has too many digits") from None


def dumps(
    value: Any,
    *,
    sort: bool = False,
    indent: bool = False,
    convert: Callable[[Any], Any] | None = None,
) -> bytes:
    """Serialise as UTF-8, compact unless `indent` is set. `convert` takes what is not JSON."""
    try:
        if convert:
            data = orjson.dumps(value, convert, orjson.OPT_SORT_KEYS if sort else 0)
        else:
            buffer = bytearray(_FIRST_BUFFER)
            encode_into = _encode_sorted_into if sort else _encode_into
            encode_into(value, buffer)
            data = bytes(buffer)
        return msgspec.json.format(data, indent=2) if indent else data
    except (TypeError, UnicodeEncodeError):
        text = json.dumps(
            value,
            default=convert,
            sort_keys=sort,
            ensure_ascii=False,
            indent=2 if indent else None,
            separators=(",", ": " if indent else ":"),
        )
        # A lone surrogate comes out as \ud83d, which is also its JSON spelling.
        return text.encode("utf-8", "backslashreplace")


def check_nesting(value: JsonObject, data: bytes) -> None:
    """Raises `InputError` if `value`, which serialises to `data`, is too deep to walk."""
    if len(data) < 2 * MAX_NESTING or data.count(b"{") + data.count(b"[") < MAX_NESTING:
        return
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            item
            for holder in level
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, dict | list)
        ]
        if not level:
            return
    raise InputError(TOO_DEEP)


def object_at(value: Any, *keys: str) -> JsonObject:
    """The object under these keys, or an empty one where the capture holds anything else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[JsonObject]:
    """The objects in a list, or none where the capture holds anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_at(value: Any, key: str) -> str:
    """The string under this key, or an empty one where the capture holds anything else."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else ""
