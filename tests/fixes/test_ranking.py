"""What `fix` says of each fix, and how little it judges again to say it."""

import pytest

from inspector.findings.conclusion import Status
from inspector.fixes.fold import Fold
from inspector.fixes.ranking import Ranker
from inspector.fixes.score import Ending
from inspector.render.fix_lists import ranking_notes
from inspector.render.fixes import guard_command, score_words, standing_line
from inspector.render.lines import plain_text
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, cured, names, on, rankings, records_of, warnings_of, why_not
from tests.synthetic import Session, say, think, tool, user
from tests.synthetic.api import OPUS_4_8, OPUS_5_6


def edited(session):
    session.system += "\nBe brief."
    return session.turns(1)


@pytest.fixture
def judged(monkeypatch):
    """The number of requests in each session that a what-if judges."""
    sizes, diagnosis = [], Fold.diagnosis

    def counting(fold, capture):
        sizes.append(len(fold.exchanges))
        return diagnosis(fold, capture)

    monkeypatch.setattr(Fold, "diagnosis", counting)
    return sizes


def test_what_another_finding_costs_is_kept_apart():
    session = edited(Session().turns(2)).turns(1)
    session.messages[-2]["content"][0]["content"] = "Wrong: it is 0"
    best = rankings(session.turns(1))[0].fixes[0]
    effect = best.effect
    assert (best.fix.name, effect.saves, effect.loses) == ("freeze-system", 2, 0)
    assert effect.lost_elsewhere == 1
    assert best.saves_usd > 0
    assert score_words(best).startswith("Ends the failure, keeps both blocks. That saves ≈$")


def test_each_of_two_faults_in_one_request_counts_the_blocks_that_it_costs():
    session = Session().turns(3)
    session.messages[0]["content"][0]["text"] += " Today."
    first, second = rankings(edited(session))
    for ranking in (first, second):
        said = {each.fix.name: score_words(each) for each in ranking.helpful}
        assert said[ranking.answers[0].fix.name].startswith(
            "Ends the failure, but 3 blocks still fail for another cause."
        )
        assert said["strip-failing"].startswith("Ends the failure, loses 3 blocks.")


def test_drop_block_is_listed_last_and_only_where_there_is_a_400_to_end():
    (refused,) = rankings(edited(Session(behavior="error").turns(2)))
    assert (names(refused.helpful)[-1], refused.helpful[-1].effect.ending) == (
        "drop-block",
        Ending.ENDS_THE_400,
    )
    (let_through,) = rankings(edited(Session(behavior=None, account="old").turns(2)))
    assert "drop-block" not in names(let_through.helpful)


def test_one_body_and_its_400_loses_its_blocks_and_still_gets_the_cure_named():
    session = Session(behavior="error").turns(3)
    session.tools.append(tool("deploy"))
    (ranking,) = rankings(session.turns(1).records[-1:])
    assert {each.effect.loses for each in ranking.helpful} == {3}
    assert names(ranking.answers) == ["keep-as-sent", "freeze-tools"]
    assert not any(each.is_tried for each in ranking.answers)
    assert "only strip-failing" in next(ranking_notes(ranking))
    assert not applied(session.records[-1:], "drop-block").passes
    assert applied(session.records[-1:], "auto").passes


def test_green_is_only_for_a_session_that_loses_nothing_and_was_judged():
    session = edited(Session().turns(2))
    lines = [standing_line(applied(session, name)) for name in ("freeze-system", "strip-all")]
    assert [line[0].role for line in lines] == ["good", "warning"]
    assert "2 are lost" in plain_text(lines[1])
    assert "2 are unknown" in plain_text(standing_line(applied(session.bodies[-1:])))


def test_an_older_model_is_not_said_to_have_drop_block_set():
    session = edited(Session(OPUS_4_8, behavior=None).turns(2))
    assert "does not check the prefix" in why_not(session, "drop-block")


def test_an_assumed_block_is_saved_by_a_cure_and_never_stripped():
    session = Session(OPUS_4_8, behavior=None)
    session.turn(say("One."))
    session.system += "\nBe brief."
    session.turn(say("Two."))
    diagnosis = diagnosed(session, model=OPUS_5_6)
    assert applied(diagnosis, "auto").label == "freeze-system"
    assert "Assumed" in why_not(diagnosis, "strip-failing")


def test_an_agent_that_takes_over_never_runs_under_the_last_ones_prompt():
    session = Session(system="You are the lead. Delegate work.")
    session.turn(think(), say("Which order?"))
    session.system += "\nBe brief."
    session.turn(think(), say("Handing over."))
    session.system, session.tools = "Refund customers, and never ask twice.", [tool("refund")]
    *_, lead, second = cured(session.turns(1), "auto")
    assert lead["system"] == "You are the lead. Delegate work."
    assert (second["system"], second["tools"]) == (session.system, session.tools)
    assert "the lead" not in str(second)


def test_only_the_conversations_that_change_are_judged_again(judged):
    session = Session().turns(1)
    for number in range(20):
        other = session.fork(messages=[user(f"Task {number}.")]).turns(2)
        if number % 4 == 0:
            edited(other)
    whatif = applied(session, "auto")
    assert (whatif.passes, whatif.score.lost, judged) == (True, 0, [3] * 5)
    assert len(whatif.applied[0].changed) == 5
    assert len(set(Ranker(applied(session)).examples().values())) == 1


@pytest.mark.slow
def test_a_long_window_is_tried_on_its_opening_and_never_grows(judged):
    session = Session().turns(3)
    for _ in range(270):
        del session.prompt().messages[1:3]
        session.turn()
    (ranking,) = rankings(session)
    assert (ranking.tried_on, ranking.conversation_length) == (256, 273)
    whatif = applied(session, "compact-at-threshold")
    assert max(len(each.request.messages) for each in whatif.diagnosis.verdicts) < 20


def test_a_late_edit_under_a_window_is_tried_on_the_requests_around_it(judged, monkeypatch):
    session = Session().turns(3)
    for number in range(50):
        del session.prompt().messages[1:3]
        session.system += "\n\nBe brief." if number == 35 else ""
        session.turn()
    _, on_all = rankings(session)
    monkeypatch.setattr("inspector.fixes.parts._SHORTEST_SKIPPED", 8)
    monkeypatch.setattr("inspector.fixes.ranking._SHORTEST_TRIAL", 16)
    monkeypatch.setattr("inspector.fixes.ranking._REQUESTS_AFTER", 4)
    judged.clear()
    _, late = rankings(session)
    assert (on_all.tried_on, late.tried_on, max(judged) < 30) == (53, 16, True)
    assert [(f.fix.argument, f.best_if, f.effect.ending, f.effect.saves) for f in late.fixes] == [
        (f.fix.argument, f.best_if, f.effect.ending, f.effect.saves) for f in on_all.fixes
    ]


def only_answers(session):
    (ranking,) = rankings(session)
    return {each.best_if: each.fix.name for each in ranking.answers}


def test_a_users_image_gets_no_context_editing():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    session = Session().user(image, "Look at this.").turns(2)
    session.messages[0] = user("Look at this.")
    (ranking,) = rankings(session.turns(1))
    assert "context-editing" not in names(ranking.helpful)
    assert names(ranking.answers)[0] == "keep-as-sent"


def test_a_client_that_changed_nothing_gets_no_fix():
    session = Session(behavior="error").turns(3)
    rejection = edited(session.fork()).records.pop()
    last = rejection | {"request": session.prompt().body()}
    (ranking,) = rankings([*session.records, last])
    assert ranking.fixes == []


def test_a_cut_turn_that_says_what_a_later_one_says_is_no_repetition():
    session = Session()
    for _ in range(4):
        session.user("Go on.").send(think(), say(f"Part {len(session.records)}."))
    del session.messages[1:5]
    session.user("Stop.").send()
    assert only_answers(session) == {"accidental": "keep-as-sent", "intended": "strip-after-cut"}


def test_a_trim_of_lines_that_repeat_is_no_repetition():
    session = Session().turns(1).results("ok: the next test has passed\n" * 30).turns(2)
    session.messages[2]["content"][0]["content"] = "ok: the next test has passed\n" * 2 + "[cut]"
    answers = only_answers(session.turns(1))
    assert answers == {"accidental": "keep-as-sent", "intended": "context-editing"}


def test_a_result_that_may_be_a_correction_gets_the_fixes_for_both_and_auto_delivers_it():
    session = Session().turns(3)
    session.messages[2]["content"][0]["content"] = "[order cancelled]"
    (ranking,) = rankings(session.turns(1))
    assert {"context-editing", "trim-first"} <= set(names(ranking.others))
    assert names(ranking.answers) == ["keep-as-sent", "strip-failing"]
    assert applied(session, "auto").label == "strip-failing"


def test_a_clock_in_system_has_one_answer_which_the_guard_gives_by_itself():
    session = Session(system="Be careful.\n\nTime: 09:00").turns(2)
    session.system = "Be careful.\n\nTime: 09:01"
    ((answer,),) = (each.answers for each in rankings(session.turns(1)))
    assert (answer.fix.name, answer.best_if) == ("freeze-system", "either")
    assert guard_command(answer) == "thinking-inspector guard -- YOUR_COMMAND"


def test_the_answer_for_an_accident_leaves_the_edits_of_another_cause_alone():
    session = Session(system="Be careful. The word is swordfish.").turns(2)
    session.tools.append(tool("deploy"))
    session.turns(1).system = "Be careful."
    accident = rankings(session.turns(1))[0].answers[0]
    assert accident.fix.argument == "keep-as-sent:tool_set_changed"
    last = records_of(applied(session, accident.fix.argument))[-1]["request"]
    assert (last["system"], len(last["tools"])) == ("Be careful.", 2)


def test_a_long_healthy_opening_is_not_judged_again_and_the_counts_are_the_same(
    judged, monkeypatch
):
    monkeypatch.setattr("inspector.fixes.parts._SHORTEST_SKIPPED", 10)
    session = edited(Session().turns(30)).turns(1)
    (ranking,) = rankings(session)
    assert max(judged) < 20
    for each in ranking.helpful:
        whole = applied(session, each.fix).score
        assert (each.score.kept, each.score.lost, each.score.unknown) == (whole.kept, whole.lost, 0)
    assert [each.effect.saves for each in ranking.answers] == [30, 30]


@pytest.mark.parametrize(
    ("change", "restarts"),
    [({"tool_choice": {"type": "auto"}}, 0), ({"output_config": {"effort": "low"}}, 1)],
)
def test_a_cache_restart_is_counted_where_check_finds_one(change, restarts):
    session = Session().turns(2)
    session.turn(**change)
    start = applied(session)
    assert start.score.cache_restarts == len(start.diagnosis.findings) == restarts


def test_a_block_that_is_dropped_restarts_the_cache():
    session = Session().turns(3)
    session.turn(model=OPUS_4_8)
    assert applied(session).score.cache_restarts == 1
    assert applied(Session().turns(3).strip_thinking(1).turns(1)).score.cache_restarts == 1


def test_a_large_edit_that_recurs_is_tried_a_few_times():
    session = Session()
    for number in range(7):
        session.tools = [tool("read_file"), *(tool(f"t{number}_{n}") for n in range(500))]
        session.turn()
    (ranking,) = rankings(session)
    assert (ranking.tried_on, ranking.conversation_length) == (5, 7)
    assert "only 5 of" in " ".join(ranking_notes(ranking))


def test_a_clock_has_two_answers_where_the_same_fix_would_bring_other_text_back():
    session = Session(system="Be careful. The word is swordfish.\n\nTime: 09:00").turns(2)
    session.system = session.system.replace("09:00", "09:01")
    session.turns(3).system = "Be careful.\n\nTime: 09:01"
    clock, _ = rankings(session.turns(1))
    assert [each.best_if for each in clock.answers] == ["accidental", "intended"]


def test_a_fix_that_repeats_a_users_message_is_no_answer_for_an_accident():
    session = Session().turns(1)
    for _ in range(2):
        session.prompt().user("Now answer in JSON.").send()
        del session.messages[-2]
    (ranking,) = rankings(session)
    kept = next(each for each in ranking.fixes if each.fix.name == "keep-reminders")
    assert kept.effects.repeated.size == len("Now answer in JSON.")
    assert names(ranking.answers) == ["keep-as-sent"]


def test_a_message_that_the_user_only_says_again_stays_at_the_end():
    session = Session()
    session.turn(think(), say("Hello."))
    session.user("Go on.").send(think(), say("Part one."))
    del session.messages[2]
    session.user("Go on.").send()
    assert cured(session, "keep-as-sent")[-1]["messages"][-1] == user("Go on.")


def test_which_fixes_get_a_guard_command():
    session = Session(behavior="error").turns(2)
    session.tools.append(tool("deploy"))
    session.turns(1)
    (whole,), (lone,) = rankings(session), rankings(session.records[-1:])
    assert {each.fix.name: each.in_the_guard for each in whole.helpful} == {
        "freeze-tools": "by default",
        "declare-tools": None,
        "inline-tools": "on request",
        "keep-as-sent": "on request",
        "strip-failing": "by default",
        "strip-all": "on request",
        "drop-block": None,
    }
    assert [each.in_the_guard for each in lone.answers] == ["on request"] * 2


def test_half_a_cure_does_not_end_the_failure():
    """Without inline tools a changed definition stays a change, now under another name."""
    session = Session().turns(2)
    session.system += "\nBe brief."
    session.tools[0]["description"] = "Shows a document."
    (ranking,) = rankings(on("bedrock", session.turns(1)))
    half = next(each for each in ranking.fixes if each.fix.name == "freeze-prompt")
    assert (half.is_tried, half.helps) == (True, False)


def test_a_what_if_with_one_block_that_cannot_be_judged_is_not_clean():
    assert applied(Session().turns(2).bodies[-1:]).status is Status.FAILS
    assert applied(Session().turns(1).bodies).status is Status.CLEAN


def test_drop_block_needs_thinking_on_only_where_blocks_are_sent():
    session = Session("claude-sonnet-5-5", behavior=None).prompt()
    off = {"thinking": {"type": "between_tools"}}
    assert "already sets" in why_not([session.body(**off)], "drop-block")
    session.turns(1).turn(**off)
    assert "while thinking is between_tools" in warnings_of(session, "drop-block")
