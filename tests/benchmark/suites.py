"""What is measured. Each suite yields figures: a name, a value, its unit and any target."""

import random
import time
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from inspector.capture.load import from_records
from inspector.diff.requests import diff_requests
from inspector.render.diff import DiffOptions, DiffRows
from inspector.ui.screens.picker import samples
from tests.benchmark import inputs, live, traffic
from tests.benchmark.inputs import Shape
from tests.benchmark.measure import baseline, command, race
from tests.benchmark.traffic import Traffic
from tests.serve.timing import measure_latency
from tests.ui import timing

_OF_BASELINE = "× baseline"
_LIBRARY = "import inspector, sys; inspector.check(sys.argv[1])"
_SHAPES = {
    "moving marker, a few system edits": (Shape(), 0.25),
    "the same, as plain ASCII prose": (Shape(prose=True), 1 / 3),
    "the same, with 60 KB of tools": (Shape(tools=150), 1 / 3),
    "envelopes with responses": (Shape(envelopes=True), 0.5),
    "messages before system, with spaces": (Shape(messages_first=True, spaced=True), 0.5),
    "five conversations interleaved": (Shape(conversations=5, result_bytes=16_000), 0.5),
    "a result trimmed every 50 turns": (Shape(trim_every=50), 0.5),
    "a clock in system": (Shape(clock=True), 2),
    "a sliding window": (Shape(window=400, result_bytes=3300), 2),
    "keys shuffled on every line": (Shape(shuffled=True), 2),
}


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None


def large(folder, seed):
    for name, (shape, target) in _SHAPES.items():
        path = inputs.write(folder / "large.jsonl", shape, seed)
        parse, text, data = race(
            baseline(path), command("check", path), command("check", "--json", path)
        )
        yield Figure(f"check: {name}", text.seconds / parse.seconds, _OF_BASELINE, target)
        yield Figure(f"check --json: {name}", data.seconds / parse.seconds, _OF_BASELINE, target)
        yield Figure(f"peak memory: {name}", max(text.peak_mb, data.peak_mb), "MB", 150)


def formats(folder, seed):
    shape = Shape(envelopes=True)
    (parse,) = race(baseline(inputs.write(folder / "large.jsonl", shape, seed)))
    for format in ("har", "mitmproxy"):
        (cost,) = race(command("check", inputs.write_as(format, folder / format, shape, seed)))
        yield Figure(f"check: {format}", cost.seconds / parse.seconds, _OF_BASELINE, 1)
        yield Figure(f"peak memory: {format}", cost.peak_mb, "MB", 300)


def scaling(folder, seed):
    few = Shape(requests=1000, conversations=100, result_bytes=500)
    short = Shape(requests=200, result_bytes=60)
    pairs = {
        "bytes": (Shape(result_bytes=300), Shape(result_bytes=4400)),
        "conversations": (few, replace(few, requests=10_000, conversations=1000)),
        "turns": (short, replace(short, requests=2000)),
    }
    for name, shapes in pairs.items():
        paths = [inputs.write(folder / f"{n}.jsonl", shape, seed) for n, shape in enumerate(shapes)]
        small, big = race(*(command("check", path) for path in paths))
        yield Figure(f"ten times the {name}", big.seconds / small.seconds, "× the time", 12)


def small(folder, seed):
    path = random.Random(seed).choice(list(samples().values()))
    programs = {
        "check": (command("check", path), 150),
        "library": (("-c", _LIBRARY, path), 150),
        "diff": (command("diff", path, 4, 1), None),
        "fix": (command("fix", path, "--apply", "auto"), None),
        "report": (command("report", path), None),
        "redact": (command("redact", path, "--force", "-o", folder / "out.jsonl"), None),
    }
    empty, *costs = race(("-c", "pass"), *(each for each, _ in programs.values()), runs=9)
    for (name, (_, target)), cost in zip(programs.items(), costs, strict=True):
        over = (cost.seconds - empty.seconds) * 1000
        yield Figure(f"{name}: a sample", over, "ms over Python", target)


def features(folder, seed):
    path = inputs.write(folder / "large.jsonl", Shape(envelopes=True), seed)
    out = ("--force", "-o")
    programs = {
        "library": (("-c", _LIBRARY, path), None),
        "diff": (command("diff", path, 600, 1), None),
        "fix --apply auto": (command("fix", path, "--apply", "auto"), 3),
        "fix, ranking every fix": (command("fix", path), None),
        "repair": (command("repair", path, *out, folder / "body.json"), None),
        "report": (command("report", path, *out, folder / "report.html"), None),
        "redact": (command("redact", path, *out, folder / "redacted.jsonl"), None),
    }
    check, *costs = race(command("check", path), *(each for each, _ in programs.values()))
    for (name, (_, target)), cost in zip(programs.items(), costs, strict=True):
        yield Figure(f"{name}: 600 requests", cost.seconds / check.seconds, "× check", target)


def gateway(folder, seed):
    path = traffic.write(folder / "day.jsonl", Traffic(), seed)
    out = ("--force", "-o")
    others = {
        "check --json": command("check", "--json", path),
        "library": ("-c", _LIBRARY, path),
        "check, as bare bodies that all open alike": command(
            "check", traffic.write(folder / "bare.jsonl", Traffic(bare=True), seed)
        ),
        "check, gzipped": command("check", traffic.write(folder / "day.jsonl.gz", Traffic(), seed)),
        "check, as 5,000 files": command(
            "check", traffic.write_folder(folder / "files", Traffic(), seed, 5000)
        ),
        "fix --apply auto": command("fix", path, "--apply", "auto"),
        "report": command("report", path, *out, folder / "report.html"),
        "redact": command("redact", path, *out, folder / "redacted.jsonl"),
    }
    parse, check, *costs = race(baseline(path), command("check", path), *others.values(), runs=1)
    yield Figure(
        "gateway: check, 100,000 requests", check.seconds / parse.seconds, _OF_BASELINE, 10
    )
    yield Figure("gateway: check, peak memory", check.peak_mb, "MB", 300)
    for name, cost in zip(others, costs, strict=True):
        yield Figure(f"gateway: {name}", cost.seconds / check.seconds, "× check", 2)
        yield Figure(f"gateway: {name}, peak memory", cost.peak_mb / check.peak_mb, "× check", 2)


def million(folder, seed):
    paths = [traffic.write(folder / f"{n}.jsonl", Traffic(n), seed) for n in (100_000, 1_000_000)]
    day, ten_days = race(*(command("check", path) for path in paths), runs=1)
    yield Figure("gateway: 1,000,000 requests", ten_days.seconds / day.seconds, "× 100,000", 12)
    yield Figure("gateway: 1,000,000 requests, peak memory", ten_days.peak_mb, "MB", 2000)


def long_runs(folder, seed):
    path = inputs.write(folder / "turns.jsonl", Shape(requests=3000, result_bytes=60), seed)
    (check,) = race(command("check", path), runs=1)
    yield Figure("3,000 turns: check, peak memory", check.peak_mb, "MB", 150)
    for turns in (3000, 6000):
        inputs.write(path, Shape(requests=turns, result_bytes=200, window=20, envelopes=True), seed)
        report = command("report", path, "--force", "-o", folder / "report.html")
        check, *costs = race(command("check", path), command("fix", path), report, runs=1)
        name = f"a sliding window, {turns:,} turns"
        yield Figure(f"{name}: check, peak memory", check.peak_mb, "MB")
        peak = max(cost.peak_mb for cost in costs) / check.peak_mb
        yield Figure(f"{name}: fix or report, peak memory", peak, "× check", 2)


def diffs(folder, seed):
    chance = random.Random(seed)
    prose, other = (inputs.corpus(chance, 1_000_000)[:1_000_000] for _ in range(2))

    def edited(text, count):
        for at in chance.sample(range(len(text)), count):
            text = f"{text[:at]}Z{text[at + 1 :]}"
        return text

    pairs = {
        "5 edits": (prose, edited(prose, 5), 100),
        "1,000 edits": (prose, edited(prose, 1000), 100),
        "unrelated text": (prose, other, 400),
        "repetitive text": ("ab" * 500_000, edited("ab" * 500_000, 500), 400),
    }
    for name, (*texts, target) in pairs.items():
        bodies = [{"messages": [{"role": "user", "content": text}]} for text in texts]
        requests = [exchange.request for exchange in from_records(bodies).exchanges]
        best = min(_first_screen_of_diff(*requests) for _ in range(3))
        yield Figure(f"diff of 1 MB: {name}", best * 1000, "ms", target)


def _first_screen_of_diff(before, after):
    started = time.perf_counter()
    rows = DiffRows(diff_requests(before, after), DiffOptions(width=160))
    list(islice(rows, 45))
    return time.perf_counter() - started


def app(folder, seed):
    paths = {
        "a sample": samples()["healthy_loop"],
        "700 MB": inputs.write(folder / "x", Shape(), seed),
    }
    for name, path in paths.items():
        yield Figure(f"first frame: {name}", timing.first_frame(path).ratio, "× an empty app", 1.5)
    for name, keys in (
        ("100,000 requests", timing.keys_on_long_timeline()),
        ("2,000 messages", timing.keys_in_long_conversation()),
    ):
        yield Figure(f"key press, to the first change: {name}", keys.answer_ms, "ms at p95", 30)
        yield Figure(f"key press, to the last change: {name}", keys.settled_ms, "ms at p95", 40)


def app_on_gateway(folder, seed):
    path = traffic.write(folder / "day.jsonl", Traffic(), seed)
    (check,) = race(command("check", path), runs=1)
    loading = min(timing.loading(path) for _ in range(2))
    yield Figure("app on a gateway: first break on screen", loading.first_break_seconds, "s", 1)
    yield Figure("app on a gateway: loaded", loading.loaded_seconds / check.seconds, "× check", 1.3)
    yield Figure("app on a gateway: slowest key while loading", loading.slowest_key_ms, "ms")
    path = traffic.write(folder / "hour.jsonl", Traffic(requests=20_015), seed)
    yield Figure("app: one more exchange after 20,000", timing.one_more_exchange_ms(path), "ms", 1)


def recorder(folder, seed):
    latency = measure_latency()
    yield Figure("record: added to the first byte of 1 MB", latency.added_ms, "ms", 5)
    yield Figure("record: lost or mixed up, with 50 streams held", latency.damaged, "", 0)


def rehearse(folder, seed):
    for name, thread in (("whole histories", False), ("a thread", True)):
        first, middle, last = live.rehearse_ms(5000, seed, thread=thread)
        yield Figure(f"rehearse, 5,000 turns of {name}: median", middle, "ms", 5)
        yield Figure(f"rehearse, {name}: the first 100", first, "ms", 5)
        yield Figure(f"rehearse, {name}: the last 100", last, "ms", 5)


def session(folder, seed):
    for name, took in zip(("preview", "add"), live.session_ms(1000), strict=True):
        yield Figure(f"Session.{name}: 1,000 turns, beyond serialising the body", took, "ms", 1)
    half, whole = live.session_peaks_mb(30_000)
    yield Figure("Session: peak memory after 15,000 short requests", half, "MB")
    yield Figure("Session: after 30,000, against that", whole / half, "×", 1.2)


def one_more(folder, seed):
    usual, worst, summary = live.one_more_ms(folder / "live.jsonl", 20_000)
    yield Figure("record: one more exchange after 20,000, median", usual, "ms", 1)
    yield Figure("record: the slowest of 100 more", worst, "ms")
    yield Figure("record: the summary after Ctrl+C", summary, "ms", 1000)


SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        large,
        formats,
        scaling,
        small,
        features,
        gateway,
        million,
        long_runs,
        diffs,
        app,
        app_on_gateway,
        recorder,
        rehearse,
        session,
        one_more,
    )
}
