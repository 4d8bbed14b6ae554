"""What is appended to a history, when it has to wait, and what is said again after a cut."""

import pytest

from inspector.fixes.blocks import earlier_system
from inspector.fixes.library.updates import name_of
from inspector.protocol.request import Message, System
from tests.fixes.fixing import (
    FOUND,
    SEARCH,
    applied,
    chat,
    chatting,
    cured,
    last_body,
    on,
    records_of,
    result,
    roles,
    warnings_of,
    where,
    why_not,
)
from tests.fixes.referee import CLEAR_AT, all_blocks
from tests.synthetic import Session, call, say, system_message, think, tool, user

IMAGE = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}


# Messages


def test_a_named_fix_appends_what_it_can_behind_an_edit_that_it_cannot():
    session = chat(4)
    session.messages[2]["content"].append(say("Use tabs."))
    chatting(session)
    session.messages[3]["content"][1]["text"] = "Another answer."
    session.messages[4]["content"].append(say("No emoji."))
    last = last_body(session.turns(1), "append-edits")
    assert (where("Use tabs.", last), where("No emoji.", last)) == ([8], [10])
    last = last_body(session, "safe")
    assert (where("Use tabs.", last), where("No emoji.", last)) == ([10], [4])


def test_messages_that_are_inserted_together_move_together_or_not_at_all():
    session = chat().need(CLEAR_AT)
    session.messages[3:3] = [user("Use tabs."), system_message("Hi.", clear_at="next_user_message")]
    assert why_not(session.turns(1), "append-edits")


def test_a_system_message_among_inserted_ones_needs_a_platform_that_takes_it():
    session = chat()
    session.messages[3:3] = [user("Use tabs."), system_message("Be brief.")]
    records = on("bedrock_converse", session.turns(1))
    assert "does not have system messages" in why_not(records, "append-edits")


def test_an_inserted_result_is_not_moved_away_from_its_call():
    session = Session()
    session.turn(think("Hm."), call("read_file"), call("run_tests"))
    first, second = (each["id"] for each in session.open_calls())
    session.user(result(first)).turns(2).messages.insert(3, user(result(second)))
    assert why_not(session.turns(1), "append-edits")


def test_a_moved_message_names_the_next_one_in_which_its_own_author_says_something():
    session = Session().turns(2)
    chatting(session, 2).messages.insert(1, user("Use tabs."))
    last = cured(session.turns(1), "append-edits")[-1]
    assert 'ahead of the user message that began "Please take on task 4."' in str(last)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (user("Look at this.", IMAGE), user("Look at that.")),
        (system_message("Be brief."), system_message("Be kind.", clear_at="next_user_message")),
    ],
    ids=["it also loses an image", "it is also scoped to a turn"],
)
def test_a_change_that_is_more_than_one_of_text_is_not_appended(old, new):
    session = chat(1).need(CLEAR_AT).prompt()
    session.messages.append(old)
    session.send(think("Hm."), "Done.")
    chatting(session).messages[3] = new
    assert why_not(session.turns(1), "append-edits")


def test_an_update_waits_for_a_user_message_and_says_so():
    session = chat()
    session.turn(think("Searching."), SEARCH)
    session.messages[2]["content"].append(say("Use tabs."))
    session.send(think("Found."), FOUND, "Done.")
    *_, paused, last = cured(session.turns(1), "append-edits")
    assert (where("Use tabs.", paused), where("Use tabs.", last)) == ([], [9])
    assert "waits" in warnings_of(session, "append-edits")
    assert applied(session, "auto").label == "append-edits"


def test_an_update_waits_silently_over_a_request_for_a_summary():
    session = chat().prompt()
    session.messages[2]["content"].append(say("Use tabs."))
    session.fork().compact(7)
    for fix in ("append-edits", "safe"):
        whatif = applied(session, fix)
        assert (whatif.score.lost, whatif.applied[-1].warnings) == (0, ())


def test_text_need_not_wait_once_a_server_tool_has_its_result():
    session = chat()
    session.turn(think("Searching."), SEARCH, FOUND, "Done.")
    session.messages[2]["content"].append(say("Use tabs."))
    assert where("Use tabs.", cured(session.turns(1), "append-edits")[-1]) == [8]


def test_a_moved_message_is_not_given_again_while_the_model_still_sees_it():
    session = chat(2)
    session.messages.insert(2, user("Use tabs."))
    chatting(session, 2).messages[0]["content"].append(say("No emoji."))
    chatting(session, 2)
    del session.messages[9:11]
    last = last_body(session.turns(1), "append-edits", "freeze-first-message")
    assert (str(last).count("Use tabs."), str(last).count("No emoji.")) == (1, 1)


def test_after_a_cut_a_message_is_brought_up_to_date_from_the_last_update_that_is_left():
    session = chat(2)
    session.messages.insert(1, user("Be brief."))
    chatting(session)
    for addition in ("Use tabs.", "No emoji."):
        session.messages[3]["content"].append(say(addition))
        chatting(session)
    del chatting(session).messages[9:11]
    last = last_body(session.turns(1), "append-edits")
    assert [len(where(each, last)) for each in ("Be brief.", "Use tabs.", "No emoji.")] == [1, 1, 1]
    assert where("No emoji.", last) == [len(last["messages"]) - 1]


@pytest.mark.parametrize(
    ("others", "name"),
    [
        ([], '"one two three four five six"'),
        ([{"role": "assistant", "content": "one two three four five six seven"}], 'five six"'),
        ([user("one two three four five six seven 8")], 'six seven eight"'),
    ],
)
def test_a_message_is_named_by_as_few_words_as_tell_it_from_its_authors_others(others, name):
    named = user("one two three four five six seven eight nine ten")
    messages = list(map(Message, [user("Hello."), named, *others]))
    assert name_of(messages[1], messages, 1).endswith(name)
    assert name_of(messages[0], messages, 0) == "the first message"


def test_a_message_that_only_loses_an_image_is_not_passed_off_as_unchanged():
    session = chatting(chat(1).user("Look at this.", IMAGE), 2)
    session.messages[2] = user("Look at this.", "Use tabs.")
    assert why_not(session.turns(1), "append-edits")


def test_a_message_that_is_inserted_a_second_time_is_appended_a_second_time():
    session = chat(2)
    session.messages.insert(2, user("Use tabs."))
    chatting(session, 2).messages.insert(7, user("Use tabs."))
    assert len(where("Use tabs.", last_body(session.turns(1), "append-edits"))) == 2


# The system prompt


def growing(*additions):
    session = chat(1)
    for addition in additions:
        session.system += f"\n\n{addition}"
        chatting(session)
    return chatting(session)


def test_the_whole_prompt_is_said_again_where_a_cut_leaves_only_some_updates():
    session = growing("Use tabs.", "No emoji.")
    del session.messages[1:3]
    last = last_body(session.turns(1), "freeze-system")
    assert all_blocks(last, "system")[-1]["text"].startswith("This is the whole new text")


def test_only_what_is_new_is_said_again_where_a_cut_leaves_no_update_to_the_prompt():
    session = chat(1)
    session.system += "\n\nUse tabs."
    chatting(session).tools.append(tool("deploy"))
    del chatting(session, 2).messages[1:3]
    last = last_body(session.turns(1), "freeze-prompt")
    added = "This text was added at the end of the system prompt:\nUse tabs."
    assert last["messages"][-1] == system_message(added)


def test_another_agent_is_named_as_the_obstacle_and_gets_no_earlier_update():
    session = growing("Use tabs.")
    session.system = "Translate poems into Dutch, and never explain."
    last = last_body(session.turns(1), "freeze-system")
    assert (last["system"], "system" in roles(last)) == (session.system, False)
    assert "another agent" in warnings_of(session, "freeze-system")


def test_an_earlier_update_goes_when_auto_may_not_append_the_next():
    session = growing("Use tabs.", "The word is swordfish.")
    session.system = session.system.removesuffix("\n\nThe word is swordfish.")
    assert "swordfish" not in str(cured(session.turns(1), "auto")[-1])


def test_a_system_message_follows_results_that_text_would_have_to_wait_behind():
    session = chat(1)
    session.turn(think("Hm."), SEARCH, call("read_file"))
    session.system += "\n\nUse tabs."
    session.turn()
    assert where("Use tabs.", last_body(session, "freeze-system")) == [5]
    assert where("Use tabs.", last_body(session, "append-to-user-message")) == []


def test_a_prompt_in_other_blocks_is_frozen_with_nothing_to_say():
    session = chat(1, system="Be careful.\nUse tabs.")
    session.turn(think("Searching."), SEARCH)
    session.system = [say("Be careful."), say("Use tabs.")]
    session.send(think("Found."), FOUND, "Done.")
    whatif = applied(session.turns(1), "freeze-system")
    assert (whatif.passes, whatif.applied[-1].warnings) == (True, ())
    assert "system" not in roles(records_of(whatif)[-1]["request"])


@pytest.mark.parametrize(("change", "warns"), [("system", True), ("tools", False), ("both", True)])
def test_only_text_after_a_result_may_be_taken_for_an_injection(change, warns):
    session = Session("claude-sonnet-5-5").turns(2)
    if change != "tools":
        session.system += "\n\nUse tabs."
    if change != "system":
        session.tools.append(tool("deploy"))
    assert ("injection" in warnings_of(session.turns(1), "freeze-prompt")) is warns


def test_an_empty_block_of_the_new_prompt_is_not_put_into_the_old_one():
    earlier = System("Be careful.")
    assert earlier_system(earlier, System([say(""), say("Be brief.")])) is earlier


# A file in the prompt


def with_notes(*versions, prompt="Be careful.\n\n{}\n\nBe brief."):
    session = Session()
    for version in versions:
        session.system = prompt.format(version)
        chatting(session)
    return session


def delivered(body):
    return [block["content"] for block in all_blocks(body) if block["type"] == "tool_result"]


@pytest.mark.parametrize(
    ("prompt", "rest"),
    [
        ("Be careful.\n\n{}\n\nBe brief.", "Be careful. Be brief."),
        ("{}\n\nBe brief.", "Be brief."),
        ("Be careful.\n\n{}", "Be careful."),
    ],
)
def test_the_file_is_the_whole_paragraphs_in_which_any_version_differs(prompt, rest):
    versions = [f"# Notes\n{one}\nend\n\n# More\n{two}\nend" for one, two in ("ab", "xb", "xy")]
    last = cured(with_notes(*versions, prompt=prompt), "file-as-result")[-1]
    assert (delivered(last), last["system"][0]["text"].split()) == (versions, rest.split())


def test_a_file_that_is_emptied_is_delivered_as_such():
    session = with_notes("- Use tabs.", "", prompt="Be careful.\n\n{}")
    assert delivered(cured(session, "file-as-result")[-1]) == ["- Use tabs.", "(empty)"]


def test_a_new_version_of_the_file_waits_behind_a_paused_turn():
    session = with_notes("- Use tabs.")
    session.turn(think("Searching."), SEARCH)
    session.system = session.system.replace("tabs", "spaces")
    session.send(think("Found."), FOUND, "Done.")
    *_, paused, last = cured(session.turns(1), "file-as-result")
    assert (len(delivered(paused)), len(delivered(last))) == (1, 2)


def test_the_tool_that_reads_the_file_joins_each_list_that_the_client_sends():
    session = with_notes("- Use tabs.", "- Use spaces.")
    session.tools = [tool("deploy")]
    last = last_body(session.turns(1), "file-as-result")
    assert [each["name"] for each in last["tools"]] == ["deploy", "read_notes"]


@pytest.mark.parametrize(
    ("index", "new"),
    [(2, user("Go on.", "# Notes\n- Use tabs.")), (0, user("Fix this.", "# Notes", IMAGE))],
    ids=["a later message", "an image"],
)
def test_only_text_of_the_first_message_can_be_a_file(index, new):
    session = chatting(chatting(Session().user("Fix this.", "# Old notes")).user("Go on."), 2)
    session.messages[index] = new
    assert why_not(session.turns(1), "file-as-result")


def test_manual_thinking_is_no_obstacle_where_there_is_no_file():
    session = chat(thinking={"type": "enabled", "budget_tokens": 2000}, model="claude-opus-4-6")
    session.messages[2] = user("Another question.")
    assert why_not(session.turns(1), "file-as-result").startswith("Neither")


def test_no_file_is_delivered_once_a_summary_has_taken_the_first_messages_place():
    session = chatting(Session().user("Fix this.", "# Notes\n- Use tabs."), 2)
    session.messages[0]["content"][1]["text"] += "\n- No emoji."
    chatting(session, 2).prompt().messages[:7] = [user("We have answered several questions.")]
    assert delivered(last_body(session.turns(1), "file-as-result")) == []


@pytest.mark.parametrize("part", ["system", "tools"])
def test_the_guard_takes_back_its_updates_with_a_change_that_it_may_not_append(part):
    session = growing("Use tabs.")
    session.turn(think("Searching."), SEARCH)
    if part == "system":
        session.system += "\n\nNo emoji."
    else:
        session.tools.append(tool("deploy"))
    session.send(think("Found."), FOUND, "Done.")
    last = last_body(session, "safe")
    assert (last["system"], where("Use tabs.", last)) == (session.system, [])


def test_a_prompt_is_said_whole_where_its_update_is_left_beside_one_of_the_tools():
    session = growing("Use tabs.", "No emoji.")
    session.tools.append(tool("deploy"))
    del chatting(session, 2).messages[1:3]
    last = last_body(session.turns(1), "freeze-prompt")
    assert all_blocks(last, "system")[-1]["text"].startswith("This is the whole new text")


def test_a_note_that_moves_from_inside_one_message_to_another_is_appended():
    note = say("<note>Use tabs.</note>")
    session = chat(1).prompt()
    session.messages[-1]["content"].append(note)
    chatting(session).messages[2]["content"].remove(note)
    session.messages[0]["content"].append(note)
    last = cured(session.turns(1), "append-edits")[-1]
    assert where("Use tabs.", last) == [2, 4]


def test_a_change_that_comes_with_a_cut_of_earlier_updates_is_told_once():
    session = chat(3)
    session.messages[2]["content"].append(say("Use tabs."))
    chatting(session, 2).messages[4]["content"].append(say("No emoji."))
    del session.messages[6:8]
    last = last_body(session.turns(1), "append-edits")
    assert (str(last).count("Use tabs."), str(last).count("No emoji.")) == (1, 1)
