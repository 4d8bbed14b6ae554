"""Takes one fix through a series of requests, and remembers what it sent for each."""

from collections.abc import Iterable

from msgspec.structs import replace

from inspector.engine.verdict import Verdict
from inspector.findings.steps import Step
from inspector.fixes.draft import Draft, Judge, Sent
from inspector.fixes.fix import StepFunction
from inspector.fixes.tolerance import Tolerance

_HELD_BY_THE_SERVER = (
    "A request continues a thread, whose history is on the server and cannot be changed."
)


class Stage:
    """What-ifs and the guard both run on this class, which is why they send the same."""

    def __init__(
        self, take_step: StepFunction, judge: Judge, tolerance: Tolerance = Tolerance.ANY
    ) -> None:
        self._take_step, self._judge, self._tolerance = take_step, judge, tolerance
        self._sent: dict[int, Sent] = {}
        """By the number of the client's request. One that left no trace has no entry."""

    def has_touched(self, verdict: Verdict | None) -> bool:
        return verdict is not None and verdict.number in self._sent

    def draft(self, step: Step, captured: Verdict) -> Draft:
        """The request to send for `step`. Nothing is remembered until `remember` is called."""
        base = self.sent_for(step.base) if step.base else None
        draft = Draft(step, base, self._judge, captured, self._tolerance)
        self._take_step(draft)
        if step.verdict.exchange.request.continues_thread and not draft.may_leave_thread:
            return self._on_its_thread(draft)
        return draft

    def remember(self, verdict: Verdict, sent: Sent) -> None:
        """`verdict` is on the client's request, now that it is in the ledger."""
        if sent.is_worth_remembering:
            self._sent[verdict.number] = replace(sent, verdict=verdict)

    def sent_for(self, verdict: Verdict) -> Sent:
        return self._sent.get(verdict.number) or Sent.unchanged(verdict)

    def untouched(self, verdict: Verdict) -> Draft:
        """For a request that is not known whole, as in a thread that began elsewhere."""
        draft = Draft(Step(verdict), None, self._judge, verdict)
        draft.stays_on_thread = True
        return draft

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._sent.pop(number, None)

    def _on_its_thread(self, draft: Draft) -> Draft:
        """The server has the history as the thread's first request sent it, and nothing else."""
        if draft.history.writes:
            draft.leave_history_alone()
            draft.obstacles.append(_HELD_BY_THE_SERVER)
        draft.stays_on_thread = True
        return draft
