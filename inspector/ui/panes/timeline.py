"""The timeline: which request is selected, and which are listed in what order."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import chain
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from inspector.render.lines import Line, Span
from inspector.render.verdicts import CellState, states
from inspector.ui import keys
from inspector.ui.outline import Outline, Simulation
from inspector.ui.panes.timeline_rows import TimelineRows, timeline_order
from inspector.ui.widgets.line_view import LineView


class Timeline(LineView):
    BINDINGS: ClassVar[list[BindingType]] = keys.TIMELINE
    POINTER = "▶"
    POINTS_AT_REST = True

    class Changed(Message):
        """The selection, the mark or the rows."""

    class Scrolled(Message):
        """Other rows are in view."""

    def __init__(self) -> None:
        super().__init__(id="timeline")
        self.outline: Outline | None = None
        self.number = 0
        """The selected request, or 0 while there is none."""
        self.marked: int | None = None
        self.steered = False
        """Whether the user has chosen a request. Until then, the first failure is selected."""
        self._simulation: Simulation | None = None
        self._by_time = self._only_failing = self._is_grouped = False
        self._listed = 0
        """How many requests the outline had when the order was last brought up to date."""
        self._order: list[int] = []

    @property
    def heading(self) -> Line:
        columns = self.lines.heading() if isinstance(self.lines, TimelineRows) else []
        return [Span(" " * len(self.POINTER)), *columns]

    @property
    def columns(self) -> int:
        """Never 0: the selection is a row, so the rows must be there while it is hidden too."""
        return max(super().columns, 1)

    @property
    def caption(self) -> str:
        facts = [
            "failing only" if self._only_failing else "",
            "by time" if self._by_time else "",
            f"{self.marked} marked" if self.marked else "",
            f"{self.number:,} of {len(self.outline):,}" if self.outline else "",
        ]
        return " · ".join(filter(None, facts))

    @property
    def states_in_view(self) -> set[int]:
        """Of the cells in the rows on screen, the captured ones beside a what-if too."""
        if self.outline is None:
            return set()
        top = self.scroll_offset.y
        rows = self._order[top : top + self.size.height]
        verdicts = [self.outline.verdict(number) for number in rows if number > 0]
        if self._simulation:
            verdicts += filter(None, map(self._simulation.originals.get, rows))
        made = any(each.turn and each.turn.blocks for each in verdicts)
        return set(b"".join(map(states, verdicts))).union([CellState.NEW] if made else ())

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Scrolled())

    def present(self, outline: Outline, simulation: Simulation | None) -> None:
        old, self.outline, self._simulation = self.outline, outline, simulation
        self.marked = _same_request(old, self.marked, outline)
        kept = _same_request(old, self.number, outline) or min(self.number, len(outline))
        self.number = kept if self.steered and kept else outline.first_to_see
        self._arrange()

    def grow(self, *, rearrange: bool) -> None:
        """The outline has been extended. Its new requests are put in their places."""
        outline = self.outline
        assert outline is not None
        if not self.steered:
            self.number = outline.first_to_see
        if rearrange or self._only_failing or self._is_grouped != self._should_group:
            self._arrange()
            return
        for number in range(self._listed + 1, len(outline) + 1):
            conversation = outline.verdict(number).conversation
            if self._is_grouped and self._row_of(-conversation) is None:
                insort(self._order, -conversation, key=self._sort_key)
            insort(self._order, number, key=self._sort_key)
        self._show_order(was_filled=True)

    @property
    def _should_group(self) -> bool:
        return not self._by_time and bool(self.outline and len(self.outline.conversations) > 1)

    def _sort_key(self, entry: int) -> tuple[int, int]:
        if entry < 0:
            return -entry, 0
        grouped_in = self.outline if self._is_grouped else None
        return grouped_in.verdict(entry).conversation if grouped_in else 0, entry

    def _row_of(self, entry: int) -> int | None:
        row = bisect_left(self._order, self._sort_key(entry), key=self._sort_key)
        return row if self._order[row : row + 1] == [entry] else None

    def on_resize(self) -> None:
        self.post_message(self.Changed())
        if not self.steered:
            self.call_next(self._centre)

    def _centre(self) -> None:
        self.move_to(self.cursor, top=self.cursor - self.size.height // 2)

    def select(self, number: int) -> None:
        self.steered = True
        if self._row_of(number) is None:
            self._only_failing, self.number = False, number
            self._arrange()
        self.reveal(self._row_of(number) or 0)

    def next_break(self, step: int) -> None:
        """In the order on show, and round again from the other end."""
        breaks = self.outline.breaks if self.outline else set()
        ahead = self._order[self.cursor + 1 :] + self._order[: self.cursor]
        if number := next(filter(breaks.__contains__, ahead[::step]), None):
            self.select(number)
        else:
            self.app.say(
                "There is no other break." if breaks else "Nothing breaks in this capture."
            )

    def move_to(self, row: int, *, top: int | None = None) -> None:
        """A conversation's heading cannot be selected, so the cursor goes past it."""
        row = max(0, min(row, len(self._order) - 1))
        if self._order and self._order[row] < 0:
            row += -1 if 0 < row == self.cursor - 1 and top is None else 1
        super().move_to(row, top=top)
        if self._order and self._order[row] != self.number:
            self.number, self.steered = self._order[row], True
            self.post_message(self.Changed())

    def action_filter(self) -> None:
        if self.outline and not (self.outline.failing or self.outline.breaks or self._only_failing):
            self.app.say("No request fails.")
            return
        self._only_failing = not self._only_failing
        self._arrange()

    def action_order(self) -> None:
        self._by_time = not self._by_time
        self._arrange()

    def action_mark(self) -> None:
        self.marked = None if self.marked == self.number else self.number or None
        self.steered = True
        self.lay_out()
        self.post_message(self.Changed())
        if self.marked:
            self.app.say(f"Select another request: the Diff tab compares it with {self.marked}.")

    def _arrange(self) -> None:
        if self.outline is None:
            return
        outline = self.outline
        self._only_failing &= bool(outline.failing or outline.breaks)
        was_filled, self._is_grouped = bool(self._order), self._should_group
        order = timeline_order(outline, grouped=self._is_grouped, only_failing=self._only_failing)
        self._order = order
        if order and self._row_of(self.number) is None:
            self.number = min((n for n in order if n > 0), key=lambda n: abs(n - self.number))
        self._show_order(was_filled=was_filled)

    def _show_order(self, *, was_filled: bool) -> None:
        self._listed = len(self.outline or ())
        # The selection keeps its place on the screen, or out of it, whatever comes in above.
        distance = self.cursor - self.scroll_offset.y
        self.cursor = (self._row_of(self.number) or 0) if self._order else 0
        self.show(self._rows, keep_place=True)
        if was_filled and self.steered:
            self.move_to(self.cursor, top=self.cursor - distance)
        else:
            self._centre()
        self.post_message(self.Changed())

    def _rows(self, width: int) -> Sequence[Line]:
        if not self.outline:
            return []
        return TimelineRows(self.outline, self._order, width, self._simulation, self.marked)


def _same_request(old: Outline | None, number: int | None, new: Outline) -> int | None:
    """A request that arrives late takes its place in send order, and renumbers those after it."""
    if not old or not number:
        return None
    place = old.verdict(number).exchange.place
    nearest_first = chain(range(number, len(new) + 1), range(min(number - 1, len(new)), 0, -1))
    return next((n for n in nearest_first if new.verdict(n).exchange.place == place), None)
