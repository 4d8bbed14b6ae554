"""Times the installed app in a pseudo-terminal, from outside. Needs POSIX."""

import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from inspector.settings import PATH_VARIABLE
from tests.benchmark import inputs

_APP = ("-m", "inspector")
_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("quit")

Empty().run()
"""
_COLUMNS, _ROWS = 160, 45
_QUIET = 0.12
_PAGE_UP, _PAGE_DOWN = "\x1b[5~", "\x1b[6~"


class FirstFrame(NamedTuple):
    empty_ms: float
    app_ms: float

    @property
    def ratio(self):
        return self.app_ms / self.empty_ms


class KeyPresses(NamedTuple):
    """Each at the 95th percentile."""

    answer_ms: float
    """From a key to the first change on the screen."""
    settled_ms: float
    """To the last change, which includes the tab that is laid out in the background."""


def first_frame(capture, runs=15):
    """The median time from starting the process to its first drawn frame, in alternating runs."""
    programs = (("-c", _EMPTY_APP), (*_APP, str(capture)))
    with tempfile.TemporaryDirectory() as cache:
        # The first run compiles both to bytecode, as an installer would have.
        python = ("-X", f"pycache_prefix={cache}")
        times = [[_launch(*python, *each) for each in programs] for _ in range(runs + 1)][1:]
    return FirstFrame(*map(statistics.median, zip(*times, strict=True)))


def keys_on_long_timeline(requests=100_000, rounds=8):
    """Steps, pages, jumps and breaks in the timeline, with the Why tab following."""
    keys = ["j", "j", _PAGE_DOWN, "e", "k", "G", "k", _PAGE_UP, "E", "j", "g", "e"]
    with tempfile.TemporaryDirectory() as folder:
        capture = write_short_conversations(Path(folder, "many.jsonl"), requests)
        return key_presses(capture, requests, [], keys * rounds)


def keys_in_long_conversation(messages=2000, rounds=8):
    """Steps, pages, jumps and folds in the Messages tab, and steps between its last requests."""
    keys = ["K", "G", "k", _PAGE_UP, "T", "g", "j", "l", "h", _PAGE_DOWN, "t", "J"]
    shape = inputs.Shape(requests=messages // 2, result_bytes=40, envelopes=True)
    with tempfile.TemporaryDirectory() as folder:
        capture = inputs.write(Path(folder, "long.jsonl"), shape, seed=1)
        return key_presses(capture, shape.requests, ["G", "3"], keys * rounds)


def key_presses(capture, requests, opening, keys):
    """`opening` keys are not timed. Each of `keys` must change the screen."""
    with _terminal(*_APP, str(capture)) as terminal:
        read_until(terminal, f"{requests:,} requests")
        while _drain(terminal, quiet=1):
            pass
        times = [_press(terminal, key) for key in (*opening, *keys)][len(opening) :]
    return KeyPresses(*(statistics.quantiles(each, n=20)[-1] for each in zip(*times, strict=True)))


def write_short_conversations(path, requests, turns=5):
    """Bare bodies. In every tenth conversation, `system` changes in the last request."""
    with path.open("w", encoding="utf-8") as file:
        for number in range(requests):
            conversation, turn = divmod(number, turns)
            if not turn:
                messages = [{"role": "user", "content": f"Task {conversation}"}]
            edited = turn == turns - 1 and conversation % 10 == 0
            body = {"model": inputs.MODEL, "system": "Be brief." if edited else "Be careful."}
            print(json.dumps(body | {"messages": messages}), file=file)
            thought = {"type": "thinking", "thinking": "Hm.", "signature": f"c2ln{number:060}"}
            messages += (
                {"role": "assistant", "content": [thought, {"type": "text", "text": "Done."}]},
                {"role": "user", "content": f"Step {turn}"},
            )
    return path


def _launch(*arguments):
    started = time.perf_counter()
    with _terminal(*arguments) as terminal:
        read_until(terminal, "quit")
        return (time.perf_counter() - started) * 1000


def _press(terminal, key):
    started = time.perf_counter()
    os.write(terminal, key.encode())
    if not select.select([terminal], [], [], 10)[0]:
        raise TimeoutError(f"{key!r} changed nothing")
    arrivals = _drain(terminal, _QUIET)
    return (arrivals[0] - started) * 1000, (arrivals[-1] - started) * 1000


def _drain(terminal, quiet):
    """When each piece of output came, until there was none for `quiet` seconds."""
    arrivals = []
    while select.select([terminal], [], [], quiet)[0]:
        arrivals.append(time.perf_counter())
        os.read(terminal, 1 << 16)
    return arrivals


def read_until(terminal, text, patience=600):
    seen = b""
    while text.encode() not in seen:
        if not select.select([terminal], [], [], patience)[0]:
            raise TimeoutError(f"{text!r} never came")
        seen = seen[-len(text) :] + os.read(terminal, 1 << 16)


@contextmanager
def _terminal(*arguments):
    ours, theirs = os.openpty()
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {
            "TERM": "xterm-256color",
            "PYTHONDONTWRITEBYTECODE": "",
            "COLUMNS": str(_COLUMNS),
            "LINES": str(_ROWS),
            "XDG_STATE_HOME": home,
            PATH_VARIABLE: str(Path(home, "settings.toml")),
        }
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen([sys.executable, *arguments], env=environment, **streams) as process:
            os.close(theirs)
            try:
                yield ours
            finally:
                process.kill()
                os.close(ours)
