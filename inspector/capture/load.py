"""Reads one file, and joins what several files gave into a capture.

Opens captures. Unreadable input becomes a `Problem`, and the rest still loads.
"""

import io
import os
import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps
from inspector.base.text import counted
from inspector.capture import formats
from inspector.capture.calls import Builder, Record
from inspector.capture.collector import OTHER_TRAFFIC, Collector, Link, LooseResponse
from inspector.capture.formats import FORMAT_NAMES
from inspector.capture.http.routes import holds_signed_history, is_other_vendors_text
from inspector.capture.json_records import JsonRecords
from inspector.capture.order import in_send_order, paired
from inspector.capture.records import finish, read_record
from inspector.capture.sources import Input, Source, find_inputs, is_archive, members
from inspector.capture.streams import CHUNK, Stream
from inspector.protocol.answer import read_error
from inspector.protocol.exchange import Capture, Exchange, Place, Problem, Refusal

# 7-Zip, RAR, LZ4 and Parquet: what they hold cannot be seen, and may be a capture.
_SEALED = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x04\x22\x4d\x18", b"PAR1")
_PROGRAM_NAME = re.compile(r".*\.(?:pyc?|[cm]?[jt]sx?|go|rb|rs|java|kt|cs|php|snap|ambr)")
_HEADROOM = 40 << 20
_TRAFFIC_WORDS = re.compile(rb"messages|/model/|modelId|(?i:anthropic\.com)|\A\d+:\d+:|\ASQLite")

CAPTURE_INSTEAD = (
    "Capture the request bodies, for example with `thinking-inspector record -o capture.jsonl`"
)


class Reading:
    """One file: what it gave so far, and where to go on if it grows."""

    def __init__(self, source: Source, builder: Builder, format: str | None, in_folder: bool):
        self.source = source
        self.in_folder = in_folder
        self.collector = Collector(source.name, builder)
        self.members: list[Reading] = []
        """Of an archive."""
        self.bytes_read = 0
        self.finished = False
        self.recognised = False
        self.growing = False
        self.is_empty = False
        self.may_hold_claude = False
        """If it gave no request, whether its damage may hide one."""
        self._is_harmless = False
        """All of it was seen, and it is another vendor's or no traffic at all."""
        self._is_program = False
        self._format = format
        self._records: JsonRecords | None = None
        self._seen: tuple[int, int, int] | None = None
        self._last_bytes: tuple[int, bytes] = (0, b"")

    @property
    def cut(self) -> Problem | None:
        return self._records.cut if self._records else None

    def steps(self, *, in_archive: bool = False) -> Iterator[None]:
        self._seen, self.finished = self._stamp(), False
        try:
            with self.source.open(self._records.offset if self._records else 0) as stream:
                stored, is_new, checked = stream.stored or stream, self._records is None, 0
                try:
                    for _ in self._read(stream, in_archive):
                        self.bytes_read = stored.position
                        if stream.position > checked + CHUNK:
                            checked = stream.position
                            _check_memory()
                        yield
                finally:
                    if is_new and not self.collector.exchanges:
                        self._appraise(stream)
                stream.read(1)  # A cut compressed file says so only at its very end.
                self.bytes_read = max(stored.position, self._seen[0] if self._seen else 0)
        except InputError as error:
            self.recognised = True
            self.may_hold_claude |= not self._is_harmless
            self.collector.problem(Place(self.source.name), str(error))
        except MemoryError:
            self.recognised = self.may_hold_claude = True
            self.collector.problem(Place(self.source.name), "there is not enough memory to read it")
        self.recognised |= bool(self._records and self._records.parsed)
        self._last_bytes = self._bytes_before(self._records.offset if self._records else 0)
        self.finished = True

    def changed(self) -> bool:
        return self._stamp() not in (self._seen, None)

    def only_grew(self) -> bool:
        """Whether reading can go on where it stopped."""
        offset, records = self._last_bytes[0], self._records
        if not (self.finished and offset and records and records.resumable and self.source.plain):
            return False
        now, seen = self._stamp(), self._seen
        longer = now is not None and seen is not None and now[0] > seen[0] and now[1] == seen[1]
        return longer and self._bytes_before(offset) == self._last_bytes

    def _read(self, stream: Stream, in_archive: bool) -> Iterator[None]:
        if self._records:
            return self._records.read(stream)
        if self.in_folder and _PROGRAM_NAME.fullmatch(self.source.name):
            self._is_program, self.collector.seems = True, "it is program code"
            return iter(())
        if stream.head.startswith(_SEALED):
            raise InputError("it is packed in a format that is not opened: unpack it first")
        if is_archive(stream.head):
            if in_archive:
                raise InputError("an archive inside an archive is not opened: unpack it first")
            return self._read_archive(stream)
        if name := formats.file_format(stream.head, self._format):
            self.recognised = True
            read_file = formats.reader_of(name).file
            assert read_file, "only a format that reads files is named"
            return read_file(self.source, stream, self.collector)
        if b"\0" in stream.head[:1024].rstrip(b"\0"):
            return iter(())
        self.recognised = formats.opens_as_json(stream.head)
        self._records = JsonRecords(self.source, self.collector, self._format)
        return self._records.read(stream)

    def _appraise(self, stream: Stream) -> None:
        """Of a file that gave no request: could it hold Claude traffic all the same?"""
        head = stream.head
        self.is_empty = not head.removeprefix(BOM_UTF8).strip()
        if self._is_program or self.members:
            return
        if self.recognised and not stream.is_pasted:
            unrelated = not self.cut and not _TRAFFIC_WORDS.search(head)
            seen_whole = len(head) < CHUNK and self.source.plain
            self._is_harmless = seen_whole and (unrelated or is_other_vendors_text(head))
            damaged = bool(self.collector.problems or self.cut)
            self.may_hold_claude = damaged and not self._is_harmless
        elif not self.collector.answers and not self.collector.passed_over:
            self.may_hold_claude = holds_signed_history(head)

    def _read_archive(self, stream: Stream) -> Iterator[None]:
        for source in members(self.source, stream):
            member = Reading(source, self.collector.builder, self._format, in_folder=True)
            self.members.append(member)
            yield from member.steps(in_archive=True)

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self.source.path) if self.source.path else None  # noqa: PTH116
        except OSError:
            return None
        return status and (status.st_size, status.st_ino, status.st_mtime_ns)

    def _bytes_before(self, offset: int) -> tuple[int, bytes]:
        """A file that was replaced by a longer one differs here."""
        if not (offset and self.source.path and self.source.plain):
            return 0, b""
        try:
            with self.source.opener() as file:
                file.seek(max(offset - 256, 0))
                return offset, file.read(min(offset, 256))
        except OSError:
            return 0, b""


def _check_memory() -> None:
    """Raises `MemoryError` while there is room to say so: orjson crashes where it finds none."""
    bytes(_HEADROOM)  # Its pages are never touched, so it costs next to nothing.


def summarise(readings: Sequence[Reading]) -> Capture:
    files = [file for reading in readings for file in (reading, *reading.members[:])]
    joined = paired([file.collector for file in files])
    exchanges = joined.exchanges
    strays: dict[str, list[LooseResponse]] = {}
    for answer in joined.unmatched:
        strays.setdefault(answer.place.file, []).append(answer)
    problems: list[Problem] = []
    notes: list[str] = []
    refusals: list[Refusal] = []
    for file in files:
        collector, alone = file.collector, strays.get(file.collector.name, [])
        place = Place(collector.name)
        refusals += collector.refusals + _refusals(alone)
        used = collector.exchanges or len(collector.answers) > len(alone) or collector.links
        may_hide_calls = file.may_hold_claude or collector.lost_thinking
        is_others = OTHER_TRAFFIC in collector.passed_over or collector.malformed
        expected = bool(exchanges) and (file.in_folder or is_others) and not may_hide_calls
        damaged = (file.recognised or collector.lost_thinking) and _damaged(file) and not expected
        if file.members or used or damaged or collector.unread or not file.finished:
            problems += _problems(file)
            notes += _notes(file, alone)
            if file.finished and (collector.unread or (not used and collector.seems)):
                problems.append(Problem(place, collector.unread or str(_nothing_here(file, alone))))
        elif expected:
            notes.append(f"{place}: passed over: {_nothing_here(file, alone).seems}")
        else:
            problems.append(Problem(place, str(_nothing_here(file, alone))))
    if all(file.finished for file in files):
        problems += _missing_bodies(joined.dangling)
    return Capture(tuple(in_send_order(exchanges)), tuple(problems), tuple(notes), tuple(refusals))


def _refusals(unmatched: list[LooseResponse]) -> list[Refusal]:
    errors = [(each.place, read_error(each.response.error)) for each in unmatched]
    return [Refusal(place, e.text) for place, e in errors if e.about_history and e.path]


def _missing_bodies(links: list[Link]) -> list[Problem]:
    by_file: dict[str, list[Link]] = {}
    for link in links:
        by_file.setdefault(link.place.file, []).append(link)
    return [
        Problem(each[0].place, f"no body for {counted(len(each), 'request')}: {each[0].advice}")
        for each in by_file.values()
    ]


def _damaged(file: Reading) -> bool:
    return bool(file.collector.problems or file.cut) and not file.collector.answers


def _problems(file: Reading) -> list[Problem]:
    collector = file.collector
    problems = collector.problems[:]
    if more := collector.unlisted["problem"]:
        problems.append(Problem(Place(collector.name), f"and {counted(more, 'more problem')}"))
    if file.cut and not file.growing:
        problems.append(file.cut)
    return problems


def _notes(file: Reading, alone: list[LooseResponse]) -> list[str]:
    collector = file.collector
    notes = collector.notes[:]
    if more := collector.unlisted["note"]:
        notes.append(f"{collector.name}: and {counted(more, 'more note')}")
    if collector.exchanges:
        notes += [f"{collector.name}: {note}" for note in list(collector.closing_notes.values())]
    if collector.passed_over:
        notes.append(f"{collector.name}: passed over {_passed_over(collector)}")
    if alone:
        responses = counted(len(alone), "response")
        notes.append(f"{alone[0].place}: no request could be matched to {responses}")
    if file.cut and file.growing:
        notes.append(f"{file.cut.place}: waiting for the rest of this record")
    return notes


def _passed_over(collector: Collector) -> str:
    kinds = Counter(collector.passed_over)
    return " and ".join(f"{counted(count, 'record')} of {kind}" for kind, count in kinds.items())


class _Nothing(NamedTuple):
    """Why a file gave no request."""

    seems: str
    advice: str

    def __str__(self) -> str:
        return ". ".join(filter(None, self))


def _nothing_here(file: Reading, alone: list[LooseResponse]) -> _Nothing:
    collector = file.collector
    if collector.seems:
        return _Nothing(collector.seems, collector.advice)
    if alone and all(answer.response.error for answer in alone):
        return _Nothing(
            "this is an error from the API, without its request",
            f"`thinking-inspector explain` reads such an error. {CAPTURE_INSTEAD}",
        )
    if alone:
        seems = f"it holds {counted(len(alone), 'response')}, and no request that matches"
    elif collector.malformed:
        seems = "it holds no request that the API could take"
    elif OTHER_TRAFFIC in collector.passed_over:
        seems = f"it holds no Messages API request, only {_passed_over(collector)}"
    elif collector.passed_over and file.recognised:
        seems = "it is JSON, but no record has a `messages` list or a known format"
    elif file.recognised:
        seems = "it holds no requests"
    elif file.is_empty:
        seems = "it is empty"
    elif file.may_hold_claude:
        seems = "it holds signed thinking, and is not a capture in any known format"
    else:
        seems = "it is not a capture in any known format"
    return _Nothing(seems, CAPTURE_INSTEAD)


def load(paths: Sequence[str | Path], *, format: str | None = None) -> Capture:
    """Read files, folders and `-` for standard input, as one capture in send order."""
    return Loader(paths, format).read_all()


def from_records(records: Iterable[JsonObject | bytes], name: str = "records") -> Capture:
    """Read records, each as JSON or parsed. Parsed ones are shared: do not edit them afterwards."""
    reader = RecordReader(name)
    for value in records:
        reader.read(value)
    return reader.capture()


class RecordReader:
    """Reads records one at a time, as they are made."""

    def __init__(self, name: str) -> None:
        self._reading = Reading(Source(name, io.BytesIO), Builder(), None, in_folder=False)
        self._count = 0

    @property
    def problems(self) -> list[Problem]:
        return self._reading.collector.problems

    def read(self, value: JsonObject | bytes) -> list[Exchange]:
        """The exchanges in this record. One that cannot be read adds to `problems`."""
        collector = self._reading.collector
        self._count += 1
        place, known = Place(collector.name, str(self._count)), len(collector.exchanges)
        with collector.reading(place):
            if isinstance(value, bytes):
                record = Record(collector.builder.skimmer.parse(value), place, None)
            else:
                record = Record(value, place, partial(dumps, value))
            read_record(record, collector)
        return collector.exchanges[known:]

    def capture(self) -> Capture:
        finish(self._reading.collector)
        self._reading.finished = self._reading.recognised = True
        return summarise([self._reading])


class _Extent(NamedTuple):
    """How much a file has given."""

    exchanges: int = 0
    answers: tuple[object, ...] = ()
    others: int = 0


class Loader:
    """Reads step by step. One thread may read while another takes snapshots."""

    def __init__(
        self, paths: Sequence[str | Path], format: str | None = None, keep_stdin: bool = False
    ) -> None:
        if format is not None and format not in FORMAT_NAMES:
            raise InputError(f"unknown format: choose one of {', '.join(FORMAT_NAMES)}")
        self._paths, self._format, self._keep_stdin = paths, format, keep_stdin
        self._builder = Builder()
        self._readings: dict[Path, Reading] = {}
        self._inputs: list[Input] = []
        self._bytes_done = 0
        self._current: Reading | None = None
        self.bytes_total = 0
        """Known from the first step on. A pipe adds nothing to it."""
        self.appended: list[Exchange] | None = None
        """What the last `poll` added, in send order. None if it changed anything else."""

    @property
    def bytes_read(self) -> int:
        current = self._current
        return self._bytes_done + (current.bytes_read if current else 0)

    def steps(self) -> Iterator[None]:
        """Read whatever is unread, yielding after each record. Stop iterating to cancel."""
        self._inputs = find_inputs(self._paths)
        inputs = [each for each in self._inputs if not each.refusal]
        self.bytes_total = sum(_size(each.path) for each in inputs)
        self._bytes_done = 0
        for each in inputs:
            reading = self._readings.get(each.path)
            if reading is None or reading.changed() or not reading.finished:
                if reading is None or not reading.only_grew():
                    source = each.source(self._keep_stdin)
                    fresh = Reading(source, self._builder, self._format, each.in_folder)
                    fresh.growing = reading is not None
                    reading = self._readings[each.path] = fresh
                else:
                    reading.growing = True
                self._current = reading
                yield from reading.steps()
                yield
            self._current, self._bytes_done = None, self._bytes_done + reading.bytes_read

    def read_all(self) -> Capture:
        deque(self.steps(), 0)
        return self.capture()

    def poll(self) -> bool:
        """Read what was appended to a file or added to a folder. True if the capture changed."""
        before = self._state()
        deque(self.steps(), 0)
        after = self._state()
        self.appended = _appended(before, after)
        return after != before

    def capture(self) -> Capture:
        """What has been read so far."""
        capture = summarise(list(self._readings.values()))
        refused = [each for each in self._inputs if each.refusal]
        problems = [Problem(Place(e.name), e.refusal) for e in refused if not e.in_folder]
        notes = [f"{e.name}: passed over: {e.refusal}" for e in refused if e.in_folder]
        if notes and not self._readings:
            problems += [Problem(Place(e.name), e.refusal) for e in refused if e.in_folder]
        return replace(
            capture, problems=(*problems, *capture.problems), notes=(*notes, *capture.notes)
        )

    def _state(self) -> dict[Reading, _Extent]:
        return {
            each: _Extent(
                len(collector.exchanges),
                tuple(collector.answers),
                len(collector.links) + len(collector.problems) + len(each.members),
            )
            for each in self._readings.values()
            for collector in [each.collector]
        }


def _appended(
    before: dict[Reading, _Extent], after: dict[Reading, _Extent]
) -> list[Exchange] | None:
    if before.keys() - after.keys():
        return None
    added: list[Exchange] = []
    for reading, now in after.items():
        then = before.get(reading, _Extent())
        if now[1:] != then[1:]:
            return None
        added += reading.collector.exchanges[then.exchanges :]
    return in_send_order(added)


def _size(path: Path) -> int:
    try:
        return os.path.getsize(path)  # noqa: PTH202
    except OSError:
        return 0
