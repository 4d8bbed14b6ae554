"""Finds the files behind the paths given, and opens them and their archives."""

# Unlike their `Path` twins, the `os.path` tests do not raise where access is denied.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114

import io
import os
import re
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from xxhash import xxh32_intdigest

from inspector.base.errors import InputError
from inspector.capture.streams import (
    COMPRESSION_DAMAGED,
    MAX_UNPACKED,
    UNPACKED_TOO_BIG,
    Stream,
    is_tar,
    plain_stream,
)
from inspector.protocol.exchange import Reread

FILE_CHANGED = "the file has changed since it was read"
STDIN = "-"

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_EDGE = 512
# What version control, file managers and SQLite leave beside people's files.
_CLUTTER = re.compile(r"\.git|__MACOSX|\.DS_Store|Thumbs\.db|\._.*|.*\.\w+-(?:wal|shm|journal)")
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_ARCHIVE_DAMAGED = "the archive is cut short or damaged"
_ENCRYPTED = 1
# `zipfile` inflates the other methods without a bound on a single read.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Source:
    """One input. `opener` gives its stored bytes; unless `repeatable`, it does so only once."""

    def __init__(
        self,
        name: str,
        opener: Opener,
        *,
        path: Path | None = None,
        repeatable: bool = True,
    ) -> None:
        self.name = name
        self.opener = opener
        self.path = path
        self.repeatable = repeatable
        # Offsets in the stream are offsets in the stored bytes.
        self.plain = False

    @contextmanager
    def open(self, offset: int = 0) -> Iterator[tuple[Stream, Stream]]:
        """The content from `offset` on, and the stored bytes under it, which show progress."""
        try:
            with self.opener() as file:
                if offset and self.plain and file.seekable():
                    file.seek(offset)
                    stream = Stream(file.readinto, 0)  # type: ignore[attr-defined]
                    stream.position = offset
                    yield stream, stream
                    return
                stored = Stream(file.readinto)  # type: ignore[attr-defined]
                stream = plain_stream(stored)
                self.plain = stream is stored
                stream.skip_to(offset)
                yield stream, stored
        except (EOFError, zlib.error):
            raise InputError(COMPRESSION_DAMAGED) from None
        except OSError as error:
            raise InputError(error.strerror or COMPRESSION_DAMAGED) from None
        except UnicodeError:
            raise InputError("the text is cut short or damaged") from None

    def span(
        self, offset: int, buffer: bytes | bytearray, start: int = 0, length: int | None = None
    ) -> Reread | None:
        """Reads again what is at `offset`, and now in `buffer`."""
        length = len(buffer) if length is None else length
        return (
            _StoredSpan(self, offset, length, _fingerprint(buffer, start, length))
            if self.repeatable
            else None
        )


class _StoredSpan(Struct, frozen=True, gc=False):
    source: Source
    offset: int
    length: int
    fingerprint: int

    def __call__(self) -> bytes:
        with self.source.open(self.offset) as (stream, _):
            data = stream.exactly(self.length)
        if len(data) != self.length or _fingerprint(data, 0, len(data)) != self.fingerprint:
            raise InputError(FILE_CHANGED)
        return data


def _fingerprint(buffer: bytes | bytearray, start: int, length: int) -> int:
    edge, end = min(length, _EDGE), start + length
    return xxh32_intdigest(buffer[start : start + edge] + buffer[end - edge : end])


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


class _OpenStdin(io.RawIOBase):
    """Standard input, left open when we are done."""

    def readable(self) -> bool:
        return True

    def readinto(self, target: memoryview) -> int:  # type: ignore[override]
        return sys.stdin.buffer.readinto(target) if sys.stdin else 0  # type: ignore[union-attr]


def _stdin() -> IO[bytes]:
    return io.BufferedReader(_OpenStdin())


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
        folders[:] = [name for name in folders if not _CLUTTER.fullmatch(name)]
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        for name in files + links:
            path, refusal = Path(parent, name), ""
            if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root):
                refusal = "it is a link that leads out of the folder"
            elif not os.path.isfile(path):
                refusal = "it is not a regular file"
            if not _CLUTTER.fullmatch(name):
                yield Input(path, path.relative_to(folder).as_posix(), True, refusal)
    for error in errors:
        yield Input(Path(error.filename), str(error.filename), refusal=error.strerror or "")


def is_archive(head: bytes) -> bool:
    return head.startswith(_ZIP_MAGIC) or is_tar(head)


def members(source: Source, stream: Stream) -> Iterator[Source]:
    """The files in an archive. Each must be read before the next is asked for."""
    return (_tar_members if is_tar(stream.head) else _zip_members)(source, stream)


def _is_clutter(path: str) -> bool:
    return any(map(_CLUTTER.fullmatch, path.split("/")))


def _tar_members(source: Source, stream: Stream) -> Iterator[Source]:
    import tarfile

    count = 0
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for info in archive:
                if info.issparse():
                    raise InputError("the archive holds a sparse file: unpack it first")
                file = archive.extractfile(info) if info.isreg() else None
                if file is None or _is_clutter(info.name):
                    continue
                count += 1
                name = f"{source.name}/{info.name.removeprefix('./')}"
                member = Source(name, partial(_tar_member, file), repeatable=source.repeatable)
                yield member
                member.opener = partial(_slice, source, info.offset_data, info.size)
    except tarfile.TarError:
        raise InputError(_ARCHIVE_DAMAGED) from None
    if not count:
        raise InputError("the archive is empty")


@contextmanager
def _tar_member(file: IO[bytes]) -> Iterator[IO[bytes]]:
    import tarfile

    try:
        yield file
    except tarfile.TarError:
        raise InputError(_ARCHIVE_DAMAGED) from None


@contextmanager
def _slice(source: Source, offset: int, size: int) -> Iterator[Any]:
    with source.open(offset) as (stream, _):
        yield Stream(lambda view: stream.readinto(view[: offset + size - stream.position]), 0)


def _zip_members(source: Source, stream: Stream) -> Iterator[Source]:
    opener = source.opener
    if not (source.repeatable and source.plain):
        opener = partial(io.BytesIO, stream.readall())
    with _archive_opened(opener) as archive:
        files = [
            info
            for info in archive.infolist()
            if not info.filename.endswith("/") and not _is_clutter(info.filename)
        ]
        if sum(info.file_size for info in files) > MAX_UNPACKED:
            raise InputError(UNPACKED_TOO_BIG)
        if not files:
            raise InputError("the archive is empty")
        for info in sorted(files, key=lambda info: natural_order(info.filename)):
            name = f"{source.name}/{info.filename}"
            member = Source(name, partial(_member, archive, info), repeatable=source.repeatable)
            yield member
            # From here on it is read only to be shown, when the archive is no longer open.
            member.opener = partial(_member_again, opener, info)


@contextmanager
def _archive_opened(opener: Opener) -> Iterator[zipfile.ZipFile]:
    with _damage_named(), opener() as file, zipfile.ZipFile(file) as archive:
        yield archive


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, LZMAError, NotImplementedError, ValueError, OverflowError):
        raise InputError(_ARCHIVE_DAMAGED) from None


@contextmanager
def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    if info.flag_bits & _ENCRYPTED or info.compress_type not in _METHODS:
        raise InputError("it is encrypted, or not compressed with deflate: unpack it first")
    with _damage_named(), archive.open(info) as file:
        yield file


@contextmanager
def _member_again(opener: Opener, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with _archive_opened(opener) as archive, _member(archive, info) as file:
        yield file
