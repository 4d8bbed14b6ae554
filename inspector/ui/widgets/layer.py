"""What every screen is: one of a stack."""

from typing import TypeVar

from textual import getters
from textual.await_complete import AwaitComplete
from textual.screen import Screen
from textual.widget import Widget

from inspector.ui.shell import Shell

T = TypeVar("T")


class Layer(Screen[T], inherit_bindings=False):
    app = getters.app(Shell)

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Textual closes whichever screen is on top, so a repeated key would close two."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    async def ask(self, prompt: Widget) -> None:
        """A repeated key opens no second prompt."""
        if not self.query(type(prompt)):
            await self.mount(prompt)
