"""The survival map: a row for each request, and a column for each thinking block."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import groupby

from inspector.engine.verdict import PREFIX_FAILING, UNKNOWN, Block, Fate, Verdict
from inspector.render.lines import Line, Span


class CellState(IntEnum):
    """Where several blocks share a cell, the highest shows."""

    ABSENT = 0
    COMPACTED = 1
    NEW = 2
    KEPT = 3
    UNKNOWN = 4
    LEFT_OUT = 5
    UNREADABLE = 6
    ALLOWED = 7
    FAILS = 8


GLYPHS: dict[int, Span] = {
    CellState.ABSENT: Span(" "),
    CellState.COMPACTED: Span("·", "muted"),
    CellState.KEPT: Span("●", "good"),
    CellState.NEW: Span("+", "path"),
    CellState.UNKNOWN: Span("?", "muted"),
    CellState.LEFT_OUT: Span("○", "warning"),
    CellState.UNREADABLE: Span("◌", "warning"),
    CellState.ALLOWED: Span("!", "warning"),
    CellState.FAILS: Span("✗", "bad"),
}

MEANINGS = {
    CellState.KEPT: "kept",
    CellState.NEW: "made by this request",
    CellState.FAILS: "dropped, or the request is rejected for it",
    CellState.ALLOWED: "fails, but is let through",
    CellState.UNREADABLE: "dropped, because this model cannot read it",
    CellState.LEFT_OUT: "left out by the client",
    CellState.COMPACTED: "ahead of a compaction block",
    CellState.UNKNOWN: "cannot be judged",
}


_BY_FATE = {
    Fate.KEPT: CellState.KEPT,
    Fate.LEFT_OUT: CellState.LEFT_OUT,
    Fate.COMPACTED: CellState.COMPACTED,
    Fate.UNREADABLE: CellState.UNREADABLE,
    **dict.fromkeys(UNKNOWN.members, CellState.UNKNOWN),
}
_ENFORCED = bytes(_BY_FATE.get(fate, CellState.FAILS) for fate in range(256))
_LET_THROUGH = bytes(
    CellState.ALLOWED if fate in PREFIX_FAILING else _ENFORCED[fate] for fate in range(256)
)


def states(verdict: Verdict) -> bytes:
    """One `CellState` for each of the request's slots."""
    return verdict.fates.translate(_LET_THROUGH if verdict.outcome == "allowed" else _ENFORCED)


class SurvivalMap:
    """The columns of one conversation, in the order in which its blocks appear."""

    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        self._columns: dict[Block, int] = {}
        columns = self._columns
        for verdict in verdicts:
            slots, reused = verdict.layout.slots, verdict.layout.reused
            # What it took over has its columns already, unless it came from another conversation.
            known = reused if reused and slots[reused - 1].block in columns else 0
            for slot in slots[known:]:
                columns.setdefault(slot.block, len(columns))
            for block in _made_by(verdict):
                columns.setdefault(block, len(columns))

    def __len__(self) -> int:
        return len(self._columns)

    def row(self, verdict: Verdict, width: int) -> Line:
        """At most `width` cells. With more blocks than that, neighbours share a cell."""
        columns, count = self._columns, len(self._columns)
        width = min(width, count)
        cells = bytearray(width)
        shown = [slot.block for slot in verdict.layout.slots] + _made_by(verdict)
        shown_as = states(verdict).ljust(len(shown), bytes([CellState.NEW]))
        for block, state in zip(shown, shown_as, strict=True):
            if (column := columns.get(block)) is not None:
                cell = column * width // count
                if state > cells[cell]:
                    cells[cell] = state
        return [
            Span(GLYPHS[state].text * len(list(run)), GLYPHS[state].role)
            for state, run in groupby(cells)
        ]


def _made_by(verdict: Verdict) -> list[Block]:
    return list(verdict.turn.blocks) if verdict.turn else []
