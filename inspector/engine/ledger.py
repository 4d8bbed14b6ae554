"""The ledger: each turn's entry, made from a recorded reply or at its first replay."""

from collections.abc import Callable, Mapping
from operator import attrgetter

from inspector.engine.blocks import (
    after_fallback,
    assumed_block,
    bind,
    group_runs,
    is_usable,
    new_blocks,
    refusing_model,
)
from inspector.engine.memory import Incoming, LateEvidence, UndoableTable
from inspector.engine.origins import Origin, Origins
from inspector.engine.verdict import Block, Compaction, Grade, Turn, Verdict
from inspector.protocol.models import Model
from inspector.protocol.request import LONGEST_MOCK_MARK, Message, Summary

_signature = attrgetter("signature")


class Ledger:
    def __init__(
        self,
        table: UndoableTable,
        late_evidence: LateEvidence,
        verdicts: Mapping[int, Verdict],
        find_model: Callable[[str], Model],
        assume_thinking: bool,
    ) -> None:
        self.table, self._late_evidence, self._verdicts = table, late_evidence, verdicts
        self.origins = Origins(table, late_evidence, assume_thinking)
        self._find_model, self._assume_thinking = find_model, assume_thinking

    def enter(self, incoming: Incoming, verdict: Verdict) -> None:
        """Take in a judged request, with its reply if that was recorded."""
        for claimed in incoming.claimed:
            self.origins.release(claimed)
        if verdict.layout.anchor is None and (length := len(verdict.request.messages)) > 1:
            self.table.put(ending_key(incoming, length), verdict)
        exchange, response = verdict.exchange, verdict.exchange.response
        if exchange.endpoint == "count_tokens" or (verdict.recorded and verdict.recorded.error):
            return
        if response and response.reply and response.complete:
            self._enter_reply(incoming, verdict, response.reply)
        elif response and response.status is not None and not response.accepted:
            return
        self.origins.enter(incoming, verdict)

    def new_turn(self, incoming: Incoming, index: int, ahead: int, found: Origin) -> Turn:
        messages = incoming.request.messages
        message, source = messages[index], found.request
        origin = source if found.claims else None
        blocks = new_blocks(
            message, source, Grade.DEDUCED, incoming.exchange.fidelity.thinking_text
        )
        turn = self._enter_turn(
            incoming, message, blocks, messages[index - 1 : index], ahead, origin
        )
        if origin:
            if origin.turn:
                self.origins.bar(origin.number, incoming.number)
            self.table.before_changing(origin)
            origin.turn, turn.inexact = turn, not found.exact
        for block in turn.blocks:
            block.lookalikes = found.lookalikes
            self.mark(block.signature, turn)
        if source:
            summary = self.compaction(incoming, message.summary) if message.summary else None
            bind(turn.blocks, message, source, summary)
            if self._assume_thinking and not turn.blocks and source.whole:
                turn.blocks = (assumed_block(source),)
        return turn

    def marked(self, file: str, mark: str) -> Turn | None:
        """The turn with this signature or tool id: the one in the asking file, else the latest."""
        turn: Turn | None = self.table.get(mark) or None
        return self.table.get((file, mark), turn) if turn and turn.file != file else turn

    def mark(self, mark: str, turn: Turn, *, reused: bool = False) -> None:
        """False in the table stands for a mark that is on many turns, and so finds none."""
        held = self.table.get(mark)
        if mark and held is not False:
            if held and held.file != turn.file:
                self.table.put((held.file, mark), held)
            if len(mark) <= LONGEST_MOCK_MARK:
                self.origins.bear(mock_key(turn, mark), "place", (turn.preamble, turn.ahead))
            self.table.put(mark, False if reused else turn)

    def compaction(self, incoming: Incoming, summary: Summary) -> Compaction:
        key = hash(("summary", summary.digest))
        known: Compaction | None = self.table.get((incoming.file, key)) or self.table.get(key)
        if known:
            return known
        asker = None
        if summary.signature and (asker := self.origins.on_demand(incoming, self._kept(incoming))):
            incoming.claimed += (asker,)
        return self._enter_compaction(incoming.file, summary, asker, bool(summary.signature))

    def is_altered(self, summary: Summary) -> bool:
        """Whether a summary made on demand has come back with other content."""
        return bool(
            self.table.get(("summary", summary.signature), summary.digest) != summary.digest
        )

    def _enter_reply(self, incoming: Incoming, verdict: Verdict, returned: Message) -> None:
        fidelity, layout = verdict.exchange.fidelity, verdict.layout
        reply = after_fallback(returned)
        summary = None
        if reply.summary:
            asker = verdict if verdict.request.asks_for_summary else None
            summary = self._enter_compaction(incoming.file, reply.summary, asker)
        if not reply.thoughts and incoming.anchor:
            replayed: Turn | None = self.table.get(spot_key(incoming, layout.digest, reply))
            if replayed and replayed.origin is None and replayed.ahead == layout.digest:
                self._late_evidence.move_ahead(verdict.number, of=replayed.first_seen)
        blocks = new_blocks(reply, verdict, Grade.RECORDED, fidelity.thinking_text)
        turn = self._enter_turn(
            incoming, reply, blocks, layout.messages[-1:], layout.digest, verdict
        )
        verdict.turn, turn.returned = turn, fidelity.reply_order
        # Where the recorder reshapes replies, a block is bound as its first replay shows it.
        if fidelity.reply_order and blocks:
            bind(blocks, reply, verdict, summary)
            for block, run in zip(blocks, group_runs(blocks, reply), strict=True):
                block.run = run
        if reply is not returned:
            superseded = self._superseded(verdict, returned, reply)
            self.table.put(("superseded", turn), superseded)
            blocks = superseded + blocks
        for block in blocks:
            if self.table.get(block.signature) is not None:
                self._mark_returned(block, turn)
            elif block.signature:
                self.table.put(block.signature, turn)
        if blocks and not blocks[0].signature:
            self._bear(after_key(incoming, (), reply), turn)
        if self._assume_thinking and not turn.blocks and verdict.whole:
            turn.blocks = (assumed_block(verdict),)

    def _enter_turn(
        self,
        incoming: Incoming,
        message: Message,
        blocks: tuple[Block, ...],
        previous: tuple[Message, ...],
        ahead: int,
        origin: Verdict | None,
    ) -> Turn:
        anchor, first_seen = incoming.anchor, origin.number if origin else incoming.number
        has_mark = bool(message.calls) or any(map(_signature, blocks))
        turn = Turn(
            origin=origin.number if origin else None,
            first_seen=first_seen,
            file=incoming.file,
            preamble=incoming.preamble,
            ahead=ahead,
            root=anchor.root if anchor else first_seen,
            message=message,
            returned=False,
            blocks=blocks,
            is_anchor=has_mark or bool(anchor and origin),
        )
        self.table.put(spot_key(incoming, ahead, message), turn)
        for call in message.calls:
            held = self.table.get(call)
            # A mock server may give every call one id.
            self.mark(call, turn, reused=bool(held and held.root == turn.root))
        if not message.calls or len(min(message.calls)) <= LONGEST_MOCK_MARK:
            self._bear(after_key(incoming, previous, message), turn)
        return turn

    def _bear(self, mark: int, turn: Turn) -> None:
        if (held := self.table.get(mark)) and not _is_recorded_twice(held, turn):
            self.origins.share(mark)
        self.table.put(mark, turn)

    def _mark_returned(self, block: Block, turn: Turn) -> None:
        """Enter a signature that the ledger has met before."""
        held = self.marked(turn.file, block.signature)
        twin = held and next((b for b in held.blocks if b.signature == block.signature), None)
        reused = False
        if held and twin and twin is not block:
            if twin.proof is not Grade.RECORDED and (held.origin is None or held.inexact):
                late = self._late_evidence.rank(turn.first_seen) > self._late_evidence.rank(
                    held.first_seen
                )
                is_own = len(block.signature) > LONGEST_MOCK_MARK or held.ahead == turn.ahead
                if late and is_own and held.message.digest == turn.message.digest:
                    self._late_evidence.move_ahead(turn.first_seen, of=held.first_seen)
            elif twin.binding and block.binding:
                # A mock server or a scrubber may put one signature on every block.
                reused = held.root == turn.root and not twin.is_copy_of(block)
        self.mark(block.signature, turn, reused=reused)

    def _superseded(self, verdict: Verdict, returned: Message, reply: Message) -> tuple[Block, ...]:
        blocks = list(new_blocks(returned, verdict, Grade.RECORDED, False))
        bind(blocks, returned, verdict, None)
        del blocks[len(returned.thoughts) - len(reply.thoughts) :]
        for block, thought in zip(blocks, returned.thoughts, strict=False):
            block.superseded = True
            block.producer = self._find_model(refusing_model(returned, thought))
        return tuple(blocks)

    def _kept(self, incoming: Incoming) -> list[Verdict]:
        """The request that produced its oldest known turn, and the latest to send its newest."""
        thoughts = (each for message in incoming.request.messages for each in message.thoughts)
        marked = (self.marked(incoming.file, thought.signature) for thought in thoughts)
        turns = [turn for turn in marked if turn and turn.origin]
        if not turns:
            return []
        return list(filter(None, (self._verdicts.get(turns[0].origin or 0), turns[-1].latest)))

    def _enter_compaction(
        self, file: str, summary: Summary, asker: Verdict | None, signed_elsewhere: bool = False
    ) -> Compaction:
        compaction = Compaction(summary.digest, signed_elsewhere)
        if asker and asker.request.messages:
            role, layout = asker.request.messages[-1].role, asker.layout
            compaction = Compaction(
                layout.digest, False, asker.setting, asker.number, role, layout.anchor
            )
            if is_usable(summary.signature) and not self.table.get(("summary", summary.signature)):
                self.table.put(("summary", summary.signature), summary.digest)
        self.table.put(key := hash(("summary", summary.digest)), compaction)
        self.table.put((file, key), compaction)
        return compaction


def spot_key(incoming: Incoming, ahead: int, message: Message) -> int:
    """Behind an anchor, this finds a turn even after an edit further back."""
    if incoming.anchor:
        return hash((incoming.anchor, message.digest))
    return hash(("spot", incoming.caller, incoming.preamble, ahead, message.digest))


def ending_key(incoming: Incoming, length: int) -> int:
    """Finds a request of this many messages, in a conversation that has no anchor."""
    last = incoming.request.messages[length - 1]
    return hash(("length", incoming.caller, incoming.preamble, length, last.digest))


def after_key(incoming: Incoming, previous: tuple[Message, ...], message: Message) -> int:
    return hash(("after", incoming.caller, previous[0].digest if previous else 0, message.digest))


def mock_key(turn: Turn, mark: str) -> int:
    return hash((turn.file, mark, turn.message.digest))


def _is_recorded_twice(one: Turn, other: Turn) -> bool:
    """Overlapping logs hold one reply twice, and that is no second conversation."""
    same_place = (one.preamble, one.ahead) == (other.preamble, other.ahead)
    signed = [[thought.signature for thought in each.message.thoughts] for each in (one, other)]
    return one.file != other.file and same_place and signed[0] == signed[1] != []
