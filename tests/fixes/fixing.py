"""Applies fixes to synthetic sessions, and gives the results as plain records."""

import json

import pytest

from inspector.capture.native_writer import exchange_line
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.fixes.library import fix_named
from inspector.fixes.ranking import Ranker
from inspector.fixes.repair import repair
from inspector.fixes.whatif import NotApplicableError, WhatIf
from inspector.protocol.answer import answered_with
from tests.findings.diagnosing import diagnosed
from tests.fixes.referee import failures_of, replayed, shape_faults
from tests.synthetic import Session, think

SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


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


def chat(turns=3, **settings):
    session = Session(**settings)
    for number in range(turns):
        session.turn(think(f"Thought {number}."), f"Answer {number}.")
    return session


def chatting(session, turns=1):
    for _ in range(turns):
        session.turn(think("Hm."), f"Answer {len(session.records)}.")
    return session


def where(text, body):
    """The indices of the messages that hold a text."""
    return [index for index, message in enumerate(body["messages"]) if text in str(message)]


def last_body(session, *fixes):
    return records_of(applied(session, *fixes))[-1]["request"]


def roles(body):
    return [message["role"] for message in body["messages"]]


def rejected_with(session, message):
    *records, last = session.records
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return diagnosed([*records, last | {"status": 400, "response": error}])


def repaired(session, records=None, error="", **options):
    """Once the API that gave the signatures has taken the body."""
    diagnosis = diagnosed(records or session)
    if error:
        diagnosis = diagnose(answered_with(diagnosis.capture, error))
    done = repair(diagnosis, **options)
    assert done.passes
    assert not failures_of(session.recording.api, done.body())
    assert not shape_faults(done.body())
    return done


def rankings(session, **options):
    start = applied(diagnosed(session, **options) if options else session)
    ranker = Ranker(start)
    return [ranker.ranked(each) for each in ranker.examples()]


def names(fixes):
    return [each.fix.name for each in fixes]


def next_unanswered(session, **params):
    """The capture so far, and then the history as it stands, in a request without an answer."""
    headers = {"anthropic-beta": ",".join(session.betas)}
    return [*session.records, {"headers": headers, "request": session.body(**params)}]


def result(call, text="Done.", **fields):
    return {"type": "tool_result", "tool_use_id": call, "content": text, **fields}


def with_prompts(*prompts, **settings):
    session = Session(system=prompts[0], **settings).turns(2)
    for session.system in prompts[1:]:
        session.turn()
    return session


def grown(**settings):
    return with_prompts("Be careful.", "Be careful.\n\nUse tabs.", **settings)


def ticked():
    return with_prompts("Be careful.\n\nTime: 09:00", "Be careful.\n\nTime: 09:01")
