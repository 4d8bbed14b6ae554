"""The rules by which a finding's answers are chosen and counted, each on a small case."""

import pytest
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.findings.conclusion import conclude
from inspector.fixes.effects import Effect, Effects
from inspector.fixes.library import FIXES, fix_named, fixes_for
from inspector.fixes.ranking import RankedFix, Ranker, step_after
from inspector.fixes.score import Ending, FixEffect
from inspector.insights.cost import finding_losses
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, chat, names, rankings, rejected_with
from tests.synthetic import Session, call, say, think, tool, user
from tests.synthetic.api import BOUND, OPUS_4_8

SOME = Effect(5, "Words")


def with_prompts(*prompts, **settings):
    session = Session(system=prompts[0], **settings).turns(2)
    for session.system in prompts[1:]:
        session.turn()
    return session


def grown(**settings):
    return with_prompts("Be careful.", "Be careful.\n\nUse tabs.", **settings)


def ticked():
    return with_prompts("Be careful.\n\nTime: 09:00", "Be careful.\n\nTime: 09:01")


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


# Counts


def effect_of(session, name, finding=0):
    return next(each for each in rankings(session)[finding].fixes if each.fix.name == name)


def test_what_a_fix_saves_is_its_share_of_the_lost_thinking_and_cache():
    session = grown(cache_control={"type": "ephemeral"}, tools=[tool("read", "Reads. " * 4000)])
    (loss,) = finding_losses(diagnosed(session)).values()
    assert loss.estimated_thinking_usd and loss.estimated_cache_usd
    whole = loss.estimated_thinking_usd + loss.estimated_cache_usd
    assert effect_of(session, "freeze-system").saves_usd == pytest.approx(whole)
    assert effect_of(session, "strip-failing").saves_usd == 0


def test_a_fix_that_ends_only_some_occurrences_of_a_finding_does_not_end_it():
    session = ticked()
    assert effect_of(session, "freeze-system").effect.ending is Ending.ENDS
    session.system = "Be careful.\n\nTime: 09:02"
    session.turn()
    session.records[-1] |= {"format_version": 1, "platform": "bedrock_converse"}
    effect = effect_of(session, "freeze-system").effect
    assert (effect.ending, effect.cache_kept) == (Ending.STANDS, 0.5)


def test_blocks_that_a_client_strips_because_of_its_edit_are_that_edits_cost():
    session = Session().turns(3)
    session.system += "\n\nUse tabs."
    session.turn()
    session.strip_thinking(1).turn()
    assert effect_of(session, "freeze-system").effect.at_stake == 3


@pytest.mark.parametrize(
    ("behavior", "fix", "counts"),
    [
        (None, "drop-block", (1, 0)),
        ("drop_block", None, (1, 1)),
        (None, "strip-failing", (0, 0)),
        (None, None, (1, 1)),
    ],
)
def test_a_400_that_only_the_answer_explains_ends_by_stripping_or_dropping(behavior, fix, counts):
    diagnosis = rejected_with(Session(behavior=behavior).turns(3), f"messages.3.content.0: {BOUND}")
    score = applied(diagnosis, *filter(None, [fix])).score
    assert (score.failing_requests, score.refused_requests, score.lost) == (*counts, 1)


def test_a_drop_that_only_the_answer_shows_is_a_failure_but_no_400():
    lone = grown().records[-1:]
    score = applied(lone).score
    assert (score.failing_requests, score.refused_requests) == (1, 0)
    endings = {each.fix.name: each.effect.ending for each in rankings(lone)[0].helpful}
    assert endings == {"strip-failing": Ending.ENDS, "strip-all": Ending.ENDS}


def test_a_predicted_400_that_drop_block_ends_is_no_longer_counted_as_one():
    score = applied(grown(behavior="error"), "drop-block").score
    assert (score.failing_requests, score.refused_requests) == (1, 0)


def test_assumed_blocks_of_different_requests_are_counted_apart():
    session = Session(OPUS_4_8, behavior=None)
    for _ in range(3):
        session.turn(call("read_file"))
    session.system += "\n\nUse tabs."
    session.turn("Done.")
    diagnosis = diagnosed(session, model="claude-fable-5-1")
    scores = [applied(diagnosis, *fixes).score for fixes in ((), ("freeze-system",))]
    assert [(each.kept, each.lost) for each in scores] == [(0, 3), (3, 0)]


def test_a_request_that_a_fix_makes_start_afresh_restarts_the_cache():
    session = Session().turns(4).prompt()
    del session.messages[1:3]
    assert applied(session.turns(1), "summary-only").score.cache_restarts == 1
    assert (
        applied(Session().turns(1).fork(messages=[user("Two.")]).turns(1)).score.cache_restarts == 0
    )


# Auto


def test_auto_keeps_a_cure_that_loses_no_more_than_doing_nothing():
    session = grown()
    session.messages[0] = user("Another task altogether.")
    assert applied(session.turns(1), "auto").label == "freeze-system + strip-failing"


def test_auto_takes_back_other_spacing_beside_an_edit_that_it_can_only_strip_for():
    session = Session().turns(1).results('{\n  "a": 1\n}').turns(3)
    session.messages[2]["content"][0]["content"] = '{"a":1}'
    session.messages[6]["content"][0]["content"] = "Wrong: it is 0"
    assert applied(session.turns(1), "auto").score.lost == 1


def test_auto_does_not_put_back_thinking_that_a_later_retry_did_not_strip():
    session = chat(behavior="error")
    session.strip_thinking(1).turn(think("Hm."), "Done.")
    session.system += "\n\nUse tabs."
    session.turn()
    assert "freeze-system" in applied(session, "auto").label


# Stripping


def test_an_open_tool_round_is_warned_of_only_where_all_its_thinking_is_stripped():
    def warns(session, fix="strip-all"):
        return "still open" in " ".join(applied(session, fix).applied[-1].warnings)

    assert warns(Session().turns(2))
    assert not warns(chat(2))
    unthinking = chat(1)
    unthinking.turn(call("read_file"))
    assert not warns(unthinking.turns(1))
    assert not warns(grown(), "freeze-system")


def test_a_gap_at_the_very_first_block_is_stripped_from():
    session = Session().turns(2)
    block = session.messages[1]["content"][0]
    block["signature"] = block["signature"][:-8]
    assert applied(session.turns(1), "strip-from-gap").score.lost == 2


def test_stripping_a_reply_of_thinking_alone_also_strips_what_its_placeholder_breaks():
    session = Session().turns(1)
    session.turn(think("Only a thought."))
    block = session.turns(2).messages[3]["content"][0]
    block["cache_control"] = {"type": "ephemeral"}
    whatif = applied([*session.records, {"request": session.prompt().body()}], "strip-failing")
    assert (whatif.passes, whatif.score.kept) == (True, 1)


def test_a_block_that_only_a_later_edit_breaks_is_stripped_then():
    session = Session().turns(3)
    session.messages[4]["content"][0]["content"] = "Wrong: it is 0"
    session.turns(1).messages[2]["content"][0]["content"] = "Wrong: it is 1"
    whatif = applied(session.turns(1), "strip-failing")
    assert (whatif.passes, whatif.score.kept) == (True, 1)
