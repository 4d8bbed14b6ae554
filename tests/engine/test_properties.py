"""The engine against the reference API, and against its own laws, on seeded random sessions."""

import random
from functools import cache

import pytest

from inspector.engine.verdict import Fate
from tests.engine.judging import fates, judge, results, without
from tests.synthetic import random_session, say
from tests.synthetic.blocks import blocks_of
from tests.synthetic.edits import EDITS, HARMLESS, respelled
from tests.synthetic.samples import STORIES

seeds = pytest.mark.parametrize("seed", range(60))
busy_session = cache(lambda seed: random_session(seed, turns=9, rate=0.6))

# After a rewind, two requests can fit one turn equally well, and only a response tells which.
WITHOUT_REWINDS = {name: edit for name, edit in EDITS.items() if name != "rewind"}


def in_recorded_order(records, newest_first, **options):
    verdicts = judge(records[::-1] if newest_first else records, **options)
    by_line = sorted(verdicts, key=lambda verdict: int(verdict.exchange.place.position))
    return by_line[::-1] if newest_first else by_line


def test_the_sessions_reach_every_outcome():
    reached = {each["outcome"] for seed in range(60) for each in busy_session(seed).expected}
    assert reached == {"clean", "dropped", "allowed", "rejected"}


@seeds
def test_recorded_sessions_are_judged_as_the_reference_api_judges_them(seed):
    session = busy_session(seed)
    for records in (session.records, without("timestamp", session.records)):
        for newest_first in (False, True):
            verdicts = in_recorded_order(records, newest_first, account=session.account)
            assert results(verdicts) == session.expected
            assert all(verdict.agrees is not False for verdict in verdicts)


@seeds
def test_bare_bodies_are_judged_alike_or_said_to_be_unknown(seed):
    session = random_session(seed, turns=9, edits=WITHOUT_REWINDS, rate=0.5)
    for newest_first in (False, True):
        verdicts = in_recorded_order(session.bodies, newest_first, account=session.account)
        for verdict, got, want in zip(verdicts, results(verdicts), session.expected, strict=True):
            if verdict.unknown_count:
                assert all(failure in want["failing"] for failure in got["failing"])
            else:
                assert got == want


def test_bare_bodies_are_seldom_unknown():
    """Those that are follow a cut or a summary that keeps only the newest turn."""
    verdicts = [each for seed in range(60) for each in judge(busy_session(seed).bodies)]
    assert sum(bool(verdict.unknown_count) for verdict in verdicts) < len(verdicts) / 10


@seeds
def test_a_capture_that_starts_late_is_never_wrongly_clean(seed):
    session = busy_session(seed)
    start = random.Random(seed).randrange(1, len(session.records))
    verdicts = in_recorded_order(session.records[start:], False, account=session.account)
    for verdict, want in zip(verdicts, session.expected[start:], strict=True):
        assert verdict.outcome != "clean" or want["outcome"] == "clean"


@seeds
def test_appending_never_fails_a_block(seed):
    session = random_session(seed, edits=HARMLESS, rate=0.7)
    for records in (session.records, session.bodies):
        assert {verdict.outcome for verdict in judge(records)} == {"clean"}


@seeds
def test_a_harmless_respelling_never_changes_a_verdict(seed):
    session, rng = busy_session(seed), random.Random(seed)
    records = [each | {"request": respelled(each["request"], rng)} for each in session.records]
    assert [each.fates for each in judge(records)] == [each.fates for each in judge(session)]


@seeds
def test_an_edit_fails_exactly_the_blocks_after_it(seed):
    session, rng = random_session(seed, edits={}), random.Random(seed)
    session.turn(keep=False)
    index = rng.randrange(len(session.messages))
    content = blocks_of(session.messages[index]["content"])
    # Never inside a run of thinking, nor ahead of a tool result: those are other faults.
    position = rng.choice([0, len(content)]) if index % 2 else len(content)
    content.insert(position, say("Inserted."))
    expected = [
        Fate.KEPT if place < (index, position) else Fate.MESSAGES_CHANGED
        for place in session.thinking()
    ]
    session.turn()
    assert fates(session) == fates(session.bodies) == expected


@pytest.mark.parametrize("name", STORIES)
def test_samples_are_judged_as_they_were_answered(name):
    session = STORIES[name]()
    verdicts = judge(session)
    assert results(verdicts) == session.expected
    assert results(judge(session.bodies, account=session.account)) == session.expected
    assert all(verdict.agrees for verdict in verdicts if verdict.recorded)
