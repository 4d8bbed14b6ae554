"""A line to type in, which covers the keys while it is open."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.suggester import Suggester
from textual.widgets import Input, Label


class _Line(Input):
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

    def __init__(
        self,
        label: str,
        hint: str,
        answer: Callable[[str], object],
        suggester: Suggester | None = None,
    ) -> None:
        super().__init__()
        self._label, self._answer = label, answer
        self._line = _Line(placeholder=hint, compact=True, suggester=suggester)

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
