"""A whole capture at a glance. A row that stands for a request knows its number."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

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
from inspector.render.lines import Line, Span, cells, plain_text, wrap, wrap_all
from inspector.render.tables import Column, Table, table_lines
from inspector.render.verdicts import conclusion_line
from inspector.ui import keys
from inspector.ui.open_capture import OpenCapture, plain_line
from inspector.ui.panes.selection import Pane, Selection
from inspector.ui.request_index import RequestIndex, opening
from inspector.ui.screens.tabbed import TabbedScreen
from inspector.ui.widgets import DrawnLines, KeyBar, LazyLines, Tabs

_MOST_PROBLEMS = 200
_LONGEST_OPENING = 60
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


def nothing_lines(outline: RequestIndex | None, advice: str, width: int) -> DrawnLines:
    problems = [] if outline is None else problem_lines(outline.diagnosis.capture)
    return DrawnLines(wrap_all([[], *problems, *([[]] if problems else []), [Span(advice)]], width))


def problem_lines(capture: Capture) -> list[Line]:
    """Unwrapped."""
    lines = [
        [Span(f"✗ {safe(str(each.place))}", "bad"), Span(f": {safe(each.message)}")]
        for each in capture.problems[:_MOST_PROBLEMS]
    ]
    if more := len(capture.problems) - len(lines):
        lines.append([Span(f"And {counted(more, 'more error')}, which check --json lists.")])
    return lines


class OverviewRow(NamedTuple):
    line: Line
    request: int | None = None


class OverviewRows(LazyLines):
    def __init__(self, rows: Sequence[OverviewRow]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def line(self, row: int) -> Line:
        return self._rows[row].line

    def request(self, row: int) -> int | None:
        return self._rows[row].request

    def value(self, row: int) -> str:
        """The whole tab, as it would go into a ticket."""
        return "\n".join(plain_text(each.line).rstrip() for each in self._rows)

    def first_to_see(self) -> int:
        return next((row for row, each in enumerate(self._rows[:8]) if each.request), 0)


def _summary(outline: RequestIndex, width: int) -> list[OverviewRow]:
    diagnosis, conclusion = outline.diagnosis, outline.conclusion
    plain, whole = plain_line(conclusion, outline.worst_causes), conclusion_line(conclusion)
    rows = _prose([plain], width)
    if problems := diagnosis.capture.problems:
        rows += _prose([[Span(f"The Notes tab lists {counted(len(problems), 'error')}.")]], width)
    if found := cause_groups(diagnosis):
        table = _with_meanings(cause_table(found), [each.cause for each in found])
        rows += (OverviewRow([]), *_table(table, [each.request for each in found], width))
    files = groups_by(diagnosis, "file")
    rows += (
        OverviewRow([]),
        *_table(group_table("file", files), [f.request for f in files], width),
    )
    if len(outline.models) > 1 and outline.has_usage:
        spent = spend_table(diagnosis, "model", groups_by(diagnosis, "model"))
        rows += (OverviewRow([]), *map(OverviewRow, table_lines(*spent, width)))
    if whole == plain:
        return rows
    if conclusion.split and conclusion.split.sentence() in plain_text(plain):
        whole = conclusion_line(replace(conclusion, split=None))
    return [*rows, OverviewRow([]), *_prose([whole], width)]


def _with_meanings(table: Table, names: Sequence[str]) -> Table:
    """Where room is short, the meaning of a cause says more than its effect and its counts."""
    meanings = (Span(causes()[name].title) for name in names)
    rows = [[row[0], meaning, *row[1:]] for row, meaning in zip(table.rows, meanings, strict=True)]
    cause, effect, *counts = table.columns
    return Table((cause, Column("meaning"), effect._replace(spare=4), *counts), rows)


def _conversations(outline: RequestIndex, width: int) -> list[OverviewRow]:
    groups = conversation_groups(outline.diagnosis)
    rows = [[Span(each.key), _opening(each), *group_cells(each), _files(each)] for each in groups]
    return _table(Table(_CONVERSATION_COLUMNS, rows), [each.request for each in groups], width)


def _opening(group: Group) -> Span:
    return Span(opening(group.verdicts[0], _LONGEST_OPENING))


def _files(group: Group) -> Span:
    first, *others = dict.fromkeys(verdict.exchange.place.file for verdict in group.verdicts)
    return Span(safe(first) + (f" and {len(others):,} more" if others else ""), "path")


def _groups(outline: RequestIndex, width: int) -> list[OverviewRow]:
    """Each way to divide the requests that does divide them, the one that tells most first."""
    diagnosis, split = outline.diagnosis, outline.conclusion.split
    rows = _prose([[Span(split.sentence(), "title")], []], width) if split else []
    alike = []
    for by in sorted(KEY_OF, key=lambda by: not (split and by == split.by)):
        groups = groups_by(diagnosis, by)
        if len(groups) == 1:
            alike.append(f"{by}: {as_captured(by, groups[0].key)}")
            continue
        rows += (
            *_table(group_table(by, groups), [g.request for g in groups], width),
            OverviewRow([]),
        )
        if (spent := spend_table(diagnosis, by, groups)).rows:
            rows += (*map(OverviewRow, table_lines(*spent, width)), OverviewRow([]))
    notes = [f"The same for every request: {', '.join(alike)}."] if alike else []
    notes += [ESTIMATES] if outline.has_usage and len(alike) < len(KEY_OF) else []
    return rows + _prose(([Span(note, "muted")] for note in notes), width)


def _readiness(outline: RequestIndex, width: int) -> list[OverviewRow]:
    diagnosis = outline.diagnosis
    result = readiness(diagnosis, outline.conclusion)
    lines, count = readiness_lines(result), len(result.checks)
    checks = [
        OverviewRow(row, check.request)
        for check, line in zip(result.checks, lines, strict=False)
        for row in wrap(line, width, hanging=cells(line[0].text))
    ]
    return checks + _prose(lines[count:], width)


def _cost(outline: RequestIndex, width: int) -> list[OverviewRow]:
    diagnosis = outline.diagnosis
    rows = _prose(capture_cost_lines(capture_cost(diagnosis)), width)
    costs = ((each.number, request_cost(diagnosis, each.number)) for each in diagnosis.verdicts)
    misses = {number: _miss_cells(number, c.miss) for number, c in costs if c and c.miss}
    table = Table(_MISS_COLUMNS, list(misses.values()))
    return [*rows, OverviewRow([]), *_table(table, list(misses), width)] if misses else rows


def _miss_cells(number: int, miss: Miss) -> list[Span]:
    price = money(miss.estimated_usd) if miss.estimated_usd else ""
    lost = Span(f"≈{miss.estimated_tokens:,}", "warning")
    return [Span(f"#{number}"), lost, Span(price), Span(miss_title(miss.cause))]


def _notes(outline: RequestIndex, width: int) -> list[OverviewRow]:
    diagnosis = outline.diagnosis
    nothing = [Span("All of the input was read, and there is nothing to note.")]
    lines = [*problem_lines(diagnosis.capture), *([Span(note)] for note in diagnosis.notes)]
    return _prose(lines or [nothing], width, spaced=True)


TABS: dict[str, Callable[[RequestIndex, int], list[OverviewRow]]] = {
    "summary": _summary,
    "conversations": _conversations,
    "readiness": _readiness,
    "cost": _cost,
    "notes": _notes,
    "groups": _groups,
}


def _prose(lines: Iterable[Line], width: int, *, spaced: bool = False) -> list[OverviewRow]:
    gap: list[Line] = [[]] if spaced else []
    return [OverviewRow(row) for line in lines for row in (*gap, *wrap(line, width))][len(gap) :]


def _table(table: Table, requests: Sequence[int | None], width: int) -> list[OverviewRow]:
    return list(map(OverviewRow, table_lines(*table, width), (None, *requests)))


class OverviewPane(Pane):
    POINTER = "▶ "
    # The usual key, here only to be named in the footer.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "open", id="choose")]

    @property
    def caption(self) -> str:
        return f"#{self._request}" if self._request else ""

    @property
    def _request(self) -> int | None:
        return self.rows.request(self.cursor) if isinstance(self.rows, OverviewRows) else None

    def rows_for(self, selection: Selection, width: int) -> LazyLines:
        return OverviewRows(TABS[self.id or ""](selection.outline, width))

    def first_row(self, rows: LazyLines) -> int:
        return rows.first_to_see() if isinstance(rows, OverviewRows) else 0

    def on_line_view_moved(self) -> None:
        self.post_message(self.Changed())

    def action_choose(self) -> None:
        if request := self._request:
            self.post_message(self.Jump(request, "why"))


class OverviewScreen(TabbedScreen[int | None]):
    """Answers with the request to go to, if there is one."""

    BINDINGS: ClassVar[list[BindingType]] = [*keys.OVERVIEW, *keys.CAPTURE, *keys.JUDGING]
    AUTO_FOCUS = "OverviewPane"

    def __init__(self, document: OpenCapture, *, is_home: bool) -> None:
        """Where it `is_home`, closing it closes the capture."""
        super().__init__(document, Tabs(keys.OVERVIEW_TABS, OverviewPane(id="summary")))
        self._is_home = is_home

    def compose(self) -> ComposeResult:
        yield self.status
        yield self.tabs
        yield KeyBar(lambda: "quit" if self._is_home and not self.app.has_picker else "back")

    def on_mount(self) -> None:
        self.update_pane()

    def make_pane(self, name: str) -> Widget:
        return OverviewPane(id=name)

    def update_pane(self) -> None:
        if (shown := self.document.shown) and isinstance(self.tabs.pane, Pane):
            self.tabs.pane.present(Selection(shown, 1))

    def go_to(self, number: int) -> None:
        self.dismiss(number)

    def on_pane_jump(self, event: Pane.Jump) -> None:
        self.go_to(event.number)

    def action_back(self) -> None:
        if not (self.end_search() or self.stop_reading() or self._is_home):
            self.dismiss(None)

    def action_close(self) -> None:
        if not self._is_home:
            self.dismiss(None)
        elif self.is_active:
            self.app.leave_capture()
