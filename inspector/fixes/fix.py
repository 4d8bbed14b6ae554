"""What a fix is: a step from the client's request to the request to send.

    (what this conversation last sent to the API, the client's new request) → the request to send

A `Draft` holds both inputs, and the step changes it into the output. A what-if folds the step over
a capture, a repair takes it once, and the guard takes it on live traffic.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from inspector.findings.causes import causes
from inspector.findings.edits import Edit
from inspector.findings.finding import Finding
from inspector.findings.steps import Step
from inspector.fixes.draft import Draft, own_edits
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature

StepFunction = Callable[[Draft], None]


class Hindsight(Struct, frozen=True):
    """A step that can be made only after looking at the whole conversation."""

    plan: Callable[[Sequence[Step]], StepFunction]


class Snippets(Struct, frozen=True):
    """The change to make in client code. It never holds captured text."""

    python: str
    typescript: str


class Fix(Struct, frozen=True, eq=False, kw_only=True):
    name: str
    title: str
    summary: str
    step: StepFunction | Hindsight | None
    """None for a fix that is only advice."""
    snippets: Snippets
    nothing_to_do: str
    """Why it does not apply, where it finds nothing to change."""
    caution: str = ""
    """A cost that the measure of effects cannot see, such as one more request."""
    restores: bool = False
    """It sends what was sent before, which is the cure for an accident."""
    needs_a_summary: bool = False
    """A model would have to write one, so a what-if puts a stand-in there."""
    relies_on: Feature | None = None
    """Where the model or the platform lacks this, the fix is not advised untried."""
    is_special_case: bool = False
    """It fits few edits of its cause, so it is advised only where it was seen to work."""
    everywhere: bool = False
    """It also changes conversations in which nothing is wrong."""
    is_an_edit: bool = False
    """It makes an edit that the user spelled out, so what it removes is no effect to report."""
    only_for: Cause | None = None
    """It was narrowed to the edits of one cause."""

    @property
    def is_live(self) -> bool:
        """Whether the guard can run it. The other fixes are only simulated."""
        return callable(self.step) and not self.needs_a_summary

    @property
    def argument(self) -> str:
        """What to type after `--apply`."""
        return f"{self.name}:{self.only_for}" if self.only_for else self.name

    @property
    def live_step(self) -> StepFunction:
        """Only for a fix that `is_live`."""
        assert callable(self.step)
        return self.step

    def step_for(self, steps: Sequence[Step]) -> StepFunction | None:
        return self.step.plan(steps) if isinstance(self.step, Hindsight) else self.step

    def is_for(self, found: Finding | Edit) -> bool:
        """Whether the table of causes names it as a cure."""
        return self.name in causes()[found.cause].fixes

    def edits_in(self, step: Step) -> list[Edit]:
        return [edit for edit in own_edits(step) if self.is_for(edit)]
