import json
import re
from copy import deepcopy

import pytest
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.engine.engine import Engine
from inspector.findings.conclusion import Status
from inspector.fixes.repair import STRATEGIES, repair, repair_next, strategies_worth_trying
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, records_of, rejected_with, repaired, warnings_of
from tests.fixes.referee import (
    TOOL_CHANGES,
    all_blocks,
    failures_of,
    most_that_can_stay,
    thinking_in,
    tools_offered,
)
from tests.synthetic import Session, call, say, system_message, think, tool, user
from tests.synthetic.api import BINDING_BETA, FABLE_5_1, OPUS_4_8, OPUS_5_6


def stuck(system):
    session = Session(behavior="error", system="Be careful. The word is swordfish.").turns(3)
    session.system = system
    return session.turns(1)


def trimmed():
    session = Session(behavior="error").turns(4)
    session.messages[4]["content"][0]["content"] = "[trimmed]"
    return session.turns(1)


def test_added_text_is_appended_and_all_thinking_kept():
    done = repaired(stuck("Be careful. The word is swordfish.\nBe brief."))
    assert (done.method, done.kept) == ("append", 3)
    (added,) = done.added().values()
    assert added["text"].endswith(":\nBe careful. The word is swordfish.\nBe brief.")


def test_an_added_tool_is_appended_and_its_beta_named():
    session = Session(behavior="error").turns(3)
    session.tools.append(tool("deploy"))
    done = repaired(session.turns(1))
    assert (done.method, done.kept, done.betas) == ("append", 3, (TOOL_CHANGES,))


def test_removed_text_comes_back_only_by_name():
    session = stuck("Be careful.")
    done = repaired(session)
    assert (done.kept, done.offer.kept) == (0, 3)
    assert "swordfish" not in str(done.body())
    assert "swordfish" in repaired(session, strategy="restore").body()["system"]


def test_a_trimmed_result_and_a_removed_tool_stay_out():
    assert "[trimmed]" in str(repaired(trimmed()).body())
    session = Session(behavior="error").turns(2)
    del session.tools[1]
    assert list(tools_offered(repaired(session.turns(1)).body())) == ["read_file"]


def test_it_goes_back_no_further_than_the_last_successful_request():
    session = Session(system="One.").turns(3)
    session.system = "One. Two."
    session.turns(2).system = "One. Two. Three."
    body = repaired(session.turns(1)).body()
    assert (body["system"], len(thinking_in(body))) == ("One. Two.", 2)


def test_of_two_chains_the_longer_stays():
    session = Session(behavior="error").turns(6).strip_thinking(3).turns(1)
    kept = thinking_in(repaired(session).body())
    assert [block["thinking"] for block in kept] == [f"Thought {n}." for n in (3, 4, 5, 6)]


def test_a_summary_that_only_the_server_can_make_is_never_offered():
    session = Session(behavior="error").turns(4).prompt()
    del session.messages[1:3]
    done = repaired(session.turns(1))
    assert "compaction" not in str([done.body(), done.offer.body()])


def test_one_body_follows_its_recorded_or_pasted_error():
    session = trimmed()
    error = session.records[-1]["response"]["error"]["message"]
    assert repaired(session, session.records[-1:]).kept == 2
    assert repaired(session, session.bodies[-1:], error=error).kept == 2


def test_one_body_loses_all_thinking_without_an_error_or_with_a_folded_position():
    assert repaired(trimmed(), trimmed().bodies[-1:]).method == "strip-all"
    session = Session(behavior="error").turns(1).prompt()
    session.messages.append(system_message("Be brief."))
    session.turns(3).messages[5]["content"][0]["content"] = "[trimmed]"
    assert not thinking_in(repaired(session, session.turns(1).records[-1:]).body())


def test_a_damaged_signature_is_stripped_and_never_mended():
    session = Session().turns(3)
    block = session.messages[5]["content"][0]
    block["signature"] = block["signature"][:-8]
    assert repaired(session.turns(1)).kept == 2


def test_an_unanswered_call_is_answered():
    done = repaired(Session().turns(2).user("Stop.").turns(1))
    assert (done.method, done.kept) == ("mend", 2)
    assert all_blocks(done.body())[-2]["is_error"] is True


def test_the_last_failing_request_is_the_default_and_a_sound_one_is_unchanged():
    session = trimmed()
    session.fork(messages=[]).turns(2)
    assert repaired(session).captured.number == 5
    done = repaired(session, number=3)
    assert (done.method, done.body()) == ("unchanged", session.bodies[2])


def test_a_400_about_something_else_is_not_called_repaired():
    *records, last = Session().turns(3).records
    refusal = {"status": 400, "response": {"error": {"message": "prompt is too long"}}}
    done = repair(diagnosed([*records, last | refusal]))
    assert not done.passes
    assert "no repair addresses" in done.warnings[0]


def test_blocks_of_another_account_are_no_400():
    session = Session().turns(2)
    drop = {"path": "messages.1.content.0", "reason": "organization_binding_mismatch"}
    session.records[-1]["response"]["input_transformations"] = [drop | {"type": "thinking_dropped"}]
    assert "another account" in repaired(session).warnings[0]


def test_an_mcp_token_is_not_written():
    server = {"type": "url", "name": "docs", "authorization_token": "opensesame"}
    done = repaired(Session(mcp_servers=[server]).turns(2))
    assert b"opensesame" not in done.encoded()
    assert "authorization_token" in done.warnings[0]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"number": 9}, "no request 9"),
        ({"number": 2, "strategy": "restore"}, "no change"),
    ],
)
def test_a_wrong_call_says_why(options, reason):
    with pytest.raises(InputError, match=reason):
        repair(diagnosed(trimmed()), **options)


def test_a_what_if_is_never_offered_for_sending():
    with pytest.raises(InputError, match="would not verify"):
        repair(diagnosed(records_of(applied(trimmed(), "auto"))))


def test_a_line_added_in_the_middle_comes_with_its_section():
    session = Session(behavior="error", system="Allowed:\n- ls\nForbidden:\n- rm").turns(2)
    session.system = "Allowed:\n- ls\n- curl\nForbidden:\n- rm"
    body = repair(diagnosed(session.turns(1))).body()
    said = "This section of the system prompt now reads, in full:\nAllowed:\n- ls\n- curl"
    assert body["messages"][-1] == system_message(said)


def test_a_body_without_its_parameters_says_so():
    bodies = Session(max_tokens=None).turns(2).bodies
    assert any("max_tokens" in warning for warning in repair(diagnosed(bodies)).warnings)


def test_by_default_no_block_stays_that_the_capture_cannot_vouch_for():
    session = Session(behavior=None, account="old", betas=[]).turns(2)
    session.system += " Plan first."
    session.turns(3).messages[8]["content"][0]["content"] = "[trimmed]"
    late = session.turns(1).records[3:]
    assert repaired(session, late).kept == 1
    named = repair(diagnosed(late), strategy="strip-failing")
    assert (named.status, named.kept) == (Status.UNJUDGED, 4)
    assert failures_of(session.recording.api, named.body())


def test_a_correction_outlives_even_a_restore():
    session = Session(behavior="error").turns(3)
    session.system += " Be brief."
    session.messages[4]["content"][0]["content"] = "Wrong: it is 0"
    done = repaired(session.turns(1), strategy="restore")
    assert (done.kept, "Wrong: it is 0" in str(done.body())) == (2, True)


@pytest.mark.parametrize(
    ("ending", "roles"),
    [
        ([system_message("Be brief."), user("Go on.")], ["user", "system"]),
        ([user("One."), system_message("Be brief."), user("Two.")], ["user", "user", "system"]),
        ([system_message("Be brief.")], ["user"]),
    ],
)
def test_a_misplaced_system_message_keeps_its_role_where_it_can(ending, roles):
    session = Session()
    session.turn(think(), say("Done."))
    session.messages += ending
    done = repaired(session, [*session.records, session.body()])
    assert [message["role"] for message in done.body()["messages"][2:]] == roles
    assert (done.method, done.kept, "Be brief." in str(done.body())) == ("mend", 1, True)


def test_a_refused_parameter_is_replaced_only_where_it_is_plain_how():
    session = Session(OPUS_5_6).prompt()
    done = repair(diagnosed([session.body(thinking={"type": "enabled", "budget_tokens": 2000})]))
    assert (done.passes, done.body()["thinking"]) == (True, {"type": "adaptive"})
    assert not repair(diagnosed([session.body(thinking={"type": "disabled"})])).passes


def test_a_late_result_stays_where_a_stray_one_goes():
    def result(call, **fields):
        return {"type": "tool_result", "tool_use_id": call, "content": "Done.", **fields}

    session = Session(tools=[tool("read_file"), {"type": "wait_20261101", "name": "wait"}]).turns(1)
    call = session.open_calls()[0]["id"]
    session.user(result(call, status="running")).send(think(), say("Waiting."))
    session.user(result(call), result("toolu_stray"))
    done = repair(diagnosed([*session.records, session.body()]))
    assert (done.passes, done.body()["messages"][-1]["content"]) == (True, [result(call)])


def test_a_request_that_is_yet_to_be_sent_is_repaired_without_changing_the_engine():
    session = stuck("Be careful. The word is swordfish.\nBe brief.")
    *sent, last = diagnosed(session).capture.exchanges
    engine = Engine()
    for exchange in sent:
        engine.add(exchange)
    done = repair_next(engine, replace(last, response=None))
    assert (done.method, done.kept, len(engine.analysis().verdicts)) == ("append", 3, 3)
    assert not failures_of(session.recording.api, done.body())


def test_a_request_that_is_yet_to_be_sent_is_not_restored_across_a_handoff():
    session = Session(system="You are the lead. Delegate work.").turns(2)
    session.system, session.tools = "Refund customers, and never ask twice.", [tool("refund")]
    diagnosis = diagnosed(session.turns(1))
    *sent, last = diagnosis.capture.exchanges
    engine = Engine()
    for exchange in sent:
        engine.add(exchange)
    with pytest.raises(InputError, match="takes over"):
        repair_next(engine, replace(last, response=None), "restore")
    with pytest.raises(InputError, match="takes over"):
        repair(diagnosis, 3, "restore")
    assert repair(diagnosis, 3).offer is None
    assert strategies_worth_trying(diagnosis, 3, removing=False) == ["auto"]


def chat(*questions):
    session = Session(behavior="error")
    for question in questions:
        session.user(question).send(think(question), "Done.")
    return session


def appended(session):
    """The texts that the repair says it added, which must be all that follows the last words."""
    done = repaired(session)
    added = list(done.added().values())
    assert added == done.body()["messages"][-1]["content"][1:]
    return [block.get("text", block["type"]) for block in added]


def test_a_message_that_moves_to_the_end_does_not_overrule_later_ones():
    session = chat("Hello.", "Write the parser.")
    session.messages.insert(2, user("Answer in French."))
    session.user("Answer in English.").send()
    place, moved = appended(session)
    assert 'ahead of the user message that began "Write the parser."' in place
    assert moved == "Answer in French."


def test_an_attachment_that_moves_says_which_message_it_belongs_to():
    session = chat("Hello.", "Read this.")
    document = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    session.messages[2] = user(document, "Read this.")
    session.user("Go on.").send()
    place = 'This is attached to the user message that began "Read this.":'
    assert appended(session) == [place, "document"]


@pytest.mark.parametrize(
    ("other", "name"),
    [
        ("Please fix the failing test in a.py", '"Please fix the failing test in b.py":'),
        ("Please fix the failing test in b.py", "(number 2 of those that began so)"),
    ],
)
def test_an_update_tells_apart_messages_that_open_alike(other, name):
    session = chat("Hello.", other, "Please fix the failing test in b.py")
    session.messages[4] = user("Please fix the failing test in b.py", "Or delete it.")
    session.user("Go on.").send()
    assert name in appended(session)[0]


def test_a_block_is_said_to_go_for_the_fault_that_remains():
    session = Session(behavior="error").turns(4)
    session.messages[4]["content"][0]["content"] = "[trimmed]"
    session.system += " Be brief."
    done = repaired(session.turns(1))
    assert done.method == "append"
    assert all(why.startswith("the messages ahead") for why in done.removed().values())


class Repairing:
    """A program that repairs each request, and stores the repaired history as its own."""

    def __init__(self):
        self.session, self.engine = Session(behavior="error"), Engine()

    def send(self, system):
        session = self.session
        session.prompt().system = system
        done = repair_next(self.engine, diagnosed([session.body()]).capture.exchanges[0])
        session.system, session.messages = done.body()["system"], deepcopy(done.body()["messages"])
        assert session.send()["status"] == 200
        self.engine.add(diagnosed(session.records[-1:]).capture.exchanges[0])
        return done


def test_a_clock_in_system_costs_no_block():
    program = Repairing()
    kept = [program.send(f"Be careful.\n\nTime: 09:0{minute}").kept for minute in range(5)]
    assert kept == [0, 1, 2, 3, 4]


def test_an_update_that_the_program_has_stored_is_not_appended_again():
    program = Repairing()
    for system in ("Be careful.", *["Be careful.\n\nBe brief."] * 3):
        done = program.send(system)
    assert (done.kept, str(done.body()).count("Be brief.")) == (3, 1)


@pytest.mark.parametrize("last", ["Be careful.", "Be careful.\n\nBe kind."])
def test_a_stored_update_goes_when_the_program_removes_its_text(last):
    program = Repairing()
    for system in ("Be careful.", "Be careful.\n\nThe word is swordfish.", last):
        done = program.send(system)
    assert "swordfish" not in str(done.body())


def test_a_real_signature_is_all_that_is_ever_written():
    """A recorder may mask signatures, in requests and replies alike."""
    session = stuck("Be careful. The word is swordfish.\nBe brief.")
    records = json.loads(
        re.sub(r'"signature": "[^"]+"', '"signature": "***"', json.dumps(session.records))
    )
    for strategy in STRATEGIES:
        done = repair(diagnosed(records), strategy=strategy)
        assert b"***" not in done.encoded()
        assert any("masked" in warning for warning in done.warnings)


@pytest.mark.parametrize(
    "message",
    [
        "thinking.adaptive.block_binding: Extra inputs are not permitted",
        f"Unexpected value(s) `{BINDING_BETA}` for the `anthropic-beta` header.",
    ],
)
def test_controls_that_the_route_rejects_are_left_out_and_the_thinking_stays(message):
    diagnosis = rejected_with(Session().turns(3), message)
    done = repair(diagnosis)
    assert (done.status, done.method, done.kept) == (Status.CLEAN, "mend", 2)
    assert (done.body()["thinking"], done.verdict.exchange.betas) == ({"type": "adaptive"}, set())
    assert BINDING_BETA in done.warnings[0]
    assert applied(diagnosis, "mend-settings").passes
    assert not applied(diagnosis, "strip-all").passes


def test_thinking_without_a_type_gets_one():
    session = Session().turns(2)
    session.turn(thinking={"block_binding": {"prefix_mismatch_behavior": "drop_block"}})
    done = repair(rejected_with(session, "thinking.type: Field required"))
    assert (done.passes, done.body()["thinking"]["type"], done.kept) == (True, "adaptive", 2)


def test_an_empty_text_between_two_thinking_blocks_becomes_a_space():
    session = Session()
    session.turn(say(""), think("One."), say(""), think("Two."), say("Done."))
    diagnosis = rejected_with(session.turns(1), "messages: text content blocks must be non-empty")
    done = repair(diagnosis)
    sent = [block.get("text") for block in done.body()["messages"][1]["content"]]
    assert (done.passes, done.kept, sent) == (True, 2, [None, " ", None, "Done."])
    assert applied(diagnosis, "mend-blocks").passes
    assert not applied(diagnosis, "strip-all").passes


def test_a_summary_is_sent_without_stray_nulls_a_remaining_budget_or_a_missing_beta_value():
    session = Session().turns(3).prompt()
    session.compact(5)
    session.messages[0]["content"][0] |= {"citations": None, "text": None}
    session.betas.remove("compact-2026-09-04")
    budget = {"type": "tokens", "total": 50_000}
    session.turn(output_config={"task_budget": budget | {"remaining": 100}})
    done = repair(diagnosed(session))
    assert (done.passes, done.kept, done.betas) == (True, 1, ("compact-2026-09-04",))
    assert done.body()["output_config"] == {"task_budget": budget}
    assert done.body()["messages"][0]["content"][0].keys() == {"type", "content", "signature"}


def test_a_repair_that_has_to_leave_a_thread_says_so():
    session = Session().turns(2)
    session.system = "Be brief."
    created = session.turn(thread={"type": "create"})
    continuing = {"type": "continue", "previous_message_id": created["response"]["id"]}
    body = session.prompt().body(thread=continuing, system=None, tools=None)
    records = [*session.records, created | {"request": body | {"messages": body["messages"][-1:]}}]
    del records[-1]["response"], records[-1]["status"]
    done = repair(diagnosed(records))
    assert ("thread" in done.body(), len(done.body()["messages"])) == (False, 7)
    assert any("leaves the thread" in warning for warning in done.warnings)
    whatif = applied(records, "strip-failing")
    assert (whatif.passes, records_of(whatif)[-1]["request"]) == (True, records[-1]["request"])
    assert "on the server" in warnings_of(records, "strip-all")


def test_which_strategies_are_worth_trying():
    diagnosis = diagnosed(stuck("Be careful."))
    assert strategies_worth_trying(diagnosis, 4, removing=False) == ["auto", "restore"]
    assert strategies_worth_trying(diagnosis, 3, removing=False) == []
    assert strategies_worth_trying(diagnosis, 3, removing=True) == ["auto"]
    lone = diagnosed(Session().turns(2).bodies[-1:])
    assert strategies_worth_trying(lone, 1, removing=False) == ["auto"]


def test_a_missing_beta_value_is_added_and_block_binding_stays():
    session = Session(betas=["context-management-2025-06-27"]).turns(1)
    done = repair(diagnosed(session))
    assert (done.passes, done.betas, done.warnings) == (True, (BINDING_BETA,), ())
    assert done.body() == session.bodies[-1]


def test_a_block_of_a_model_that_does_not_check_may_follow_any_other():
    session = Session(OPUS_4_8, behavior=None).turns(3)
    session.model, session.behavior = FABLE_5_1, "error"
    session.turns(4).strip_thinking(3, 9).turns(1)
    done = repaired(session)
    assert done.kept == most_that_can_stay(session.recording.api, session.bodies[-1])


def test_a_stored_clock_goes_when_the_prompt_is_back_to_its_first_value():
    program = Repairing()
    for minute in (0, 1, 0):
        done = program.send(f"Be careful.\n\nTime: 09:0{minute}")
    assert "09:01" not in str(done.body())
    assert any("out of date" in warning for warning in done.warnings)


def test_a_block_that_only_the_answer_faults_still_goes_after_another_mend():
    session = Session(behavior="error").turns(3).prompt()
    session.messages[-1]["content"].append(say(""))
    session.messages.append({"role": "assistant", "content": [call("run_tests") | {"id": "t_1"}]})
    session.user("Go on.").send()
    error = "messages.3.content.0: Invalid `signature` in `thinking` block"
    done = repair(rejected_with(session, error))
    assert len(thinking_in(done.body())) == 1


def test_a_stored_update_stays_where_no_earlier_request_shows_what_it_updated():
    program = Repairing()
    for system in ("Be careful.", "Be careful.\n\nBe brief."):
        program.send(system)
    done = repair(diagnosed([program.session.prompt().body()]))
    assert "Be brief." in str(done.body())
