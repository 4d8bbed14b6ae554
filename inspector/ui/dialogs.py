"""Ways to ask the user: a prompt, a menu, and the dialogs, with the help among them."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from inspector.base.errors import InputError
from inspector.base.files import check_output
from inspector.base.text import safe
from inspector.engine.engine import Options
from inspector.findings.diagnosis import Diagnosis
from inspector.protocol.models import Model
from inspector.render.lines import Line, Span, spaced, wrap_all
from inspector.render.verdicts import GLYPHS, MEANINGS
from inspector.settings import settings_path
from inspector.ui import keys
from inspector.ui.background import in_background, reason
from inspector.ui.theme import styles_of
from inspector.ui.widgets import AppScreen, LineView

if TYPE_CHECKING:
    from inspector.ui.app import InspectorApp

T = TypeVar("T")

_KEYS = 18
_IDS_FROM = 96
_MARKS = (
    (Span("≠", "bad"), "the recorded answer contradicts the prediction"),
    (Span("@", "muted"), "a byte offset, in the margin of the Diff and Raw tabs"),
    (Span("≈", "muted"), "an estimate"),
)
_CONTENT = {
    True: "It quotes short excerpts around each change, credentials masked.",
    False: "It quotes nothing from the capture.",
}


class _OneLineInput(Input):
    def _on_paste(self, event: events.Paste) -> None:
        """`Input` would keep only the first line of a pasted error."""
        event.text = " ".join(event.text.splitlines())


class Prompt(Horizontal):
    DEFAULT_CSS = """
    Prompt { dock: bottom; height: 1; background: $panel; }
    Prompt Label { color: $text-primary; padding: 0 1; }
    Prompt Input, Prompt Input:focus { width: 1fr; background: $panel; background-tint: 0%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,tab,shift+tab", "cancel", show=False)]

    def __init__(self, label: str, hint: str, answer: Callable[[str], object]) -> None:
        super().__init__()
        self._label, self._answer = label, answer
        self._line = _OneLineInput(placeholder=hint, compact=True)

    async def open_on(self, screen: Widget) -> None:
        """A repeated key opens no second prompt."""
        if not screen.query(Prompt):
            await screen.mount(self)

    def compose(self) -> ComposeResult:
        yield Label(self._label)
        yield self._line

    def on_mount(self) -> None:
        self._asked_from = self.screen.focused
        self.screen.set_focus(self._line)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_cancel()
        self.screen.call_next(self._answer, event.value.strip())

    def on_input_blurred(self) -> None:
        if self.app.app_focus and self.screen.focused is not self._line:
            self.remove()

    def action_cancel(self) -> None:
        self.screen.set_focus(self._asked_from)
        self.remove()


class Entry(NamedTuple):
    line: Line
    value: str | None = None
    """None for a row that cannot be chosen."""


class Menu(OptionList, inherit_bindings=False):
    DEFAULT_CSS = """
    Menu, Menu:focus {
        border: none; padding: 0 1; background: $background; background-tint: 0%;
        text-wrap: nowrap; text-overflow: ellipsis;
        scrollbar-size-vertical: 1; scrollbar-background: $background;
        & > .option-list--option-disabled { color: $foreground; text-style: none; }
        & > .option-list--option-highlighted {
            color: $foreground; background: $primary 25%; text-style: bold;
        }
        &:nocolor > .option-list--option-highlighted { text-style: bold underline; }
    }
    """
    BINDINGS = keys.moving_by(top="first", bottom="last", choose="select")

    def offer(self, entries: Sequence[Entry], start: str | None = None) -> None:
        """The cursor starts on the value `start`, or else on the first."""
        styles = styles_of(self.app).roles
        self.set_options(
            Option(
                Text.assemble(*((text, styles[role]) for text, role in line or [Span(" ")])),
                value,
                disabled=value is None,
            )
            for line, value in entries
        )
        rows = {each.value: row for row, each in enumerate(entries) if each.value is not None}
        self.highlighted = rows[start] if start in rows else min(rows.values(), default=None)

    @property
    def value(self) -> str | None:
        return self.highlighted_option.id if self.highlighted_option else None


class Dialog(ModalScreen[T | None], AppScreen[T]):
    """Answers with None when it is cancelled."""

    DEFAULT_CSS = """
    Dialog { align: center middle; }
    Dialog > Vertical {
        width: 90%; max-width: 110; height: auto; max-height: 90%;
        border: round $primary; background: $background; padding: 0 1;
    }
    Dialog Label { width: 100%; }
    Dialog Input { margin: 1 0; background: $panel; }
    Dialog LineView { height: 12; background: $background; }
    """

    def frame(self, title: str, hints: str = "") -> Vertical:
        frame = Vertical()
        leaving = f"{self.app.key_for('back')} {'cancels' if hints else 'closes'}"
        frame.border_title = title
        frame.border_subtitle = f"{hints} · {leaving}" if hints else leaving
        return frame

    def on_click(self, event: events.Click) -> None:
        if self.get_widget_at(*event.screen_offset)[0] is self:
            self.dismiss()


class ConfirmDialog(Dialog[bool]):
    DEFAULT_CSS = "ConfirmDialog > Vertical { max-width: 64; padding: 1 2; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,enter", "dismiss(True)"),
        Binding("n", "back"),
    ]

    def __init__(self, question: str, meaning: str) -> None:
        super().__init__()
        self._question, self._meaning = question, meaning

    def compose(self) -> ComposeResult:
        with self.frame("", f"y {self._meaning}"):
            yield Label(self._question, markup=False)


class SaveDialog(Dialog[tuple[Path, bool]]):
    """Answers with a path, and whether the user agreed to replace the file there."""

    DEFAULT_CSS = "SaveDialog > Vertical { max-width: 76; }"

    def __init__(self, title: str, name: str, check: Callable[[Path], object]) -> None:
        """`check` raises `InputError` for a path that must not be written even then."""
        super().__init__()
        self._title, self._suggestion, self._check = title, name, check
        self._warned_of: Path | None = None
        self.hints = "enter saves"
        self.remark = Label("The file will hold the conversation's content.", markup=False)

    def compose(self) -> ComposeResult:
        with self.frame(self._title, self.hints):
            yield Input(self._suggestion, compact=True)
            yield self.remark

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            path = Path(event.value.strip()).expanduser()
            self._check(path)
            exists = path.is_file()
        except (InputError, OSError, RuntimeError, ValueError) as error:
            self.remark.update(safe(str(error)))
            return
        if exists and path != self._warned_of:
            self._warned_of = path
            self.remark.update("That file exists. Press enter again to replace it.")
        elif event.value.strip():
            self.dismiss((path, exists))


class _Text(LineView):
    IS_PROSE = True


class HelpDialog(Dialog[None]):
    DEFAULT_CSS = """
    HelpDialog > Vertical { height: 100%; max-height: 100%; width: 100%; max-width: 104; }
    HelpDialog LineView { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [replace(keys.BY_ID["help"], action="back")]

    def __init__(self, active: Container[str | None]) -> None:
        """`active` holds the ids of the keys that applied when help was asked for."""
        super().__init__()
        self._active = active

    def compose(self) -> ComposeResult:
        with self.frame("Help"):
            yield _Text()

    def on_mount(self) -> None:
        self.query_one(LineView).show(self._lines)

    def _lines(self, width: int) -> list[Line]:
        here: list[list[Line]] = []
        elsewhere: list[list[Line]] = []
        for title, bindings in keys.SECTIONS.items():
            applies = any(binding.id in self._active for binding in bindings)
            rows = [self._row(binding, width) for binding in bindings]
            (here if applies else elsewhere).append([[Span(title, "title")], *rows])
        settings = [[Span("Settings", "title")], [Span(f"  {safe(str(settings_path()))}")]]
        sections = [*here[:1], _symbols(), *here[1:], *elsewhere, settings]
        return wrap_all(spaced(sections), width, hanging=_KEYS)

    def _row(self, binding: Binding, width: int) -> Line:
        shown = " ".join(self.app.keys_for(binding.id or ""))
        line = [Span(f"  {shown:{_KEYS - 1}} ", "path"), Span(binding.tooltip)]
        if width >= _IDS_FROM:
            room = width - sum(len(span.text) for span in line) - 1
            line.append(Span(f" {binding.id:>{max(room, 0)}}", "muted"))
        return line


def _symbols() -> list[Line]:
    def row(glyph: Span, meaning: str) -> Line:
        return [Span(f"  {glyph.text:{_KEYS}}", glyph.role), Span(meaning)]

    return [
        [Span("The thinking column", "title"), Span("  a cell for each block", "muted")],
        *(row(GLYPHS[state], meaning) for state, meaning in MEANINGS.items()),
        [],
        [Span("Other symbols", "title")],
        *(row(*mark) for mark in _MARKS),
    ]


class ModelDialog(Dialog[str]):
    """Answers with a model's id, or with nothing for the models as captured."""

    DEFAULT_CSS = """
    ModelDialog > Vertical { max-width: 70; }
    ModelDialog Input { margin-top: 0; }
    ModelDialog Menu { height: 16; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "step('down')"),
        Binding("up", "step('up')"),
    ]

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options

    def compose(self) -> ComposeResult:
        with self.frame("Judge as if every request went to", "enter chooses"):
            yield Input(placeholder="Type to filter", compact=True)
            yield Menu()

    def on_mount(self) -> None:
        self.query_one(Menu).can_focus = False
        self._offer("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._offer(event.value)

    def _offer(self, typed: str) -> None:
        models = self._options.catalog.listed()
        models.sort(key=lambda model: (not model.always_enforces, not model.checks_prefix))
        column = max(len(model.name) for model in models) + 2
        # Models are spelled with dots, dashes and spaces alike.
        wanted = re.sub(r"[. ]+", "-", typed.strip().lower())
        entries = [] if wanted else [Entry([Span("the model that it names")], "")]
        entries += (
            Entry([Span(each.name.ljust(column)), Span(_habit(each), "muted")], each.id)
            for each in models
            if wanted in each.id
        )
        nothing = [Entry([Span("No model in the table has that name.", "muted")])]
        self.query_one(Menu).offer(entries or nothing, self._options.model)

    async def action_step(self, way: str) -> None:
        await self.query_one(Menu).run_action(f"cursor_{way}")

    def on_input_submitted(self) -> None:
        self.query_one(Menu).action_select()

    def on_option_list_option_selected(self, event: Menu.OptionSelected) -> None:
        self.dismiss(event.option_id)


def _habit(model: Model) -> str:
    if model.always_enforces:
        return "enforces on every account"
    return "enforces on new accounts" if model.checks_prefix else "does not check"


class _ReportDialog(SaveDialog):
    BINDINGS = keys.REPORT

    def __init__(self, inputs: Sequence[str]) -> None:
        # Imported late: the first frame has no use for reports.
        from inspector.report.write import format_of

        def check(path: Path) -> None:
            format_of(path)
            check_output(path, inputs=inputs, force=True)

        super().__init__("Write a report, as .md or .html", "thinking-report.md", check)
        self.hints += f" · {self.app.key_for('report.content')} with or without content"
        self.content = True
        self.remark.update(_CONTENT[self.content])

    def action_content(self) -> None:
        self.content = not self.content
        self.remark.update(_CONTENT[self.content])


def offer_report(app: "InspectorApp", diagnosis: Diagnosis, inputs: Sequence[str]) -> None:
    from inspector.report.write import ReportOptions, write_report

    dialog = _ReportDialog(inputs)

    async def write(path: Path, force: bool) -> None:
        app.announce("Writing the report, which tries the fixes…")
        choices = ReportOptions(content=dialog.content)
        job = partial(write_report, diagnosis, path, choices, inputs=inputs, force=force)
        try:
            await in_background(job)
        except Exception as error:
            app.announce(reason(error), "error")
        else:
            app.announce(f"Wrote {safe(str(path.absolute()))}")

    app.ask(dialog, lambda answer: app.run_worker(write(*answer)))
