"""All that a report takes from the capture's own words, and what it says in their place.

The two wordings share no code. A method that is added to `Wording` fails the type check until
each has its own, so nothing is quoted by default. The sections get only the findings that the
wording hands them, so they cannot quote one that it withholds.
"""

import os
from typing import Protocol

from msgspec.structs import replace

from inspector.base.sequences import shared_prefix
from inspector.base.text import preview, safe
from inspector.engine.verdict import Verdict
from inspector.findings.answers import content_free_notes
from inspector.findings.causes import causes
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding, no_evidence
from inspector.findings.tally import KEY_OF, Dimension
from inspector.fixes.ranking import RankedFix
from inspector.fixes.repair import Repair
from inspector.insights.triage import request_id
from inspector.protocol.exchange import Place, Problem
from inspector.redact.fields import redact_error
from inspector.redact.pseudonyms import is_public
from inspector.render.findings import is_withheld

_LONGEST_ERROR = 500
_OUR_OWN_KEYS = frozenset({"new", "old", "error", "drop_block", "unset", "unknown"})


class Wording(Protocol):
    notice: str
    """What the report holds of the capture."""

    def key(self, by: Dimension, key: str) -> str:
        """The name of a file, a model, a client or the like."""

    def place(self, place: Place) -> str: ...
    def request_id(self, verdict: Verdict) -> str: ...
    def problem(self, problem: Problem) -> str: ...
    def finding(self, finding: Finding) -> Finding: ...
    def fix_warnings(self, fix: RankedFix) -> tuple[str, ...]: ...
    def repair_warnings(self, repair: Repair) -> tuple[str, ...]: ...
    def error(self, text: str) -> str: ...
    def notes(self) -> tuple[str, ...]: ...


def file_names(diagnosis: Diagnosis) -> list[str]:
    """As captured."""
    capture = diagnosis.capture
    found = (capture.exchanges, capture.problems, capture.refusals)
    return list(dict.fromkeys(each.place.file for kind in found for each in kind))


def _without_words(finding: Finding, *details: str) -> Finding:
    """Built field by field, so that a new field fails the type check until it is dealt with."""
    return Finding(
        cause=finding.cause,
        breaks=finding.breaks,
        conversation=finding.conversation,
        verdict=finding.verdict,
        # The path of a recorded finding is copied from the answer.
        occurrences=tuple(
            replace(each, path="") if finding.recorded else each for each in finding.occurrences
        ),
        headline=causes()[finding.cause].title,
        explain=lambda: details,
        looks_like=finding.looks_like,
        remedy=finding.remedy,
        blocks=finding.blocks,
        unsent=finding.unsent,
        edits=(),
        recorded=finding.recorded,
        evidence=no_evidence,
    )


class Quoting:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.notice = "It quotes short excerpts of the capture, with credentials masked."
        self._diagnosis = diagnosis
        # The folder that the files share says where the reader keeps tickets, and no more.
        files = [safe(file) for file in file_names(diagnosis)]
        first, last = min(files, default=""), max(files, default="")
        shared = first[: shared_prefix(first, last)]
        self._folder = max(shared.rfind("/"), shared.rfind(os.sep)) + 1

    def key(self, by: Dimension, key: str) -> str:
        return (safe(key)[self._folder :] or safe(key)) if by == "file" else preview(key)

    def place(self, place: Place) -> str:
        return str(Place(self.key("file", place.file), safe(place.position)))

    def request_id(self, verdict: Verdict) -> str:
        return "" if verdict.exchange.fidelity.redacted else preview(request_id(verdict))

    def problem(self, problem: Problem) -> str:
        return f"{self.place(problem.place)}: {safe(problem.message)}"

    def finding(self, finding: Finding) -> Finding:
        if is_withheld(finding):
            return _without_words(finding, "Content withheld: the capture is redacted.")
        return finding

    def fix_warnings(self, fix: RankedFix) -> tuple[str, ...]:
        return fix.warnings

    def repair_warnings(self, repair: Repair) -> tuple[str, ...]:
        return repair.warnings

    def error(self, text: str) -> str:
        return preview(text, _LONGEST_ERROR)

    def notes(self) -> tuple[str, ...]:
        return self._diagnosis.notes


class ContentFree:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.notice = "It holds none of the capture's text, names or ids."
        self._diagnosis = diagnosis
        self._numbers: dict[Dimension, dict[str, int]] = {}

    def key(self, by: Dimension, key: str) -> str:
        catalog = self._diagnosis.analysis.options.catalog
        if (by != "file" and key in _OUR_OWN_KEYS) or (
            by == "model" and is_public(catalog.find(key))
        ):
            return safe(key)
        if by not in self._numbers:
            diagnosis = self._diagnosis
            keys = file_names(diagnosis) if by == "file" else map(KEY_OF[by], diagnosis.verdicts)
            self._numbers[by] = {each: n for n, each in enumerate(dict.fromkeys(keys), 1)}
        return f"{by} {self._numbers[by][key]}"

    def place(self, place: Place) -> str:
        return self.key("file", place.file)

    def request_id(self, verdict: Verdict) -> str:
        return ""

    def problem(self, problem: Problem) -> str:
        return f"A record in {self.place(problem.place)} could not be read."

    def finding(self, finding: Finding) -> Finding:
        return _without_words(finding)

    def fix_warnings(self, fix: RankedFix) -> tuple[str, ...]:
        return (fix.fix.caution,) if fix.fix.caution in fix.warnings else ()

    def repair_warnings(self, repair: Repair) -> tuple[str, ...]:
        return ("The command prints warnings: read them.",) if repair.warnings else ()

    def error(self, text: str) -> str:
        return preview(redact_error(text), _LONGEST_ERROR)

    def notes(self) -> tuple[str, ...]:
        return content_free_notes(self._diagnosis.capture, self._diagnosis.analysis)
