"""Asks for the name of a file to write, and never replaces one unasked."""

from collections.abc import Callable
from pathlib import Path

from textual.app import ComposeResult
from textual.widgets import Input, Label

from inspector.base.errors import InputError
from inspector.base.text import safe
from inspector.ui.widgets.dialog import Dialog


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
