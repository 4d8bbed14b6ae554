"""The main screen: takes in what is read, and shows the selected request in its tabs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from re import Pattern
from typing import TYPE_CHECKING, ClassVar, cast

from textual import work
from textual.binding import BindingType
from textual.message import Message
from textual.widget import Widget

from inspector.base.text import safe
from inspector.render.lines import wrap_all
from inspector.ui import keys
from inspector.ui.background import BackgroundReader, Growth, Snapshot, UserChoices, in_background
from inspector.ui.open_capture import OpenCapture
from inspector.ui.panes.details import DiffPane, RawPane, WhyPane
from inspector.ui.panes.selection import Pane, Selection
from inspector.ui.request_index import RequestIndex, Simulation
from inspector.ui.screens.overview import nothing_lines
from inspector.ui.screens.tabbed import SplitPage, TabbedScreen
from inspector.ui.widgets import DrawnLines, Tabs

_MOST_DIGITS = 12


if TYPE_CHECKING:
    from inspector.ui.panes.fixes import FixesPane
    from inspector.ui.panes.messages import MessagesPane


class CaptureScreen(SplitPage):
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.REQUESTS,
        *keys.CAPTURE,
        *keys.JUDGING,
        *keys.PANES,
    ]

    @dataclass
    class Delivered(Message):
        delivery: Snapshot | Growth

    @dataclass
    class Failed(Message):
        reason: str

    def __init__(self, paths: Sequence[str], format: str | None, choices: UserChoices) -> None:
        reader = BackgroundReader(
            paths,
            format,
            choices,
            lambda delivery: self.post_message(self.Delivered(delivery)),
            lambda reason: self.post_message(self.Failed(reason)),
        )
        super().__init__(OpenCapture(reader), Tabs(keys.TABS, WhyPane(id="why")))
        self._overview_is_home = False

    def on_mount(self) -> None:
        self.update_pane()
        # The first frame does not have to share the interpreter with the reader.
        self.call_after_refresh(self.document.reader.start)

    def on_unmount(self) -> None:
        self.document.reader.close()

    # What comes in

    def on_capture_screen_delivered(self, event: Delivered) -> None:
        self._take_in(event.delivery)

    def _take_in(self, delivery: Snapshot | Growth) -> None:
        if self.document.hold(delivery):
            self.status.refresh()
        elif isinstance(delivery, Snapshot):
            self._take_snapshot(delivery)
        else:
            news, moved = self.document.grow(delivery)
            self._announce_break(news)
            self.timeline.grow(rearrange=moved)
            self._update_pages()

    def _announce_break(self, news: str) -> None:
        if news:
            self.app.announce(f"{news} Press {self.app.key_for('next_break')} for breaks.", "error")

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        document = self.document
        had_requests, was_complete = bool(document.captured), document.complete
        if snapshot.warning and (document.rejudging or not was_complete):
            self.app.announce(snapshot.warning, "warning")
        self._announce_break(document.accept(snapshot))
        self._present()
        if document.captured and not had_requests:
            from inspector.ui.screens.picker import remember

            remember(document.paths)
        if document.captured and not was_complete:
            self._greet(document.captured)

    def _greet(self, captured: RequestIndex) -> None:
        """Several files open on the overview, unless the user is at work already."""
        if self.document.complete and (problems := captured.diagnosis.capture.problems):
            more = f"\nThe overview's notes list all {len(problems):,}." if problems[1:] else ""
            self.app.announce(f"Not read: {safe(str(problems[0]))}{more}", "warning")
        untouched = self.is_active and not (self.timeline.steered or self._overview_is_home)
        if len(captured.files) > 1 and untouched:
            self._overview_is_home = True
            self.action_overview()

    def on_capture_screen_failed(self, event: Failed) -> None:
        self.document.failure = event.reason
        self.app.announce(event.reason, "error")
        self._present()

    @work(exclusive=True, group="simulation")
    async def on_fixes_pane_simulated(self, event: "FixesPane.Simulated") -> None:
        document, captured = self.document, self.document.captured
        if event.diagnosis and captured:
            simulation = await in_background(
                partial(Simulation, captured, event.diagnosis, event.label)
            )
            if document.captured is captured:
                document.simulation = simulation
        else:
            document.simulation = None
            held, document.held = document.held, []
            self._present()
            for delivery in held:
                self._take_in(delivery)
        self._present()

    def _present(self) -> None:
        document = self.document
        if (shown := document.shown) is not None:
            self.timeline.present(shown, document.simulation)
        self.show_timeline(bool(shown) or document.reading)
        self._update_pages()

    def _update_pages(self) -> None:
        for screen in self.app.screen_stack:
            if isinstance(screen, TabbedScreen):
                screen.update()

    # What is shown

    def make_pane(self, name: str) -> Widget:
        """Imported late, so that the first frame does not wait for tabs that are not on it."""
        if name == "fixes":
            from inspector.ui.panes.fixes import FixesPane

            return FixesPane(id=name)
        from inspector.ui.panes.messages import MessagesPane

        panes = {"diff": DiffPane, "messages": MessagesPane, "raw": RawPane}
        return panes[name](id=name)

    def update_pane(self) -> None:
        pane, shown, captured = self.tabs.pane, self.document.shown, self.document.captured
        if not isinstance(pane, Pane):
            if shown and self.selected > len(shown.diagnosis.verdicts):
                self.document.reader.hurry()
            elif captured:
                fixes = cast("FixesPane", pane)
                fixes.inputs = list(self.document.paths)
                fixes.show(captured.diagnosis, self.selected)
        elif shown:
            revision = shown.touched_in.get(shown.verdict(self.selected).conversation, 0)
            pane.present(Selection(shown, self.selected, self.timeline.marked, revision))
        elif self.document.lone_error and captured is not None:
            from inspector.render.explain import pasted_lines

            lines = pasted_lines(self.document.lone_error, captured.options.catalog)
            pane.explain(lambda width: DrawnLines(wrap_all(lines, width)))
        else:
            pane.explain(partial(nothing_lines, shown, self._why_nothing()))

    def _why_nothing(self) -> str:
        document, key_for = self.document, self.app.key_for
        if document.reading:
            return f"Reading. Rows appear as they are read, and {key_for('back')} stops."
        if document.reader.paused and not document.complete:
            return f"Stopped before the first request. {key_for('resume')} reads on."
        return document.failure or (
            f"{key_for('open')} opens another capture. If this one grows, its requests show here."
        )

    # Moving about

    async def on_pane_jump(self, event: Pane.Jump) -> None:
        self.go_to(event.number)
        await self.show_tab(event.tab)

    async def action_ask_number(self) -> None:
        from inspector.ui.dialogs import Prompt

        count = len(self.document.shown or ())

        def go(text: str) -> None:
            digits = text.removeprefix("#").replace(",", "")
            if digits.isdecimal() and len(digits) < _MOST_DIGITS and 1 <= int(digits) <= count:
                self.go_to(int(digits))
            elif text:
                self.app.say(f"Give a number from 1 to {count:,}.", "warning")

        await self.ask(Prompt("Go to request", f"1 to {count:,}", go))

    async def show_content(self, number: int, pattern: Pattern[str]) -> None:
        self.go_to(number)
        await self.show_tab("messages")
        cast("MessagesPane", self.tabs.pane).show_last_match(pattern)

    def action_break(self, step: int) -> None:
        self.timeline.next_break(step)

    def action_request(self, step: int) -> None:
        self.timeline.action_step(step)

    async def action_diff_producer(self) -> None:
        was_shown = self.tabs.pane.id == "diff"
        await self.show_tab("diff")
        diff = cast("DiffPane", self.tabs.pane)
        diff.against_producer = not (was_shown and diff.against_producer)
        diff.start_over()

    def action_overview(self) -> None:
        from inspector.ui.screens.overview import OverviewScreen

        def go(number: int | None) -> None:
            if number:
                self.go_to(number)

        self.document.reader.hurry()
        self.app.push_screen(OverviewScreen(self.document, is_home=self._overview_is_home), go)

    @property
    def has_unsaved_fixes(self) -> bool:
        fixes = cast("FixesPane | None", self.tabs.panes.get("fixes"))
        return fixes is not None and fixes.is_unsaved

    def action_back(self) -> None:
        if not (self.end_search() or self.stop_reading() or self.step_back()):
            self.app.clear_notifications()

    def action_close(self) -> None:
        if not self.step_back():
            self.app.leave_capture()

    def leaving(self) -> str:
        goes_back = not self.is_at_rest or self._overview_is_home or self.app.has_picker
        return "back" if goes_back else "quit"

    def step_back(self) -> bool:
        if super().step_back():
            return True
        if self._overview_is_home:
            self.action_overview()
        return self._overview_is_home
