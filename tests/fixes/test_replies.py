"""Which replies are sent back as they were received, and which are left as the client has them."""

import pytest

from inspector.fixes.blocks import without_thinking
from tests.fixes.fixing import (
    FOUND,
    SEARCH,
    chat,
    chatting,
    last_body,
    next_unanswered,
    result,
    why_not,
)
from tests.fixes.referee import thinking_in
from tests.synthetic import Session, say, system_message, think, user


def replied(*reply):
    session = chat(1)
    session.turn(*reply)
    return session, session.messages[-1]["content"]


def test_every_damaged_reply_of_a_request_is_restored():
    session = chat(4).prompt()
    whole = session.body()["messages"]
    for index in (3, 7):
        session.messages[index]["content"][1]["text"] = "Other words."
    assert last_body(next_unanswered(session), "replay-verbatim")["messages"] == whole


@pytest.mark.parametrize("damage", ["text", "place", "marker"])
def test_a_reply_is_restored_where_only_one_thing_about_its_thinking_differs(damage):
    session, blocks = replied("Look.", think("One."), "Done.")
    whole = session.prompt().body()["messages"]
    if damage == "text":
        blocks[1]["thinking"] = "Reworded."
    elif damage == "place":
        blocks.insert(0, blocks.pop(1))
    else:
        blocks[1]["cache_control"] = {"type": "ephemeral"}
    assert last_body(next_unanswered(session), "replay-verbatim")["messages"] == whole


def test_the_clients_cache_marker_stays_beside_a_malformed_block_in_another_reply():
    session, blocks = replied(think("One."), "Done.")
    blocks[0]["cache_control"] = {"type": "ephemeral"}
    session.user("Stop.", result("toolu_stray"))
    last = last_body(next_unanswered(session), "replay-verbatim")
    assert last["messages"][1] == session.messages[1]
    assert "cache_control" not in str(last["messages"][3])


def test_thinking_text_that_the_recorder_lost_is_not_put_in_the_place_of_the_clients():
    session = chat()
    session.system += " Be brief."
    session.turns(1)
    for record in session.records:
        record["response"]["content"][0]["thinking"] = ""
    assert why_not(session, "replay-verbatim")


def test_a_reply_that_is_known_only_without_its_thinking_does_not_lose_it_again():
    session = chat(2)
    whole = session.fork()
    session.strip_thinking(3).turn(think("Hm."), "Done.")
    session.messages[3] = whole.messages[3]
    assert why_not(session.turns(1).bodies, "replay-verbatim")


def test_a_block_that_a_client_adds_to_a_recorded_reply_is_taken_out():
    session, blocks = replied(think("One."), "Done.")
    whole = session.prompt().body()["messages"]
    blocks.insert(1, session.messages[1]["content"][0])
    assert last_body(next_unanswered(session), "replay-verbatim")["messages"] == whole


def test_a_reply_is_not_restored_if_any_of_its_signatures_is_masked():
    session, blocks = replied(think("One."), "Look.", think("Two."), "Done.")
    session.records[-1]["response"]["content"][2]["signature"] = "***"
    blocks[1]["text"] = "Other words."
    assert "signatures" in why_not(session.turns(1), "replay-verbatim")


def test_a_paused_reply_that_is_merged_with_its_sequel_is_left_as_it_is():
    session = chat(1)
    session.turn(think("Searching."), SEARCH)
    session.send(think("Found."), FOUND, "Done.")
    session.messages[3]["content"] += session.messages.pop()["content"]
    session.system += " Be brief."
    assert why_not(session.turns(1), "replay-verbatim")


@pytest.mark.parametrize(
    ("cause", "is_restored"), [("message_rewritten", True), ("note_moved", False)]
)
def test_keep_as_sent_for_one_cause_restores_a_reply_only_if_that_is_its_cure(cause, is_restored):
    session, blocks = replied(think("One."), "Done.")
    blocks[1]["text"] = "Other words."
    session.turn()
    if is_restored:
        assert "Other words." not in str(last_body(session, f"keep-as-sent:{cause}"))
    else:
        assert why_not(session, f"keep-as-sent:{cause}")


@pytest.mark.parametrize("cause", ["note_moved", "tool_results_rewritten"])
def test_keep_as_sent_for_one_cause_leaves_the_edits_of_another(cause):
    session = chat()
    if cause == "note_moved":
        session.messages[2] = user("Another question.")
    else:
        session.messages.insert(2, user("A note."))
    assert why_not(session.turns(1), f"keep-as-sent:{cause}")


def test_stripping_one_block_of_a_reply_leaves_its_other_run():
    session, blocks = replied(think("One."), "Look.", think("Two."), "Done.")
    blocks[2]["signature"] = blocks[2]["signature"][:-8]
    last = last_body(session.turns(1), "strip-failing")
    assert [each["thinking"] for each in thinking_in(last)] == ["Thought 0.", "One."]


def test_a_reply_needs_a_placeholder_only_once_nothing_of_it_is_left():
    one, two = (think() | {"signature": each} for each in "ab")
    marker = {"type": "fallback"}
    assert without_thinking([one, say(" "), two], {"a"}) == [say(" "), two]
    assert without_thinking([one, marker, say(" ")]) == [marker, say("(no visible reply)")]


def test_reworded_thinking_is_restored_though_an_older_reply_has_a_marker():
    session, blocks = replied(think("One."), "Done.")
    session.messages[1]["content"][1]["cache_control"] = {"type": "ephemeral"}
    chatting(session).prompt()
    whole = session.body()["messages"]
    blocks[0]["thinking"] = "Reworded."
    assert last_body(next_unanswered(session), "replay-verbatim")["messages"] == whole


def test_the_clients_thinking_text_stays_where_the_recorded_reply_has_none():
    session = chat()
    session.records[1]["response"]["content"][0]["thinking"] = ""
    session.messages[5]["content"][1]["text"] = "Other words."
    last = last_body(session.turns(1), "replay-verbatim")
    assert last["messages"][3] == session.messages[3]


def test_a_reply_that_is_known_only_from_a_replay_is_restored_to_that():
    session = chat()
    whole = session.prompt().body()["messages"]
    session.messages[3]["content"][1]["text"] = "Other words."
    assert last_body([*session.bodies, session.body()], "replay-verbatim")["messages"] == whole


def test_an_older_reply_is_restored_while_the_newest_continues_a_pause():
    session = chat(2)
    session.turn(think("Searching."), SEARCH)
    session.send(think("Found."), FOUND, "Done.")
    session.messages[3]["content"][1]["text"] = "Other words."
    assert "Other words." not in str(last_body(session.turns(1), "replay-verbatim"))


def test_thinking_is_restored_behind_turns_that_another_step_has_put_back():
    session = Session().turns(4).prompt()
    whole = session.body()["messages"]
    session.strip_thinking(5)
    del session.messages[3:5]
    assert last_body(next_unanswered(session), "keep-as-sent")["messages"] == whole


def test_a_cut_that_is_undone_leaves_a_later_message_that_says_the_same():
    session = chat(1).user("Go on.")
    session.send(think("Hm."), "More.")
    chatting(session, 2).user("Go on.").user("And finish.")
    whole = session.body()["messages"]
    del session.messages[1:3]
    assert last_body(next_unanswered(session), "keep-as-sent")["messages"] == whole


def test_a_system_message_that_the_client_removes_for_one_model_is_an_edit_only_with_others():
    session = chat(1).prompt()
    session.messages.append(system_message("Be brief."))
    session.send(think("Hm."), "Done.")
    del session.messages[2:4]
    session.model, session.behavior = "claude-opus-4-7", None
    assert "task 2" in str(last_body(session.turns(1), "keep-as-sent"))
