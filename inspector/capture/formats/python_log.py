"""The Python SDK's debug log, which `ANTHROPIC_LOG=debug` turns on."""

import re
from collections.abc import Iterator
from contextlib import suppress

from inspector.base.errors import InputError
from inspector.base.jsonio import object_at, text_at
from inspector.capture.exchange import Fidelity
from inspector.capture.headers import header_pairs
from inspector.capture.http.errors import error_body
from inspector.capture.python_repr import read_repr
from inspector.capture.record import Call
from inspector.capture.sink import Sink
from inspector.capture.source import Source, Stream
from inspector.capture.text_files import LogLine, marked_lines

PYTHON_LOG = Fidelity(
    format="python-log",
    limits=(
        "The SDK logs no response bodies and not the client's default headers, so each block's "
        "origin is inferred and the API's report of dropped blocks cannot be seen.",
    ),
)

_MARKS = re.compile(
    rb"Request options: (?=\{)|Sending HTTP Request: |HTTP Response: "
    rb'|HTTP Request: (?=\w+ \S+ "\d)'  # The response, in older versions.
    rb"|Encountered (?:Exception|[\w.]*Timeout)|Error code: 400 - "
)
_RESPONSE = re.compile(r'\w+ \S+ "(\d{3})[^"]*" ?(.*)')
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?")


def read_file(source: Source, stream: Stream, sink: Sink) -> Iterator[None]:
    log = _Log(sink)
    try:
        for line in marked_lines(source, stream, _MARKS):
            with sink.reading(line.place):
                log.read(line)
            yield
    finally:
        log.hand_over()


class _Log:
    """Lines carry no id, so a response is matched only while one request is under way."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._latest: Call | None = None
        self._under_way = 0
        self._overlapping = False

    def read(self, line: LogLine) -> None:
        latest = None if self._overlapping else self._latest
        if line.mark.startswith("Request options"):
            self.hand_over()
            self._overlapping = self._under_way > 0
            self._under_way += 1
            self._latest = _call(line)
            if self._overlapping:
                self._sink.closing_notes["overlap"] = "calls overlap, so some have no status"
        elif line.mark.startswith("Sending"):
            if latest:
                latest.url = line.after.partition(" ")[2]
        elif line.mark.startswith("Error code"):
            # The traceback of an exception that nobody caught.
            if latest and latest.status == "400":
                latest.response = error_body(line.after)
        else:
            self._under_way = max(self._under_way - 1, 0)
            if latest and (response := _RESPONSE.fullmatch(line.after)):
                latest.status = response[1]
                with suppress(InputError):
                    latest.response_headers = header_pairs(read_repr(response[2]))

    def hand_over(self) -> None:
        call, self._latest = self._latest, None
        if call:
            with self._sink.reading(call.place):
                self._sink.add(call)


def _call(line: LogLine) -> Call:
    options = object_at(read_repr(line.after))
    body = object_at(options, "json_data") | object_at(options, "extra_json")
    time = _TIME.search(line.before)
    return Call(
        place=line.place,
        fidelity=PYTHON_LOG,
        body=body or options.get("content"),
        url=text_at(options, "url"),
        method=text_at(options, "method"),
        headers=header_pairs(options.get("headers")),
        time=time and time[0],
        record=line.reread,
    )
