"""Feeds damaged captures to the readers. For a longer run:

python -m tests.capture.mutation SECONDS [SEED] [FILE...]
"""

import faulthandler
import json
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from inspector.base.errors import InputError
from inspector.capture.formats import FORMAT_NAMES
from inspector.capture.load import load
from inspector.capture.native_writer import exchange_line
from inspector.findings.diagnosis import diagnose
from tests.capture.sessions import story
from tests.capture.writers import FILES, FOLDERS, as_bytes
from tests.capture.writers.proxies import flow, tnetstring

HANG = 30
JUNK = [None, True, -1, 0, 2, 1.5, 10**30, "", "x", "\ud83d", "{", '["a"]', [], [[]], [{}], {}]
JUNK += [{"type": []}, {"role": {}}, ["x"], "assistant", "thinking"]
MARKS = [*(bytes([byte]) for byte in b"\0\xff\n\"'\\{}[]:,<&*!-9"), b"null", b"\\ud83d"]


def samples():
    records = story().records[:4]
    files = [as_bytes(format, records) for format in FILES]
    files += [path.read_bytes() for path in sorted(Path(__file__).parent.glob("traces/*.jsonl"))]
    folders = [dict(write(records)) for write in FOLDERS.values()]
    return [*({"capture": data} for data in files), *folders, {"capture": flow(records[1])}]


def run(folder, samples, seed, seconds, most=None):
    """Returns how many were tried. After a failure, `folder` holds the input that caused it."""
    deadline = time.monotonic() + seconds
    attempt = 0
    while attempt != most and time.monotonic() < deadline:
        attempt += 1
        random = Random(f"{seed} {attempt}")
        files = samples[attempt % len(samples)]
        victim = random.choice(sorted(files))
        for old in folder.iterdir():
            old.unlink()
        for name, content in files.items():
            data = (
                content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
            )
            (folder / Path(name).name).write_bytes(
                mutated(data, random) if name == victim else data
            )
        faulthandler.dump_traceback_later(HANG, exit=True, file=sys.__stderr__)
        try:
            _exercise(folder, random.choice(FORMAT_NAMES) if random.random() < 0.05 else None)
        finally:
            faulthandler.cancel_dump_traceback_later()
    return attempt


def _exercise(folder, format):
    capture = load([folder], format=format)
    assert capture.exchanges or capture.problems, "nothing was read, and nothing said"
    diagnose(capture)
    for exchange in capture.exchanges:
        exchange_line(exchange)
        for reread in filter(None, (exchange.reread, exchange.wire)):
            with suppress(InputError):
                reread()


def mutated(data, random):
    if isinstance(data, dict):
        return tnetstring(_with_junk(data, random))
    if random.random() < 0.7:
        with suppress(ValueError):
            return _json_with_junk(data, random)
    for _ in range(random.randint(1, 3)):
        data = _bytes_with_junk(data, random)
    return data


def _json_with_junk(data, random):
    """Most damage to bytes stops at the parser. Wrong values get past it."""
    try:
        rows = [json.loads(data)]
    except ValueError:
        rows = [json.loads(line) for line in data.splitlines()]
    for _ in range(random.randint(1, 3)):
        index = random.randrange(len(rows))
        rows[index] = _with_junk(rows[index], random)
    return "\n".join(map(json.dumps, rows)).encode()


def _with_junk(value, random, stop=0.0):
    if isinstance(value, str) and value.startswith('{"') and random.random() > stop:
        with suppress(ValueError):
            return json.dumps(_with_junk(json.loads(value), random))
    if not (isinstance(value, dict | list) and value) or random.random() < stop:
        return random.choice(JUNK)
    copy = value.copy()
    key = random.choice(list(copy)) if isinstance(copy, dict) else random.randrange(len(copy))
    if random.random() < 0.1:
        del copy[key]
    else:
        copy[key] = _with_junk(copy[key], random, 0.2)
    return copy


def _bytes_with_junk(data, random):
    marks = [match.start() for match in re.finditer(rb"\W", data)] or [0]
    start = random.choice(marks)
    end = start + random.choice((1, 1, 2, 20, 400))
    middle = random.choice((b"", random.choice(MARKS), random.choice(MARKS), data[start:end] * 2))
    return data[:start] + (middle + data[end:] if random.random() < 0.9 else b"")


if __name__ == "__main__":
    seconds, seed, *paths = [*sys.argv[1:], "0"][: max(len(sys.argv) - 1, 2)]
    scratch = Path(tempfile.mkdtemp(prefix="mutation-"))
    print(f"Inputs are written to {scratch}")
    given = [{"capture": Path(path).read_bytes()} for path in paths]
    print(f"{run(scratch, given or samples(), seed, float(seconds)):,} inputs, no fault")
