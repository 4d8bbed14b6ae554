"""A prompt cache with five-minute entries, in which four characters make a token."""

import json
from hashlib import sha256

from tests.synthetic.blocks import blocks_of

LIFETIME = 300
LOOK_BACK = 20
SMALLEST = 512


def tokens(value):
    return len(json.dumps(value)) // 4


class PromptCache:
    def __init__(self):
        self._last_used = {}

    def usage(self, body, model, dropped, now):
        """The input side of `usage`. `dropped` holds the paths of blocks that are not read."""
        keys, sizes, breakpoints = [model], [0], []
        for piece in _pieces(body, dropped):
            bare = {key: value for key, value in piece.items() if key != "cache_control"}
            keys.append(sha256((keys[-1] + json.dumps(bare)).encode()).hexdigest())
            sizes.append(sizes[-1] + tokens(bare))
            if piece.get("cache_control"):
                breakpoints.append(len(keys) - 1)
        if body.get("cache_control"):
            breakpoints.append(len(keys) - 1)
        breakpoints = [end for end in breakpoints if sizes[end] >= SMALLEST]
        hits = [
            end
            for mark in breakpoints
            for end in range(max(mark - LOOK_BACK, 1), mark + 1)
            if keys[end] in self._last_used and now - self._last_used[keys[end]] <= LIFETIME
        ]
        read, cached = max(hits, default=0), max(breakpoints, default=0)
        self._last_used.update({keys[end]: now for end in (read, *breakpoints)})
        return {
            "input_tokens": sizes[-1] - sizes[cached] + 3,
            "cache_creation_input_tokens": sizes[cached] - sizes[read],
            "cache_read_input_tokens": sizes[read],
        }


def _pieces(body, dropped):
    yield from body.get("tools") or []
    yield from blocks_of(body.get("system"))
    for index, message in enumerate(body["messages"]):
        for position, block in enumerate(blocks_of(message["content"])):
            if f"messages.{index}.content.{position}" not in dropped:
                yield block
