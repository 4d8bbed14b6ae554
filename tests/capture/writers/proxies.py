"""Recorders that sit on the wire."""

import gzip
import json
import sqlite3
from contextlib import closing
from hashlib import sha256

from tests.capture.writers import writes_file
from tests.capture.writers.wire import compact, headers, response_text, seconds, succeeded


@writes_file("har")
def har(records):
    return har_of(map(har_entry, records))


def har_of(entries):
    yield '{\n  "log": {\n    "version": "1.2",\n    "pages": [],\n    "entries": [\n'
    for index, entry in enumerate(entries):
        yield (",\n" if index else "") + json.dumps(entry, indent=2, ensure_ascii=False)
    yield "\n    ]\n  }\n}\n"


def har_entry(record):
    def listed(pairs):
        return [{"name": name, "value": value} for name, value in pairs.items()]

    return {
        "startedDateTime": record["timestamp"],
        "request": {
            "method": "POST",
            "url": record["url"],
            "headers": listed(headers(record)),
            "postData": {"mimeType": "application/json", "text": compact(record["request"])},
        },
        "response": {
            "status": record["status"],
            # The text is decompressed, and the header stays.
            "headers": listed({"Content-Encoding": "gzip", **record["response_headers"]}),
            "content": {"text": response_text(record)},
        },
    }


@writes_file("mitmproxy")
def mitmproxy(records):
    return (tnetstring(flow(record)) for record in records)


def flow(record, encoding="gzip", compress=gzip.compress):
    def pairs(named):
        return [[name.encode(), value.encode()] for name, value in named.items()]

    def encoded(text):
        return text.encode("utf-8", "backslashreplace")

    host, _, path = record["url"].removeprefix("https://").partition("/")
    return {
        "websocket": None,
        "response": {
            "status_code": record["status"],
            "headers": pairs({"Content-Encoding": encoding, **record["response_headers"]}),
            "content": compress(encoded(response_text(record))),
        },
        "request": {
            "method": b"POST",
            "scheme": b"https",
            "host": host,
            "port": 443,
            "authority": b"",
            "path": f"/{path}".encode(),
            "headers": pairs(headers(record)),
            "content": encoded(compact(record["request"])),
            "timestamp_start": seconds(record),
        },
        "marked": False,
        "type": "http",
        "version": 21,
    }


def tnetstring(value):
    if isinstance(value, dict):
        payload, tag = b"".join(tnetstring(each) for pair in value.items() for each in pair), b"}"
    elif isinstance(value, list):
        payload, tag = b"".join(map(tnetstring, value)), b"]"
    elif isinstance(value, bytes):
        payload, tag = value, b","
    else:
        tag = {str: b";", int: b"#", float: b"^", bool: b"!", type(None): b"~"}[type(value)]
        payload = {b"!": str(value).lower(), b"~": ""}.get(tag, str(value)).encode(
            "utf-8", "backslashreplace"
        )
    return b"%d:%s%s" % (len(payload), payload, tag)


@writes_file("claude-trace")
def claude_trace(records):
    for record in records:
        request = {"timestamp": seconds(record), "method": "POST", "url": record["url"]}
        request |= {"headers": headers(record), "body": record["request"]}
        body = (
            {"body_raw": response_text(record)}
            if succeeded(record)
            else {"body": record["response"]}
        )
        response = {"status_code": record["status"], "headers": record["response_headers"], **body}
        row = {"request": request, "response": response, "logged_at": record["timestamp"]}
        yield compact(row) + "\n"


def tap_record(turn, record):
    """The reply was streamed, so its signatures are empty."""
    body = record["response"]
    if succeeded(record):
        content = [{**b, "signature": ""} if "signature" in b else b for b in body["content"]]
        body = {**body, "content": content}
    host, version, path = record["url"].partition("/v1/")
    return {
        "timestamp": record["timestamp"],
        "request_id": f"req_{turn:012x}",
        "turn": turn,
        "duration_ms": 900,
        "request": {
            "method": "POST",
            "path": version + path,
            "headers": headers(record),
            "body": record["request"],
        },
        "response": {"status": record["status"], "headers": {}, "body": body},
        "upstream_base_url": host,
    }


@writes_file("claude-tap")
def claude_tap(records):
    return (compact(tap_record(*each)) + "\n" for each in enumerate(records, 1))


def _compacted(records, blobs):
    def stored(value):
        digest = "sha256:" + sha256(json.dumps(value).encode()).hexdigest()
        blobs[digest] = value
        return {"__claude_tap_blob_ref__": {"version": 1, "kind": "json", "hash": digest}}

    for turn, record in enumerate(records, 1):
        body = dict(record["request"])
        body["messages"] = [stored(m) if m["role"] == "assistant" else m for m in body["messages"]]
        if "tools" in body:
            body["tools"] = stored(body["tools"])
        inner = tap_record(turn, {**record, "request": body})
        yield {"__claude_tap_compact_record__": {"version": 1}, "record": inner}


@writes_file("claude-tap-bundle")
def claude_tap_bundle(records):
    blobs = {}
    bundle = {"__claude_tap_compact_trace__": {"version": 1}}
    bundle["records"] = list(_compacted(records, blobs))
    bundle["blobs"] = {key: {"kind": "json", "payload": value} for key, value in blobs.items()}
    yield compact(bundle)


@writes_file("claude-tap-export")
def claude_tap_export(records):
    rows = []
    for turn, record in enumerate(records, 1):
        answer = tap_record(turn, record)["response"]["body"]
        response = {"content": answer.get("content", []), "stop_reason": answer.get("stop_reason")}
        kept = ("model", "messages", "system", "tools")
        row = {"turn": turn, "timestamp": record["timestamp"], "duration_ms": 900}
        row |= {key: value for key, value in record["request"].items() if key in kept}
        rows.append({**row, "response": response})
    yield json.dumps(rows, indent=2)


def fill_tap_database(database, records):
    database.execute("CREATE TABLE IF NOT EXISTS records (session_id, record_index, payload_json)")
    database.execute(
        "CREATE TABLE IF NOT EXISTS record_blobs "
        "(session_id, hash, payload_json, PRIMARY KEY (session_id, hash))"
    )
    blobs = {}
    rows = [(index, json.dumps(row)) for index, row in enumerate(_compacted(records, blobs))]
    database.executemany("INSERT INTO records VALUES ('s', ?, ?)", rows)
    stored = [(digest, json.dumps(value)) for digest, value in blobs.items()]
    database.executemany("INSERT OR IGNORE INTO record_blobs VALUES ('s', ?, ?)", stored)
    database.commit()


@writes_file("claude-tap-sqlite")
def claude_tap_sqlite(records):
    with closing(sqlite3.connect(":memory:")) as database:
        fill_tap_database(database, records)
        yield database.serialize()
