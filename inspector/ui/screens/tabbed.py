"""What the screens that show a capture share: tabs, the timeline, search and how it is judged."""

import re
from functools import partial
from typing import ClassVar, TypeVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widget import Widget

from inspector.base.text import preview
from inspector.render.lines import Span, cells, plain_text
from inspector.ui import keys
from inspector.ui.background import in_background
from inspector.ui.open_capture import OpenCapture
from inspector.ui.panes.timeline import Timeline, legend
from inspector.ui.widgets import (
    AppScreen,
    Bar,
    DrawnLines,
    Item,
    KeyBar,
    LazyLines,
    LineView,
    Tabs,
    WrappedText,
    rule,
)

T = TypeVar("T")

_PROGRESS_EVERY = 0.2
_ROWS_OF_BARS = 5
_RULE_MARGINS = 6
_TIMELINE_SHARE = 0.42
_LOW_SCREEN = 32
_ROWS_PER_SUMMARY_ROW = 6
_ROWS_BESIDE_FIXES = 3


class TabbedScreen(AppScreen[T]):
    BINDINGS: ClassVar[list[BindingType]] = keys.LEAVING

    def __init__(self, document: OpenCapture, tabs: Tabs) -> None:
        super().__init__()
        self.document, self.tabs = document, tabs
        self._has_matched = False
        """Whether the search has been run, so that it goes on past the selected request."""
        self.status = Bar(lambda width: [Item(document.status_line(width))], classes="panel")

    def make_pane(self, name: str) -> Widget:
        raise NotImplementedError

    def update_pane(self) -> None:
        """Gives the pane that is on show its content."""
        raise NotImplementedError

    def go_to(self, number: int) -> None:
        raise NotImplementedError

    async def show_content(self, number: int, pattern: re.Pattern[str]) -> None:
        """Of a request that holds a match."""
        self.go_to(number)

    def requests_named(self, text: str) -> list[int]:
        """Runs in another thread."""
        from inspector.insights.triage import find_requests

        shown = self.document.shown
        found = find_requests(shown.diagnosis, text, numbers=text[:1] == "#") if shown else []
        return [match.request for match in found]

    @property
    def selected(self) -> int:
        return 0

    def on_mount(self) -> None:
        self._progress = self.set_interval(_PROGRESS_EVERY, self._show_progress)

    def _show_progress(self) -> None:
        self.status.refresh()
        if self.document.complete:
            self._progress.stop()

    def update(self) -> None:
        """The document has changed."""
        self.update_pane()
        self.refresh_bars()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        document = self.document
        if action == "resume":
            return document.reader.paused and not document.complete
        return action in ("back", "close", "copy") or bool(document.shown)

    def refresh_bars(self) -> None:
        for bar in self.query(Bar):
            bar.refresh()

    def on_descendant_focus(self) -> None:
        self.refresh_bars()

    def on_pane_changed(self) -> None:
        self.tabs.bar.refresh()

    async def show_tab(self, name: str) -> None:
        focused = self.tabs.has_focus_within
        await self.tabs.show(self.tabs.panes.get(name) or self.make_pane(name))
        self.update_pane()
        if focused:
            self.set_focus(self.tabs.pane)

    async def action_tab(self, name: str) -> None:
        await self.show_tab(name)
        self.set_focus(self.tabs.pane)

    async def action_turn_tab(self, step: int) -> None:
        await self.show_tab(self.tabs.neighbour(step))

    def action_copy(self, path: bool = False) -> None:
        view = self.focused
        if isinstance(view, LineView) and isinstance(view.lines, LazyLines) and view.lines:
            if text := view.lines.path(view.cursor) if path else view.lines.value(view.cursor):
                self.run_worker(self.app.copy(text))
            else:
                self.app.say(f"This row has no {'path' if path else 'text'} to copy.")

    # The document

    def stop_reading(self) -> bool:
        """Whether there was any to stop."""
        if not self.document.reading or self.document.reader.progress == 1:
            return False
        self.document.reader.pause(True)
        self.app.say(f"Stopped. What was read is judged. {self.app.key_for('resume')} reads on.")
        self.update()
        return True

    def action_resume(self) -> None:
        self.document.reader.pause(False)
        self.update()

    def action_account(self) -> None:
        self._rejudge(account=_after(self.document.reader.choices.options.account, "old", "new"))

    def action_behavior(self) -> None:
        self._rejudge(
            behavior=_after(self.document.reader.choices.options.behavior, "error", "drop_block")
        )

    def action_model(self) -> None:
        from inspector.ui.dialogs import ModelDialog

        def choose(model: str | None) -> None:
            if model is not None:
                self._rejudge(model=model or None)

        self.app.push_screen(ModelDialog(self.document.reader.choices.options), choose)

    def _rejudge(self, **changes: object) -> None:
        def rejudge() -> None:
            self.document.rejudge(**changes)
            self.status.refresh()

        self.app.unless_unsaved(rejudge)

    def action_report(self) -> None:
        from inspector.ui.dialogs import offer_report

        if not self.document.complete:
            self.app.say("A report needs the whole capture, and part of it is unread.", "warning")
        elif (captured := self.document.captured) and captured.revision:
            self.document.reader.hurry()
            self.app.say("The newest requests are being summed up. Try again in a moment.")
        elif captured:
            offer_report(self.app, captured.diagnosis, self.document.paths)

    # Search

    async def action_search(self) -> None:
        from inspector.ui.dialogs import Prompt

        hint = "Text, a request id, a message id or a pasted error"
        await self.ask(Prompt("Search", hint, self._search))

    def action_match(self, step: int) -> None:
        if not self.document.sought:
            self.app.say(f"Search first, with {self.app.key_for('search')}.")
        elif isinstance(self.focused, LineView):
            self._find(self.focused, step)

    def end_search(self) -> bool:
        """Whether there was one."""
        sought, self.document.sought = self.document.sought, ""
        self.workers.cancel_group(self, "find")
        for view in self.query(LineView):
            view.highlight(None)
        return bool(sought)

    def _search(self, text: str) -> None:
        self.end_search()
        self.document.sought, self._has_matched = text, False
        if text:
            self.action_match(1)

    @work(group="find", exclusive=True)
    async def _find(self, view: LineView, step: int) -> None:
        """A tab is searched first while it has the focus, and then the whole capture."""
        text, lines = self.document.sought, view.lines
        pattern = re.compile(re.escape(text), re.IGNORECASE if text == text.lower() else 0)
        view.highlight(pattern)
        rows = lines if isinstance(lines, LazyLines) else DrawnLines(lines)

        async def in_view() -> bool:
            row = await in_background(partial(rows.find, pattern, view.cursor, step))
            if row is not None:
                view.show_match(row)
            return row is not None

        in_tab = self.tabs in view.ancestors
        if not (
            (in_tab and await in_view())
            or await self._find_request(text, step)
            or await self._find_content(pattern, step, from_next=self._has_matched)
            or (not in_tab and await in_view())
        ):
            self._offer_as_answer(text)
        self._has_matched = True

    async def _find_content(self, pattern: re.Pattern[str], step: int, *, from_next: bool) -> bool:
        if shown := self.document.shown:
            start = self.selected + step * from_next if self.selected else 1
            if number := await in_background(partial(shown.find, pattern, start, step)):
                await self.show_content(number, pattern)
                return True
        return False

    def _offer_as_answer(self, text: str) -> None:
        """A 400 that fits no request may be the answer that the capture lacks."""
        from inspector.protocol.answer import read_pasted

        document, number = self.document, self.selected
        if read_pasted(text).error.kind == "other":
            self.app.say(f"No match for: {preview(text, 40)}", "warning")
        elif (
            number
            and document.captured
            and not document.simulation
            and (document.complete and not document.captured.verdict(number).exchange.reply)
        ):
            question = (
                "No request here is known or predicted to get that error. "
                f"Was it the answer to request {number}?"
            )
            self.app.confirm(question, "says yes", partial(document.add_error, text, number))
        else:
            self.app.say("No request here is known or predicted to get that error.", "warning")

    async def _find_request(self, text: str, step: int) -> bool:
        numbers = (await in_background(partial(self.requests_named, text)))[::step]
        if numbers:
            number = next((n for n in numbers if (n - self.selected) * step > 0), numbers[0])
            among = f", one of {len(numbers):,} that fit" if len(numbers) > 1 else ""
            self.app.say(f"That is request {number}{among}.")
            self.go_to(number)
        return bool(numbers)


class SplitPage(TabbedScreen[None]):
    DEFAULT_CSS = """
    SplitPage.-zoom-tab .timeline, SplitPage.-empty .timeline { display: none; }
    SplitPage.-zoom-timeline Tabs { display: none; }
    """
    AUTO_FOCUS = "Timeline"

    def __init__(self, document: OpenCapture, tabs: Tabs) -> None:
        super().__init__(document, tabs)
        self.timeline = Timeline().add_class("timeline")
        self._rule = Bar(self._timeline_rule, classes="timeline")
        self._headings = Bar(lambda _: [Item(self.timeline.heading)], classes="timeline")
        self._summary = WrappedText(document.plain_line, classes="timeline")
        self._zoomed = False

    def compose(self) -> ComposeResult:
        yield self.status
        yield self._summary
        yield self._rule
        yield self._headings
        yield self.timeline
        yield self.tabs
        yield KeyBar(self.leaving)

    def leaving(self) -> str:
        """What the key that closes would do now."""
        raise NotImplementedError

    @property
    def selected(self) -> int:
        return self.timeline.number

    def go_to(self, number: int) -> None:
        self.timeline.select(number)

    def show_timeline(self, shown: bool) -> None:
        """Without it, the tab has the screen and the focus."""
        if shown == self.has_class("-empty"):
            self.set_class(not shown, "-empty")
            self.set_focus(self.timeline if shown else self.tabs.pane)

    def on_timeline_scrolled(self) -> None:
        self._rule.refresh()

    def on_timeline_changed(self) -> None:
        self.update_pane()
        self._fit()
        self._rule.refresh()
        self._headings.refresh()

    def update(self) -> None:
        super().update()
        self._summary.refresh()
        self._fit()

    async def show_tab(self, name: str) -> None:
        await super().show_tab(name)
        self._fit()

    def on_resize(self) -> None:
        self._fit()

    def on_descendant_focus(self) -> None:
        # A request that is being read must not be taken away by one that arrives.
        self.timeline.steered |= bool(self.selected) and self.tabs.has_focus_within
        self._fit()

    def _fit(self) -> None:
        """The timeline takes the rows that it needs, up to its share."""
        width, height = self.size
        in_tab, is_low = self.tabs.has_focus_within, height < _LOW_SCREEN
        # On a low screen, the tabs that are worked in need the rows more than the summary does.
        explains = not (self._zoomed or (is_low and self.tabs.pane.id != "why"))
        summary = min(len(self._summary.rows(width)), height // _ROWS_PER_SUMMARY_ROW) * explains
        self._summary.styles.height = summary
        room = height - _ROWS_OF_BARS - summary
        self.set_class(self._zoomed and in_tab, "-zoom-tab")
        self.set_class(self._zoomed and not in_tab, "-zoom-timeline")
        most = int(room * _TIMELINE_SHARE)
        if is_low and self.tabs.pane.id == "fixes":
            most = min(most, _ROWS_BESIDE_FIXES)
        share = max(1, min(len(self.timeline.lines), most))
        self.timeline.styles.height = "1fr" if self._zoomed else share

    def _timeline_rule(self, width: int) -> list[Item]:
        title = [Span(" 0 ", "muted"), Span("Timeline ", "title")]
        if simulation := self.document.simulation:
            title.append(Span(f"what if: {simulation.label[: width // 2]} ", "warning"))
        caption = self.timeline.caption
        room = width - cells(plain_text(title) + caption) - _RULE_MARGINS
        items = [
            Item(title, "timeline"),
            Item(legend(self.timeline.states_in_view, room), "app.help"),
        ]
        return rule(items, caption, width, focused=self.timeline.has_focus)

    def on_line_view_chosen(self, event: Timeline.Chosen) -> None:
        if event.view is self.timeline:
            self.action_switch_pane()

    async def action_tab(self, name: str) -> None:
        self.remove_class("-zoom-timeline")
        await super().action_tab(name)

    def action_timeline(self) -> None:
        self.remove_class("-zoom-tab")
        self.set_focus(self.timeline)

    def action_switch_pane(self) -> None:
        self.remove_class("-zoom-tab", "-zoom-timeline")
        self.set_focus(self.tabs.pane if self.timeline.has_focus else self.timeline)

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self._fit()
        self.refresh_bars()

    @property
    def is_at_rest(self) -> bool:
        """Whether there is no zoom to end and no tab to leave."""
        return not self._zoomed and (self.timeline.has_focus or self.has_class("-empty"))

    def step_back(self) -> bool:
        """Whether there was a step to take."""
        if self.is_at_rest:
            return False
        if self._zoomed:
            self.action_zoom()
        else:
            self.action_timeline()
        return True


def _after(current: str | None, *choices: str) -> str | None:
    """Each choice in turn, and then none."""
    cycle = (None, *choices, None)
    return cycle[cycle.index(current) + 1]
