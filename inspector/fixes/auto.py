"""Finds a set of fixes that leaves a session clean, and keeps what reasoning it can."""

from contextlib import suppress

from inspector.binding.fate import Fate
from inspector.findings.diagnosis import Diagnosis
from inspector.fixes.catalog import AUTOMATIC
from inspector.fixes.condemned import REFUSED
from inspector.fixes.fix import Fix
from inspector.fixes.library import replay_verbatim, strip_failing
from inspector.fixes.whatif import NotApplicableError, WhatIf


def fix_everything(start: WhatIf) -> WhatIf:
    """Cures first. What they leave failing is stripped."""
    current = start
    untried = list(AUTOMATIC)
    # One edit can hide another in the same request, so the findings are read anew after each fix.
    while fix := _next_fix(current, untried):
        untried.remove(fix)
        with suppress(NotApplicableError):
            fixed = current.then(fix)
            if _is_no_worse(fixed.diagnosis, current.diagnosis):
                current = fixed
    if current is not start and _stripped_after_a_400(start.diagnosis):
        with suppress(NotApplicableError):
            fixed = current.then(replay_verbatim.FIX)
            if _is_no_worse(fixed.diagnosis, current.diagnosis):
                current = fixed
    if not current.passes:
        with suppress(NotApplicableError):
            current = current.then(strip_failing.FIX)
    return current


def _next_fix(current: WhatIf, untried: list[Fix]) -> Fix | None:
    if current.passes:
        return None
    causes = {finding.cause for finding in current.diagnosis.findings if finding.is_break}
    return next((fix for fix in untried if not causes.isdisjoint(fix.causes)), None)


def _is_no_worse(fixed: Diagnosis, before: Diagnosis) -> bool:
    """A fix that gains nothing yet is kept: it may be one of two that a request needs."""

    def harm(diagnosis: Diagnosis) -> tuple[int, int]:
        verdicts = diagnosis.verdicts
        malformed = sum(bool(verdict.faults) for verdict in verdicts)
        lost = {block for blamed in diagnosis.blame.values() for block in blamed}
        return malformed, len(lost) if any(REFUSED.count(each.fates) for each in verdicts) else 0

    return harm(fixed) <= harm(before)


def _stripped_after_a_400(diagnosis: Diagnosis) -> bool:
    """Corrected code would not have had that 400 to recover from."""
    return any(
        verdict.relation == "retry"
        and verdict.parent
        and Fate.LEFT_OUT in verdict.fates
        and diagnosis.analysis.verdict(verdict.parent).outcome == "rejected"
        for verdict in diagnosis.verdicts
    )
