"""The help page, the choice of a model, and where to write a report."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from inspector.base.files import check_output
from inspector.base.text import safe
from inspector.engine.engine import Options
from inspector.findings.diagnosis import Diagnosis
from inspector.protocol.models import Model
from inspector.render.lines import Line, Span, spaced, wrap_all
from inspector.render.verdicts import GLYPHS, MEANINGS
from inspector.report.write import ReportOptions, format_of, write_report
from inspector.settings import settings_path
from inspector.ui import keys
from inspector.ui.base import BaseApp, in_background, reason
from inspector.ui.widgets.dialogs import Dialog, Entry, Menu, SaveDialog
from inspector.ui.widgets.line_view import LineView

_KEYS = 18
_IDS_FROM = 96
_MARKS = (
    (Span("≠", "bad"), "the recorded answer contradicts the prediction"),
    (Span("@", "muted"), "a byte offset, in the margin of the Diff and Raw tabs"),
    (Span("≈", "muted"), "an estimate"),
)


class _Text(LineView):
    IS_PROSE = True


class HelpScreen(Dialog[None]):
    DEFAULT_CSS = """
    HelpScreen > Vertical { height: 100%; max-height: 100%; width: 100%; max-width: 104; }
    HelpScreen LineView { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [replace(keys.binding("help"), action="back")]

    def __init__(self, active: Set[str]) -> None:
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
        for title, bindings in keys.sections().items():
            applies = any(binding.id in self._active for binding in bindings)
            rows = [self._row(binding, width) for binding in bindings]
            (here if applies else elsewhere).append([[Span(title, "title")], *rows])
        settings = [[Span("Settings", "title")], [Span(f"  {safe(str(settings_path()))}")]]
        sections = [*here[:1], _symbols(), *here[1:], *elsewhere, settings]
        return wrap_all(spaced(sections), width, hanging=_KEYS)

    def _row(self, binding: Binding, width: int) -> Line:
        shown = " ".join(keys.keys_of(binding, self.app.settings.keys))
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
        Binding("down", "step('down')", show=False),
        Binding("up", "step('up')", show=False),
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


_CONTENT = {
    True: "It quotes short excerpts around each change, credentials masked.",
    False: "It quotes nothing from the capture.",
}


class _ReportDialog(SaveDialog):
    BINDINGS: ClassVar[list[BindingType]] = keys.REPORT

    def __init__(self, inputs: Sequence[str]) -> None:
        def check(path: Path) -> None:
            format_of(path)
            check_output(path, inputs=inputs, force=True)

        super().__init__("Write a report, as .md or .html", "thinking-report.md", check)
        self.hints += f" · {self.app.key_for('report.content')} with or without content"
        self.content = True

    def on_mount(self) -> None:
        self.remark.update(_CONTENT[self.content])

    def action_content(self) -> None:
        self.content = not self.content
        self.remark.update(_CONTENT[self.content])


def offer_report(app: BaseApp, diagnosis: Diagnosis, inputs: Sequence[str]) -> None:
    dialog = _ReportDialog(inputs)

    async def write(path: Path, force: bool) -> None:
        app.announce("Writing the report, which tries the fixes…")
        choices = ReportOptions(content=dialog.content)
        try:
            await in_background(
                partial(write_report, diagnosis, path, choices, inputs=inputs, force=force)
            )
        except Exception as error:
            app.announce(reason(error), "error")
        else:
            app.announce(f"Wrote {safe(str(path.absolute()))}")

    def start(answer: tuple[Path, bool] | None) -> None:
        if answer:
            app.run_worker(write(*answer))

    app.push_screen(dialog, start)
