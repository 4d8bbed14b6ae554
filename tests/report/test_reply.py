"""The reply, on the kinds of ticket that support gets."""

import json
import re
import zipfile

import pytest

from tests.cli.running import checked, run
from tests.insights.diagnosing import SAMPLES, edited_system
from tests.shared import FIELD, shared_cases
from tests.synthetic import Session, think, tool


def reply(*words):
    ran = run("report", "--reply", *words)
    assert len(ran.out.split()) <= 200
    assert ran.out.startswith("What happened:") and "What to do now:" in ran.out
    return ran.out


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("clock_in_system", "The cause: the system prompt changed, in what looks like a clock"),
        ("trimmed_result", "Nothing is blocked today"),
        ("healthy_loop", "Nothing needs to change"),
        ("model_fallback", "That is no bug"),
    ],
)
def test_it_says_what_happened(sample, words):
    assert words in reply(SAMPLES[sample])


@pytest.mark.slow
@pytest.mark.parametrize("path", shared_cases(sorted(FIELD.glob("[cfr]*/*.jsonl"))))
def test_it_is_short_whatever_the_fault(path):
    reply(path)


def test_it_is_short_whatever_the_files_are_called(tmp_path):
    session = edited_system(behavior="error")
    assert "system prompt changed" in reply(session.write(tmp_path / f"{'a ' * 110}.jsonl"))


def test_one_body_and_its_400(tmp_path):
    session = Session(behavior="error").turns(3)
    session.tools.append(tool("deploy"))
    refused = session.turn()
    (body := tmp_path / "body.json").write_text(json.dumps(refused["request"]))
    error = json.dumps(refused["response"])
    text = reply(body, "--error", error)
    assert "API's answer, the list of tools changed" in text
    assert "drop_block" in text
    report = run("report", body, "--error", error).out
    assert "It keeps 0 of 3 thinking blocks" in report
    assert "repair CAPTURE --request 1 --error" in report


def test_drop_block_is_not_offered_for_a_bad_signature(tmp_path):
    session = Session(behavior="error").turns(2)
    session.messages[1]["content"][0]["signature"] = "cut"
    now = reply(session.turns(1).write(tmp_path / "a.jsonl")).split("\n\n")[1]
    assert "Remove the thinking blocks" in now
    assert "drop_block" not in now


def test_a_mixed_zip_is_answered_briefly(tmp_path):
    with zipfile.ZipFile(ticket := tmp_path / "ticket.zip", "w") as archive:
        for path in SAMPLES.values():
            archive.write(path, f"logs of last week/{path.name}")
    assert "There are 7 causes" in reply(ticket)
    assert len(re.findall(r"\S*\w\S*", run("report", ticket).out)) < 1300


def test_a_redacted_capture_shows_no_stand_ins(tmp_path):
    run("redact", SAMPLES["sliding_window"], SAMPLES["clock_in_system"], "-o", tmp_path / "r.zip")
    for words in (("check",), ("report",), ("diff", 4)):
        out = run(words[0], tmp_path / "r.zip", *words[1:]).out
        assert "content withheld" in out.lower()
        assert ", byte" not in out and " redacted " not in out
    assert not any(finding["changes"] for finding in checked(tmp_path / "r.zip")["findings"])


def test_a_bill_that_rose_after_a_change_of_model(tmp_path):
    Session("claude-opus-5-5").turns(3).write(tmp_path / "before.jsonl")
    after = Session("claude-opus-5-6", seed=1, system="New", start=2e9)
    for _ in range(3):
        after.turn(think("Long. " * 400), "Done.")
    after.write(tmp_path / "after.jsonl")
    before, after = map(int, re.findall(r"claude-opus-5-[56] wrote (\d+) tokens", reply(tmp_path)))
    assert before < after
    assert "## By model" in run("report", tmp_path).out


def test_a_gateways_log_gets_one_example_of_a_cause(tmp_path):
    log = tmp_path / "gateway.jsonl"
    log.write_text("".join(edited_system(seed=n, system=f"User {n}. ").jsonl() for n in range(12)))
    report, text = run("report", log).out, run("check", log).out
    assert "12 times in 12 conversations" in report
    assert report.count("```diff") == text.count("Fix:") == 1
    assert "11 more findings" in text


def test_a_pasted_400_alone_gets_a_reply(tmp_path):
    refused = edited_system(behavior="error").records[-1]
    (error := tmp_path / "error.txt").write_text(f"Error code: 400 - {refused['response']}")
    text = reply(error)
    assert "We have the error, but not the request" in text
    assert all(words in text for words in ("system prompt changed", "drop_block", "Please send"))
    (body := tmp_path / "body.json").write_text(json.dumps(refused["request"]))
    assert "refused 1 request with a 400" in reply(body, "--error", error)


def test_a_failure_that_the_capture_does_not_explain_is_given_no_cause(tmp_path):
    session = edited_system()
    del session.records[:-1]
    text = reply(session.write(tmp_path / "late.jsonl"))
    assert "does not show why" in text and "Please send" in text
    assert "The cause" not in text and "lasting fix" not in text


def test_an_edit_that_the_old_model_did_not_check_is_said_to_be_no_new_one(tmp_path):
    for seed, model in enumerate(("claude-opus-4-8", "claude-opus-5-6")):
        session = Session(model, seed=seed, system=f"Agent {seed}.").turns(2)
        session.system += " Be brief."
        session.turns(1).write(tmp_path / f"{seed}.jsonl")
    assert "made on claude-opus-4-8, where it is not checked" in reply(tmp_path)


@pytest.mark.parametrize("command", ["check", "report"])
def test_no_line_of_source_is_blamed_for_a_stand_in(tmp_path, command):
    run("redact", SAMPLES["trimmed_result"], "-o", tmp_path / "r.jsonl")
    (source := tmp_path / "src").mkdir()
    (source / "agent.py").write_text('log("redacted clock counter")')
    out = run(command, tmp_path / "r.jsonl", "--source", source).out
    assert "No line" in out and "agent.py" not in out
