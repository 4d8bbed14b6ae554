"""What every fix consists of."""

from collections.abc import Callable

from msgspec import Struct

from inspector.fixes.rewrite import Rewrite


class Snippets(Struct, frozen=True):
    """The change to make in client code. Never holds captured text."""

    python: str
    typescript: str


class Fix(Struct, frozen=True, eq=False, kw_only=True):
    name: str
    title: str
    summary: str
    apply: Callable[[Rewrite], None]
    snippets: Snippets
    causes: tuple[str, ...] = ()
    """The causes that it is offered for."""
    nothing_to_do: str
    """Why it does not apply, where it finds nothing to change."""
    caution: str = ""
    """What it costs, whatever the session."""
    repeats: bool = False
    """Its own changes can bring more work to light, so it runs until there is none."""
    followed_by: "Fix | None" = None
    """A second pass, which is judged as part of this fix."""
