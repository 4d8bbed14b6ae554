"""Asks where to write a report, and writes it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input, Label

from inspector.base.errors import InputError
from inspector.base.files import check_output
from inspector.base.text import safe
from inspector.findings.diagnosis import Diagnosis
from inspector.report.write import format_of, write_report
from inspector.ui import keys
from inspector.ui.background import in_background
from inspector.ui.widgets.dialog import Dialog

_CONTENT = {
    True: "It quotes short excerpts around each change, credentials masked.",
    False: "It quotes nothing from the capture.",
}


class ReportDialog(Dialog[None]):
    DEFAULT_CSS = "ReportDialog > Vertical { max-width: 76; }"
    BINDINGS: ClassVar[list[BindingType]] = keys.REPORT

    def __init__(self, diagnosis: Diagnosis, inputs: Sequence[str]) -> None:
        super().__init__()
        self._diagnosis, self._inputs = diagnosis, inputs
        self._content = True
        self._warned_of: Path | None = None
        self._remark = Label(_CONTENT[True], markup=False)

    def compose(self) -> ComposeResult:
        hints = f"enter writes · {self.app.key_for('report.content')} with or without content"
        with self.frame("Write a report", hints):
            yield Label("Name it .md for a ticket, or .html for one self-contained page.")
            yield Input("thinking-report.md", compact=True)
            yield self._remark

    def action_content(self) -> None:
        self._content = not self._content
        self._remark.update(_CONTENT[self._content])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            path = Path(event.value.strip()).expanduser()
            format_of(path)
            check_output(path, inputs=self._inputs, force=True)
            exists = path.is_file()
        except (InputError, OSError, RuntimeError, ValueError) as error:
            self._remark.update(safe(str(error)))
            return
        if exists and path != self._warned_of:
            self._warned_of = path
            self._remark.update("That file exists. Press enter again to replace it.")
        else:
            self._write(path, replace=exists)

    @work
    async def _write(self, path: Path, *, replace: bool) -> None:
        name, app = self.query_one(Input), self.app
        name.disabled = True
        self._remark.update("Trying each fix on the whole capture…")
        write = partial(write_report, content=self._content, inputs=self._inputs, force=replace)
        try:
            await in_background(partial(write, self._diagnosis, path))
        except InputError as error:
            self._remark.update(safe(str(error)))
            name.disabled = False
            name.focus()
        else:
            app.say(f"Wrote {safe(str(path.absolute()))}")
            self.dismiss(None)
