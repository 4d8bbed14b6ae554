"""What a report is written from. Fixes and the repair are tried only on what it shows."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.engine.verdict import Verdict
from inspector.findings.conclusion import conclude, to_repair
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.findings.finding import Finding
from inspector.findings.tally import Contrast
from inspector.fixes.ranking import Ranker, Ranking
from inspector.fixes.repair import Repair, repair
from inspector.fixes.whatif import WhatIf
from inspector.insights.cost import CaptureCost, capture_cost
from inspector.insights.frameworks import Advice, advise
from inspector.insights.readiness import Readiness, readiness
from inspector.insights.source_search import find_sources
from inspector.insights.triage import CauseGroup, cause_groups
from inspector.protocol.exchange import Capture
from inspector.report.wording import ContentFree, Quoting, Wording


class Facts:
    def __init__(
        self,
        diagnosis: Diagnosis,
        *,
        content: bool,
        source: Path | None,
        inputs: Iterable[str | Path],
    ) -> None:
        """The search of `source` passes over `inputs`."""
        self.words: Wording = Quoting(diagnosis) if content else ContentFree(diagnosis)
        self.conclusion = conclude(diagnosis)
        split = self.conclusion.split
        self.split = split if split and split.contrast is not Contrast.REFUSED else None
        """Not that `drop_block` prevents a 400, which is only what it is for."""
        self._whole = diagnosis
        shown = {each: self.words.finding(each) for each in diagnosis.findings}
        self._originals = {copy: finding for finding, copy in shown.items()}
        self.diagnosis = Diagnosis(
            diagnosis.capture,
            diagnosis.analysis,
            tuple(shown.values()),
            self.words.notes(),
            {at: [shown[each] for each in made] for at, made in diagnosis.made_in.items()},
            {at: {b: shown[f] for b, f in blame.items()} for at, blame in diagnosis.blame.items()},
        )
        """With only the findings and notes that may be shown."""
        self.causes: list[CauseGroup] = cause_groups(self.diagnosis)
        examples = (each.example for each in self.causes)
        edits = [each for each in examples if each.breaks != "nothing" or each.unsent]
        self.sources = find_sources(edits, source, inputs).sources if source and content else {}

    def advice(self, finding: Finding) -> Advice:
        found = self.sources.get(finding)
        return found.advice if found else advise(self._originals[finding])

    def cost(self) -> CaptureCost:
        return capture_cost(self._whole)

    def readiness(self) -> Readiness:
        return readiness(self._whole, self.conclusion)

    def where(self, number: int) -> str:
        """What the customer can find a request by, which its number here is not."""
        verdict = self.diagnosis.analysis.verdict(number)
        parts = (self.words.place(verdict.exchange.place), self.words.request_id(verdict))
        return ", ".join(filter(None, parts))

    def conversation(self, conversation: int) -> list[Verdict]:
        return [each for each in self.diagnosis.verdicts if each.conversation == conversation]

    def fixes(self, finding: Finding) -> Ranking:
        """As tried on the finding's conversation."""
        return replace(self._ranker.ranked(self._originals[finding]), finding=finding)

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(WhatIf.of(self._whole))

    @cached_property
    def stuck(self) -> Verdict | None:
        return to_repair(self.diagnosis, self.conclusion.tally)

    @cached_property
    def repair(self) -> Repair | None:
        """Of `stuck`, if there is one that passes."""
        if self.stuck:
            with suppress(InputError):
                repaired = repair(*self._alone(self.stuck.number))
                return repaired if repaired.passes else None
        return None

    def _alone(self, number: int) -> tuple[Diagnosis, int]:
        """A request's conversation and its number there, unless the rest changes a verdict."""
        analysis = self.diagnosis.analysis
        verdict = analysis.verdict(number)
        members = self.conversation(verdict.conversation)
        if len(members) < len(analysis.verdicts):
            capture = Capture(tuple(each.exchange for each in members))
            alone = diagnose(capture, replace(analysis.options, assumed_account=verdict.account))
            if all(a.fates == b.fates for a, b in zip(alone.verdicts, members, strict=True)):
                return alone, members.index(verdict) + 1
        return self._whole, number
