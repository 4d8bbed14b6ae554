"""Who sent a request, and what its recorder cut from it, through every copy of a capture."""

import json

import pytest

from inspector.capture.http.routes import client_of, known_client
from inspector.capture.load import from_records, load
from inspector.capture.native_writer import exchange_line, recorded_line
from inspector.cli.main import main
from tests.capture.sessions import only_exchange, story
from tests.capture.writers import write
from tests.capture.writers.logs import litellm_row

FIRST, SECOND, *_ = story().records
CUT = "Be... (litellm_truncated skipped 30 chars) ...brief."


@pytest.mark.parametrize(
    ("user_agent", "client", "public"),
    [
        ("Anthropic/Python 2.25.0", "Anthropic/Python 2.25.0", True),
        ("AsyncAnthropic/Python 2.25.0 pydantic-ai/2.85.0", "pydantic-ai/2.85.0", True),
        ("langchain-anthropic/1.9.3", "langchain-anthropic/1.9.3", True),
        ("ai-sdk/anthropic/3.0.1 ai/6.0.347 runtime/node.js/22", "ai/6.0.347", True),
        ("Boto3/1.40.1 md/Botocore#1.40.1 os/linux strands-agents", "strands-agents", True),
        ("acme-billing/3.1 Anthropic/JS 1.25.0", "Anthropic/JS 1.25.0", True),
        ("claude-cli/2.1.358 (external, cli)", "claude-cli/2.1.358", True),
        ("acme-ai/3.1 (jane@acme.test)", "acme-ai/3.1", False),
        ("**REDACTED**", "", False),
        ("\x1b[31m", "", False),
    ],
)
def test_the_client_is_the_outermost_known_product(user_agent, client, public):
    assert client_of(user_agent) == client
    assert known_client(user_agent) == (client if public else "")


def sent_by(user=None, **headers):
    body = FIRST["request"] | ({"metadata": {"user_id": user}} if user else {})
    return from_records([{"request": body, "headers": headers}]).exchanges[0]


def test_callers_differ_by_user_and_by_session():
    ways = [("ann", {}), ("bob", {}), ("ann", {"X-Session-Id": "1"}), (None, {"session_id": "1"})]
    callers = [sent_by(user, **headers).caller for user, headers in ways]
    assert len(set(callers) - {""}) == len(ways)
    assert (sent_by("ann").caller, sent_by().caller) == (callers[0], "")


def test_a_recorded_line_keeps_the_caller_and_not_the_session():
    headers = {"X-Session-Id": "session-of-ann", "User-Agent": "pydantic-ai/2.85.0"}
    line = recorded_line(json.dumps(FIRST["request"]).encode(), headers=headers)
    (exchange,) = from_records([line]).exchanges
    assert (exchange.caller, exchange.client) == (sent_by(**headers).caller, "pydantic-ai/2.85.0")
    assert b"session-of-ann" not in line


@pytest.mark.parametrize(
    ("change", "cut_from"),
    [
        ({}, None),
        ({"system": CUT}, -1),
        ({"tools": [{"name": "look", "description": CUT}]}, -1),
        ({"messages": [*FIRST["request"]["messages"], {"role": "user", "content": CUT}]}, 1),
        ({"system": "Be... [truncated]"}, None),
    ],
)
def test_a_cut_is_found_wherever_it_stands(change, cut_from, saved):
    row = {"call_type": "anthropic_messages", "proxy_server_request": FIRST["request"] | change}
    exchange = only_exchange(saved([row]))
    assert exchange.cut_from == cut_from
    assert only_exchange(saved(exchange_line(exchange))).cut_from == cut_from


def test_a_recorders_mark_on_the_wire_is_content():
    line = recorded_line(json.dumps(FIRST["request"] | {"system": CUT}).encode())
    assert from_records([line]).exchanges[0].cut_from is None


def test_a_reply_that_was_cut_is_not_compared_with_its_replay(saved):
    row = litellm_row(FIRST)
    row["response"]["choices"][0]["message"]["content"] = CUT
    response = only_exchange(saved([row])).response
    assert (response.status, response.reply) == (200, None)


def test_redaction_keeps_callers_cuts_and_public_clients(saved, tmp_path):
    def row(user, agent, **change):
        body = FIRST["request"] | {"metadata": {"user_id": user}} | change
        return {"request": body, "headers": {"User-Agent": agent}}

    rows = [row("ann", "zulu/1.0 ai/6.0.347"), row("bob", "zulu/1.0", system=CUT), row("ann", "")]
    output = tmp_path / "redacted.jsonl"
    assert main(["redact", str(saved(rows)), "-o", str(output)]) == 0
    ann, bob, ann_again = exchanges = load([output]).exchanges
    assert [(e.client, e.cut_from) for e in exchanges] == [
        ("ai/6.0.347", None),
        ("", -1),
        ("", None),
    ]
    assert ann.caller == ann_again.caller != bob.caller
    assert ann.caller != sent_by("ann").caller
    assert b"zulu" not in output.read_bytes()  # No random stand-in holds these letters.


@pytest.mark.parametrize(
    "format",
    [
        *("native", "har", "mitmproxy", "claude-trace", "claude-tap", "claude-tap-sqlite", "curl"),
        *("vcr", "httprr", "wiremock", "nock", "csv", "python-log"),
    ],
)
def test_every_format_with_headers_gives_the_client_and_the_caller(format, tmp_path):
    headers = {"User-Agent": "pydantic-ai/2.85.0", "X-Session-Id": "7"}
    record = FIRST | {"headers": FIRST["headers"] | headers}
    exchange = only_exchange(write(format, [record], tmp_path / "capture"))
    assert (exchange.client, exchange.caller) == ("pydantic-ai/2.85.0", sent_by(**headers).caller)


def test_litellm_names_the_client_that_called_it(saved):
    row = litellm_row(FIRST) | {"metadata": {"user_agent": "claude-cli/2.1.358 (external)"}}
    assert only_exchange(saved([row])).client == "claude-cli/2.1.358"
