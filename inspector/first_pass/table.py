"""All that the first pass keeps of the requests that it takes: about 120 bytes for each.

A million small objects would take several times that, so each field is an array, and a request is
an index into them. Indices follow the order in which the files were read.
"""

from array import array
from collections.abc import Iterable
from copy import copy
from math import isnan

from msgspec.structs import astuple

from inspector.capture.sources import Source, StoredSpan
from inspector.protocol.exchange import AnswerIds, Place
from inspector.protocol.usage import Usage

NO_REQUEST = -1
NO_USAGE = (-1, 0, 0, 0, 0)
MOST_TOKENS = 2**31 - 1
_LOW_32_BITS = 2**32 - 1


class RequestTable:
    """A chain is a conversation as far as the first pass has followed it."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        # By request: where it is.
        self.file = array("I")
        """An index into `sources`."""
        self.line = array("I")
        self.offset = array("q")
        self.length = array("I")
        self.fingerprint = array("I")
        self.kept_before = array("I")
        """How many exchanges of its file came before it and were not taken."""
        self.inner_positions: dict[int, str] = {}
        """For a request that is one item of its line, its position, such as `7, item 2`."""
        # By request: what it is.
        self.time = array("d")
        """Not a number, where none is recorded."""
        self.chain = array("I")
        self.previous = array("i")
        """The request that it carries on from, or `NO_REQUEST`."""
        self.variant = array("I")
        """Equal for requests of one kind that add blocks of the same types."""
        self.messages = array("I")
        self.sent_blocks = array("I")
        self.new_blocks = array("I")
        self.words = array("q")
        """Of its reply, as `steps.words_of`."""
        self.usage = array("i")
        """The five fields of `Usage` for each, or `NO_USAGE`."""
        # By chain.
        self.first = array("I")
        self.last = array("I")
        self.users: list[str] = []
        self.callers = array("q")
        """A hash of `Exchange.caller`."""
        self.openings = array("q")
        """The digest of its first message."""
        self.preambles = array("q")
        """The digest of its `system` and `tools`."""
        # What should be in one chain alone, such as signatures, as hashes.
        self.marks = array("q")
        self.marked_chains = array("I")
        # The ids of all requests, as short hashes. A search reads the files again only if one of
        # its words has such a hash, so a collision costs time and never gives a wrong match.
        self._id_hashes = array("I")

    def __len__(self) -> int:
        return len(self.chain)

    def snapshot(self) -> "RequestTable":
        """A view in which each chain ends where it does now, however the table goes on growing.

        All other fields are only appended to, so the view can share them.
        """
        view = copy(self)
        view.last = self.last[:]
        return view

    def drop_contacts(self) -> None:
        """Frees the fields that only `contacts` reads."""
        for field in (self.words, self.callers, self.openings, self.preambles, self.marks):
            del field[:]
        del self.marked_chains[:]

    def note_ids(self, ids: AnswerIds) -> None:
        for each in astuple(ids):
            if each:
                self._id_hashes.append(hash(each) & _LOW_32_BITS)

    def may_have_an_id_among(self, words: Iterable[str]) -> bool:
        hashes = {hash(word) & _LOW_32_BITS for word in words}
        return not hashes.isdisjoint(self._id_hashes)

    def place(self, index: int) -> Place:
        position = self.inner_positions.get(index) or str(self.line[index])
        return Place(self.sources[self.file[index]].name, position)

    def time_of(self, index: int) -> float | None:
        time = self.time[index]
        return None if isnan(time) else time

    def usage_of(self, index: int) -> Usage | None:
        counts = self.usage[len(NO_USAGE) * index : len(NO_USAGE) * (index + 1)]
        return Usage(*counts) if counts[0] >= 0 else None

    def requests_of(self, chain: int) -> list[int]:
        backwards = [self.last[chain]]
        while self.previous[backwards[-1]] != NO_REQUEST:
            backwards.append(self.previous[backwards[-1]])
        return backwards[::-1]

    def span(self, index: int) -> StoredSpan:
        source = self.sources[self.file[index]]
        return StoredSpan(source, self.offset[index], self.length[index], self.fingerprint[index])
