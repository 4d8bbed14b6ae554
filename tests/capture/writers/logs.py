"""What gateways, platforms and people's own loggers keep."""

import gzip
import json

from tests.capture.writers import writes_file, writes_folder
from tests.capture.writers.wire import (
    compact,
    events,
    invoke_body,
    response_text,
    seconds,
    succeeded,
)
from tests.synthetic.blocks import blocks_of


def lines(rows):
    return (compact(row) + "\n" for row in rows)


@writes_file("native")
def native(records):
    return lines(records)


@writes_folder("numbered-bodies")
def numbered_bodies(records):
    for number, record in enumerate(records, 1):
        yield f"{number}-request.json", json.dumps(record["request"], indent=2)
        yield f"{number}-response.json", json.dumps(record["response"], indent=2)


@writes_folder("sse")
def bodies_with_streams(records):
    for number, record in enumerate(records, 1):
        yield f"{number}.request.json", compact(record["request"])
        yield f"{number}.response.sse", response_text(record)


@writes_file("batch")
def batch(records):
    items = [{"custom_id": str(n), "params": each["request"]} for n, each in enumerate(records)]
    yield compact({"requests": items}) + "\n"
    yield from lines(reversed(batch_results(records)))


def batch_results(records):
    def result(record):
        if succeeded(record):
            return {"type": "succeeded", "message": record["response"]}
        return {"type": "errored", "error": record["response"]}

    return [{"custom_id": str(n), "result": result(each)} for n, each in enumerate(records)]


@writes_file("litellm")
def litellm(records):
    return lines(map(litellm_row, records))


def litellm_row(record):
    body = dict(record["request"])
    system = [{"role": "system", "content": body.pop("system")}] if "system" in body else []
    row = {
        "call_type": "anthropic_messages",
        "custom_llm_provider": "anthropic",
        "startTime": seconds(record),
        "model": body.pop("model"),
        "messages": system + body.pop("messages"),
        "model_parameters": body,
    }
    answer = record["response"]
    if not succeeded(record):
        text = f"litellm.BadRequestError: AnthropicException - {compact(answer)}"
        error = {"error_code": str(record["status"]), "error_message": text}
        return {**row, "status": "failure", "response": {}, "error_information": error}
    report = {"input_transformations": answer.get("input_transformations")}
    report["compaction_blocks"] = [b for b in answer["content"] if b["type"] == "compaction"]
    message = {**_chat_reply(answer["content"]), "provider_specific_fields": report}
    response = {
        "model": answer["model"],
        "choices": [{"finish_reason": "stop", "message": message}],
    }
    return {**row, "status": "success", "response": response}


def _chat_reply(blocks):
    calls = [
        {"id": b["id"], "function": {"name": b["name"], "arguments": json.dumps(b["input"])}}
        for b in blocks
        if b["type"] == "tool_use"
    ]
    return {
        "role": "assistant",
        "content": "".join(b["text"] for b in blocks if b["type"] == "text") or None,
        "thinking_blocks": [block for block in blocks if "thinking" in block["type"]],
        "tool_calls": calls or None,
    }


def _chat_messages(message):
    if message["role"] == "assistant":
        return [_chat_reply(message["content"])]
    return [
        {"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]}
        if block["type"] == "tool_result"
        else {"role": message["role"], "content": block["text"]}
        for block in blocks_of(message["content"])
    ]


@writes_file("litellm-completion")
def litellm_completion(records):
    for row in map(litellm_row, records):
        tools = [
            {"type": "function", "function": {"name": t["name"], "parameters": t["input_schema"]}}
            for t in row["model_parameters"]["tools"]
        ]
        row["model_parameters"]["tools"] = tools
        row["messages"] = [each for message in row["messages"] for each in _chat_messages(message)]
        yield compact({**row, "call_type": "acompletion"}) + "\n"


@writes_file("litellm-spend-log")
def litellm_spend_log(records):
    for record in records:
        logged = litellm_row(record)
        row = {key: logged[key] for key in ("call_type", "model")}
        row |= {"startTime": record["timestamp"], "messages": {}}
        row |= {"proxy_server_request": compact(record["request"])}
        row |= {"metadata": {"error_information": logged.get("error_information")}}
        yield compact({**row, "response": compact(logged["response"])}) + "\n"


def bedrock_row(record):
    row = {
        "schemaType": "ModelInvocationLog",
        "timestamp": record["timestamp"],
        "operation": "InvokeModelWithResponseStream",
        "modelId": "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic."
        + record["request"]["model"],
        "input": {"inputBodyJson": invoke_body(record)},
    }
    if not succeeded(record):
        return {**row, "errorCode": "ValidationException"}
    return {**row, "output": {"outputBodyJson": list(events(record["response"]))}}


@writes_file("bedrock-log")
def bedrock(records):
    return lines(map(bedrock_row, records))


@writes_file("bedrock-cloudwatch")
def cloudwatch(records):
    wrapped = [{"ingestionTime": 1, "message": compact(bedrock_row(each))} for each in records]
    yield json.dumps({"events": wrapped}, indent=4)


@writes_folder("bedrock-s3")
def bedrock_with_s3(records):
    rows = list(map(bedrock_row, records))
    for number, row in enumerate(rows[1:]):
        name = f"data/{number * 7 % 11:02}-{number}_input.json.gz"
        yield name, gzip.compress(json.dumps(row["input"]["inputBodyJson"]).encode())
        row["input"] = {"inputBodyS3Path": f"s3://bucket/logs/{name}"}
    yield "log.json.gz", gzip.compress("\n".join(map(json.dumps, rows)).encode())


@writes_file("helicone")
def helicone(records):
    rows = [
        {
            "request_created_at": record["timestamp"],
            "target_url": record["url"],
            "request_body": record["request"],
            "response_status": record["status"],
            "response_body": record["response"],
        }
        for record in reversed(records)
    ]
    yield compact({"data": rows})


@writes_file("langfuse")
def langfuse(records):
    observations = [
        {
            "type": "GENERATION",
            "startTime": record["timestamp"],
            "input": compact(compact(record["request"])),
            "output": compact(record["response"]) if succeeded(record) else None,
            "level": "DEFAULT" if succeeded(record) else "ERROR",
            "statusMessage": f"Error code: 400 - {record['response']}",
        }
        for record in reversed(records)
    ]
    yield compact({"trace": {"id": "t"}, "observations": observations})
