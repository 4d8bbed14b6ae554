"""The steps on live traffic, against the synthetic API. tests/guard has the proxy around them."""

import pytest

from inspector.base.errors import InputError
from inspector.engine.engine import Options
from inspector.fixes.library.safe import cures_in_force
from inspector.fixes.live import LiveFixer, live_fixes
from inspector.protocol.exchange import Response
from tests.fixes.fixing import applied, last_body, where
from tests.fixes.guarded import Guarded, exchange_of, ticking
from tests.fixes.referee import TOOL_CHANGES, all_blocks, thinking_in, tools_offered
from tests.synthetic import Session, call, say, system_message, think, tool, user
from tests.synthetic.api import BOUND, OPUS_4_8


def test_a_healthy_request_is_not_touched():
    client = Guarded().turns(3)
    assert (client.outgoing.is_changed, client.outgoing.fixes) == (False, ())
    assert (client.outgoing.kept, client.outgoing.stripped, len(client.live)) == (2, 0, 3)


def test_a_prompt_may_change_freely_while_no_thinking_is_sent_back():
    client = Guarded()
    client.turn(say("Hello."))
    assert not ticking(client, 1).outgoing.is_changed


def test_a_clock_costs_no_block():
    client = ticking(Guarded(), 5)
    assert (client.statuses, client.outgoing.kept) == ([200] * 5, 4)
    assert client.outgoing.fixes == ("freeze-system",)
    assert client.bodies[-1]["messages"][-1]["content"][0]["text"].endswith("Time: 09:04")


def test_a_long_prompt_is_not_sent_again_for_each_tick():
    client = ticking(Guarded(), 3, "Mind the tests, and be brief.\n" * 300 + "It is 09:{:02} now.")
    assert client.bodies[-1]["messages"][-1] == system_message(
        "This line of the system prompt has a new value:\nIt is 09:02 now."
    )


def test_an_added_tool_needs_its_beta_value_from_then_on():
    client = Guarded().turns(2)
    client.tools.append(tool("deploy"))
    assert (client.turns(2).outgoing.betas, client.outgoing.kept) == ((TOOL_CHANGES,), 3)
    assert "deploy" in tools_offered(client.bodies[-1])


@pytest.mark.parametrize(
    ("description", "kept"), [("Reads a file.\nAlso links.", 2), ("Shows a document.", 0)]
)
def test_an_old_definition_stays_only_if_the_new_one_says_all_of_it(description, kept):
    client = Guarded(tools=[tool("read_file") | {"description": "Reads a file."}]).turns(2)
    client.tools[0]["description"] = description
    assert client.turns(1).outgoing.kept == kept
    assert tools_offered(client.bodies[-1]) == {"read_file": description}


def test_what_the_client_takes_back_also_leaves_the_updates_that_told_of_it():
    client = Guarded().turns(2)
    client.messages[0]["content"].append(say("The word is swordfish."))
    assert "swordfish" in str(client.turns(2).bodies[-1]["messages"][4])
    client.messages[0]["content"].pop()
    client.turn()
    assert "swordfish" not in str(client.bodies[-1])
    assert (client.outgoing.kept, len(client.outgoing.newly_stripped)) == (2, 2)
    assert (client.turns(1).outgoing.stripped, client.outgoing.newly_stripped) == (2, ())


def test_a_removal_keeps_the_blocks_ahead_of_it_and_names_the_fix_that_keeps_all():
    client = ticking(Guarded(), 4)
    client.messages[4]["content"][0]["content"] = ""
    ticking(client, 1)
    assert (client.outgoing.kept, client.outgoing.fixes) == (2, ("freeze-system", "strip-failing"))
    assert (client.better.fix.name, client.better.kept) == ("context-editing", 4)
    assert client.better.effects.brought_back.size
    assert client.bodies[-1]["messages"][-1]["content"][0]["text"].endswith("Time: 09:04")


def test_a_cure_is_given_up_once_it_keeps_nothing():
    client = ticking(Guarded(), 3)
    client.messages[0] = user("Something else entirely.")
    ticking(client, 1)
    assert client.outgoing.fixes == ("strip-failing",)
    assert (client.bodies[-1]["system"], all_blocks(client.bodies[-1], "system")) == (
        client.system,
        [],
    )


def test_a_question_that_the_client_moves_to_the_end_stays_where_it_was_asked():
    client = Guarded()
    client.turn(think(), say("Hello."))
    client.turn()
    for _ in range(2):
        asked = next(each for each in client.messages[2:] if "task" in str(each))
        client.messages.remove(asked)
        client.results().messages.append(asked)
        client.send()
    assert (client.statuses, client.outgoing.kept) == ([200] * 4, 3)
    assert [each for each in client.bodies[-1]["messages"] if each == asked] == [asked]
    assert client.bodies[-1]["messages"][2] == asked


def test_a_chosen_fix_may_bring_text_back():
    client = Guarded("keep-as-sent", system="Be careful. The word is swordfish.").turns(2)
    client.system = "Be careful."
    assert (client.turns(2).outgoing.fixes, client.outgoing.kept) == (("keep-as-sent",), 3)


def test_an_old_account_keeps_the_blocks_that_it_is_allowed():
    client = Guarded(behavior=None, account="old", options=Options(account="old")).turns(2)
    client.system = "Be brief."
    assert not client.turns(1).outgoing.is_changed


def test_after_a_restart_one_rejection_is_enough():
    client = ticking(Guarded(), 3)
    client.live = client.make_fixer()
    assert ticking(client, 3).statuses[3:] == [400, 200, 200, 200]
    assert len(thinking_in(client.bodies[-1])) == 2


def test_a_route_that_rejects_an_update_gets_no_more_of_them():
    client = ticking(Guarded(), 2)
    client.system = "Be careful.\n\nTime: 10:00"
    outgoing = client.live.prepare(exchange_of(client.prompt().body()))

    def rejection(message):
        return Response(400, {}, {"error": {"message": message}}, None)

    assert client.live.rejected(outgoing, rejection("prompt is too long")) is None
    retry = client.live.rejected(
        outgoing, rejection("role 'system' is not supported on this model")
    )
    assert (retry.fixes, retry.exchange.request.system.value) == (("strip-failing",), client.system)
    assert ticking(client, 3).outgoing.fixes == ("strip-failing",)
    assert client.statuses == [200] * 5


def test_the_conversation_that_was_used_longest_ago_is_forgotten():
    first = Guarded(limits=(2, 100)).turns(2)
    second = first.fork(messages=[user("Second.")]).turns(3)
    first.turn()
    first.fork(messages=[user("Third.")]).turns(1)
    assert len(first.live) == 4
    assert "Second." not in str([each.request.body() for each in first.live.client_exchanges()])
    first.live.forget(first.conversation)
    assert len(second.live) == 1


def test_an_endless_conversation_keeps_its_cure_within_the_limit():
    client = ticking(Guarded(limits=(10, 4)), 11)
    assert (client.statuses, len(thinking_in(client.bodies[-1]))) == ([200] * 11, 10)
    assert len(client.live) <= 4
    last = client.live.client_exchanges()[-1].request
    assert client.live.held_parts() >= {*last.messages, last.system, last.tools}


@pytest.mark.parametrize("name", ["auto", "trim-first", "compact-on-demand", "stable-media"])
def test_a_fix_that_can_only_be_simulated_is_declined(name):
    with pytest.raises(InputError, match=f"{name} can only be simulated.*keep-as-sent"):
        live_fixes([f"keep-reminders,{name}"])


def test_an_update_ahead_of_a_summary_is_not_sent_once_its_text_is_gone():
    client = Guarded(context_management={"edits": [{"type": "compact_20260112"}]}).turns(2)
    plain, client.system = client.system, f"{client.system}\n\nThe word is swordfish."
    client.betas.append("compact-2026-01-12")
    client.turn({"type": "compaction", "content": "The work so far."}, think(), call("read_file"))
    client.system = plain
    assert "swordfish" not in str(client.turns(2).bodies[-2:])
    assert client.statuses == [200] * 5


def test_the_causes_of_a_request_are_the_clients_own_edits():
    client = Guarded().turns(2)
    client.tools.reverse()
    healthy = client.live.prepare(exchange_of(client.prompt().body()))
    assert client.live.causes(healthy) == []
    client.system = "Be brief."
    outgoing = client.live.prepare(exchange_of(client.body()))
    assert [each.cause for each in client.live.causes(outgoing)] == ["system_rerendered"]
    assert (outgoing.asked.failing_count, outgoing.verdict.failing_count) == (2, 0)


def test_a_thread_that_began_elsewhere_passes_as_it_is():
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    body = Session().prompt().body(thread=thread, system=None, tools=None)
    live = LiveFixer(live_fixes(["strip-all"]))
    outgoing = live.prepare(exchange_of(body))
    assert (outgoing.is_changed, outgoing.exchange.request.body()) == (False, body)
    error = {"error": {"message": "The block is bound to a different conversation."}}
    assert live.rejected(outgoing, Response(400, {}, error, None)) is None


def test_a_request_for_a_summary_is_sent_as_its_history_was():
    client = ticking(Guarded(), 4).prompt()
    client.betas.append("compact-2026-09-04")
    asking = client.fork(messages=client.messages[:5])
    asking.send({"type": "compaction", "content": "So far."}, compaction={"type": "summarize"})
    assert client.bodies[-1]["messages"] == client.bodies[2]["messages"]
    client.messages[:5] = asking.messages[-1:]
    assert (ticking(client, 1).outgoing.kept, set(client.statuses)) == (2, {200})


# After a 400


def retry_after(client, message):
    """What is sent next if the API rejects the client's next request with this message."""
    record = {"request": client.prompt().body(), "headers": {"anthropic-beta": client.betas}}
    outgoing = client.live.prepare(exchange_of(record))
    return client.live.rejected(outgoing, Response(400, {}, {"error": {"message": message}}, None))


@pytest.mark.parametrize(
    ("message", "kept"),
    [(f"messages.5.content.0: {BOUND}", 2), (f"messages.1.content.0: {BOUND}", 0), (BOUND, 0)],
)
def test_a_retry_strips_from_the_block_that_the_error_names(message, kept):
    assert retry_after(Guarded().turns(4), message).kept == kept


def test_a_retry_goes_on_stripping_where_a_placeholder_is_an_edit():
    client = Guarded().turns(1)
    client.turn(think("Only a thought."))
    retry = retry_after(client.turns(2), f"messages.3.content.0: {BOUND}")
    assert (retry.kept, retry.verdict.fails) == (1, False)


def test_an_error_about_the_clients_own_system_message_is_passed_on():
    assert retry_after(Guarded().turns(2), "role 'system' is not supported on this model") is None


def test_an_answer_that_is_no_400_is_no_reason_to_retry():
    client = ticking(Guarded(), 2)
    outgoing = client.live.prepare(exchange_of(client.prompt().body()))
    assert client.live.rejected(outgoing, Response(500, {}, {}, None)) is None


def test_once_a_route_rejects_updates_they_go_from_its_other_conversations_too():
    client = ticking(Guarded(), 3)
    other = ticking(client.fork(messages=[user("Another task.")]), 3)
    client.system = "Be careful.\n\nTime: 10:00"
    assert retry_after(client, "role 'system' is not supported on this model")
    other.system = other.bodies[3]["system"]
    assert all_blocks(other.turns(1).bodies[-1], "system") == []


def test_a_thread_is_never_left_for_a_retry():
    client = Guarded()
    thread = {"type": "create"}
    for _ in range(2):
        newest = client.prompt().messages[-1:]
        preamble = {} if thread["type"] == "create" else {"system": None, "tools": None}
        answer = client.send(thread=thread, messages=newest, **preamble)["response"]
        thread = {"type": "continue", "previous_message_id": answer["id"]}
    client.params["thread"], client.system, client.tools = thread, None, None
    client.messages = client.prompt().messages[-1:]
    assert retry_after(client, f"messages.1.content.0: {BOUND}") is None


# What is remembered


def test_the_apis_answer_counts_for_the_clients_request_only_if_that_was_sent():
    for client in (Guarded(), Guarded("freeze-system"), Guarded("keep-reminders")):
        answers = [each.response for each in ticking(client, 2).live.client_exchanges()]
        assert [(each.status, bool(each.reply)) for each in answers] == [(200, True), (None, True)]


def test_the_limit_on_requests_forgets_a_conversation_only_once_it_is_passed():
    first = Guarded(limits=(10, 5)).turns(3)
    second = first.fork(messages=[user("Second.")]).turns(2)
    assert len(first.live) == 5
    assert len(second.turns(1).live) == 3
    assert len(second.turns(2).live) == 5


def test_with_room_for_one_conversation_the_newest_is_kept():
    first = Guarded(limits=(1, 100)).turns(3)
    assert len(first.fork(messages=[user("Second.")]).turns(2).live) == 2


def test_the_parts_of_every_fork_are_held():
    client = Guarded().turns(3)
    client.fork(messages=[*client.messages[:2]]).results("Another output.").turns(2)
    client.fork(messages=[user("Second.")]).turns(2)
    wanted = set()
    for exchange in client.live.client_exchanges():
        request = exchange.request
        wanted.update(request.messages, (request.system, request.tools, exchange.reply))
    assert client.live.held_parts() == wanted


def test_a_request_for_a_summary_is_sent_as_its_own_branch_was():
    client = ticking(Guarded(), 3).prompt()
    other = client.fork(messages=client.messages[:2]).results("Another output.")
    ticking(other, 2)
    client.betas.append("compact-2026-09-04")
    asking = client.fork(messages=client.messages[:5])
    asking.send({"type": "compaction", "content": "So far."}, compaction={"type": "summarize"})
    assert client.bodies[-1]["messages"] == client.bodies[2]["messages"]


# The fix that would have kept more


def test_no_better_fix_is_named_where_none_keeps_more():
    assert ticking(Guarded(), 3).better is None


@pytest.mark.parametrize("cured", ["system", "tools"])
def test_a_better_fix_counts_on_the_cures_that_are_in_force(cured):
    client = Guarded().turns(2)
    if cured == "system":
        client.system += "\n\nBe brief."
    else:
        client.tools.append(tool("deploy"))
    client.turns(2).messages[2]["content"][0]["content"] = "[trimmed]"
    client.turn()
    assert (client.outgoing.kept, client.better.fix.name) == (1, "context-editing")
    assert client.better.kept == 4


# The safe step


def test_a_reply_that_was_only_respelled_is_sent_as_it_was_received():
    client = Guarded().turns(1)
    client.turn(think("One."), "Look.", think("Two."), call("read_file"))
    blocks = client.messages[-1]["content"] = list(client.messages[-1]["content"])
    blocks.insert(0, blocks.pop(1))
    assert (client.turns(1).outgoing.fixes, client.outgoing.kept) == (("replay-verbatim",), 3)


def test_a_cure_stays_while_its_blocks_wait_for_a_model_that_reads_them():
    client = ticking(Guarded(), 3)
    client.model = OPUS_4_8
    client.system = "Be careful.\n\nTime: 10:00"
    client.turn("No thought.")
    client.model = "claude-fable-5-1"
    assert ticking(client, 1).outgoing.kept == 3


def test_an_update_goes_when_a_rewind_takes_its_text_away():
    client = Guarded().turns(2)
    before = client.fork()
    client.messages[0] = user("Please take on task 1.", "The word is swordfish.")
    client.turns(2)
    before.messages += client.messages[4:5]
    assert "swordfish" not in str(before.turns(1).bodies[-1])


def test_a_users_message_that_is_removed_and_not_moved_stays_out():
    client = Guarded()
    client.turn(think(), "Hello.")
    client.user("The word is swordfish.").user("Go on.").send(think(), "Noted.")
    client.messages[2:4] = []
    client.user("Go on.").user("And finish.").send()
    assert "swordfish" not in str(client.bodies[-1])


def test_the_clients_own_system_message_goes_out_even_where_the_model_takes_none():
    client = ticking(Guarded(), 3).prompt()
    client.messages.append(system_message("Be brief."))
    body = client.body(model="claude-opus-4-7")
    sent = client.live.prepare(exchange_of(body)).exchange.request.body()
    assert all_blocks(sent, "system") == [say("Be brief.")]


def test_an_update_goes_with_its_message_even_where_the_client_made_no_edit():
    """A client that starts its turn again replaces its newest message, and edits nothing."""
    client = Guarded()
    client.turn(think(), "Hello.")
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.user("The word is swordfish.").user("Go on.").send(think(), "Noted.")
    client.messages[2:] = [user("Go on.")]
    client.send(think(), "Done.")
    assert ("swordfish" in str(client.bodies[-1]), client.outgoing.kept) == (False, 1)
    assert str(client.bodies[-1]).count("Use tabs.") == 1


@pytest.mark.parametrize("removed_from", ["system", "tools"])
def test_a_removal_that_no_cure_can_deliver_takes_back_the_cures_of_all_other_parts(removed_from):
    client = Guarded(system="Be careful. Pay swordfish.", tools=[tool("read_file", "Pays Ann.")])
    client.turns(2).messages[0] = user("Please take on task 1.", "Use tabs.")
    client.turns(1)
    if removed_from == "system":
        client.system = "Be careful. Pay."
    else:
        client.tools = [tool("read_file", "Pays.")]
    client.turn()
    assert client.outgoing.fixes == ("strip-failing",)
    assert client.bodies[-1]["messages"][0] == client.messages[0]
    assert str(client.bodies[-1]).count("Use tabs.") == 1


def test_a_cure_is_dropped_if_stripping_alone_keeps_as_much():
    client = Guarded()
    client.turn("Hello.")
    client.turn(think(), "Done.")
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.messages[2] = user("Something else entirely.")
    client.turn()
    assert client.outgoing.fixes == ("strip-failing",)
    assert client.bodies[-1]["messages"][0] == client.messages[0]


def test_stripped_thinking_stays_out_when_a_cure_on_the_same_message_is_given_up():
    client = Guarded().turns(1)
    client.turn(think("One."), "Look.", think("Two."), call("read_file"))
    blocks = client.messages[-1]["content"] = list(client.messages[-1]["content"])
    blocks.insert(0, blocks.pop(1))
    client.turns(1).messages[2]["content"][0]["content"] = "Wrong: it is 0"
    client.turns(1).messages[2]["content"][0]["content"] = "Wrong: it is 1"
    assert set(client.turns(2).statuses) == {200}
    assert [each["thinking"] for each in thinking_in(client.bodies[-1])] == [
        "Thought 0.",
        "Thought 4.",
    ]


def test_an_update_ahead_of_a_summary_is_given_again_behind_it():
    client = Guarded(context_management={"edits": [{"type": "compact_20260112"}]}).turns(2)
    client.betas.append("compact-2026-01-12")
    client.system += "\n\nUse tabs."
    client.turn()
    client.turn({"type": "compaction", "content": "The work so far."}, think(), call("read_file"))
    assert "Use tabs." in str(client.turns(1).bodies[-1]["messages"][-1])
    assert (client.outgoing.kept, set(client.statuses)) == (1, {200})


def test_a_cure_is_named_once_however_often_it_acts():
    client = ticking(Guarded(), 5)
    assert cures_in_force(client.outgoing.drafts[-1]) == ("freeze-system",)


def test_a_fix_that_sets_a_parameter_sets_it_on_a_thread_too():
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    session = Session(behavior=None)
    thread["previous_message_id"] = session.turn(thread={"type": "create"})["response"]["id"]
    newest = session.prompt().messages[-1:]
    session.send(thread=thread, messages=newest, system=None, tools=None)
    sent = last_body(session, "drop-block")
    assert sent == session.bodies[-1] | {"thinking": sent["thinking"]}
    assert "block_binding" in sent["thinking"]


def test_what_a_fix_could_not_change_on_a_thread_is_changed_in_the_request_that_leaves_it():
    session = Session()
    created = session.turn(thread={"type": "create"})
    thread = {"type": "continue", "previous_message_id": created["response"]["id"]}
    newest = session.prompt().messages[-1:]
    session.send(thread=thread, messages=newest, system=None, tools=None)
    whatif = applied(session.turns(1), "strip-all")
    assert (whatif.applied[-1].changed, thinking_in(last_body(whatif))) == ((3,), [])


def test_a_change_that_a_thread_cannot_take_is_not_reported_as_made():
    client = Guarded("strip-all")
    thread = {"type": "continue"}
    thread["previous_message_id"] = client.turn(thread={"type": "create"})["response"]["id"]
    client.send(thread=thread, messages=client.prompt().messages[-1:], system=None, tools=None)
    assert (client.outgoing.newly_stripped, client.outgoing.fixes) == ((), ())


def test_an_update_to_the_first_message_does_not_outlast_a_summary_of_it():
    client = Guarded(context_management={"edits": [{"type": "compact_20260112"}]}).turns(1)
    client.betas.append("compact-2026-01-12")
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.turns(1).turn({"type": "compaction", "content": "So far."}, think(), call("read_file"))
    assert client.turns(1).bodies[-1]["messages"][:3] == client.messages[:3]


def test_what_is_sent_as_written_has_no_trace_of_a_cure_that_was_tried():
    client = Guarded().turns(2)
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.tools.append(tool("deploy"))
    client.system = "Be brief."
    client.turn()
    assert (client.outgoing.fixes, client.outgoing.betas) == (("strip-failing",), ())
    assert all_blocks(client.bodies[-1], "user") == all_blocks(client.body(), "user")


def test_an_update_goes_when_its_message_is_regrouped_and_so_is_sent_as_written():
    client = Guarded().turns(1)
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.turns(2).messages[:1] = [user("Please take on task 1."), user("Use tabs.")]
    assert str(client.turns(1).bodies[-1]).count("Use tabs.") == 1
    assert set(client.statuses) == {200}


def test_an_update_is_not_left_between_the_halves_of_a_message_that_the_client_splits():
    client = Guarded()
    client.turn(think(), "Hello.")
    client.messages[0] = user("Please take on task 1.", "Use tabs.")
    client.user("One.", "Two.").send(think(), "Done.")
    client.messages[2:3] = [user("One."), user("Two.")]
    sent = client.turns(1).bodies[-1]
    assert (sent["messages"][2:4], where("Use tabs.", sent)) == (client.messages[2:4], [5])
