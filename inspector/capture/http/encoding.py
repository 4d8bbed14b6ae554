"""Undoes `content-encoding`."""

import re
import zlib
from base64 import b64decode
from io import BytesIO

from inspector.base.errors import InputError
from inspector.capture.limits import BODY_TOO_BIG, MAX_RECORD
from inspector.capture.source import GZIP_MAGIC

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PLAIN = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{\]]|event:|data:|<[!a-zA-Z]{4}|\Z)|\0\0|[ -~]{24}')
_DAMAGED = "a compressed body is damaged"


def decode_content(data: bytes | str, content_encoding: str = "") -> bytes:
    """The decompressed body, or as much of it as is there.

    Recorders often decompress a body and keep its header, so the bytes decide. The header counts
    only for the encodings that have no magic number.
    """
    if isinstance(data, str):
        data = data.encode("utf-8", "backslashreplace")
    if data.startswith(GZIP_MAGIC):
        return _inflate(data, zlib.MAX_WBITS | 16)
    if data.startswith(_ZSTD_MAGIC):
        return _unzstd(data)
    encoding = content_encoding.strip().lower()
    if encoding not in ("br", "deflate") or _PLAIN.match(data):
        return data
    if encoding == "br":
        return _unbrotli(data)
    return _inflate(data, zlib.MAX_WBITS if data[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)


def from_base64(text: str) -> bytes:
    try:
        return b64decode(text)
    except ValueError:
        raise InputError("a body is not valid base64") from None


def _inflate(data: bytes, window_bits: int) -> bytes:
    output = bytearray()
    while data:
        inflater = zlib.decompressobj(window_bits)
        try:
            output += inflater.decompress(data, MAX_RECORD + 1 - len(output))
        except zlib.error:
            raise InputError(_DAMAGED) from None
        _check_size(output)
        data = inflater.unused_data if inflater.unused_data.startswith(GZIP_MAGIC) else b""
    return bytes(output)


def _unzstd(data: bytes) -> bytes:
    import zstandard

    output = bytearray()
    reader = zstandard.ZstdDecompressor().stream_reader(BytesIO(data), read_across_frames=True)
    try:
        while piece := reader.read(1 << 20):
            output += piece
            _check_size(output)
    except zstandard.ZstdError:
        raise InputError(_DAMAGED) from None
    return bytes(output)


def _unbrotli(data: bytes) -> bytes:
    import brotli

    output = bytearray()
    decompressor = brotli.Decompressor()
    try:
        while piece := decompressor.process(data, output_buffer_limit=1 << 20):
            output += piece
            _check_size(output)
            data = b""
    except brotli.error:
        raise InputError(_DAMAGED) from None
    return bytes(output)


def _check_size(output: bytearray) -> None:
    if len(output) > MAX_RECORD:
        raise InputError(BODY_TOO_BIG)
