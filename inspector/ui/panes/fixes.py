"""Lists the fixes for a finding, previews the one under the cursor, and stacks those chosen."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.message import Message
from textual.widget import Widget
from textual.worker import get_current_worker

from inspector.base.files import check_output
from inspector.base.json import loads
from inspector.base.text import safe
from inspector.capture.native_writer import masked_lines
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.library import FixOrAuto
from inspector.fixes.library.cuts import cut, cut_points
from inspector.fixes.whatif import WhatIf
from inspector.insights.frameworks import Language
from inspector.render.findings import finding_heading
from inspector.render.fixes import LANGUAGES, standing_line
from inspector.render.lines import Line, Span
from inspector.ui import keys
from inspector.ui.background import reason
from inspector.ui.dialogs import SaveDialog
from inspector.ui.panes.fix_choices import Choice, CutDialog, Details, Offer, StackEntry, TextDialog
from inspector.ui.widgets import LineView

if TYPE_CHECKING:
    from inspector.ui.app import InspectorApp

T = TypeVar("T")

_TITLE_WIDTH = 33
_SIDE_BY_SIDE_FROM = 150
_LIST_SHARE = 0.4
_FEWEST_ROWS = 2
_WORKING = Details.note("Replaying the session…")


class _Jobs:
    """One at a time, since they share caches. A new job cancels the last of its kind."""

    def __init__(self, owner: Widget) -> None:
        self._owner = owner
        self._turn = Lock()

    def start(self, kind: str, work: Callable[[], T], done: Callable[[T], None]) -> None:
        job = partial(self._run, work, done)
        self._owner.run_worker(
            job, kind, kind, description=kind, exit_on_error=False, exclusive=True, thread=True
        )

    def cancel(self, *kinds: str) -> None:
        for kind in kinds:
            self._owner.workers.cancel_group(self._owner, kind)

    def _run(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        worker = get_current_worker()
        with self._turn:
            if worker.is_cancelled:
                return
            try:
                result = work()
            except Exception as error:
                self._owner.notify(reason(error), severity="warning", markup=False)
                raise
        if not worker.is_cancelled:
            # It can also be cancelled while the call waits for the event loop.
            self._owner.app.call_from_thread(lambda: None if worker.is_cancelled else done(result))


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
    BINDINGS = keys.FIXES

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
        self._jobs = _Jobs(self)
        self._stack: list[StackEntry] = []
        self._at = 0
        """The entry that is shown. Those after it were undone."""
        self._number = 0
        self._is_stale = False
        self._findings: list[Finding] = []
        self._cause = 0
        self._choices: list[Choice] = []
        self._details = _WORKING
        self._language: Language = "python"

    def compose(self) -> ComposeResult:
        yield _HeadingRow(id="heading")
        with Container(id="body"):
            yield _ChoiceList(id="choices")
            yield LineView(id="details")

    def show(self, diagnosis: Diagnosis, number: int) -> None:
        """`diagnosis` is of the capture, and another one ends the what-if.

        `number` counts the requests of the what-if while there is one, since a fix may add some.
        """
        if not self._stack or self._entry.whatif.original is not diagnosis:
            if self._at:
                self.post_message(self.Simulated(None, ""))
            self._jobs.cancel("apply")
            self._stack, self._at, self._number = [StackEntry(WhatIf.of(diagnosis))], 0, 0
        if number != self._number:
            self._number = number
            self._reload()

    # What is shown

    @property
    def _entry(self) -> StackEntry:
        return self._stack[self._at]

    @property
    def is_unsaved(self) -> bool:
        return bool(self._at) and not self._entry.is_saved

    def _view(self, name: str) -> LineView:
        return self.query_one(f"#{name}", LineView)

    def _reload(self, cause: int = 0) -> None:
        """Nothing is simulated for a tab that nobody is looking at."""
        self._jobs.cancel("rank", "details")
        self._is_stale = not (self.is_mounted and self.size.width and self._stack)
        if self._is_stale:
            return
        self._findings, self._cause = self._entry.findings_near(self._number), cause
        heading = self._heading()
        self._view("heading").show(lambda _: [heading])
        self._choices = []
        self._view("choices").show(lambda _: [[Span("Trying each fix…", "muted")]])
        self._describe(_WORKING)
        offer = Offer(self._entry, self._number, self._findings[cause] if self._findings else None)
        self._jobs.start("rank", lambda: list(offer), self._list)
        self.refresh_bindings()

    def _heading(self) -> Line:
        line = [Span("SIMULATED ", "warning")] if self._at else []
        if not self._findings:
            return [*line, *standing_line(self._entry.whatif)]
        if len(self._findings) > 1:
            line.append(Span(f"{self._cause + 1}/{len(self._findings)} ", "muted"))
        return [*line, *finding_heading(self._findings[self._cause])]

    def _list(self, choices: list[Choice]) -> None:
        self._choices = choices
        self._view("choices").show(lambda _: list(map(self._row, choices)))
        self._fit()
        self._look_at(0)

    def _row(self, choice: Choice) -> Line:
        key = [Span(self.app.key_for(choice.key), "path")] if choice.key else []
        return [Span(f"{choice.title:<{_TITLE_WIDTH}} "), *choice.remark, *key]

    def _look_at(self, row: int) -> None:
        self._describe(_WORKING)
        self._jobs.start("details", self._choices[row].details, self._describe)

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
        if not self._choices:
            return
        choice = self._choices[self._view("choices").cursor]
        if choice.fix:
            self._apply(choice.fix)
        elif choice.action:
            await self.run_action(choice.action)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not self._stack:
            return False
        if action == "move":
            return 0 <= self._at + (1 if parameters == (1,) else -1) < len(self._stack)
        if action in ("reset", "copy_whatif"):
            return bool(self._at)
        return action != "cause" or len(self._findings) > 1

    def _apply(self, fix: FixOrAuto, *removed: str) -> None:
        """`removed` is the text that the fix removes, if it is that one."""
        entry = self._entry

        def push(result: WhatIf | str) -> None:
            if isinstance(result, str):
                self.app.say(result, "warning")
                self._reload(self._cause)
            else:
                self._stack[self._at + 1 :] = [StackEntry(result, (*entry.removed, *removed))]
                self.action_move(1)

        self._jobs.cancel("rank", "details")
        self._describe(_WORKING)
        self._jobs.start("apply", partial(entry.then, fix), push)

    def action_everything(self) -> None:
        self._apply("auto")

    def action_move(self, steps: int) -> None:
        """Back to undo, forward to redo."""
        self._jobs.cancel("apply")
        self._at = max(0, min(self._at + steps, len(self._stack) - 1))
        whatif = self._entry.whatif
        self.post_message(self.Simulated(whatif.diagnosis if self._at else None, whatif.label))
        self._reload()

    def action_reset(self) -> None:
        self.action_move(-self._at)

    def action_cause(self) -> None:
        self._reload((self._cause + 1) % len(self._findings))

    def action_side(self, name: str) -> None:
        self._view(name).focus()

    def action_language(self) -> None:
        self._language = next(each for each in LANGUAGES if each != self._language)
        self._describe(self._details, keep_place=True)

    def action_repair(self) -> None:
        bindings = [choice.key for choice in self._choices]
        if "fixes.repair" in bindings:
            self._view("choices").move_to(bindings.index("fixes.repair"))
        elif self._choices and self._entry.verdict(self._number).exchange.fidelity.redacted:
            self.app.say("A redacted capture cannot be repaired: open the original.")
        elif self._choices:
            self.app.say("This request passes as it is, so there is nothing to repair.")

    def action_cut(self) -> None:
        verdict, number = (
            self._entry.verdict(self._number),
            self._entry.captured_number(self._number),
        )
        if cut_points(verdict):
            self.app.ask(CutDialog(verdict), lambda index: self._apply(cut(number, index)))
        else:
            self.app.say("This request has too few turns to cut.", "warning")

    def action_remove(self) -> None:
        dialog = TextDialog(self._entry.verdict(self._number).request)
        self.app.ask(dialog, lambda answer: self._apply(*answer))

    async def action_copy_code(self) -> None:
        if repair := self._details.repair:
            await self._copy_json(repair.encoded())
        elif code := self._details.code(self._language):
            await self.app.copy(code)

    async def action_copy_whatif(self) -> None:
        exchange = self._entry.verdict(self._number).exchange
        await self._copy_json(next(masked_lines([exchange])))

    async def _copy_json(self, data: bytes) -> None:
        """In ASCII, since copying spells invisible characters out, and that would be an edit."""
        await self.app.copy(json.dumps(loads(data)))

    def action_save(self) -> None:
        """The repair if one is shown, else the what-if. No file of the capture is written."""
        entry, repair = self._entry, self._details.repair
        if repair:
            title = "Save the repaired body"
            name = f"request-{repair.captured.number}-repaired.json"
        elif self._at:
            title, name = "Save the what-if", "what-if.jsonl"
        else:
            self.app.say("Apply a fix first, or choose a repair.", "warning")
            return
        files = {each.exchange.place.file for each in entry.whatif.original.verdicts}
        inputs = [*self.inputs, *files]

        def saved(path: Path) -> None:
            entry.is_saved |= not repair
            self.app.announce(f"Saved {safe(str(path.absolute()))}")

        def save(answer: tuple[Path, bool]) -> None:
            path, force = answer
            job = partial((repair or entry.whatif).save, path, inputs=inputs, force=force)
            self._jobs.start("save", job, lambda _: saved(path))

        check = partial(check_output, inputs=inputs, force=True)
        self.app.ask(SaveDialog(title, name, check), save)
