"""What each cure leaves as the client wrote it, and the reason that it gives."""

import pytest

from inspector.base.errors import InputError
from inspector.findings.conclusion import Status
from inspector.findings.diagnosis import diagnose
from inspector.fixes.ranking import Ranker
from inspector.fixes.repair import repair
from inspector.fixes.score import Ending
from inspector.protocol.exchange import Capture
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, chat, cured, last_body, on, roles, warnings_of, why_not
from tests.fixes.referee import CLEAR_AT, all_blocks, thinking_in, tools_offered
from tests.synthetic import Session, call, say, system_message, think, tool, user
from tests.synthetic.api import OPUS_4_8

# Appending


def test_a_users_addition_is_appended_where_there_are_no_system_messages():
    session = chat()
    session.messages[2]["content"].append(say("Use tabs."))
    last = cured(on("bedrock_converse", session.turns(1)), "append-edits")[-1]
    assert ["Use tabs." in str(each) for each in last["messages"]] == [False] * 6 + [True]


@pytest.mark.parametrize(
    "inserted",
    [
        system_message("Be brief.", clear_at="next_user_message"),
        {"role": "assistant", "content": [say("An aside.")]},
    ],
    ids=["for one turn only", "a reply"],
)
def test_a_message_that_would_mean_something_else_at_the_end_is_not_moved(inserted):
    session = chat().need(CLEAR_AT)
    session.messages.insert(3, inserted)
    assert why_not(session.turns(1), "append-edits")


def test_a_result_that_joins_an_old_message_is_not_appended_as_the_users():
    session = Session().turns(3)
    session.messages[2]["content"].append(session.messages[4]["content"][0])
    assert why_not(session.turns(1), "append-edits")


def test_a_moved_message_names_the_very_next_one_that_it_must_not_overrule():
    session = chat()
    session.messages.insert(2, user("Use tabs."))
    last = cured(session.turns(1), "append-edits")[-1]
    assert 'ahead of the user message that began "Please take on task 2.' in str(
        last["messages"][-1]
    )


def test_an_update_that_is_cut_away_is_given_again_and_its_message_is_named():
    session = chat(4)
    session.messages.insert(6, user("Use tabs."))
    session.turn(think("Hm."), "Done.")
    session.turn(think("Hm."), "Done again.")
    del session.messages[9:11]
    last = last_body(session.turns(1), "append-edits")
    assert str(last).count("Use tabs.") == 1
    assert 'ahead of the user message that began "Please take on task 4.' in str(
        last["messages"][-1]
    )


@pytest.mark.parametrize("edit", ["message", "system", "tools"])
def test_the_guard_sends_an_edit_as_written_where_its_update_would_have_to_wait(edit):
    session = chat()
    session.turn(
        think("Searching."), {"type": "server_tool_use", "name": "web_search", "input": {}}
    )
    if edit == "message":
        session.messages[2]["content"].append(say("Use tabs."))
    elif edit == "system":
        session.system += "\n\nUse tabs."
    else:
        session.tools.append(tool("search"))
    session.send(think("Found."), "Done.")
    asked, sent = session.bodies[-1], last_body(session, "safe")
    assert (sent["system"], sent["tools"]) == (asked["system"], asked["tools"])
    assert all_blocks(sent, "user") == all_blocks(asked, "user")
    assert len(thinking_in(sent)) == (1 if edit == "message" else 0)


# Tools and prompts


def test_a_cure_for_the_tools_goes_when_another_agent_takes_over():
    session = Session().turns(2)
    session.tools.append(tool("search"))
    session.turns(1)
    session.system, session.tools = "Translate poems into Dutch, and never explain.", [tool("ask")]
    last = last_body(session.turns(1), "freeze-tools")
    assert (last["tools"], "system" in roles(last)) == (session.tools, False)


def test_tools_are_switched_off_where_they_cannot_be_withdrawn():
    session = chat()
    session.tools = []
    last = cured(on("bedrock_converse", session.turns(1)), "freeze-tools")[-1]
    assert (len(last["tools"]), tools_offered(last)) == (2, {})


def test_a_tool_is_defined_inline_where_every_other_one_is_deferred():
    session = chat(tools=[])
    session.tools = [tool("search")]
    last = cured(session.turns(1), "freeze-tools")[-1]
    assert ("tools" in last, list(tools_offered(last))) == (False, ["search"])


def test_a_tool_that_returns_is_offered_again_and_not_defined_twice():
    session = chat()
    removed = session.tools.pop()
    session.turns(1).tools.append(removed)
    last = cured(session.turns(1), "freeze-tools")[-1]
    changes = [(each["type"], each["tool"]["type"]) for each in all_blocks(last, "system")]
    assert changes == [("tool_removal", "tool_reference"), ("tool_addition", "tool_reference")]
    assert last["tools"] == session.bodies[0]["tools"]


def test_the_guard_does_not_show_switched_off_tools_that_the_client_took_away():
    session = chat()
    session.tools = []
    last = last_body(on("bedrock_converse", session.turns(1)), "safe")
    assert ("tools" in last, "tool_choice" in last, thinking_in(last)) == (False, False, [])


def test_a_conversation_without_tools_gets_no_tool_choice():
    session = chat(tools=[])
    session.system += " Be brief."
    assert why_not(session.turns(1), "tool-choice-none")


def test_a_file_is_not_delivered_under_manual_thinking():
    session = Session(OPUS_4_8, behavior=None, thinking={"type": "enabled", "budget_tokens": 2000})
    for notes in ("- Use tabs.", "- Use tabs.\n- No emoji."):
        session.system = f"Be careful.\n\n{notes}"
        session.turn()
    assert why_not(diagnosed(session, model="claude-fable-5-1"), "file-as-result").startswith(
        "Manual"
    )


def test_a_picture_beside_a_file_stays_in_the_first_message():
    picture = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}
    session = Session().user(picture, "Fix this.", "# Notes\n- Use tabs.").turns(2)
    session.messages[0]["content"][2]["text"] += "\n- No emoji."
    first = cured(session.turns(1), "file-as-result")[-1]["messages"][0]["content"]
    assert first[:2] == [picture, say("Fix this.")]
    assert "tabs" not in str(first)


# Reminders and replies


@pytest.mark.parametrize("turns_kept", [0, 1])
def test_a_reminder_with_a_message_of_its_own_or_a_second_turn_is_not_scoped(turns_kept):
    session = chat(2).prompt()
    if turns_kept:
        session.messages.append(system_message("Be brief."))
    else:
        session.user("Be brief.")
    session.send(think("Hm."), "Done.")
    del session.turns(turns_kept).messages[5]
    assert "more than one turn" in why_not(session.turns(1), "scope-reminders")


def test_a_reply_is_not_restored_once_its_calls_have_other_ids():
    session = Session().turns(2).prompt()
    session.messages[3]["content"][-1]["id"] = "call_1"
    session.messages[4]["content"][0]["tool_use_id"] = "call_1"
    assert "dropped or renamed" in why_not(session.turns(1), "replay-verbatim")


@pytest.mark.parametrize("damage", ["signature", "text", "order", "type", "one left out"])
def test_each_damage_to_a_replys_thinking_is_undone(damage):
    session = chat(1)
    reply = session.turn(think("One."), "Look.", think("Two."), call("read_file"))["response"]
    blocks = session.messages[-1]["content"]
    if damage == "signature":
        blocks[0]["signature"] = blocks[0]["signature"][:-8]
    elif damage == "text":
        blocks[0]["thinking"] = "Reworded."
    elif damage == "order":
        blocks.insert(0, blocks.pop(1))
    elif damage == "type":
        blocks[0] = {"type": "redacted_thinking", "data": blocks[0]["signature"]}
    else:
        del blocks[2]
    assert (
        cured(session.turns(1), "replay-verbatim")[-1]["messages"][3]["content"] == reply["content"]
    )


@pytest.mark.parametrize(
    ("sent", "is_restored"),
    [
        ("The tests pass, and so", True),
        ("The tests pass, and so does the build on Linux. [more]", True),
        ("The tests fail.", False),
    ],
    ids=["a part", "a marked trim", "other words"],
)
def test_auto_restores_a_reply_only_if_the_client_added_nothing_to_it(sent, is_restored):
    session, whole = chat(1), "The tests pass, and so does the build on Linux. Shall I go on now?"
    session.turn(think("Hm."), whole, think("And then?"), "Done.")
    session.messages[-1]["content"][1]["text"] = sent
    texts = all_blocks(cured(session.turns(2), "auto")[-1], "assistant")
    assert (say(whole) in texts, say(sent) in texts) == (is_restored, not is_restored)


def test_a_reply_that_differs_only_by_a_cache_marker_is_left_alone():
    session = chat(1)
    session.turn(think("One."), "Look.", think("Two."), "Done.")
    session.messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    session.system += " Be brief."
    session.turns(1).system = session.bodies[0]["system"]
    assert why_not(session.turns(1), "replay-verbatim")


def test_thinking_blocks_that_lost_the_blank_text_between_them_are_parted_again():
    session = chat(1)
    session.turn(think("One."), "", think("Two."), "Done.")
    del session.messages[-1]["content"][1]
    last = last_body(session.turns(1), "replay-verbatim")
    assert last["messages"][3]["content"][1] == say(" ")


def test_auto_does_not_put_back_thinking_that_the_client_left_out_unforced():
    session = chat()
    session.system += "\n\nBe brief."
    session.overloaded()
    session.strip_thinking(1).send()
    assert applied(session, "auto").label == "freeze-system"


def test_keep_as_sent_for_a_moving_note_takes_back_its_every_stage():
    session = chat()
    session.messages.insert(2, user("A note."))
    session.turns(1).messages.insert(4, session.messages.pop(2))
    del session.turns(1).messages[4]
    assert "A note." not in str(cured(session.turns(1), "keep-as-sent:note_moved"))


@pytest.mark.parametrize("edit", ["system", "tools", "message"])
def test_thinking_that_was_stripped_because_of_an_edit_is_not_put_back(edit):
    session = chat()
    if edit == "system":
        session.system += " Be brief."
    elif edit == "tools":
        session.tools.append(tool("search"))
    else:
        session.messages[0] = user("Another task.")
    assert why_not(session.strip_thinking().turns(1), "replay-verbatim")


@pytest.mark.parametrize(
    ("cause", "restored"),
    [
        ("system_rerendered", {"system"}),
        ("tool_set_changed", {"tools"}),
        ("first_message_rewritten", {"messages"}),
        ("system_and_tools_changed", {"system", "tools"}),
    ],
)
def test_keep_as_sent_for_one_cause_restores_only_its_part(cause, restored):
    session = chat()
    session.system += " Be brief."
    session.tools.append(tool("search"))
    session.messages[0] = user("Another task.")
    sent = last_body(session.turns(1), f"keep-as-sent:{cause}")
    assert {key for key, value in session.bodies[-1].items() if sent[key] != value} == restored


# Summaries


@pytest.mark.parametrize("fix", ["compact-on-demand", "compact-at-threshold", "summary-only"])
def test_no_summary_takes_the_place_of_a_corrected_result(fix):
    session = Session().turns(5).prompt()
    del session.messages[1:3]
    session.turn()
    session.messages[2]["content"][0]["content"] = (
        "Wrong: the tests fail, and the build is broken too."
    )
    del session.prompt().messages[3:5]
    assert "the tests fail" in str(last_body(session.turns(1), fix))


def test_a_system_message_that_a_summary_swallows_is_warned_of():
    session = Session().prompt()
    session.messages.append(system_message("Be brief."))
    session.send()
    del session.turns(3).prompt().messages[2:4]
    assert "lapses" in warnings_of(session.turns(1), "compact-on-demand")


def test_summary_only_leaves_no_system_message_ahead_of_the_users():
    session = Session().prompt()
    session.messages.append(system_message("Be brief."))
    session.send()
    del session.turns(3).prompt().messages[2:4]
    assert roles(cured(session.turns(1), "summary-only")[-1]) == ["user", "user"]


def test_a_request_for_a_summary_has_no_output_format():
    config = {"effort": "low", "format": {"type": "json_schema", "schema": {}}}
    session = Session(output_config=config).turns(4).prompt()
    del session.messages[1:3]
    *_, asking, last = cured(session.turns(1), "compact-on-demand")
    assert (asking["output_config"], last["output_config"]) == ({"effort": "low"}, config)


def test_a_conversation_that_goes_on_from_a_summary_is_fixed_with_the_one_that_it_came_from():
    session = Session().turns(3).prompt()
    session.fork(messages=[], system="Another agent.").turns(2)
    session.compact(len(session.messages))
    session.user("Go on.").turns(2).system += "\n\nBe brief."
    (part,) = applied(session.turns(1)).base.troubled
    assert [each.number for each in part.captured] == [1, 2, 3, 6, 7, 8, 9]


# Malformed requests


def test_a_change_of_tools_that_no_user_message_follows_is_left_where_it_is():
    session = chat(1)
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "run_tests"}}
    session.messages.append(system_message(removal))
    assert "needs a user message" in why_not([{"request": session.body()}], "place-system-messages")


def test_calls_in_two_messages_of_one_reply_get_one_message_of_results():
    session = Session()
    session.turn(think("Hm."), call("read_file"), call("run_tests"))
    reply = session.messages.pop()["content"]
    session.messages += [{"role": "assistant", "content": each} for each in (reply[:2], reply[2:])]
    session.user("Never mind.")
    body = repair(diagnosed([*session.records, {"request": session.body()}])).body()
    answered = [block.get("tool_use_id") for block in all_blocks(body, "user")]
    assert answered == [None, *sorted(block["id"] for block in reply[1:]), None]


# Outcomes


def test_an_edit_to_a_message_does_not_keep_a_cured_prompt_from_counting_as_cured():
    session = chat()
    session.system += "\n\nBe brief."
    session.messages[2] = user("Another question.")
    start = applied(session.turns(1))
    ranker = Ranker(start)
    finding = next(each for each in ranker.examples() if each.cause == "system_rerendered")
    (frozen,) = (each for each in ranker.tried(finding) if each.fix.name == "freeze-system")
    assert (frozen.effect.ending, frozen.effect.saves) == (Ending.ENDS, 1)
    assert (frozen.effect.still_failing, frozen.effect.cache_kept) == (2, 0)


@pytest.mark.parametrize(("blocks", "status"), [(0, Status.CLEAN), (1, Status.FAILS)])
def test_a_what_if_is_clean_without_blocks_but_not_with_only_unknown_ones(blocks, status):
    assert applied(Session().turns(blocks + 1).bodies[-1:]).status is status


@pytest.mark.parametrize(
    ("behavior", "records", "method"),
    [("error", slice(None), "strip-failing"), (None, slice(-1, None), "strip-all")],
)
def test_a_repair_that_strips_every_block_says_whether_any_failed(behavior, records, method):
    session = chat(behavior=behavior)
    session.system = "Translate poems into Dutch, and never explain."
    done = repair(diagnosed(session.turns(1).bodies[records]))
    assert (done.method, done.kept) == (method, 0)


def test_a_repair_that_strips_only_the_unproved_blocks_is_no_strip_all():
    done = repair(diagnosed(chat(4).bodies[2:]))
    assert (done.method, done.sent, done.kept) == ("strip-failing", 3, 1)


def test_an_empty_capture_cannot_be_repaired():
    with pytest.raises(InputError, match="no request"):
        repair(diagnose(Capture(())))


def test_a_repair_that_removes_a_text_can_also_strip_all():
    diagnosis = diagnosed(chat(4))
    kept = [repair(diagnosis, 4, each, remove=["task 3"]).kept for each in ("auto", "strip-all")]
    assert kept == [2, 0]
