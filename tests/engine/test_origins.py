"""Which request a turn is traced to, where more than one could have produced it."""

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from inspector.engine.engine import Engine, Options
from inspector.engine.verdict import Fate, Flaw, Grade
from inspector.protocol.exchange import Place
from tests.engine.judging import analyse, analysed, fates, judge, unanswered
from tests.synthetic import Session, call, say, think, user
from tests.synthetic.api import BOUND, FABLE_5_1, FABLE_5_2, OPUS_5_6

KEPT, UNSEEN = Fate.KEPT, Fate.UNSEEN_ORIGIN


def as_given(*records, files=None):
    """The verdicts, in the order given and with no sorting. `files` has a letter for each."""
    exchanges = [from_records([each]).exchanges[0] for each in records]
    places = zip(exchanges, files or "a" * len(records), strict=True)
    return analyse([replace(each, place=Place(file)) for each, file in places])


def origins(analysis):
    """Of each turn in the last request."""
    return [turn.origin for _, turn in analysis.verdicts[-1].turns]


def chat(session, *answers):
    for answer in answers:
        session.turn(think(f"I will say: {answer}"), answer)
    return session


# Several exact matches


@pytest.mark.parametrize(
    ("other_try", "origin"),
    [
        ({}, 3),
        ({"model": FABLE_5_2}, 3),
        ({"thinking": {"type": "disabled"}}, 2),
    ],
    ids=["a retry", "on another model", "one that could not think"],
)
def test_of_several_tries_the_newest_that_can_have_thought_is_the_origin(other_try, origin):
    first, second, third = Session().turns(3).bodies
    assert origins(as_given(first, second, second | other_try, third)) == [1, origin]


def test_a_turn_without_thinking_goes_to_the_newest_try_whether_that_could_think_or_not():
    session = Session().turns(1)
    session.turn(call("read_file"))
    first, second, third = session.turns(1).bodies
    unthinking = second | {"thinking": {"type": "disabled"}}
    assert origins(as_given(first, second, unthinking, third)) == [1, 3]


def test_an_opening_goes_to_the_request_for_the_same_model_once_users_share_it():
    session = Session().user("hi").turns(2)
    opening, second = session.bodies
    stranger = opening | {"system": "Another prompt."}
    assert origins(as_given(opening, opening | {"model": FABLE_5_2}, stranger, second)) == [1]


def test_a_request_in_the_same_file_is_the_origin_before_a_newer_one_elsewhere():
    first, second, third = Session().turns(3).bodies
    assert origins(as_given(first, second, second, third, files="aaba")) == [1, 2]


def test_a_try_on_another_model_is_the_origin_behind_an_anchor_though_the_opening_is_shared():
    first, second, third = Session().turns(3).bodies
    analysis = as_given(first, second | {"model": OPUS_5_6}, third)
    assert (origins(analysis), analysis.verdicts[-1].fates[1]) == ([1, 2], Fate.UNREADABLE)


def test_an_exact_match_takes_a_request_from_a_turn_that_had_only_deduced_it():
    session = Session().turns(2).prompt()
    honest, other = session.fork(), session.fork()
    other.system += " Be brief."
    asked = honest.send()["request"]
    other.send()
    analysis = as_given(*session.bodies[:2], asked, other.prompt().body(), honest.prompt().body())
    assert origins(analysis) == [1, 2, 3]
    assert analysis.verdict(4).turns[-1][1].origin is None


# No exact match


def test_of_two_waiting_requests_the_one_that_ends_most_alike_is_the_origin():
    session = chat(Session(), "Hello.").user("Fix the parser.\nThen test it.")
    session.send(think("Hm."), "Done.")
    side = session.body(messages=[*session.messages[:2], user("Name this chat.")])
    session.messages[2] = user("Fix the parser.")
    assert origins(as_given(*session.bodies, side, session.prompt().body())) == [1, 2]


def test_a_waiting_request_is_passed_over_only_if_its_own_retry_was_answered():
    session = chat(Session(), "Hello.").user("Fix it.")
    asked = session.send(think("Hm."), "Done.")["request"]
    session.fork(messages=[*session.messages[:2], user("Name this chat.")]).send("A title.")
    session.system += " Be brief."
    first, _, title = session.records
    assert origins(as_given(first, asked, title, session.prompt().body())) == [1, 2]


@pytest.mark.parametrize("reply", [(think("Hm."), "Done."), (call("read_file"),)])
def test_a_turn_with_a_mark_is_traced_through_an_edit_even_if_it_is_not_the_newest(reply):
    session = Session().turns(1)
    session.turn(*reply)
    session.system += " Be brief."
    session.turn("Later.")
    assert origins(as_given(*session.bodies[:2], session.prompt().body()))[:2] == [1, 2]


def test_the_guess_is_the_request_whose_prompt_is_nearest():
    def opening(name):
        return Session(system=f"You help {name}.").user("hi")

    session = opening("Annabel").turns(1)
    session.system = "You help Annabelle."
    others = opening("Bob").body(), opening("Christopher").body()
    analysis = as_given(others[0], session.bodies[0], others[1], session.prompt().body())
    assert analysis.guess(analysis.verdicts[-1]).number == 2


def test_a_turn_that_later_thinking_follows_does_not_take_the_one_waiting_request():
    session = chat(Session(), "Hello.")
    side = session.body(messages=[*session.messages, user("Name this chat.")])
    chat(session, "One.", "Two.")
    assert origins(as_given(session.bodies[0], side, session.prompt().body())) == [1, None, None]


def test_a_reply_that_opens_with_a_summary_is_traced_only_to_a_request_for_its_model():
    session = Session(context_management={"edits": [{"type": "compact_20260112"}]}).turns(1)
    session.turn({"type": "compaction", "content": "So far."}, think("Hm."), "Done.")
    del session.messages[:3]
    asked, last = session.bodies[1], session.prompt().body()
    verdict = as_given(asked, last).verdicts[-1]
    assert (verdict.turns[0][1].has_sure_origin, list(verdict.fates)) == (True, [KEPT])
    assert list(as_given(asked | {"model": FABLE_5_2}, last).verdicts[-1].fates) == [UNSEEN]


# Out of order


def test_a_recorded_reply_without_a_signature_is_put_ahead_of_its_replay():
    session = Session().turns(1)
    session.turn("No thought.")
    first, second, third = session.turns(1).records
    analysis = as_given(first, third, second)
    assert [turn.origin for _, turn in analysis.verdict(2).turns] == [1, 3]


@pytest.mark.parametrize(
    ("seconds", "origin"), [((0, 9, 9), 3), ((0, 9, 10), None), ((0, None, 9), 3)]
)
def test_a_request_that_comes_late_can_be_an_origin_unless_its_clock_is_later(seconds, origin):
    first, second, third = Session().turns(3).bodies
    timed = zip((first, third, second), seconds, strict=True)
    analysis = as_given(*({"request": body, "timestamp": time} for body, time in timed))
    assert analysis.verdict(2).turns[-1][1].origin == origin


def test_an_edit_that_is_undone_leaves_the_blame_with_the_request_that_made_it():
    session = Session().turns(2)
    edited = session.prompt().body(system="Another prompt.")
    analysis = as_given(*session.bodies, edited, session.body())
    assert [list(each.fates) for each in analysis.verdicts[2:]] == [
        [Fate.SYSTEM_CHANGED] * 2,
        [KEPT] * 2,
    ]


def test_a_block_that_was_first_seen_behind_an_edit_fails_only_while_that_edit_stands():
    session = Session().turns(1)
    start = session.fork()
    session.messages[0] = user("Another task.")
    session.turns(2).prompt()
    behind_edit = session.body()
    reworded = session.body(messages=[user("A third task."), *session.messages[1:]])
    undone = session.body(messages=[start.messages[0], *session.messages[1:]])
    changed = Fate.MESSAGES_CHANGED
    assert fates([start.records[0], behind_edit, reworded]) == [changed] * 3
    assert fates([start.records[0], behind_edit, undone]) == [KEPT, UNSEEN, UNSEEN]


def test_two_files_that_replay_a_block_differently_dispute_every_block_without_an_origin():
    session = Session().turns(3).prompt()
    one, other = session.body(), session.body(system="Another prompt.")
    analysis = as_given(session.records[0], one, other, files="aab")
    assert list(analysis.verdicts[-1].fates) == [Fate.SYSTEM_CHANGED, UNSEEN, UNSEEN]
    assert analysis.likely_failure(analysis.verdicts[-1]).is_other_replay

    timed = ({"request": body, "timestamp": time} for time, body in enumerate((one, other), 1))
    assert list(as_given(*timed, files="ab").verdicts[-1].fates) == [Fate.SYSTEM_CHANGED] * 3


def test_a_block_that_was_only_replayed_alike_is_no_likely_failure():
    session = Session().turns(2).prompt()
    analysis = analysed([session.body(), session.body(model=FABLE_5_2)])
    assert [analysis.likely_failure(each) for each in analysis.verdicts] == [None, None]


# Joined and split messages


def test_the_halves_of_a_split_turn_each_lack_only_what_neither_holds():
    session = Session()
    session.turn(think("One."), "A.", think("Two."), "B.", think("Three."), "C.")
    blocks = session.messages.pop()["content"]
    session.messages += [
        {"role": "assistant", "content": each} for each in (blocks[:2], blocks[2:4])
    ]
    session.messages[-1]["content"].append(blocks[5])
    slots = judge(unanswered(session))[-1].slots
    assert sorted((slot.block.text, slot.index is None) for slot in slots) == [
        ("One.", False),
        ("Three.", True),
        ("Two.", False),
    ]


def test_a_message_that_changes_the_start_of_a_paused_turn_does_not_resume_it():
    session = Session().turns(1)
    session.turn("Let me search.", {"type": "server_tool_use", "name": "web_search", "input": {}})
    session.send(think("Found."), "Done.")
    session.messages[3]["content"] += session.messages.pop()["content"]
    assert fates(unanswered(session)) == [KEPT, KEPT]
    verdict = judge([*session.bodies, session.body()])[-1]
    assert (verdict.turns[-1][1].has_sure_origin, verdict.baseline) == (True, 3)
    session.messages[3]["content"][0] = say("Let me look.")
    assert fates([*session.bodies, session.body()])[-1] != KEPT


def test_a_block_of_an_older_reply_does_not_make_a_message_that_reply():
    session = chat(Session(), "Hello.", "Done.")
    session.messages[3]["content"].insert(0, session.messages[1]["content"][0])
    assert origins(analysed(unanswered(session))) == [1, 2]


def test_the_same_words_twice_keep_their_own_turns_when_thinking_moves_back():
    session = chat(Session(), "Done.", "Done.")
    session.messages[3]["content"].insert(0, session.messages[1]["content"][0])
    assert origins(analysed(unanswered(session))) == [1, 2]


def test_each_damaged_block_is_paired_with_the_one_that_it_is_a_piece_of():
    session = Session()
    session.turn(think("One."), think("Two."), call("read_file"))
    del session.messages[1]["content"][0]
    block = session.messages[1]["content"][0]
    block["signature"] = block["signature"][:-8]
    (slot,) = judge(unanswered(session))[-1].flawed
    assert (slot.block.text, Flaw.SIGNATURE in slot.flaw) == ("Two.", True)


def test_a_sound_block_is_not_paired_a_second_time_with_its_damaged_neighbour():
    session = Session()
    session.turn(think("One."), think("Two."), call("read_file"))
    session.messages[1]["content"][1]["signature"] = "Zm9yZWlnbg" * 8
    slots = judge(unanswered(session))[-1].slots
    assert [slot.block.text for slot in slots] == ["One.", "Two."]


def test_a_run_that_only_a_replay_has_shown_must_stay_whole():
    session = Session()
    session.turn(think("One."), think("Two."), call("read_file"))
    del session.turns(1).messages[1]["content"][0]
    assert Fate.BROKEN_RUN in fates([*session.bodies, session.prompt().body()])


def test_a_block_that_comes_back_late_is_traced_to_its_turns_request():
    session = Session()
    session.turn(think("One."), call("read_file"))
    thought = session.messages[1]["content"].pop(0)
    session.turn(call("read_file"))
    session.messages[1]["content"].insert(0, thought)
    session.turn(call("read_file"))
    verdict = judge([*session.bodies, session.strip_thinking().prompt().body()])[-1]
    assert [(slot.block.grade, slot.index) for slot in verdict.slots] == [(Grade.DEDUCED, None)]


def test_a_recorder_that_lost_one_signature_of_two_is_not_taken_for_the_client():
    session = Session().turns(2)
    session.messages[1]["content"][0]["signature"] = "***"
    block = session.messages[3]["content"][0]
    block["thinking"] = "Reworded."
    record = session.fork().turn() | {"status": 200, "response": session.records[0]["response"]}
    assert Fate.BAD_SIGNATURE not in fates([*session.records[:2], record])


# Summaries


def test_a_summary_that_has_no_signature_stands_for_no_request():
    session = Session().turns(3).prompt()
    session.compact(3)
    del session.messages[0]["content"][0]["signature"]
    bodies = [*session.bodies, session.body()]
    assert set(fates(bodies)) == {Fate.MESSAGES_CHANGED}


def test_each_request_for_a_summary_is_claimed_once():
    session = Session().turns(1).prompt()
    for _ in range(2):
        session.fork().compact(3)
    summaries = [
        {"role": "assistant", "content": r["response"]["content"]} for r in session.records[1:]
    ]
    using = [session.body(messages=[each, user("Go on.")]) for each in summaries]
    analysis = as_given(*session.bodies, *using)
    assert [each.setting.summary.request for each in analysis.verdicts[-2:]] == [3, 2]


def test_of_two_requests_for_a_summary_the_newer_is_taken():
    session = Session().turns(3).prompt()
    session.fork().compact(3)
    session.compact(3)
    assert judge([*session.bodies, session.body()])[-1].setting.summary.request == 5


def test_two_files_with_the_same_summary_keep_their_own():
    session = Session().turns(3).prompt()
    session.compact(3)
    records = [*session.records, *session.records, {"request": session.body()}]
    analysis = as_given(*records, files="aaaabbbba")
    assert analysis.verdicts[-1].setting.summary.request == 4


# Models


@pytest.mark.parametrize(
    ("asked", "answer", "outcome"),
    [
        ("claude-mythos-5-1", {}, "allowed"),
        (
            "claude-mythos-5-1",
            {"status": 400, "response": {"error": {"message": BOUND}}},
            "rejected",
        ),
        (FABLE_5_1, {}, "rejected"),
    ],
    ids=["its own 200", "its own 400", "another model's 200"],
)
def test_where_sources_disagree_only_the_models_own_200_shows_that_it_allows(
    asked, answer, outcome
):
    session = Session(behavior=None, betas=[], account="old", platform="bedrock").turns(1)
    session.system += " Be brief."
    *records, last = session.turns(1).records
    exchanges = from_records([*records, last | {"format_version": 1} | answer]).exchanges
    engine = Engine(Options(model="claude-mythos-5-1", account="new"))
    verdicts = [engine.add(replace(each, model=asked, platform="bedrock")) for each in exchanges]
    assert verdicts[-1].outcome == outcome


def test_a_block_that_is_new_behind_one_failing_block_is_unknown_once_the_edit_is_undone():
    session = Session().turns(1)
    start = session.fork()
    session.messages[0] = user("Another task.")
    edited = session.turn(call("read_file"))
    behind_edit = session.turns(1).prompt().body()
    undone = session.body(messages=[start.messages[0], *session.messages[1:]])
    assert fates([start.records[0], edited, behind_edit, undone]) == [KEPT, UNSEEN]


def test_a_callers_id_links_an_opening_even_where_two_turns_are_new():
    session = Session(metadata={"user_id": "ann"}).turns(2)
    session.system += " Be brief."
    assert origins(as_given(session.bodies[0], session.prompt().body())) == [1, None]


def test_of_two_requests_that_wait_the_one_that_ends_the_same_beats_a_newer_edited_one():
    session = Session().turns(1).prompt()
    other = session.fork()
    session.send()
    other.messages[-1]["content"][0]["content"] += "\nline three"
    session.messages[0] = user("Another task.")
    bodies = [*session.bodies, other.body(), session.prompt().body()]
    assert origins(as_given(*bodies)) == [1, 2]


def test_thinking_that_comes_back_takes_the_place_of_the_block_that_was_assumed():
    session = Session().turns(1).prompt()
    stripped = session.fork().strip_thinking().body()
    (slot,) = judge([session.bodies[0], stripped, session.body()], model=FABLE_5_1)[-1].slots
    assert slot.block.signature and not slot.block.assumed


def test_a_signature_still_finds_a_reply_that_two_recorders_hold_in_different_ways():
    session = Session().turns(1)
    session.turn(think("Hm."), "Done.")
    first, second = session.records
    unordered = second | {"format_version": 1, "reply_order": False}
    session.messages[2]["content"][0]["content"] = "[trimmed]"
    session.messages[3]["content"][1]["text"] = "All done."
    analysis = as_given(first, unordered, second, session.prompt().body())
    assert list(analysis.verdicts[-1].fates) == [KEPT, Fate.MESSAGES_CHANGED]


def test_a_guess_fails_no_block_for_a_reader_that_does_not_check():
    session = Session().turns(2).prompt()
    one, other = session.body(), session.body(system="Another prompt.")
    unchecked = other | {"model": "claude-mythos-preview"}
    analysis = as_given(one, other, unchecked, files="abb")
    likely = [bool(analysis.likely_failure(each)) for each in analysis.verdicts]
    assert likely == [False, True, False]
