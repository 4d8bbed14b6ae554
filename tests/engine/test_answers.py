"""What one recorded answer settles for later requests, and what it leaves open."""

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from inspector.engine.engine import Engine, Options
from inspector.engine.evidence import is_folded, passed_prefix_check
from inspector.engine.verdict import Fate
from inspector.protocol.request import Message
from tests.engine.judging import analyse, analysed, fates, judge, outcomes, unanswered
from tests.synthetic import Session, say, think, user
from tests.synthetic.api import BOUND, FABLE_5_1, FABLE_5_2, OPUS_4_8, OPUS_5_6, SONNET_5_5

KEPT, UNSEEN = Fate.KEPT, Fate.UNSEEN_ORIGIN
MYTHOS = "claude-mythos-5-1"


def with_error(record, message):
    return record | {"status": 400, "response": {"type": "error", "error": {"message": message}}}


def without_report(record):
    answer = dict(record["response"])
    answer.pop("input_transformations", None)
    return record | {"response": answer}


def edited(session):
    session.system += " Be brief."
    return session.turns(1)


# The age of the account


def conversation(task, account, answered=True, seed=0):
    """Its last request has a failing block, and does not say what to do about that."""
    session = Session(behavior=None, betas=[], account=account, seed=seed).user(task).turns(2)
    *records, last = edited(session).records
    return [*records, last if answered else {"request": last["request"]}]


def engine_after(*records, **options):
    engine = Engine(Options(**options))
    for exchange in from_records(records).exchanges:
        engine.add(exchange)
    return engine


def without_times(*conversations):
    records = (each for one in conversations for each in one)
    return [{key: value for key, value in each.items() if key != "timestamp"} for each in records]


def test_an_age_that_shows_late_changes_the_outcomes_of_earlier_conversations():
    records = without_times(conversation("One.", "old", False), conversation("Two.", "old", seed=1))
    engine = engine_after(*records[:-1])
    assert (engine.verdict(3).outcome, engine.take_revised()) == ("rejected", set())
    engine.add(from_records(records).exchanges[-1])
    assert (engine.verdict(3).outcome, engine.take_revised()) == ("allowed", {3})


def test_where_conversations_show_both_ages_the_others_take_the_assumed_one():
    silent = conversation("One.", "old", answered=False)
    both = conversation("Two.", "old", seed=1), conversation("Three.", "new", seed=2)
    records = without_times(silent, *both)
    assert outcomes(records)[2::3] == ["rejected", "allowed", "rejected"]
    assert outcomes(records, assumed_account="old")[2::3] == ["allowed", "allowed", "rejected"]
    assert analysed(records).shown_accounts == {2: "old", 3: "new"}


def test_a_400_takes_back_the_age_that_its_conversation_had_lent_to_others():
    session = Session(behavior=None, betas=[], account="old", seed=1).user("Two.").turns(2)
    edited(session)
    *allowed, last = edited(session).records
    shown = [*allowed, with_error(last, f"messages.1.content.0: {BOUND}")]
    records = without_times(conversation("One.", "old", answered=False), shown)
    assert outcomes(records[:-1], assumed_account="old")[2::3] == ["allowed", "allowed"]
    assert outcomes(records, assumed_account="old")[2::3] == ["rejected", "rejected"]


def test_a_conversations_own_earlier_requests_follow_the_age_that_it_shows():
    first, second = conversation("One.", "new"), conversation("Two.", "old", seed=1)
    session = Session(behavior=None, betas=[], account="old", seed=2).user("Three.").turns(2)
    *start, silent, shown = edited(edited(session)).records
    records = without_times(first, second, [*start, {"request": silent["request"]}, shown])
    assert outcomes(records)[-2:] == ["allowed", "allowed"]


def test_a_plain_200_shows_no_age_unless_a_block_failed():
    late = Session(behavior=None, betas=[]).turns(3).records[1:]
    assert analysed(late).shown_accounts == {}


def test_a_model_that_does_not_check_shows_no_age():
    *records, last = Session(OPUS_4_8, behavior=None).turns(2).records
    assert analysed([*records, with_error(last, BOUND)]).shown_accounts == {}


def test_a_forgotten_conversation_still_lends_its_age():
    records = without_times(conversation("One.", "old"), conversation("Two.", "old", False, seed=1))
    engine = engine_after(*records[:3])
    engine.forget(1)
    *_, last = (engine.add(each) for each in from_records(records).exchanges[3:])
    assert last.outcome == "allowed"


def test_a_preview_has_its_outcome():
    *sent, last = conversation("One.", "new", answered=False)
    assert engine_after(*sent).preview(from_records([last]).exchanges[0]).outcome == "rejected"


# Whether an answer would have shown a failure


@pytest.mark.parametrize(
    ("settings", "changes", "has_passed"),
    [
        ({"behavior": "error"}, {}, True),
        ({"behavior": "drop_block"}, {}, False),
        ({"behavior": None}, {}, False),
        ({"behavior": None, "model": OPUS_5_6}, {}, True),
        ({"behavior": None, "model": OPUS_5_6}, {"endpoint": "batch"}, False),
        ({"behavior": None, "model": MYTHOS}, {"platform": "bedrock"}, False),
        (
            {"behavior": "error"},
            {"response_headers": {"anthropic-thinking-prefix-mismatch": "block=messages.1"}},
            False,
        ),
    ],
)
def test_a_200_without_a_report_clears_a_block_only_where_it_would_have_been_a_400(
    settings, changes, has_passed
):
    last = without_report(Session(**settings).turns(2).records[-1])
    (verdict,) = judge([last | {"format_version": 1} | changes])
    assert passed_prefix_check(verdict, verdict.slots[0]) is has_passed


# Blocks from before the capture


def vouched_for(model=FABLE_5_1):
    """A session whose first recorded answer has shown that its two older blocks are valid."""
    session = Session(model).turns(3)
    del session.records[:2]
    return session


def test_an_error_about_something_else_neither_vouches_for_blocks_nor_faults_them():
    last = with_error(vouched_for().records[-1], "messages.3.content.0: prompt is too long")
    assert fates([last]) == [UNSEEN, UNSEEN]


def test_a_400_faults_only_the_blocks_whose_origin_is_missing():
    *records, last = vouched_for().turns(1).records
    records = [without_report(each) for each in records]
    rejected = with_error(last, f"messages.1.content.0: {BOUND}")
    assert fates([*records, rejected]) == [Fate.REFUSED_BEFORE, Fate.REFUSED_BEFORE, KEPT]


def test_a_block_that_was_valid_for_one_model_is_unknown_for_another():
    session = vouched_for()
    assert fates(unanswered(session)) == [KEPT] * 3
    assert fates(unanswered(session, model=FABLE_5_2)) == [UNSEEN, UNSEEN, KEPT]


@pytest.mark.parametrize(
    ("then", "now", "is_known"),
    [("a", "a", True), ("a", "", True), ("", "b", True), ("a", "b", False)],
)
def test_an_organization_matters_only_where_both_answers_name_another(then, now, is_known):
    records = vouched_for(SONNET_5_5).turns(1).records
    records[-1] = without_report(records[-1])
    for record, organization in zip(records, (then, now), strict=True):
        record["response_headers"]["anthropic-organization-id"] = organization
    assert fates(records) == ([KEPT] * 3 if is_known else [UNSEEN, UNSEEN, Fate.OTHER_ACCOUNT])


@pytest.mark.parametrize(
    ("first", "second", "fate"),
    [
        (FABLE_5_1, FABLE_5_2, Fate.SYSTEM_CHANGED),
        (OPUS_4_8, FABLE_5_1, UNSEEN),
        ("claude-opus-5-5", "claude-fable-5", UNSEEN),
        (FABLE_5_2, FABLE_5_1, UNSEEN),
    ],
    ids=["both check", "the first does not", "the second does not", "it may be unreadable"],
)
def test_an_edit_fails_a_block_without_an_origin_only_if_both_readers_check_it(first, second, fate):
    session = Session(first, behavior=None).turns(2)
    session.system += " Be brief."
    assert fates([session.bodies[-1], session.prompt().body(model=second)])[0] == fate


def test_blocks_without_an_origin_are_a_chain_from_their_first_replay_on():
    session = Session().turns(4)
    first = session.bodies[-1]
    assert fates([first, session.strip_thinking(3).prompt().body()])[:3] == [
        UNSEEN,
        Fate.LEFT_OUT,
        Fate.BROKEN_CHAIN,
    ]


def test_a_block_that_was_first_seen_with_none_ahead_of_it_may_follow_any():
    session = Session().turns(3)
    first = session.fork().strip_thinking(1).prompt().body()
    assert fates([first, session.turns(1).prompt().body()])[:3] == [UNSEEN] * 3


def test_a_model_drop_that_an_answer_reports_ends_a_failure_that_was_only_assumed():
    session = Session(FABLE_5_2).turns(2)
    session.model = FABLE_5_1
    session.turns(1)
    edited(session)
    first, last = session.records[-2:]
    assert fates([{"request": first["request"]}, {"request": last["request"]}])[0] != UNSEEN
    assert fates([{"request": first["request"]}, last])[:2] == [UNSEEN, UNSEEN]


def test_an_answer_that_vouches_for_every_block_makes_the_request_healthy():
    (verdict,) = judge(vouched_for().records)
    assert (verdict.keeps_all, verdict.failing_count, verdict.outcome) == (True, 0, "clean")


def test_a_request_that_is_not_whole_is_compared_with_no_answer():
    (exchange,) = from_records(vouched_for().records).exchanges
    (verdict,) = analyse([replace(exchange, incomplete="its tools are missing")]).verdicts
    assert (list(verdict.fates), verdict.agrees) == ([Fate.PARTIAL_REQUEST] * 2, None)

    (first,) = from_records(Session().turns(1).records).exchanges
    (verdict,) = analyse([replace(first, incomplete="its tools are missing")]).verdicts
    assert (verdict.outcome, verdict.is_fully_judged) == ("unknown", False)


# Agreement


def test_the_diagnostic_header_agrees_with_a_single_failing_block():
    *records, last = edited(Session().turns(1)).records
    header = {"response_headers": {"anthropic-thinking-prefix-mismatch": "block=messages.1"}}
    assert judge([*records, without_report(last) | header])[-1].agrees is True


def test_any_400_agrees_with_a_predicted_fault():
    session = Session().turns(1).user("Stop.")
    assert judge([with_error(session.send(), "Bad request.")])[-1].agrees is True


def test_a_400_for_modified_thinking_is_open_where_a_block_is_unknown():
    error = "`thinking` blocks in the latest assistant message cannot be modified."
    *records, last = Session().turns(2).records
    agreements = [
        judge(each)[-1].agrees
        for each in ([*records, with_error(last, error)], [with_error(last, error)])
    ]
    assert agreements == [False, None]


@pytest.mark.parametrize(("behavior", "account"), [("drop_block", "new"), (None, "old")])
def test_an_empty_report_disagrees_with_a_gap_in_the_chain(behavior, account):
    session = Session(behavior=behavior, account=account).turns(3).strip_thinking(3).turns(1)
    session.records[-1]["response"]["input_transformations"] = []
    assert judge(session, account=account)[-1].agrees is False


def test_a_report_of_only_the_first_block_behind_a_gap_disagrees_where_blocks_are_dropped():
    session = Session().turns(4).strip_thinking(3).turns(1)
    del session.records[-1]["response"]["input_transformations"][1:]
    assert judge(session)[-1].agrees is False


@pytest.mark.parametrize(
    ("roles", "is_unreliable"),
    [
        ("user assistant user", False),
        ("user assistant assistant", True),
        ("user assistant user user", False),
        ("user assistant system", False),
        ("system assistant user", True),
    ],
)
def test_only_what_precedes_a_message_or_continues_its_turn_folds_its_position(
    roles, is_unreliable
):
    messages = [Message({"role": role, "content": "Text."}) for role in roles.split()]
    assert is_folded(messages, 1) is is_unreliable


# Recorders that lose something


@pytest.mark.parametrize(
    ("behavior", "is_answered", "judged_as"),
    [(None, True, "drop_block"), (None, False, ""), ("error", True, "error")],
)
def test_a_reply_stands_in_for_a_setting_only_where_the_recorder_lost_it(
    behavior, is_answered, judged_as
):
    (record,) = Session(behavior=behavior).turns(1).records
    record = record if is_answered else {"request": record["request"]}
    assert judge([record | {"format_version": 1, "settings": False}])[0].behavior == judged_as


def test_other_thinking_text_is_no_flaw_where_the_recorder_does_not_keep_it():
    session = Session().turns(1)
    session.messages[1]["content"][0]["thinking"] = "<REDACTED>"
    first, second = unanswered(session)
    assert judge([first, second | {"format_version": 1, "thinking_text": False}])[-1].flawed == ()


def test_a_reply_that_stops_early_is_not_what_its_replay_is_held_to():
    session = Session()
    record = session.turn(think("Hm."), "All of the answer.")
    cut = record["response"] | {"content": [record["response"]["content"][0], say("All of")]}
    records = [record | {"format_version": 1, "response": cut, "response_complete": False}]
    session.turn(think("More."), "Done.")
    verdict = judge([*records, session.records[-1]])[-1]
    assert (verdict.turns[0][1].is_recorded, verdict.outcome) == (False, "clean")


@pytest.mark.parametrize("how", ["counted", "rejected"])
def test_a_request_that_got_no_reply_is_nobodys_origin(how):
    session = Session().user("Fix it.")
    answered = session.turn()
    bare = {"request": answered["request"]}
    if how == "counted":
        first = bare | {"url": answered["url"] + "/count_tokens"}
    else:
        first = with_error(bare, "messages.0: `tool_use` ids must be unique") | {"status": 200}
    assert fates([first, {"request": session.prompt().body()}]) == [UNSEEN]


def test_the_model_in_the_url_counts_where_the_body_names_none():
    (record,) = Session(platform="vertex").turns(1).records
    body = {key: value for key, value in record["request"].items() if key != "model"}
    assert judge([{"url": record["url"], "request": body}])[0].setting.model.id == FABLE_5_1


def test_another_vendors_request_is_held_to_none_of_claudes_rules():
    body = Session(behavior=None).turns(1).user("Stop.").body()
    (exchange,) = from_records([body]).exchanges
    assert analyse([exchange]).verdicts[0].faults
    assert not analyse([replace(exchange, model="gpt-6")]).verdicts[0].faults


def test_no_block_is_assumed_for_a_model_that_may_not_think():
    session = Session(OPUS_4_8, behavior=None)
    session.turn("Hello.")
    session.messages.append(user("Go on."))
    records = unanswered(session)
    assert [fates(records, model=each) for each in (OPUS_5_6, "claude-opus-4-6")] == [[KEPT], []]


def test_a_report_shows_the_age_even_where_no_body_explains_it():
    *records, last = Session(behavior=None, account="old").turns(2).records
    last["response"]["input_transformations"] = [
        {
            "type": "thinking_mismatch_allowed",
            "path": "messages.1.content.0",
            "reason": "prefix_binding_mismatch",
        }
    ]
    analysis = analysed([*records, last])
    assert (analysis.verdicts[-1].keeps_all, analysis.shown_accounts) == (True, {1: "old"})
