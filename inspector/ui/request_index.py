"""A diagnosis indexed for browsing, so that no key press has to walk the requests."""

from collections.abc import Iterable

from msgspec.structs import replace

from inspector.engine.verdict import Verdict
from inspector.findings.conclusion import conclude
from inspector.findings.diagnosis import Diagnosis
from inspector.insights.cost import recorded_usage
from inspector.insights.triage import Trouble, breaking_causes
from inspector.protocol.models import Model
from inspector.render.lines import cells
from inspector.render.verdicts import SurvivalMap, account_label, predicted, recorded


class RequestIndex:
    """`diagnosis` and `conclusion` stay as they began. The rest also covers what `add` adds."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self.conclusion = conclude(diagnosis)
        self.account = account_label(diagnosis.analysis) if diagnosis.verdicts else ""
        self.worst_causes = breaking_causes(diagnosis)
        self._verdicts: dict[int, Verdict] = {}
        analysis = replace(diagnosis.analysis, by_number=self._verdicts)
        self.current = replace(diagnosis, analysis=analysis, made_in={}, blame={})
        """For looking single requests up, the added ones too."""
        self.conversations: dict[int, list[int]] = {}
        self.revisions: dict[int, int] = {}
        """By conversation, a number that changes each time that it is added to."""
        self.trouble = Trouble()
        self.is_simulated = False
        """It holds a what-if, which may have been saved and opened again."""
        self.files: set[str] = set()
        self.models: set[Model] = set()
        self.has_times = self.has_answers = self.has_usage = False
        self.most_blocks = self.widest_predicted = self.widest_recorded = self.widest_cause = 0
        self._maps: dict[int, SurvivalMap] = {}
        self._enter(diagnosis)

    def __len__(self) -> int:
        return len(self._verdicts)

    @property
    def added(self) -> int:
        """How many of the newest requests `diagnosis` lacks."""
        return len(self) - len(self.diagnosis.verdicts)

    @property
    def first_to_see(self) -> int:
        """Where all is well, the request with the most history."""
        return self.trouble.first or len(self)

    def verdict(self, number: int) -> Verdict:
        return self._verdicts[number]

    def map(self, conversation: int) -> SurvivalMap:
        if conversation not in self._maps:
            numbers = self.conversations.get(conversation, ())
            self._maps[conversation] = SurvivalMap(map(self.verdict, numbers))
        return self._maps[conversation]

    def add(self, part: Diagnosis) -> bool:
        """Takes whole conversations in. Returns whether a known request moved to another one."""
        moved = False
        for new in part.verdicts:
            self.revisions[new.conversation] = len(self)
            self._maps.pop(new.conversation, None)
            self.current.made_in.pop(new.number, None)
            self.current.blame.pop(new.number, None)
            old = self._verdicts.get(new.number, new)
            if old.conversation != new.conversation:
                moved = True
                self._maps.pop(old.conversation, None)
                self.conversations[old.conversation].remove(old.number)
                if not self.conversations[old.conversation]:
                    del self.conversations[old.conversation]
        self._enter(part)
        return moved

    def _enter(self, part: Diagnosis) -> None:
        self._verdicts.update(part.analysis.by_number)
        self.current.made_in.update(part.made_in)
        self.current.blame.update(part.blame)
        conversations: dict[int, list[int]] = {}
        for verdict in part.verdicts:
            conversations.setdefault(verdict.conversation, []).append(verdict.number)
        self.conversations.update(conversations)
        self.trouble.add(part)
        self.is_simulated |= any(each.exchange.fidelity.simulated for each in part.verdicts)
        if conversations:
            self._measure(part, busiest=max(conversations, key=lambda c: len(conversations[c])))

    def _measure(self, part: Diagnosis, busiest: int) -> None:
        """What the timeline needs to choose its columns."""
        verdicts, failing = part.verdicts, self.trouble.failing
        answered = [each for each in verdicts if each.exchange.response]
        self.files.update({each.exchange.place.file for each in verdicts})
        self.models.update(setting.model for setting in {each.setting for each in verdicts})
        self.has_times = self.has_times or any(v.exchange.time is not None for v in verdicts)
        self.has_answers |= bool(answered)
        self.has_usage = self.has_usage or any(map(recorded_usage, answered))
        # The one with the most requests, or that with the longest history, has the widest map.
        longest = max(verdicts, key=lambda each: len(each.fates)).conversation
        self.most_blocks = max(self.most_blocks, len(self.map(busiest)), len(self.map(longest)))
        # Healthy requests all read alike, so one stands for them.
        samples = [
            verdicts[0],
            *(v for v in verdicts if v.outcome != "clean" or v.number in failing),
        ]
        self.widest_predicted = _widest(self.widest_predicted, {predicted(v).text for v in samples})
        self.widest_recorded = _widest(self.widest_recorded, {recorded(v).text for v in samples})
        causes = {each.cause for each in part.findings if each.breaks != "nothing"}
        self.widest_cause = _widest(self.widest_cause, causes)


class Simulation(RequestIndex):
    """A what-if beside its capture. It may have requests that the capture has not."""

    def __init__(self, captured: RequestIndex, diagnosis: Diagnosis, label: str) -> None:
        # Imported late: the first frame has no use for the fixes.
        from inspector.fixes.whatif import counterparts

        super().__init__(diagnosis)
        self.captured, self.label, self.is_simulated = captured, label, True
        pairs = counterparts(captured.diagnosis, diagnosis)
        self.originals = {simulated.number: original for original, simulated in pairs}


def _widest(least: int, texts: Iterable[str]) -> int:
    return max([least, *map(cells, texts)])
