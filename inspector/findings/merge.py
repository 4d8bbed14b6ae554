"""Adds up what is observed in one conversation, so that a recurring edit is one finding."""

from collections.abc import Hashable
from functools import cache

from inspector.base.text import counted
from inspector.engine.verdict import Block, Fate, Verdict
from inspector.findings.finding import WORST_FIRST, Breaks, Finding, Observation, Occurrence
from inspector.protocol.causes import Cause


class _Series:
    """A finding that later requests may still add to. It keeps only its first observation."""

    def __init__(self, first: Observation, verdict: Verdict) -> None:
        self.first, self._verdict = first, verdict
        self.breaks: Breaks = first.breaks
        self.occurrences: dict[int | None, Occurrence] = {}
        """By baseline, so that a retry of a request does not count again."""
        self.latest = 0
        self.is_absorbed = False
        """Another finding accounts for it."""
        self._blocks: dict[Block, None] = {}
        self._unsent: dict[Block, None] = {}
        self._finding: Finding | None = None

    def extend(self, seen: Observation, number: int) -> None:
        self.latest, self._finding = number, None
        self.breaks = min(self.breaks, seen.breaks, key=WORST_FIRST.index)
        self._blocks.update(dict.fromkeys(seen.blocks))
        self._unsent.update(dict.fromkeys(seen.unsent))

    def finding(self) -> Finding:
        """The same object until the series grows."""
        if self._finding is None:
            first, headline = self.first, self.first.headline
            if first.cause == Cause.THINKING_LEFT_OUT:
                headline = f"the client left out {counted(len(self._unsent), 'thinking block')}"
            self._finding = Finding(
                cause=first.cause,
                breaks=self.breaks,
                conversation=self._verdict.conversation,
                verdict=self._verdict,
                occurrences=tuple(self.occurrences.values()),
                headline=headline,
                explain=cache(lambda: (*first.details, *first.costly_details())),
                looks_like=first.looks_like,
                remedy=first.remedy,
                blocks=tuple(self._blocks),
                unsent=tuple(self._unsent),
                edits=tuple(first.edits),
                recorded=first.recorded,
                evidence=first.evidence,
            )
        return self._finding


class FindingMerger:
    """Takes the requests of one conversation, in order."""

    def __init__(self) -> None:
        self._series: list[_Series] = []
        self._by_identity: dict[Hashable, _Series] = {}
        self._by_pattern: dict[Hashable, _Series] = {}
        self._by_note: dict[str, _Series] = {}
        self._left_out: dict[Block, _Series] = {}
        self._seen_in: dict[int, list[_Series]] = {}
        self._blame: dict[int, dict[Block, _Series]] = {}

    def add(self, verdict: Verdict, observations: list[Observation]) -> None:
        number = verdict.number
        placed = [(seen, self._series_for(seen, verdict)) for seen in observations]
        self._seen_in[number] = list(dict.fromkeys(series for _, series in placed))
        # In reverse, so that the first to cost a block is blamed for it.
        for seen, series in reversed(placed):
            series.extend(seen, number)
            if seen.blocks:
                self._blame.setdefault(number, {}).update(dict.fromkeys(seen.blocks, series))
            self._follow_absent(seen, series)

    @property
    def numbers(self) -> list[int]:
        """The requests in which something was observed."""
        return list(self._seen_in)

    def findings(self) -> list[Finding]:
        return [series.finding() for series in self._series if not series.is_absorbed]

    def made_in(self, number: int) -> list[Finding]:
        return [each.finding() for each in self._seen_in.get(number, ()) if not each.is_absorbed]

    def blame(self, number: int) -> dict[Block, Finding]:
        return {block: series.finding() for block, series in self._blame.get(number, {}).items()}

    def _series_for(self, seen: Observation, verdict: Verdict) -> _Series:
        series = self._by_identity.get((seen.cause, seen.identity))
        is_new_edit = series is None or seen.against in (verdict.baseline, None)
        if series is None:
            series = self._same_note(seen) or self._continued_or_new(seen, verdict)
            self._by_identity[seen.cause, seen.identity] = series
        if is_new_edit:
            occurrence = Occurrence(verdict.number, seen.against, seen.path)
            series.occurrences.setdefault(verdict.baseline, occurrence)
        return series

    def _continued_or_new(self, seen: Observation, verdict: Verdict) -> _Series:
        # A recurring edit is the same one, whether or not thinking follows it each time.
        pattern = (seen.cause, seen.pattern, None if seen.recurs and seen.edits else seen.breaks)
        undone = self._by_identity.get((seen.cause, seen.undoes)) if seen.undoes else None
        series = self._by_pattern.get(pattern)
        if series and not undone and _continues(series, seen, verdict):
            return series
        series = self._by_pattern[pattern] = _Series(seen, verdict)
        self._series.append(series)
        if undone:
            seen.details.append(f"This undoes the edit in request {undone.latest}.")
            if Fate.KEPT in verdict.fates and seen.blocks:
                seen.details.append("Older blocks are valid again, and those made since are not.")
        if seen.cause in (Cause.BLOCK_INSERTED, Cause.NOTE_MOVED):
            self._by_note.update((edit.new_text, series) for edit in seen.edits if edit.new_text)
        return series

    def _same_note(self, seen: Observation) -> _Series | None:
        """Putting a note in, and then moving it, are one finding."""
        if seen.cause != Cause.NOTE_MOVED:
            return None
        series = self._by_note.get(seen.edits[0].old_text or seen.edits[0].new_text)
        if series and series.first.cause != Cause.NOTE_MOVED:
            series.first.cause = Cause.NOTE_MOVED
            series.first.headline = "a note was put in among earlier turns, and later moved"
        return series

    def _follow_absent(self, seen: Observation, series: _Series) -> None:
        """Leaving a block out, and the broken chain that comes of it, are one finding."""
        if seen.cause == Cause.THINKING_LEFT_OUT:
            self._left_out.update(dict.fromkeys(seen.unsent, series))
        for block in seen.absent:
            if (omission := self._left_out.get(block)) and len(omission.occurrences) == 1:
                omission.is_absorbed = True


def _continues(series: _Series, seen: Observation, verdict: Verdict) -> bool:
    if seen.recurs or seen.breaks in ("cache", "nothing") or len(series.occurrences) > 1:
        return True
    return series.latest in (verdict.baseline, verdict.parent)
