"""Every result is the same with the first pass and without it."""

import gzip
import json
import zipfile
from copy import deepcopy
from functools import partial
from itertools import count, product

import pytest

from inspector.capture.dispatch import read_whole_record
from inspector.first_pass import reading, rereading, sieve
from inspector.insights.lookup import find_requests
from inspector.redact.exchanges import Redaction
from tests.capture import writers
from tests.cli.running import run
from tests.first_pass.comparing import compared, skipped_requests, with_first_pass
from tests.first_pass.gateway import busy_log, healthy_log, write_lines
from tests.synthetic import Session, call, say, think

COMMANDS = (
    ("check",),
    ("check", "--by", "model", "--cost", "--readiness"),
    ("check", "--by", "account", "--behavior", "error"),
    ("check", "--json", "--by", "file", "--cost", "--readiness"),
    ("report",),
    ("report", "--reply"),
)
LINE_FORMATS = (
    *("native", "litellm", "litellm-completion", "litellm-spend-log", "bedrock-log"),
    *("claude-trace", "otlp", "langsmith", "bedrock-cloudwatch"),
)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.mark.parametrize("seed", range(16))
def test_a_busy_log_is_judged_alike(seed, log):
    compared(write_lines(busy_log(seed), log))


def test_those_logs_put_the_first_pass_to_work(log):
    diagnoses = [compared(write_lines(busy_log(seed), log)) for seed in range(16, 22)]
    assert sum(map(skipped_requests, diagnoses)) > 100
    assert any(each.skipped and each.findings for each in diagnoses)


@pytest.mark.parametrize("seed", [None, *range(4)])
def test_every_command_prints_the_same(seed, tmp_path, monkeypatch):
    records = healthy_log() if seed is None else busy_log(seed, users=60)
    before, folder = write_lines(busy_log(17), tmp_path / "before.jsonl"), tmp_path / "logs"
    folder.mkdir()
    write_lines(records[:90], folder / "1.jsonl")
    write_lines(records[90:], folder / "2.jsonl")
    commands = [*COMMANDS, ("check", "--before", before), ("report", "--before", before)]
    without = [run(name, folder, *options) for name, *options in commands]
    monkeypatch.setattr(reading, "Reading", partial(reading.Reading, eager=True))
    assert [run(name, folder, *options) for name, *options in commands] == without
    assert all(each.out for each in without)


@pytest.mark.parametrize("seed", [None, 2])
def test_a_request_is_found_and_explained_alike(seed, log, monkeypatch):
    records = healthy_log() if seed is None else busy_log(seed, users=60)
    diagnosis = with_first_pass(write_lines(records, log))
    skipped = [row.number for row in diagnosis.skipped.rows()]
    wanted = [skipped[0], skipped[len(skipped) // 2], skipped[-1], diagnosis.judged[-1].number]
    wanted.append(diagnosis.analysis.verdict(skipped[-1]).exchange.response.body["id"])
    commands = [(each, *more) for each in wanted for more in ((), ("--json",))]
    without = [run("check", log, "--find", *each) for each in commands]
    monkeypatch.setattr(reading, "Reading", partial(reading.Reading, eager=True))
    assert [run("check", log, "--find", *each) for each in commands] == without
    assert without[0].out.startswith(f"Request {skipped[0]} ")


@pytest.mark.parametrize(
    ("given_id", "pasted"),
    [("msg_mock_123", "{}"), ("msg_mock", "Got {} back"), ("plain", "{}"), ("x" * 17, "Id: {}")],
)
def test_every_skipped_request_with_an_id_is_found(given_id, pasted, log):
    records = deepcopy(healthy_log())
    for number in (70, 110):
        records[number - 1]["response"]["id"] = given_id
    diagnosis = with_first_pass(write_lines(records, log))
    assert not (diagnosis.row(70).is_judged or diagnosis.row(110).is_judged)
    assert [each.request for each in find_requests(diagnosis, pasted.format(given_id))] == [70, 110]


@pytest.mark.parametrize("header", ["Request-Id", "x-amzn-RequestId"])
def test_each_skipped_request_is_found_by_the_id_in_its_headers(header, log):
    records = deepcopy(healthy_log())[:80]
    for number, record in enumerate(records, 1):
        record["response_headers"] = {header: f"req_{number}"}
    diagnosis = with_first_pass(write_lines(records, log))
    assert diagnosis.skipped.requests > 60
    for number in range(1, 81):
        assert [each.request for each in find_requests(diagnosis, f"req_{number}")] == [number]


def test_a_search_for_words_that_are_no_id_does_not_read_the_file_again(log):
    diagnosis = with_first_pass(write_lines(healthy_log(), log))
    assert diagnosis.skipped.requests
    log.unlink()
    assert find_requests(diagnosis, "line 12 of req_01nowhere") == []


@pytest.mark.parametrize("format", LINE_FORMATS)
def test_a_format_with_a_record_on_each_line_is_served(format, log):
    assert skipped_requests(compared(writers.write(format, healthy_log(), log))) > 80
    compared(writers.write(format, busy_log(100), log))


@pytest.mark.parametrize("format", ["har", "claude-code", "batch"])
def test_records_that_cannot_be_read_alone_go_to_the_engine(format, log):
    assert not skipped_requests(compared(writers.write(format, healthy_log(users=8), log)))


def test_a_line_with_many_requests_is_read_again_once(log, monkeypatch):
    records = healthy_log(users=60)
    write_lines([{"events": records[at : at + 80]} for at in range(0, 240, 80)], log)
    diagnosis, read_again = with_first_pass(log), []

    def noting(value, place, *more):
        read_again.append(place.position)
        read_whole_record(value, place, *more)

    monkeypatch.setattr(rereading, "read_whole_record", noting)
    assert len(list(diagnosis.skipped.exchanges())) > 200
    assert read_again == ["1", "2", "3"]
    compared(log)


def test_a_call_that_is_traced_twice_counts_once(log):
    lines = writers.write("otlp", healthy_log(), log).read_text().splitlines(keepends=True)
    log.write_text("".join([*lines[:100], lines[70], *lines[100:]]))
    assert len(compared(log).verdicts) == 120


@pytest.mark.parametrize(
    ("format", "seed"), [*((each, None) for each in LINE_FORMATS), *product(["native"], range(8))]
)
def test_a_skipped_request_is_redacted_alike_whether_it_is_built_or_not(
    format, seed, log, monkeypatch
):
    if seed is None:
        writers.write(format, healthy_log(), log)
    else:
        write_lines(map(_with_a_request_id, busy_log(seed, users=60), count()), log)
    redaction = Redaction(with_first_pass(log))
    unbuilt = list(redaction.skipped_lines())
    monkeypatch.setattr(rereading._CallCatcher, "takes_call", lambda *_: False)
    built = list(redaction.skipped_lines())
    assert [(n, json.loads(line)) for n, line in unbuilt] == [
        (n, json.loads(line)) for n, line in built
    ]
    assert built or seed is not None


def _with_a_request_id(record, number):
    return record | {"response_headers": {"request-id": f"req_{number}"}}


def test_compressed_files_and_archives_are_read_again_from_their_start(log, tmp_path):
    data = write_lines(healthy_log(), log).read_bytes()
    (tmp_path / "log.gz").write_bytes(gzip.compress(data))
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.jsonl", data)
    for name in ("log.gz", "log.zip"):
        assert skipped_requests(compared(tmp_path / name)) > 80


def test_a_conversation_is_followed_as_it_outgrows_the_small_records(log, monkeypatch):
    write_lines(healthy_log(), log)
    everything = skipped_requests(compared(log))
    monkeypatch.setattr(sieve, "LARGEST_PARSED_WHOLE", len(log.read_bytes().splitlines()[60]) - 9)
    assert skipped_requests(compared(log)) == everything


@pytest.mark.parametrize("options", [{"model": "claude-opus-5-5"}, {"account": "old"}])
def test_judging_as_if(options, log):
    compared(write_lines(healthy_log(users=12), log), **options)


def blocks_at(record, message):
    return record["request"]["messages"][message]["content"]


def reorder_input(record):
    block = blocks_at(record, 1)[1]
    block["input"] = dict(reversed(block["input"].items()))


CHANGES = {
    "true for 1": lambda record: blocks_at(record, 1)[1]["input"].update(limit=True),
    "a marker in an input": lambda r: blocks_at(r, 1)[1]["input"].update(cache_control={}),
    "an input's order": reorder_input,
    "a marker on thinking": lambda r: blocks_at(r, 1)[0].update(cache_control={"type": "x"}),
    "thinking reworded": lambda record: blocks_at(record, -2)[0].update(thinking="Other."),
    "thinking left out": lambda record: blocks_at(record, -2).pop(0),
    "a result for no call": lambda record: blocks_at(record, -1)[0].update(tool_use_id="x"),
    "a running result": lambda record: blocks_at(record, -1)[0].update(status="running"),
    "a cut result": lambda record: blocks_at(record, -1)[0].update(content="__REDACTED__"),
    "an image by URL": lambda record: blocks_at(record, -1).append(
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    ),
    "white space in system": lambda r: r["request"].update(system=r["request"]["system"] + " "),
    "tools in another order": lambda record: record["request"]["tools"].reverse(),
    "another user": lambda record: record["request"].update(metadata={"user_id": "other"}),
    "another effort": lambda record: record["request"].update(output_config={"effort": "low"}),
    "another model answers": lambda record: record["response"].update(model="claude-opus-4-5"),
    "a reported drop": lambda record: record["response"].update(
        input_transformations=[{"type": "thinking_dropped", "path": "messages.1.content.0"}]
    ),
    "a diagnostic header": lambda record: record["response_headers"].update(
        {"anthropic-thinking-prefix-mismatch": "block=messages.1.content.0"}
    ),
    "an earlier time": lambda record: record.update(timestamp="2026-12-01T09:00:01Z"),
}


def twelve_users():
    first = Session()
    users = [first.fork().user(f"Task {number}.") for number in range(12)]
    for turn in range(3):
        for user in users:
            user.turn(think(f"Thought {turn}."), call("read_file", path="a.py", limit=1))
    return first, users


@pytest.mark.parametrize("change", CHANGES)
def test_one_change_in_a_healthy_log_reaches_the_engine(change, log):
    records = deepcopy(twelve_users()[0].records)
    assert not compared(write_lines(records, log)).row(len(records)).is_judged
    CHANGES[change](records[-1])
    diagnosis = compared(write_lines(records, log))
    assert str(len(records)) in [each.exchange.place.position for each in diagnosis.judged]


def test_a_fault_that_all_healthy_requests_share_is_found_in_each(log):
    records = [each | {"headers": {"anthropic-beta": "other-beta"}} for each in healthy_log(8)]
    diagnosis = compared(write_lines(records, log))
    assert all(verdict.faults for verdict in diagnosis.verdicts)


def test_a_later_fork_or_a_stripped_copy_finds_its_healthy_conversation(log):
    first, users = twelve_users()
    users[9].fork(messages=users[9].messages[:2], system="Another prompt.").turn()
    users[10].fork(messages=users[10].messages[:2]).strip_thinking().turn()
    diagnosis = compared(write_lines(first.records, log))
    assert [verdict.baseline for verdict in diagnosis.judged[-2:]] == [10, 11]
    assert skipped_requests(diagnosis)


def test_an_opening_that_failed_is_joined_to_its_retry(log):
    first, _ = twelve_users()
    late = first.fork().user("One more task.")
    late.overloaded()
    late.turn(think("Thought 0."), call("read_file", path="a.py", limit=1))
    assert compared(write_lines(first.records, log)).judged[-1].relation == "retry"


def test_users_who_all_open_alike_are_skipped_all_the_same(log):
    first = Session()
    for user in [first.fork().user("hi") for _ in range(20)]:
        user.turn(think("A greeting."), say("Hello!"))
        user.turn()
    assert skipped_requests(compared(write_lines(first.records, log))) > 30
