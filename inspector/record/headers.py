"""Which headers cross the proxy: all but those about one connection."""

from collections.abc import Iterable

from multidict import CIMultiDict

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        # These two address the recorder, which answers `Expect: 100-continue` itself.
        "expect",
        "host",
    }
)


def end_to_end(raw_headers: Iterable[tuple[bytes, bytes]]) -> CIMultiDict[str]:
    """In their order and spelling, repeats included."""
    headers: CIMultiDict[str] = CIMultiDict()
    spellings: dict[bytes, str] = {}
    for name, value in raw_headers:
        # aiohttp's client drops a repeated header unless its name is spelled the same way.
        headers.add(spellings.setdefault(name.lower(), name.decode()), _text(value))
    listed = ",".join(headers.getall("connection", ())).split(",")
    for dropped in (*_HOP_BY_HOP, *listed):
        headers.popall(dropped.strip(), None)
    return headers


def _text(value: bytes) -> str:
    """aiohttp sends UTF-8 only, so a Latin-1 value keeps its characters but not its bytes."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")
