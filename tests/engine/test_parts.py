"""The engine's small parts, each against the rule that its docstring states."""

import random

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from inspector.engine import likeness
from inspector.engine.assumptions import Assumptions
from inspector.engine.blocks import after_fallback
from inspector.engine.deductions import could_think
from inspector.engine.engine import Engine
from inspector.engine.lessons import Lessons
from inspector.engine.likeness import Likeness
from inspector.engine.marks import Marks
from inspector.engine.memory import Groups, Index, Owner, Writes, is_preview, preview
from inspector.protocol.pool import Pool
from inspector.protocol.request import Message
from tests.engine.gateway import gateway, logged
from tests.engine.judging import judge
from tests.synthetic import Session, random_session, say, think, user

IMAGE = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}


def history(*texts):
    """User and assistant messages in turns."""
    roles = ("user", "assistant")
    return [Message({"role": roles[at % 2], "content": text}) for at, text in enumerate(texts)]


def test_a_fallback_leaves_text_and_finished_server_calls():
    def searching(name):
        return {"type": "server_tool_use", "id": name, "name": "web_search", "input": {}}

    found = {"type": "web_search_tool_result", "tool_use_id": "done", "content": []}
    kept = [say("Let me look."), searching("done"), found]
    unfinished = [think("Hm."), searching("open"), {"type": "tool_use", "id": "toolu_1"}]
    rest = [{"type": "fallback"}, think("Taking over."), searching("later")]
    reply = Message({"role": "assistant", "content": kept + unfinished + rest})
    assert after_fallback(reply).blocks == kept + rest


@pytest.mark.parametrize(
    ("model", "thinking", "expected"),
    [
        ("claude-fable-5-1", None, True),
        ("claude-opus-4-5", None, False),
        ("claude-opus-9", None, True),
        ("claude-opus-4-5", {"type": "enabled", "budget_tokens": 2000}, True),
        ("claude-opus-9", {"type": "disabled"}, False),
    ],
)
def test_which_requests_can_have_led_to_thinking(model, thinking, expected):
    (verdict,) = judge([Session(model).prompt().body(thinking=thinking)])
    assert could_think(verdict, assume_thinking=False) is expected


# Likeness


def test_messages_without_text_are_like_nothing():
    assert likeness.likeness(history(" "), history("Fix it.")) is Likeness.NONE
    assert not likeness.opens_alike(history(" "), history("Fix it."))


def test_openings_are_alike_only_if_every_line_of_one_is_in_the_other():
    assert likeness.opens_alike(history("Fix it.\nNow."), history("Fix it.\nNow. Use tabs."))
    assert not likeness.opens_alike(history("Fix it.\nNow."), history("Fix it.\nUse tabs."))


def test_a_note_in_tags_beside_an_image_does_not_count():
    ours, theirs = (Message(user(IMAGE, f"<note>{text}</note>")) for text in ("One", "Two"))
    assert likeness.opens_alike([ours], [theirs])


THEIRS = ("Task", "a", "Then", "b", "Next", "c", "Last")


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (("Anything",), True),
        (("Task", "b", "Next", "c", "Last"), True),
        (("Summary", "Understood", "Last"), True),
        (("Task", "x", "Last"), False),
        (("Task", "b", "Next", "x", "Last"), False),
        (("Task", "c", "Next", "b", "Last"), False),
        (("Task", "c", "Other"), False),
        (("Other", "x", "Then", "y", "Next", "z", "Last"), False),
    ],
    ids=[
        "no turn",
        "a cut",
        "a summary",
        "a foreign turn",
        "one foreign turn of two",
        "turns out of order",
        "another question",
        "no shorter",
    ],
)
def test_which_histories_a_cut_or_a_summary_can_have_made(ours, expected):
    assert likeness.may_follow(history(*ours), history(*THEIRS)) is expected


def test_the_distance_of_two_prompts_is_the_longer_of_their_differing_parts():
    one, other = (
        Pool().request({"system": f"Be {word}.", "messages": []}) for word in ("x", "kind")
    )
    assert likeness.system_distance(one, other) == likeness.system_distance(other, one) == 4


# Lessons


def test_requests_that_come_late_are_ranked_just_ahead_of_what_they_overtake():
    lessons = Lessons.none_yet()
    lessons.move_ahead(7, of=3)
    lessons.move_ahead(5, of=3)
    lessons.move_ahead(8, of=5)
    assert sorted(range(1, 10), key=lessons.rank) == [1, 2, 8, 5, 7, 3, 4, 6, 9]


def test_a_lesson_is_learned_once_and_can_be_forgotten():
    lessons = Lessons.none_yet()
    for _ in range(2):
        lessons.doubted.take_all()
        lessons.move_ahead(5, of=3)
        lessons.move_ahead(7, of=3)
        lessons.disown(2, claimant=4)
    assert not lessons.doubted
    for number in (2, 3, 5, 7):
        lessons.forget(number)
    assert (len(lessons.ranks), len(lessons.overtakers), len(lessons.exact_only)) == (0, 0, 0)


# Memory


def test_a_preview_ends_with_its_block():
    with preview():
        assert is_preview()
    assert not is_preview()


def test_a_write_is_handed_to_one_conversation_only():
    owner, first, second = Owner(), Writes([]), Writes([])
    index = Index(owner)
    index.put("key", "value")
    owner.hand_over(first)
    owner.hand_over(second)
    owner.erase(second)
    assert index.get("key") == "value"


def test_an_empty_group_is_gone():
    groups = Groups()
    groups.add("key", 1)
    groups.discard("key", 1)
    assert len(groups) == 0


def held_by(engine):
    """How many entries the engine's containers have, wherever they are."""
    found, seen, count = [engine], set(), 0
    while found:
        part = found.pop()
        if id(part) in seen or not type(part).__module__.startswith("inspector.engine"):
            continue
        seen.add(id(part))
        if isinstance(part, Index | Groups):
            count += len(part)
        elif not isinstance(part, Lessons):
            found += getattr(part, "__dict__", {}).values()
    return count


@pytest.mark.parametrize("seed", range(10))
def test_the_count_of_entries_is_that_of_all_containers_and_ends_at_nothing(seed):
    if seed % 2:
        lines = gateway(seed, users=4, turns=4, broken=0.5, named=False)
        records = [each for _, each in logged(lines, random.Random(seed), lost=0.2, answered=0.3)]
    else:
        session = random_session(seed, turns=7, rate=0.7).prompt()
        session.fork().compact(len(session.messages))
        records = session.bodies
    engine = Engine()
    for exchange in from_records(records).exchanges:
        engine.add(exchange)
        assert engine.entries == held_by(engine)
    for conversation in {each.conversation for each in engine.analysis().verdicts}:
        engine.forget(conversation)
    assert (held_by(engine), engine.take_revised()) == (0, set())


def test_a_conversation_that_is_forgotten_leaves_no_lesson_about_its_requests():
    engine = Engine()
    first, second, third = Session().turns(3).bodies
    for body in (first, third, second):
        engine.add(from_records([body]).exchanges[0])
    lessons = engine._lessons
    assert len(lessons.ranks) == 1
    engine.forget(1)
    assert (len(lessons.ranks), len(lessons.overtakers)) == (0, 0)


def test_a_mark_proves_a_turn_anywhere_only_if_it_is_unique():
    marks = Marks(Owner(), Assumptions(Owner(), Lessons.none_yet()))
    turn = judge(Session().turns(1))[0].turn
    unique, mocks = marks.add("u" * 40, turn), marks.add("sig1", turn)
    assert [each.is_proof_at(turn.ahead) for each in (unique, mocks)] == [True, True]
    assert [each.is_proof_at(turn.ahead + 1) for each in (unique, mocks)] == [True, False]


def test_an_empty_or_a_worthless_mark_is_never_entered():
    marks = Marks(Owner(), Assumptions(Owner(), Lessons.none_yet()))
    turn = judge(Session().turns(1))[0].turn
    marks.declare_worthless("sig1")
    assert [marks.add(each, turn) for each in ("", "sig1")] == [None, None]
    assert [marks.can_identify(each) for each in ("", "sig1", "sig2")] == [False, False, True]


def test_each_file_finds_its_own_turn_for_a_mark_and_any_other_the_newest():
    marks = Marks(Owner(), Assumptions(Owner(), Lessons.none_yet()))
    turn = judge(Session().turns(1))[0].turn
    for file in "aab":
        marks.add("sig1", replace(turn, file=file))
    assert [marks.find(file, "sig1").turn.file for file in "abc"] == ["a", "b", "b"]


def test_a_block_is_a_copy_only_with_the_same_signature_at_the_same_place():
    first, second = (each.block for each in judge(Session().turns(3))[-1].slots)
    others = [
        replace(first),
        replace(first, signature=second.signature),
        replace(first, binding=second.binding),
        replace(first, binding=None),
    ]
    assert [first.is_copy_of(each) for each in others] == [True, False, False, False]
    assert not others[-1].is_copy_of(first)
