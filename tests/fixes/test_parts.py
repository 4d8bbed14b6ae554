"""Which requests a fix is tried on, and that leaving the others out changes no count."""

import pytest

from inspector.findings.conclusion import Status
from inspector.fixes import fold, parts, ranking
from inspector.fixes.library import FIXES
from inspector.fixes.parts import NotApplicableError, Part
from inspector.fixes.ranking import Ranker
from tests.findings.diagnosing import diagnosed
from tests.first_pass.comparing import with_first_pass
from tests.first_pass.gateway import write_lines
from tests.fixes.fixing import applied, chat, rankings, records_of, rejected_with
from tests.synthetic import Session, call, say, think, tool, user
from tests.synthetic.api import BOUND, FABLE_5_2


@pytest.fixture
def short_trials(monkeypatch):
    """Makes sessions of a few dozen requests count as long."""
    monkeypatch.setattr(parts, "_SHORTEST_SKIPPED", 4)
    monkeypatch.setattr(ranking, "_SHORTEST_TRIAL", 8)
    monkeypatch.setattr(ranking, "_REQUESTS_AFTER", 2)


def whole(session):
    return Part.of(diagnosed(session))


def numbers(part):
    return [each.number for each in part.captured]


def extent(part):
    return numbers(part)[0], numbers(part)[-1]


def edited(session, line="Be brief."):
    session.system += f"\n\n{line}"
    return session.turns(1)


# Conversations


def test_only_troubled_conversations_are_parts_each_with_its_own_findings():
    first = Session().turns(2)
    first.fork(messages=[user("Healthy.")]).turns(2)
    second = first.fork(messages=[user("Second.")]).turns(2)
    edited(first)
    second.tools.append(tool("deploy"))
    troubled = whole(second.turns(1)).troubled
    assert [numbers(each) for each in troubled] == [[1, 2, 7], [5, 6, 8]]
    assert [[f.request for f in each.findings] for each in troubled] == [[7], [8]]


def test_conversations_that_share_a_block_are_one_part():
    records = [each | {"conversation_id": "a"} for each in Session().turns(2).records]
    session = edited(Session().turns(2))
    records.append(session.records[-1] | {"conversation_id": "b"})
    start = whole(records)
    assert [numbers(each) for each in start.troubled] == [[1, 2, 3]]
    assert applied(start.diagnosis, "freeze-system").passes


def test_a_part_of_a_rewritten_session_keeps_a_failure_that_only_an_answer_showed():
    session = Session(behavior=None).turns(2)
    session.fork(messages=[user("Healthy.")]).turns(2)
    diagnosis = rejected_with(session.turns(1), "messages.1: `tool_use` ids must be unique")
    rewritten = applied(diagnosis, "drop-block")
    assert [numbers(each) for each in rewritten.base.troubled] == [[1, 2, 5]]
    assert (rewritten.passes, rewritten.status) == (False, Status.FAILS)


def test_only_a_part_that_is_the_whole_capture_has_its_notes():
    session = edited(Session().turns(2))
    other_traffic = {"url": "https://api.openai.com/v1/embeddings", "request": {"messages": []}}
    records = [*session.records, other_traffic]
    (alone,) = whole(records).troubled
    assert alone.then(FIXES["freeze-system"]).diagnosis.capture.notes

    session.fork(messages=[user("Healthy.")]).turns(1)
    (among_others,) = whole([*session.records, other_traffic]).troubled
    assert not among_others.then(FIXES["freeze-system"]).diagnosis.capture.notes


def test_a_rewrite_is_judged_under_the_account_that_the_answers_showed():
    session = edited(Session(behavior=None, account="old").turns(2))
    session.messages[0] = user("Another task.")
    whatif = applied(session.turns(1), "freeze-system")
    assert whatif.diagnosis.verdicts[-1].outcome == "allowed"


def test_skipped_conversations_count_as_kept(tmp_path):
    first = Session()
    users = [first.fork().user(f"Task {number}.").turns(3) for number in range(12)]
    edited(users[-1])
    quick = with_first_pass(write_lines(first.records, tmp_path / "log.jsonl"))
    assert quick.skipped.requests
    for fixes in ((), ("freeze-system",), ("strip-all",), ("strip-all", "auto")):
        assert applied(quick, *fixes).score == applied(first, *fixes).score


def test_what_remains_is_listed_in_the_order_of_the_capture():
    first = Session().turns(2)
    second = first.fork(messages=[user("Second.")]).turns(2)
    edited(second)
    edited(first)
    assert [number for number, _ in applied(first).remaining()] == [5, 6]


def test_a_refusal_without_its_request_keeps_any_what_if_from_passing():
    refusal = {"type": "error", "error": {"message": f"messages.1.content.0: {BOUND}"}}
    unreadable = {"request": {"model": "claude-fable-5-1", "messages": [1]}, "status": 400}
    diagnosis = diagnosed([*chat().records, unreadable | {"response": refusal}])
    assert diagnosis.capture.refusals
    assert (applied(diagnosis).passes, applied(diagnosis).status) == (False, Status.FAILS)


def test_the_caveat_on_answers_comes_only_with_a_fix_and_a_failure_that_only_they_show():
    only_recorded = rejected_with(Session().turns(5), f"messages.7.content.0: {BOUND}")
    assert applied(only_recorded).caveats() == []
    assert len(applied(only_recorded, "strip-failing").caveats()) == 1
    assert applied(edited(Session().turns(2)), "strip-failing").caveats() == []


def test_a_what_if_that_is_judged_whole_has_the_same_requests_in_one_part():
    session = edited(Session().turns(2))
    session.fork(messages=[user("Healthy.")]).turns(2)
    whatif = applied(session, "freeze-system")
    assert records_of(whatif.judged_whole()) == records_of(whatif)
    assert whatif.judged_whole().base is whatif.whole


def test_a_fix_that_does_not_apply_gives_its_own_reason_or_the_obstacles_once():
    fix = FIXES["freeze-system"]
    assert str(NotApplicableError(fix)) == fix.nothing_to_do
    assert str(NotApplicableError(fix, ["One.", "Two.", "One."])) == "One. Two."


# Stretches of a long conversation


def test_an_opening_has_the_findings_of_its_own_requests():
    start = whole(edited(edited(Session().turns(2)).turns(1), "Be kind.").user("Stop.").turns(1))
    found = [[each.request for each in start.opening(count).findings] for count in (2, 3, 5, 6)]
    assert (found[0], found[1], found[-1]) == ([], [3], [each.request for each in start.findings])
    assert start.opening(6) is start


@pytest.mark.usefixtures("short_trials")
class TestWithoutOpening:
    def test_it_starts_at_that_request_and_drops_the_findings_up_to_it(self):
        start = whole(edited(Session().turns(6)).turns(2))
        assert start.without_opening(3) is start
        kept = [start.without_opening(count) for count in (4, 5, 6)]
        assert [(extent(each), len(each.findings)) for each in kept] == [
            ((5, 9), 1),
            ((6, 9), 1),
            ((7, 9), 0),
        ]

    def test_not_once_a_fix_is_applied(self):
        fixed = whole(edited(Session().turns(6))).then(FIXES["freeze-system"])
        assert fixed.without_opening(4) is fixed

    @pytest.mark.parametrize("fork_at", [5, 7])
    def test_not_where_a_later_request_forks_from_the_opening(self, fork_at):
        session = Session().turns(fork_at)
        session.fork(messages=session.messages[:4]).turns(1)
        start = whole(session.turns(1))
        assert start.without_opening(4) is start

    def test_not_where_the_opening_had_another_model(self):
        session = Session().turns(2)
        session.model = FABLE_5_2
        start = whole(session.turns(5))
        assert start.without_opening(4) is start

    def test_not_at_a_request_without_its_reply(self):
        start = whole(Session().turns(7).bodies)
        assert start.without_opening(4) is start

    def test_not_at_a_request_that_starts_from_a_summary(self):
        session = Session().turns(3)
        session.turn({"type": "compaction", "content": "So far."}, think(), call("read_file"))
        start = whole(session.turns(3))
        assert start.without_opening(4) is start

    def test_not_at_a_request_that_continues_a_thread(self):
        session = Session()
        previous = session.turn(thread={"type": "create"})
        for _ in range(6):
            thread = {"type": "continue", "previous_message_id": previous["response"]["id"]}
            newest = session.prompt().messages[-1:]
            previous = session.send(thread=thread, messages=newest, system=None, tools=None)
        start = whole(session)
        assert start.without_opening(4) is start

    def test_a_healthy_opening_ends_eight_requests_ahead_of_the_first_break(self):
        session = edited(Session().turns(14)).turns(3)
        session.tools.append(tool("deploy"))
        assert extent(whole(session.turns(1)).without_healthy_opening()) == (7, 19)

    def test_an_opening_in_which_thinking_was_left_out_is_not_healthy(self):
        session = edited(Session().turns(3).strip_thinking(1).turns(12))
        assert extent(whole(session).without_healthy_opening()) == (1, 16)


@pytest.mark.usefixtures("short_trials")
@pytest.mark.parametrize(
    ("edited_at", "tried_on"), [(3, 8), (7, 8), (8, 16), (15, 16), (16, 32), (32, 40)]
)
def test_a_trial_doubles_until_it_reaches_past_the_finding(edited_at, tried_on):
    session = edited(Session().turns(edited_at - 1)).turns(40 - edited_at)
    ranker = Ranker(applied(session))
    (finding,) = ranker.examples()
    assert ranker.ranked(finding, tried=[]).tried_on == tried_on


@pytest.mark.parametrize(("most_blocks", "tried_on"), [(2, 5), (12, 7), (18, 10), (20, 10)])
def test_an_edit_that_recurs_is_tried_as_often_as_its_size_allows(
    most_blocks, tried_on, monkeypatch
):
    monkeypatch.setattr(ranking, "_MOST_EDITED_BLOCKS", most_blocks)
    session = Session()
    for number in range(10):
        session.tools = [tool("read_file"), tool(f"tool_{number}")]
        session.turn()
    assert rankings(session)[0].tried_on == tried_on


@pytest.mark.parametrize(("conversations", "examples"), [(3, [3, 6, 9]), (4, [3] * 4)])
def test_the_first_of_many_like_findings_stands_for_them_all(conversations, examples):
    first = Session()
    for number in range(conversations):
        edited(first.fork().user(f"Task {number}.").turns(2))
    assert [each.request for each in Ranker(applied(first)).examples().values()] == examples


# Measuring the effects of a long conversation


@pytest.mark.parametrize(
    ("removed_in", "is_seen"),
    [(2, True), (3, True), (6, False), (9, False), (10, True), (11, True)],
)
def test_past_a_limit_only_the_first_and_last_edits_are_measured(removed_in, is_seen, monkeypatch):
    # Requests 2 to 11 have 140 messages and tools in all, so two fit at each end.
    monkeypatch.setattr(fold, "_MOST_MEASURED", 60)
    session = Session(system="Be careful.\nOne.\nTwo.").turns(1)
    for number in range(2, 12):
        lines = "One." if number == removed_in else f"One.\nTwo.\nRule {number}."
        session.system = f"Be careful.\n{lines}"
        session.turn()
    effects = applied(session, "keep-as-sent").applied[-1].effects
    assert bool(effects.brought_back.size) is is_seen


@pytest.mark.parametrize("part", ["system", "tools", "message", "reply"])
def test_an_effect_counts_though_a_later_request_takes_the_edit_back(part):
    session = chat()
    asked = session.fork()
    if part == "system":
        session.system += "\n\nUse tabs."
    elif part == "tools":
        session.tools.append(tool("deploy"))
    elif part == "message":
        session.messages[2] = user("Use tabs.")
    else:
        session.messages[5]["content"][1]["text"] = "Use tabs."
    session.turn(think("Hm."), "Done.")
    session.system, session.tools = asked.system, asked.tools
    session.messages[:6] = asked.messages
    assert applied(session.turns(2), "keep-as-sent").applied[-1].effects.lost.size


def test_an_effect_that_grows_with_the_history_is_measured_at_the_last_request():
    session = edited(Session().turns(2)).turns(3)
    assert applied(session, "strip-all").applied[-1].changed == (2, 3, 4, 5, 6)
    assert applied(session, "keep-as-sent").applied[-1].changed == (3, 4, 5, 6)


def test_a_fixs_caution_comes_first_among_its_warnings():
    session = edited(Session().turns(2))
    assert applied(session, "freeze-system").applied[-1].warnings == ()
    warnings = applied(session, "append-to-user-message").applied[-1].warnings
    assert warnings == (FIXES["append-to-user-message"].caution,)


def test_a_recorded_answer_stands_only_until_a_request_or_its_past_is_rewritten():
    session = Session().turns(2).prompt()
    session.messages[4]["content"].append(say("Use tabs."))
    session.send()
    session.messages[4]["content"].pop()
    session.recording.api.organization = "org_1"
    records = records_of(applied(session.turns(2), "keep-as-sent"))
    assert [each.get("status") for each in records] == [200, 200, 200, None, None]
    assert records[-1]["response_headers"] == {"anthropic-organization-id": "org_1"}
    assert "usage" not in records[-1]["response"]


@pytest.mark.usefixtures("short_trials")
def test_the_blocks_of_an_opening_that_is_left_out_still_count_as_proved():
    session = edited(Session(behavior=None, betas=[]).turns(20))
    stretch = whole(session).without_healthy_opening()
    score = stretch.then(FIXES["freeze-system"]).score
    assert (extent(stretch), score.kept, score.unknown) == ((13, 21), 20, 0)
