"""The little that is known of every request, whether or not the engine has judged it.

In a large log, the first pass keeps healthy conversations from the engine. Whatever counts or draws
all requests reads their rows, since a verdict for each would cost the time and memory saved.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from inspector.base.json import JsonObject, text_at
from inspector.engine.verdict import Verdict
from inspector.protocol.exchange import Exchange, Place
from inspector.protocol.usage import Usage, usage_of


class Row(Struct, frozen=True, gc=False):
    number: int
    conversation: int
    baseline: int | None
    """The request whose reply this one carries on from."""
    file: str
    time: float | None
    user: str
    """`metadata.user_id` as captured, or empty."""
    fates: bytes
    """As `Verdict.fates`: one for each thinking block in its history."""
    new_blocks: int
    """How many thinking blocks its reply holds, as far as that is known."""
    usage: Usage | None
    like: Verdict
    """Its own verdict, or for a skipped request that of a healthy one of the same kind.

    The two have the same outcome, recorded answer, relation, account, model, tools, parameters
    (but for `metadata`), headers, client, platform and fidelity. Read nothing else from it.
    """

    @property
    def is_judged(self) -> bool:
        """Whether `like` is its own verdict."""
        return self.like.number == self.number


def row_of(verdict: Verdict) -> Row:
    exchange = verdict.exchange
    return Row(
        number=verdict.number,
        conversation=verdict.conversation,
        baseline=verdict.baseline,
        file=exchange.place.file,
        time=exchange.time,
        user=text_at(verdict.request.params.get("metadata"), "user_id"),
        fates=verdict.fates,
        new_blocks=len(verdict.turn.blocks) if verdict.turn else 0,
        usage=usage_of(exchange.response.body) if exchange.response else None,
        like=verdict,
    )


class UnbuiltExchange(Struct, frozen=True, gc=False):
    """A skipped exchange for code that only copies it, and so needs no digest of any message."""

    shell: Exchange
    """Its request has no messages. Its response has no `reply`, but the whole body in `fields`."""
    messages: list[JsonObject]


class Skipped(Protocol):
    """The healthy conversations that the first pass kept from the engine."""

    requests: int
    conversations: int
    longest_conversation: int
    """In requests."""
    blocks: int
    """The thinking blocks that they send back, each counted once. All of them are kept."""

    @property
    def verdicts(self) -> Sequence[Verdict]:
        """Of all requests, skipped or not. A conversation is judged when it is first asked for."""

    def row(self, number: int) -> Row:
        """Of a skipped request."""

    def rows(self) -> Iterator[Row]:
        """Of the skipped requests, in order."""

    def numbers_in(self, conversation: int) -> Sequence[int]:
        """The requests of a conversation. Empty unless it was skipped."""

    def place(self, number: int) -> Place:
        """Of a skipped request."""

    def message_count(self, number: int) -> int:
        """Of a skipped request."""

    def may_have_an_id_among(self, words: Iterable[str]) -> bool:
        """Whether a skipped request may have one of these words as an id. It reads no file.

        False is certain. True has to be confirmed by going through `exchanges`.
        """

    def exchanges(self) -> Iterator[tuple[int, Exchange | UnbuiltExchange]]:
        """Each skipped request with its number, in order. They are read again, and not kept."""
