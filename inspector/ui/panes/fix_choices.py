"""What the list in the Fixes tab offers, and the details of each choice."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

from msgspec import Struct
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input, Label
from textual.worker import get_current_worker

from inspector.base.errors import InputError
from inspector.base.files import check_output
from inspector.base.json import loads
from inspector.base.text import safe
from inspector.engine.verdict import Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.fixes.fix import Fix
from inspector.fixes.library.cuts import cut_points
from inspector.fixes.library.remove_text import Passage, passages, remove_text
from inspector.fixes.ranking import RankedFix
from inspector.fixes.repair import Repair, Strategy, repair
from inspector.fixes.whatif import NotApplicableError, WhatIf
from inspector.insights.frameworks import Language
from inspector.protocol.request import Request
from inspector.render.fixes import CodeSample, code_samples, repair_lines, sample_lines
from inspector.render.lines import Line, Span, wrap_all
from inspector.ui.background import reason
from inspector.ui.dialogs import Dialog, SaveDialog
from inspector.ui.panes.fix_stack import (
    Preview,
    StackEntry,
    action_row,
    cut_row,
    fix_row,
    inapplicable_lines,
    passage_row,
    preview_lines,
)
from inspector.ui.widgets import LineView

if TYPE_CHECKING:
    from inspector.ui.app import InspectorApp

Action = Literal["applied", "everything", "cut", "remove", "repair", "restore"]
Choice = RankedFix | Action

_TITLES: dict[Action, str] = {
    "applied": "What is applied so far",
    "everything": "Fix everything",
    "cut": "Place a cut…",
    "remove": "Remove text…",
    "repair": "Repair request {number}, to send now",
    "restore": "Repair it, with the edit undone",
}
_ABOUT = {
    "cut": "Cut the turns ahead of any turn of this request, and see what follows. "
    "Fixes then stack on the cut.",
    "remove": "Remove a secret or injected text everywhere, with all thinking after its first "
    "appearance, and list the tool calls made since. A repair then removes it too.",
}
_NOT_SIMULATED = "A repair starts from the capture. Of the what-if, only removed text counts."
_STRATEGIES: dict[str, Strategy] = {"repair": "auto", "restore": "restore"}


T = TypeVar("T")


class Details(Struct, frozen=True):
    """One of the fields is set, and with a repair maybe `text` too."""

    preview: Preview | None = None
    ranked: RankedFix | None = None
    """Beside `preview`, where that is of one fix."""
    repair: Repair | None = None
    inapplicable: RankedFix | None = None
    text: str = ""
    findings: Sequence[Finding] = ()
    """Those of the conversation, which say what framework the code is for."""

    def lines(self, language: Language, width: int, carets: bool) -> list[Line]:
        samples = (each for samples in self._samples(language) for each in samples)
        code = wrap_all(sample_lines(samples, width), width, hanging=4)
        if self.preview:
            return preview_lines(self.preview, self.ranked, width, carets) + code
        if self.repair:
            restore = f"“{_TITLES['restore']}”"
            lines = repair_lines(self.repair, width, carets=carets, how_to_restore=restore)
            return wrap_all([[Span(self.text, "muted")]] if self.text else [], width) + lines
        if self.inapplicable:
            return inapplicable_lines(self.inapplicable, width) + code
        return wrap_all([[Span(self.text, "muted")]], width)

    def code(self, language: Language) -> str:
        """For each fix its own code where that is shown, and else the framework's."""
        return "\n\n".join(dict.fromkeys(each[-1].code for each in self._samples(language)))

    def _samples(self, language: Language) -> list[list[CodeSample]]:
        fixes = [each.fix for each in self.preview.added] if self.preview else []
        fixes += [self.inapplicable.fix] if self.inapplicable else []
        return [code_samples(fix, self.findings, language) for fix in fixes]


def choices(
    entry: StackEntry, number: int, ranked: list[RankedFix], *, removing: bool
) -> list[Choice]:
    """Only those that concern this request. `removing` says that text is being removed."""
    whatif = entry.whatif
    captured = whatif.original.analysis.verdict(entry.captured_number(number))
    found: list[Choice] = ["applied"] if whatif.applied else []
    found += ranked
    found += [] if whatif.passes else ["everything"]
    if not captured.exchange.fidelity.redacted:
        found += ["repair"] if captured.fails or not captured.is_fully_judged or removing else []
        found += ["restore"] if captured.fails and _can_restore(whatif.original, captured) else []
    found += ["cut"] if cut_points(entry.verdict(number)) else []
    return [*found, "remove"]


def _can_restore(capture: Diagnosis, verdict: Verdict) -> bool:
    """Only an edit can be undone. Trying it would mean judging the whole capture again."""
    found = capture.findings_at(verdict.number)
    return bool(verdict.baseline) and any(each.is_break and each.against for each in found)


def choice_row(choice: Choice, number: int, key: str) -> Line:
    if isinstance(choice, str):
        return action_row(_TITLES[choice].format(number=number), key)
    return fix_row(choice)


def work_out(
    choice: Choice, entry: StackEntry, number: int, near: int, removed: list[str]
) -> Details:
    """Slow."""
    original = entry.whatif.original
    conversation = original.analysis.verdict(entry.captured_number(number)).conversation
    findings = [each for each in original.findings if each.conversation == conversation]
    try:
        if isinstance(choice, RankedFix):
            if not choice.helps:
                return Details(inapplicable=choice, findings=findings)
            return Details(
                preview=entry.preview(choice.fix, near), ranked=choice, findings=findings
            )
        if choice == "everything":
            return Details(preview=entry.preview(None, near), findings=findings)
        if choice == "applied":
            return Details(preview=entry.review(entry.captured_number(number)), findings=findings)
        if choice in _STRATEGIES:
            original, number = entry.whatif.original, entry.captured_number(number)
            done = repair(original, number, _STRATEGIES[choice], remove=removed)
            return Details(repair=done, text=_NOT_SIMULATED if entry.whatif.applied else "")
    except (InputError, NotApplicableError) as reason:
        text = str(reason).removesuffix(".")
        return Details(text=f"{text[:1].upper()}{text[1:]}.")
    return Details(text=_ABOUT[choice])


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
        rows = [cut_row(self._verdict, at, count) for count, at in enumerate(self._points, 1)]
        view = self.query_one(LineView)
        view.styles.max_height = len(rows)
        view.show(lambda _: rows)

    def on_line_view_chosen(self, event: LineView.Chosen) -> None:
        self.dismiss(self._points[event.row])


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
        rows = list(map(passage_row, found)) or [[Span(nothing, "muted")]]
        for view in self.query(LineView):
            view.show(lambda _: rows)


class Jobs:
    """One at a time, since they share caches. A new job cancels the last of its kind."""

    def __init__(self, owner: Widget) -> None:
        self._owner = owner
        self._turn = Lock()

    def start(self, kind: str, work: Callable[[], T], done: Callable[[T], None]) -> None:
        job = partial(self._run, work, done)
        self._owner.run_worker(
            job, kind, kind, description=kind, exit_on_error=False, exclusive=True, thread=True
        )

    def cancel(self, *kinds: str) -> None:
        for kind in kinds:
            self._owner.workers.cancel_group(self._owner, kind)

    def _run(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        worker = get_current_worker()
        with self._turn:
            if worker.is_cancelled:
                return
            try:
                result = work()
            except Exception as error:
                self._owner.notify(reason(error), severity="warning", markup=False)
                raise
        if not worker.is_cancelled:
            # It can also be cancelled while the call waits for the event loop.
            self._owner.app.call_from_thread(lambda: None if worker.is_cancelled else done(result))


def is_cancelled() -> bool:
    return get_current_worker().is_cancelled


async def copy_json(app: "InspectorApp", data: bytes) -> None:
    """In ASCII, since copying spells invisible characters out, and that would be an edit."""
    await app.copy(json.dumps(loads(data)))


def offer_save(
    app: "InspectorApp",
    jobs: Jobs,
    whatif: WhatIf,
    repair: Repair | None,
    opened: Sequence[str | Path],
    saved: Callable[[], None],
) -> None:
    """Of the repair if there is one, else of the what-if. No file of the capture is written."""
    write: Callable[..., None]
    if repair:
        title, name = "Save the repaired body", f"request-{repair.captured.number}-repaired.json"
        write = repair.save
    elif whatif.applied:
        title, name = "Save the what-if", "what-if.jsonl"
        write = whatif.save
    else:
        app.say("Apply a fix first, or choose a repair.", "warning")
        return
    inputs = [*opened, *{each.exchange.place.file for each in whatif.original.verdicts}]

    def save(answer: tuple[Path, bool] | None) -> None:
        if answer:
            path, force = answer
            job = partial(write, path, inputs=inputs, force=force)

            def done(_: None) -> None:
                saved()
                app.announce(f"Saved {safe(str(path.absolute()))}")

            jobs.start("save", job, done)

    check = partial(check_output, inputs=inputs, force=True)
    app.push_screen(SaveDialog(title, name, check), save)
