"""A zip archive, read as a folder and never unpacked to disk."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from lzma import LZMAError
from typing import IO

from inspector.base.errors import InputError
from inspector.capture.inputs import CLUTTER, natural_order
from inspector.capture.limits import MAX_UNPACKED, UNPACKED_TOO_BIG
from inspector.capture.source import Opener, Source, Stream

_ENCRYPTED = 1
# `zipfile` inflates the other methods without a bound on a single read.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def members(source: Source, stream: Stream) -> Iterator[Source]:
    opener = source.opener
    if not (source.repeatable and source.plain):
        opener = partial(io.BytesIO, stream.readall())
    with _opened(opener) as archive:
        files = [
            info
            for info in archive.infolist()
            if not info.filename.endswith("/")
            and not any(map(CLUTTER.fullmatch, info.filename.split("/")))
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
def _opened(opener: Opener) -> Iterator[zipfile.ZipFile]:
    with _damage_named(), opener() as file, zipfile.ZipFile(file) as archive:
        yield archive


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, LZMAError, NotImplementedError, ValueError, OverflowError):
        raise InputError("the archive is cut short or damaged") from None


@contextmanager
def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    if info.flag_bits & _ENCRYPTED or info.compress_type not in _METHODS:
        raise InputError("it is encrypted, or not compressed with deflate: unpack it first")
    with _damage_named(), archive.open(info) as file:
        yield file


@contextmanager
def _member_again(opener: Opener, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with _opened(opener) as archive, _member(archive, info) as file:
        yield file
