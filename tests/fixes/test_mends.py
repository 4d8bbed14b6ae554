"""Exactly what each mend makes of a malformed request, and what it tells the user."""

import pytest
from msgspec.structs import replace

from inspector.fixes.rejected_blocks import still_has_rejected_setting
from inspector.fixes.repair import repair
from inspector.fixes.score import Ending
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import (
    applied,
    chat,
    last_body,
    next_unanswered,
    rankings,
    records_of,
    rejected_with,
    result,
    roles,
    warnings_of,
    why_not,
)
from tests.synthetic import Session, call, say, system_message, think, user
from tests.synthetic.api import BINDING_BETA, OPUS_5_6

NO_CONTROLS = "thinking.adaptive.block_binding: Extra inputs are not permitted"
NO_BETA = f"Unexpected value(s) `{BINDING_BETA}` for the `anthropic-beta` header."
NO_TYPE = "thinking.type: Field required"
EMPTY_TEXT = "messages: text content blocks must be non-empty"
BINDING = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def calling(*ids):
    return {"role": "assistant", "content": [call("read_file") | {"id": each} for each in ids]}


def body_of(*messages):
    return Session().body(messages=list(messages))


def outline(body):
    """Each message as its role, and then the text or the id of each block."""

    def name(block):
        if block["type"] == "tool_result":
            return ("error " if block.get("is_error") else "result ") + block["tool_use_id"]
        return block.get("text") or block["id"]

    return [[each["role"], *map(name, each["content"])] for each in body["messages"]]


# Tool rounds

REPLY = {"role": "assistant", "content": [say("Done.")]}


@pytest.mark.parametrize(
    ("ending", "mended"),
    [
        ([user("Stop.")], [["user", "error a", "error b", "Stop."]]),
        ([user(result("b"))], [["user", "error a", "result b"]]),
        ([user("Wait."), user(result("a"))], [["user", "error b", "Wait."], ["user", "result a"]]),
        (
            [system_message("Be brief."), user(result("a"))],
            [["user", "error b"], ["system", "Be brief."], ["user", "result a"]],
        ),
        (
            [user("Stop."), REPLY, user(result("a"), "Late.")],
            [["user", "error a", "error b", "Stop."], ["assistant", "Done."], ["user", "Late."]],
        ),
    ],
    ids=["no result", "one of two", "in a later message", "behind a system message", "too late"],
)
def test_only_the_calls_that_their_turn_leaves_open_are_answered(ending, mended):
    sent = last_body([body_of(user("Go."), calling("a", "b"), *ending)], "pair-tool-calls")
    assert outline(sent) == [["user", "Go."], ["assistant", "a", "b"], *mended]


def test_an_earlier_round_has_no_bearing_on_which_calls_are_answered():
    messages = user("Go."), calling("a"), user(result("a")), calling("b"), user("Stop.")
    sent = last_body([body_of(*messages)], "pair-tool-calls")
    assert outline(sent)[-1] == ["user", "error b", "Stop."]
    assert "answered with an error" in warnings_of([body_of(*messages)], "pair-tool-calls")


@pytest.mark.parametrize(
    ("messages", "last"),
    [
        ([user(result("x"), "Go.")], ["user", "Go."]),
        ([calling("a"), user(result("a"), result("x"))], ["user", "result a"]),
        (
            [user("Go."), calling("a", "b"), user(result("a")), user(result("b"), result("x"))],
            ["user", "result b"],
        ),
        ([user(result("x"), "Go."), calling("x")], ["user", "Go."]),
    ],
    ids=["at the start", "after a first reply", "second message of a turn", "ahead of its call"],
)
def test_only_a_stray_result_is_removed(messages, last):
    sent = outline(last_body([body_of(*messages)], "pair-tool-calls"))
    assert [each for each in sent if each[0] == "user"][-1] == last


def test_a_message_of_nothing_but_a_stray_result_is_not_left_empty():
    sent = last_body([body_of(user("Go."), REPLY, user(result("x")))], "pair-tool-calls")
    assert "no longer in the history" in outline(sent)[-1][1]


def test_each_mend_passes_over_the_faults_of_the_others():
    body = body_of(system_message("Be brief."), user("Go."), calling("a"), user("Stop."))
    body |= {"model": OPUS_5_6, "thinking": {"type": "enabled", "budget_tokens": 2000}}
    assert outline(last_body([body], "pair-tool-calls"))[-1] == ["user", "error a", "Stop."]
    assert last_body([body], "mend-parameters")["thinking"] == {"type": "adaptive"}
    assert why_not([body], "mend-blocks")


# System messages


def test_a_system_message_moves_behind_the_last_user_message_of_its_turn():
    body = body_of(system_message("Be brief."), user("One."), user("Two."), REPLY, user("Three."))
    sent = last_body([body], "place-system-messages")
    assert roles(sent) == ["user", "user", "system", "assistant", "user"]
    assert "is moved" in warnings_of([body], "place-system-messages")


def test_a_change_of_effort_never_becomes_a_user_message():
    effort = system_message("Be brief.", output_config={"effort": "low"})
    assert "effort" in why_not([body_of(user("Go."), REPLY, effort)], "place-system-messages")


# Parameters


def test_a_parameter_without_a_plain_replacement_is_named():
    body = Session(OPUS_5_6).prompt().body(thinking={"type": "disabled"})
    assert "take the place of thinking.type" in why_not([body], "mend-parameters")


def test_manual_thinking_stays_where_another_parameter_is_the_fault():
    manual = {"type": "enabled", "budget_tokens": 2000}
    body = Session("claude-opus-4-6").prompt().body(thinking=manual, tool_choice={"type": "any"})
    assert repair(diagnosed([body])).body()["thinking"] == manual


def test_leaving_out_a_part_of_block_binding_is_said():
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "ignore"}}
    records = next_unanswered(Session().prompt(), thinking=thinking)
    assert "block_binding is left out" in warnings_of(records, "mend-settings")


# Empty text


def test_empty_text_goes_from_every_message_of_the_rejected_request():
    session = Session()
    for _ in range(2):
        session.turn(say(""), think("Hm."), "Done.")
    records = records_of(applied(rejected_with(session.turns(1), EMPTY_TEXT), "mend-blocks"))
    assert [str(each["request"]).count("'text': ''") for each in records] == [0, 1, 0]


def test_a_message_of_nothing_but_empty_text_is_left_for_its_author():
    session = Session().user("")
    session.send()
    assert why_not(rejected_with(session, EMPTY_TEXT), "mend-blocks")


# Whether a rewrite would get a recorded 400 again


def rewritten(verdict, betas=None, **params):
    request = replace(verdict.request, params=verdict.request.params | params)
    exchange = replace(verdict.exchange, request=request, betas=betas)
    return replace(verdict, request=request, exchange=exchange)


@pytest.mark.parametrize(
    ("error", "captured", "changes", "stands"),
    [
        (NO_CONTROLS, BINDING, {"max_tokens": 1}, True),
        (NO_CONTROLS, BINDING, {"thinking": {"type": "adaptive"}}, False),
        # A gateway added the setting, so the capture does not show it.
        (NO_CONTROLS, {}, {}, True),
        (NO_BETA, BINDING, {}, True),
        (NO_BETA, {}, {"betas": frozenset([BINDING_BETA])}, True),
        (NO_BETA, {}, {"betas": frozenset(["compact-2026-01-12"])}, False),
        (NO_BETA, {}, {}, False),
        (NO_TYPE, {}, {}, True),
        (NO_TYPE, {}, {"thinking": BINDING}, True),
        (NO_TYPE, {}, {"thinking": {"type": "adaptive", **BINDING}}, False),
        (EMPTY_TEXT, {}, {"max_tokens": 1}, True),
        ("prompt is too long", BINDING, {}, False),
    ],
)
def test_a_rejected_setting_stands_until_it_is_seen_to_be_gone(error, captured, changes, stands):
    session = Session(thinking={"type": "adaptive", **captured}).turns(1)
    (verdict,) = rejected_with(session, error).verdicts
    assert still_has_rejected_setting(verdict, rewritten(verdict, **changes)) is stands


@pytest.mark.parametrize("error", [NO_CONTROLS, NO_BETA])
def test_only_the_mend_ends_a_rejected_setting(error):
    diagnosis = rejected_with(chat(), error)
    scores = [applied(diagnosis, fix).score for fix in ("mend-settings", "strip-all")]
    assert [(each.failing_requests, each.refused_requests) for each in scores] == [(0, 0), (1, 1)]
    (ranking,) = rankings(diagnosis)
    ended = [each.fix.name for each in ranking.fixes if each.effect.ending is Ending.ENDS]
    assert ended == ["mend-settings"]


def test_a_400_that_no_rule_explains_stands_under_every_fix():
    diagnosis = rejected_with(chat(), "messages.1: `tool_use` ids must be unique")
    score = applied(diagnosis, "strip-all").score
    assert (score.failing_requests, score.refused_requests) == (1, 1)
    done = repair(diagnosis, strategy="strip-all")
    assert (done.passes, done.kept) == (False, 0)
    assert any("no repair addresses" in each for each in done.warnings)
    (ranking,) = rankings(diagnosis)
    assert not ranking.helpful


def test_a_parameter_is_mended_behind_a_fault_of_another_kind():
    session = Session(OPUS_5_6, betas=[]).prompt()
    thinking = {"type": "enabled", "budget_tokens": 2000, **BINDING}
    records = [
        each | {"format_version": 1, "headers_complete": True}
        for each in next_unanswered(session, thinking=thinking)
    ]
    assert diagnosed(records).verdicts[0].faults[0].cause == "block_binding_invalid"
    assert last_body(records, "mend-parameters")["thinking"]["type"] == "adaptive"


def test_a_summary_with_another_fault_keeps_its_fields():
    session = Session().turns(3).prompt()
    session.compact(3)
    session.messages[0]["content"][0]["content"] = "Other words."
    assert why_not(next_unanswered(session), "mend-blocks")


def test_a_fault_that_one_mend_uncovers_is_mended_in_the_next_round():
    """The strategy that the summary needs brings a beta value of its own."""
    session = Session(betas=[BINDING_BETA]).turns(1)
    session.turn({"type": "compaction", "content": "So far."}, think(), call("read_file"))
    session.messages += [system_message("Be brief."), user("Stop.")]
    done = repair(diagnosed(next_unanswered(session, context_management=None)))
    assert (done.passes, done.verdict.faults) == (True, ())
