"""Text that people copy from a terminal."""

import json
import shlex
from http import HTTPStatus

from tests.capture.writers import writes_file, writes_no_requests
from tests.capture.writers.wire import compact, headers


@writes_file("python-log")
def python_log(records):
    for record in records:
        yield from python_request(record)
        yield python_response(record)


def _logged(record, text):
    time = record["timestamp"].replace("T", " ").rstrip("Z")
    return f"[{time} - anthropic._base_client:704 - DEBUG] {text}\n"


def python_request(record):
    body = dict(record["request"])
    extra = {"thinking": body.pop("thinking")}
    options = (
        f"{{'method': 'post', 'url': '/v1/messages', 'headers': {record['headers']}, "
        "'timeout': Timeout(connect=5.0, read=600), 'max_retries': NOT_GIVEN, "
        "'post_parser': <function Messages.parse.<locals>.parser at 0x7f19>, "
        f"'json_data': {body}, 'extra_json': {extra}}}"
    )
    yield _logged(record, f"Request options: {options}")
    yield _logged(record, f"Sending HTTP Request: POST {record['url']}")


def python_response(record):
    status = f"{record['status']} {HTTPStatus(record['status']).phrase}"
    listed = f"Headers({record['response_headers']})"
    return _logged(record, f'HTTP Response: POST {record["url"]} "{status}" {listed}')


@writes_no_requests("typescript-log")
def typescript_log(records):
    for number, _ in enumerate(records):
        yield f"[log_{number:06x}] sending request {{\n  body: {{ messages: [Array] }}\n}}\n"


@writes_file("curl")
def curl(records):
    for record in records:
        options = [f"-H {shlex.quote(f'{k}: {v}')}" for k, v in headers(record).items()]
        body = shlex.quote(json.dumps(record["request"], indent=2, ensure_ascii=False))
        yield " \\\n  ".join([f"$ curl {record['url']}", *options, f"-d {body}"]) + "\n"
        yield compact(record["response"]) + "\n"
