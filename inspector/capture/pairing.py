"""Joins answers to requests that were recorded apart, in one file or in several."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from posixpath import dirname, join

from msgspec.structs import replace

from inspector.capture.build import noting_masked_thinking
from inspector.capture.exchange import Exchange
from inspector.capture.sink import Answer, Sink

ONLY_REQUEST = "the only request"

_ROLE_IN_NAME = re.compile(r"re(?:quest|sponse|ply|sp?|q)s?|error|body|\.\w+$|[\W_]", re.IGNORECASE)


def file_keys(name: str) -> tuple[Hashable, ...]:
    """Keys under which `007-request.json` meets `007-response.json`."""
    return ("file", name), ("stem", _ROLE_IN_NAME.sub("", name)), ONLY_REQUEST


def paired(sinks: Sequence[Sink]) -> tuple[list[Exchange], list[Answer]]:
    """Every exchange in file order, and the answers that no request was found for."""
    exchanges: list[Exchange] = []
    waiting: dict[int, tuple[Hashable, ...]] = {}
    answers = [answer for sink in sinks for answer in sink.answers[:]]
    links = [(dirname(sink.name), link) for sink in sinks for link in sink.links[:]]
    for sink in sinks:
        if answers or links:
            waiting |= {len(exchanges) + at: keys for at, keys in sink.keys.copy().items()}
        exchanges += sink.exchanges
    by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, keys in waiting.items():
        for key in keys if index < len(exchanges) else ():
            by_key[key].append(index)
    request_files: dict[Hashable, Hashable] = {}
    for folder, link in links:
        key = request_files["file", join(folder, link.response_file)] = (
            "file",
            join(folder, link.request_file),
        )
        for index in by_key[key]:
            known = {"time": link.time, "conversation_id": link.conversation_id}
            exchanges[index] = replace(exchanges[index], **known)
    unmatched = []
    for answer in answers:
        keys = tuple(request_files.get(key, key) for key in answer.keys)
        found = _claim(keys, by_key, exchanges)
        if found is None:
            unmatched.append(answer)
        else:
            answered = replace(exchanges[found], response=answer.response)
            exchanges[found] = noting_masked_thinking(answered)
    return exchanges, unmatched


def _claim(
    keys: tuple[Hashable, ...], by_key: dict[Hashable, deque[int]], exchanges: list[Exchange]
) -> int | None:
    for key in keys:
        candidates = by_key.get(key, deque())
        while candidates and exchanges[candidates[0]].response:
            candidates.popleft()
        # A name says which request is meant only if it fits one alone. A batch keeps its order.
        in_order = isinstance(key, tuple) and key[0] == "batch"
        if len(candidates) == 1 or (candidates and in_order):
            return candidates.popleft()
    return None
