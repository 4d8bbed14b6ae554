"""Reads the text files that users name, and writes output files whole or not at all."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from inspector.base.errors import InputError

PARTIAL_SUFFIX = ".partial"
"""Ends the name of an output that is still being written, or whose writer was killed."""
_WRITTEN_AT_ONCE = 256 << 10


def decode_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8 with or without a byte order mark, or the UTF-16 that PowerShell's `>` writes."""
    return data.decode(json.detect_encoding(data), errors)


def read_text(path: Path, errors: str = "strict") -> str:
    """A file's text, with every line ending as a plain newline. Raises `InputError`."""
    try:
        return decode_text(path.read_bytes(), errors).replace("\r\n", "\n")
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: cannot read: it is not UTF-8 or UTF-16 text") from None


def check_output(path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False) -> None:
    """Declines early, so that no work is done for a file that may not be written."""
    if str(path) == "-":
        raise InputError("the output needs a file's name: - stands only for standard input")
    if not path.is_file():
        return
    if any(_is_part_of(path, Path(source)) for source in inputs):
        raise InputError(f"{path} is an input, and inputs are never changed")
    if not force:
        raise InputError(f"{path} exists: choose another name, or pass --force to replace it")


def _is_part_of(path: Path, source: Path) -> bool:
    if str(source) == "-":
        return os.path.samestat(os.fstat(0), path.stat())
    if source.is_file():
        return source.samefile(path)
    return source.resolve() in path.resolve().parents


@contextmanager
def create_output(
    path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False
) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that gets its name once it is complete.

    Until then an older file of that name is untouched, so a full disk, Ctrl+C or a kill loses
    nothing and leaves no part that could pass for the whole.
    """
    inputs = list(inputs)
    check_output(path, inputs=inputs, force=force)
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, which cannot be replaced.
            with path.open("wb") as stream:
                yield stream
            return
        descriptor, draft = tempfile.mkstemp(PARTIAL_SUFFIX, f".{path.name[:40]}.", path.parent)
        try:
            with os.fdopen(descriptor, "w+b", _WRITTEN_AT_ONCE) as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            # Another program may have taken the name in the meantime.
            check_output(path, inputs=inputs, force=force)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def private_opener(path: str, flags: int) -> int:
    """For a file that is written in place, such as a recording that others follow as it grows."""
    return os.open(path, flags, 0o600)
