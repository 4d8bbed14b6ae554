"""The cost of a fix follows new content. No result shows that, so these tests count the work."""

import gc

import pytest

from inspector.fixes import effects, fold, live, ranking, reading, repair, score
from inspector.fixes.draft import Draft
from inspector.fixes.library import prompt, replies, safe, tools
from inspector.fixes.patches import Patcher
from inspector.fixes.stage import Stage
from inspector.protocol.pool import Pool
from tests.fixes.fixing import applied, chat, grown, rankings
from tests.fixes.guarded import Guarded, ticking
from tests.synthetic import Session, tool, user


@pytest.fixture
def calls_of(monkeypatch):
    """Watches a function, and gives the list in which the arguments of its calls are noted."""

    def watch(owner, name):
        calls, original = [], getattr(owner, name)

        def noting(*arguments, **keywords):
            calls.append(arguments)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, noting)
        return calls

    return watch


def edited_once(before=10, after=10):
    session = Session().turns(before)
    session.system += "\n\nUse tabs."
    return session.turns(after)


def test_a_fix_takes_no_step_for_the_healthy_requests_ahead_of_the_trouble(calls_of):
    steps = calls_of(Stage, "draft")
    applied(edited_once(), "freeze-system")
    assert [step.verdict.number for _, step, _ in steps] == list(range(11, 21))


def test_only_the_request_with_the_edit_and_the_last_one_are_measured(calls_of):
    measured = calls_of(fold, "measure")
    applied(edited_once(), "freeze-system")
    assert [len(asked.messages) for asked, _, _ in measured] == [21, 39]


def test_each_message_is_noted_as_sent_once(calls_of):
    added = calls_of(reading.SentBefore, "add")
    applied(edited_once(), "freeze-system")
    assert sum(len(each[1].messages) for each in added) == 39


def test_a_part_of_a_request_is_divided_into_lines_once(calls_of):
    pool, history = Pool(), reading.SentBefore()
    divided, spelled = calls_of(reading, "_passages_of"), calls_of(reading, "tool_passage")
    for names in ("ab", "ab", "abc"):
        history.add(pool.request({"messages": [user("Hello.")], "tools": list(map(tool, names))}))
        assert history.has_line("Hello.")
    # The message, `system` and two lists. Each tool is noted as listed and as loaded.
    assert (len(divided), len(spelled)) == (4, 6)


def test_tools_that_do_not_differ_are_not_compared_as_text(calls_of):
    compared = calls_of(effects, "loaded")
    applied(grown(), "freeze-system")
    assert compared == []


@pytest.mark.parametrize("fix", ["strip-all", "strip-failing"])
def test_each_block_is_stripped_once(fix, calls_of):
    stripped = calls_of(Patcher, "strip")
    applied(edited_once(), fix)
    assert len(stripped) == {"strip-all": 39, "strip-failing": 10}[fix]


def test_an_update_is_worked_out_once_and_a_draft_is_judged_once(calls_of):
    client = Guarded().turns(2)
    client.system += "\n\nUse tabs."
    client.tools.append(tool("deploy"))
    client.turns(2)
    written, started = calls_of(Patcher, "put"), calls_of(Draft, "start_over")
    judged = calls_of(Draft, "exchange_for")
    announced = calls_of(prompt, "_announce"), calls_of(tools, "_tell_changes")
    client.live.better = lambda outgoing: None
    client.turn()
    assert (written, announced, len(started), len(judged)) == ([], ([], []), 1, 2)


def test_a_healthy_request_behind_the_guard_gets_no_cure_tried(calls_of):
    tried = calls_of(safe, "cure_safely")
    Guarded().turns(3)
    assert tried == []


def test_a_sound_reply_is_not_judged_to_see_whether_it_could_be_restored(calls_of):
    session = chat()
    session.messages[1]["content"][1]["cache_control"] = {"type": "ephemeral"}
    session.messages[5]["content"][1]["text"] = "Other words."
    checked, restored = calls_of(replies, "_would_verify"), calls_of(replies, "_restore")
    applied(session.turns(1), "replay-verbatim")
    assert (checked, [index for _, index, _ in restored]) == ([], [5])


def test_each_block_of_a_healthy_session_is_looked_up_a_few_times_to_score_it(calls_of):
    def slots_read(turns):
        start = applied(Session().turns(turns))
        read = calls_of(score._Names, "of")
        assert start.score.kept == turns - 1
        return sum(len(verdict.fates) - sum(start) for _, verdict, _, *start in read)

    assert slots_read(10) * 4 > slots_read(30)


def test_the_guard_does_not_walk_a_history_again_to_list_what_it_holds(calls_of):
    client = ticking(Guarded(), 5)
    compared = calls_of(live, "shared_prefix")
    client.live.held_parts()
    assert [len(earlier) for earlier, _ in compared] == [0, 1, 3, 5, 7]


@pytest.mark.parametrize(("longest", "collects"), [(7, True), (8, False)])
def test_the_session_of_a_long_trial_is_freed_before_the_next(longest, collects, monkeypatch):
    """The trial has three requests, and five messages in the last."""
    collections = []
    monkeypatch.setattr(ranking, "_LONG_TRIAL", longest)
    monkeypatch.setattr(gc, "collect", lambda: collections.append(1))
    rankings(grown())
    assert bool(collections) is collects


def test_a_repair_that_keeps_every_block_tries_no_other_way(calls_of):
    tried = calls_of(repair, "cure_safely"), calls_of(repair, "restore")
    mended = calls_of(Draft, "start_over")
    assert repair.repair(applied(chat()).original).method == "unchanged"
    assert (tried, len(mended) < 10) == (([], []), True)
