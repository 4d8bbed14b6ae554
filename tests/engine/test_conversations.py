"""Conversations, forks, retries, side requests, threads and send order."""

import pytest
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.capture.load import from_records, load
from inspector.engine.engine import Engine
from inspector.engine.verdict import Fate
from inspector.protocol.exchange import Place
from tests.engine.judging import (
    analyse,
    analysed,
    confirmed,
    fates,
    judge,
    outcomes,
    results,
    without,
)
from tests.synthetic import Session, say, system_message, user


def shape(records):
    return [(each.conversation, each.parent, each.relation) for each in judge(records)]


@pytest.mark.parametrize("bare", [False, True])
def test_interleaved_conversations_are_told_apart(bare):
    one = Session().turns(1)
    other = one.fork(messages=[]).turns(1)
    one.turn()
    other.turn()
    assert shape(one.bodies if bare else one) == [
        (1, None, "start"),
        (2, None, "start"),
        (1, 1, "next"),
        (2, 2, "next"),
    ]


def test_two_runs_of_one_task_are_two_conversations():
    one = Session().prompt()
    other = one.fork()
    one.turns(2)
    other.turns(2)
    assert [verdict.conversation for verdict in judge(one)] == [1, 1, 2, 2]


def test_an_edit_does_not_start_a_new_conversation():
    session = Session().turns(3)
    session.system, session.messages[:3] = "Changed.", [user("Summary.")]
    assert shape(session.turns(1))[-1] == shape(session.bodies)[-1] == (1, 3, "next")


def test_a_retry_is_compared_with_the_attempt_that_it_repeats():
    session = Session().turns(1)
    session.overloaded()
    assert shape(session.turns(2))[1:] == [(1, 1, "next"), (1, 2, "retry"), (1, 3, "next")]


def test_a_fork_shares_the_blocks_ahead_of_it():
    session = Session().turns(2)
    other = session.fork().results("Another result.")
    session.turns(2)
    other.turns(2)
    assert shape(session)[4:] == [(1, 2, "fork"), (1, 5, "next")]
    assert confirmed(session) == [Fate.KEPT] * 3


def test_side_requests():
    session = Session().turns(1).prompt()
    session.send(endpoint="count_tokens")
    session.turns(1).prompt()
    session.fork().user("Suggest a title.").send(say("A title"))
    relations = [verdict.relation for verdict in judge(session.turns(2))]
    assert relations == ["start", "side", "next", "side", "next", "next"]


def test_conversation_ids_group_requests_but_do_not_affect_verdicts():
    records = Session().turns(3).records
    for record, name in zip(records, "aab", strict=True):
        record["conversation_id"] = name
    assert [verdict.conversation for verdict in judge(records)] == [1, 1, 2]
    assert outcomes(records) == ["clean"] * 3
    assert outcomes(without("status", without("response", records))) == ["clean"] * 3


@pytest.mark.parametrize("bare", [False, True])
def test_a_conversation_carries_on_in_another_file(tmp_path, bare):
    session = Session().turns(3)
    session.system = "Changed."
    lines = session.turns(1).jsonl(bare).splitlines(keepends=True)
    (tmp_path / "a.jsonl").write_text("".join(lines[2:]))
    (tmp_path / "b.jsonl").write_text("".join(lines[:2]))
    assert results(analyse(load([tmp_path]).exchanges).verdicts) == session.expected


def test_a_conversation_id_links_an_opening_request_that_shares_nothing():
    session = Session().turns(1)
    session.messages[0] = user("Rewritten.")
    bodies = session.turns(1).bodies
    assert fates(bodies) == [Fate.UNSEEN_ORIGIN]
    named = [{"conversation_id": "a", "request": body} for body in bodies]
    assert fates(named) == [Fate.MESSAGES_CHANGED]


def test_an_exchange_recorded_twice_changes_nothing(tmp_path):
    lines = Session().turns(5).jsonl().splitlines(keepends=True)
    (tmp_path / "a.jsonl").write_text("".join(lines[:4] + lines[:4]))
    (tmp_path / "b.jsonl").write_text(lines[2] + lines[4])
    assert {each.outcome for each in analyse(load([tmp_path]).exchanges).verdicts} == {"clean"}


def test_a_compaction_request_stays_where_it_was_in_the_file():
    session = Session().turns(2)
    session.messages[:3] = [user("Summary.")]
    session.turns(1).prompt().compact(1)
    assert "compaction" in judge(session.bodies)[-1].request.params


def test_a_reply_comes_before_its_replay_whatever_the_clocks_say():
    records = Session().turns(3).records
    records[2]["timestamp"] = "2020-01-01T00:00:00Z"
    assert [len(verdict.request.messages) for verdict in judge(records)] == [1, 3, 5]


def threaded():
    session = Session(thread={"type": "create"}).turns(1)
    for _ in range(2):
        carry_on(session)
    return session


def carry_on(session, **params):
    thread = {"type": "continue", "previous_message_id": session.records[-1]["response"]["id"]}
    delta = {"system": None, "tools": None, "messages": session.prompt().messages[-1:]}
    session.send(thread=thread, **(delta | params))


def test_a_thread_is_rebuilt_from_its_replies():
    verdicts = judge(threaded())
    assert [len(verdict.request.messages) for verdict in verdicts] == [1, 3, 5]
    assert [(each.outcome, each.conversation) for each in verdicts] == [("clean", 1)] * 3


def test_blocks_made_in_a_thread_can_be_replayed_without_it():
    session = threaded()
    session.turn(thread=None)
    assert fates(session) == [Fate.KEPT] * 3
    session.turn(thread=None, system="Changed.")
    assert fates(session) == [Fate.SYSTEM_CHANGED] * 4


def test_a_thread_remembers_a_parameter_that_one_request_left_out():
    session = threaded()
    carry_on(session, thinking=None)
    carry_on(session)
    assert outcomes(session) == ["clean"] * 5


def test_a_thread_that_began_before_the_capture_is_unknown():
    assert outcomes(threaded().records[1:]) == ["unknown"] * 2


@pytest.mark.parametrize("params", [{"system": "Again."}, {"thinking": {"type": "adaptive"}}])
def test_what_a_continued_thread_may_not_set(params):
    session = threaded()
    carry_on(session, **params)
    assert [fault.path for fault in judge(session)[-1].faults] == list(params)


def test_what_a_verdict_says_of_an_earlier_one():
    session = Session().turns(2)
    session.fork(system="Changed.").turns(1)
    session.turns(1).fork(messages=[]).user("Another task.").turns(2)
    first, second, changed, third, _, other = judge(session)
    later = (second, changed, third, other)
    assert [each.opens_with(second) for each in (first, *later)] == [False, True, True, True, False]
    assert [each.repeats_blocks(second) for each in later] == [True, False, True, False]
    assert all(each.repeats_blocks(first) for each in later)


def test_a_chosen_number_must_be_in_the_capture():
    analysis = analysed(Session().turns(2))
    assert analysis.chosen(2).number == 2
    with pytest.raises(InputError, match="no request 3: the capture has 2 requests"):
        analysis.chosen(3)


def test_a_request_lists_its_own_system_messages():
    session = Session().turns(1).prompt()
    for text in ("One.", "Two."):
        session.messages.append(system_message(text))
        session.turns(1).prompt()
    del session.messages[6:]
    listed = [[index for index, _ in each.system_messages] for each in judge(session.turns(1))]
    assert listed == [[], [3], [3, 6], [3]]


def test_a_request_that_is_built_on_late_is_no_side_request_any_more():
    session = Session().turns(1).prompt()
    aside = session.fork().user("Another way?").turns(1)
    session.turns(1)
    assert [verdict.relation for verdict in judge(session)] == ["start", "side", "next"]
    assert [verdict.relation for verdict in judge(aside.turns(1))][1] == "next"


def test_two_files_may_give_their_threads_the_same_ids():
    def recorded_in(file, system):
        session = Session(system=system, thread={"type": "create"}).turns(1)
        carry_on(session)
        exchanges = from_records(session.records).exchanges
        return [replace(each, place=Place(file)) for each in exchanges]

    ann, bob = recorded_in("ann.jsonl", "For Ann."), recorded_in("bob.jsonl", "For Bob.")
    elsewhere = replace(bob[1], place=Place("next.jsonl"))
    verdicts = analyse([ann[0], bob[0], ann[1], elsewhere]).verdicts
    assert [each.request.system.value for each in verdicts[2:]] == ["For Ann.", "For Bob."]


def relations(records):
    return [verdict.relation for verdict in judge(records)]


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_lone_call_is_a_side_request_once_the_input_has_a_real_conversation(comes_first):
    main = Session()
    title, unanswered = (main.fork(system=text).prompt() for text in ("Name it.", "Rate it."))
    if comes_first:
        title.send("A title.")
        unanswered.overloaded()
        assert relations(main) == ["start", "start"]
    main.turns(2)
    if not comes_first:
        title.send("A title.")
        unanswered.overloaded()
    lone, real = ["side", "start"], ["start", "next"]
    assert relations(main) == (lone + real if comes_first else real + lone)


def test_a_request_for_a_summary_is_a_side_request_and_makes_no_fork():
    session = Session().turns(3).prompt()
    session.compact(3)
    assert relations(session.turns(2)) == ["start", "next", "next", "side", "next", "next"]


def test_the_first_line_that_goes_on_is_the_main_one_and_later_ones_are_forks():
    session = Session().turns(1)
    for output in ("One.", "Two.", "Three."):
        session.fork().results(output).turns(2)
    assert relations(session) == ["start", "next", "next", "fork", "next", "fork", "next"]


def test_a_request_behind_a_gap_carries_on_from_the_nearest_earlier_one():
    records = Session().turns(6).records
    for kept, baseline in (([0, 1, 5], 2), ([0, 3], 1)):
        last = judge([records[each] for each in kept])[-1]
        assert (last.baseline, last.conversation) == (baseline, 1)


def test_an_id_that_comes_and_goes_does_not_part_a_conversation():
    records = Session().turns(3).records
    records[1] = records[1] | {"conversation_id": "a"}
    assert [verdict.conversation for verdict in judge(records)] == [1, 1, 1]


def test_a_request_goes_to_the_conversation_of_its_id_and_not_that_of_its_history():
    first = Session().turns(1)
    second = first.fork(messages=[user("Another task.")]).turns(1)
    first.turns(1)
    ids = zip(second.records, "abb", strict=True)
    records = [record | {"conversation_id": name} for record, name in ids]
    assert [verdict.conversation for verdict in judge(records)] == [1, 2, 2]


def test_conversations_that_are_judged_again_keep_their_numbers():
    """The fourth request shows that the second was only guessed to follow the first."""
    first = Session().user("hi")
    first.turns(1).system += " Be brief."
    first.turns(1).fork(messages=[user("Another task.")], system="Other.").turns(1)
    first.fork(messages=[user("hi")], system="A third prompt.").turns(1)
    first.fork(messages=[user("A last task.")], system="Last.").turns(1)
    assert [verdict.conversation for verdict in judge(first.bodies)] == [1, 4, 2, 3, 5]


def test_conversations_that_share_turns_are_judged_again_together():
    first = Session().user("hi")
    first.turns(2)
    records = [
        each | {"conversation_id": name} for each, name in zip(first.records, "ab", strict=True)
    ]
    late = first.turns(1).records[-1] | {"conversation_id": "b"}
    engine = Engine()
    untimed = without("timestamp", [records[0], late, records[1]])
    for record in untimed:
        engine.add(from_records([record]).exchanges[0])
    assert engine.take_revised() == {1, 2}
    assert [engine.verdict(number).outcome for number in (1, 2, 3)] == ["clean"] * 3


@pytest.mark.parametrize(("status", "conversations"), [(529, [1, 1]), (None, [1, 2])])
def test_an_opening_is_taken_for_a_retry_only_if_the_first_is_known_to_fail(status, conversations):
    body = Session().prompt().body()
    first = {"request": body, "status": status, "response_headers": {"request-id": "req_1"}}
    assert [each.conversation for each in judge([first, {"request": body}])] == conversations
