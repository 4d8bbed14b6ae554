"""A request that only appends takes every short cut.

No result depends on these, so only a count of the work shows that one has stopped working.
"""

import cProfile
import pstats
from collections import Counter
from pathlib import Path

import pytest

import inspector.engine
from inspector.capture.load import from_records
from inspector.engine.engine import Engine
from tests.engine.judging import judge
from tests.synthetic import Session, call, say, think

PACKAGE = str(Path(inspector.__file__).parent)
REPLIES = {
    "thinking and a call": lambda number: (think(f"Thought {number}."), call("read_file")),
    "thinking and text": lambda number: (think(f"Thought {number}."), say(f"Answer {number}.")),
    "a call": lambda number: (call("read_file"),),
    "text": lambda number: (say(f"Answer {number}."),),
}
# Each of these is for something that a healthy request does not have.
LONG_WAYS = {
    "temper",
    "dispute_first_replays",
    "_learn",
    "_reconsider",
    "settle",
    "_fails_for_blank_signature",
    "_reads",
    "shared_prefix",
    "open_turn",
    "_merit",
    "look_again",
    "deduce",
    "_link",
}


def session_of(reply, turns, moves_marker=False):
    session = Session()
    for number in range(turns):
        newest = session.prompt().messages[-1]["content"][0]
        if moves_marker:
            newest["cache_control"] = {"type": "ephemeral"}
        session.send(*REPLIES[reply](number))
        newest.pop("cache_control", None)
    return session


def work_on_last(records):
    """How often each function is called while the last request is added, by its name."""
    *earlier, last = from_records(records).exchanges
    engine, profile = Engine(), cProfile.Profile()
    for exchange in earlier:
        engine.add(exchange)
    profile.runcall(engine.add, last)
    calls = Counter()
    for (file, _, name), (_, count, *_) in pstats.Stats(profile).stats.items():
        if file.startswith(PACKAGE):
            calls[name] += count
    return calls


def test_the_long_ways_still_have_these_names():
    source = "".join(
        path.read_text("utf-8") for path in Path(inspector.engine.__file__).parent.glob("*.py")
    )
    assert [name for name in LONG_WAYS if f"{name}(" not in source] == []


@pytest.mark.parametrize("moves_marker", [False, True])
@pytest.mark.parametrize("form", ["records", "bodies"])
@pytest.mark.parametrize("reply", REPLIES)
def test_the_work_for_a_request_does_not_grow_with_its_history(reply, form, moves_marker):
    records = getattr(session_of(reply, 40, moves_marker), form)
    short, long = work_on_last(records[:34]), work_on_last(records)
    assert long == short
    assert LONG_WAYS.isdisjoint(long)
    assert long["match"] == 1


@pytest.mark.parametrize("form", ["records", "bodies"])
def test_a_signed_reply_with_a_call_needs_no_pairing_and_no_index_of_its_words(form):
    calls = work_on_last(getattr(session_of("thinking and a call", 4), form))
    assert {"_pair_blocks", "_index_words", "_check_order_by_spot"}.isdisjoint(calls)


def test_a_recorded_reply_is_found_by_its_signature_at_once():
    calls = work_on_last(session_of("thinking and text", 4).records)
    assert (calls["_search"], calls["_index_words"], calls["_note_opening"]) == (0, 1, 0)


def test_a_first_reply_is_found_without_weighing_its_mark():
    calls = work_on_last(session_of("thinking and a call", 2).records)
    assert (calls["_is_same_by_unique_mark"], calls["_index_words"]) == (0, 0)
    assert work_on_last(session_of("thinking and a call", 1).records)["_index_words"] == 0


@pytest.mark.parametrize("moves_marker", [False, True])
def test_only_the_newest_turns_are_checked_for_faults(moves_marker, monkeypatch):
    starts = []
    monkeypatch.setattr(
        "inspector.engine.layout.message_faults", lambda _, start: starts.append(start) or ()
    )
    judge(session_of("thinking and a call", 5, moves_marker))
    assert starts == ([0, 0, 1, 3, 5] if moves_marker else [0, 1, 3, 5, 7])


def test_requests_that_only_append_share_their_lists_and_track_no_prompts():
    first, *later = judge(session_of("thinking and a call", 40))
    assert all(each.layout.lists is first.layout.lists for each in later)
    assert {each.failing_made_under for each in later} == {None}


def test_a_clock_in_the_prompt_costs_no_matching_of_old_messages():
    session = Session()
    for number in range(40):
        session.system = f"Time: {number}"
        session.turn()
    calls = work_on_last(session.bodies)
    assert (calls["match"], calls["_fate"]) == (1, 1)
    assert work_on_last(session.bodies[:36]) == calls
    tracked = [each.failing_made_under for each in judge(session)]
    assert (tracked[31], tracked[32] is tracked[39]) == (None, True)


def test_an_answer_that_teaches_nothing_has_nothing_judged_again():
    session = Session(behavior=None, account="old").turns(3)
    session.system += " Be brief."
    calls = work_on_last(session.turns(3).records)
    assert {"_judge_again", "_reconsider", "settle", "_passed_until"}.isdisjoint(calls)
