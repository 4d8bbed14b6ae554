"""A record as it travelled: headers, streams, and Bedrock's schema and frames."""

import json
import struct
from base64 import b64encode
from datetime import datetime
from zlib import crc32

API_KEY = "sk-ant-api03-synthetic0123456789"


def compact(value, **options):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, **options)


def seconds(record):
    return datetime.fromisoformat(record["timestamp"]).timestamp()


def headers(record):
    return {"Content-Type": "application/json", "X-Api-Key": API_KEY, **record["headers"]}


def succeeded(record):
    return "content" in record["response"]


def response_text(record):
    """A reply as a stream, and anything else as JSON."""
    return sse(events(record["response"])) if succeeded(record) else compact(record["response"])


def sse(stream):
    return "".join(f"event: {event['type']}\ndata: {compact(event)}  \n\n" for event in stream)


def events(message):
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        opening, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}}
    yield {"type": "message_stop"}


def _in_pieces(block):
    def halves(kind, field, text):
        middle = len(text) // 2
        return [{"type": kind, field: half} for half in (text[:middle], text[middle:])]

    match block["type"]:
        case "text":
            return {**block, "text": ""}, halves("text_delta", "text", block["text"])
        case "thinking":
            deltas = halves("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return {**block, "thinking": "", "signature": ""}, deltas
        case "tool_use":
            text = compact(block["input"])
            return {**block, "input": {}}, halves("input_json_delta", "partial_json", text)
    return block, []


def frame(event_type, payload, header=":event-type"):
    name, value = header.encode(), event_type.encode()
    head = bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
    body = compact(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", crc32(prelude)) + head + body
    return message + struct.pack(">I", crc32(message))


def invoke_frames(message):
    chunks = (b64encode(compact(event).encode()).decode() for event in events(message))
    return b"".join(frame("chunk", {"bytes": chunk}) for chunk in chunks)


def invoke_body(record):
    body = {key: value for key, value in record["request"].items() if key != "model"}
    betas = record["headers"].get("anthropic-beta")
    listed = {"anthropic_beta": betas.split(",")} if betas else {}
    return {"anthropic_version": "bedrock-2023-05-31", **listed, **body}


def converse_body(record):
    body = invoke_body(record)
    specs = [
        {
            "name": t["name"],
            "description": t["description"],
            "inputSchema": {"json": t["input_schema"]},
        }
        for t in body["tools"]
    ]
    return {
        "system": converse_blocks(body["system"]),
        "messages": [{**m, "content": converse_blocks(m["content"])} for m in body["messages"]],
        "toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]},
        "inferenceConfig": {"maxTokens": body["max_tokens"]},
        "additionalModelRequestFields": {key: body[key] for key in ("thinking", "anthropic_beta")},
    }


def converse_blocks(content):
    if isinstance(content, str):
        return [{"text": content}]
    return [_converse_block(block) for block in content]


def _converse_block(block):
    match block["type"]:
        case "thinking":
            text = {"text": block["thinking"], "signature": block["signature"]}
            return {"reasoningContent": {"reasoningText": text}}
        case "tool_use":
            call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
            return {"toolUse": call}
        case "tool_result":
            content = converse_blocks(block["content"])
            return {"toolResult": {"toolUseId": block["tool_use_id"], "content": content}}
    return {"text": block["text"]}


def converse_response(message):
    reply = {"role": "assistant", "content": converse_blocks(message["content"])}
    return {"output": {"message": reply}, "stopReason": message["stop_reason"]}


def converse_frames(message):
    frames = [frame("messageStart", {"role": "assistant"})]
    for index, block in enumerate(converse_blocks(message["content"])):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            frames.append(frame("contentBlockStart", {**at, "start": start}))
            deltas = [{"toolUse": {"input": compact(call["input"])}}]
        elif reasoning := block.get("reasoningContent"):
            deltas = [{"reasoningContent": {k: v}} for k, v in reasoning["reasoningText"].items()]
        else:
            deltas = [block]
        frames += [frame("contentBlockDelta", {**at, "delta": delta}) for delta in deltas]
    return b"".join([*frames, frame("messageStop", {"stopReason": message["stop_reason"]})])
