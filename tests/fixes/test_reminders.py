"""Which reminders can become system messages, and where one that moves is kept."""

import pytest

from inspector.protocol.betas import MESSAGE_EFFORT
from tests.fixes.fixing import (
    chat,
    cured,
    last_body,
    on,
    roles,
    where,
    why_not,
)
from tests.synthetic import Session, say, system_message, think, user

REMINDER = "<reminder>Keep every answer short and plain.</reminder>"


def reminded(*blocks, kept):
    """A chat in which one message has these blocks at first, and only `kept` from then on."""
    session = chat(1).user(*blocks)
    session.send(think("Hm."), "Done.")
    session.messages[2] = user(*kept)
    return session.turns(1)


def test_a_reminder_is_taken_out_of_the_text_that_it_was_joined_to():
    session = reminded(f"Fix the parser.\n\n{REMINDER}", kept=["Fix the parser."])
    assert cured(session, "scope-reminders")[1]["messages"][2:] == [
        user("Fix the parser."),
        system_message(REMINDER, clear_at="next_user_message"),
    ]


@pytest.mark.parametrize(
    ("output", "is_scoped"),
    [
        ("Keep every answer short, he said.", True),
        ("He said: every answer short and plain", False),
        ("Keep every answer short and sweet", False),
    ],
)
def test_no_reminder_is_scoped_if_one_of_them_has_five_words_of_a_result(output, is_scoped):
    session = Session().turns(1).results(output)
    session.messages[-1]["content"] += [say("<reminder>Use tabs.</reminder>"), say(REMINDER)]
    del session.turns(1).messages[2]["content"][1:]
    if is_scoped:
        assert roles(cured(session.turns(1), "scope-reminders")[1])[-1] == "system"
    else:
        assert "quotes one" in why_not(session.turns(1), "scope-reminders")


def test_a_reminder_is_not_scoped_where_the_platform_has_no_system_messages():
    records = on("bedrock_converse", reminded("Fix it.", REMINDER, kept=["Fix it."]))
    assert "does not have system messages" in why_not(records, "scope-reminders")


def test_a_system_message_that_also_sets_the_effort_stays_unscoped():
    message = system_message("Be brief.", output_config={"effort": "low"})
    session = chat(1).need(MESSAGE_EFFORT).prompt()
    session.messages.append(message)
    session.send(think("Hm."), "Done.")
    del session.messages[3]
    assert last_body(session.turns(1), "scope-reminders")["messages"][3] == message


@pytest.mark.parametrize("place", ["ahead", "behind"])
def test_a_reminder_beside_a_question_is_kept_and_also_sent_where_it_moved_to(place):
    turn = [user("Fix it."), user(REMINDER)]
    session = chat(1)
    session.messages += turn[::-1] if place == "ahead" else turn
    session.send(think("Hm."), "Done.")
    session.messages.remove(turn[1])
    session.user("Go on.").user(REMINDER).send()
    assert len(where(REMINDER, cured(session, "keep-reminders")[-1])) == 2


def test_a_reminder_that_is_removed_with_a_users_message_is_not_scoped():
    session = chat(1).user("Fix it.").user(REMINDER)
    session.messages.append(system_message("Be brief."))
    session.send(think("Hm."), "Done.")
    del session.messages[3:5]
    assert why_not(session.turns(1), "scope-reminders")


def test_a_short_reminder_that_a_result_holds_whole_is_not_scoped():
    session = Session().turns(1).results("Use tabs.")
    session.messages[-1]["content"].append(say("<reminder>Use tabs.</reminder>"))
    session.turns(1).messages[2]["content"].pop()
    assert "quotes one" in why_not(session.turns(1), "scope-reminders")


def test_a_reminder_that_goes_together_with_one_inside_a_result_is_not_scoped():
    inner = "<reminder>Never push to the main branch of this project.</reminder>"
    session = Session().turns(1).results(f"Output.\n\n{inner}")
    session.messages[-1]["content"].append(say(REMINDER))
    session.turns(1).messages[2]["content"].pop()
    session.messages[2]["content"][0]["content"] = "Output."
    assert why_not(session.turns(1), "scope-reminders")
