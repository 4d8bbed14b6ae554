"""A string that the recorder cut short proves nothing, but what remains of it still counts."""

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from inspector.engine.verdict import Fate
from tests.engine.judging import analyse
from tests.synthetic import Session, call, say, think, user
from tests.synthetic.api import FABLE_5_1, OPUS_5

KEPT, CUT, MESSAGES = Fate.KEPT, Fate.BEHIND_A_CUT, Fate.MESSAGES_CHANGED
LONG = "Rules. " * 20 + "Be kind."


def cut(text, skipped):
    return f"{text[:20]}... (litellm_truncated skipped {skipped} chars) ...{text[-20:]}"


@pytest.mark.parametrize(
    ("ending", "fate"), [("Be kind.", Fate.BEHIND_A_CUT), ("Be rude.", Fate.SYSTEM_CHANGED)]
)
def test_only_what_a_recorder_left_of_a_string_can_fail(ending, fate):
    bodies = Session().turns(2).bodies
    bodies[0]["system"] = cut("Rules. " * 20 + "Be kind.", 108)
    bodies[1]["system"] = cut("Rules. " * 20 + ending, 109)
    exchanges = [replace(each, cut_from=-1) for each in from_records(bodies).exchanges]
    assert list(analyse(exchanges).verdicts[1].fates) == [fate]


@pytest.mark.parametrize(
    ("ending", "fate"), [("Be kind.", Fate.BEHIND_A_CUT), ("Be rude.", Fate.TOOLS_CHANGED)]
)
def test_the_same_holds_for_a_tool_in_whatever_order_the_tools_come(ending, fate):
    bodies = Session().turns(2).bodies
    bodies[0]["tools"][0]["description"] = cut("Rules. " * 20 + "Be kind.", 108)
    bodies[1]["tools"][0]["description"] = cut("Rules. " * 20 + ending, 109)
    bodies[1]["tools"].reverse()
    exchanges = [replace(each, cut_from=-1) for each in from_records(bodies).exchanges]
    assert list(analyse(exchanges).verdicts[1].fates) == [fate]


def last_fates(bodies, *cut_from):
    """`cut_from` has, for each request, the first message with a cut, or None."""
    exchanges = zip(from_records(bodies).exchanges, cut_from, strict=True)
    verdicts = analyse([replace(each, cut_from=at) for each, at in exchanges]).verdicts
    return list(verdicts[-1].fates)


@pytest.mark.parametrize(
    ("cut_from", "fates"),
    [
        (None, [KEPT, KEPT, KEPT]),
        (0, [CUT, CUT, CUT]),
        (1, [KEPT, CUT, CUT]),
        (2, [KEPT, KEPT, CUT]),
        (3, [KEPT, KEPT, KEPT]),
    ],
)
def test_a_cut_hides_only_what_is_behind_it(cut_from, fates):
    session = Session()
    session.turn(think("One."), "Then", think("Two."), call("read_file"))
    assert last_fates(session.turns(2).bodies, None, None, cut_from) == fates


@pytest.mark.parametrize(("producer", "reader"), [(OPUS_5, FABLE_5_1), (OPUS_5, OPUS_5)])
def test_a_cut_does_not_matter_without_the_prefix_check(producer, reader):
    session = Session(producer).turns(1)
    session.model = reader
    assert last_fates(session.turns(1).bodies, 0, 0) == [KEPT]


def with_opening(*openings):
    """Three requests, whose first messages were recorded so."""
    bodies = Session().user(LONG).turns(3).bodies
    for body, opening in zip(bodies, openings, strict=True):
        body["messages"][0] = user(opening)
    return bodies


@pytest.mark.parametrize("late_start", [False, True])
def test_a_cut_on_either_side_may_explain_a_difference(late_start):
    short = cut(LONG, 108)
    for openings, cuts in (
        ((short, short, LONG), (0, 0, None)),
        ((LONG, LONG, short), (None, None, 0)),
    ):
        assert last_fates(with_opening(*openings)[late_start:], *cuts[late_start:]) == [CUT] * 2


def test_a_clients_own_text_that_looks_like_a_cut_is_an_edit():
    other = Session(seed=1, system="Other.").turns(1).bodies
    bodies = [*other, *with_opening(LONG, LONG, cut(LONG, 108))]
    assert last_fates(bodies, 0, None, None, None) == [MESSAGES] * 2


@pytest.mark.parametrize(
    "edit",
    [
        lambda messages: messages.insert(3, user("Inserted.")),
        lambda messages: messages[2]["content"].append(say("Added.")),
    ],
)
def test_an_edit_beside_a_cut_is_still_an_edit(edit):
    bodies = with_opening(*[cut(LONG, 108)] * 3)
    edit(bodies[2]["messages"])
    assert last_fates(bodies, 0, 0, 0) == [CUT, MESSAGES]


def test_a_request_without_a_cut_does_not_take_over_the_doubts_of_one_with():
    bodies = Session().turns(3).bodies
    assert last_fates(bodies, None, 0, None) == [KEPT, KEPT]


def test_a_cut_hides_nothing_from_a_reader_that_does_not_check():
    session = Session("claude-opus-5-5").turns(1)
    records = [*session.records, {"request": session.prompt().body(model="claude-fable-5")}]
    first, second = from_records(records).exchanges
    fate = analyse([first, second]).verdicts[-1].fates
    assert analyse([first, replace(second, cut_from=-1)]).verdicts[-1].fates == fate


def test_a_cut_ahead_of_a_block_without_an_origin_leaves_it_unknown_though_an_answer_vouches():
    (exchange,) = from_records(Session().turns(2).records[-1:]).exchanges
    assert list(analyse([replace(exchange, cut_from=-1)]).verdicts[0].fates) == [CUT]
