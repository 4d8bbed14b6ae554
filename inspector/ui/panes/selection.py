"""What the tabs share: they lay the selected request out in the background."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from msgspec import Struct
from textual import work
from textual.message import Message

from inspector.engine.verdict import Verdict
from inspector.render.lines import Role, Span, wrap_all
from inspector.ui.background import reason, started
from inspector.ui.request_index import RequestIndex
from inspector.ui.widgets import DrawnLines, LazyLines, LineView

RowChooser = Callable[[LazyLines], int | None]
"""Picks the row for the cursor, once the rows are there."""

# Rows that come this soon are waited for, so that they are drawn along with the key press.
_SAME_FRAME = 0.008
# How long the rows of the request before may stay on show.
_PATIENCE = 0.15


class Selection(Struct, frozen=True):
    outline: RequestIndex
    number: int
    marked: int | None = None
    revision: int = 0
    """Changes when its conversation grows, since the outline is extended in place."""

    @property
    def verdict(self) -> Verdict:
        return self.outline.verdict(self.number)


class Pane(LineView):
    """One layout runs at a time, so a held key skips the requests that it passes."""

    class Changed(Message):
        """Its caption is out of date."""

    class Jump(Message):
        def __init__(self, number: int, tab: str) -> None:
            super().__init__()
            self.number, self.tab = number, tab

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.selection: Selection | None = None
        self.rows: LazyLines = DrawnLines([])
        self._choose_row: RowChooser | None = None
        self._stale = self._working = self._fresh_selection = False

    @property
    def caption(self) -> str:
        return f"request {self.selection.number}" if self.selection else ""

    def rows_for(self, selection: Selection, width: int) -> LazyLines:
        """Runs in another thread."""
        raise NotImplementedError

    def first_row(self, rows: LazyLines) -> int:
        return 0

    def forget(self) -> None:
        """Drops what belonged to the request before."""

    def present(self, selection: Selection) -> None:
        """The same request, judged again, keeps its place and its folds."""
        before, self.selection = self.selection, selection
        if before == selection:
            return
        same = before and before.verdict.exchange.place == selection.verdict.exchange.place
        if same and before and before.marked == selection.marked:
            self.lay_out()
        else:
            self.start_over()

    def start_over(self) -> None:
        self.forget()
        self._fresh_selection = True
        self.lay_out(self.first_row)

    def explain(self, rows: Callable[[int], LazyLines]) -> None:
        """Shows these instead, while there is no request to show."""
        self.selection = None
        self.show(rows)

    def lay_out(self, choose_row: RowChooser | None = None) -> None:
        if self.selection is None:
            super().lay_out()
            return
        self._stale, self._choose_row = True, choose_row or self._choose_row
        self.post_message(self.Changed())
        if self._working or not self.columns:
            return
        self._stale = False
        rows = started(partial(self._rows_or_reason, self.selection, self.columns))
        if wait([rows], _SAME_FRAME).done:
            self._adopt(rows.result())
        else:
            self._working = True
            self._adopt_later(rows)

    def on_show(self) -> None:
        if self._stale:
            self.lay_out()

    @work
    async def _adopt_later(self, coming: Future[LazyLines]) -> None:
        timer = self.set_timer(_PATIENCE, self._admit_waiting)
        rows = await asyncio.wrap_future(coming)
        timer.stop()
        self._working = False
        if self._stale:
            self.lay_out()
        elif self.selection:
            self._adopt(rows)
            self.post_message(self.Changed())

    def _rows_or_reason(self, selection: Selection, width: int) -> LazyLines:
        try:
            return self.rows_for(selection, width)
        except Exception as error:
            return sentences(width, reason(error), role="bad")

    def _admit_waiting(self) -> None:
        if self._fresh_selection:
            self.rows = sentences(self.columns, "Working…", role="muted")
            self.set_lines(self.rows)

    def _adopt(self, rows: LazyLines) -> None:
        self.rows = rows
        self.set_lines(rows)
        choose_row, self._choose_row = self._choose_row, None
        if self._fresh_selection:
            self.move_to(0, top=0)
        self._fresh_selection = False
        if choose_row and (row := choose_row(rows)) is not None:
            self.reveal(row)


class FoldingPane(Pane):
    def is_open(self, key: str) -> bool:
        raise NotImplementedError

    def toggle(self, key: str) -> None:
        raise NotImplementedError

    def action_choose(self) -> None:
        if self.rows:
            self.action_fold(not self.is_open(self.rows.fold(self.cursor)))

    def action_fold(self, opening: bool) -> None:
        key = self.rows.fold(self.cursor) if self.rows else ""
        if key and self.is_open(key) != opening:
            self.toggle(key)
            self.lay_out(None if opening else lambda rows: rows.row_of_fold(key))


def sentences(width: int, *texts: str, role: Role = "plain") -> DrawnLines:
    return DrawnLines(wrap_all(([Span(text, role)] for text in texts), width))
