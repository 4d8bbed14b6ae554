"""An open capture as the screens see it, and the top lines that sum it up."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from inspector.base.text import counted, preview, safe
from inspector.capture.sources import STDIN
from inspector.findings.causes import causes
from inspector.findings.conclusion import Conclusion, Standing
from inspector.findings.tally import Tally
from inspector.insights.triage import CauseGroup
from inspector.protocol.answer import Pasted
from inspector.render.lines import Line, Span, cells
from inspector.render.tables import shortened
from inspector.render.verdicts import conclusion_line
from inspector.ui.background import BackgroundReader, Growth, Snapshot
from inspector.ui.request_index import RequestIndex, Simulation

_GAP = "  "
_SHORTEST_NAME = 22
_BAR = 10
_EFFECTS = {
    "rejected": ("get a 400", "gets a 400"),
    "dropped": ("lose thinking", "loses thinking"),
    "allowed": ("have failing thinking let through", "has failing thinking let through"),
}
_THE_RULE = "A thinking block is valid only while everything ahead of it is sent back unchanged."


class Fact(NamedTuple):
    span: Span
    rank: int = 0
    """The lowest ranks get the room first, and 0 is always shown."""


class OpenCapture:
    def __init__(self, reader: BackgroundReader) -> None:
        self.reader = reader
        self.paths = reader.paths
        self.name = capture_name(reader.paths)
        self.captured: RequestIndex | None = None
        self.simulation: Simulation | None = None
        self.complete = False
        self.failure = ""
        self.lone_error: Pasted | None = None
        self.held: list[Snapshot | Growth] = []
        """What arrived during a what-if, which it would have ended."""
        self.sought = ""
        """The text of the search, which goes on from one screen to the next."""
        self._choices = reader.choices
        self._has_grown = False

    @property
    def shown(self) -> RequestIndex | None:
        return self.simulation.outline if self.simulation else self.captured

    @property
    def reading(self) -> bool:
        return not (self.complete or self.failure or self.reader.paused)

    @property
    def rejudging(self) -> bool:
        return self.captured is not None and self._choices != self.reader.choices

    @property
    def _is_simulated(self) -> bool:
        return bool(self.simulation or (self.captured and self.captured.is_simulated))

    def hold(self, delivery: Snapshot | Growth) -> bool:
        """Whether it has to wait for a what-if to end."""
        if self.simulation is None:
            return False
        if isinstance(delivery, Growth):
            self.held.append(delivery)
        elif delivery.choices == self._choices:
            self.held = [delivery]
        else:
            return False
        return True

    def accept(self, snapshot: Snapshot) -> str:
        """Returns the news, if the capture has grown by a break."""
        old, new = self.captured, snapshot.outline
        followed = self.complete and snapshot.choices == self._choices
        self._has_grown |= followed
        self.captured, self.complete, self._choices = new, snapshot.complete, snapshot.choices
        self.simulation, self.held, self.lone_error = None, [], snapshot.lone_error
        if old is None or not followed:
            return ""
        known = {old.verdict(number).exchange.place for number in old.breaks}
        return _news(new, [n for n in new.breaks if new.verdict(n).exchange.place not in known])

    def grow(self, growth: Growth) -> tuple[str, bool]:
        """Returns the news, and whether a known request has moved to another conversation."""
        outline = self.captured
        assert outline is not None, "a snapshot comes first"
        self._has_grown = True
        sound = [v.number for v in growth.diagnosis.verdicts if v.number not in outline.breaks]
        moved = outline.extend(growth.diagnosis)
        return _news(outline, [number for number in sound if number in outline.breaks]), moved

    def rejudge(self, **changes: object) -> None:
        choices = self.reader.choices
        self.reader.judge_on(replace(choices, options=replace(choices.options, **changes)))

    def add_error(self, error: str, number: int) -> None:
        self.reader.judge_on(replace(self.reader.choices, error=error, refused=number))

    def plain_line(self) -> Line:
        """What happened, and why. Unwrapped."""
        shown = self.shown
        if not shown:
            return []
        line = plain_line(shown.conclusion, shown.worst_causes)
        if added := len(shown) - len(shown.diagnosis.verdicts):
            return [Span(f"Before the {counted(added, 'newest request')}: ", "muted"), *line]
        if not self.complete:
            return [Span("So far: ", "muted"), *line]
        return [Span("Simulated: ", "warning"), *line] if self._is_simulated else line

    def status_line(self, width: int) -> Line:
        facts, shown = self._state(), self.shown
        if self.lone_error:
            facts.append(Fact(Span("an error from the API, without its request", "warning")))
        elif shown is not None and self.captured is not None:
            facts += capture_facts(shown, complete=self.complete)
            # A what-if has no answers of its own, and is judged by what the capture's have shown.
            facts += judging_facts(self.captured)
        return status_line(self.name, facts, width)

    def _state(self) -> list[Fact]:
        if self.failure:
            return [Fact(Span("reading failed", "bad"))]
        facts = [Fact(Span("SIMULATED", "warning"))] if self._is_simulated else []
        if not self.complete:
            facts.append(progress_fact(self.reader.progress, paused=self.reader.paused))
        elif self.rejudging:
            facts.append(Fact(Span("judging…", "path")))
        elif self.held and self.captured:
            newest = self.held[-1]
            diagnosis = (newest if isinstance(newest, Growth) else newest.outline).diagnosis
            more = max(diagnosis.analysis.by_number, default=0) - len(self.captured)
            facts.append(Fact(Span(f"{counted(max(more, 0), 'new request')} held", "path")))
        elif self._has_grown:
            facts.append(Fact(Span("live", "path")))
        return facts


def plain_line(conclusion: Conclusion, worst: Sequence[CauseGroup]) -> Line:
    """The conclusion for a newcomer: what happened, and why. `worst` is `breaking_causes`."""
    counts, split = conclusion.tally, conclusion.split
    if not counts.failing:
        return conclusion_line(conclusion)
    what = _what_fails(counts)
    if worst:
        title = causes()[worst[0].cause].title
        among = f". The worst of {len(worst):,} causes" if worst[1:] else ""
        what += f"{among}: {title}"
    sentences = [_THE_RULE] if worst and worst[0].breaks == "thinking" else []
    sentences += [split.sentence()] if split and split.by != "file" else []
    return [Span(f"{what}.", "bad"), Span("".join(f" {each}" for each in sentences))]


def _what_fails(counts: Tally) -> str:
    """A prediction is never worded as something that was seen."""
    failing = len(counts.failing)
    all_predicted, unseen = counts.predicted.total() == failing, failing - counts.observed.total()
    effects = list(counts.predicted if all_predicted else counts.observed + counts.predicted)
    many, one = _EFFECTS.get(effects[0] if len(effects) == 1 else "", ("fail", "fails"))
    who = f"{failing:,} of {counts.requests:,} requests" if counts.requests > 1 else "The request"
    if all_predicted:
        return f"{who} {'is' if failing == 1 else 'are'} predicted to {many}"
    aside = f" ({unseen:,} only by prediction)" if unseen else ""
    return f"{who} {one if failing == 1 else many}{aside}"


def capture_name(paths: Sequence[str]) -> str:
    name = "stdin" if paths[0] == STDIN else Path(paths[0]).absolute().name or paths[0]
    return safe(name) + (f" +{len(paths) - 1:,}" if len(paths) > 1 else "")


def status_line(name: str, facts: Sequence[Fact], width: int) -> Line:
    least = min(cells(name), _SHORTEST_NAME)
    spare, kept = width - 2 - least, set()
    for fact in sorted(facts, key=lambda fact: fact.rank):
        if (needed := len(_GAP) + cells(fact.span.text)) <= spare or not fact.rank:
            kept.add(fact)
            spare -= needed
    line = [Span(f" {shortened(name, least + spare)}", "title")]
    return line + [span for fact in facts if fact in kept for span in (Span(_GAP), fact.span)]


def progress_fact(share: float | None, *, paused: bool) -> Fact:
    if paused:
        return Fact(Span("stopped" if share is None else f"stopped at {share:.0%}", "warning"))
    if share is None:
        return Fact(Span("reading…", "path"))
    if share == 1:
        return Fact(Span("judging…", "path"))
    bar = ("━" * int(share * _BAR)).ljust(_BAR, "·")
    return Fact(Span(f"reading {bar} {int(share * 100):2}%", "path"))


def capture_facts(outline: RequestIndex, *, complete: bool) -> list[Fact]:
    facts = []
    if len(outline.files) > 1:
        facts.append(Fact(Span(counted(len(outline.files), "file")), 5))
    if len(outline.conversations) > 1:
        facts.append(Fact(Span(counted(len(outline.conversations), "conversation")), 6))
    if outline:
        facts += (Fact(Span(counted(len(outline), "request")), 5), _result(outline, complete))
    if outline.disagreeing:
        facts.append(Fact(Span(f"API disagrees on {len(outline.disagreeing):,}", "bad"), 1))
    if problems := outline.diagnosis.capture.problems:
        facts.append(Fact(Span(counted(len(problems), "read error"), "bad"), 1))
    return facts


def judging_facts(outline: RequestIndex) -> list[Fact]:
    options = outline.options
    account = f"account: {outline.account}"
    facts = [Fact(Span(account, "warning")) if options.account else Fact(Span(account, "muted"), 3)]
    if overrides := " on ".join(filter(None, (options.behavior, preview(options.model or "")))):
        facts.append(Fact(Span(f"as if {overrides.replace('claude-', '')}", "warning")))
    return facts if outline else []


def _result(outline: RequestIndex, complete: bool) -> Fact:
    conclusion = outline.conclusion
    if outline.revision and outline.failing:
        return Fact(Span(f"{len(outline.failing):,} failing", "bad"), 2)
    too_early = conclusion.standing is Standing.SURVIVES and (outline.revision or not complete)
    return Fact(Span("none fails so far" if too_early else conclusion.label, conclusion.tone), 2)


def _news(outline: RequestIndex, breaks: list[int]) -> str:
    """Of the first break that a growing capture has gained. Empty for none."""
    if not breaks:
        return ""
    first = min(breaks)
    causes = (each.cause for each in outline.current.findings_at(first) if each.is_break)
    more = f", and {len(breaks) - 1:,} more after it" if len(breaks) > 1 else ""
    return f"A break in request {first}: {next(causes, 'see the Why tab')}{more}."
