"""`rehearse`: the offline API, for the length of a block."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from inspector.api.checking import WIDTH, FilePath, Result, engine_options
from inspector.engine.verdict import Account
from inspector.render.lines import Line, plain_text


class Rehearsal:
    """The offline API of a `rehearse` block."""

    result: Result
    """What the session comes to. There once the block has ended, as is `reach`."""
    reach: list[str]
    """Sentences on how far the run went, and on what it never put to the test."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.warnings: list[str] = []
        """What the command would have said on the way, such as a path that is not served."""


@contextmanager
def rehearse(
    tools: Iterable[str] | Mapping[str, dict[str, Any] | None] = (),
    *,
    rounds: int | None = None,
    strict: bool = False,
    account: Account | None = None,
    usage_scale: float = 1,
    seed: int = 0,
    output: FilePath | None = None,
    port: int = 0,
) -> Iterator[Rehearsal]:
    """Serve the offline API, and point the base URL variables at it, for the length of a block.

    The keywords are the command's options. Make your client inside the block: one that was made
    earlier keeps its own URL and key.
    """
    # Imported late: aiohttp is slow to load, and `check` does without it.
    from inspector.serve import replies, runs

    script = replies.Script(
        tools=replies.named_tools(tools),
        rounds=replies.DEFAULT_ROUNDS if rounds is None else rounds,
        strict=strict,
        usage_scale=usage_scale,
        seed=seed,
    )
    console, path = _Warnings(), None if output is None else Path(output)
    with ExitStack() as resources:
        run = runs.RehearsalRun(script, engine_options(account), path, port, console, resources)
        rehearsal = Rehearsal(run.url)
        rehearsal.warnings = console.said
        try:
            with run.serving(), _environment(run.environment()):
                yield rehearsal
        finally:
            diagnosis = run.diagnosis()
            rehearsal.result = Result(diagnosis, require_thinking=not diagnosis.verdicts)
            rehearsal.reach = run.reach(diagnosis)
            run.settle_file()


class _Warnings:
    """A console that prints nothing."""

    has_colour, quiet = False, True

    def __init__(self) -> None:
        self.said: list[str] = []

    def width(self) -> int:
        return WIDTH

    def say(self, message: str) -> None:
        self.said.append(message)

    def show(self, lines: list[Line]) -> None:
        self.said += map(plain_text, lines)


@contextmanager
def _environment(wanted: Mapping[str, str]) -> Iterator[None]:
    """Afterwards it puts back only the variables that it changed."""

    def assign(values: Mapping[str, str]) -> None:
        for name in changed:
            if name in values:
                os.environ[name] = values[name]
            else:
                os.environ.pop(name, None)

    before = dict(os.environ)
    changed = {name for name, _ in before.items() ^ wanted.items()}
    assign(wanted)
    try:
        yield
    finally:
        assign(before)
