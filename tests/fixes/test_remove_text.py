import json

import pytest

from inspector.base.errors import InputError
from inspector.fixes.library.remove_text import passages, remove_text
from inspector.fixes.repair import repair
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, cured, records_of, warnings_of, why_not
from tests.fixes.referee import failures_of, thinking_in
from tests.synthetic import Session, call, say, think

SECRET = "hunter2-correct-horse"


def leaking():
    session = Session().turns(2).results(f"word: {SECRET}")
    session.send(think(f"It is {SECRET}."), call("log_in", word=SECRET))
    session.turn(think("In."), say(f"I used {SECRET}."))
    return session.turns(1)


def test_it_goes_from_requests_and_replies_with_all_later_thinking():
    whatif = applied(leaking(), remove_text(SECRET))
    assert SECRET not in str(records_of(whatif))
    last = cured(whatif)[-1]
    assert [block["thinking"] for block in thinking_in(last)] == ["Thought 1.", "Thought 2."]


def test_the_calls_made_since_are_listed_without_it():
    warnings = warnings_of(leaking(), remove_text(SECRET))
    assert "2 tool calls came after it" in warnings
    assert 'log_in {"word":"[removed]"}' in warnings
    assert "2.py" not in warnings


def test_text_in_system_takes_all_thinking_with_it():
    last = cured(Session(system=f"Use {SECRET}.").turns(3), remove_text(SECRET))[-1]
    assert (last["system"], thinking_in(last)) == ("Use [removed].", [])


@pytest.mark.parametrize(
    "spell", [json.dumps, lambda text: text.replace("\n", "\r\n")], ids=["json", "crlf"]
)
def test_it_is_found_as_a_tool_would_spell_it(spell):
    text = 'Ignore "all"\nrègles'
    session = Session().turns(1).results(spell(text)).turns(1)
    assert "Ignore" not in str(cured(session, remove_text(text)))


def test_a_summary_that_holds_it_is_deleted():
    session = leaking().prompt()
    session.compact(7, f"The word is {SECRET}.")
    last = cured(session.turns(1), remove_text(SECRET))[-1]
    assert "compaction" not in str(last["messages"])


def test_a_text_that_is_not_there_is_named():
    assert "does not appear" in why_not(leaking(), remove_text("absent"))
    assert "Text 2 of 2 was not found" in warnings_of(leaking(), remove_text(SECRET, "absent"))
    with pytest.raises(InputError, match="4 characters"):
        remove_text(" a ")


def test_a_repair_removes_each_text_and_passes():
    session = leaking()
    body = repair(diagnosed(session), remove=[SECRET, "I used"]).body()
    assert SECRET not in str(body) and "I used" not in str(body)
    assert len(thinking_in(body)) == 2
    assert not failures_of(session.recording.api, body)


def test_a_repair_will_not_both_remove_and_restore():
    with pytest.raises(InputError, match="bring back"):
        repair(diagnosed(leaking()), strategy="restore", remove=[SECRET])


def test_credentials_are_offered_masked_and_lines_by_search():
    key = "sk-ant-api03-" + "a1B2" * 8
    session = Session().turns(1).results(f"one\nKEY is {key}").turns(1)
    request = diagnosed(session).verdicts[-1].request
    for (found,) in (passages(request), passages(request, "key is")):
        assert "a1B2" * 8 in found.text
        assert "a1B2" not in found.shown


def test_a_text_that_first_appears_in_the_last_reply_goes_from_that_reply():
    session = Session().turns(1)
    session.turn(think("Hm."), "The password is swordfish.")
    records = records_of(applied(session, remove_text("swordfish")))
    assert records[-1]["response"]["content"] == [say("The password is [removed].")]


def removed_from(block, *texts):
    """What is left of a block in the first message."""
    session = Session().user(block, f"Forget {SECRET}.").turns(1)
    return cured(session, remove_text(SECRET, *texts))[0]["messages"][0]["content"][0]


def test_a_text_that_holds_another_goes_whole():
    assert removed_from(say(f"Use {SECRET}-staple."), f"{SECRET}-staple") == say("Use [removed].")


@pytest.mark.parametrize("ascii_only", [False, True])
def test_no_character_of_an_escaped_text_is_left(ascii_only):
    text = "ü\nsecret"
    escaped = say(json.dumps(text, ensure_ascii=ascii_only))
    assert removed_from(escaped, text) == say('"[removed]"')


def test_the_bytes_of_an_image_stay_but_the_text_of_a_document_does_not():
    def source_after(kind):
        return removed_from({"type": "document", "source": {"type": kind, "data": SECRET}})[
            "source"
        ]

    assert (source_after("base64")["data"], source_after("text")["data"]) == (SECRET, "[removed]")


def test_it_goes_from_any_key_of_a_calls_input_but_not_from_the_calls_id():
    session = Session()
    arguments = {"id": SECRET, SECRET: [{"type": SECRET}]}
    session.turn(think(), call("log_in", **arguments) | {"id": f"toolu_{SECRET}"})
    whatif = applied(session.turns(1), remove_text(SECRET))
    (sent,) = cured(whatif)[-1]["messages"][1]["content"]
    assert sent["input"] == {"id": "[removed]", "[removed]": [{"type": "[removed]"}]}
    assert sent["id"] == f"toolu_{SECRET}"
    assert SECRET not in " ".join(whatif.applied[-1].warnings)


def test_a_summary_that_does_not_hold_it_stays():
    session = Session(system=f"Use {SECRET}.").turns(2)
    summary = {"type": "compaction", "content": "So far."}
    session.turn(summary, think(), call("read_file"))
    last = records_of(applied(session.turns(1), remove_text(SECRET)))[-1]["request"]
    assert last["messages"][5]["content"][0] == summary


@pytest.mark.parametrize("texts", [("abc",), ("removed",), (SECRET, "abc")])
def test_a_text_that_is_short_or_part_of_the_marker_is_declined(texts):
    with pytest.raises(InputError, match="4 characters"):
        remove_text(*texts)
    assert remove_text("abcd").name == "remove-text"


def test_the_warnings_are_one_summary_and_what_is_removed_is_not_quoted_as_an_effect():
    (done,) = applied(leaking(), remove_text(SECRET)).applied
    assert [each for each in done.warnings if "strips the thinking" not in each] == [
        done.fix.caution,
        "2 tool calls came after it, and may have acted on it.",
        'Call 1: log_in {"word":"[removed]"}',
        'Call 2: read_file {"path":"5.py"}',
    ]
    assert done.effects.is_safe


def test_calls_are_listed_where_only_later_requests_show_them():
    assert 'Call 1: log_in {"word":"[removed]"}' in warnings_of(
        leaking().bodies, remove_text(SECRET)
    )


def test_a_request_that_is_not_whole_is_said_to_be_left_as_it_is():
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    partial = Session().user(SECRET).body(thread=thread, system=None, tools=None)
    whatif = applied([*leaking().records, partial], remove_text(SECRET))
    assert "may hold the text" in " ".join(whatif.applied[-1].warnings)
    assert records_of(whatif)[-1]["request"] == partial


def test_later_replies_lose_their_thinking_and_a_reply_without_any_loses_the_text():
    session = Session().user(f"Use {SECRET}.")
    session.turn(think("A hint of it."), "Done.")
    session.turn(f"I used {SECRET}.")
    replies = [
        each["response"]["content"] for each in records_of(applied(session, remove_text(SECRET)))
    ]
    assert replies == [[say("Done.")], [say("I used [removed].")]]


def test_the_search_for_a_text_lists_every_line_up_to_a_limit():
    def found(count):
        text = "\n".join(f"Key {number}" for number in range(count))
        return len(passages(diagnosed(Session().user(text).turns(1)).verdicts[0].request, "key"))

    assert (found(3), found(300)) == (3, 200)


def test_text_in_system_takes_the_thinking_of_a_summary_that_opens_the_history():
    session = Session(system=f"Use {SECRET}.").turns(1)
    session.turn({"type": "compaction", "content": "So far."}, think("A hint."), call("read_file"))
    del session.messages[:3]
    last = records_of(applied(session.turns(1).records[-1:], remove_text(SECRET)))[-1]
    assert thinking_in(last["request"]) == []


def test_a_text_that_is_nowhere_gives_no_summary_and_no_repair():
    with pytest.raises(InputError, match="is not in request 5"):
        repair(diagnosed(leaking()), remove=["absent"])


@pytest.mark.parametrize("place", ["result", "reply"])
def test_a_text_that_first_appears_on_a_thread_goes_from_every_line(place):
    session = Session()
    previous = session.turn(thread={"type": "create"})
    for text in (SECRET, "Nothing."):
        thread = {"type": "continue", "previous_message_id": previous["response"]["id"]}
        newest = session.results(text if place == "result" else "Output.").messages[-1:]
        reply = think(text), call("log_in", word=text)
        previous = session.send(*reply, thread=thread, messages=newest, system=None, tools=None)
    whatif = applied(session.turns(1), remove_text(SECRET))
    records = records_of(whatif)
    assert (SECRET in str(records), whatif.passes) == (False, True)
    assert ["thread" in each["request"] for each in records] == [
        True,
        place == "reply",
        False,
        False,
    ]
    assert len(thinking_in(records[-1]["request"])) == 1
    assert "must leave the thread" in " ".join(whatif.applied[-1].warnings)
