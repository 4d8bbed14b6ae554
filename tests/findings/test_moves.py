"""Edits that move or merge content are named for that, and one edit is one finding."""

from copy import deepcopy
from itertools import groupby

import pytest

from inspector.findings.advice import general_advice
from tests.findings.diagnosing import diagnosed, found, only, with_next
from tests.synthetic.blocks import blocks_of, call, say, think, user
from tests.synthetic.session import Session


def send_as(session, messages, *reply):
    """Sends `messages` in the place of the stored history, which still gains the reply."""
    stored, session.messages = session.messages, messages
    count = len(messages)
    session.send(*reply)
    session.messages = stored + session.messages[count:]


def merged(messages):
    """As SDKs send a history: no empty message, and no two neighbours of one role."""
    runs = groupby((m for m in messages if m["content"]), lambda message: message["role"])
    return [
        {"role": role, "content": [b for message in run for b in blocks_of(message["content"])]}
        for role, run in runs
    ]


def pruned(messages, keep):
    """Without the tool calls and results that none of the last `keep` messages mentions."""

    def tool_id(block):
        return block.get("id") or block.get("tool_use_id")

    kept = {None} | {tool_id(b) for m in messages[-keep:] for b in blocks_of(m["content"])}
    return merged(
        {**m, "content": [b for b in blocks_of(m["content"]) if tool_id(b) in kept]}
        for m in deepcopy(messages)
    )


@pytest.mark.parametrize("behavior", ["drop_block", None])
@pytest.mark.parametrize("remark", [(), ("Reading.",)])
@pytest.mark.parametrize("rounds", [1, 2, 3])
@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("keep", [2, 4])
def test_pruning_old_tool_calls_is_one_finding(keep, rounds, remark, behavior, bare):
    session = Session(behavior=behavior, account="old")
    for question in range(3):
        for step in range(rounds + 1):
            name = f"{question}.{step}"
            last = [f"Done {name}."] if step == rounds else [*remark, call("read_file", path=name)]
            send_as(session, pruned(session.prompt().messages, keep), think(name), *last)
    finding = only(session.bodies if bare else session)
    assert finding.cause == "tool_round_removed"


def test_a_question_that_moves_behind_the_tool_round_is_no_reminder():
    session = Session()
    session.turn("Hello.")
    session.user("When does the ferry leave?").send()
    session.results().messages.append(session.messages.pop(2))
    finding = only(with_next(session))
    assert finding.cause == "note_moved"
    assert finding.headline.endswith("end of the history: `When does the ferry leave?`")
    assert finding.edits[0].reminders == ()
    assert general_advice(finding).startswith("Leave the message where it was first sent")


def test_an_instruction_that_opens_the_first_request_and_ends_the_others_is_one_finding():
    session = Session().user("Read the notes.")
    send_as(session, [user("Mood: calm"), *session.messages])
    for mood in ("keen", "tired"):
        send_as(session, [*session.results().messages, user(f"Mood: {mood}")])
    finding = only(session)
    assert (finding.cause, len(finding.occurrences)) == ("reminder_stripped", 2)


@pytest.mark.parametrize("later_turns", [0, 1])
def test_replies_that_are_run_together_lose_no_turn(later_turns):
    session = Session().turns(3).results()
    rounds = session.messages[1:]
    if later_turns:
        session.send("That is all.")
    session.messages[1:7] = merged(sorted(rounds, key=lambda message: message["role"]))
    findings = diagnosed(with_next(session)).findings
    assert [(each.cause, each.summary[:27]) for each in findings] == [
        ("reply_rewritten", "several replies were merged")
    ]


def reply_with(separator):
    session = Session()
    session.turn(think("One."), say(separator), think("Two."), call("read_file", path="a"))
    return session, session.messages[1]["content"]


def test_text_that_moved_behind_the_thinking_is_shown():
    session, content = reply_with("A remark.")
    content.insert(2, content.pop(1))
    finding = only(with_next(session))
    assert finding.headline.endswith("the text block between two thinking blocks was moved")
    assert finding.details[0] == "It was at content.1, and is now at content.2."
    removed, added = finding.evidence().entries
    assert removed.before.data == added.after.data == b"A remark."


def test_an_empty_separator_is_to_be_sent_as_a_space():
    session, content = reply_with("")
    del content[1]
    assert "a single space" in general_advice(only(with_next(session)))


def strip_and_retry(*, stores_the_strip, keeps_editing):
    session = Session(behavior="error").turns(2)
    session.system += " Be brief."
    for turn in range(3):
        if keeps_editing:
            session.system += f" Rule {'abc'[turn]}."
        if session.turn()["status"] == 400:
            stripped = session.fork().strip_thinking().messages
            if stores_the_strip:
                session.messages = stripped
            send_as(session, list(stripped))
    return diagnosed(session).findings


@pytest.mark.parametrize("keeps_editing", [False, True])
def test_a_strip_that_is_never_stored_is_named_once(keeps_editing):
    findings = strip_and_retry(stores_the_strip=False, keeps_editing=keeps_editing)
    assert [each.cause for each in findings] == ["system_rerendered", "predecessor_restored"]
    loop = findings[1]
    assert (loop.looks_like, len(loop.occurrences)) == ("unstored strip", 2)
    assert general_advice(loop).startswith("Store the strip")


def test_a_stored_strip_is_a_recovery_and_is_not_to_be_undone():
    _, strip = strip_and_retry(stores_the_strip=True, keeps_editing=False)
    assert strip.headline == "the client stripped 2 thinking blocks to recover from a 400"
    assert "Keep these blocks out" in general_advice(strip)


@pytest.mark.parametrize("stays", [True, False], ids=["copied", "moved"])
def test_old_thinking_in_a_later_reply_is_no_edit_of_that_replys_text(stays):
    session = Session()
    for text in ("Hello.", "Done."):
        session.turn(think(f"I will say: {text}"), text)
    session.messages[3]["content"].insert(1, session.messages[1]["content"][0])
    if not stays:
        session.strip_thinking(1)
    assert [each[0] for each in found(session.turns(1))] == [
        "reply_rewritten",
        "predecessor_reordered",
    ]
