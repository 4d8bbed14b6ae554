"""The timeline: a row for each request, in the order chosen, and which of them is selected."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from re import Pattern

from textual.message import Message

from inspector.base.text import counted, safe
from inspector.engine.verdict import Verdict
from inspector.findings.finding import Breaks, worst_first
from inspector.insights.cost import request_cost
from inspector.render.insights import money
from inspector.render.lines import Line, Role, Span, plain_text
from inspector.render.tables import Column, Grid, told_apart
from inspector.render.turns import opening, turn_summary
from inspector.render.verdicts import GLYPHS, CellState, predicted, recorded, states
from inspector.ui import keys
from inspector.ui.request_index import RequestIndex, Simulation
from inspector.ui.widgets import LazyLines, LineView

_MARK = "◆"
_CAUSE_ROLES: dict[Breaks, Role] = {"request": "bad", "thinking": "bad", "cache": "warning"}
# The incidental columns also make way for a turn that can be read.
_INCIDENTAL = 12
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

_Drawn = tuple[Column, Callable[[Verdict, int], Line]]
"""A column, and what draws its cell for a request, within a width."""


def timeline_order(index: RequestIndex, *, grouped: bool, only_failing: bool = False) -> list[int]:
    """Request numbers, with a conversation's number, negated, where its heading goes."""
    groups = sorted(index.conversations.items()) if grouped else [(0, range(1, len(index) + 1))]
    shown = index.trouble.failing | index.trouble.breaks if only_failing else None
    order: list[int] = []
    for conversation, numbers in groups:
        kept = numbers if shown is None else list(filter(shown.__contains__, numbers))
        if grouped and kept:
            order.append(-conversation)
        order += kept
    return order


class TimelineRows(LazyLines):
    """For a what-if, each row also shows what was captured."""

    def __init__(
        self, index: RequestIndex, order: list[int], width: int, marked: int | None = None
    ) -> None:
        self._index, self._order, self._width, self._marked = index, order, width, marked
        columns, self._drawers = zip(*self._columns(), strict=True)
        self.grid = Grid(columns, width)

    def __len__(self) -> int:
        return len(self._order)

    def line(self, row: int) -> Line:
        number = self._order[row]
        if number < 0:
            return self._conversation(-number)
        verdict = self._index.verdict(number)
        return self.grid.row(lambda at, width: self._drawers[at](verdict, width))

    def path(self, row: int) -> str:
        number = self._order[row]
        return safe(str(self._index.verdict(number).exchange.place)) if number > 0 else ""

    def matches(self, row: int, pattern: Pattern[str]) -> bool:
        """Looks in hidden columns too."""
        if self._order[row] < 0:
            return False
        verdict = self._index.verdict(self._order[row])
        texts = [
            turn_summary(verdict),
            predicted(verdict).text,
            recorded(verdict).text,
            verdict.setting.model.id,
            plain_text(self._causes(verdict, 0)),
        ]
        return any(map(pattern.search, texts))

    def _columns(self) -> Iterator[_Drawn]:
        index = self._index
        yield Column("#", numeric=True, least=len(f"{_MARK}{len(index)}")), self._number
        if len(index.conversations) > 1 and self._order[:1] > [0]:
            width = max(4, len(str(len(index.conversations))))
            yield Column("conv", least=width, spare=2), lambda v, _: [Span(str(v.conversation))]
        if index.has_times:
            yield Column("time UTC", least=8, spare=4, slack=_INCIDENTAL), _time
        width = max([5, *(min(len(model.name), 20) for model in index.models)])
        spare, slack = (2, 0) if len(index.models) > 1 else (5, _INCIDENTAL)
        yield Column("model", least=width, spare=spare, slack=slack), _model
        yield Column("turn", least=15, widest=48, spare=1), _turn
        if isinstance(index, Simulation):
            yield from _verdict_columns(index.captured, index.originals.get, "as captured")
            yield from _verdict_columns(index, index.verdict, "what if")
        else:
            yield from _verdict_columns(index, index.verdict, "thinking", "predicted")
            if index.has_answers:
                width = max(index.widest_recorded, len("recorded"))
                yield Column("recorded", least=width), lambda v, _: [recorded(v)]
        if width := index.widest_cause:
            yield Column("cause", least=min(width, 24), widest=width + 3, spare=3), self._causes
        if index.has_usage and not isinstance(index, Simulation):
            heading = "cache read  written      cost"
            yield Column(heading, least=len(heading), spare=6, slack=_INCIDENTAL), self._cost

    def _number(self, verdict: Verdict, width: int) -> Line:
        mark = _MARK if verdict.number == self._marked else " "
        return [Span(mark, "path"), Span(str(verdict.number).rjust(width - 1))]

    def _causes(self, verdict: Verdict, width: int) -> Line:
        made = self._index.current.made_in.get(verdict.number, ())
        found = worst_first(each for each in made if each.breaks != "nothing")
        if not found:
            return []
        more = f" +{len(found) - 1}" if len(found) > 1 else ""
        if len(found[0].cause + more) > width:
            more = ""
        return [Span(found[0].cause, _CAUSE_ROLES[found[0].breaks]), Span(more, "muted")]

    def _cost(self, verdict: Verdict, _: int) -> Line:
        cost = request_cost(self._index.current, verdict.number)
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
        return told_apart(map(safe, self._index.files), self._width // 3)

    def _conversation(self, conversation: int) -> Line:
        index = self._index
        numbers = index.conversations[conversation]
        first = index.verdict(numbers[0])
        exchange = first.exchange
        facts = [
            f"conversation {conversation}",
            counted(len(numbers), "request"),
            safe(exchange.conversation_id),
            self._file_names.get(safe(exchange.place.file), "") if len(index.files) > 1 else "",
        ]
        name = opening(first, self._width // 2) or facts.pop(0).capitalize()
        return [Span(name, "title"), Span("".join(f" · {fact}" for fact in facts if fact), "muted")]


def _verdict_columns(
    index: RequestIndex, find: Callable[[int], Verdict | None], map_title: str, title: str = ""
) -> Iterator[_Drawn]:
    """`find` gives the verdict in `index` for the number of a row, if it has one."""

    def cells(shown: Verdict, width: int) -> Line:
        verdict = find(shown.number)
        return index.map(verdict.conversation).row(verdict, width) if verdict else []

    def outcome(shown: Verdict, _: int) -> Line:
        verdict = find(shown.number)
        return [predicted(verdict) if verdict else Span("added", "muted")]

    least = max(len(map_title), min(index.most_blocks, 12))
    yield Column(map_title, least=least, widest=min(index.most_blocks, 64)), cells
    yield Column(title, least=max(index.widest_predicted, len(title))), outcome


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


class Timeline(LineView):
    BINDINGS = keys.TIMELINE
    POINTER = "▶"
    POINTS_AT_REST = True

    class Changed(Message):
        """The selection, the mark or the rows."""

    def __init__(self, index: RequestIndex) -> None:
        super().__init__(id="timeline")
        self.index = index
        self.number = 0
        """The selected request, or 0 while there is none."""
        self.marked: int | None = None
        self.steered = False
        """Whether the user has chosen a request. Until then, the first failure is selected."""
        self._by_time = self._only_failing = self._is_grouped = False
        self._listed = 0
        """How many requests the index had when the order was last brought up to date."""
        self._order: list[int] = []

    @property
    def heading(self) -> Line:
        columns = self.lines.grid.heading() if isinstance(self.lines, TimelineRows) else []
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
            f"{self.number:,} of {len(self.index):,}" if self.index else "",
        ]
        return " · ".join(filter(None, facts))

    def legend(self, width: int) -> Line:
        """A word for each kind of cell in view, for as many as fit."""
        top = self.scroll_offset.y
        rows = self._order[top : top + self.size.height]
        verdicts = [self.index.verdict(n) for n in rows if n > 0]
        if isinstance(self.index, Simulation):
            verdicts += filter(None, map(self.index.originals.get, rows))
        shown = set(b"".join(map(states, verdicts)))
        if any(each.turn and each.turn.blocks for each in verdicts):
            shown.add(CellState.NEW)
        line: Line = []
        for state, word in _IN_A_WORD.items():
            if state in shown and (width := width - len(word) - 4) >= 0:
                line += (Span(" "), GLYPHS[state], Span(f" {word} ", "muted"))
        has_title = line and width >= len(_LEGEND_TITLE)
        return [Span(_LEGEND_TITLE, "muted"), *line] if has_title else line

    def present(self, index: RequestIndex) -> None:
        old, self.index = self.index, index
        self.marked = _same_request(old, self.marked, index)
        kept = _same_request(old, self.number, index) or min(self.number, len(index))
        self.number = kept if self.steered and kept else index.first_to_see
        self._arrange()

    def grow(self, *, rearrange: bool) -> None:
        """The index has been added to. Its new requests are put in their places."""
        index = self.index
        if not self.steered:
            self.number = index.first_to_see
        if rearrange or self._only_failing or self._is_grouped != self._should_group:
            self._arrange()
            return
        for number in range(self._listed + 1, len(index) + 1):
            conversation = index.verdict(number).conversation
            if self._is_grouped and self._row_of(-conversation) is None:
                insort(self._order, -conversation, key=self._sort_key)
            insort(self._order, number, key=self._sort_key)
        self._show_order(was_filled=True)

    @property
    def _should_group(self) -> bool:
        return not self._by_time and len(self.index.conversations) > 1

    def _sort_key(self, entry: int) -> tuple[int, int]:
        if entry < 0:
            return -entry, 0
        return self.index.verdict(entry).conversation if self._is_grouped else 0, entry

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
        breaks = self.index.trouble.breaks
        ahead = self._order[self.cursor + 1 :] + self._order[: self.cursor]
        if number := next(filter(breaks.__contains__, ahead[::step]), None):
            self.select(number)
        else:
            text = "There is no other break." if breaks else "Nothing breaks in this capture."
            self.app.say(text)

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
        if self.index and not self.index.trouble.first:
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
        self._only_failing &= bool(self.index.trouble.first)
        was_filled, self._is_grouped = bool(self._order), self._should_group
        index = self.index
        order = timeline_order(index, grouped=self._is_grouped, only_failing=self._only_failing)
        self._order = order
        if order and self._row_of(self.number) is None:
            self.number = min((n for n in order if n > 0), key=lambda n: abs(n - self.number))
        self._show_order(was_filled=was_filled)

    def _show_order(self, *, was_filled: bool) -> None:
        self._listed = len(self.index)
        # The selection keeps its place on the screen, or out of it, whatever comes in above.
        distance = self.cursor - self.scroll_offset.y
        self.cursor = (self._row_of(self.number) or 0) if self._order else 0
        self.show(self._rows, keep_place=True)
        if was_filled and self.steered:
            self.move_to(self.cursor, top=self.cursor - distance)
        else:
            self._centre()
        self.post_message(self.Changed())

    def _rows(self, width: int) -> TimelineRows | list[Line]:
        return TimelineRows(self.index, self._order, width, self.marked) if self.index else []


def _same_request(old: RequestIndex, number: int | None, new: RequestIndex) -> int | None:
    """A request that arrives late takes its place in send order, and renumbers those after it."""
    if not number:
        return None
    place = old.verdict(number).exchange.place
    nearest_first = chain(range(number, len(new) + 1), range(min(number - 1, len(new)), 0, -1))
    return next((n for n in nearest_first if new.verdict(n).exchange.place == place), None)
