"""Who made a block and who reads it: model switches, fallbacks and accounts."""

from copy import deepcopy

import pytest

from inspector.engine.verdict import Fate
from tests.engine.judging import confirmed, fates, judge, outcomes, unanswered, without
from tests.synthetic import Session, call, say, think
from tests.synthetic.api import FABLE_5_1, FABLE_5_2, OPUS_5, OPUS_5_5, SONNET_5_5

KEPT, UNREADABLE = Fate.KEPT, Fate.UNREADABLE


def on(session, model):
    session.model = model
    return session.turns(1)


def test_an_unreadable_block_is_dropped_even_under_error():
    session = on(Session(FABLE_5_1, behavior="error").turns(1), OPUS_5_5)
    assert confirmed(session) == [UNREADABLE]
    verdict = judge(session)[-1]
    assert (verdict.outcome, verdict.fails) == ("dropped", False)


def test_both_models_blocks_are_valid_on_the_way_back():
    session = on(on(Session(FABLE_5_1).turns(1), OPUS_5_5), FABLE_5_1).turns(1)
    assert confirmed(session) == [KEPT] * 3


def test_a_downgrade_hides_an_edit_until_the_return():
    session = Session(FABLE_5_1).turns(1)
    session.system = "Changed."
    assert confirmed(on(session, OPUS_5_5)) == [UNREADABLE]
    assert confirmed(on(session, FABLE_5_1)) == [Fate.SYSTEM_CHANGED, KEPT]


@pytest.mark.parametrize("reader", [OPUS_5, FABLE_5_1])
def test_an_older_models_block_survives_any_edit(reader):
    session = Session(OPUS_5, behavior="error").turns(2)
    session.system = "Changed."
    assert confirmed(on(session, reader)) == [KEPT] * 2


def test_another_spelling_is_the_same_model():
    session = Session(FABLE_5_1).turns(2)
    assert fates(unanswered(session, model=f"global.anthropic.{FABLE_5_1}")) == [KEPT] * 2


def test_an_unpublished_pair_is_unknown():
    records = unanswered(Session(OPUS_5_5).turns(1), model="claude-opus-9")
    assert (outcomes(records)[-1], fates(records)) == ("unknown", [Fate.UNLISTED_READER])


@pytest.mark.parametrize(("dropped", "fate"), [(False, KEPT), (True, Fate.UNLISTED_READER)])
def test_only_an_empty_report_settles_an_unpublished_pair(dropped, fate):
    session = on(Session(OPUS_5_5, behavior="error").turns(1), "claude-opus-9")
    if not dropped:
        session.records[-1]["response"]["input_transformations"] = []
    assert fates(unanswered(session)) == [fate, KEPT]


def test_an_unlisted_claude_model_is_assumed_to_check():
    session = Session("claude-opus-9").turns(1)
    assert fates(unanswered(session, system="Changed.")) == [Fate.SYSTEM_CHANGED]


def test_an_alias_stands_for_the_model_that_answered_to_it():
    records = unanswered(Session(FABLE_5_1).turns(2))
    for record in records:
        record["request"]["model"] = "our-deployment"
    assert outcomes(records) == ["clean"] * 3


def test_the_model_can_be_overridden():
    session = Session(OPUS_5).turns(2)
    session.system = "Changed."
    session.turn()
    assert fates(session) == [KEPT] * 2
    verdict = judge(session, model=FABLE_5_2)[-1]
    assert (verdict.outcome, verdict.agrees) == ("dropped", None)


def fallback(start=FABLE_5_1, end=OPUS_5):
    return {"type": "fallback", "from": {"model": start}, "to": {"model": end}}


def test_the_serving_model_reads_the_request_and_makes_the_reply():
    session = Session(FABLE_5_1).turns(1)
    session.turn(served_by=OPUS_5)
    assert fates(session) == [UNREADABLE]
    session.system = "Changed."
    assert fates(session.turns(1)) == [Fate.SYSTEM_CHANGED, KEPT]


def test_a_fallback_may_show_only_in_the_usage():
    session = Session(FABLE_5_1).turns(1)
    response = session.turn(served_by=OPUS_5)["response"]
    response["model"] = FABLE_5_1
    response["usage"]["iterations"] = [{"type": "fallback_message", "model": OPUS_5}]
    assert fates(session) == [UNREADABLE]


def fallen_back(*unfinished):
    session = Session(FABLE_5_1).turns(1)
    reply = (*unfinished, fallback(), think("Taking over."), call("read_file"))
    session.turn(*reply, served_by=OPUS_5)
    return session


def test_what_the_refusing_model_left_unfinished_is_not_missed():
    session = fallen_back(think("Hm."), say("Let me"), call("run_tests"))
    content = session.messages[3]["content"]
    del content[2], content[0]
    records = unanswered(session.turns(1))
    assert (outcomes(records)[-1], fates(records)) == ("clean", [KEPT] * 3)


def test_a_fallback_block_between_two_runs_must_stay():
    session = fallen_back(think("Hm."))
    assert not judge(unanswered(session))[-1].faults
    del session.messages[3]["content"][1]
    assert judge(unanswered(session))[-1].faults[0].cause == "fallback_mishandled"


def test_a_fallback_block_elsewhere_may_go():
    session = fallen_back(say("Let me"))
    del session.messages[3]["content"][1]
    assert fates(unanswered(session)) == [KEPT] * 2


def from_two_organizations(model):
    records = deepcopy(Session(model).turns(2).records)
    for record, organization in zip(records, "ab", strict=True):
        record["response_headers"]["anthropic-organization-id"] = organization
    return records


@pytest.mark.parametrize(("model", "fate"), [(SONNET_5_5, Fate.OTHER_ACCOUNT), (OPUS_5_5, KEPT)])
def test_another_organization_matters_to_account_bound_blocks(model, fate):
    records = from_two_organizations(model)
    del records[1]["response"]["input_transformations"]
    assert fates(records) == [fate]


def test_an_empty_report_proves_nothing_across_organizations():
    assert fates(from_two_organizations(SONNET_5_5)) == [Fate.OTHER_ACCOUNT]


@pytest.mark.parametrize("reason", ["organization_binding_mismatch", "end_user_binding_mismatch"])
def test_a_drop_that_no_body_shows_is_reported_as_recorded(reason):
    records = without("response_headers", Session(SONNET_5_5).turns(2).records)
    entry = {"type": "thinking_dropped", "path": "messages.1.content.0", "reason": reason}
    records[1]["response"]["input_transformations"] = [entry]
    verdict = judge(records)[-1]
    assert (verdict.outcome, verdict.agrees, verdict.fails) == ("clean", False, True)
    assert [each.reason for each in verdict.recorded.report] == [reason]
