"""When each fix for a cut history asks for a summary, and what it then sends."""

import pytest

from inspector.fixes.library.cuts import cut, cut_points
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import (
    applied,
    chat,
    cured,
    last_body,
    on,
    records_of,
    roles,
    warnings_of,
    why_not,
)
from tests.fixes.referee import all_blocks
from tests.synthetic import Session, call, say, system_message, think, user
from tests.synthetic.api import FOUR_FIVES, ON_DEMAND_BETA

THRESHOLD = {"type": "compact_20260112"}
CLEARING = {"type": "clear_tool_uses_20250919"}


def sliding(session, turns):
    """Drops the oldest turn ahead of each request."""
    for _ in range(turns):
        del session.prompt().messages[1:3]
        session.turn()
    return session


def summarising(session, kept=2, text="We have read several files."):
    """The client puts its own summary in the place of all but its newest messages."""
    session.prompt().messages[:-kept] = [user(text)]
    return session.turns(1)


def lengths(bodies):
    """The number of messages in each, with a star on a request for a summary."""
    return " ".join(f"{len(each['messages'])}{'*' * ('compaction' in each)}" for each in bodies)


def replies_with_a_summary(session):
    records = records_of(applied(session, "compact-at-threshold"))
    openings = (each["response"]["content"][0]["type"] for each in records)
    return [number for number, kind in enumerate(openings, 1) if kind == "compaction"]


# On demand


def test_a_window_is_compacted_once_for_each_length_of_it():
    bodies = cured(sliding(Session().turns(4), 7), "compact-on-demand")
    assert lengths(bodies) == "1 3 5 7 3* 7 9 11 7* 7 9 11 7* 7"


def test_each_summary_of_the_clients_own_is_replaced_at_once():
    session = summarising(summarising(Session().turns(6), kept=8), 8, "Nothing is left to do.")
    assert lengths(cured(session, "compact-on-demand")).count("*") == 2


def test_the_summary_is_the_first_message_and_the_kept_turns_follow_unchanged():
    session = sliding(Session().turns(4), 1)
    *_, asking, last = cured(session, "compact-on-demand")
    assert asking["messages"] == session.bodies[3]["messages"][:3]
    assert [block["type"] for block in last["messages"][0]["content"]] == ["compaction"]
    assert last["messages"][1:] == session.bodies[-1]["messages"][1:]


def test_the_first_kept_message_never_shares_a_role_with_the_last_summarised_one():
    session = chat(2).user("One.").user("Two.")
    session.send(think("Hm."), "Done.")
    session.turn(think("Hm."), "Done again.")
    del session.messages[1:5]
    *_, asking, last = cured(session.turns(1), "compact-on-demand")
    assert asking["messages"][-2:] == [user("One."), user("Two.")]
    assert last["messages"][1:] == session.bodies[-1]["messages"][2:]


def test_a_system_message_is_never_the_first_that_is_kept():
    session = chat(2).prompt()
    session.messages.append(system_message("Be brief."))
    session.send(think("Hm."), "Done.")
    session.turn(think("Hm."), "Done again.")
    del session.messages[1:5]
    *_, asking, last = cured(session.turns(1), "compact-on-demand")
    assert (roles(asking)[-1], "system" in roles(last)) == ("system", False)


def test_a_cut_inside_a_tool_round_is_moved_to_the_end_of_that_round():
    session = Session().turns(4).prompt()
    del session.messages[1:4]
    session.send()
    *_, asking, last = cured(session, "compact-on-demand")
    assert (len(asking["messages"]), last["messages"][1]["role"]) == (5, "assistant")


def test_only_a_summarised_system_message_with_text_is_said_to_lapse():
    def warnings(at, message):
        session = Session()
        for number in range(4):
            session.prompt().messages += [message] if number == at else []
            session.send()
        start = 1 if at else 2
        del session.prompt().messages[start : start + 2]
        return warnings_of(session.turns(1), "compact-on-demand")

    assert "lapses" in warnings(0, system_message("Be brief."))
    assert "lapses" not in warnings(2, system_message("Be brief."))
    assert "lapses" not in warnings(0, system_message(output_config={"effort": "low"}))


@pytest.mark.parametrize("request_with_it", [3, 4])
def test_both_requests_around_a_cut_need_a_model_that_compacts(request_with_it):
    session = Session(behavior=None).turns(3)
    for number in (3, 4):
        if number == 4:
            del session.prompt().messages[1:3]
        session.turn(**{"model": FOUR_FIVES[0]} if number == request_with_it else {})
    assert "does not take on-demand compaction" in why_not(session, "compact-on-demand")


def test_a_change_that_a_summary_would_hide_is_sent_as_the_client_wrote_it():
    session = sliding(Session().user("Fix it.", "The word is swordfish.").turns(4), 1)
    session.messages[0] = user("Fix it.", {"type": "image", "source": {"type": "file"}})
    sliding(session, 1).messages[0] = user("Fix it.")
    sliding(session, 1)
    session.messages[0] = user("Fix that.")
    assert "Fix that." in str(last_body(sliding(session, 1), "compact-on-demand"))


def test_a_correction_among_summarised_turns_is_named_as_the_obstacle():
    session = Session().turns(5).prompt()
    del session.messages[3:5]
    session.turn()
    session.messages[2]["content"][0]["content"] = (
        "Wrong: the build is broken, and so are all tests."
    )
    del session.prompt().messages[3:5]
    session.turn()
    assert "would miss" in warnings_of(session, "compact-on-demand")
    assert last_body(session, "compact-on-demand")["messages"] == session.bodies[-1]["messages"]


def test_a_trim_among_summarised_turns_changes_nothing():
    session = Session().turns(1).results("A long line of output.\n" * 9).turns(4).prompt()
    del session.messages[3:5]
    session.turn()
    session.messages[2]["content"][0]["content"] = "A long line of output.\n[cut]"
    last = cured(session.turns(1), "compact-on-demand")[-1]
    assert (last["messages"][0]["content"][0]["type"], "[cut]" in str(last)) == (
        "compaction",
        False,
    )


# At a threshold


def test_a_window_is_summarised_again_once_it_has_passed_the_last_summary():
    session = sliding(Session().turns(4), 9)
    assert replies_with_a_summary(session) == [5, 9, 13]
    assert lengths(cured(session, "compact-at-threshold")) == "1 3 5 7 9 2 4 6 8 2 4 6 8"


def test_one_summary_of_the_clients_own_leads_to_one_of_the_servers():
    session = summarising(Session().turns(4)).turns(3)
    assert replies_with_a_summary(session) == [5]
    assert lengths(cured(session, "compact-at-threshold")) == "1 3 5 7 9 2 4 6"


def test_a_second_summary_of_the_clients_own_is_not_skipped():
    session = summarising(
        summarising(Session().turns(4)).turns(1), 4, "Nothing is left to do."
    ).turns(1)
    assert replies_with_a_summary(session) == [5, 7]


def test_a_cut_in_a_request_that_got_no_reply_makes_no_summary():
    session = Session().turns(4).prompt()
    del session.messages[1:3]
    session.overloaded()
    assert applied(session, "compact-at-threshold").applied[-1].stand_ins == ()


def test_a_strategy_is_added_once_beside_the_clients_own_with_its_beta_value():
    for own, sent in (([CLEARING], [CLEARING, THRESHOLD]), ([THRESHOLD], [THRESHOLD])):
        session = sliding(Session(context_management={"edits": own}).turns(3), 1)
        whatif = applied(session, "compact-at-threshold")
        assert records_of(whatif)[-1]["request"]["context_management"] == {"edits": sent}
        assert whatif.applied[-1].betas == ("compact-2026-01-12",)


def test_a_request_for_a_summary_gets_no_strategy():
    session = Session().turns(3)
    session.messages[2]["content"][0]["content"] = "[trimmed]"
    session.turns(1).prompt().compact(5)
    *_, trimmed, asking = (
        each["request"] for each in records_of(applied(session, "context-editing"))
    )
    assert ("context_management" in trimmed, "context_management" in asking) == (True, False)
    assert ON_DEMAND_BETA in session.betas


# Context editing in the place of a cut


def cut_out(*reply):
    session = Session().turns(1)
    session.turn(*reply)
    session.turns(2).prompt()
    del session.messages[3:5]
    return session.turns(1)


def test_context_editing_takes_the_place_of_a_cut_only_if_that_is_of_tool_rounds():
    whole = cured(cut_out(think("Hm."), "Let me look.", call("read_file")), "context-editing")[-1]
    assert say("Let me look.") in all_blocks(whole)
    assert why_not(cut_out(think("Hm."), "Done."), "context-editing")


def test_a_cut_of_a_round_and_a_chat_turn_is_not_left_to_context_editing():
    session = Session().turns(2)
    session.turn(think("Hm."), "Done.")
    session.turns(2).prompt()
    del session.messages[3:7]
    assert why_not(session.turns(1), "context-editing")


def test_a_cut_that_leaves_a_note_is_not_left_to_context_editing():
    session = Session().turns(4).prompt()
    session.messages[3:5] = [user("One round was left out here.")]
    assert why_not(session.turns(1), "context-editing")


def test_a_message_that_loses_text_beside_its_result_is_not_left_to_context_editing():
    session = Session().turns(1).results("A long line of output.\n" * 9)
    session.messages[-1]["content"].append(say("And use tabs from now on."))
    session.turns(3).messages[2]["content"].pop()
    session.messages[2]["content"][0]["content"] = "A long line of output.\n[cut]"
    assert why_not(session.turns(1), "context-editing")


def test_a_result_that_grew_is_no_trim():
    session = Session().turns(3)
    session.messages[2]["content"][0]["content"] += "\nline three"
    assert why_not(session.turns(1), "context-editing")
    assert why_not(session, "trim-first")


def test_context_editing_is_not_used_where_the_platform_may_lack_it():
    session = Session().turns(3)
    session.messages[2]["content"][0]["content"] = "[trimmed]"
    assert "may not have" in why_not(on("chat_completions", session.turns(1)), "context-editing")


# A cut that the user places


def test_any_reply_but_the_oldest_can_be_the_first_that_is_kept():
    session = Session().turns(1)
    session.turn(think("Hm."), "Let me look.", call("read_file"))
    blocks = session.messages.pop()["content"]
    session.messages += [
        {"role": "assistant", "content": each} for each in (blocks[:2], blocks[2:])
    ]
    assert cut_points(diagnosed(session.turns(2)).verdicts[-1]) == [3, 6]


def test_a_summary_that_opens_the_history_is_no_reply_to_cut_from():
    session = Session().turns(4).prompt()
    session.compact(3)
    assert cut_points(diagnosed(session.turns(1)).verdicts[-1]) == [5]


def test_a_cut_holds_from_its_request_on_and_reports_no_lost_text():
    whatif = applied(Session().turns(6), cut(5, 5))
    assert lengths(each["request"] for each in records_of(whatif)) == "1 3 5 7 5 7"
    assert whatif.applied[-1].effects.is_safe


def test_a_request_for_a_summary_is_not_cut():
    session = Session().turns(4).prompt()
    session.compact(7)
    assert why_not(session, cut(5, 5))
