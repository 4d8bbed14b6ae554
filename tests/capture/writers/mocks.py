"""What httprr, WireMock and nock keep for a test to replay."""

import gzip
import json

from tests.capture.writers import writes_file
from tests.capture.writers.wire import compact, headers, response_text


def _bytes(text):
    return text.encode("utf-8", "backslashreplace")


@writes_file("httprr")
def httprr(records):
    yield "httprr trace v1\n"
    for record in records:
        listed = "".join(f"{name}: {value}\r\n" for name, value in headers(record).items())
        request = _bytes(
            f"POST {record['url']} HTTP/1.1\r\n{listed}\r\n{compact(record['request'])}"
        )
        body = _bytes(response_text(record))
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in (body[:99], body[99:], b""))
        response = b"HTTP/2.0 %d X\r\nTransfer-Encoding: chunked\r\n\r\n%s" % (
            record["status"],
            chunks,
        )
        yield b"%d %d\n%s%s" % (len(request), len(response), request, response)


def wiremock_mapping(record):
    request = {
        "url": "/v1/messages",
        "method": "POST",
        "headers": {name: {"equalTo": value} for name, value in record["headers"].items()},
        "bodyPatterns": [{"equalToJson": json.dumps(record["request"])}],
    }
    return {
        "request": request,
        "response": {"status": record["status"], "jsonBody": record["response"]},
    }


@writes_file("wiremock")
def wiremock(records):
    yield json.dumps({"mappings": list(map(wiremock_mapping, records))}, indent=2)


@writes_file("nock")
def nock(records):
    def definition(record):
        packed = gzip.compress(_bytes(response_text(record)))
        return {
            "scope": "https://api.anthropic.com:443",
            "method": "POST",
            "path": "/v1/messages",
            "body": record["request"],
            "status": record["status"],
            "response": [packed[:20].hex(), packed[20:].hex()],
            "reqheaders": headers(record),
        }

    yield json.dumps(list(map(definition, records)), indent=4)
