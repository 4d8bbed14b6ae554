"""The status line, the summary, the tabs and the footer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events, getters
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.strip import Strip
from textual.widget import Widget

from inspector.render.lines import Line, Span, cells, cropped, indented, plain_text, wrap
from inspector.ui import keys
from inspector.ui.base import BaseApp
from inspector.ui.theme import styles_of


class Item(NamedTuple):
    line: Line
    action: str = ""
    """Run on the screen when the item is clicked."""

    @property
    def width(self) -> int:
        return cells(plain_text(self.line))


class Bar(Widget):
    DEFAULT_CSS = "Bar { height: 1; } Bar.panel { background: $panel; }"
    ALLOW_SELECT = False

    def __init__(
        self,
        items: Callable[[int], Sequence[Item]],
        *,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        """`items` is asked, with the width, each time that the bar is refreshed."""
        super().__init__(id=id, classes=classes)
        self._items = items

    @property
    def line(self) -> Line:
        width = self.size.width
        return cropped([span for item in self._items(width) for span in item.line], width, pad=True)

    def render_line(self, y: int) -> Strip:
        return Strip(styles_of(self.app).segments(self.line, self.visual_style.rich_style))

    async def on_click(self, event: events.Click) -> None:
        edge = 0
        for item in self._items(self.size.width):
            edge += item.width
            if event.x < edge:
                if item.action:
                    await self.app.run_action(item.action, self.screen)
                return


class WrappedText(Widget):
    """A line of prose, wrapped. Its owner sets its height."""

    DEFAULT_CSS = "WrappedText { height: 0; }"
    ALLOW_SELECT = False

    def __init__(self, line: Callable[[], Line], *, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self._line = line

    def rows(self, width: int) -> list[Line]:
        line = self._line()
        return indented(wrap(line, width - 2), 1) if line else []

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        rows = self.rows(width)
        # The last row takes the rest, so that it ends in an ellipsis if there is more.
        shown = [span for row in rows[y : None if y == height - 1 else y + 1] for span in row]
        line = cropped(shown, width, pad=True)
        return Strip(styles_of(self.app).segments(line, self.visual_style.rich_style))


class KeyBar(Bar):
    """The keys that apply, those of the focused pane first, for as long as there is room."""

    DEFAULT_CSS = "KeyBar { dock: bottom; }"

    app = getters.app(BaseApp)

    def __init__(self, leaving: Callable[[], str] = lambda: "back") -> None:
        """`leaving` says what the key that closes would do now."""
        super().__init__(self._keys, classes="panel")
        self._leaving = leaving

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def _keys(self, width: int) -> list[Item]:
        always = [self._key("help", "help"), self._key("close", self._leaving())]
        room = width - sum(item.width for item in always)
        active = {each.binding.id: each.node for each in self.screen.active_bindings.values()}
        # In the order of their definition, which setting a key does not keep.
        defined = (b for node in dict.fromkeys(active.values()) for b in keys.listed(node.BINDINGS))
        items = []
        for binding in (each for each in defined if each.show and each.id in active):
            item = self._key(binding.id or "", binding.description)
            if item.width > room:
                break
            items.append(item)
            room -= item.width
        return [*items, Item([Span(" " * room)]), *always]

    def _key(self, id: str, label: str) -> Item:
        key = self.app.settings.keys.get(id, keys.binding(id).key).split(",")[0]
        line = [Span(f" {self.app.key_for(id)}", "path"), Span(f" {label} ")]
        return Item(line, f"app.simulate_key({key!r})")


def rule(items: Sequence[Item], caption: str, width: int, *, focused: bool) -> list[Item]:
    """A line across the screen, heavy where its pane has the focus."""
    stroke = Span("━", "path") if focused else Span("─", "muted")
    room = width - sum(item.width for item in items) - 1
    end = cropped([Span(f" {caption} ", "muted")], room - 2) if caption and room > 8 else []
    fill = room - cells(plain_text(end)) - 1
    return [Item([stroke]), *items, Item([Span(stroke.text * fill, stroke.role), *end, stroke])]


class Tabs(Vertical):
    """A pane's id is its name. A click on a name runs the screen's `tab` action."""

    DEFAULT_CSS = "Tabs > .pane { height: 1fr; }"

    def __init__(self, names: Sequence[str], first: Widget) -> None:
        """The other panes are handed to `show` when they are first needed."""
        super().__init__()
        self.names = names
        self.pane = first.add_class("pane")
        self.panes = {first.id: first}
        self.bar = Bar(self._items)

    def compose(self) -> ComposeResult:
        yield self.bar
        yield self.pane

    async def show(self, pane: Widget) -> None:
        if pane.id not in self.panes:
            self.panes[pane.id] = pane.add_class("pane")
            await self.mount(pane)
        self.pane = pane
        for each in self.panes.values():
            each.display = each is pane
        self.bar.refresh()

    def neighbour(self, step: int) -> str:
        return self.names[(self.names.index(self.pane.id) + step) % len(self.names)]

    def _items(self, width: int) -> list[Item]:
        items = []
        for digit, name in enumerate(self.names, 1):
            line = [Span(f" {digit} ", "muted"), Span(f"{name.title()} ", "muted")]
            if name == self.pane.id:
                line = [
                    Span("[", "path"),
                    Span(f"{digit} {name.title()}", "title"),
                    Span("]", "path"),
                ]
            items.append(Item(line, f"tab('{name}')"))
        caption = getattr(self.pane, "caption", "")
        return rule(items, caption, width, focused=self.has_focus_within)
