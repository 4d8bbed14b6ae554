"""Which differences ahead of a block are edits. `tests/protocol` has the spellings in detail."""

import pytest

from inspector.engine.verdict import Fate
from tests.engine.judging import confirmed, fates, unanswered
from tests.synthetic import Session, call, say, system_message, think, tool, user

KEPT, SYSTEM, TOOLS = Fate.KEPT, Fate.SYSTEM_CHANGED, Fate.TOOLS_CHANGED
MESSAGES = Fate.MESSAGES_CHANGED


@pytest.fixture
def session():
    """Three turns, in messages 1, 3 and 5."""
    return Session().turns(3).prompt()


def resent(session):
    session.turn()
    return confirmed(session)


@pytest.mark.parametrize(
    "params",
    [
        {"max_tokens": 100},
        {"tool_choice": {"type": "none"}},
        {"metadata": {"user_id": "someone else"}},
        {"output_config": {"effort": "low"}},
        {"stream": True, "stop_sequences": ["x"], "service_tier": "auto"},
        {"thinking": {"type": "adaptive", "display": "omitted"}},
        {"cache_control": None},
        {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}},
        {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}},
    ],
)
def test_other_parameters_are_not_compared(session, params):
    session.params |= params
    assert resent(session) == [KEPT] * 3


def test_a_change_after_the_last_block_is_no_edit(session):
    session.send(keep=False)
    session.messages[5]["content"][1]["input"] = {"path": "other.py"}
    session.messages[6]["content"][0]["content"] = "Another result."
    assert resent(session) == [KEPT] * 3


@pytest.mark.parametrize(("before", "after"), [("A.", "B."), (None, "A."), ("A.", None)])
def test_any_change_to_system_fails_every_block(before, after):
    session = Session(system=before).turns(2)
    session.system = after
    assert resent(session) == [SYSTEM] * 2


@pytest.mark.parametrize(
    "tools",
    [
        [],
        [tool("read_file")],
        [tool("read_file"), tool("run_tests"), tool("deploy")],
        [tool("read_file"), tool("run_tests", "Reworded.")],
        [tool("read_file"), tool("run_tests", defer_loading=True)],
    ],
)
def test_any_change_to_the_tools_fails_every_block(session, tools):
    session.tools = tools
    assert resent(session) == [TOOLS] * 3


def test_a_server_tools_options_count():
    session = Session(tools=[{"type": "web_search_20260209", "name": "web_search"}]).turns(1)
    session.tools[0]["max_uses"] = 3
    assert resent(session) == [TOOLS]


def test_an_unreferenced_deferred_tool_may_come_change_and_go(session):
    session.tools.append(tool("deploy", defer_loading=True))
    session.turn()
    session.tools[-1]["description"] = "Reworded."
    session.turn()
    session.tools.pop()
    assert resent(session) == [KEPT] * 5


@pytest.mark.parametrize("how", ["tool_result", "tool_addition", "tool_search"])
def test_a_deferred_tool_binds_the_blocks_after_its_reference(how):
    session = Session(tools=[tool("read_file"), tool("deploy", defer_loading=True)]).turns(1)
    session.betas.append("mid-conversation-tool-changes-2026-07-01")
    reference = {"type": "tool_reference", "tool_name": "deploy"}
    if how == "tool_result":
        session.results([reference]).turn()
    elif how == "tool_addition":
        addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "deploy"}}
        session.prompt().messages.append(system_message(addition))
        session.turn()
    else:
        found = {"type": "tool_search_tool_result", "content": {"tool_references": [reference]}}
        session.turn(found, think("Found it."), call("deploy"))
    session.tools[1]["description"] = "Reworded."
    assert resent(session) == [KEPT, TOOLS]


def test_a_trimmed_result_fails_the_blocks_after_it(session):
    session.messages[2]["content"][0]["content"] = "[trimmed]"
    assert resent(session) == [KEPT, MESSAGES, MESSAGES]


def test_a_changed_call_spares_the_block_ahead_of_it(session):
    session.messages[3]["content"][1]["input"]["path"] = "other.py"
    assert resent(session) == [KEPT, KEPT, MESSAGES]


def test_an_inserted_message(session):
    session.messages.insert(3, user("An afterthought."))
    assert resent(session) == [KEPT, MESSAGES, MESSAGES]


def test_a_deleted_round(session):
    del session.messages[3:5]
    assert fates(session.turns(1)) == [KEPT, MESSAGES]
    assert fates(session.bodies) == [KEPT, MESSAGES]


@pytest.mark.parametrize("index", [0, 1])
def test_consecutive_messages_of_one_role_are_one_turn(index):
    session = Session().user("One.", "Two.")
    session.turn(think("One."), say("First."), think("Two."), call("read_file"))
    message = session.turns(1).messages[index]
    halves = message["content"][: index + 1], message["content"][index + 1 :]
    session.messages[index : index + 1] = [message | {"content": half} for half in halves]
    assert confirmed(session.turns(1)) == [KEPT] * 3


def listing(*names):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in names]
    return {"type": "mcp_tool_listing", "mcp_server_name": "crm", "tools": tools}


@pytest.mark.parametrize(
    ("echoed", "pinned", "fate"),
    [
        ([], None, KEPT),
        ([], ["find"], KEPT),
        ([], ["find", "erase"], Fate.TOOLS_CHANGED),
        ([listing("erase")], None, Fate.TOOLS_CHANGED),
    ],
)
def test_an_mcp_listing_counts_only_where_both_requests_have_one(echoed, pinned, fate):
    session = Session(tools=[{"type": "mcp_toolset", "mcp_server_name": "crm"}])
    session.turn(listing("find"), think("One."), say("Found."))
    session.messages[1]["content"][:1] = echoed
    if pinned:
        session.tools[0]["tools"] = listing(*pinned)["tools"]
    assert fates(unanswered(session)) == [fate]


def test_a_signature_sent_back_as_redacted_data_is_refused():
    session = Session().turns(1)
    content = session.messages[1]["content"]
    content[0] = {"type": "redacted_thinking", "data": content[0]["signature"]}
    assert fates(unanswered(session)) == [Fate.BAD_SIGNATURE]


def test_a_reply_damaged_before_its_first_replay():
    session = Session()
    session.turn(think("One."), say("First."), think("Two."), call("read_file"))
    session.messages[1]["content"][1] = say("Reworded.")
    session.turn()
    assert fates(session) == [KEPT, MESSAGES]


@pytest.mark.parametrize(
    "message",
    [
        system_message("Be brief."),
        system_message("Be brief.", clear_at="next_user_message"),
        system_message(output_config={"effort": "low"}),
    ],
)
def test_a_system_message_must_stay_once_sent(message):
    session = Session().turns(1).prompt()
    session.betas += ["mid-conversation-system-clear-at-2026-08-21"]
    session.betas += ["mid-conversation-output-config-2026-07-01"]
    session.messages.append(message)
    session.turn()
    assert resent(session) == [KEPT, KEPT]
    session.messages.remove(message)
    assert resent(session) == [KEPT, MESSAGES, MESSAGES]


def test_a_new_url_is_taken_to_serve_the_same_bytes():
    source = {"type": "url", "url": "https://files.example/a.png?v=1"}
    session = Session().user({"type": "image", "source": source}).turns(2)
    source["url"] = "https://files.example/a.png?v=2"
    session.turn()
    assert fates(session) == fates(session.bodies) == [KEPT, KEPT]


def test_a_block_is_judged_against_its_own_request_and_not_the_previous_one(session):
    original, session.system = session.system, "Changed."
    assert resent(session) == [SYSTEM] * 3
    assert resent(session) == [SYSTEM] * 3 + [KEPT]
    session.system = original
    assert resent(session) == [KEPT] * 3 + [SYSTEM] * 2


@pytest.mark.parametrize("merged", [False, True])
def test_a_paused_turn_may_come_back_as_one_message_or_two(merged):
    session = Session()
    session.turn(think("Search."), {"type": "server_tool_use", "name": "web_search", "input": {}})
    session.send({"type": "web_search_tool_result", "content": []}, think("Found."), say("Here."))
    if merged:
        session.messages[1]["content"] += session.messages.pop()["content"]
    session.turn()
    assert fates(session) == [KEPT, KEPT]
    assert fates(session.bodies) == [KEPT, KEPT]


def test_a_reply_continues_its_turn_across_a_message_without_content():
    session = Session().prompt()
    session.messages += [{"role": "assistant", "content": [say("So")]}, user(" ")]
    session.send()
    assert fates(unanswered(session)) == [KEPT]


@pytest.mark.parametrize("then_listed", [True, False])
def test_a_listing_is_compared_with_a_pinned_list_on_either_side(then_listed):
    toolset = {"type": "mcp_toolset", "mcp_server_name": "crm"}
    session = Session(
        tools=[toolset if then_listed else toolset | {"tools": listing("find")["tools"]}]
    )
    session.turn(*[listing("find")] * then_listed, say("Found."))
    session.turn(think("Two."), say("Done."))
    session.tools = [toolset]
    assert fates(unanswered(session)) == [KEPT]
    session.messages[1]["content"][:then_listed] = [listing("erase")]
    assert fates(unanswered(session)) == [Fate.TOOLS_CHANGED]


def test_a_deferred_tool_binds_only_the_blocks_behind_its_reference_in_the_same_reply():
    references = [{"type": "tool_reference", "tool_name": "search"}]
    content = {"type": "tool_search_tool_search_result", "tool_references": references}
    found = {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    session = Session(tools=[tool("read_file"), tool("search", defer_loading=True)])
    session.turn(think("One."), found, think("Two."), say("Done."))
    assert fates(unanswered(session)) == [KEPT, KEPT]
    session.tools[1]["description"] = "Finds."
    assert fates(unanswered(session)) == [KEPT, Fate.TOOLS_CHANGED]


def test_an_edit_under_another_prompt_still_counts_when_a_long_session_returns_to_the_first():
    session = Session(system="One.").turns(40)
    session.system = "Two."
    session.turns(2).messages[76]["content"][0]["content"] = "[trimmed]"
    session.turns(2).system = "One."
    assert confirmed(session.turns(1))[37:39] == [KEPT, MESSAGES]
