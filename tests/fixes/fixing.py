"""Applies fixes to synthetic sessions, and gives the results as plain records."""

import json

import pytest

from inspector.capture.native_writer import exchange_line
from inspector.findings.diagnosis import Diagnosis
from inspector.fixes.library import fix_named
from inspector.fixes.whatif import NotApplicableError, WhatIf
from tests.findings.diagnosing import diagnosed
from tests.fixes.referee import replayed, shape_faults


def applied(session, *fixes):
    """Each is a `Fix`, a fix's name, or "auto"."""
    if not isinstance(session, WhatIf | Diagnosis):
        session = diagnosed(session)
    whatif = session if isinstance(session, WhatIf) else WhatIf.of(session)
    for fix in fixes:
        whatif = whatif.then(fix_named(fix) if isinstance(fix, str) else fix)
    return whatif


def records_of(whatif):
    return [json.loads(exchange_line(each)) for each in whatif.diagnosis.capture.exchanges]


def cured(session, *fixes):
    """The rewritten bodies, once the engine and the referee agree that nothing fails."""
    whatif = applied(session, *fixes)
    records = records_of(whatif)
    assert whatif.passes
    assert not any(replayed(records)[1])
    assert not any(shape_faults(each["request"]) for each in records)
    return [each["request"] for each in records]


def on(platform, session):
    return [each | {"format_version": 1, "platform": platform} for each in session.records]


def why_not(session, fix):
    with pytest.raises(NotApplicableError) as caught:
        applied(session, fix)
    return str(caught.value)


def warnings_of(session, fix):
    return " ".join(applied(session, fix).applied[-1].warnings)
