"""The Why, Diff and Raw tabs."""

from bisect import bisect_right
from datetime import UTC, datetime
from functools import lru_cache
from itertools import zip_longest
from re import Pattern

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import dumps, text_at
from inspector.base.text import counted, preview
from inspector.diff.model import Diff, Value
from inspector.diff.requests import diff_requests, diff_wire
from inspector.engine.verdict import Verdict
from inspector.insights.triage import producing_request, request_id
from inspector.protocol.exchange import Exchange
from inspector.render.cells import HexColumn, Side, TextColumn, offset_label
from inspector.render.check import why_lines
from inspector.render.diff import DiffOptions, DiffRows
from inspector.render.lines import Line, Span, cropped, wrap_all
from inspector.ui import keys
from inspector.ui.background import reason
from inspector.ui.panes.selection import FoldingPane, Notice, Pane, Selection, notice
from inspector.ui.widgets import DrawnLines, LazyLines

_LABEL = 12
_LONGEST = 300
_YEAR_9999 = 253_370_764_800
_FACTS_WIDTH = 48
_FACTS_BESIDE_FROM = 145
_WIDEST_PROSE = 140
_DIVIDER = Span("  │ ", "muted")
_MOST_CONTEXT = 50
_LONGEST_CHARACTER = 4
_PARTS = ("record as captured", "request, indented", "response, indented")


class WhyPane(Pane[DrawnLines]):
    IS_PROSE = True

    def rows_for(self, selection: Selection, width: int) -> DrawnLines:
        beside = width >= _FACTS_BESIDE_FROM
        room = min(width - _FACTS_WIDTH - len(_DIVIDER.text), _WIDEST_PROSE) if beside else width
        why = why_lines(selection.index.current, selection.number, room, carets=self.app.no_color)
        if not beside:
            return DrawnLines([*why, [], *_fact_lines(selection.verdict, width)], copied=why)
        facts = _fact_lines(selection.verdict, width - room - len(_DIVIDER.text))
        rows = [
            [*cropped(left or [], room, pad=True), _DIVIDER, *right] if right else left or []
            for left, right in zip_longest(why, facts)
        ]
        return DrawnLines(rows, copied=why)


def _fact_lines(verdict: Verdict, width: int) -> list[Line]:
    """Wrapped. What the capture does not hold is left out."""
    exchange, request = verdict.exchange, verdict.request
    body = exchange.response.body if exchange.response else {}
    facts = {
        "request": f"{verdict.number}, {_relation(verdict)}",
        "source": f"{exchange.place} ({exchange.fidelity.format})",
        "sent": _sent(exchange.time),
        "model": verdict.setting.model.id,
        "size": f"{counted(len(request.messages), 'message')}, "
        f"{counted(len(request.tools.by_name), 'tool')}",
        "behavior": verdict.behavior or "not set",
        "account": verdict.account,
        "betas": ", ".join(sorted(exchange.betas or ())),
        "request id": request_id(verdict),
        "message id": text_at(body, "id"),
        "stop reason": text_at(body, "stop_reason"),
    }
    lines = (
        [Span(label.ljust(_LABEL), "muted"), Span(preview(text, _LONGEST))]
        for label, text in facts.items()
        if text
    )
    return wrap_all(lines, width, hanging=_LABEL)


def _relation(verdict: Verdict) -> str:
    if verdict.parent is None:
        return "on its own" if verdict.relation == "side" else "first of its conversation"
    words = {"retry": "a retry of", "fork": "a fork after", "side": "a side request after"}
    return f"{words.get(verdict.relation, 'after')} {verdict.parent}"


def _sent(time: float | None) -> str:
    if time is None or not 0 <= time < _YEAR_9999:
        return ""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


class _DiffLines(DiffRows, LazyLines):
    """A diff's rows, which the app can also search and copy."""


def _diff(before: Verdict, after: Verdict, wire: bool) -> Diff | None:
    if not wire:
        return diff_requests(before.request, after.request)
    old, new = before.exchange.wire, after.exchange.wire
    return diff_wire(old(), new()) if old and new else None


class DiffPane(FoldingPane[_DiffLines]):
    BINDINGS = keys.DIFF
    CAPTURED = (*FoldingPane.CAPTURED, "plain")

    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.against_producer = self._wire = False
        self._options = DiffOptions()
        self._diff = lru_cache(maxsize=1)(_diff)

    @property
    def caption(self) -> str:
        if self.selection is None:
            return ""
        other, kind = self._other(self.selection)
        pair = f"{other} → {self.selection.number} ({kind})" if other else f"no {kind}"
        return f"{pair} · {'wire' if self._wire else 'compared'}"

    def rows_for(self, selection: Selection, width: int) -> _DiffLines | Notice:
        other, kind = self._other(selection)
        if other is None:
            return notice(width, *self._nothing_to_compare(selection.number, kind))
        diff = self._diff(selection.index.verdict(other), selection.verdict, self._wire)
        if diff is None:
            return notice(
                width,
                "This capture does not hold both requests byte for byte as they were sent. "
                "`thinking-inspector record` keeps those bytes.",
                f"Press {self.app.key_for('diff.wire')} for what the API compares.",
            )
        withheld, carets = selection.verdict.exchange.fidelity.redacted, self.app.no_color
        options = replace(self._options, width=width, opened=self.folds.toggled)
        return _DiffLines(diff, replace(options, carets=carets, withheld=withheld))

    def first_row(self, rows: _DiffLines) -> int:
        return next(iter(rows.edits or rows.changes), 0)

    def action_change(self, step: int) -> None:
        if self.rows and (changes := self.rows.changes[::step]):
            ahead = (row for row in changes if (row - self.cursor) * step > 0)
            self.reveal(next(ahead, changes[0]))

    def action_wire(self) -> None:
        self._wire = not self._wire
        self.start_over()

    def action_hex(self) -> None:
        self._restyle(hex=not self._options.hex)

    def action_split(self) -> None:
        self._restyle(side_by_side=not replace(self._options, width=self.columns).two_columns)

    def action_context(self, step: int) -> None:
        self._restyle(context=max(0, min(self._options.context + step, _MOST_CONTEXT)))

    def _restyle(self, **changes: object) -> None:
        """The cursor stays with its change, wherever that ends up."""
        passed = bisect_right(self.rows.changes, self.cursor) if self.rows else 0
        self._options = replace(self._options, **changes)
        self.lay_out(lambda rows: [0, *rows.changes[:passed]][-1])

    def _other(self, selection: Selection) -> tuple[int | None, str]:
        if self.against_producer:
            return producing_request(selection.verdict), "producing request"
        if selection.marked and selection.marked != selection.number:
            return selection.marked, "marked"
        return selection.verdict.parent, "parent"

    def _nothing_to_compare(self, number: int, kind: str) -> tuple[str, str]:
        if kind == "producing request":
            return (
                f"No request in the capture made the thinking of request {number}.",
                f"Press {self.app.key_for('diff_producer')} to compare it with its parent.",
            )
        return (
            f"Request {number} is the first of its conversation, so nothing comes before it.",
            f"Mark any other request with {self.app.key_for('timeline.mark')} to compare the two.",
        )


class RawRows(LazyLines):
    def __init__(self, data: bytes, width: int, *, hex: bool = False) -> None:
        self._side = Side(Value("", data), wire=data.lstrip()[:1] == b"{")
        self._margin = len(offset_label(len(data)))
        room = max(width - self._margin, 16)
        self._column = HexColumn(room) if hex else TextColumn(room)
        self._starts = [0]
        while self._starts[-1] < len(data):
            self._starts.append(self._column.row_end(data, self._starts[-1], len(data)))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def line(self, row: int) -> Line:
        span = range(self._starts[row], self._starts[row + 1])
        offset = Span(offset_label(span.start).rjust(self._margin), "muted")
        return [offset, *self._column.draw(self._side, span, "plain", "plain")]

    def offset(self, row: int) -> int:
        return self._starts[row]

    def row_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def path(self, row: int) -> str:
        return self._side.path(self._starts[row])

    def value(self, row: int) -> str:
        return self._side.text(range(len(self._side.data)))

    def matches(self, row: int, pattern: Pattern[str]) -> bool:
        """A match may run on into the rows below."""
        start, stop = self._starts[row : row + 2]
        data = self._side.data
        reach = range(start, min(len(data), stop + _LONGEST_CHARACTER * len(pattern.pattern)))
        # Masking is slow, so it is left until the bytes themselves match.
        if not pattern.search(data[start : reach.stop].decode("utf-8", "replace")):
            return False
        match = pattern.search(self._side.text(reach))
        return match is not None and match.start() < len(self._side.text(range(start, stop)))


class RawPane(Pane[RawRows]):
    BINDINGS = keys.RAW
    CAPTURED = ("plain",)

    _part = 0
    _hex = False

    @property
    def caption(self) -> str:
        return f"{self.selection.number}: {_PARTS[self._part]}" if self.selection else ""

    def rows_for(self, selection: Selection, width: int) -> RawRows | Notice:
        part = self._part
        missing = "No response was recorded." if part else "This request has no bytes of its own."
        try:
            if data := _parts_bytes(selection.verdict.exchange, part):
                return RawRows(data, width, hex=self._hex)
        except InputError as error:
            missing = f"The record cannot be read again: {reason(error)}."
        return notice(width, f"{missing} Press {self.app.key_for('raw.part')} for another part.")

    def action_part(self) -> None:
        self._part = (self._part + 1) % len(_PARTS)
        self.start_over()

    def action_hex(self) -> None:
        offset = self.rows.offset(self.cursor) if self.rows else 0
        self._hex = not self._hex
        self.lay_out(lambda rows: rows.row_at(offset))


def _parts_bytes(exchange: Exchange, part: int) -> bytes:
    if part == 0:
        return exchange.reread() if exchange.reread else b""
    body = exchange.request.body() if part == 1 else exchange.response and exchange.response.body
    return dumps(body, indent=True) if body else b""
