"""Runs the user's command as if it had been started directly."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_SIGNALS: list[int] = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_KILLED_BY_SIGNAL = 128


@contextmanager
def on_signals(handle: Callable[[int], object]) -> Iterator[None]:
    """Calls `handle` for the signals that would otherwise end this process."""
    # Under nohup a hang-up is ignored, and the command should inherit that.
    ignored = [n for n in _SIGNALS if n != signal.SIGINT and signal.getsignal(n) is signal.SIG_IGN]
    before = {
        number: signal.signal(number, lambda number, _: handle(number))
        for number in _SIGNALS
        if number not in ignored
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Command:
    """It has our stdin, stdout and stderr, and gets each signal once."""

    def __init__(self, words: Sequence[str], variables: Mapping[str, str]) -> None:
        """Raises `OSError` if it cannot be started."""
        # To use a terminal it must stay in our process group. With none, a group of its own
        # keeps a signal that is sent to our group from reaching it twice.
        self._has_own_group = sys.platform != "win32" and _foreground_group() is None
        self._process = subprocess.Popen(
            words,
            # Windows finds `npm.cmd` for `npm` only this way.
            executable=shutil.which(words[0]),
            env={**os.environ, **variables},
            close_fds=False,
            process_group=0 if self._has_own_group else None,
        )

    def pass_on(self, number: int) -> None:
        if self._process.returncode is not None or _reached_it_from_the_keyboard(number):
            return
        with suppress(OSError):
            (os.killpg if self._has_own_group else os.kill)(self._process.pid, number)

    def wait(self) -> int:
        """The exit code as a shell reports it."""
        code = self._process.wait()
        return _KILLED_BY_SIGNAL - code if code < 0 else code


def _reached_it_from_the_keyboard(number: int) -> bool:
    if sys.platform == "win32":
        return number == signal.SIGINT
    return number in (signal.SIGINT, signal.SIGQUIT) and _foreground_group() == os.getpgrp()


def _foreground_group() -> int | None:
    """The process group that our terminal's keys reach. None without a terminal."""
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None
