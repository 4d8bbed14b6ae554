"""Lists the fixes for a finding, previews the one under the cursor, and stacks those chosen."""

from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.message import Message

from inspector.capture.native_writer import masked_lines
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library.cuts import cut, cut_points
from inspector.fixes.ranking import RankedFix
from inspector.fixes.whatif import WhatIf
from inspector.insights.frameworks import Language
from inspector.render.fixes import LANGUAGES
from inspector.render.lines import Line, Span
from inspector.ui import keys
from inspector.ui.panes.fix_choices import (
    Choice,
    CutDialog,
    Details,
    Jobs,
    TextDialog,
    choice_row,
    choices,
    copy_json,
    is_cancelled,
    offer_save,
    work_out,
)
from inspector.ui.panes.fix_stack import StackEntry, WhatIfStack, heading_line
from inspector.ui.widgets import LineView

if TYPE_CHECKING:
    from inspector.ui.app import InspectorApp

_SIDE_BY_SIDE_FROM = 150
_LIST_SHARE = 0.4
_FEWEST_ROWS = 2
_WORKING = Details(text="Replaying the session…")


class _HeadingRow(LineView, can_focus=False):
    pass


class _ChoiceList(LineView):
    POINTS_AT_REST = True
    # The usual key, here only to be named in the footer.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "apply", id="choose")]


class FixesPane(Vertical, can_focus=True):
    DEFAULT_CSS = """
    FixesPane #heading { height: 1; }
    FixesPane #details { height: 1fr; border-top: solid $foreground 25%; }
    FixesPane.-wide #body { layout: horizontal; }
    FixesPane.-wide #choices { width: 50%; max-width: 92; }
    FixesPane.-wide #details { width: 1fr; border: none; border-left: solid $foreground 25%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = keys.FIXES

    app: "InspectorApp"

    class Simulated(Message):
        """The what-if has changed. `diagnosis` is None for the session as captured."""

        def __init__(self, diagnosis: Diagnosis | None, label: str) -> None:
            super().__init__()
            self.diagnosis, self.label = diagnosis, label

    def __init__(self, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.inputs: list[str | Path] = []
        """The files of the capture, which are never written."""
        self._jobs = Jobs(self)
        self._stack: WhatIfStack | None = None
        self._number = 0
        self._is_stale = False
        self._findings: list[Finding] = []
        self._cause = 0
        self._choices: list[Choice] = []
        self._details = _WORKING
        self._language: Language = "python"
        self._removals: dict[Fix, str] = {}
        self._saved: list[WhatIf] = []

    def compose(self) -> ComposeResult:
        yield _HeadingRow(id="heading")
        with Container(id="body"):
            yield _ChoiceList(id="choices")
            yield LineView(id="details")

    def show(self, diagnosis: Diagnosis, number: int) -> None:
        """`diagnosis` is of the capture, and another one ends the what-if.

        `number` counts the requests of the what-if while there is one, since a fix may add some.
        """
        if self._stack is None or self._stack.diagnosis is not diagnosis:
            if self._stack and self._entry.whatif.applied:
                self.post_message(self.Simulated(None, ""))
            self._jobs.cancel("apply")
            self._stack, self._number = WhatIfStack(diagnosis), 0
        if number != self._number:
            self._number = number
            self._reload()

    # What is shown

    @property
    def _entry(self) -> StackEntry:
        assert self._stack
        return self._stack.entry

    @property
    def _finding(self) -> Finding | None:
        return self._findings[self._cause] if self._findings else None

    @property
    def _removed(self) -> list[str]:
        fixes = (applied.fix for applied in self._entry.whatif.applied)
        return [self._removals[fix] for fix in fixes if fix in self._removals]

    @property
    def is_unsaved(self) -> bool:
        whatif = self._entry.whatif if self._stack else None
        return whatif is not None and bool(whatif.applied) and whatif not in self._saved

    def _view(self, name: str) -> LineView:
        return self.query_one(f"#{name}", LineView)

    def _reload(self, cause: int = 0) -> None:
        """Nothing is simulated for a tab that nobody is looking at."""
        self._jobs.cancel("rank", "details")
        self._is_stale = not (self.is_mounted and self.size.width and self._stack)
        if self._is_stale:
            return
        entry = self._entry
        self._findings, self._cause = entry.findings_near(self._number), cause
        heading = heading_line(entry.whatif, self._findings, cause)
        self._view("heading").show(lambda _: [heading])
        self._choices = []
        self._view("choices").show(lambda _: [[Span("Trying each fix…", "muted")]])
        self._describe(_WORKING)
        finding, number, removing = self._finding, self._number, bool(self._removed)
        self._jobs.start(
            "rank",
            lambda: choices(entry, number, _rank(entry, finding), removing=removing),
            self._list,
        )
        self.refresh_bindings()

    def _list(self, found: list[Choice]) -> None:
        self._choices = found
        self._view("choices").show(self._rows)
        self._fit()
        self._look_at(0)

    def _rows(self, _: int) -> list[Line]:
        number = self._entry.captured_number(self._number)
        return [choice_row(choice, number, self._key_for(choice)) for choice in self._choices]

    def _key_for(self, choice: Choice) -> str:
        has_key = choice in ("everything", "cut", "remove", "repair")
        return self.app.key_for(f"fixes.{choice}") if has_key else ""

    def _look_at(self, row: int) -> None:
        entry, finding = self._entry, self._finding
        near = finding.request if finding else self._number
        self._describe(_WORKING)
        job = partial(work_out, self._choices[row], entry, self._number, near, self._removed)
        self._jobs.start("details", job, self._describe)

    def _describe(self, details: Details, keep_place: bool = False) -> None:
        self._details = details
        layout = partial(details.lines, self._language, carets=self.app.no_color)
        self._view("details").show(layout, keep_place=keep_place)

    def on_resize(self) -> None:
        self._fit()
        self.on_show()

    def _fit(self) -> None:
        """Above the details, the list takes the rows that it needs, up to its share."""
        is_wide = self.size.width >= _SIDE_BY_SIDE_FROM
        self.set_class(is_wide, "-wide")
        rows = min(len(self._choices), int(self.size.height * _LIST_SHARE))
        self._view("choices").styles.height = "1fr" if is_wide else max(rows, _FEWEST_ROWS)

    def on_show(self) -> None:
        if self._is_stale:
            self._reload()

    def on_focus(self) -> None:
        # By now a later key may have moved on to another tab.
        if self.screen.focused is self:
            self.screen.set_focus(self._view("choices"))

    def on_line_view_moved(self, event: LineView.Moved) -> None:
        event.stop()
        if event.view.id == "choices" and self._choices:
            self._look_at(event.view.cursor)

    # What the user does

    async def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        event.stop()
        choice = self._choices[self._view("choices").cursor] if self._choices else "applied"
        if isinstance(choice, RankedFix):
            if choice.helps:
                self._apply(choice.fix)
        elif choice in ("repair", "restore"):
            self.action_save()
        elif choice != "applied":
            await self.run_action(choice)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self._stack is None:
            return False
        if action == "move":
            return self._stack.can_move(1 if parameters == (1,) else -1)
        if action in ("reset", "copy_whatif"):
            return bool(self._entry.whatif.applied)
        return action != "cause" or len(self._findings) > 1

    def _apply(self, fix: Fix | None) -> None:
        entry = self._entry
        self._jobs.cancel("rank", "details")
        self._describe(_WORKING)
        self._jobs.start("apply", partial(entry.then, fix), self._applied)

    def _applied(self, result: WhatIf | str) -> None:
        assert self._stack
        if isinstance(result, str):
            self.app.say(result, "warning")
            self._reload(self._cause)
        else:
            self._stack.push(result)
            self._announce()

    def _announce(self) -> None:
        self._jobs.cancel("apply")
        whatif = self._entry.whatif
        self.post_message(
            self.Simulated(whatif.diagnosis if whatif.applied else None, whatif.label)
        )
        self._reload()

    def action_everything(self) -> None:
        self._apply(None)

    def action_move(self, steps: int) -> None:
        assert self._stack
        self._stack.move(steps)
        self._announce()

    def action_reset(self) -> None:
        assert self._stack
        self._stack.rewind()
        self._announce()

    def action_cause(self) -> None:
        self._reload((self._cause + 1) % len(self._findings))

    def action_side(self, name: str) -> None:
        self._view(name).focus()

    def action_language(self) -> None:
        self._language = next(each for each in LANGUAGES if each != self._language)
        self._describe(self._details, keep_place=True)

    def action_repair(self) -> None:
        if "repair" in self._choices:
            self._view("choices").move_to(self._choices.index("repair"))
        elif self._choices and self._entry.verdict(self._number).exchange.fidelity.redacted:
            self.app.say("A redacted capture cannot be repaired: open the original.")
        elif self._choices:
            self.app.say("This request passes as it is, so there is nothing to repair.")

    def action_cut(self) -> None:
        verdict = self._entry.verdict(self._number)

        def place(index: int | None) -> None:
            if index is not None:
                self._apply(cut(self._entry.captured_number(verdict.number), index))

        if cut_points(verdict):
            self.app.push_screen(CutDialog(verdict), place)
        else:
            self.app.say("This request has too few turns to cut.", "warning")

    def action_remove(self) -> None:
        def remove(answer: tuple[Fix, str] | None) -> None:
            if answer:
                fix, text = answer
                self._removals[fix] = text
                self._apply(fix)

        self.app.push_screen(TextDialog(self._entry.verdict(self._number).request), remove)

    async def action_copy_code(self) -> None:
        if repair := self._details.repair:
            await copy_json(self.app, repair.encoded())
        elif code := self._details.code(self._language):
            await self.app.copy(code)

    async def action_copy_whatif(self) -> None:
        exchange = self._entry.verdict(self._number).exchange
        await copy_json(self.app, next(masked_lines([exchange])))

    def action_save(self) -> None:
        whatif, repair = self._entry.whatif, self._details.repair

        def saved() -> None:
            self._saved += [] if repair else [whatif]

        offer_save(self.app, self._jobs, whatif, repair, self.inputs, saved)


def _rank(entry: StackEntry, finding: Finding | None) -> list[RankedFix]:
    """Those that help, and an untried cure. One that cannot be used shows only if none helps."""
    if finding is None:
        return []
    tried = takewhile(lambda _: not is_cancelled(), entry.ranker.tried(finding))
    ranking = entry.ranker.ranked(finding, tried)
    cure = ranking.untried_cure or (None if ranking.helpful else ranking.blocked_cure)
    return [*ranking.helpful, *filter(None, [cure])]
