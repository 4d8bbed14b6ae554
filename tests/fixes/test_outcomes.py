"""What a fix is counted as saving, what `auto` picks, and how much is stripped."""

import pytest

from inspector.fixes.score import Ending
from inspector.insights.cost import finding_losses
from tests.findings.diagnosing import diagnosed
from tests.fixes.fixing import applied, chat, grown, rankings, rejected_with, ticked, why_not
from tests.synthetic import Session, call, say, think, tool, user
from tests.synthetic.api import BOUND, OPUS_4_8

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


def test_a_cure_for_a_message_counts_though_it_leaves_a_new_cause_in_the_prompt():
    session = Session().turns(3)
    session.messages[2]["content"][0]["content"] = "[trimmed]"
    session.system += "\n\nUse tabs."
    session.tools.append(tool("deploy"))
    trimmed = next(r for r in rankings(session.turns(1)) if r.finding.path.startswith("messages"))
    (editing,) = (each for each in trimmed.fixes if each.fix.name == "context-editing")
    assert editing.effect.ending is Ending.ENDS


def test_a_finding_that_breaks_nothing_ends_only_when_it_is_gone():
    session = Session()
    session.turn(say("Hello."))
    session.system += "\n\nUse tabs."
    diagnosis = diagnosed(session.turns(1))
    start, frozen = applied(diagnosis).base, applied(diagnosis, "freeze-system").whole
    (finding,) = start.findings
    endings = [each.scorer.effect_on(finding, start.scorer).ending for each in (start, frozen)]
    assert endings == [Ending.STANDS, Ending.ENDS]


def test_a_fix_that_leaves_a_rejected_block_in_place_does_not_end_its_finding():
    diagnosis = rejected_with(Session(behavior=None).turns(3), f"messages.3.content.0: {BOUND}")
    start, dropping = applied(diagnosis).base, applied(diagnosis, "drop-block").whole
    effect = dropping.scorer.effect_on(start.findings[0], start.scorer)
    assert (effect.ending, effect.at_stake, effect.saves) == (Ending.ENDS_THE_400, 1, 0)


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


def test_auto_never_mixes_the_two_kinds_of_compaction_but_takes_either():
    def label(platform):
        session = Session(platform=platform).turns(3)
        session.system += "\n\nUse tabs."
        for _ in range(3):
            del session.prompt().messages[1:3]
            session.turn()
        return applied(session, "auto").label

    assert "compact-at-threshold" not in label("claude")
    assert "compact-at-threshold" in label("bedrock")


def test_the_strip_after_a_400_is_undone_only_if_it_was_a_retry_that_stripped():
    def puts_back(session):
        return "replay-verbatim" in applied(session, "auto").label

    session = chat(behavior="error")
    session.strip_thinking(1).turn(think("Hm."), "Done.")
    session.system += "\n\nUse tabs."
    session.turn()
    assert not puts_back(session)
    assert puts_back(session.strip_thinking().turns(1))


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


def test_drop_block_is_not_set_where_the_platform_may_not_take_it():
    assert "may not have" in why_not(grown(behavior=None, platform="foundry"), "drop-block")
