"""What Claude Code keeps of a session."""

import json
from hashlib import sha256
from itertools import takewhile

from tests.capture.writers import writes_file, writes_folder
from tests.capture.writers.logs import lines
from tests.capture.writers.wire import compact, succeeded
from tests.synthetic.blocks import blocks_of


@writes_file("claude-code")
def transcript(records):
    return lines(transcript_rows(records))


def transcript_rows(records):
    rows = _Transcript()
    for number, record in enumerate(records, 1):
        for row in (*rows.request(str(number), record), *rows.response(str(number), record)):
            yield {**row, "sessionId": "session", "timestamp": record["timestamp"]}


def _hash(value):
    return sha256(compact(value, sort_keys=True).encode("utf-8", "backslashreplace")).hexdigest()


class _Transcript:
    def __init__(self):
        self.written = set()
        self.previous_id, self.previous = None, []

    def request(self, request_id, record):
        params = dict(record["request"])
        messages = [{**m, "content": blocks_of(m["content"])} for m in params.pop("messages")]
        shape = {"system": blocks_of(params.pop("system")), "tools": params.pop("tools", [])}
        hashes = list(map(_hash, messages))
        for digest, message in zip(hashes, messages, strict=True):
            if digest in self.written:
                continue
            self.written.add(digest)
            if message is messages[-1] and message["role"] == "user":
                for block in message["content"]:
                    yield {"type": "user", "message": {"role": "user", "content": [block]}}
            else:
                yield {"type": "api-request-blob", "hash": digest, "message": message}
        yield {"type": "api-request-shape", "shapeHash": _hash(shape), "shape": shape}
        pairs = zip(hashes, self.previous, strict=False)
        keep = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        yield {
            "type": "api-request",
            "id": request_id,
            "shapeHash": _hash(shape),
            "params": {**params, "betas": record["headers"]["anthropic-beta"].split(",")},
            "thread": {"type": "none"},
            "base": self.previous_id,
            "keep": keep,
            "tail": hashes[keep:],
            "cacheControl": [{"path": ["system", 0], "value": {"type": "ephemeral"}}],
        }
        self.previous_id, self.previous = request_id, hashes

    def response(self, request_id, record):
        answer = record["response"]
        if not succeeded(record):
            text = [{"type": "text", "text": f"API Error: {record['status']} {compact(answer)}"}]
            message = {"model": "<synthetic>", "role": "assistant", "content": text}
            yield {"type": "assistant", "isApiErrorMessage": True, "message": message}
            return
        self.written.add(_hash({"role": "assistant", "content": answer["content"]}))
        for index, block in enumerate(answer["content"]):
            row = {"type": "assistant", "message": {**answer, "content": [block]}}
            yield {**row, "apiBlockIndex": index, "requestRef": request_id}


@writes_folder("claude-code-bodies")
def raw_bodies(records):
    """Thinking text is masked, names say nothing of order, and only successes are indexed."""
    index = []
    for number, record in enumerate(records):
        name = f"{_hash(number)[:8]}.request.json"
        betas = record["headers"]["anthropic-beta"].split(",")
        yield name, _masked({**record["request"], "betas": betas})
        if succeeded(record):
            answer = f"{record['response_headers']['request-id']}.response.json"
            yield answer, _masked(record["response"])
            files = {"request_file": f"/home/someone/bodies/{name}", "response_file": answer}
            index.append({"timestamp": record["timestamp"], **files})
    yield "index.jsonl", "".join(lines(index))


def _masked(body):
    def mask(value):
        return {**value, "thinking": "<REDACTED>"} if value.get("type") == "thinking" else value

    return compact(json.loads(json.dumps(body), object_hook=mask))
