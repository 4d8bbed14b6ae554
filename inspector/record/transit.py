"""One request and its answer, as they crossed the proxy."""

from typing import Literal

from msgspec import Struct
from multidict import MultiMapping

Ending = Literal["whole", "client left", "upstream failed", "recorder stopped"]


class Transit(Struct, kw_only=True):
    """Bodies are the chunks as they arrived, still compressed. Nothing is masked yet."""

    time: float
    url: str
    """Without credentials or a query."""
    query: MultiMapping[str]
    headers: MultiMapping[str]
    request: list[bytes]
    status: int | None = None
    response_headers: MultiMapping[str] | None = None
    response: list[bytes] = []
    ending: Ending = "client left"
