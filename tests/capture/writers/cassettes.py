"""The dialects of VCR."""

import gzip
from base64 import b64encode

import yaml

from tests.capture.writers import writes_file
from tests.capture.writers.wire import compact, headers, response_text


def _dumped(*documents):
    return yaml.dump_all(documents, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def _bytes(text):
    return text.encode("utf-8", "backslashreplace")


def _text(text):
    """YAML cannot hold half an emoji, and its JSON escape means the same."""
    return _bytes(text).decode()


def _request(record, **body):
    listed = {name: [value] for name, value in headers(record).items()}
    return {"method": "POST", "uri": record["url"], "headers": listed, **body}


def _response(record, body):
    return {"status": {"code": record["status"]}, "headers": {}, "body": body}


@writes_file("vcr")
def vcrpy(records):
    interactions = [
        {
            "request": _request(each, body=_text(compact(each["request"]))),
            "response": _response(each, {"string": gzip.compress(_bytes(response_text(each)))}),
        }
        for each in records
    ]
    yield _dumped({"interactions": interactions, "version": 1})


@writes_file("vcr-parsed")
def parsed_bodies(records):
    interactions = [
        {
            "request": _request(each, parsed_body=each["request"], headers={}),
            "response": {"status": {"code": each["status"]}, "parsed_body": each["response"]},
        }
        for each in records
    ]
    yield yaml.safe_dump({"interactions": interactions, "version": 1})


@writes_file("vcr-typed")
def typed_bodies(records):
    interactions = [
        {
            "request": _request(each, body={"type": "json", "content": each["request"]}),
            "response": {
                "status": each["status"],
                "body": {"type": "text", "content": _text(response_text(each))},
            },
            "recorded_at": each["timestamp"],
        }
        for each in reversed(records)
    ]
    yield yaml.safe_dump({"interactions": interactions})


@writes_file("vcr-langchain")
def langchain(records):
    masked = {"anthropic-beta": ["PLACEHOLDER"]}
    requests = [_request(e, body=_bytes(compact(e["request"])), headers=masked) for e in records]
    responses = [_response(each, {"string": _bytes(response_text(each))}) for each in records]
    yield gzip.compress(_dumped({"requests": requests, "responses": responses}).encode())


@writes_file("vcr-ruby")
def ruby(records):
    interactions = [
        {
            "request": _request(each, body={"string": _text(compact(each["request"]))}),
            "response": _response(
                each, {"base64_string": b64encode(_bytes(response_text(each))).decode()}
            ),
        }
        for each in records
    ]
    yield "---\n" + _dumped({"http_interactions": interactions})


@writes_file("vcr-go")
def go(records):
    interactions = [
        {
            "request": {"method": "POST", "url": e["url"], "body": _text(compact(e["request"]))},
            "response": {"code": e["status"], "body": _text(response_text(e))},
        }
        for e in records
    ]
    yield "---\nversion: 2\n" + _dumped({"interactions": interactions})


@writes_file("vcr-httpmock")
def httpmock(records):
    for each in records:
        when = {"path": "/v1/messages", "method": "POST", "body": _text(compact(each["request"]))}
        then = {"status": each["status"], "body": _text(response_text(each))}
        yield _dumped({"when": when}) + _dumped({"then": then}) + "---\n"
