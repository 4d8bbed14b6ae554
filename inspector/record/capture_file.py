"""The file that a recording goes to: new, private to its owner, and made of whole lines."""

import mmap
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from inspector.base.errors import InputError
from inspector.base.files import private_opener


class CaptureFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = open(path, "x+b", buffering=0, opener=private_opener)  # noqa: SIM115
        except FileExistsError:
            raise InputError(f"{path} exists, and a recording never replaces a file") from None
        except OSError as error:
            raise InputError(f"{path}: cannot write: {error.strerror}") from None
        self._size = 0
        self.lines = 0
        self.rewrites = 0
        """How often lines changed after they were written, so that a reader must start again."""

    def append(self, line: bytes) -> None:
        """Raises `OSError`, and then leaves no part of the line behind."""
        self._file.seek(self._size)
        try:
            rest = memoryview(line)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(self._size)
            raise
        self._size += len(line)
        self.lines += 1

    def replace(self, replacements: Mapping[bytes, bytes]) -> None:
        """Overwrites bytes in earlier lines with others of the same length."""
        if not (replacements and self._size):
            return
        with mmap.mmap(self._file.fileno(), self._size, access=mmap.ACCESS_READ) as written:
            for old, new in replacements.items():
                end = 0
                while (start := written.find(old, end)) >= 0:
                    end = self._file.seek(start) + self._file.write(new)
                self.rewrites += end > 0

    @property
    def is_in_place(self) -> bool:
        """False once someone has moved or deleted it."""
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._file.fileno()))
        except OSError:
            return False

    def close(self) -> None:
        self._file.close()
