"""From the paths that a user names to the sources behind them."""

# Unlike their `Path` twins, the `os.path` tests do not raise where access is denied.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114

import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from msgspec import Struct

from inspector.capture.source import Source

STDIN = "-"
# What version control, file managers and SQLite leave beside people's files.
CLUTTER = re.compile(r"\.git|__MACOSX|\.DS_Store|Thumbs\.db|\._.*|.*\.\w+-(?:wal|shm|journal)")


class Input(Struct, frozen=True):
    path: Path
    name: str
    in_folder: bool = False
    """Found in a folder, where files that are no captures are to be expected."""
    refusal: str = ""
    """Why it is not opened."""


def find_inputs(paths: Sequence[str | Path]) -> list[Input]:
    """Each file once, under the shortest name that tells it from the others."""
    found: dict[str, Input] = {}
    for path in map(Path, paths):
        for each in _expanded(path):
            found.setdefault(os.path.realpath(each.path), each)
    uses = Counter(each.name for each in found.values())
    return [
        each
        if uses[each.name] == 1
        else Input(each.path, each.path.as_posix(), each.in_folder, each.refusal)
        for each in found.values()
    ]


def source_of(given: Input, keep_pipes: bool) -> Source:
    """A pipe can be read only once, unless its bytes are kept in memory."""
    opener = partial(_opened, given.path)
    if str(given.path) != STDIN and (os.path.isfile(given.path) or not os.path.exists(given.path)):
        return Source(given.name, opener, path=given.path)
    if not keep_pipes:
        return Source(given.name, opener, repeatable=False)
    kept: list[bytes] = []

    def from_memory() -> IO[bytes]:
        if not kept:
            with opener() as pipe:
                kept.append(pipe.read())
        return io.BytesIO(kept[0])

    return Source(given.name, from_memory)


def _opened(path: Path) -> IO[bytes]:
    return _stdin() if str(path) == STDIN else path.open("rb", 0)


def natural_order(name: str) -> list[str | int]:
    """Sorts `2.json` ahead of `10.json`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]{1,99})", name))]


class _Borrowed(io.RawIOBase):
    """Standard input, left open when we are done."""

    def readable(self) -> bool:
        return True

    def readinto(self, target: memoryview) -> int:  # type: ignore[override]
        return sys.stdin.buffer.readinto(target) if sys.stdin else 0  # type: ignore[union-attr]


def _stdin() -> IO[bytes]:
    return io.BufferedReader(_Borrowed())


def _expanded(path: Path) -> list[Input]:
    if str(path) == STDIN:
        return [Input(path, "stdin")]
    if not os.path.isdir(path):
        return [Input(path, path.name or str(path))]
    files = sorted(_walk(path), key=lambda each: natural_order(each.name))
    return files or [Input(path, path.name or str(path), refusal="the folder is empty")]


def _walk(folder: Path) -> Iterator[Input]:
    root, errors = Path(os.path.realpath(folder)), list[OSError]()
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not CLUTTER.fullmatch(name)]
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        for name in files + links:
            path, refusal = Path(parent, name), ""
            if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root):
                refusal = "it is a link that leads out of the folder"
            elif not os.path.isfile(path):
                refusal = "it is not a regular file"
            if not CLUTTER.fullmatch(name):
                yield Input(path, path.relative_to(folder).as_posix(), True, refusal)
    for error in errors:
        yield Input(Path(error.filename), str(error.filename), refusal=error.strerror or "")
