"""A stack of what-ifs over one capture, with undo and redo."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.text import counted, preview
from inspector.diff.model import Diff, Stretch
from inspector.diff.requests import diff_requests
from inspector.engine.verdict import Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library.remove_text import Passage
from inspector.fixes.ranking import RankedFix, Ranker
from inspector.fixes.whatif import Applied, NotApplicableError, WhatIf, counterparts
from inspector.render.diff import WITHHELD, turn_words
from inspector.render.findings import finding_heading
from inspector.render.fixes import (
    change_lines,
    condition_lines,
    result_lines,
    score_line,
    score_words,
    standing_line,
)
from inspector.render.lines import Line, Span, wrap_all

_TITLE_WIDTH = 33
_MOST_DIFF_ROWS = 300
_MOST_NEW_MESSAGES = 3
_LONGEST_NEW_MESSAGE = 400


class Preview(Struct, frozen=True):
    whatif: WhatIf
    added: Sequence[Applied]
    """The fixes that it is about."""
    number: int
    """The request that `diff` is of."""
    diff: Diff
    withheld: bool = False


class StackEntry:
    """One state of the stack. Its methods are slow, and change nothing but its caches."""

    def __init__(self, whatif: WhatIf) -> None:
        self.whatif = whatif
        self._last: tuple[Fix | None, WhatIf] | None = None

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.whatif)

    def verdict(self, number: int) -> Verdict:
        """Undoing a fix that added requests can leave `number` past the end."""
        verdicts = self.whatif.diagnosis.verdicts
        return verdicts[min(number, len(verdicts)) - 1]

    def captured_number(self, number: int) -> int:
        """For a request that a fix added, that of the captured one after it."""
        return self.whatif.whole.captured[self.verdict(number).number - 1].number

    def findings_near(self, number: int) -> list[Finding]:
        """Those of this request first, then the other breaks from here on, then earlier ones."""
        diagnosis, here = self.whatif.diagnosis, self.verdict(number).number
        breaks = [finding for finding in diagnosis.findings if finding.is_break]
        own = [f for f in diagnosis.findings_at(here) if f.is_break or f.blocks]
        return list(dict.fromkeys([*own, *sorted(breaks, key=lambda f: f.request < here)]))

    def then(self, fix: Fix | None) -> WhatIf | str:
        """With one more fix, or why that does not apply. None fixes everything."""
        start = self.whatif
        if self._last is None or self._last[0] is not fix:
            try:
                self._last = fix, start.then(fix or "auto")
            except NotApplicableError as reason:
                return str(reason)
        if self._last[1] is start:
            return (
                "Nothing is known to fail." if start.passes else "No rewrite of the requests helps."
            )
        # The app shows all of it, so it is judged whole here, off the event loop.
        return self._last[1].judged_whole()

    def preview(self, fix: Fix | None, near: int) -> Preview:
        """Of the first request from `near` on that it changes. Raises `NotApplicableError`."""
        start, whatif = self.whatif, self.then(fix)
        if isinstance(whatif, str):
            raise InputError(whatif)
        return _preview(start.diagnosis, whatif, whatif.applied[len(start.applied) :], near)

    def review(self, near: int) -> Preview:
        """Of all that is applied, against the capture."""
        return _preview(self.whatif.original, self.whatif, self.whatif.applied, near)


def _preview(start: Diagnosis, whatif: WhatIf, added: Sequence[Applied], near: int) -> Preview:
    changed = [
        (before, after)
        for before, after in counterparts(start, whatif.diagnosis)
        if _parts(before) != _parts(after)
    ]
    if not changed:
        return Preview(whatif, added, near, Diff(()))
    old, new = next((pair for pair in changed if pair[0].number >= near), changed[0])
    diff = diff_requests(old.request, new.request)
    return Preview(whatif, added, old.number, diff, old.exchange.fidelity.redacted)


class WhatIfStack:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self._entries = [StackEntry(WhatIf.of(diagnosis))]
        self._at = 0

    @property
    def entry(self) -> StackEntry:
        return self._entries[self._at]

    def push(self, whatif: WhatIf) -> None:
        self._at += 1
        self._entries[self._at :] = [StackEntry(whatif)]

    def can_move(self, steps: int) -> bool:
        return 0 <= self._at + steps < len(self._entries)

    def move(self, steps: int) -> None:
        """Back to undo, forward to redo."""
        self._at = max(0, min(self._at + steps, len(self._entries) - 1))

    def rewind(self) -> None:
        self._at = 0


def _parts(verdict: Verdict) -> tuple[object, ...]:
    request = verdict.request
    return request.system, request.tools, request.messages, request.params


def heading_line(whatif: WhatIf, findings: list[Finding], chosen: int) -> Line:
    line = [Span("SIMULATED ", "warning")] if whatif.applied else []
    if not findings:
        return [*line, *standing_line(whatif)]
    if len(findings) > 1:
        line.append(Span(f"{chosen + 1}/{len(findings)} ", "muted"))
    return [*line, *finding_heading(findings[chosen])]


def fix_row(ranked: RankedFix) -> Line:
    title = Span(f"{ranked.fix.title:<{_TITLE_WIDTH}} ")
    if ranked.helps:
        return [title, *score_line(ranked)]
    return [
        title,
        Span("Cannot be used here" if ranked.is_blocked else "The cure; not tried", "muted"),
    ]


def action_row(title: str, key: str) -> Line:
    return [Span(f"{title:<{_TITLE_WIDTH}} "), Span(key, "path")]


def preview_lines(found: Preview, ranked: RankedFix | None, width: int, carets: bool) -> list[Line]:
    added = found.added
    lines = _new_message_lines(found)
    if ranked:
        score = [Span(score_words(ranked), "title"), Span(f" {_elsewhere_words(ranked)}", "muted")]
        lines.insert(0, score)
    for applied in added:
        name = [Span(f"{applied.fix.name}: ", "good")] if not ranked else []
        lines.append([*name, Span(applied.fix.summary)])
        lines += condition_lines(applied.betas, applied.stand_ins, applied.warnings)
    lines = wrap_all([*lines, *result_lines(found.whatif)], width, hanging=2)
    if found.withheld:
        lines += [[], [Span(f"Request {found.number} is rewritten: {WITHHELD}", "muted")]]
    elif found.diff.differences:
        lines += [[], [Span(f"Request {found.number}, rewritten", "title")]]
        lines += change_lines(found.diff, width, carets=carets, most=_MOST_DIFF_ROWS)
    return lines


def _new_message_lines(found: Preview) -> list[Line]:
    """What a fix adds to the conversation comes first: a small screen shows little else."""
    stretches = (each for each in found.diff.entries if isinstance(each, Stretch))
    new = [
        (index, each.messages[index])
        for each in stretches
        if each.kind == "inserted" and each.messages and not found.withheld
        for index in each.indices
    ]
    # More than a few is a history put back, which the diff shows better.
    if len(new) > _MOST_NEW_MESSAGES:
        return []
    return [
        line
        for index, message in new
        for line in (
            [Span(f"Request {found.number} gains a message, at messages.{index}:", "title")],
            [Span(f"+ {turn_words(message, _LONGEST_NEW_MESSAGE)}", "added")],
        )
    ]


def inapplicable_lines(ranked: RankedFix, width: int) -> list[Line]:
    why = ranked.why_not if ranked.is_blocked else "This capture is too short to try it."
    lines = [[Span(why, "warning")], [Span(ranked.fix.summary)]]
    return wrap_all(lines, width, hanging=2)


def cut_row(verdict: Verdict, index: int, dropped: int) -> Line:
    message = verdict.request.messages[index]
    gist = WITHHELD if verdict.exchange.fidelity.redacted else turn_words(message, 80)
    cuts = f"cuts {counted(dropped, 'turn')}"
    return [Span(f"{f'messages.{index}':<14}", "path"), Span(f"{cuts:<15}", "muted"), Span(gist)]


def passage_row(passage: Passage) -> Line:
    return [Span(f"{passage.path:<14}", "path"), Span(preview(passage.shown, 200))]


def _elsewhere_words(ranked: RankedFix) -> str:
    """What is no fault of the fix. Empty where nothing else is lost."""
    lost = ranked.effect.lost_elsewhere
    return f"Other findings cost {counted(lost, 'block')}, with or without it." if lost else ""
