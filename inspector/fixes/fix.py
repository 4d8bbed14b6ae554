"""What a fix is, and one pass of it over some requests."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from inspector.engine.verdict import Verdict
from inspector.findings.causes import fix_names
from inspector.findings.edits import Edit
from inspector.findings.finding import Finding
from inspector.findings.steps import Step
from inspector.fixes.draft import Draft, lacks
from inspector.protocol.exchange import Exchange
from inspector.protocol.models import Feature
from inspector.protocol.pool import Pool


class Snippets(Struct, frozen=True):
    """The change to make in client code. Never holds captured text."""

    python: str
    typescript: str


class Fix(Struct, frozen=True, eq=False, kw_only=True):
    name: str
    title: str
    summary: str
    apply: Callable[["Rewrite"], None]
    """Goes through the drafts, and changes each as corrected code would have."""
    snippets: Snippets
    nothing_to_do: str
    """Why it does not apply, where it finds nothing to change."""
    caution: str = ""
    """What it costs."""
    caution_for: Callable[[Step], bool] | None = None
    """The caution is left out where this holds for no step."""
    repeats: bool = False
    """Its own changes can bring more work to light, so it runs until there is none."""
    followed_by: "Fix | None" = None
    """A second pass, which is judged as part of this fix."""
    relies_on: Feature | None = None
    """Where the model or the platform lacks this, it is not named as a cure that was not tried."""
    is_special_case: bool = False
    """It fits few edits of its cause, so it is named only where it was seen to work."""
    everywhere: bool = False
    """It also changes conversations in which nothing is wrong."""

    def is_for(self, found: Finding | Edit) -> bool:
        """Whether the table of causes names it as a cure."""
        return self.name in fix_names(found)

    def edits_in(self, step: Step) -> list[Edit]:
        return list(filter(self.is_for, own_edits(step)))


def own_edits(step: Step) -> list[Edit]:
    """Leaving system messages out for a model that refuses them is what a client should do."""
    sides = filter(None, (step.base, step.verdict)) if step.edits else ()
    if not any(lacks(verdict, Feature.SYSTEM_MESSAGES) for verdict in sides):
        return step.edits
    return [
        edit
        for edit in step.edits
        if any(step.earlier[index].role != "system" for index in edit.before)
        or any(step.messages[index].role != "system" for index in edit.after)
    ]


class Rewrite:
    """One pass of a fix: a draft of each request, and what the fix has to say of its work."""

    def __init__(self, steps: Sequence[Step], captured: Sequence[Verdict]) -> None:
        """`captured` has, for each step, its request as it was before any fix."""
        self.steps, self._captured = steps, captured
        self._pool = Pool()
        self._drafts: dict[int, Draft] = {}
        self.warnings: list[str] = []
        self.obstacles: list[str] = []
        self.stand_ins: list[str] = []

    def __iter__(self) -> Iterator[Draft]:
        """Each draft inherits from its base as that stands, so finish one before the next."""
        for step, captured in zip(self.steps, self._captured, strict=True):
            number = step.verdict.number
            if step.verdict.whole:
                if number not in self._drafts:
                    base = self._drafts.get(step.base.number) if step.base else None
                    self._drafts[number] = Draft(step, base, captured, self._pool)
                yield self._drafts[number]

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)

    def decline(self, reason: str) -> None:
        """Says why an edit that the fix is meant for is left as it is."""
        self.obstacles.append(reason)

    def is_blocked(self, reason: str) -> bool:
        """Declines, if there is a reason."""
        if reason:
            self.decline(reason)
        return bool(reason)

    def can_use(self, draft: Draft, feature: Feature) -> bool:
        """Declines, if it cannot."""
        return not self.is_blocked(lacks(draft.verdict, feature))

    def exchanges(self) -> Iterator[tuple[Verdict, Exchange]]:
        """The session after this pass. Each comes with the captured request that it stands for."""
        drafts = {draft.number: draft for draft in self}
        affected: set[int | None] = set()
        for step, captured in zip(self.steps, self._captured, strict=True):
            verdict, exchange = step.verdict, step.verdict.exchange
            if draft := drafts.get(verdict.number):
                yield from ((captured, simulated(added)) for added in draft.preceded_by)
                # A recorded answer stands as long as neither the request nor its past is rewritten.
                if draft.is_changed or verdict.baseline in affected:
                    affected.add(verdict.number)
                    exchange = replace(draft.as_sent(draft.request()), response=draft.response())
            yield captured, simulated(exchange)


def simulated(exchange: Exchange) -> Exchange:
    return replace(exchange, fidelity=replace(exchange.fidelity, simulated=True))
