"""Summaries that the API makes, at a threshold or on demand, and those that a client makes."""

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from inspector.engine.verdict import Fate
from inspector.protocol.exchange import Place
from tests.engine.judging import analyse, confirmed, fates, judge, outcomes, results, unanswered
from tests.synthetic import Session, call, say, system_message, think, tool, user
from tests.synthetic.api import BINDING_BETA, ON_DEMAND_BETA

KEPT, GONE, MESSAGES = Fate.KEPT, Fate.COMPACTED, Fate.MESSAGES_CHANGED
THRESHOLD = {"edits": [{"type": "compact_20260112"}]}


def past_the_threshold(session=None, summary="So far."):
    """Two turns, one in message 5 that opens with a summary, and one more."""
    session = (session or Session()).turns(2)
    session.params["context_management"] = THRESHOLD
    session.turn({"type": "compaction", "content": summary}, think("On."), call("read_file"))
    return session.turns(1)


def test_what_precedes_a_threshold_summary_is_ignored():
    session = past_the_threshold()
    session.messages[0] = user("Rewritten.")
    assert confirmed(session.turns(1)) == [GONE, GONE, KEPT, KEPT]


def test_what_precedes_a_threshold_summary_may_be_deleted():
    session = past_the_threshold()
    del session.messages[:5]
    assert confirmed(session.turns(1)) == [KEPT, KEPT]


def test_system_still_counts_after_a_threshold_summary():
    session = past_the_threshold()
    session.system = "Changed."
    assert confirmed(session.turns(1)) == [GONE, GONE, Fate.SYSTEM_CHANGED, Fate.SYSTEM_CHANGED]


def test_an_edited_summary_fails_later_thinking():
    session = past_the_threshold()
    session.messages[5]["content"][0]["content"] = "Improved."
    assert confirmed(session.turns(1)) == [GONE, GONE, MESSAGES, MESSAGES]


def test_a_summary_left_out_fails_later_thinking():
    session = past_the_threshold()
    del session.messages[5]["content"][0]
    assert confirmed(session.turns(1)) == [KEPT, KEPT, MESSAGES, MESSAGES]


def test_a_summary_without_content_is_no_boundary():
    session = Session().turns(2)
    session.turn({"type": "compaction", "content": None}, think("On."), call("read_file"))
    session.messages[0] = user("Rewritten.")
    assert confirmed(session.turns(1)) == [MESSAGES] * 3


def test_old_turns_put_back_after_a_threshold_summary_fail():
    session = Session(context_management=THRESHOLD).turns(2)
    session.turn({"type": "compaction", "content": "So far."})
    session.messages = [session.messages[5], user("Go on."), *session.messages[3:5]]
    assert confirmed(session.turns(1)) == [MESSAGES]


def referring_to_a_deferred_tool():
    session = Session(tools=[tool("read_file"), tool("deploy", defer_loading=True)]).turns(1)
    return session.results([{"type": "tool_reference", "tool_name": "deploy"}])


def test_a_reference_ahead_of_a_threshold_summary_binds_nothing():
    session = past_the_threshold(referring_to_a_deferred_tool())
    session.tools.pop()
    assert confirmed(session.turns(1)) == [GONE] * 3 + [KEPT] * 2


def test_a_reference_summarised_on_demand_binds_nothing():
    session = referring_to_a_deferred_tool().turns(1).prompt()
    session.compact(3)
    session.tools.pop()
    assert confirmed(session.turns(1)) == [KEPT]


@pytest.fixture
def compacted():
    """A signed summary in place of the first turn, and two turns kept after it."""
    session = Session().turns(3)
    session.turn(keep=False)
    session.compact(3)
    return session


def test_turns_kept_after_a_signed_summary_keep_their_thinking(compacted):
    assert confirmed(compacted.turns(2)) == [KEPT] * 3


def test_thinking_outlives_two_summaries(compacted):
    compacted.turns(1).prompt().compact(3, "More work.")
    assert confirmed(compacted.turns(1)) == [KEPT] * 2


def test_kept_turns_must_come_straight_after_the_summarised_ones(compacted):
    del compacted.messages[1:3]
    assert confirmed(compacted.turns(1)) == [MESSAGES]


def test_a_message_between_the_summary_and_the_kept_turns(compacted):
    compacted.messages.insert(1, user("Carry on."))
    assert confirmed(compacted.turns(1)) == [MESSAGES] * 2


def test_summarised_messages_sent_again_after_the_summary():
    session = Session().turns(2).prompt()
    summarised = session.messages[:3]
    session.compact(3)
    session.messages[1:1] = summarised
    assert confirmed(session.turns(1)) == [MESSAGES] * 2


@pytest.mark.parametrize(
    ("change", "fate"),
    [
        ({"model": "claude-opus-5"}, MESSAGES),
        ({"system": "Summarise."}, Fate.SYSTEM_CHANGED),
        ({"tools": []}, Fate.TOOLS_CHANGED),
    ],
)
def test_the_summary_must_be_made_in_the_same_setting(change, fate):
    session = Session().turns(3).prompt()
    asking = session.fork(**change)
    asking.compact(3)
    session.messages, session.betas = asking.messages, asking.betas
    assert confirmed(session.turns(1)) == [fate] * 2


@pytest.mark.parametrize("first_kept", [user("And also."), system_message("Be brief.")])
def test_the_first_kept_message_must_not_fold_into_the_summarised_ones(first_kept):
    session = Session().turns(1).prompt()
    session.messages.append(first_kept)
    session.turns(1).prompt().compact(3)
    assert fates(unanswered(session)) == [MESSAGES]


def test_thinking_made_after_a_summary_needs_that_summary():
    session = Session().turns(2).prompt()
    summarised = session.messages[:3]
    session.compact(3)
    session.turns(1).messages[:1] = summarised
    assert confirmed(session.turns(1)) == [KEPT, KEPT, MESSAGES]


def test_summaries_asked_for_at_once_go_to_their_own_conversations():
    one = Session().turns(3)
    other = one.fork(messages=[]).turns(3)
    one.prompt().compact(3, "One.")
    other.prompt().compact(3, "Other.")
    assert confirmed(one.turns(1)) == confirmed(other.turns(1)) == [KEPT] * 2


def test_a_summary_made_outside_the_capture_leaves_kept_thinking_unknown(compacted):
    del compacted.records[-1]
    assert fates(unanswered(compacted)) == [Fate.UNSEEN_SUMMARY] * 2


def test_a_signed_summary_must_be_unchanged(compacted):
    compacted.messages[0]["content"][0]["content"] = "Improved."
    assert [fault.cause for fault in judge(unanswered(compacted))[-1].faults] == [
        "compaction_invalid"
    ]


def test_a_signed_summary_must_come_first(compacted):
    compacted.messages.insert(0, user("Hello."))
    assert outcomes(unanswered(compacted))[-1] == "rejected"


@pytest.mark.parametrize(
    "params",
    [
        {"context_management": THRESHOLD},
        {"output_config": {"format": {"type": "json_schema"}}},
        {"stop_sequences": ["x"]},
    ],
)
def test_what_a_compaction_request_may_not_carry(params):
    session = Session().turns(1).need(ON_DEMAND_BETA)
    records = unanswered(session, compaction={"type": "summarize"}, **params)
    assert [fault.cause for fault in judge(records)[-1].faults] == ["parameter_invalid"]


def test_a_compaction_request_needs_a_finished_turn_and_a_model_that_has_it():
    for session in (Session().turns(1), Session("claude-haiku-4-5").prompt()):
        (verdict,) = judge([session.body(compaction={"type": "summarize"})])
        assert [fault.path for fault in verdict.faults] == ["compaction"]


def test_a_clients_summary_fails_the_turns_kept_after_it():
    session = Session().turns(3)
    session.messages[:3] = [user("Summary.")]
    assert confirmed(session.turns(2)) == [MESSAGES, MESSAGES, KEPT]


def test_a_clients_summary_alone_is_safe():
    session = Session().turns(3)
    session.messages = [user("Summary."), {"role": "assistant", "content": [say("Understood.")]}]
    assert confirmed(session.turns(2)) == [KEPT]


@pytest.mark.parametrize("opening", [1, 3])
def test_a_request_for_a_summary_produced_no_earlier_turn(opening):
    """After a cut, its messages are exactly those ahead of the kept turn. That proves nothing."""
    session = Session(behavior="drop_block").turns(3)
    del session.messages[opening:5]
    session.turns(1).compact(opening)
    predicted = outcomes(session.turns(1).bodies)
    assert session.expected[3]["outcome"] == "dropped"
    assert predicted[3] in ("dropped", "unknown")
    assert predicted[:4] == outcomes(session.bodies[:4])


def test_a_summary_of_a_rewritten_opening_is_known_by_the_latest_request():
    """No request that produced a kept turn opened so. A later summary is then not taken for it."""
    session = Session(behavior="drop_block").turns(3)
    session.messages[0] = user("Rewritten.")
    session.turns(1).compact(1)
    session.turns(1).compact(7)
    session.turns(1)
    assert outcomes(session.bodies) == [each["outcome"] for each in session.expected]


# What the API rejects around a signed summary

BUDGET = {"task_budget": {"type": "tokens", "total": 50_000}}
REMAINING = {"task_budget": BUDGET["task_budget"] | {"remaining": 0}}


def faults_of_next(session, **params):
    """The path and error code of each fault, once the reference API has agreed on the outcome."""
    records = unanswered(session, **params)
    verdict = judge(records)[-1]
    answer = session.recording.api.answer(records[-1]["request"], [say("Ok.")], betas=session.betas)
    assert verdict.outcome == answer.outcome
    return [(fault.path, fault.code) for fault in verdict.faults]


@pytest.mark.parametrize(
    ("params", "faults"),
    [
        ({"output_config": BUDGET}, []),
        ({"output_config": REMAINING}, [("output_config.task_budget.remaining", "")]),
        ({"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}, []),
        ({"context_management": THRESHOLD}, [("context_management", "")]),
        ({"thread": {"type": "create"}}, [("thread", "thread_unsupported_request")]),
    ],
)
def test_parameters_beside_a_signed_summary(compacted, params, faults):
    assert faults_of_next(compacted, **params) == faults


@pytest.mark.parametrize(
    ("params", "faults"),
    [
        ({}, []),
        ({"output_config": REMAINING}, [("output_config.task_budget.remaining", "")]),
        ({"thread": {"type": "create"}}, [("compaction", "thread_unsupported_request")]),
    ],
)
def test_parameters_of_a_request_for_a_summary(compacted, params, faults):
    assert faults_of_next(compacted, compaction={"type": "summarize"}, **params) == faults


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("other", [[], ["compact-2026-01-12"]])
def test_on_demand_compaction_needs_its_own_beta_value(compacted, asks, other):
    session = Session().turns(1) if asks else compacted
    session.betas = [BINDING_BETA, *other]
    params = {"compaction": {"type": "summarize"}} if asks else {}
    assert faults_of_next(session, **params) == [("compaction", "")]
    assert judge(unanswered(session, **params))[-1].faults[0].beta == ON_DEMAND_BETA


@pytest.mark.parametrize("beta", ["compact-2027-03-01", "something-new-2027-01-01"])
def test_a_later_or_an_unfamiliar_beta_value_may_turn_it_on(compacted, beta):
    compacted.betas = [BINDING_BETA, beta]
    assert outcomes(unanswered(compacted))[-1] == "clean"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"tool_changes": []}, None),
        ({"tool_changes": None, "encrypted_content": None}, None),
        ({"cache_control": {"type": "ephemeral"}}, None),
        ({"citations": None}, ("messages.0.content.0.citations", "")),
        ({"text": None}, ("messages.0.content.0.text", "")),
        ({"content": "Improved."}, ("messages.0.content.0", "compaction_content_mismatch")),
        (
            {"tool_changes": [{"type": "tool_removal", "tool": {"name": "run_tests"}}]},
            ("messages.0.content.0", "compaction_tool_changes_mismatch"),
        ),
    ],
)
def test_fields_of_a_signed_summary(compacted, fields, fault):
    compacted.messages[0]["content"][0] |= fields
    assert faults_of_next(compacted) == ([fault] if fault else [])


def test_a_signed_summary_whose_signature_was_cut(compacted):
    block = compacted.messages[0]["content"][0]
    block["signature"] = block["signature"][:40]
    assert faults_of_next(compacted) == [("messages.0.content.0", "compaction_signature_invalid")]


def test_another_summary_may_say_the_same(compacted):
    other = compacted.fork(messages=[]).user("Another task.").turns(2).prompt()
    other.compact(3)
    assert faults_of_next(other) == []


def test_null_fields_that_the_api_took_were_added_by_the_recorder(compacted):
    record = compacted.turn()
    record["request"]["messages"][0]["content"][0]["citations"] = None
    assert outcomes(compacted)[-1] == "clean"


def test_a_signed_summary_must_be_first_and_alone(compacted):
    twice = compacted.fork(messages=[compacted.messages[0], *compacted.messages])
    assert faults_of_next(twice) == [("messages.1.content.0", "compaction_block_ambiguous")]
    compacted.messages.insert(0, user("Hello."))
    assert faults_of_next(compacted) == [("messages.1.content.0", "compaction_block_misplaced")]


@pytest.mark.parametrize(("summarised", "role"), [(3, "assistant"), (4, "user")])
def test_a_signed_summary_may_share_its_message_with_the_first_kept_turn(summarised, role):
    session = Session()
    for _ in range(4):
        session.turn(think("Hm."), "Done.")
    session.turn(keep=False)
    session.compact(summarised)
    summary, first_kept = session.messages[:2]
    assert first_kept["role"] == role
    session.messages[:2] = [first_kept | {"content": summary["content"] + first_kept["content"]}]
    assert set(confirmed(session.turns(2))) == {KEPT}


def test_a_lone_summary_may_be_summarised_again(compacted):
    compacted.turns(1).prompt().compact(1, "Shorter.")
    assert confirmed(compacted.turns(1)) == [KEPT] * 3


def test_a_lone_summary_may_be_summarised_again_ahead_of_a_user_message():
    session = Session().turns(2).prompt()
    session.compact(len(session.messages))
    session.user("Go on.").turns(2).prompt().compact(1, "Shorter.")
    assert confirmed(session.turns(1)) == [KEPT] * 2


def test_a_second_summary_does_not_mend_a_turn_that_the_first_one_split():
    session = Session().user("First.").user("Second.").turns(1).prompt()
    session.compact(1)
    session.compact(1, "Shorter.")
    assert results(judge(session.turns(1))) == session.expected
    assert fates(session) == [MESSAGES]


def test_a_request_for_a_summary_needs_something_to_summarise():
    (verdict,) = judge([Session().user(" ").body(compaction={"type": "summarize"})])
    assert [fault.code for fault in verdict.faults] == ["compaction_nothing_to_summarize"]


def test_the_sdks_try_of_a_thread_is_no_fault_of_the_history(compacted):
    error = {"message": "Not on a thread.", "details": {"error_code": "thread_unsupported_request"}}
    records = unanswered(compacted, thread={"type": "create"})
    records[-1] |= {"status": 400, "response": {"type": "error", "error": error}}
    assert not judge(records)[-1].fails


def test_a_signed_summary_with_another_opaque_field(compacted):
    compacted.messages[0]["content"][0]["encrypted_content"] = "abc"
    (fault,) = judge(unanswered(compacted))[-1].faults
    assert fault.code == "compaction_signature_invalid"


def test_a_signed_summary_is_known_in_the_next_file(compacted):
    *earlier, last = from_records(unanswered(compacted)).exchanges
    verdict = analyse([*earlier, replace(last, place=Place("next.jsonl", "1"))]).verdicts[-1]
    assert list(verdict.fates) == [KEPT] * 2


@pytest.mark.parametrize("bare", [False, True])
def test_a_request_that_holds_only_a_signed_summary_carries_on_from_its_asker(bare):
    session = Session().turns(2).prompt()
    session.compact(5)
    session.turns(2)
    verdicts = judge(session.bodies if bare else session.records)
    assert [(each.conversation, each.baseline) for each in verdicts[3:]] == [(1, 3), (1, 4)]


def test_a_fault_ahead_of_a_threshold_summary_is_ignored():
    session = past_the_threshold()
    del session.messages[2]
    assert outcomes(unanswered(session))[-1] == "clean"


def test_a_reply_after_a_threshold_summary_needs_no_known_request():
    """It is bound to the summary alone, so any request that could have compacted will do."""
    session = Session(context_management=THRESHOLD).user("One.")
    session.fork(messages=[]).user("Two.").turns(1)
    session.send({"type": "compaction", "content": "So far."}, think("On."), call("read_file"))
    del session.messages[0]
    verdicts = judge(session.turns(1).bodies)
    assert (list(verdicts[-1].fates), [each.turn for each in verdicts]) == ([KEPT], [None] * 3)
    assert judge(session.bodies[1:])[0].turn is not None


def test_thinking_ahead_of_a_summary_in_its_own_reply_is_compacted_and_the_rest_is_a_chain():
    session = Session().turns(1)
    summary = {"type": "compaction", "content": "So far."}
    session.turn(think("Before."), summary, think("One."), "Look.", think("Two."), "Done.")
    assert fates(session.turns(2)) == [Fate.COMPACTED] * 2 + [Fate.KEPT] * 3
    assert fates(session.bodies) == fates(session)


def test_thinking_that_is_left_out_of_the_reply_with_a_summary_is_not_called_compacted():
    session = Session().turns(1)
    session.turn({"type": "compaction", "content": "So far."}, think("One."), "Done.")
    assert fates(session.strip_thinking(3).turns(1)) == [Fate.COMPACTED, Fate.LEFT_OUT]
