"""Thinking blocks themselves: their order, their runs, their text and their signatures."""

from copy import deepcopy

import pytest

from inspector.engine.verdict import Fate, Flaw
from tests.engine.judging import confirmed, fates, judge, outcomes, unanswered
from tests.synthetic import Session, call, redacted, say, think

KEPT, OUT, CHAIN = Fate.KEPT, Fate.LEFT_OUT, Fate.BROKEN_CHAIN


@pytest.fixture
def session():
    """Four turns, in messages 1, 3, 5 and 7, each of which has been replayed."""
    session = Session().turns(4)
    session.turn(keep=False)
    return session


@pytest.mark.parametrize(
    ("stripped", "expected"),
    [
        ((1,), [OUT, KEPT, KEPT, KEPT]),
        ((5, 7), [KEPT, KEPT, OUT, OUT]),
        ((1, 7), [OUT, KEPT, KEPT, OUT]),
        ((1, 3, 5, 7), [OUT] * 4),
        ((3,), [KEPT, OUT, CHAIN, CHAIN]),
        ((1, 5), [OUT, KEPT, OUT, CHAIN]),
    ],
)
def test_blocks_may_go_from_either_end_but_not_from_the_middle(session, stripped, expected):
    session.strip_thinking(*stripped).turn()
    assert confirmed(session) == expected


def test_swapped_blocks_fail(session):
    first, second = session.messages[3]["content"], session.messages[5]["content"]
    first[0], second[0] = second[0], first[0]
    session.turn()
    sent = [fate for fate in confirmed(session) if fate != Fate.LEFT_OUT]
    assert sent == [KEPT, Fate.MESSAGES_CHANGED, Fate.MESSAGES_CHANGED, CHAIN]


def test_a_restored_block_fails_those_made_without_it(session):
    saved = deepcopy(session.messages[7])
    session.strip_thinking(7).turn()
    session.messages[7] = saved
    session.turn()
    assert confirmed(session) == [KEPT] * 4 + [CHAIN]


@pytest.mark.parametrize("block", [think(""), redacted()])
def test_a_block_without_text_is_a_full_link(block):
    session = Session().turns(1)
    session.turn(block, call("read_file"))
    session.turns(1).strip_thinking(3).turn()
    assert confirmed(session) == [KEPT, OUT, CHAIN]


def test_a_turn_without_thinking_is_a_plain_append():
    session = Session().turns(1)
    session.turn(say("No need to think."))
    session.user("Go on.").messages.append({"role": "assistant", "content": "From elsewhere."})
    assert confirmed(session.turns(2)) == [KEPT, KEPT]


def test_a_block_made_under_drop_block_follows_the_last_survivor(session):
    session.strip_thinking(3).turns(2)
    assert confirmed(session) == [KEPT, OUT, CHAIN, CHAIN, KEPT]
    session.behavior = "error"
    session.strip_thinking(5, 7).turn()
    assert confirmed(session) == [KEPT, OUT, OUT, OUT, KEPT, KEPT]


def with_a_run(later_turns):
    session = Session()
    session.turn(think("One."), think("Two."), call("read_file"))
    return session.turns(later_turns)


def test_a_run_may_go_as_a_whole():
    session = with_a_run(1).strip_thinking(1).turns(1)
    assert confirmed(session) == [OUT, OUT, KEPT]


@pytest.mark.parametrize("position", [0, 1])
def test_part_of_a_run_fails(position):
    session = with_a_run(1)
    del session.messages[1]["content"][position]
    assert Fate.BROKEN_RUN in fates(unanswered(session))


def test_part_of_a_run_in_the_latest_turn_is_refused_even_under_drop_block():
    session = with_a_run(0)
    del session.messages[1]["content"][1]
    verdict = judge(unanswered(session))[-1]
    assert (verdict.outcome, verdict.faults[0].cause) == ("rejected", "reply_rewritten")


def test_blocks_from_two_replies_side_by_side_are_refused():
    session = Session().turns(2)
    session.messages[3]["content"].insert(0, session.messages[1]["content"].pop(0))
    verdict = judge(unanswered(session))[-1]
    assert (verdict.outcome, verdict.faults[0].cause) == ("rejected", "reply_rewritten")


@pytest.mark.parametrize(("returned", "flaws"), [("Hm.", [Flaw.TEXT]), ("", [])])
def test_changed_text_is_a_warning_unless_none_was_returned(returned, flaws):
    session = Session()
    session.turn(think(returned), call("read_file"))
    session.turns(1).messages[1]["content"][0]["thinking"] = "Reworded."
    verdict = judge(unanswered(session))[-1]
    assert verdict.outcome == "clean"
    assert [slot.flaw for slot in verdict.flawed] == flaws


DAMAGE = {
    "cut": lambda signature: signature[:40],
    "empty": lambda signature: "",
    "doubled": lambda signature: signature * 2,
    "one character": lambda signature: signature[:9] + "=" + signature[10:],
    "replaced": lambda signature: signature[::-1],
    "scrubbed": lambda signature: "[REDACTED]",
}


@pytest.mark.parametrize("behavior", ["drop_block", "error", None])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_signature_is_refused_in_every_mode(damage, behavior):
    session = Session(behavior=behavior, account="old").turns(3)
    block = session.messages[1]["content"][0]
    block["signature"] = DAMAGE[damage](block["signature"])
    session.turn()
    assert confirmed(session) == [Fate.BAD_SIGNATURE, KEPT, KEPT]


def test_a_damaged_signature_in_the_middle_is_the_only_failure(session):
    session.messages[3]["content"][0]["signature"] = ""
    assert fates(unanswered(session)) == [KEPT, Fate.BAD_SIGNATURE, KEPT, KEPT]


def test_signatures_lost_on_reloading_a_session_are_the_clients_fault(session):
    for index, position in session.thinking():
        session.messages[index]["content"][position]["signature"] = ""
    assert confirmed(session.turns(2)) == [Fate.BAD_SIGNATURE] * 4


def masked(records, mask, sides):
    records = deepcopy(records)
    for record in records:
        holders = {"request": record["request"]["messages"], "response": [record["response"]]}
        for message in (each for side in sides for each in holders[side]):
            for block in message.get("content", ()):
                if "signature" in block:
                    block["signature"] = mask
    return records


@pytest.mark.parametrize("sides", [["response"], ["request"], ["request", "response"]])
@pytest.mark.parametrize("mask", ["", "<redacted>", "EqQBCk...", "SIGNATURE_REDACTED", "x" * 40])
def test_signatures_that_the_recorder_lost_are_not_the_clients_fault(mask, sides):
    session = Session(behavior="error").turns(1)
    session.overloaded()
    session.turns(2)
    session.system = "Changed."
    session.turn()
    records = masked(session.records, mask, sides)
    assert outcomes(records) == ["clean"] * 4 + ["rejected"]
    assert fates(records) == [Fate.SYSTEM_CHANGED] * 3
    assert outcomes([record["request"] for record in records]) == outcomes(records)


@pytest.mark.parametrize("signature", ["sig", "c2lnbmF0dXJlIGZyb20gYSBtb2NrIHNlcnZlcg=="])
def test_one_signature_on_every_block_identifies_none(signature):
    session = Session().turns(4).strip_thinking(3).turns(1)
    records = masked(session.records, signature, ["request", "response"])
    assert outcomes(records) == ["clean"] * 4 + ["dropped"]
    assert fates(records) == [KEPT, OUT, CHAIN, CHAIN]


def test_a_client_that_never_had_the_signatures_is_refused():
    session = Session().turns(1)
    session.records[0]["response"]["content"][0]["signature"] = ""
    session.messages[1]["content"][0]["signature"] = ""
    assert confirmed(session.turns(1)) == [Fate.BAD_SIGNATURE]


def test_a_binding_error_shows_that_the_api_saw_real_signatures():
    session = Session(behavior="error").turns(1)
    session.system = "Changed."
    record = session.turn()
    record["request"]["messages"][1]["content"][0]["signature"] = ""
    assert fates(session) == [Fate.SYSTEM_CHANGED]


def test_another_signature_is_flawed_even_where_the_recorder_loses_some():
    session = Session().turns(3)
    session.records[1]["request"]["messages"][1]["content"][0]["signature"] = ""
    records = unanswered(session.turns(1))
    records[-1]["request"]["messages"][5]["content"][0]["signature"] = "QUJD" * 20
    assert fates(records)[2] == Fate.BAD_SIGNATURE


@pytest.mark.parametrize(("start", "doubted"), [(0, False), (2, True)])
def test_a_link_across_a_block_that_only_seemed_to_fail_is_in_doubt(start, doubted):
    session = Session().turns(3)
    session.messages[2]["content"].append(say("Added."))
    del session.messages[5:]
    session.turns(2)
    newest = judge(session.bodies[start:])[-1].slots[-1].block
    assert (newest.predecessor is not None, newest.may_follow_another) == (True, doubted)


def test_a_turn_that_is_sent_in_two_messages_leaves_nothing_out():
    session = Session()
    session.turn(think("One."), "First,", think("Two."), call("read_file"))
    turn = session.messages[1]
    session.messages[1:] = [turn | {"content": turn["content"][:2]}]
    session.send(keep=False)
    session.messages.append(turn | {"content": turn["content"][2:]})
    assert fates(session.turns(1)) == [KEPT, KEPT]


def test_part_of_a_run_is_no_fault_for_a_model_that_cannot_read_it():
    session = Session()
    session.turn(think("One."), think("Two."), call("read_file"))
    del session.messages[1]["content"][0]
    session.model = "claude-opus-5-5"
    assert outcomes(unanswered(session))[-1] == "dropped"


def test_a_replaced_signature_behind_an_edit_is_known_by_the_turns_calls():
    session = Session().turns(1)
    session.messages[0]["content"].append(say("Added."))
    session.messages[1]["content"][0]["signature"] = "QUJD" * 20
    assert fates(unanswered(session)) == [Fate.BAD_SIGNATURE]


def test_a_reply_to_a_request_without_messages_is_entered():
    record = Session().turns(1).records[0]
    record["request"]["messages"] = []
    assert len(judge([record])[0].turn.blocks) == 1


def test_a_block_that_an_unrecorded_reply_gains_is_expected_from_then_on():
    session = Session()
    session.turn(think("One."), "Look.", think("Two."), call("read_file"))
    second = session.messages[1]["content"].pop(2)
    session.turn()
    session.messages[1]["content"].insert(2, second)
    session.turn()
    del session.messages[1]["content"][2]
    assert fates(session.turns(1).bodies)[:2] == [Fate.LEFT_OUT, Fate.KEPT]


def test_an_unsigned_block_that_the_client_adds_to_a_recorded_reply_is_not_expected_again():
    session = Session()
    session.turn("Hello.", call("read_file"))
    session.messages[1]["content"].insert(0, think("Made up.") | {"signature": ""})
    assert fates(session.turns(1)) == [Fate.BAD_SIGNATURE]
    assert fates(session.strip_thinking().turns(1)) == []


def test_a_foreign_signature_at_another_place_in_a_recorded_reply_is_its_block_damaged():
    session = Session()
    session.turn(think("One."), "Look.", call("read_file"))
    blocks = session.messages[1]["content"]
    blocks.insert(1, blocks.pop(0) | {"signature": "Zm9yZWlnbg" * 8})
    assert fates(session.turns(1)) == [Fate.BAD_SIGNATURE]


def test_blocks_of_two_unrecorded_replies_that_are_put_side_by_side_are_a_flaw():
    session = Session().turns(3)
    session.messages[3]["content"].insert(0, session.messages[1]["content"].pop(0))
    assert len(judge(session.turns(1).bodies)[-1].flawed) == 2


def test_an_older_turns_broken_run_does_not_hide_the_fault_in_the_newest():
    session = Session()
    for _ in range(2):
        session.turn(think("One."), think("Two."), call("read_file"))
    for index in (1, 3):
        del session.messages[index]["content"][0]
    (fault,) = judge(unanswered(session))[-1].faults
    assert fault.message == 3


def test_one_tool_id_on_every_call_identifies_no_turn():
    session = Session()
    for number in range(4):
        session.turn(say(f"Step {number}."), call("read_file") | {"id": "toolu_1"})
    verdicts = judge(session)
    assert [turn.origin for _, turn in verdicts[-1].turns] == [1, 2, 3]
    assert [verdict.baseline for verdict in verdicts] == [None, 1, 2, 3]


def test_reworded_thinking_in_an_older_turn_does_not_hide_the_fault_in_the_newest():
    session = Session().turns(1)
    session.turn(think("One."), think("Two."), call("read_file"))
    session.messages[1]["content"][0]["thinking"] = "Reworded."
    del session.messages[3]["content"][0]
    assert [each.message for each in judge(unanswered(session))[-1].faults] == [3]
