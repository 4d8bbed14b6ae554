"""What each strategy of `repair` puts back or strips, against the API that gave the signatures."""

import pytest
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.findings.conclusion import Status
from inspector.fixes.repair import repair, strategies_worth_trying
from inspector.protocol.exchange import UNKNOWN_TEXT
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import chat, last_body, next_unanswered, rejected_with, repaired
from tests.fixes.referee import most_that_can_stay, thinking_in, tools_offered
from tests.synthetic import Session, call, say, system_message, think, tool, user
from tests.synthetic.api import BOUND, FABLE_5_1, OPUS_4_8, OPUS_5_5


def stuck(turns=3):
    return Session(behavior="error").turns(turns)


def restored(session):
    return repaired(session.turns(1), strategy="restore")


def thoughts(body):
    return [block["thinking"] for block in thinking_in(body)]


# Restoring


def test_a_restore_keeps_the_old_list_of_tools_and_announces_the_change():
    session = stuck()
    session.tools = [tool("read_file"), tool("deploy")]
    done = restored(session)
    assert (done.kept, list(tools_offered(done.body()))) == (3, ["read_file", "deploy"])


def test_a_restore_puts_a_reminder_back():
    session = chat(2, behavior="error").prompt()
    session.messages[-1]["content"].append(say("<reminder>Be brief.</reminder>"))
    session.send(think("Hm."), "Done.")
    session.messages[4]["content"].pop()
    done = restored(session)
    assert (done.kept, done.body()["messages"][4]) == (3, session.bodies[2]["messages"][4])


@pytest.mark.parametrize("spelling", ["[trimmed]", '{"a":[1,2]}'], ids=["trim", "other spacing"])
def test_a_restore_puts_back_a_result_that_says_nothing_new(spelling):
    whole = '{\n  "a": [1, 2]\n}' if spelling.startswith("{") else "A long line of output.\n" * 9
    session = stuck(1).results(whole).turns(2)
    if spelling == "[trimmed]":
        spelling = whole[:46] + spelling
    session.messages[2]["content"][0]["content"] = spelling
    done = restored(session)
    assert (done.kept, done.body()["messages"][2]["content"][0]["content"]) == (3, whole)


@pytest.mark.parametrize("reply", [3, 5], ids=["an old reply", "the newest reply"])
@pytest.mark.parametrize("damage", ["stripped", "reworded", "signature", "moved"])
def test_a_restore_sends_each_reply_as_it_was_last_sent_or_received(reply, damage):
    session = Session(behavior="error")
    for number in range(3):
        session.turn(think(f"First {number}."), "Look.", think(f"Second {number}."), "Done.")
    whole, blocks = session.prompt().body()["messages"], session.messages[reply]["content"]
    if damage == "stripped":
        del blocks[0]
    elif damage == "reworded":
        blocks[0]["thinking"] = "Other words."
    elif damage == "signature":
        blocks[0]["signature"] = blocks[0]["signature"][:-8]
    else:
        blocks.insert(0, blocks.pop(1))
    done = repaired(session, next_unanswered(session), strategy="restore")
    assert (done.body()["messages"], done.kept) == (whole, 6)


def test_a_restore_does_not_part_a_renamed_call_from_its_result():
    session = stuck().prompt()
    session.system += "\n\nBe brief."
    session.messages[5]["content"][1]["id"] = "call_1"
    session.messages[6]["content"][0]["tool_use_id"] = "call_1"
    assert restored(session).body()["messages"][5]["content"][-1]["id"] == "call_1"


def test_a_restore_needs_no_recorded_reply():
    session = stuck()
    session.system = "You are a careful agent."
    bodies = session.turns(1).bodies
    assert repaired(session, bodies, strategy="restore").kept == 3


def test_a_first_request_has_nothing_to_restore():
    with pytest.raises(InputError, match="no change"):
        repair(diagnosed(stuck(1)), strategy="restore")


def test_a_restore_is_offered_only_where_it_keeps_more():
    session = stuck()
    session.messages[2]["content"][0]["content"] = "Wrong: it is 0"
    session.system = "You are a careful agent."
    done = repaired(session.turns(1))
    assert (done.kept, done.offer.kept) == (0, 1)

    session = stuck()
    session.system += "\n\nBe brief."
    session.messages[2]["content"][0]["content"] = "Wrong: it is 0"
    done = repaired(session.turns(1))
    assert (done.kept, done.offer) == (1, None)


def test_a_restore_is_not_offered_for_blocks_that_the_capture_cannot_vouch_for():
    session = stuck(4)
    session.system = "You are a careful agent."
    done = repair(diagnosed(session.turns(1).bodies[2:]))
    assert (done.kept, done.offer) == (0, None)


def test_text_that_a_transcript_does_not_hold_is_never_sent():
    session = chat(behavior="error").user(f"{UNKNOWN_TEXT}abc)")
    session.send(think("Hm."), "Done.")
    with pytest.raises(InputError, match="cut text out of request 4"):
        repair(diagnosed(session))
    session.messages[6] = user("Another question.")
    diagnosis = diagnosed(session.turns(1))
    assert repair(diagnosis).offer is None
    with pytest.raises(InputError, match="does not hold the text"):
        repair(diagnosis, strategy="restore")


def test_a_restore_is_worth_trying_only_after_an_edit():
    session = stuck().user("Stop.")
    session.tools.reverse()
    session.send()
    assert strategies_worth_trying(diagnosed(session), 4, removing=False) == ["auto"]

    session = stuck()
    session.system += " Be brief."
    diagnosis = diagnosed(session.user("Stop.").turns(1))
    assert strategies_worth_trying(diagnosis, 4, removing=False) == ["auto", "restore"]

    session.system = "Translate poems into Dutch, and never explain."
    assert strategies_worth_trying(diagnosed(session.turns(1)), 5, removing=False) == ["auto"]


# Stripping


@pytest.mark.parametrize(("reply", "left"), [(5, [1, 2]), (3, [1, 2, 3])], ids=["newest", "older"])
def test_reworded_thinking_is_stripped_only_from_the_newest_reply(reply, left):
    session = stuck().prompt()
    session.messages[reply]["content"][0]["thinking"] = f"Thought {reply // 2 + 1}, reworded."
    done = repair(diagnosed(next_unanswered(session)), strategy="strip-failing")
    assert [int(each[8]) for each in thoughts(done.body())] == left


def test_only_the_reply_with_a_malformed_block_loses_its_thinking():
    session = stuck().prompt()
    session.messages[5]["content"][0]["cache_control"] = {"type": "ephemeral"}
    done = repaired(session, next_unanswered(session), strategy="strip-failing")
    assert thoughts(done.body()) == ["Thought 1.", "Thought 2."]


def test_a_run_with_a_damaged_block_is_passed_over_in_the_search_for_the_longest_chain():
    session = stuck(1)
    session.turn(think("One."), think("Two."), call("read_file"))
    session.turns(5).strip_thinking(7)
    damaged = session.messages[3]["content"][1]
    damaged["signature"] = damaged["signature"][:-8]
    done = repaired(session.turns(1), strategy="strip-failing")
    assert thoughts(done.body()) == ["Thought 5.", "Thought 6.", "Thought 7."]


def test_a_run_of_several_blocks_counts_whole_towards_its_chain():
    session = stuck(1)
    session.turn(think("One."), think("Two."), think("Three."), call("read_file"))
    session.turns(4).strip_thinking(5).turns(1)
    assert repaired(session).kept == most_that_can_stay(session.recording.api, session.bodies[-1])
    assert "Two." in thoughts(repaired(session).body())


def test_a_run_whose_blocks_are_swapped_does_not_count_towards_a_chain():
    session = stuck(1)
    session.turn(think("One."), think("Two."), think("Three."), call("read_file"))
    blocks = session.turns(2).messages[3]["content"]
    blocks[1], blocks[2] = blocks[2], blocks[1]
    done = repaired(session.turns(1), strategy="strip-failing")
    assert thoughts(done.body()) == ["Thought 3.", "Thought 4."]


def test_blocks_that_the_model_cannot_read_are_not_stripped_around_a_gap():
    session = Session(FABLE_5_1, behavior="error").turns(3)
    session.model = OPUS_5_5
    session.turns(4).strip_thinking(3, 9).turns(1)
    kept = thoughts(repaired(session).body())
    assert kept[:2] == ["Thought 1.", "Thought 3."]


def test_unproved_blocks_go_only_where_the_model_may_check_them():
    body = stuck().prompt().body()
    kept = {
        model: len(thinking_in(repair(diagnosed([body | {"model": model}])).body()))
        for model in (OPUS_4_8, FABLE_5_1, "claude-fable-9")
    }
    assert kept == {OPUS_4_8: 3, FABLE_5_1: 0, "claude-fable-9": 0}


def test_thinking_whose_text_the_recorder_lost_is_never_sent():
    records = [each | {"format_version": 1, "thinking_text": False} for each in stuck().records]
    done = repair(diagnosed(records))
    assert (done.kept, "none is kept" in done.warnings[-1]) == (0, True)
    assert repair(diagnosed(records), 1).warnings == ()


def test_a_block_that_the_api_rejected_goes_even_where_the_prompt_is_restored():
    session = stuck()
    session.system += "\n\nBe brief."
    session.turns(1)
    diagnosis = rejected_with(session, f"messages.3.content.0: {BOUND}")
    assert thoughts(repair(diagnosis).body()) == ["Thought 1.", "Thought 2.", "Thought 3."]
    diagnosis = rejected_with(stuck(4), f"messages.3.content.0: {BOUND}")
    assert thoughts(repair(diagnosis).body()) == ["Thought 1."]
    assert thoughts(last_body(diagnosis, "strip-failing")) == ["Thought 1."]


def test_removing_a_text_keeps_unproved_blocks_only_if_that_is_asked_for():
    diagnosis = diagnosed(chat(4).bodies[-1:])
    done = [repair(diagnosis, 1, each, remove=["task 3"]) for each in ("auto", "strip-failing")]
    assert [(each.kept, each.status) for each in done] == [(0, Status.CLEAN), (2, Status.UNJUDGED)]
    assert any("Only exact copies" in each for each in done[0].warnings)


# What a repair says


def test_each_stripped_block_is_listed_once_and_no_other():
    session = stuck(4).strip_thinking(1)
    session.messages[4]["content"][0]["content"] = "[trimmed]"
    done = repaired(session.turns(1))
    assert list(done.removed()) == ["messages.5.content.0", "messages.7.content.0"]


def test_of_two_copies_of_a_block_the_second_is_said_to_go():
    session = stuck(2).prompt()
    session.messages[3]["content"].insert(0, session.messages[1]["content"][0])
    done = repaired(session.turns(1), strategy="strip-failing")
    assert "messages.1.content.0" not in done.removed()
    assert "messages.3.content.0" in done.removed()


def test_old_text_that_is_put_back_is_not_listed_as_added():
    session = chat(behavior="error")
    session.messages[2] = user("Please take on task 2.", "Use tabs.")
    (added,) = repaired(session.turns(1), strategy="restore").added().values()
    assert added["text"].endswith("Use tabs.")
    session = chat(behavior="error")
    del session.messages[1:3]
    assert restored(session).added() == {}


def test_a_request_that_only_counts_tokens_is_repaired_last_and_needs_no_max_tokens():
    session = stuck()
    session.system += " Be brief."
    session.turn()
    session.turn(endpoint="count_tokens", max_tokens=None)
    diagnosis = diagnosed(session)
    assert repair(diagnosis).captured.number == 4
    assert not any("max_tokens" in each for each in repair(diagnosis, 5).warnings)


def test_a_fault_that_remains_is_named_and_not_called_unexplained():
    session = Session().user("Go.")
    session.messages.append(system_message())
    session.send()
    done = repair(rejected_with(session, "messages.1: role 'system' needs content"))
    assert (done.passes, len(done.warnings)) == (False, 1)
    assert done.warnings[0].startswith("The API would still reject messages.1")


def test_a_repaired_body_is_written_for_people_to_read():
    assert repair(diagnosed(stuck(1))).encoded().startswith(b'{\n  "model"')


def test_a_restore_keeps_the_clients_cache_marker_on_a_reply_that_is_sound():
    session = stuck()
    session.system += "\n\nBe brief."
    session.messages[5]["content"][1]["cache_control"] = {"type": "ephemeral"}
    assert restored(session).body()["messages"][5] == session.messages[5]


def test_only_the_strategies_that_are_named_keep_blocks_that_cannot_be_vouched_for():
    session = stuck(4)
    session.system += "\n\nBe brief."
    late = diagnosed(session.turns(1).bodies[2:])
    done = [repair(late, strategy=each) for each in ("auto", "restore")]
    assert [(each.method, each.kept, each.status) for each in done] == [
        ("append", 2, Status.CLEAN),
        ("restore", 4, Status.UNJUDGED),
    ]


def test_a_fault_that_shows_only_once_another_is_mended_is_mended_too():
    session = stuck(1)
    session.messages += [system_message("Be brief."), user("Stop.")]
    done = repaired(session, next_unanswered(session))
    assert [each["role"] for each in done.body()["messages"]][-2:] == ["user", "system"]
    assert done.kept == 1


def test_a_masked_block_goes_wherever_it_stands_behind_one_that_was_left_out():
    session = stuck(4).strip_thinking(1).prompt()
    session.messages[7]["content"][0]["signature"] = "***"
    body = repair(diagnosed(next_unanswered(session)), strategy="strip-failing").body()
    assert thoughts(body) == ["Thought 2.", "Thought 3."]


def test_a_malformed_block_is_a_failure_until_it_is_stripped():
    session = stuck().prompt()
    session.messages[5]["content"][0]["thinking"] = "Reworded."
    done = repair(diagnosed(next_unanswered(session)), strategy="strip-failing")
    assert (done.passes, replace(done, verdict=done.captured).passes) == (True, False)


def test_a_request_whose_setting_the_api_rejected_does_not_pass_unless_that_is_seen_to_go():
    error = "thinking.adaptive.block_binding: Extra inputs are not permitted"
    done = repair(rejected_with(Session(behavior=None).turns(3), error), strategy="strip-all")
    assert (done.kept, done.passes) == (0, False)


def test_a_sound_request_on_a_thread_stays_on_it():
    session = Session()
    created = session.turn(thread={"type": "create"})
    thread = {"type": "continue", "previous_message_id": created["response"]["id"]}
    session.prompt().send(thread=thread, messages=session.messages[-1:], system=None, tools=None)
    done = repair(diagnosed(session))
    assert (done.body(), done.warnings) == (session.bodies[-1], ())


def test_a_block_is_listed_though_an_earlier_one_was_only_assumed():
    session = Session(OPUS_4_8, behavior=None)
    session.turn(call("read_file"))
    session.model = FABLE_5_1
    session.turns(2).system = "You are a careful agent."
    done = repair(diagnosed(session.turns(1)), strategy="strip-failing")
    assert list(done.removed()) == ["messages.3.content.0", "messages.5.content.0"]
