"""The library: check a capture, rehearse an agent, or guard a session as it runs."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import IOBase
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from inspector.base.errors import InputError
from inspector.base.gc_tuning import growing_heap
from inspector.base.json import dumps, loads, object_at
from inspector.base.text import safe
from inspector.capture.calls import Builder, Call
from inspector.capture.formats.native import NATIVE
from inspector.capture.load import from_records, load
from inspector.engine.engine import Analysis, Engine, Options
from inspector.engine.verdict import Account, Behavior, Verdict
from inspector.findings.conclusion import Status, conclude, exit_status
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.protocol.exchange import Capture, Exchange, Place
from inspector.render.check import check_lines
from inspector.render.json import (
    FindingResult,
    RequestResult,
    Unreadable,
    as_json,
    finding_results,
    request_result,
    request_results,
    unreadable,
)
from inspector.render.lines import plain_text

FilePath = str | PathLike[str]

_WIDTH = 100
_FEWEST_READS_PER_SWEEP = 200


class Result:
    """The fields of `check --json`. `str` gives the command's text, down to its conclusion."""

    def __init__(self, diagnosis: Diagnosis, *, require_thinking: bool = False) -> None:
        self._diagnosis = diagnosis
        self._conclusion = conclude(diagnosis, require_thinking=require_thinking)
        self.exit_code = int(self._conclusion.status)
        self.headline = self._conclusion.headline
        self.notes = diagnosis.notes

    # A test that only asks whether all is well should not pay for these.
    @cached_property
    def requests(self) -> list[RequestResult]:
        return request_results(self._diagnosis)

    @cached_property
    def findings(self) -> list[FindingResult]:
        return finding_results(self._diagnosis)

    @cached_property
    def errors(self) -> list[Unreadable]:
        return unreadable(self._diagnosis)

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0."""
        return self.exit_code == Status.CLEAN

    def to_dict(self) -> dict[str, Any]:
        """Equal to the parsed output of `check --json`."""
        encoded = msgspec.json.encode(as_json(self._diagnosis, self._conclusion))
        return msgspec.json.decode(encoded, type=dict[str, Any])

    def assert_clean(self, *, cache: bool = False, require_thinking: bool = False) -> None:
        """Raises `AssertionError` with the command's text, unless the command would exit with 0.

        `cache` also fails on what breaks only the prompt cache, and `require_thinking` on a
        capture in which no block was judged.
        """
        __tracebackhide__ = True
        misses_cache = any(finding.breaks != "nothing" for finding in self._diagnosis.findings)
        status = exit_status(self._diagnosis, self._conclusion.tally, require_thinking)
        if not self.ok or status is not Status.CLEAN or (cache and misses_cache):
            raise AssertionError(f"the session is not clean\n\n{self}")

    def __bool__(self) -> bool:
        # Without this, `assert check(path)` would pass for every capture.
        return self.ok

    def __str__(self) -> str:
        problems = [safe(str(problem)) for problem in self._diagnosis.capture.problems]
        lines = map(plain_text, check_lines(self._diagnosis, self._conclusion, _WIDTH))
        return "\n".join((*problems, *map(str.rstrip, lines)))

    def __repr__(self) -> str:
        causes = list(dict.fromkeys(str(finding.cause) for finding in self._diagnosis.findings))
        requests = len(self._diagnosis.verdicts)
        return f"<Result exit_code={self.exit_code} requests={requests} causes={causes}>"


def check(
    source: FilePath | Mapping[str, Any] | Iterable[FilePath] | Iterable[Mapping[str, Any]],
    *,
    account: Account | None = None,
    behavior: Behavior | None = None,
    model: str | None = None,
    format: str | None = None,
) -> Result:
    """Judge files or folders, or request bodies and native records given as dicts.

    The keywords are the command's options. What cannot be read is listed in `Result.errors`;
    a wrong call raises `InputError`.
    """
    options = _engine_options(account, behavior, model)
    with growing_heap():
        return Result(diagnose(_capture(source, format), options))


def _capture(source: Any, format: str | None) -> Capture:
    if isinstance(source, list) and _all_one_history(source):
        raise InputError(
            "every request holds the same list of messages, which was changed after it was "
            "sent: keep a copy.deepcopy of each"
        )
    items: Iterator[Any] = iter(
        [source] if isinstance(source, str | PathLike | Mapping) else source
    )
    first = next(items, None)
    if first is None:
        raise InputError("there is nothing to check: the list is empty")
    if isinstance(first, str | PathLike):
        paths: list[Any] = [first, *items]
        return load(paths, format=format)
    return from_records(map(_as_sent, chain([first], items)))


def _all_one_history(bodies: list[Any]) -> bool:
    histories = {id(object_at(body).get("messages", body)) for body in bodies}
    return (
        len(bodies) > 1
        and len(histories) == 1
        and isinstance(bodies[0], dict)
        and all(body == bodies[0] for body in bodies)
    )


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
    from inspector.serve import live, replies, runs

    script = replies.Script(
        tools=replies.named_tools(tools),
        rounds=replies.DEFAULT_ROUNDS if rounds is None else rounds,
        strict=strict,
        usage_scale=usage_scale,
        seed=seed,
    )
    console, path = live.SilentConsole(_WIDTH), None if output is None else Path(output)
    with ExitStack() as resources:
        run = runs.RehearsalRun(script, _engine_options(account), path, port, console, resources)
        rehearsal = Rehearsal(run.url)
        rehearsal.warnings = console.said
        try:
            with run.serving(), run.pointed_at():
                yield rehearsal
        finally:
            diagnosis = run.diagnosis()
            rehearsal.result = Result(diagnosis, require_thinking=not diagnosis.verdicts)
            rehearsal.reach = run.reach(diagnosis)
            run.settle_file()


class RepairResult(msgspec.Struct, frozen=True, kw_only=True):
    body: dict[str, Any]
    """A copy, to send in place of the one given. Its `messages` are the history from now on."""
    betas: list[str]
    """The beta values that the changes need."""
    passes: bool
    """Nothing in it is known to fail."""
    sent: int
    kept: int
    """Of the thinking blocks that were `sent`."""
    warnings: list[str]


class Session:
    """Judges requests as a program makes them. Any thread may call it.

    Beyond either limit, the conversation that was used longest ago is forgotten.
    """

    def __init__(
        self,
        *,
        account: Account | None = None,
        max_conversations: int = 1000,
        max_requests: int = 10_000,
    ) -> None:
        if min(max_conversations, max_requests) < 1:
            raise InputError("a session must hold at least one conversation and one request")
        self._engine, self._builder = Engine(_engine_options(account)), Builder()
        self._max_conversations, self._max_requests = max_conversations, max_requests
        self._lock = threading.RLock()
        self._conversations: dict[int, None] = {}
        """From the one that was used longest ago."""
        self._held: dict[int, Verdict] = {}
        # The engine's own analysis is a copy, which would cost more the more is held.
        self._lookup = Analysis((), self._engine.options, {}, frozenset(), self._held)
        self._added = self._reads = 0

    def preview(self, body: Mapping[str, Any]) -> RequestResult:
        """The verdict that a request would get if it were sent now. Nothing is stored."""
        with self._lock:
            return request_result(self._engine.preview(self._read(body)), self._lookup)

    def repair(
        self,
        body: Mapping[str, Any],
        strategy: Literal["auto", "restore", "strip-failing", "strip-all"] = "auto",
    ) -> RepairResult:
        """A body that passes, with as much thinking as is safe. Nothing is stored."""
        # Imported late: most programs never need the fixes.
        from inspector.fixes.repair import STRATEGIES, repair_next

        if strategy not in STRATEGIES:
            raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}")
        with self._lock:
            exchange = self._read(body)
            done = repair_next(self._engine, exchange, strategy)
            repaired = loads(dumps(done.body()))
        return RepairResult(
            body=_as_keywords(repaired, body, exchange, done.betas),
            betas=list(done.betas),
            passes=done.passes,
            sent=done.sent,
            kept=done.kept,
            warnings=list(done.warnings),
        )

    def add(self, body: Mapping[str, Any], response: Any = None) -> RequestResult:
        """Store a request that was sent, with the message that came back or the SDK's error."""
        with self._lock:
            engine = self._engine
            verdict = engine.add(self._read(body, response))
            self._added += 1
            # Later evidence may have moved earlier requests to other conversations.
            for each in (*map(engine.verdict, engine.take_revised()), verdict):
                self._held[each.number] = each
                self._conversations.pop(each.conversation, None)
                self._conversations[each.conversation] = None
            result = request_result(verdict, self._lookup)
            while self._conversations and (
                len(self._conversations) > self._max_conversations
                or len(self._held) > self._max_requests
            ):
                self.forget(next(iter(self._conversations)))
            return result

    def forget(self, conversation: int) -> None:
        """Free a conversation, by its number in a result. Its blocks are unknown from then on."""
        with self._lock:
            self._conversations.pop(conversation, None)
            for verdict in self._engine.conversation(conversation):
                del self._held[verdict.number]
            self._engine.forget(conversation)

    def result(self) -> Result:
        """What `check` says of the requests that are held. It numbers them from 1."""
        with self._lock:
            exchanges = tuple(verdict.exchange for verdict in self._held.values())
        return Result(diagnose(Capture(exchanges), self._engine.options))

    def _read(self, body: Mapping[str, Any], response: Any = None) -> Exchange:
        """By way of JSON, so nothing is shared with a caller who goes on editing."""
        if not isinstance(body, Mapping):
            raise InputError("a request is a dict: its body, or the keywords of messages.create")
        self._reads += 1
        if self._reads > max(len(self._held), _FEWEST_READS_PER_SWEEP):
            self._sweep()
        place = Place("session", str(self._added + 1))
        call = Call(place=place, fidelity=NATIVE, body=_as_sent(body))
        answer = None
        if response is not None:
            call.status = getattr(response, "status_code", None)
            failed = isinstance(response, Exception)
            call.response = _as_sent(getattr(response, "body", None) if failed else response)
            answer, _ = self._builder.response(call)
            if not (failed or (answer and (answer.reply or answer.error))):
                raise InputError("a response is a whole message or an error, and not a stream")
        return self._builder.exchange(call, self._builder.body(call), None, answer)

    def _sweep(self) -> None:
        """Frees the messages of forgotten requests, and of those that were only previewed."""
        wanted: set[object] = set()
        for verdict in self._held.values():
            request = verdict.request
            wanted.update(request.messages, (request.system, request.tools, verdict.exchange.reply))
        before, self._builder, self._reads = self._builder, Builder(), 0
        self._builder.pool.take_over(before.pool, wanted)


def _as_keywords(
    repaired: dict[str, Any], given: Mapping[str, Any], read: Exchange, betas: Iterable[str]
) -> dict[str, Any]:
    """A repaired body in the shape that it was given in: with the SDK's options, and its tokens."""
    fields = read.request.body()
    keywords = {key: value for key, value in repaired.items() if value is not None}
    extra = object_at(given.get("extra_body"))
    # A parameter may be an object that JSON cannot hold, such as the class in `output_format`.
    unchanged = {key for key, value in read.request.params.items() if repaired.get(key) == value}
    as_given = (unchanged - extra.keys()) | (given.keys() - fields.keys()) | {"mcp_servers"}
    keywords |= {key: given[key] for key in given if key in as_given}
    if extra:
        inside = {key: keywords.pop(key) for key in extra if key in keywords}
        keywords["extra_body"] = inside | {
            key: extra[key] for key in extra.keys() & {"mcp_servers"}
        }
    if isinstance(given.get("betas"), list | tuple):
        keywords["betas"] = list(dict.fromkeys([*given["betas"], *betas]))
    return keywords


def _engine_options(
    account: Account | None, behavior: Behavior | None = None, model: str | None = None
) -> Options:
    for name, value, kind in (("account", account, Account), ("behavior", behavior, Behavior)):
        if value is not None and value not in get_args(kind):
            raise InputError(f"{name} must be {' or '.join(get_args(kind))}, not {value!r}")
    return Options.from_settings(account, behavior, model)


def _as_sent(record: Any) -> bytes:
    return dumps(record, convert=_plain)


def _plain(value: Any) -> Any:
    """What the SDK would send for a value that is not JSON."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        # The SDK keeps some fields of a block to itself, such as `parsed_output`.
        unsent = getattr(value, "__api_exclude__", None)
        fields = value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent)
        if isinstance(fields, dict) and isinstance(fields.get("content"), list):
            fields["content"] = value.content
        return fields
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, bytes):
        return list(value)
    if isinstance(value, Iterator) and not isinstance(value, IOBase):
        raise InputError(
            "reading an iterator would use it up: pass a list or a message, not a stream"
        )
    # `NOT_GIVEN` and `omit` are false, and the API reads null as absent.
    return repr(value) if value else None
