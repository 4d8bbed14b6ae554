"""Who made a block and who reads it: model switches, fallbacks and accounts."""

from copy import deepcopy

import pytest

from inspector.engine.verdict import Fate
from tests.engine.judging import confirmed, fates, judge, outcomes, unanswered, without
from tests.synthetic import Session, call, say, system_message, think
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


def test_a_fallback_block_moved_into_a_run_is_rejected():
    session = Session()
    session.turn(say("Let me"), fallback(), think("One."), think("Two."), call("read_file"))
    content = session.turns(1).messages[1]["content"]
    content[1], content[2] = content[2], content[1]
    (fault,) = judge(unanswered(session))[-1].faults
    assert (fault.cause, fault.path) == ("fallback_mishandled", "messages.1.content.1")


def test_a_fallback_may_show_only_in_the_content():
    session = fallen_back(say("Let me"))
    session.records[-1]["response"]["model"] = FABLE_5_1
    assert judge(session)[-1].setting.model.id == OPUS_5


def test_what_the_refusing_model_thought_is_its_own():
    verdict = judge(unanswered(fallen_back(think("Hm."))))[-1]
    entries = [(slot.block.producer.id, slot.block.superseded) for slot in verdict.slots]
    assert entries == [(FABLE_5_1, False), (FABLE_5_1, True), (OPUS_5, False)]


@pytest.mark.parametrize("answered", [False, True])
def test_only_a_server_call_with_its_result_is_expected_back_after_a_fallback(answered):
    server_call = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srv", "content": []}
    session = Session()
    session.turn(server_call, *[result] * answered, fallback(), think("On."), call("read_file"))
    del session.messages[1]["content"][: 0 if answered else 1]
    assert fates(unanswered(session)) == [KEPT]


@pytest.mark.parametrize(
    ("named", "serving"),
    [("gateway-pool-7", FABLE_5_1), ("gpt-6", "gpt-6"), (OPUS_5_5, OPUS_5_5)],
)
def test_the_name_in_an_answer_counts_if_it_is_known(named, serving):
    records = Session(FABLE_5_1).turns(1).records
    records[0]["response"]["model"] = named
    assert judge(records)[0].setting.model.id == serving


def test_a_fallback_does_not_change_what_an_alias_stands_for():
    records = unanswered(fallen_back(say("Let me")))
    for record in records:
        record["request"]["model"] = "smart"
    assert [verdict.setting.model.id for verdict in judge(records)] == [
        FABLE_5_1,
        OPUS_5,
        FABLE_5_1,
    ]


def test_another_vendor_reads_only_its_own_blocks_and_signs_none_for_claude():
    records = Session(FABLE_5_1).turns(4).records
    for record in records[1:3]:
        record["response"]["model"] = "gpt-6"
        del record["response"]["input_transformations"]
    assert [list(verdict.fates) for verdict in judge(records)[1:]] == [
        [Fate.UNLISTED_READER],
        [Fate.UNLISTED_READER, KEPT],
        [KEPT, Fate.BAD_SIGNATURE, Fate.BAD_SIGNATURE],
    ]


def test_parameters_are_checked_against_the_model_that_overrides():
    manual = {"type": "enabled", "budget_tokens": 2000}
    body = Session("claude-opus-4-5").prompt().body(thinking=manual)
    assert (outcomes([body]), outcomes([body], model=FABLE_5_1)) == (["clean"], ["rejected"])


def test_a_system_message_that_another_vendor_answered_is_checked_again_for_claude():
    session = Session("claude-opus-4-5", behavior=None).prompt()
    session.messages.append(system_message("Be brief."))
    asked = session.body()
    reply = {"type": "message", "model": "gpt-6", "content": [call("read_file") | {"id": "c" * 30}]}
    session.messages.append({"role": "assistant", "content": reply["content"]})
    answered, later = judge([{"request": asked, "response": reply}, session.prompt().body()])
    assert not answered.faults
    assert later.faults and later.faults == judge([session.body()])[0].faults
