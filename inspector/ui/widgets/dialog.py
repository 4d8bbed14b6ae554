"""A framed question above the screen."""

from typing import ClassVar, TypeVar

from textual import events
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from inspector.ui import keys
from inspector.ui.widgets.layer import Layer

T = TypeVar("T")


class Dialog(ModalScreen[T | None], Layer[T | None]):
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
    BINDINGS: ClassVar[list[BindingType]] = keys.LEAVING

    def frame(self, title: str, hints: str = "") -> Vertical:
        frame = Vertical()
        leaving = f"{self.app.key_for('back')} {'cancels' if hints else 'closes'}"
        frame.border_title = title
        frame.border_subtitle = f"{hints} · {leaving}" if hints else leaving
        return frame

    def on_click(self, event: events.Click) -> None:
        if self.get_widget_at(*event.screen_offset)[0] is self:
            self.action_back()

    def action_back(self) -> None:
        self.dismiss(None)

    action_close = action_back
