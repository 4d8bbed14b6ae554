"""A table saved as CSV, and tracers' exports in the shapes of the files in `../traces`."""

import csv
import io
import json

from tests.capture.writers import writes_file
from tests.capture.writers.wire import seconds


@writes_file("csv")
def csv_table(records, **dialect):
    text = io.StringIO()
    table = csv.writer(text, **dialect)
    table.writerow(["timestamp", "status", "sent", "received", "headers"])
    for record in records:
        cells = (json.dumps(record[key]) for key in ("request", "response", "headers"))
        table.writerow([record["timestamp"], record["status"], *cells])
    yield text.getvalue()


def _arguments(record):
    return record["request"] | {"betas": record["headers"]["anthropic-beta"].split(",")}


def _failure(record):
    return f"BadRequestError: 400 {record['response']['error']['message']}"


def span(number, attributes, **fields):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"traceId": "1" * 32, "spanId": f"{number:016x}", "attributes": listed, **fields}


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@writes_file("otlp")
def openinference(records):
    for number, record in enumerate(records, 1):
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.model_name": record["request"]["model"],
            "input.value": json.dumps(_arguments(record)),
        }
        fields = {"startTimeUnixNano": str(int(seconds(record) * 1e9))}
        if record["status"] == 200:
            attributes["output.value"] = json.dumps(record["response"])
        else:
            fields["status"] = {"code": 2, "message": _failure(record)}
        yield json.dumps(otlp([span(number, attributes, **fields)])) + "\n"


@writes_file("langsmith")
def langsmith(records):
    for record in records:
        inputs = _arguments(record)
        inputs["messages"] = [
            {"role": "system", "content": inputs.pop("system")},
            *inputs["messages"],
        ]
        run = {"run_type": "llm", "start_time": record["timestamp"], "inputs": inputs}
        ending = (
            {"outputs": record["response"]}
            if record["status"] == 200
            else {"error": _failure(record)}
        )
        yield json.dumps(run | ending) + "\n"
