"""Reading the API's own answer, and setting it beside the prediction."""

import pytest

from inspector.engine.verdict import Fate
from inspector.protocol.answer import read_error
from tests.engine.judging import fates, judge, outcomes, unanswered
from tests.synthetic import Session, system_message, user
from tests.synthetic.api import BOUND, INVALID, NEEDS_BETA, PREFIX

AT = "messages.3.content.0"
UNSEEN = Fate.UNSEEN_ORIGIN


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (BOUND, "binding"),
        (BOUND.replace("prefix_mismatch", "mismatch"), "binding"),
        (BOUND.partition(", or set")[0] + ".", "binding"),
        (BOUND.replace("`", "").replace("to a", "to\n  a"), "binding"),
        ("The block was not created in this conversation.", "binding"),
        (INVALID, "signature"),
        ("Invalid `data` in `redacted_thinking` block", "signature"),
        ("`thinking` blocks in the latest assistant message cannot be modified.", "modified"),
        ("thinking.adaptive.block_binding: Extra inputs are not permitted", "setting"),
        ("prompt is too long", "other"),
    ],
)
def test_kinds_of_error(text, kind):
    error = read_error(f"{AT}: {text}")
    assert (error.kind, error.path, error.lacks_beta) == (kind, AT, False)


@pytest.mark.parametrize(
    ("sentence", "blames", "changed_at"),
    [
        ("", (), ""),
        ("The `system` prompt differs from the one this block was created with.", ("system",), ""),
        ("The `tools` list differs from the one this block was created with.", ("tools",), ""),
        (
            "The `system` prompt, the `tools` list and the earlier `messages` all differ from "
            "when this block was created.",
            ("system", "tools", "messages"),
            "",
        ),
        (
            "Content before this block differs from when it was created, first at "
            "`messages.0.content.4`.",
            ("messages",),
            "messages.0.content.4",
        ),
        (
            "Content that preceded this block when it was created is missing from this request, "
            "starting at `messages.2`.",
            ("missing",),
            "messages.2",
        ),
        (
            "A message older than `messages.0.content.0` differs from when this block was created.",
            ("messages",),
            "messages.0.content.0",
        ),
        (
            "The `thinking` block that preceded this one when it was created is missing from this "
            "request.",
            ("predecessor_missing",),
            "",
        ),
        (
            "This block was created as the first `thinking` block after its prompt, but another "
            "one now precedes it",
            ("predecessor_restored",),
            "",
        ),
    ],
)
def test_the_last_sentence_says_what_changed(sentence, blames, changed_at):
    error = read_error(f"{AT}: {BOUND} {NEEDS_BETA} {sentence}")
    assert (error.path, error.blames, error.changed_at) == (AT, blames, changed_at)
    assert error.lacks_beta


def trimmed(session=None, **settings):
    """Three turns, of which the last two fail in the last request."""
    session = (session or Session(**settings)).turns(3)
    next(m for m in session.messages if "tool_use_id" in m["content"][0])["content"][0].update(
        content="[trimmed]"
    )
    return session.turns(1)


def answered(records, status, message):
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return [*records[:-1], records[-1] | {"status": status, "response": error}]


def test_the_diagnostic_header_is_read():
    records = trimmed().records
    header = "kind=blocks_modified; pattern=tool_results_rewritten"
    records[-1]["response_headers"]["anthropic-thinking-prefix-mismatch"] = header
    del records[-1]["response"]["input_transformations"]
    verdict = judge(records)[-1]
    assert verdict.recorded.diagnostic["pattern"] == "tool_results_rewritten"
    assert verdict.agrees


@pytest.mark.parametrize("status", [401, 429, 500, 529])
def test_other_failures_are_no_verdict(status):
    verdict = judge(answered(trimmed().records, status, "Try again."))[-1]
    assert (verdict.outcome, verdict.recorded, verdict.agrees) == ("dropped", None, None)


@pytest.mark.parametrize(
    ("status", "message", "agrees"),
    [
        (400, f"{AT}: {BOUND}", True),
        (500, f"upstream said: {AT}: {BOUND}", True),
        (400, f"messages.1.content.0: {BOUND}", True),
        (400, f"{AT}: {INVALID}", False),
        (400, "prompt is too long", None),
    ],
)
def test_a_predicted_400_beside_the_recorded_one(status, message, agrees):
    records = answered(trimmed(behavior="error").records, status, message)
    assert judge(records)[-1].agrees is agrees


@pytest.mark.parametrize("folded", [user("And also."), system_message("Be brief.")])
def test_the_errors_position_is_counted_after_folding(folded):
    session = Session(behavior="error").prompt()
    session.messages.append(folded)
    verdict = judge(trimmed(session))[-1]
    assert verdict.recorded.error.path == AT
    assert verdict.slots[1].path == "messages.4.content.0"
    assert verdict.agrees


def test_a_prediction_never_copies_the_answer():
    records = answered(Session(behavior="error").turns(3).records, 400, f"{AT}: {BOUND}")
    verdict = judge(records)[-1]
    assert (verdict.outcome, verdict.agrees, verdict.fails) == ("clean", False, True)


@pytest.mark.parametrize(
    ("change", "agrees"),
    [
        (lambda report: report, True),
        (lambda report: report[:1], False),
        (lambda report: [], False),
        (lambda report: None, None),
        (lambda report: [*report, {"type": "novel", "path": AT, "reason": PREFIX}], True),
        (lambda report: [*report, report[0] | {"reason": "novel"}], True),
        (lambda report: [*report, report[0] | {"path": "messages.1.content.0"}], False),
    ],
)
def test_predicted_drops_beside_the_report(change, agrees):
    records = trimmed().records
    response = records[-1]["response"]
    response["input_transformations"] = change(response["input_transformations"])
    assert judge(records)[-1].agrees is agrees


def test_blocks_let_through_are_reported_singly():
    session = Session(behavior=None, account="old").turns(4).strip_thinking(3).turns(1)
    del session.records[-1]["response"]["input_transformations"][1:]
    verdict = judge(session)[-1]
    assert (verdict.outcome, verdict.failing_count, verdict.agrees) == ("allowed", 2, True)


# Captures that begin in the middle of a conversation


def test_blocks_from_before_the_capture_are_unknown():
    bodies = Session().turns(4).bodies[2:]
    assert outcomes(bodies) == ["unknown", "unknown"]
    assert fates(bodies) == [UNSEEN, UNSEEN, Fate.KEPT]


def test_an_edit_still_fails_a_block_from_before_the_capture():
    assert fates(trimmed().bodies[2:]) == [UNSEEN, Fate.MESSAGES_CHANGED, Fate.MESSAGES_CHANGED]


def test_an_empty_report_proves_them_valid():
    session = Session().turns(3)
    assert fates(unanswered(session)[2:]) == [Fate.KEPT] * 3


def test_a_200_without_a_report_proves_nothing_where_blocks_may_be_let_through():
    assert fates(Session(behavior=None, betas=[]).turns(3).records[2:]) == [UNSEEN] * 2


def test_one_body_with_its_400_vouches_for_the_blocks_ahead_of_the_named_one():
    (verdict,) = judge(trimmed(behavior="error").records[-1:])
    assert list(verdict.fates) == [Fate.KEPT, Fate.REFUSED_BEFORE, Fate.REFUSED_BEFORE]
    assert (verdict.outcome, verdict.agrees, verdict.fails) == ("unknown", None, True)


def test_a_folded_position_vouches_for_nothing():
    session = trimmed(Session(behavior="error").user("One.").user("Two."))
    assert Fate.KEPT not in fates(session.records[-1:])


@pytest.mark.parametrize("reader", ["claude-fable-5-1", "claude-sonnet-5-5"])
def test_a_token_count_does_not_show_that_a_block_is_read(reader):
    """It has no report, and a block that the model cannot read is dropped without a 400."""
    session = Session(behavior="error").turns(1)
    session.model = reader
    session.turn(endpoint="count_tokens")
    session.turn()
    counted, sent = judge(session.records[1:])
    assert list(counted.fates) == [Fate.UNSEEN_PRODUCER]
    assert sent.outcome == ("clean" if session.expected[-1]["outcome"] == "clean" else "unknown")
