"""A whole capture at a glance. A row that stands for a request knows its number."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from inspector.base.text import counted, safe
from inspector.findings.causes import causes
from inspector.findings.tally import KEY_OF, as_captured
from inspector.insights.cost import Miss, capture_cost, request_cost
from inspector.insights.readiness import readiness
from inspector.insights.triage import Group, cause_groups, conversation_groups, groups_by
from inspector.protocol.exchange import Capture
from inspector.render.insights import (
    ESTIMATES,
    GROUP_COLUMNS,
    capture_cost_lines,
    cause_table,
    group_cells,
    group_table,
    miss_title,
    money,
    readiness_lines,
    spend_table,
)
from inspector.render.lines import Line, Span, cells, spaced, wrap_all
from inspector.render.tables import Cell, Column, Table, table_lines
from inspector.render.turns import opening
from inspector.render.verdicts import conclusion_line
from inspector.ui import keys
from inspector.ui.capture_state import CaptureState, is_worth_saying_first, what_happened
from inspector.ui.panes.selection import Pane, Selection
from inspector.ui.request_index import RequestIndex
from inspector.ui.screens.tabbed import TabbedScreen
from inspector.ui.widgets import DrawnLines, KeyBar, Tabs

_MOST_PROBLEMS = 200
_LONGEST_OPENING = 60
_NEAR_THE_TOP = 8
_CONVERSATION_COLUMNS = (
    Column("conv"),
    Column("opening", flexible=True),
    *GROUP_COLUMNS,
    Column("file", flexible=True, spare=6),
)
_MISS_COLUMNS = (
    Column("cache miss"),
    Column("tokens lost", numeric=True),
    Column("cost", numeric=True),
    Column("why", flexible=True),
)


def problem_lines(capture: Capture) -> list[Line]:
    """Unwrapped."""
    lines = [
        [Span(f"✗ {safe(str(each.place))}", "bad"), Span(f": {safe(each.message)}")]
        for each in capture.problems[:_MOST_PROBLEMS]
    ]
    if more := len(capture.problems) - len(lines):
        lines.append([Span(f"And {counted(more, 'more error')}, which check --json lists.")])
    return lines


class OverviewRows(DrawnLines):
    """A tab, written from the top down. It is copied whole, as it would go into a ticket."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._rows: list[Line] = []
        self.requests: dict[int, int | None] = {}
        """By row."""
        super().__init__(self._rows, copied=self._rows)

    def add(self, *lines: Line, request: int | None = None, hanging: int = 0) -> None:
        for row in wrap_all(lines, self._width, hanging):
            self.requests[len(self)] = request
            self._rows.append(row)

    def add_table(self, table: Table, requests: Iterable[int | None] = ()) -> None:
        self.requests.update(enumerate(requests, len(self) + 1))
        self._rows += table_lines(*table, self._width)


def _summary(rows: OverviewRows, index: RequestIndex) -> None:
    diagnosis, conclusion = index.diagnosis, index.conclusion
    rows.add(what_happened(index))
    if problems := diagnosis.capture.problems:
        rows.add([Span(f"The Notes tab lists {counted(len(problems), 'error')}.")])
    rows.add([])
    if found := cause_groups(diagnosis):
        table = _with_meanings(cause_table(found), [each.cause for each in found])
        rows.add_table(table, (each.request for each in found))
        rows.add([])
    files = groups_by(diagnosis, "file")
    rows.add_table(group_table("file", files), (each.request for each in files))
    if len(index.models) > 1 and index.has_usage:
        rows.add([])
        rows.add_table(spend_table(diagnosis, "model", groups_by(diagnosis, "model")))
    # Where nothing fails, the first line is the whole conclusion.
    if conclusion.tally.failing:
        if is_worth_saying_first(conclusion.split):
            conclusion = replace(conclusion, split=None)
        rows.add([], conclusion_line(conclusion))


def _with_meanings(table: Table, names: Sequence[str]) -> Table:
    """Where room is short, the meaning of a cause says more than its effect and its counts."""
    meanings = (Span(causes()[name].title) for name in names)
    rows = [[row[0], meaning, *row[1:]] for row, meaning in zip(table.rows, meanings, strict=True)]
    cause, effect, *counts = table.columns
    return Table((cause, Column("meaning"), effect._replace(spare=4), *counts), rows)


def _conversations(rows: OverviewRows, index: RequestIndex) -> None:
    groups = conversation_groups(index.diagnosis)
    table = Table(_CONVERSATION_COLUMNS, list(map(_conversation_cells, groups)))
    rows.add_table(table, (each.request for each in groups))


def _conversation_cells(group: Group) -> list[Cell]:
    name = opening(group.verdicts[0], _LONGEST_OPENING)
    first, *others = dict.fromkeys(verdict.exchange.place.file for verdict in group.verdicts)
    files = safe(first) + (f" and {len(others):,} more" if others else "")
    return [Span(group.key), Span(name), *group_cells(group), Span(files, "path")]


def _readiness(rows: OverviewRows, index: RequestIndex) -> None:
    result = readiness(index.diagnosis, index.conclusion)
    lines = readiness_lines(result)
    for check, line in zip(result.checks, lines, strict=False):
        rows.add(line, request=check.request, hanging=cells(line[0].text))
    rows.add(*lines[len(result.checks) :])


def _cost(rows: OverviewRows, index: RequestIndex) -> None:
    diagnosis = index.diagnosis
    rows.add(*capture_cost_lines(capture_cost(diagnosis)))
    costs = ((each.number, request_cost(diagnosis, each.number)) for each in diagnosis.verdicts)
    if misses := {number: _miss_cells(number, c.miss) for number, c in costs if c and c.miss}:
        rows.add([])
        rows.add_table(Table(_MISS_COLUMNS, list(misses.values())), misses)


def _miss_cells(number: int, miss: Miss) -> list[Span]:
    price = money(miss.estimated_usd) if miss.estimated_usd else ""
    lost = Span(f"≈{miss.estimated_tokens:,}", "warning")
    return [Span(f"#{number}"), lost, Span(price), Span(miss_title(miss.cause))]


def _notes(rows: OverviewRows, index: RequestIndex) -> None:
    diagnosis = index.diagnosis
    nothing = [Span("All of the input was read, and there is nothing to note.")]
    lines = [*problem_lines(diagnosis.capture), *([Span(note)] for note in diagnosis.notes)]
    rows.add(*spaced([line] for line in lines or [nothing]))


def _groups(rows: OverviewRows, index: RequestIndex) -> None:
    """Each way to divide the requests that does divide them, the one that tells most first."""
    diagnosis, split = index.diagnosis, index.conclusion.split
    if split:
        rows.add([Span(split.sentence(), "title")], [])
    alike = []
    for by in sorted(KEY_OF, key=lambda by: not (split and by == split.by)):
        groups = groups_by(diagnosis, by)
        if len(groups) == 1:
            alike.append(f"{by}: {as_captured(by, groups[0].key)}")
            continue
        rows.add_table(group_table(by, groups), (each.request for each in groups))
        rows.add([])
        if (spent := spend_table(diagnosis, by, groups)).rows:
            rows.add_table(spent)
            rows.add([])
    if alike:
        rows.add([Span(f"The same for every request: {', '.join(alike)}.", "muted")])
    if index.has_usage and len(alike) < len(KEY_OF):
        rows.add([Span(ESTIMATES, "muted")])


_WRITERS = {
    "summary": _summary,
    "conversations": _conversations,
    "readiness": _readiness,
    "cost": _cost,
    "notes": _notes,
    "groups": _groups,
}


class OverviewPane(Pane[OverviewRows]):
    POINTER = "▶ "
    # The usual key, here only to be named in the footer.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "open", id="choose")]

    @property
    def caption(self) -> str:
        return f"#{self._request}" if self._request else ""

    @property
    def _request(self) -> int | None:
        return self.rows.requests.get(self.cursor) if self.rows else None

    def rows_for(self, selection: Selection, width: int) -> OverviewRows:
        rows = OverviewRows(width)
        _WRITERS[self.id or ""](rows, selection.index)
        return rows

    def first_row(self, rows: OverviewRows) -> int:
        return next(filter(rows.requests.get, range(_NEAR_THE_TOP)), 0)

    def on_line_view_moved(self) -> None:
        self.post_message(self.Changed())

    def action_choose(self) -> None:
        if request := self._request:
            self.post_message(self.Jump(request, "why"))


class OverviewScreen(TabbedScreen[int]):
    """Answers with the request to go to, if there is one."""

    BINDINGS = keys.OVERVIEW + keys.CAPTURE + keys.JUDGING
    AUTO_FOCUS = "OverviewPane"

    def __init__(self, state: CaptureState, *, is_home: bool) -> None:
        """Where it `is_home`, closing it closes the capture."""
        super().__init__(state, Tabs(keys.OVERVIEW_TABS, lambda name: OverviewPane(id=name)))
        self._is_home = is_home

    def compose(self) -> ComposeResult:
        yield from (self.status, self.tabs, KeyBar())

    def update_pane(self) -> None:
        if (shown := self.state.shown) and isinstance(self.tabs.pane, Pane):
            self.tabs.pane.present(Selection(shown, 1))

    def go_to(self, number: int) -> None:
        self.dismiss(number)

    def on_pane_jump(self, event: Pane.Jump) -> None:
        self.go_to(event.number)

    @property
    def closing_quits(self) -> bool:
        return self._is_home and not self.app.has_picker

    def action_back(self) -> None:
        if not (self.end_search() or self.stop_reading() or self._is_home):
            self.dismiss()

    def action_close(self) -> None:
        if not self._is_home:
            self.dismiss()
        elif self.is_active:
            self.app.leave_capture()
