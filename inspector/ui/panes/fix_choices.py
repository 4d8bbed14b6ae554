"""What the list in the Fixes tab offers: each choice, its details, and the dialog that it opens."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import takewhile
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import astuple
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Label
from textual.worker import get_current_worker

from inspector.base.errors import InputError
from inspector.base.text import counted, preview
from inspector.diff.model import Diff, Stretch
from inspector.diff.requests import diff_requests
from inspector.engine.verdict import Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library import FixOrAuto
from inspector.fixes.library.cuts import cut_points
from inspector.fixes.library.remove_text import Passage, passages, remove_text
from inspector.fixes.ranking import RankedFix, Ranker
from inspector.fixes.repair import Repair, Strategy, repair, strategies_worth_trying
from inspector.fixes.whatif import Applied, NotApplicableError, WhatIf, counterparts
from inspector.insights.frameworks import Language
from inspector.protocol.request import Request
from inspector.render.diff import WITHHELD
from inspector.render.fixes import (
    change_lines,
    code_samples,
    condition_lines,
    repair_lines,
    result_lines,
    sample_lines,
    score_line,
    score_words,
)
from inspector.render.lines import Line, Span, wrap_all
from inspector.render.turns import turn_words
from inspector.ui.background import reason
from inspector.ui.dialogs import Dialog
from inspector.ui.widgets import LineView

_MOST_DIFF_ROWS = 300
_MOST_NEW_MESSAGES = 3
_LONGEST_NEW_MESSAGE = 400
_RESTORE = "Repair it, with the edit undone"
_ABOUT_A_CUT = (
    "Cut the turns ahead of any turn of this request, and see what follows. "
    "Fixes then stack on the cut."
)
_ABOUT_REMOVAL = (
    "Remove a secret or injected text everywhere, with all thinking after its first "
    "appearance, and list the tool calls made since. A repair then removes it too."
)
_NOT_SIMULATED = "A repair starts from the capture. Of the what-if, only removed text counts."


class StackEntry:
    """One state of the stack of fixes."""

    def __init__(self, whatif: WhatIf, removed: Sequence[str] = ()) -> None:
        self.whatif, self.removed = whatif, removed
        self.is_saved = False
        self._last: tuple[FixOrAuto, WhatIf] | None = None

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

    def then(self, fix: FixOrAuto) -> WhatIf | str:
        """With one more fix, or why that does not apply. Slow, unless it was just previewed."""
        start = self.whatif
        if self._last is None or self._last[0] != fix:
            try:
                self._last = fix, start.then(fix)
            except NotApplicableError as why:
                return str(why)
        if self._last[1] is start:
            return (
                "Nothing is known to fail." if start.passes else "No rewrite of the requests helps."
            )
        # The app shows all of it, so it is judged whole here, off the event loop.
        return self._last[1].judged_whole()


class Details(Struct, frozen=True):
    words: Callable[[int, bool], list[Line]]
    """For a width, and whether changes need carets."""
    fixes: Sequence[Fix] = ()
    """Those whose code follows."""
    findings: Sequence[Finding] = ()
    """Those of the conversation, which say what framework the code is for."""
    repair: Repair | None = None

    @classmethod
    def note(cls, text: str) -> "Details":
        return cls(lambda width, _: wrap_all([[Span(text, "muted")]], width))

    def lines(self, language: Language, width: int, carets: bool) -> list[Line]:
        samples = [s for fix in self.fixes for s in code_samples(fix, self.findings, language)]
        return self.words(width, carets) + wrap_all(sample_lines(samples, width), width, hanging=4)

    def code(self, language: Language) -> str:
        """For each fix its own code where that is shown, and else the framework's."""
        codes = (code_samples(fix, self.findings, language)[-1].code for fix in self.fixes)
        return "\n\n".join(dict.fromkeys(codes))


class Choice(Struct, frozen=True):
    title: str
    details: Callable[[], Details]
    """Slow."""
    remark: Sequence[Span] = ()
    key: str = ""
    """The id of the binding that leads to it."""
    fix: Fix | None = None
    action: str = ""
    """What choosing it does, where that is not to apply `fix`."""


class Offer:
    """The choices that concern one request and one finding. Going through them is slow."""

    def __init__(self, entry: StackEntry, number: int, finding: Finding | None) -> None:
        self._entry, self._number, self._finding = entry, number, finding
        self._near = finding.request if finding else number
        self._captured = entry.captured_number(number)
        self._original = original = entry.whatif.original
        conversation = original.analysis.verdict(self._captured).conversation
        self._findings = [each for each in original.findings if each.conversation == conversation]

    def __iter__(self) -> Iterator[Choice]:
        entry, number = self._entry, self._captured
        if entry.whatif.applied:
            yield Choice("What is applied so far", self._review)
        if self._finding:
            worker = get_current_worker()
            tried = takewhile(lambda _: not worker.is_cancelled, entry.ranker.tried(self._finding))
            yield from map(self._of_fix, entry.ranker.ranked(self._finding, tried).choices)
        if not entry.whatif.passes:
            details = partial(self._preview, "auto")
            yield Choice("Fix everything", details, key="fixes.everything", action="everything")
        strategies = strategies_worth_trying(self._original, number, removing=bool(entry.removed))
        if "auto" in strategies:
            title = f"Repair request {number}, to send now"
            yield Choice(title, partial(self._repair, "auto"), key="fixes.repair", action="save")
        if "restore" in strategies:
            yield Choice(_RESTORE, partial(self._repair, "restore"), action="save")
        if cut_points(entry.verdict(self._number)):
            details = partial(Details.note, _ABOUT_A_CUT)
            yield Choice("Place a cut…", details, key="fixes.cut", action="cut")
        details = partial(Details.note, _ABOUT_REMOVAL)
        yield Choice("Remove text…", details, key="fixes.remove", action="remove")

    def _of_fix(self, ranked: RankedFix) -> Choice:
        fix = ranked.fix
        if ranked.helps:
            details = partial(self._preview, fix, ranked)
            return Choice(fix.title, details, score_line(ranked), fix=fix)
        remark, why = "Lasting fix; not tried", "This capture is too short to try it."
        if ranked.is_blocked:
            remark, why = "Cannot be used here", ranked.why_not
        lines = [[Span(why, "warning")], [Span(fix.summary)]]
        said = Details(lambda width, _: wrap_all(lines, width, hanging=2), [fix], self._findings)
        return Choice(fix.title, lambda: said, [Span(remark, "muted")])

    def _review(self) -> Details:
        whatif = self._entry.whatif
        return self._compared(self._original, whatif, whatif.applied, self._captured, None)

    def _preview(self, fix: FixOrAuto, ranked: RankedFix | None = None) -> Details:
        start, whatif = self._entry.whatif, self._entry.then(fix)
        if isinstance(whatif, str):
            return _refusal(whatif)
        added = whatif.applied[len(start.applied) :]
        return self._compared(start.diagnosis, whatif, added, self._near, ranked)

    def _compared(
        self,
        start: Diagnosis,
        whatif: WhatIf,
        added: Sequence[Applied],
        near: int,
        ranked: RankedFix | None,
    ) -> Details:
        """What `added` makes of `start`, and of the first request it changes from `near` on."""
        number, diff = _first_change(start, whatif.diagnosis, near)
        lines = [_score_line(ranked)] if ranked else []
        lines += _new_message_lines(number, diff) if diff else []
        for applied in added:
            name = [] if ranked else [Span(f"{applied.fix.name}: ", "good")]
            lines.append([*name, Span(applied.fix.summary)])
            lines += condition_lines(applied.betas, applied.stand_ins, applied.warnings)
        lines += result_lines(whatif)

        def words(width: int, carets: bool) -> list[Line]:
            rows = wrap_all(lines, width, hanging=2)
            if diff is None:
                rows += [[], [Span(f"Request {number} is rewritten: {WITHHELD}", "muted")]]
            elif diff.differences:
                rows += [[], [Span(f"Request {number}, rewritten", "title")]]
                rows += change_lines(diff, width, carets=carets, most=_MOST_DIFF_ROWS)
            return rows

        return Details(words, [each.fix for each in added], self._findings)

    def _repair(self, strategy: Strategy) -> Details:
        try:
            done = repair(self._original, self._captured, strategy, remove=self._entry.removed)
        except InputError as error:
            return _refusal(str(error))
        notes = [[Span(_NOT_SIMULATED, "muted")]] if self._entry.whatif.applied else []

        def words(width: int, carets: bool) -> list[Line]:
            lines = repair_lines(done, width, carets=carets, how_to_restore=f"“{_RESTORE}”")
            return wrap_all(notes, width) + lines

        return Details(words, repair=done)


def _refusal(why: str) -> Details:
    return Details.note(f"{why[:1].upper()}{why[1:].removesuffix('.')}.")


def _first_change(start: Diagnosis, rewritten: Diagnosis, near: int) -> tuple[int, Diff | None]:
    """The request's number, and its diff, which is withheld for a redacted capture."""
    changed = [
        (before, after)
        for before, after in counterparts(start, rewritten)
        if astuple(before.request) != astuple(after.request)
    ]
    if not changed:
        return near, Diff(())
    old, new = next((pair for pair in changed if pair[0].number >= near), changed[0])
    diff = None if old.exchange.fidelity.redacted else diff_requests(old.request, new.request)
    return old.number, diff


def _score_line(ranked: RankedFix) -> Line:
    lost = ranked.effect.lost_elsewhere
    others = f"Other findings cost {counted(lost, 'block')}, with or without it." if lost else ""
    return [Span(score_words(ranked), "title"), Span(f" {others}", "muted")]


def _new_message_lines(number: int, diff: Diff) -> list[Line]:
    """What a fix adds to the conversation comes first: a small screen shows little else."""
    stretches = (each for each in diff.entries if isinstance(each, Stretch))
    new = [
        (index, each.messages[index])
        for each in stretches
        if each.kind == "inserted" and each.messages
        for index in each.indices
    ]
    # More than a few is a history put back, which the diff shows better.
    if len(new) > _MOST_NEW_MESSAGES:
        return []
    return [
        line
        for index, message in new
        for line in (
            [Span(f"Request {number} gains a message, at messages.{index}:", "title")],
            [Span(f"+ {turn_words(message, _LONGEST_NEW_MESSAGE)}", "added")],
        )
    ]


class CutDialog(Dialog[int]):
    """Answers with the index of the first message to keep."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__()
        self._verdict, self._points = verdict, cut_points(verdict)

    def compose(self) -> ComposeResult:
        hint = f"{self.app.key_for('choose')} cuts"
        with self.frame(f"Cut request {self._verdict.number}", hint):
            yield Label("Choose the first turn to keep. The opening message stays.")
            yield LineView()

    def on_mount(self) -> None:
        rows = [self._row(at, count) for count, at in enumerate(self._points, 1)]
        view = self.query_one(LineView)
        view.styles.max_height = len(rows)
        view.show(lambda _: rows)

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        self.dismiss(self._points[event.row])

    def _row(self, index: int, dropped: int) -> Line:
        message = self._verdict.request.messages[index]
        gist = WITHHELD if self._verdict.exchange.fidelity.redacted else turn_words(message, 80)
        path, cuts = f"messages.{index}", f"cuts {counted(dropped, 'turn')}"
        return [Span(f"{path:<14}", "path"), Span(f"{cuts:<15}", "muted"), Span(gist)]


class _PasteInput(Input):
    """Keeps all of a paste, of which `Input` takes the first line."""

    pasted = ""

    def _on_paste(self, event: events.Paste) -> None:
        self.pasted = event.text.strip()

    @property
    def text(self) -> str:
        whole = self.pasted and self.value.strip() == self.pasted.splitlines()[0].strip()
        return self.pasted if whole else self.value


class TextDialog(Dialog[tuple[Fix, str]]):
    """Answers with the fix, and the text that it removes."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("down", "app.focus_next", show=False)]

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request
        self._found: list[Passage] = []

    def compose(self) -> ComposeResult:
        with self.frame("Remove text", "enter removes · tab switches"):
            yield Label("Type or paste the exact text, or pick one of the lines that hold it.")
            yield _PasteInput(compact=True, placeholder="A secret, or injected text")
            yield LineView()

    def on_mount(self) -> None:
        self._search("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._search(event.value.strip())

    def on_input_submitted(self) -> None:
        if text := self.query_one(_PasteInput).text.strip():
            self._remove(text)

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        if self._found:
            self._remove(self._found[event.row].text)

    def _remove(self, text: str) -> None:
        try:
            self.dismiss((remove_text(text), text))
        except InputError as error:
            self.app.say(f"Not removed: {reason(error)}.", "warning")

    @work(thread=True, exclusive=True)
    def _search(self, text: str) -> None:
        found = passages(self._request, text)
        if not get_current_worker().is_cancelled:
            self.app.call_from_thread(self._list, found, text)

    def _list(self, found: list[Passage], text: str) -> None:
        self._found = found
        nothing = "No line holds it." if text else "Nothing here looks like a credential."
        rows = [[Span(f"{f.path:<14}", "path"), Span(preview(f.shown, 200))] for f in found]
        for view in self.query(LineView):
            view.show(lambda _: rows or [[Span(nothing, "muted")]])
