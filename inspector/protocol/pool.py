"""Interns the parts of requests, so that requests share the history that they repeat."""

from collections.abc import Container, Hashable
from itertools import islice
from typing import Any

from xxhash import xxh3_128_intdigest

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, check_nesting, dumps
from inspector.protocol.history import History
from inspector.protocol.request import Message, Request, System, Toolset, input_order

# Beyond this, the objects around the text are a small part of a message.
_LONGEST_PACKED = 2048
_MOST_PARAMS = 4096


class Repeated(list[Any]):
    """A `system` or `tools` that a reader hands over again and again, and never edits."""

    key = 0


class Pool:
    """Interns by value, so that each distinct part of a request is normalised and hashed once."""

    def __init__(self, watch_for: tuple[bytes, ...] = ()) -> None:
        self.watched: set[Message | System | Toolset] = set()
        """The parts whose JSON holds one of the words in `watch_for`."""
        self._words = watch_for
        self._messages: dict[Hashable, Message] = {}
        self._systems: dict[Hashable, System] = {}
        self._toolsets: dict[Hashable, Toolset] = {}
        self._params: dict[bytes, JsonObject] = {}
        self._pieces: dict[Any, Any] = {}
        """For `Message.share_pieces`."""
        self._swept = [0, 0, 0]
        """How many messages, systems and toolsets the last `sweep` left."""

    def __len__(self) -> int:
        return len(self._messages)

    def take_over(self, other: "Pool", wanted: Container[object]) -> None:
        """Intern what is still wanted of another pool, so that the rest can be freed with it."""
        self._messages |= {key: each for key, each in other._messages.items() if each in wanted}
        self._systems |= {key: each for key, each in other._systems.items() if each in wanted}
        self._toolsets |= {key: each for key, each in other._toolsets.items() if each in wanted}
        self.watched |= {each for each in other.watched if each in wanted}

    def sweep(self, wanted: Container[object]) -> None:
        """Lets go of the parts that were interned since the last sweep, unless they are wanted."""
        tables: list[dict[Hashable, Any]] = [self._messages, self._systems, self._toolsets]
        for table, swept in zip(tables, self._swept, strict=True):
            for key in list(islice(reversed(table), len(table) - swept)):
                if table[key] not in wanted:
                    self.watched.discard(table.pop(key))
            if not table:
                table.clear()  # Only this gives a dictionary's own memory back.
        self._swept = list(map(len, tables))
        self._pieces.clear()

    def request(self, body: JsonObject) -> Request:
        """Raises `InputError` for a wrong shape. `messages` may be already interned."""
        params = dict(body)
        messages = params.pop("messages", None)
        if isinstance(messages, list):
            messages = self.messages(messages)
        elif not isinstance(messages, tuple | History):
            raise InputError("the request has no list of messages")
        system, tools = (
            self.system(params.pop("system", None)),
            self.tools(params.pop("tools", None)),
        )
        spelling = dumps(params)
        if spelling not in self._params:
            check_nesting(params, spelling)
            if len(self._params) >= _MOST_PARAMS:
                self._params.clear()
            self._params[spelling] = params
        return Request(system, tools, messages, self._params[spelling])

    def messages(self, values: list[Any]) -> tuple[Message, ...]:
        interned: list[Message] = []
        try:
            interned.extend(map(self.message, values))
        except InputError as error:
            raise InputError(f"messages.{len(interned)}: {error}") from None
        return tuple(interned)

    def message(self, value: Any) -> Message:
        key: Hashable = xxh3_128_intdigest(dumps(value, sort=True))
        message = self._messages.get(key)
        if message is not None and message.input_order:
            order = input_order(value["content"])
            if order != message.input_order:
                message = self._messages.get(key := (key, order))
        if message is None:
            if not isinstance(value, dict):
                raise InputError("this message is not a JSON object")
            data = dumps(value)
            packed = data if len(data) < _LONGEST_PACKED else None
            message = self._messages[key] = Message(value, packed)
            message.share_pieces(self._pieces)
            self._watch(message, data)
        return message

    def system(self, value: Any) -> System:
        system = self._systems.get(key := _key(value))
        if system is None:
            try:
                system = self._systems[key] = System(value)
            except InputError as error:
                raise InputError(f"system: {error}") from None
            self._watch(system, dumps(value))
        return system

    def tools(self, value: Any) -> Toolset:
        tools = self._toolsets.get(key := _key(value))
        if tools is None:
            tools = self._toolsets[key] = Toolset(value)
            self._watch(tools, dumps(value))
        return tools

    def _watch(self, part: Message | System | Toolset, data: bytes) -> None:
        for word in self._words:
            if data.find(word) >= 0:
                self.watched.add(part)


def _key(value: Any) -> Hashable:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Repeated):
        value.key = value.key or xxh3_128_intdigest(dumps(value, sort=True))
        return value.key
    return xxh3_128_intdigest(dumps(value, sort=True))
