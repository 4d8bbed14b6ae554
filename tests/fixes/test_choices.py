"""The rules by which a finding's answers are chosen, each on a small case."""

import pytest
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.findings.conclusion import conclude
from inspector.fixes.effects import Effect, Effects
from inspector.fixes.library import FIXES, fix_named, fixes_for
from inspector.fixes.ranking import RankedFix, Ranker, step_after
from inspector.fixes.score import Ending, FixEffect
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, grown, names, rankings, ticked
from tests.synthetic import Session, say, user

SOME = Effect(5, "Words")


def trial(name, ending=Ending.ENDS, loses=0, **effects):
    effect = FixEffect(ending, at_stake=2, saves=2 - loses, loses=loses)
    return RankedFix(fix=FIXES[name], effect=effect, effects=Effects(**effects))


def ranked(session, *trials):
    """The ranking of the session's one finding, had the trials come out like this."""
    ranker = Ranker(applied(session))
    (finding,) = ranker.examples()
    return ranker.ranked(finding, trials)


def answers(session, *trials):
    return {each.best_if: each.fix.name for each in ranked(session, *trials).answers}


# Names


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("freeze-sistem", "Did you mean freeze-system?"),
        ("zzz", "Choose from: auto, "),
        ("auto:system_rerendered", "no fix called"),
        ("keep-as-sent:no_such_cause", "nothing to do for 'no_such_cause'"),
        ("keep-as-sent:model_switch", "nothing to do for 'model_switch'"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_one(argument, message):
    with pytest.raises(InputError, match=message):
        fix_named(argument)


@pytest.mark.parametrize(("source", "is_offered"), [("url", True), ("base64", False)])
def test_stable_media_is_offered_only_where_some_message_has_media_by_url(source, is_offered):
    def image(data):
        return {"type": "image", "source": {"type": "base64", "data": data}}

    session = Session().user(image("AA"), {"type": "image", "source": {"type": source}}).turns(2)
    session.messages[0]["content"][0] = image("BB")
    (finding,) = diagnosed(session.turns(1)).findings
    assert (FIXES["stable-media"] in fixes_for(finding)) is is_offered


def test_keep_as_sent_comes_after_a_causes_own_fixes_except_for_a_note_that_moves():
    (finding,) = diagnosed(grown()).findings
    assert [each.name for each in fixes_for(finding)].index("keep-as-sent") == 3
    assert fixes_for(replace(finding, cause="note_moved"))[0].name == "keep-as-sent"


def test_stripping_is_not_offered_for_an_edit_that_breaks_nothing():
    session = Session()
    session.turn(say("Hello."))
    session.system += " Be brief."
    (finding,) = diagnosed(session.turns(1)).findings
    assert (finding.is_break, FIXES["strip-all"] in fixes_for(finding)) == (False, False)


def test_keep_as_sent_is_narrowed_only_beside_an_edit_of_another_cause():
    (alone,) = rankings(grown())
    beside_a_fault = rankings(grown().user("Stop.").turns(1))[0]
    assert [each.answers[0].fix.argument for each in (alone, beside_a_fault)] == [
        "keep-as-sent"
    ] * 2


# The two answers

APPENDS, GOES_BACK = trial("freeze-system"), trial("keep-as-sent", lost=SOME)


@pytest.mark.parametrize(
    "going_back",
    [
        trial("keep-as-sent", Ending.STANDS, lost=SOME),
        trial("keep-as-sent", changed_role=SOME),
        trial("keep-as-sent", repeated=SOME),
    ],
    ids=["the failure stands", "text changes its role", "text is read twice"],
)
def test_going_back_is_no_answer_if_it_fails_or_says_something_in_another_way(going_back):
    assert answers(grown(), APPENDS, GOES_BACK) == {
        "accidental": "keep-as-sent",
        "intended": "freeze-system",
    }
    assert answers(grown(), APPENDS, going_back) == {"either": "freeze-system"}


def test_going_back_is_the_one_answer_where_it_has_no_effect():
    assert answers(grown(), APPENDS, trial("keep-as-sent")) == {"either": "keep-as-sent"}


def test_a_fix_that_only_goes_back_does_not_deliver_a_meant_change():
    ignoring = trial("keep-as-sent", brought_back=SOME)
    assert answers(grown(), ignoring, trial("strip-failing", loses=2)) == {
        "accidental": "keep-as-sent",
        "intended": "strip-failing",
    }


def test_telling_the_time_suits_an_accident_only_if_it_keeps_every_block():
    assert answers(ticked(), APPENDS, GOES_BACK) == {"either": "freeze-system"}
    assert len(answers(ticked(), trial("freeze-system", loses=1), GOES_BACK)) == 2


def test_an_answer_is_listed_ahead_of_a_fix_that_does_as_well():
    ranking = ranked(grown(), trial("strip-all", loses=2), trial("keep-as-sent", loses=2))
    assert names(ranking.fixes) == ["keep-as-sent", "strip-all"]


def test_only_a_cure_that_could_not_be_tried_for_want_of_history_is_advised_untried():
    lone = grown(behavior="error").records[-1:]
    untried = RankedFix(fix=FIXES["freeze-system"], why_not="No change.")
    stripping = trial("strip-failing", loses=2)
    assert answers(lone, untried, stripping) == {"either": "freeze-system"}
    for other in (replace(untried, is_blocked=True), trial("freeze-system", Ending.STANDS)):
        assert answers(lone, other, stripping) == {"either": "strip-failing"}


def test_a_finding_has_a_cure_if_any_helpful_fix_does_more_than_strip():
    stripping = trial("strip-failing", loses=2)
    assert ranked(grown(), APPENDS, stripping).has_cure
    assert not ranked(grown(), trial("freeze-system", Ending.STANDS), stripping).has_cure


def test_a_blocked_cure_is_named_only_where_no_other_cure_helps():
    blocked = RankedFix(fix=FIXES["freeze-system"], why_not="Not here.", is_blocked=True)
    assert ranked(grown(), blocked, trial("append-to-user-message")).blocked_cure is None
    changing = trial("append-to-user-message", changed_role=SOME)
    assert ranked(grown(), blocked, changing).blocked_cure.why_not == "Not here."


def test_a_summary_is_no_answer_for_a_meant_removal_unless_the_client_wrote_one():
    session = Session().turns(4).prompt()
    del session.messages[1:3]
    summarising, stripping = trial("compact-on-demand"), trial("strip-after-cut", loses=2)
    assert answers(session.turns(1), summarising, stripping) == {"either": "strip-after-cut"}


def test_where_the_client_wrote_a_summary_only_a_summary_may_not_bring_turns_back():
    session = Session().turns(4).prompt()
    session.messages[:5] = [user("We have read several files.")]
    session.turn()
    stripping = trial("strip-after-cut", loses=2)
    assert answers(session, trial("compact-on-demand"), stripping) == {
        "either": "compact-on-demand"
    }
    bringing_back = trial("compact-on-demand", brought_back=SOME)
    assert answers(session, bringing_back, stripping) == {"either": "strip-after-cut"}


# In the guard


def in_the_guard(session, tried):
    return ranked(session, tried).fixes[0].in_the_guard


def test_the_guard_applies_a_cure_by_default_only_if_it_has_no_effect():
    assert in_the_guard(grown(), APPENDS) == "by default"
    assert in_the_guard(grown(), trial("freeze-system", brought_back=SOME)) == "on request"
    assert in_the_guard(grown(), trial("keep-as-sent")) == "on request"


def test_the_guard_goes_back_by_default_where_text_was_only_respelled():
    session = Session().turns(1).results('{\n  "a": 1\n}').turns(2)
    session.messages[2]["content"][0]["content"] = '{"a":1}'
    session.turn()
    assert in_the_guard(session, trial("keep-as-sent")) == "by default"
    assert in_the_guard(session, trial("context-editing")) == "on request"


def test_the_guard_can_mend_a_fault_that_shows_in_the_request():
    (ranking,) = rankings(Session().turns(2).user("Stop.").turns(1))
    assert [(f.fix.name, f.in_the_guard) for f in ranking.answers] == [
        ("pair-tool-calls", "on request")
    ]


# The next step


@pytest.mark.parametrize(
    ("session", "language", "options"),
    [
        (ticked(), None, ("--apply", "freeze-system", "--code", "python")),
        (grown(), None, ("--code", "python")),
        (grown(), "python", None),
    ],
    ids=["one answer", "two answers", "their code was shown"],
)
def test_the_next_step_never_chooses_between_two_answers(session, language, options):
    step = step_after(rankings(session), conclude(diagnosed(session)), language)
    assert (step and step.options) == options


def test_an_answer_that_could_not_be_tried_is_not_offered_for_a_what_if():
    lone = grown(behavior="error").records[-1:]
    ranking = ranked(lone, RankedFix(fix=FIXES["freeze-system"], why_not="No change."))
    assert step_after([ranking], conclude(diagnosed(lone))).options == ("--code", "python")


def test_without_answers_the_next_step_is_the_conclusions_own():
    conclusion = conclude(diagnosed(Session().turns(2).bodies[-1:]))
    assert step_after([], conclusion) is conclusion.next_step
