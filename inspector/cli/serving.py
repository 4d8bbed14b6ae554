"""`record` and `rehearse`: each serves on loopback for as long as the user's command runs."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from inspector.base.errors import InputError
from inspector.cli import Command, output
from inspector.cli.arguments import options_from
from inspector.render.lines import Line
from inspector.serve.replies import DEFAULT_ROUNDS, Script, named_tools

if TYPE_CHECKING:
    from inspector.serve.runs import Run

_RECORD_HELP = """\
Record a session through a proxy on loopback, and print each break as it happens.

COMMAND runs with ANTHROPIC_BASE_URL pointing at the proxy, and so does each other base URL variable
that you have set. Without one, the variables are printed, and the proxy runs until it is stopped.
Breaks and the summary go to stderr.

exit codes:
  COMMAND's own, or 128 + N if signal N ended it
  126, 127  COMMAND could not be run, or was not found
  2         the call is wrong; without COMMAND, also when a request could not be recorded
  0         otherwise
"""
_RECORD_EXAMPLES = """\
  thinking-inspector record -o session.jsonl -- python my_agent.py
  thinking-inspector record -o session.jsonl --port 8080
  thinking-inspector record -o session.jsonl --upstream https://gateway.example.com -- npm start"""

_REHEARSE_HELP = """\
Run an agent against an offline Messages API that enforces the check, and print each break.

No key and no network are needed. COMMAND runs with a dummy key, and with every known base URL
variable pointing at the offline API. Without one, the variables are printed, and the API runs until
it is stopped. Your agent's tools are real, so only those that you name are called.

exit codes, the first that applies:
  126, 127  COMMAND could not be run, or was not found
  2         the call is wrong
  1         a block fails, or a request is malformed
  3         no request arrived, or blocks were sent back and none could be judged
  COMMAND's own otherwise
"""
_REHEARSE_EXAMPLES = """\
  thinking-inspector rehearse --tool read_file -- python my_agent.py
  thinking-inspector rehearse --tool 'read_file={"path": "README.md"}' --rounds 40 -- npm start
  thinking-inspector rehearse --tool search --usage-scale 200 -o session.jsonl -- python my_agent.py
  thinking-inspector rehearse --strict --port 8080"""

_PORTS = range(1 << 16)
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_SIGNALS: list[int] = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
_CANNOT_RUN, _NOT_FOUND, _KILLED_BY_SIGNAL = 126, 127, 128


def _configure_record(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s -o OUT [--upstream URL] [--port N] [--quiet] [-- COMMAND...]"
    parser.add_argument(
        "--upstream",
        metavar="URL",
        help="where requests go (default: ANTHROPIC_BASE_URL, else the Claude API)",
    )
    _add_serving(parser, needs_output=True)


def _configure_rehearse(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [--tool NAME[=JSON]]... [-o OUT] [options] [-- COMMAND...]"
    parser.add_argument(
        "--tool",
        action="append",
        default=[],
        metavar="NAME[=JSON]",
        help="call this tool, with these arguments or ones built from its schema (may be repeated)",
    )
    parser.add_argument(
        "--rounds",
        type=int,
        default=DEFAULT_ROUNDS,
        metavar="N",
        help="rounds of tool calls ahead of each final reply (default: %(default)s)",
    )
    parser.add_argument(
        "--strict", action="store_true", help="refuse failing thinking with a 400, as the API would"
    )
    parser.add_argument(
        "--account", choices=("new", "old"), help="new: created on or after 2026-08-31 (default)"
    )
    parser.add_argument(
        "--usage-scale",
        type=float,
        default=1,
        metavar="X",
        help="report X times as many tokens, so that thresholds trip early",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="vary the replies")
    _add_serving(parser, needs_output=False)


def _add_serving(parser: ArgumentParser, *, needs_output: bool) -> None:
    meaning = "the capture, which must be new"
    parser.add_argument("-o", "--output", required=needs_output, metavar="OUT", help=meaning)
    parser.add_argument(
        "--port", type=_port, default=0, metavar="N", help="listen here (default: a free port)"
    )
    parser.add_argument(
        "-q", "--quiet", action="store_true", help="print no breaks, only faults and the summary"
    )
    parser.add_argument(
        "command", nargs=REMAINDER, metavar="COMMAND", help="the program to run, and its arguments"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) not in _PORTS:
        raise ArgumentTypeError(f"must be a number from 0 to {_PORTS[-1]}")
    return int(text)


def _record(arguments: Namespace) -> int:
    # Imported late: aiohttp is slow to load, and help and completion do without it.
    from inspector.serve.runs import RecordingRun

    options_from(arguments)  # Faulty settings are refused now, not at the first request.
    return _serve(arguments, partial(RecordingRun, Path(arguments.output), arguments.upstream))


def _rehearse(arguments: Namespace) -> int:
    from inspector.serve.runs import RehearsalRun

    script = Script(
        tools=named_tools(arguments.tool),
        rounds=arguments.rounds,
        strict=arguments.strict,
        usage_scale=arguments.usage_scale,
        seed=arguments.seed,
    )
    path = Path(arguments.output) if arguments.output else None
    return _serve(arguments, partial(RehearsalRun, script, options_from(arguments), path))


def _serve(arguments: Namespace, start: "Callable[[int, _StderrConsole, ExitStack], Run]") -> int:
    """Serves until the command ends, or without one until a signal comes. Gives the exit code."""
    if arguments.output == "-":
        raise InputError("a recording goes to a file: give -o a name")
    words, stdout = arguments.command[arguments.command[:1] == ["--"] :], sys.stdout
    # What the command prints can be piped on as if we were not there.
    with (
        redirect_stdout(sys.stderr),
        ThreadPoolExecutor(1, "console") as thread,
        ExitStack() as resources,
    ):
        console = _StderrConsole(thread, quiet=arguments.quiet)
        run = start(arguments.port, console, resources)
        try:
            with _Supervisor() as supervisor, run.serving():
                console.say(run.opening)
                if words:
                    console.flush()
                    status = supervisor.run(words, run.environment())
                else:
                    console.say("set this where the client runs, and stop with Ctrl+C:")
                    console.flush()
                    _print_exports(run, stdout)
                    supervisor.wait_for_signal()
        except _CannotRun as error:
            run.settle_file()
            console.say(str(error))
            return error.status
        return run.finish(status if words else None)


def _print_exports(run: "Run", stdout: TextIO) -> None:
    stdout.writelines(
        f"export {name}={shlex.quote(text)}\n" for name, text in run.variables.items()
    )
    stdout.writelines(f"unset {name}\n" for name in os.environ.keys() - run.environment().keys())
    stdout.flush()


class _StderrConsole:
    """Prints from a thread of its own, so that a paused or closed terminal stops no request."""

    def __init__(self, thread: ThreadPoolExecutor, *, quiet: bool) -> None:
        self._thread, self.quiet, self.has_colour = thread, quiet, output.has_colour()

    def width(self) -> int:
        return output.width()

    def say(self, message: str) -> None:
        self._thread.submit(self._print, output.warn, message)

    def show(self, lines: list[Line]) -> None:
        self._thread.submit(self._print, output.print_lines, lines)

    def flush(self) -> None:
        self._thread.submit(lambda: None).result()

    @staticmethod
    def _print(write: Callable[[Any], None], what: object) -> None:
        try:
            write(what)
        except OSError:
            output.abandon(sys.stderr)


class _CannotRun(Exception):
    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"cannot run {program}: {error.strerror}")
        self.status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


class _Supervisor:
    """Runs a command as if it had been started directly: it has our streams, and each signal once.

    While entered, it takes the signals that would end this process.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._unclaimed: list[int] = []
        # To use a terminal the command must stay in our process group. With none, a group of its
        # own keeps a signal that is sent to our group from reaching it twice.
        self._has_own_group = sys.platform != "win32" and _foreground_group() is None

    def __enter__(self) -> Self:
        self._handlers_before = {
            number: signal.signal(number, self._take)
            for number in _SIGNALS
            # Under nohup a hang-up is ignored, and the command should inherit that.
            if number == signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN
        }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers_before.items():
            signal.signal(number, handler)

    def run(self, words: Sequence[str], environment: Mapping[str, str]) -> int:
        """The exit code as a shell reports it. The command decides what a signal means."""
        try:
            self._process = subprocess.Popen(
                words,
                # Windows finds `npm.cmd` for `npm` only this way.
                executable=shutil.which(words[0]),
                env=environment,
                close_fds=False,
                process_group=0 if self._has_own_group else None,
            )
        except OSError as error:
            raise _CannotRun(words[0], error) from None
        for number in self._unclaimed:
            self._pass_on(number)
        code = self._process.wait()
        return _KILLED_BY_SIGNAL - code if code < 0 else code

    def wait_for_signal(self) -> None:
        while not self._unclaimed:
            time.sleep(0.05)

    def _take(self, number: int, _: object) -> None:
        if self._process is None:
            self._unclaimed.append(number)
        elif not _reached_it_from_the_keyboard(number):
            self._pass_on(number)

    def _pass_on(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                (os.killpg if self._has_own_group else os.kill)(self._process.pid, number)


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


RECORD = Command(_RECORD_HELP, _RECORD_EXAMPLES, _configure_record, _record)
REHEARSE = Command(_REHEARSE_HELP, _REHEARSE_EXAMPLES, _configure_rehearse, _rehearse)
