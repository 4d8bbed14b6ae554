"""Answers for the conversations that the engine never got, and has one judged when it is wanted."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from threading import RLock
from typing import overload

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.engine.verdict import Verdict
from inspector.findings.diagnosis import Diagnosis, Inspection
from inspector.findings.rows import Row, UnbuiltExchange
from inspector.first_pass.rereading import Rereader
from inspector.first_pass.table import NO_REQUEST, RequestTable
from inspector.protocol.exchange import Exchange, Place
from inspector.protocol.request import Request, System, Toolset

Example = int
"""Equal for the requests that one example can stand for."""

_RECENT_CONVERSATIONS = 256
_GONE = "it was healthy when it was read, but its file has changed since"


def example_key(table: RequestTable, index: int) -> Example:
    """A request that is alone in its conversation may count as a side request."""
    chain = table.chain[index]
    return 2 * table.variant[index] + (table.first[chain] == table.last[chain])


class CaptureNumbers(Struct, frozen=True):
    number: "array[int]"
    """Of each request in the table."""
    conversation: "array[int]"
    """Of each chain that was skipped, and 0 for the others."""
    skipped: "array[int]"
    """For each request of the capture, its index in the table, or `NO_REQUEST` if it was judged."""

    @classmethod
    def of(cls, table: RequestTable) -> "CaptureNumbers":
        return cls(array("I", [0]) * len(table), array("I", [0]) * len(table.first), array("i"))


class SkippedConversations:
    """The `Skipped` of a diagnosis. Any thread may use it."""

    def __init__(
        self,
        table: RequestTable,
        numbering: CaptureNumbers,
        examples: Mapping[Example, Verdict],
        diagnosis: Diagnosis,
        rereader: Rereader,
    ) -> None:
        self._table, self._numbering, self._examples = table, numbering, examples
        self._analysis, self._rereader = diagnosis.analysis, rereader
        lasts = [table.last[chain] for chain in self._chains()]
        self.requests = len(numbering.skipped) - len(diagnosis.judged)
        self.conversations = len(lasts)
        # Each request adds two messages to the first.
        self.longest_conversation = (
            max(map(table.messages.__getitem__, lasts), default=0) + 1
        ) // 2
        self.blocks = sum(map(table.sent_blocks.__getitem__, lasts))
        self.opened: dict[int, Verdict] = {}
        """The verdicts of skipped requests that have been asked for, by number."""
        self._lock = RLock()
        self._recent = lru_cache(_RECENT_CONVERSATIONS)(self._judged_alone)
        self.verdicts = _AllVerdicts(self, len(numbering.skipped))

    def attached_to(self, diagnosis: Diagnosis) -> Diagnosis:
        """The diagnosis of what was judged, made to answer for the whole capture."""
        shown = dict(self._analysis.shown_accounts)
        for chain in self._chains() if shown else ():
            like = self._like(self._table.first[chain])
            if like.conversation in shown:
                shown[self._numbering.conversation[chain]] = shown[like.conversation]
        by_number = _ByNumber(self.verdicts)
        analysis = replace(self._analysis, by_number=by_number, shown_accounts=shown)
        return replace(diagnosis, analysis=analysis, skipped=self)

    def row(self, number: int) -> Row:
        return self._row(self._numbering.skipped[number - 1])

    def rows(self) -> Iterator[Row]:
        return (self._row(index) for index in self._numbering.skipped if index != NO_REQUEST)

    def numbers_in(self, conversation: int) -> Sequence[int]:
        chains = self._chain_by_conversation
        if not 0 <= conversation < len(chains) or chains[conversation] == NO_REQUEST:
            return ()
        indices = self._table.requests_of(chains[conversation])
        return [self._numbering.number[index] for index in indices]

    def diagnosed(self, number: int) -> Diagnosis:
        return self._recent(self._table.chain[self._numbering.skipped[number - 1]])

    def verdict(self, number: int) -> Verdict:
        """Of any request, skipped or not."""
        if self._numbering.skipped[number - 1] == NO_REQUEST:
            return self._analysis.verdict(number)
        with self._lock:
            if number not in self.opened:
                self.opened.update(self.diagnosed(number).analysis.by_number)
            return self.opened[number]

    def open_all(self) -> None:
        """In one reading, since a compressed file is read from its start. Raises `InputError`."""
        table, number = self._table, self._numbering.number
        with self._lock:
            if len(self.opened) == self.requests:
                return
            closed = [c for c in self._chains() if number[table.first[c]] not in self.opened]
            indices = (index for chain in closed for index in table.requests_of(chain))
            exchanges = dict(self._rereader.apart(indices))
            for chain in closed:
                self.opened.update(self._judge(chain, exchanges).analysis.by_number)

    def _chains(self) -> Iterator[int]:
        return (chain for chain, number in enumerate(self._numbering.conversation) if number)

    @cached_property
    def _chain_by_conversation(self) -> Sequence[int]:
        conversations = self._numbering.conversation
        chains = array("i", [NO_REQUEST]) * (max(conversations) + 1)
        for chain in self._chains():
            chains[conversations[chain]] = chain
        return chains

    def _like(self, index: int) -> Verdict:
        return self._examples[example_key(self._table, index)]

    def _example_exchange(self, index: int) -> Exchange:
        return self._like(index).exchange

    def _row(self, index: int) -> Row:
        table, numbering = self._table, self._numbering
        chain, previous = table.chain[index], table.previous[index]
        return Row(
            numbering.number[index],
            numbering.conversation[chain],
            None if previous == NO_REQUEST else numbering.number[previous],
            table.sources[table.file[index]].name,
            table.time_of(index),
            table.users[chain],
            bytes(table.sent_blocks[index]),
            table.new_blocks[index],
            table.usage_of(index),
            self._like(index),
        )

    def place(self, number: int) -> Place:
        return self._table.place(self._numbering.skipped[number - 1])

    def message_count(self, number: int) -> int:
        return self._table.messages[self._numbering.skipped[number - 1]]

    def may_have_an_id_among(self, words: Iterable[str]) -> bool:
        return self._table.may_have_an_id_among(words)

    def exchanges(self) -> Iterator[tuple[int, Exchange | UnbuiltExchange]]:
        table = self._table
        in_order = array("i", (index for index in self._numbering.skipped if index != NO_REQUEST))
        # Each file is read once, from front to back. What is met too early waits for its turn.
        by_file = groupby(array("i", sorted(in_order)), table.file.__getitem__)
        unread = {file: array("i", indices) for file, indices in by_file}
        readers: dict[int, Iterator[tuple[int, Exchange | UnbuiltExchange]]] = {}
        waiting: dict[int, Exchange | UnbuiltExchange] = {}
        for index in in_order:
            file = table.file[index]
            if file not in readers and index not in waiting:
                readers[file] = self._rereader.unbuilt(unread[file], self._example_exchange)
            while index not in waiting:
                read, waiting[read] = next(readers[file])
                if read == unread[file][-1]:
                    del readers[file]
            yield self._numbering.number[index], waiting.pop(index)

    def _judged_alone(self, chain: int) -> Diagnosis:
        indices = self._table.requests_of(chain)
        try:
            exchanges = dict(self._rereader.apart(indices))
        except InputError:
            # A log may be rotated while the app shows it.
            exchanges = {index: self._stand_in(index) for index in indices}
        return self._judge(chain, exchanges)

    def _stand_in(self, index: int) -> Exchange:
        """For a request that cannot be read again: it says so, and holds no content."""
        like = self._example_exchange(index)
        return Exchange(
            place=self._table.place(index),
            fidelity=like.fidelity,
            request=Request(System(None), Toolset(None), (), {}),
            model=like.model,
            time=self._table.time_of(index),
            conversation_id="skipped",
            incomplete=_GONE,
        )

    def _judge(self, chain: int, exchanges: Mapping[int, Exchange]) -> Diagnosis:
        numbering, indices = self._numbering, self._table.requests_of(chain)
        # Only the whole capture shows the account's age, and whether a lone request is a side one.
        like = self._like(indices[0])
        inspection = Inspection(replace(self._analysis.options, assumed_account=like.account))
        inspection.engine.pass_over(0, numbering.conversation[chain] - 1)
        latest = 0
        for index in indices:
            inspection.engine.pass_over(numbering.number[index] - latest - 1, 0)
            latest = inspection.add(exchanges[index]).number
        diagnosis = inspection.diagnosis()
        diagnosis.judged[0].relation = like.relation
        return diagnosis


class _AllVerdicts(Sequence[Verdict]):
    def __init__(self, skipped: SkippedConversations, count: int) -> None:
        self._skipped, self._numbers = skipped, range(1, count + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Verdict]:
        self._skipped.open_all()
        return map(self._skipped.verdict, self._numbers)

    @overload
    def __getitem__(self, index: int) -> Verdict: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Verdict]: ...
    def __getitem__(self, index: int | slice) -> Verdict | Sequence[Verdict]:
        if isinstance(index, slice):
            return tuple(map(self._skipped.verdict, self._numbers[index]))
        return self._skipped.verdict(self._numbers[index])


class _ByNumber(Mapping[int, Verdict]):
    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        self._verdicts, self._numbers = verdicts, range(1, len(verdicts) + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[int]:
        return iter(self._numbers)

    def __contains__(self, number: object) -> bool:
        return isinstance(number, int) and number in self._numbers

    def __getitem__(self, number: int) -> Verdict:
        if number not in self:
            raise KeyError(number)
        return self._verdicts[number - 1]
