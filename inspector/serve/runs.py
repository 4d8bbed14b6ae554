"""Puts a run together: a recording through the proxy, or a rehearsal against the offline API."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from inspector.base.text import counted, in_a_row, preview
from inspector.engine.engine import Options
from inspector.engine.verdict import Verdict
from inspector.findings.conclusion import Status, conclude
from inspector.findings.diagnosis import Diagnosis
from inspector.render.lines import Line, Span, wrap_all
from inspector.serve.live import CheckerProcess, Console, LiveChecker, open_line, summary_lines
from inspector.serve.offline import OfflineApi
from inspector.serve.proxy import Proxy
from inspector.serve.replies import Script
from inspector.serve.routing import Upstreams, offline_variables
from inspector.serve.server import LOOPBACK, Service, listen
from inspector.serve.writer import CaptureFile, CaptureWriter, Secrets

_MOST_TOOLS_LISTED = 30
_MINUTE = 60
_MISSED_BECAUSE = (
    "The client may have a base URL in its code or settings, run in a container or on another "
    "machine, or have stopped before its first call"
)


class Run(ABC):
    """Making one raises `InputError` for a wrong call. What it opens is left to `resources`."""

    opening: str
    """What to tell the user as it starts."""
    variables: dict[str, str]
    """What points a client at it."""
    _service: Service
    _writer: CaptureWriter | None = None

    def __init__(self, port: int, console: Console, resources: ExitStack) -> None:
        self._console, self._listener = console, resources.enter_context(listen(port))
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://{LOOPBACK}:{self.port}"

    def environment(self) -> dict[str, str]:
        changed = {**os.environ, **self.variables}
        if "ANTHROPIC_FOUNDRY_BASE_URL" in self.variables:
            # The SDK refuses to have both.
            changed.pop("ANTHROPIC_FOUNDRY_RESOURCE", None)
        return changed

    @contextmanager
    def pointed_at(self) -> Iterator[None]:
        """Gives this process the environment. It puts back only the variables that it changed."""

        def assign(values: dict[str, str]) -> None:
            for name in changed:
                if name in values:
                    os.environ[name] = values[name]
                else:
                    os.environ.pop(name, None)

        before, wanted = dict(os.environ), self.environment()
        changed = {name for name, _ in before.items() ^ wanted.items()}
        assign(wanted)
        try:
            yield
        finally:
            assign(before)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """When it is left, every exchange has been written."""
        with (
            closing(self._writer) if self._writer else nullcontext(),
            self._service.serving(self._listener),
        ):
            yield

    @abstractmethod
    def finish(self, command_status: int | None) -> int:
        """Shows the summary, and gives the exit code."""

    def settle_file(self) -> None:
        """Once it has served: says what the capture lacks, and removes it if it is empty."""
        if self._writer:
            self._writer.report_losses()
            self._writer.file.discard()


class RecordingRun(Run):
    _writer: CaptureWriter

    def __init__(
        self, path: Path, upstream: str | None, port: int, console: Console, resources: ExitStack
    ) -> None:
        upstreams = Upstreams(upstream, os.environ)
        super().__init__(port, console, resources)
        upstreams.refuse_loops(self.port)
        file = resources.enter_context(closing(CaptureFile(path)))
        self._process = resources.enter_context(closing(CheckerProcess(file, console)))
        secrets = Secrets(c for each in upstreams.by_variable.values() for c in each.credentials)
        self._writer = CaptureWriter(file, secrets, console.say, self._process.notice_growth)
        self._service = Proxy(upstreams, self._writer, console.say)
        self.variables = upstreams.variables(self.url, os.environ)
        others = (
            f"clients that read {name} go on to {each}"
            for name, each in upstreams.by_variable.items()
            if each.url != upstreams.main.url
        )
        first = f"recording to {path}, from {self.url} to {upstreams.main}"
        self.opening = "\n".join((first, *others, *upstreams.left_alone))

    def finish(self, command_status: int | None) -> int:
        self._process.summarise()
        self._writer.report_losses()
        if not (self._writer.file.lines or self._writer.missed):
            self._console.say(
                f"no Messages request arrived. {_MISSED_BECAUSE}. A Vertex, Foundry or Bedrock "
                "client is recorded only if its own base URL variable is set"
            )
        if command_status is not None:
            return command_status
        return Status.UNREADABLE if self._writer.missed else Status.CLEAN


class RehearsalRun(Run):
    _service: OfflineApi

    def __init__(
        self,
        script: Script,
        options: Options,
        path: Path | None,
        port: int,
        console: Console,
        resources: ExitStack,
    ) -> None:
        super().__init__(port, console, resources)
        if path:
            file = resources.enter_context(closing(CaptureFile(path)))
            self._writer = CaptureWriter(file, Secrets(), console.say, rehearsed=True)
        self._script, self._account, self._checker = script, options.account, LiveChecker(options)
        self._service = OfflineApi(
            script, self._checker, self._writer, console.say, self._show_breaks
        )
        self.variables = offline_variables(self.url, os.environ)
        self.opening = f"rehearsing on {self.url}" + (f", and recording to {path}" if path else "")

    def diagnosis(self) -> Diagnosis:
        return self._checker.so_far(self._service.problems)

    def finish(self, command_status: int | None) -> int:
        diagnosis = self.diagnosis()
        if diagnosis.verdicts or diagnosis.capture.problems:
            status = self._summarise(diagnosis)
        else:
            status, refused = Status.UNJUDGED, self._service.turned_away
            why = f"{counted(refused, 'request')} had to be turned away, as said above"
            self._console.say(
                f"no Messages request was answered. {why if refused else _MISSED_BECAUSE}"
            )
        self.settle_file()
        if command_status:
            self._console.say(f"the command exited with {command_status}")
        return status or command_status or 0

    def _summarise(self, diagnosis: Diagnosis) -> Status:
        console, conclusion = self._console, conclude(diagnosis)
        reach: list[Line] = [[Span(sentence, "muted")] for sentence in self.reach(diagnosis)]
        console.show([[], *wrap_all(reach, console.width(), hanging=2)])
        console.show(summary_lines(diagnosis, conclusion, console.width()))
        if self._writer:
            account = ("--account", self._account) if self._account else ()
            console.show([open_line(self._writer.file.path, *account)])
        return conclusion.status

    def reach(self, diagnosis: Diagnosis) -> list[str]:
        """Sentences on how far the run went, and on what it never put to the test."""
        answered = [verdict for verdict in diagnosis.verdicts if verdict.exchange.reply]
        refused = self._service.turned_away
        unjudged = (
            [f"Turned away, and not judged: {counted(refused, 'request')}."] if refused else []
        )
        if not answered:
            return ["No request got a reply.", *unjudged]
        messages = max(len(verdict.request.messages) for verdict in answered)
        return [
            f"The longest history had {counted(messages, 'message')}, and the largest prompt was "
            f"reported as {counted(self._service.most_tokens, 'token')}.",
            *unjudged,
            *self._tools_left_out(),
            f"Not put to the test: {'; '.join(self._untested(answered, diagnosis))}.",
        ]

    def _tools_left_out(self) -> Iterator[str]:
        offered = self._service.replies.offered
        named = dict.fromkeys(tool.name for tool in self._script.tools)
        if absent := [name for name in named if name not in offered]:
            yield f"Named, but never on offer as a tool that the agent runs: {_listed(absent)}."
        if unnamed := [name for name in offered if name not in named]:
            yield f"On offer, and not called unless you name them with --tool: {_listed(unnamed)}."

    def _untested(self, answered: list[Verdict], diagnosis: Diagnosis) -> Iterator[str]:
        if not any(each.exchange.reply and each.exchange.reply.calls for each in answered):
            yield "tool calls"
        if not any(map(_follows_up, answered)):
            yield "a second user turn"
        yield "limits that a longer run would reach (raise --rounds or --usage-scale)"
        met_a_clock = any(finding.looks_like == "clock" for finding in diagnosis.findings)
        times = [verdict.exchange.time or 0 for verdict in diagnosis.verdicts]
        if max(times) - min(times) < _MINUTE and not met_a_clock:
            yield "a clock or a date that changes between requests"
        if not self._script.strict:
            yield "recovery from a binding 400 (--strict)"
        yield "server tools, overloads and cut streams"

    def _show_breaks(self, verdict: Verdict) -> None:
        console = self._console
        if not console.quiet and (
            lines := self._checker.breaks(verdict, console.width(), carets=not console.has_colour)
        ):
            console.show(lines)


def _follows_up(verdict: Verdict) -> bool:
    """Whether the user speaks again after a turn that had ended."""
    if not verdict.turns:
        return False
    messages, last = verdict.request.messages, verdict.turns[-1][0]
    return not (messages[last].calls or messages[last].summary) and last < len(messages) - 1


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_TOOLS_LISTED
    shown = list(map(preview, names[:_MOST_TOOLS_LISTED]))
    return in_a_row([*shown, f"{more:,} more"] if more > 0 else shown)
