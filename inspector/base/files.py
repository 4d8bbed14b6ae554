"""Output files: private to their owner, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from inspector.base.errors import InputError


def check_output(path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False) -> None:
    """Refuses early, so that no work is done for a file that cannot be written."""
    if str(path) == "-":
        raise InputError("the output needs a file's name: - stands only for standard input")
    if not path.is_file():
        return
    if any(_reads(Path(source), path) for source in inputs):
        raise InputError(f"{path} is an input, and inputs are never changed")
    if not force:
        raise InputError(f"{path} exists: choose another name, or pass --force to replace it")


def _reads(source: Path, path: Path) -> bool:
    if str(source) == "-":
        return os.path.samestat(os.fstat(0), path.stat())
    return (
        source.is_file() and source.samefile(path)
    ) or source.resolve() in path.resolve().parents


@contextmanager
def create_output(
    path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False
) -> Iterator[BinaryIO]:
    """A failure leaves no half-written file behind."""
    check_output(path, inputs=inputs, force=force)
    is_device = path.exists() and not path.is_file()
    try:
        if force and not is_device:
            path.unlink(missing_ok=True)
        file = open(path, "wb" if is_device else "xb", opener=private_opener)  # noqa: SIM115
        try:
            with file:
                yield file
        except BaseException:
            if not is_device:
                path.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
