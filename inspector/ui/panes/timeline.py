"""The timeline's rows: one for each request, with the columns that the width has room for.

The timeline: which request is selected, and which are listed in what order.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Container, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from re import Pattern
from typing import ClassVar

from msgspec import Struct
from textual.binding import BindingType
from textual.message import Message

from inspector.base.text import counted, safe
from inspector.engine.verdict import Verdict
from inspector.findings.finding import WORST_FIRST, Breaks
from inspector.insights.cost import request_cost
from inspector.render.insights import money
from inspector.render.lines import Line, Role, Span, cropped, plain_text
from inspector.render.tables import told_apart
from inspector.render.verdicts import GLYPHS, CellState, predicted, recorded, states
from inspector.ui import keys
from inspector.ui.request_index import RequestIndex, Simulation, opening, turn_summary
from inspector.ui.widgets import LazyLines, LineView

MARK = "◆"

_GAP = Span("  ")
_CAUSE_ROLES: dict[Breaks, Role] = {"request": "bad", "thinking": "bad", "cache": "warning"}
_INCIDENTAL, _ELBOW_ROOM = 4, 12
_WHOLE_TURN = 22
_DAY = 86_400
# Those that most need explaining come first.
_IN_A_WORD = {
    CellState.FAILS: "fails",
    CellState.ALLOWED: "let through",
    CellState.UNREADABLE: "unreadable",
    CellState.UNKNOWN: "unknown",
    CellState.LEFT_OUT: "left out",
    CellState.COMPACTED: "compacted",
    CellState.KEPT: "kept",
    CellState.NEW: "new",
}
_LEGEND_TITLE = " thinking blocks:"


class _TimelineColumn(Struct):
    title: str
    draw: Callable[[Verdict, int], Line]
    width: int
    """The least that is of use."""
    widest: int = 0
    rank: int = 0
    """The highest rank is the first to go where there is no room."""


def timeline_order(
    outline: RequestIndex, *, grouped: bool, only_failing: bool = False
) -> list[int]:
    """Request numbers, with a conversation's number, negated, where its heading goes."""
    groups = sorted(outline.conversations.items()) if grouped else [(0, range(1, len(outline) + 1))]
    shown = outline.failing | outline.breaks if only_failing else None
    order: list[int] = []
    for conversation, numbers in groups:
        kept = numbers if shown is None else list(filter(shown.__contains__, numbers))
        if grouped and kept:
            order.append(-conversation)
        order += kept
    return order


class TimelineRows(LazyLines):
    """With a `simulation`, `outline` is its what-if, and each row also shows what was captured."""

    def __init__(
        self,
        outline: RequestIndex,
        order: list[int],
        width: int,
        simulation: Simulation | None = None,
        marked: int | None = None,
    ) -> None:
        self._outline, self._order, self._marked = outline, order, marked
        self._simulation, self._width = simulation, width
        self._columns = _fitted(self._wanted_columns(), width)

    def __len__(self) -> int:
        return len(self._order)

    def heading(self) -> Line:
        return self._joined(lambda column: [Span(column.title, "muted")])

    def line(self, row: int) -> Line:
        number = self._order[row]
        if number < 0:
            return self._conversation(-number)
        verdict = self._outline.verdict(number)
        return self._joined(lambda column: column.draw(verdict, column.width))

    def path(self, row: int) -> str:
        number = self._order[row]
        return safe(str(self._outline.verdict(number).exchange.place)) if number > 0 else ""

    def matches(self, row: int, pattern: Pattern[str]) -> bool:
        """Looks in hidden columns too."""
        if self._order[row] < 0:
            return False
        verdict = self._outline.verdict(self._order[row])
        texts = [
            turn_summary(verdict),
            predicted(verdict).text,
            recorded(verdict).text,
            verdict.setting.model.id,
            plain_text(self._causes(verdict, 0)),
        ]
        return any(map(pattern.search, texts))

    def _joined(self, draw: Callable[[_TimelineColumn], Line]) -> Line:
        line: Line = []
        for column in self._columns:
            line += (*cropped(draw(column), column.width, pad=True), _GAP)
        return line[:-1]

    def _wanted_columns(self) -> list[_TimelineColumn]:
        outline, simulation = self._outline, self._simulation
        digits = len(str(len(outline))) + len(MARK)
        columns = [_TimelineColumn("#".rjust(digits), self._number, digits)]
        if len(outline.conversations) > 1 and self._order[:1] > [0]:
            width = max(4, len(str(len(outline.conversations))))
            columns.append(
                _TimelineColumn("conv", lambda v, _: [Span(str(v.conversation))], width, rank=2)
            )
        if outline.has_times:
            columns.append(_TimelineColumn("time UTC", _time, 8, rank=4))
        if outline.models:
            width = max(5, *(min(len(model.name), 20) for model in outline.models))
            columns.append(
                _TimelineColumn("model", _model, width, rank=2 if len(outline.models) > 1 else 5)
            )
        columns.append(_TimelineColumn("turn", _turn, 15, 48, rank=1))
        if simulation:
            columns += _verdict_columns(
                simulation.captured, simulation.originals.get, "as captured"
            )
            columns += _verdict_columns(outline, outline.verdict, "what if")
        else:
            columns += _verdict_columns(outline, outline.verdict, "thinking", "predicted")
        if outline.has_answers and not simulation:
            width = max(outline.widest_recorded, len("recorded"))
            columns.append(_TimelineColumn("recorded", lambda v, _: [recorded(v)], width))
        if outline.widest_cause:
            widest = outline.widest_cause
            columns.append(
                _TimelineColumn("cause", self._causes, min(widest, 24), widest + 3, rank=3)
            )
        if outline.has_usage and not simulation:
            columns.append(_TimelineColumn("cache read  written      cost", self._cost, 29, rank=6))
        return columns

    def _number(self, verdict: Verdict, width: int) -> Line:
        mark = MARK if verdict.number == self._marked else " "
        return [Span(mark, "path"), Span(str(verdict.number).rjust(width - 1))]

    def _causes(self, verdict: Verdict, width: int) -> Line:
        made = self._outline.current.made_in.get(verdict.number, ())
        found = sorted(
            (finding for finding in made if finding.breaks != "nothing"),
            key=lambda finding: WORST_FIRST.index(finding.breaks),
        )
        if not found:
            return []
        more = f" +{len(found) - 1}" if len(found) > 1 else ""
        if len(found[0].cause + more) > width:
            more = ""
        return [Span(found[0].cause, _CAUSE_ROLES[found[0].breaks]), Span(more, "muted")]

    def _cost(self, verdict: Verdict, _: int) -> Line:
        cost = request_cost(self._outline.current, verdict.number)
        if cost is None:
            return []
        read = f"{'miss ' if cost.miss else ''}{_tokens(cost.usage.read)}"
        paid = "" if cost.estimated_usd is None else money(cost.estimated_usd)
        return [
            Span(f"{read:>10}", "warning" if cost.miss else "muted"),
            Span(f"{_tokens(cost.usage.written):>9}{paid:>10}", "muted"),
        ]

    @cached_property
    def _file_names(self) -> dict[str, str]:
        return told_apart(map(safe, self._outline.files), self._width // 3)

    def _conversation(self, conversation: int) -> Line:
        outline = self._outline
        numbers = outline.conversations[conversation]
        first = outline.verdict(numbers[0])
        exchange = first.exchange
        facts = [
            f"conversation {conversation}",
            counted(len(numbers), "request"),
            safe(exchange.conversation_id),
            self._file_names.get(safe(exchange.place.file), "") if len(outline.files) > 1 else "",
        ]
        untitled = f"Conversation {conversation}"
        name = opening(first, self._width // 2) or untitled
        return [
            Span(name, "title"),
            Span("".join(f" · {fact}" for fact in facts[name == untitled :] if fact), "muted"),
        ]


def _verdict_columns(
    outline: RequestIndex, find: Callable[[int], Verdict | None], map_title: str, title: str = ""
) -> list[_TimelineColumn]:
    """`find` gives the verdict in `outline` for the number of a row, if it has one."""

    def cells(shown: Verdict, width: int) -> Line:
        verdict = find(shown.number)
        return outline.map(verdict.conversation).row(verdict, width) if verdict else []

    def outcome(shown: Verdict, _: int) -> Line:
        verdict = find(shown.number)
        return [predicted(verdict) if verdict else Span("added", "muted")]

    least = max(len(map_title), min(outline.most_blocks, 12))
    return [
        _TimelineColumn(map_title, cells, least, min(outline.most_blocks, 64)),
        _TimelineColumn(title, outcome, max(outline.widest_predicted, len(title))),
    ]


def _fitted(columns: list[_TimelineColumn], width: int) -> list[_TimelineColumn]:
    def spare() -> int:
        return width - sum(column.width + len(_GAP.text) for column in columns) + len(_GAP.text)

    # The incidental columns also make way for a turn that can be read.
    while (last := max(columns, key=lambda column: column.rank)).rank:
        if spare() >= (_ELBOW_ROOM if last.rank >= _INCIDENTAL else 0):
            break
        columns = [column for column in columns if column is not last]
    room = spare()
    while room > 0 and (growing := [each for each in columns if each.width < each.widest][:room]):
        for column in growing:
            column.width += 1
        room -= len(growing)
    return columns


def _turn(verdict: Verdict, width: int) -> Line:
    aside = f"{verdict.relation}: " if verdict.relation in ("retry", "fork", "side") else ""
    return [Span(aside, "muted"), Span(turn_summary(verdict, brief=width < _WHOLE_TURN))]


def _time(verdict: Verdict, _: int) -> Line:
    time = verdict.exchange.time
    if time is None:
        return []
    return [Span(f"{datetime.fromtimestamp(time % _DAY, UTC):%H:%M:%S}", "muted")]


def _model(verdict: Verdict, _: int) -> Line:
    return [Span(safe(verdict.setting.model.name), "muted")]


def _tokens(count: int) -> str:
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def legend(shown: Container[int], width: int) -> Line:
    """A word for each of these states, for as many as fit."""
    line: Line = []
    for state, word in _IN_A_WORD.items():
        if state in shown and (width := width - len(word) - 4) >= 0:
            line += (Span(" "), GLYPHS[state], Span(f" {word} ", "muted"))
    return [Span(_LEGEND_TITLE, "muted"), *line] if line and width >= len(_LEGEND_TITLE) else line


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
        self.outline: RequestIndex | None = None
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

    def present(self, outline: RequestIndex, simulation: Simulation | None) -> None:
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


def _same_request(old: RequestIndex | None, number: int | None, new: RequestIndex) -> int | None:
    """A request that arrives late takes its place in send order, and renumbers those after it."""
    if not old or not number:
        return None
    place = old.verdict(number).exchange.place
    nearest_first = chain(range(number, len(new) + 1), range(min(number - 1, len(new)), 0, -1))
    return next((n for n in nearest_first if new.verdict(n).exchange.place == place), None)
