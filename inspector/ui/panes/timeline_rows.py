"""The timeline's rows: one for each request, with the columns that the width has room for."""

from collections.abc import Callable, Container
from datetime import UTC, datetime
from functools import cached_property
from re import Pattern

from msgspec import Struct

from inspector.base.text import counted, safe
from inspector.engine.verdict import Verdict
from inspector.findings.finding import WORST_FIRST, Breaks
from inspector.insights.cost import request_cost
from inspector.render.insights import money
from inspector.render.lines import LazyLines, Line, Role, Span, cropped, plain_text
from inspector.render.tables import told_apart
from inspector.render.verdicts import GLYPHS, CellState, predicted, recorded
from inspector.ui.outline import Outline, Simulation, opening, turn_summary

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


def timeline_order(outline: Outline, *, grouped: bool, only_failing: bool = False) -> list[int]:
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
        outline: Outline,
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
    outline: Outline, find: Callable[[int], Verdict | None], map_title: str, title: str = ""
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
