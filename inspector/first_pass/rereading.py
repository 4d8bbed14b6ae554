"""Reads requests again that the first pass took, and of which it kept only a row of numbers."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, tee
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject
from inspector.capture.calls import Builder, Call, caller_in
from inspector.capture.collector import CallTaker, Collector
from inspector.capture.dispatch import read_whole_record
from inspector.capture.sources import FILE_CHANGED, StoredSpan, read_spans
from inspector.findings.rows import UnbuiltExchange
from inspector.first_pass.kinds import is_as_spelled, whole_answer
from inspector.first_pass.pace import LARGEST_PARSED_WHOLE
from inspector.first_pass.table import RequestTable
from inspector.protocol.exchange import Exchange, Place, Response, allowed_headers
from inspector.protocol.request import Request

_READ_BETWEEN_SWEEPS = 5000
_LARGEST_BATCH = 64 << 10
_ALL_BATCHES = 2 << 20

T = TypeVar("T")


class _Batch(Struct):
    """Some lines of one file.

    They are all parsed, and then all read: Python is much quicker in two short loops than in one
    long one. They can share a `Collector`, since the sieve takes no line that depends on another.
    """

    file: str
    lines: list[tuple[Place, StoredSpan, bytes]] = []
    wanted: dict[Place, int] = {}
    """The index of each request on them that was asked for."""
    size: int = 0


class Rereader:
    """Each method takes indices into the table, and yields them in the order of the files.

    All raise `InputError` if a file has changed.
    """

    def __init__(self, table: RequestTable, builder: Builder, format: str | None) -> None:
        """`builder` is the one that made the exchanges which were not taken."""
        self._table, self._builder, self._format = table, builder, format

    def for_the_engine(
        self, indices: Iterable[int], *, is_final: bool
    ) -> Iterator[tuple[int, Exchange]]:
        """Their messages are shared with the exchanges that were not taken."""
        for batch in self._batches(indices):
            yield from _picked(batch, self._exchanges_in(batch, self._builder))
        if is_final:
            self._builder.forget_all_but(())

    def apart(self, indices: Iterable[int]) -> Iterator[tuple[int, Exchange]]:
        """With a builder of their own, so any thread may call this."""
        builder = self._new_builder()
        for batch in _sweeping(builder, self._batches(indices)):
            yield from _picked(batch, self._exchanges_in(batch, builder))

    def unbuilt(
        self, indices: Iterable[int], example_of: Callable[[int], Exchange]
    ) -> Iterator[tuple[int, Exchange | UnbuiltExchange]]:
        """As `apart`, but a request that needs no translation is left as plain JSON.

        `example_of` gives an exchange of a request's kind, which supplies all that the kind shares.
        """
        builder = self._new_builder()
        builder.skimmer.smallest = LARGEST_PARSED_WHOLE
        for batch in _sweeping(builder, self._batches(indices)):
            catcher = _CallCatcher(batch.wanted, example_of)
            built = self._exchanges_in(batch, builder, catcher)
            yield from _picked(batch, built | catcher.caught)

    def _new_builder(self) -> Builder:
        builder = Builder()
        builder.siblings = self._builder.siblings
        return builder

    def _batches(self, indices: Iterable[int]) -> Iterator[_Batch]:
        table = self._table
        # Files that overlap in time are read in turns, and each holds a batch in memory.
        full = min(_LARGEST_BATCH, _ALL_BATCHES // len(table.sources))
        for file, in_file in groupby(sorted(indices), table.file.__getitem__):
            name, wanted = table.sources[file].name, array("I", in_file)
            # A log service may put thousands of requests on one line, which is read once.
            lines, firsts = tee(list(each) for _, each in groupby(wanted, table.offset.__getitem__))
            spans = read_spans(table.span(on_line[0]) for on_line in firsts)
            batch = _Batch(name)
            try:
                for on_line, (span, data) in zip(lines, spans, strict=True):
                    if batch.size > full:
                        yield batch
                        batch = _Batch(name)
                    batch.lines.append((Place(name, str(table.line[on_line[0]])), span, data))
                    batch.size += len(data)
                    for index in on_line:
                        batch.wanted[table.place(index)] = index
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            yield batch

    def _exchanges_in(
        self, batch: _Batch, builder: Builder, catcher: CallTaker | None = None
    ) -> dict[Place, Exchange]:
        try:
            values = [builder.skimmer.parse(data) for _, _, data in batch.lines]
        except InputError:
            raise _changed(batch) from None
        collector = Collector(batch.file, builder, catcher)
        for value, (place, span, _) in zip(values, batch.lines, strict=True):
            read_whole_record(value, place, span, collector, self._format)
        # Where two have one place, the sieve took the first.
        return {exchange.place: exchange for exchange in reversed(collector.exchanges)}


def _sweeping(builder: Builder, batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Frees what the builder has interned, now and then."""
    lines_read = 0
    for batch in batches:
        yield batch
        lines_read += len(batch.lines)
        if lines_read >= _READ_BETWEEN_SWEEPS:
            builder.forget_all_but(())
            lines_read = 0


def _picked(batch: _Batch, found: Mapping[Place, T]) -> Iterator[tuple[int, T]]:
    for place, index in batch.wanted.items():
        if place not in found:
            # The record is as it was, so a file that holds its body is not.
            raise _changed(batch)
        yield index, found[place]


def _changed(batch: _Batch) -> InputError:
    return InputError(f"{batch.file}: {FILE_CHANGED}")


class _CallCatcher(Struct):
    """Stands where the sieve stood, and takes the wanted calls before they are built."""

    wanted: dict[Place, int]
    example_of: Callable[[int], Exchange]
    caught: dict[Place, UnbuiltExchange] = field(default_factory=dict)

    def takes_call(self, collector: Collector, call: Call, body: JsonObject) -> bool:
        messages = body.get("messages")
        is_wanted = call.place in self.wanted and call.place not in self.caught
        if not (is_wanted and isinstance(messages, list)):
            return False
        answer, example = whole_answer(call), self.example_of(self.wanted[call.place])
        if not (answer and example.response and is_as_spelled(call, body, example)):
            return False
        shared, headers = example.request, allowed_headers(call.response_headers)
        params = {key: body[key] for key in body if key in shared.params or key == "metadata"}
        system = collector.builder.pool.system(body.get("system"))
        shell = replace(
            example,
            place=call.place,
            time=call.time,
            conversation_id=call.conversation_id,
            caller=caller_in(call, body),
            request=Request(system, shared.tools, (), params),
            response=Response(example.response.status, headers, answer, None),
            reread=call.reread,
            wire=call.wire,
        )
        self.caught[call.place] = UnbuiltExchange(shell, messages)
        return True

    def takes_exchange(self, collector: Collector, call: Call, exchange: Exchange) -> bool:
        return False
