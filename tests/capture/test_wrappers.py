"""Records inside a log service's own, and bodies inside a test recorder's."""

import json
from base64 import b64encode

import pytest

from inspector import check
from inspector.base.json import loads
from inspector.capture.load import load
from tests.capture.sessions import only_exchange, problems, story, verdicts
from tests.capture.writers import as_bytes, wire
from tests.capture.writers.mocks import wiremock_mapping
from tests.synthetic import Session, say, think

FIRST, SECOND, REFUSED, *_ = story().records
WRAPPERS = {
    "docker": lambda lines: [{"log": f"{line}\n", "stream": "stdout"} for line in lines],
    "cloudwatch": lambda lines: [{"logEvents": [{"message": f"INFO {each} ok"} for each in lines]}],
    "google": lambda lines: [{"jsonPayload": json.loads(line), "trace": "t"} for line in lines],
    "elastic": lambda lines: [
        {"hits": {"hits": [{"_source": json.loads(each)} for each in lines]}}
    ],
    "splunk": lambda lines: [{"messages": [], "results": [{"_raw": line} for line in lines]}],
    "sumo": lambda lines: [{"messages": [{"map": {"_raw": line}} for line in lines]}],
    "queue": lambda lines: [{"body": line} for line in lines],
    "twice": lambda lines: [{"message": json.dumps({"log": line})} for line in lines],
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("format", ["native", "litellm", "bedrock-log", "claude-trace"])
def test_any_format_in_any_wrapper(format, wrapper, saved):
    lines = [
        json.dumps(json.loads(each)) for each in as_bytes(format, story().records).splitlines()
    ]
    path = saved(WRAPPERS[wrapper](lines))
    assert verdicts(path) == story().expected
    assert [loads(e.reread()) for e in load([path]).exchanges] == list(map(json.loads, lines))


def test_a_loggers_own_names_for_request_and_response(saved):
    rows = [
        {"@timestamp": r["timestamp"], "event": {"answer": r["response"], "prompt": r["request"]}}
        for r in story().records[::-1]
    ]
    exchanges = load([saved(rows)]).exchanges
    assert [each.response.status for each in exchanges] == [200, 200, 400, 200, 200]
    assert all(each.time for each in exchanges)


def test_an_access_log_with_the_request_line_beside_the_body(saved):
    row = {"request": "POST /v1/messages HTTP/1.1", "request_body": json.dumps(FIRST["request"])}
    assert only_exchange(saved([row])).request.body() == FIRST["request"]


def test_a_line_that_docker_split(saved):
    line = json.dumps(FIRST["request"] | {"system": "Rule. " * 9000}) + "\n"
    pieces = [
        {"log": line[at : at + 16384], "stream": "stdout"} for at in range(0, len(line), 16384)
    ]
    rows = [pieces[0], {"log": "warming up\n", "stream": "stderr"}, *pieces[1:]]
    assert only_exchange(saved(rows)).request.system.value == "Rule. " * 9000
    assert problems(saved(rows[:-1])) == ["capture:1: the log ends in the middle of this line"]


def test_a_logged_line_that_was_cut_is_a_problem(saved):
    rows = [{"message": json.dumps(FIRST)}, {"message": json.dumps(SECOND["request"])[:-50]}]
    assert problems(saved(rows)) == ["capture:2: the logged record is cut short or damaged"]


def test_an_exception_in_a_wrapper_answers_the_request_before_it(saved):
    message = REFUSED["response"]["error"]["message"]
    rows = [{"log": json.dumps(REFUSED["request"])}, {"log": f"BadRequestError: 400 {message}"}]
    assert only_exchange(saved(rows)).response.error == message


def test_a_request_quoted_in_a_chat_is_not_traffic(saved):
    chat = {"history": [{"role": "user", "content": json.dumps(FIRST["request"])}]}
    assert only_exchange(saved([FIRST, chat]))


@pytest.mark.parametrize(
    "wrapped",
    [
        {"kind": "json", "value": FIRST["response"]},
        {"kind": "base64", "value": b64encode(json.dumps(FIRST["response"]).encode()).decode()},
        {"kind": "sse", "chunks": wire.response_text(FIRST).split("\n\n")},
        {"streamed_data": wire.response_text(FIRST)},
        json.dumps(FIRST["response"]).encode().hex(),
    ],
)
def test_a_wrapped_body(wrapped, saved):
    request = {"url": FIRST["url"], "body": {"kind": "json", "value": FIRST["request"]}}
    exchange = only_exchange(saved([{"request": request, "response": {"body": wrapped}}]))
    assert exchange.reply.blocks == FIRST["response"]["content"]


@pytest.mark.parametrize(
    "body",
    [
        {"converse": wire.converse_body(SECOND)},
        {"invokeModel": {"body": b64encode(json.dumps(SECOND["request"]).encode()).decode()}},
    ],
)
def test_bedrocks_token_counter(body, saved):
    url = "/model/anthropic.claude-fable-5-1/count-tokens"
    exchange = only_exchange(
        saved([{"request": {"url": url, "body": json.dumps({"input": body})}}])
    )
    assert exchange.endpoint == "count_tokens"
    assert exchange.request.messages[1].blocks == FIRST["response"]["content"]


def test_wiremock_with_its_response_in_a_file_and_a_handwritten_stub(saved):
    saved([FIRST["response"]], "__files/reply.json")
    stub = {"request": {"url": "/v1/messages", "bodyPatterns": [{"contains": "x"}]}, "response": {}}
    mapping = wiremock_mapping(FIRST) | {"response": {"status": 200, "bodyFileName": "reply.json"}}
    folder = saved([stub, mapping], "mappings/a.json").parent.parent
    assert only_exchange(folder).reply.blocks == FIRST["response"]["content"]


def test_punctuation_that_a_cassette_folded_on_one_side_is_no_edit(saved):
    session = Session()
    session.turn(think("It’s — close."), say("It’s — close."), think("Yes."), say("Yes."))
    session.user("Go on.")
    session.turn()

    def interaction(record):
        text = json.dumps(record["request"], ensure_ascii=False)
        folded = json.loads(text.replace("’", "'").replace("—", "--"))
        response = {"status": {"code": 200}, "body": {"string": wire.response_text(record)}}
        return {"request": {"uri": record["url"], "parsed_body": folded}, "response": response}

    result = check(saved([{"interactions": list(map(interaction, session.records))}]))
    assert (result.exit_code, result.findings) == (0, [])
