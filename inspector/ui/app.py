"""The app: which screen is open, and what all of them use: keys, notices and the clipboard."""

import os
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from rich.text import Text
from textual import events
from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.notifications import SeverityLevel
from textual.screen import ModalScreen, Screen

from inspector.base.errors import InputError
from inspector.base.text import counted, safe, utf8, visible
from inspector.engine.engine import Options
from inspector.settings import Settings, settings_path
from inspector.ui import keys
from inspector.ui.background import UserChoices, in_background
from inspector.ui.dialogs import ConfirmDialog, HelpDialog
from inspector.ui.screens.capture import CaptureScreen
from inspector.ui.screens.picker import PickerScreen
from inspector.ui.screens.tabbed import TabbedScreen
from inspector.ui.theme import COLOURLESS, DARK, LIGHT, AsciiSymbols

T = TypeVar("T")


class InspectorApp(App[None], inherit_bindings=False):
    TITLE = "thinking-inspector"
    CSS = """
    Toast { width: auto; max-width: 90%; padding: 0 1; }
    ToastRack { margin-bottom: 1; }
    CommandPalette > Vertical { margin-top: 1; max-width: 100; }
    CommandList:nocolor > .option-list--option-highlighted { text-style: underline; }
    CommandPalette SearchIcon { display: none; }
    CommandPalette CommandList { scrollbar-size-vertical: 1; scrollbar-background: $background; }
    """
    BINDINGS = keys.APP

    def __init__(
        self,
        paths: Sequence[str] = (),
        settings: Settings | None = None,
        options: Options | None = None,
        format: str | None = None,
        error: str | None = None,
    ) -> None:
        settings = settings or Settings()
        self._symbols = [AsciiSymbols()] if settings.ascii else []
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.settings = settings
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        try:
            keys.check_keymap(settings.keys)
            if settings.theme and settings.theme not in self.available_themes:
                names = ", ".join(sorted(self.available_themes))
                raise InputError(f"theme: there is no {settings.theme!r}. Choose from {names}")
        except InputError as fault:
            raise InputError(f"{settings_path()}: {fault}") from None
        self.theme = COLOURLESS if self.no_color else settings.theme or DARK.name
        self._paths, self._format = paths, format
        self._choices = UserChoices(options or Options(), error)
        self.has_picker = not paths
        """Whether leaving a capture leads back to the picker."""
        self._next_key_clears = False

    def on_load(self) -> None:
        self.set_keymap(self.settings.keys)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*self._symbols, *super().get_line_filters()]

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which hold the capture."""
        self.panic(Text("\n".join(map(safe, traceback.format_exc().splitlines()))))

    # Screens

    def on_mount(self) -> None:
        if self._paths:
            self.push_screen(CaptureScreen(self._paths, self._format, self._choices))
        else:
            self.action_pick()

    def action_pick(self) -> None:
        self.push_screen(PickerScreen())

    def open_capture(self, path: str) -> None:
        """In place of the one that is open, and above the picker if that came first."""
        self.unless_unsaved(partial(self.call_next, self._replace_capture, path))

    async def _replace_capture(self, path: str) -> None:
        await self._close_captures()
        await self.push_screen(CaptureScreen([path], None, UserChoices(self._choices.options)))

    def leave_capture(self) -> None:
        close = partial(self.call_next, self._close_captures)
        self.unless_unsaved(close if self.has_picker else self.exit)

    async def _close_captures(self) -> None:
        while len(self.screen_stack) > 1 + self.has_picker:
            await self.pop_screen()

    async def action_quit(self) -> None:
        """Asked a second time, it quits whatever is unsaved."""
        if isinstance(self.screen, ConfirmDialog):
            self.exit()
        else:
            self.unless_unsaved(self.exit)

    def unless_unsaved(self, then: Callable[[], object]) -> None:
        """For anything that ends a what-if: asks first if that has fixes which were not saved."""
        if any(isinstance(s, CaptureScreen) and s.has_unsaved_fixes for s in self.screen_stack):
            question = (
                "The fixes that you applied are not saved. "
                f"{self.key_for('fixes.save')} in the Fixes tab saves them."
            )
            self.confirm(question, "discards them", then)
        else:
            then()

    def confirm(self, question: str, meaning: str, then: Callable[[], object]) -> None:
        """`meaning` says what agreeing does."""
        self.ask(ConfirmDialog(question, meaning), lambda _: self.call_next(then))

    def ask(self, screen: Screen[T | None], then: Callable[[T], object]) -> None:
        """`then` gets the screen's answer, unless the user cancels."""

        def take(answer: T | None) -> None:
            if answer is not None:
                then(answer)

        self.push_screen(screen, take)

    # Keys

    def keys_for(self, id: str) -> list[str]:
        """As the user has set them."""
        return keys.keys_of(id, self.settings.keys)

    def key_for(self, id: str) -> str:
        """The key to name in a hint."""
        return self.keys_for(id)[0]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "pick":
            return isinstance(self.screen, TabbedScreen)
        in_dialog = isinstance(self.screen, ModalScreen)
        return not (in_dialog and action in ("help", "command_palette"))

    def action_help(self) -> None:
        active = self.screen.active_bindings.values()
        self.push_screen(HelpDialog({each.binding.id for each in active}))

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        """What the keys that apply would do, apart from moving the cursor."""
        omitted = {"palette", *(each.id for each in keys.SECTIONS["Moving"])}
        active = {each.binding.id: each for each in screen.active_bindings.values()}
        for id, (node, binding, *_) in active.items():
            if id and id not in omitted:
                shown = ", ".join(self.keys_for(id))
                run = partial(self.run_action, binding.action, node)
                yield SystemCommand(binding.tooltip, shown, run)
        yield SystemCommand("Change the theme", "until you quit", self.action_change_theme)

    # Telling the user

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        """The answer to a key. It covers content, so the next key takes it away."""
        self.announce(text, severity)
        self._next_key_clears = True

    def announce(self, text: str, severity: SeverityLevel = "information") -> None:
        """News that may come in the middle of typing, and so stays for its time."""
        # Queued, as notifications are, so that one still on its way is cleared too.
        self.call_later(self.clear_notifications)
        self.notify(text, severity=severity, markup=False, timeout=4 + len(text) / 30)
        self._next_key_clears = False

    async def on_event(self, event: events.Event) -> None:
        if self._next_key_clears and isinstance(event, events.Key) and not event.is_forwarded:
            self._next_key_clears = False
            self.clear_notifications()
        await super().on_event(event)

    async def copy(self, text: str) -> None:
        """By both routes, since the terminal's works over SSH and the system's in any terminal."""
        # What is pasted into a shell must not be able to end the paste and go on as keys.
        lines = (map(visible, line.split("\t")) for line in text.splitlines())
        text = "\n".join(map("\t".join, lines))
        self.copy_to_clipboard(text)
        size = counted(len(utf8(text)), "byte")
        if await in_background(partial(_copy_natively, text)):
            self.say(f"Copied {size}.")
        else:
            self.say(f"Sent {size} to the terminal. If it does not paste, hold shift and drag.")


def _copy_natively(text: str) -> bool:
    import pyperclip

    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError):
        return False
    return True
