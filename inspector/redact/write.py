"""Writes a redacted capture, once it has been read back and judged the same."""

import shutil
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.files import check_output, create_output
from inspector.base.heap import growing_heap
from inspector.base.json import dumps, loads, trimmed
from inspector.capture.formats import FORMAT_NAMES
from inspector.capture.http.routes import known_client
from inspector.capture.load import load
from inspector.capture.native_writer import exchange_line
from inspector.engine.blocks import is_damaged_copy
from inspector.engine.verdict import Fate, Verdict
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.protocol.exchange import (
    DIAGNOSTIC,
    ORGANIZATION,
    REQUEST_ID,
    USER_AGENT,
    VERSION,
    Exchange,
    Fidelity,
    Response,
)
from inspector.protocol.request import Message, Request, System, Toolset
from inspector.redact.fields import Redactor, redact_diagnostic
from inspector.redact.pseudonyms import PseudonymKey, Pseudonyms, Texts

_REDACTED = "This capture is redacted: its text, names, ids and signatures are stand-ins."
_LIMITED = "Its recorder has limits, which check lists for the original."
_LEFT_OUT = bytes([Fate.LEFT_OUT])
_RECENT_PARTS = 20_000
_INCOMPLETE = "the recorder kept only part of it"


def redacted_exchanges(diagnosis: Diagnosis) -> Iterator[Exchange]:
    """In send order. `place` is the original's, and is never written."""
    return map(_Redaction(diagnosis).exchange, _with_conversation_ids(diagnosis))


def _with_conversation_ids(diagnosis: Diagnosis) -> Iterator[Exchange]:
    """Where only its wording holds a conversation together, an id takes over from that."""
    by_wording = {v.conversation for v in diagnosis.verdicts if _joined_by_wording(v, diagnosis)}
    for verdict in diagnosis.verdicts:
        exchange = verdict.exchange
        if verdict.conversation in by_wording and not exchange.conversation_id:
            exchange = replace(exchange, conversation_id=f"conversation {verdict.conversation}")
        yield exchange


def _joined_by_wording(verdict: Verdict, diagnosis: Diagnosis) -> bool:
    """Its one turn has no recorded reply, and it opens otherwise than the request it follows."""
    turns = verdict.turns
    if not verdict.baseline or len(turns) != 1 or turns[0][1].returned:
        return False
    baseline = diagnosis.analysis.verdict(verdict.baseline)
    return baseline.digests[:2] != verdict.digests[:2]


class _Redaction:
    def __init__(self, diagnosis: Diagnosis) -> None:
        key = PseudonymKey()
        self._names = Pseudonyms(key, diagnosis.analysis.options.catalog)
        for copy, original in _damaged_signatures(diagnosis):
            self._names.note_damaged_copy(copy, original)
        looks = {finding.looks_like for finding in diagnosis.findings}
        self._fields = fields = Redactor(self._names, Texts(key, looks))
        # These are interned, so the repeated history is redacted once.
        recent = lru_cache(maxsize=_RECENT_PARTS)
        self._message = recent(lambda message: Message(fields.prompt(message.value)))
        self._system = recent(lambda system: System(fields.prompt(system.value)))
        self._tools = recent(lambda tools: Toolset(fields.prompt(tools.value)))
        self._params = recent(lambda spelling: fields.parameters(loads(spelling)))

    def exchange(self, exchange: Exchange) -> Exchange:
        names, betas = self._names, exchange.betas
        client = known_client(exchange.client)
        headers = {VERSION: names.term(exchange.headers.get(VERSION, "")), USER_AGENT: client}
        return Exchange(
            place=exchange.place,
            fidelity=_fidelity(exchange.fidelity),
            request=self._request(exchange.request),
            response=self._response(exchange.response) if exchange.response else None,
            model=names.model(exchange.model),
            time=exchange.time,
            conversation_id=names.word(exchange.conversation_id),
            caller=names.word(exchange.caller),
            client=client,
            headers={name: value for name, value in headers.items() if value},
            betas=None if betas is None else frozenset(map(names.beta, betas)),
            endpoint=exchange.endpoint,
            platform=exchange.platform,
            incomplete=exchange.incomplete and _INCOMPLETE,
            cut_from=exchange.cut_from,
        )

    def _request(self, request: Request) -> Request:
        return Request(
            self._system(request.system),
            self._tools(request.tools),
            tuple(map(self._message, request.messages)),
            self._params(trimmed(dumps(request.params))),
        )

    def _response(self, response: Response) -> Response:
        sent = response.headers
        ids = (name for name in (ORGANIZATION, REQUEST_ID) if name in sent)
        headers = {name: self._names.word(sent[name]) for name in ids}
        if DIAGNOSTIC in sent:
            headers[DIAGNOSTIC] = redact_diagnostic(sent[DIAGNOSTIC], self._names)
        reply = self._message(response.reply) if response.reply else None
        body = self._fields.answer(response.body | ({"content": None} if reply else {}))
        return Response(response.status, headers, body, reply, response.complete)


@lru_cache(maxsize=16)
def _fidelity(fidelity: Fidelity) -> Fidelity:
    """A native capture can say anything as its recorder and its limits. The rest are flags."""
    return replace(
        fidelity,
        format=fidelity.format if fidelity.format in FORMAT_NAMES else "native",
        redacted=True,
        limits=(_REDACTED, _LIMITED) if set(fidelity.limits) - {_REDACTED} else (_REDACTED,),
    )


def _damaged_signatures(diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    """Each as it was sent, and as it was first known."""
    for verdict in diagnosis.verdicts:
        for slot in verdict.flawed:
            original, thought = slot.block.signature, verdict.thought(slot)
            sent = thought.signature if thought else ""
            if sent not in ("", original) and is_damaged_copy(sent, original):
                yield sent, original


class VerdictsDiffer(Exception):
    """The redacted capture would mislead its reader, so it is not written."""

    def __init__(self, difference: str) -> None:
        super().__init__(f"nothing was written: once redacted, {difference}")


def write_redacted(
    diagnosis: Diagnosis, path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False
) -> list[int]:
    """Returns the requests whose cause or conversation was told from wording that is now gone.

    A name that ends in .zip keeps the files apart. Raises `InputError` or `VerdictsDiffer`.
    """
    files = {exchange.place.file for exchange in diagnosis.capture.exchanges}
    inputs = {*inputs, *files}
    check_output(path, inputs=inputs, force=force)
    apart = path.suffix.lower() == ".zip"
    try:
        with TemporaryDirectory() as folder, growing_heap():
            draft = Path(folder, "draft")
            (_write_zip if apart else _write_lines)(redacted_exchanges(diagnosis), draft)
            again = diagnose(load([draft]), diagnosis.analysis.options)
            differing = _compared(diagnosis, again)
            with draft.open("rb") as data, create_output(path, inputs=inputs, force=force) as file:
                shutil.copyfileobj(data, file)
    except OSError as error:
        raise InputError(f"cannot write a temporary file: {error.strerror}") from None
    return differing


def _compared(original: Diagnosis, redacted: Diagnosis) -> list[int]:
    """The requests that are explained otherwise. Raises `VerdictsDiffer` if one is judged so."""
    if redacted.capture.problems or len(original.verdicts) != len(redacted.verdicts):
        raise VerdictsDiffer("some requests could not be read back")
    differing = []
    for before, after in zip(original.verdicts, redacted.verdicts, strict=True):
        if _verdict(before) != _verdict(after):
            raise VerdictsDiffer(f"request {before.number} would have another verdict")
        if _answer(before) != _answer(after):
            raise VerdictsDiffer(f"request {before.number} would have another recorded answer")
        if _explanation(original, before) != _explanation(redacted, after):
            differing.append(before.number)
    return differing


def _verdict(verdict: Verdict) -> object:
    sent = verdict.fates.replace(_LEFT_OUT, b"")
    return verdict.outcome, sent, [fault.cause for fault in verdict.faults]


def _answer(verdict: Verdict) -> object:
    recorded = verdict.recorded
    error = recorded.error if recorded else None
    return (
        verdict.agrees,
        recorded and (recorded.status, recorded.binding_failure),
        error and (error.kind, error.path, error.blames, error.changed_at),
    )


def _explanation(diagnosis: Diagnosis, verdict: Verdict) -> object:
    """What may have been told from the wording, and so be lost with it."""
    made = diagnosis.made_in.get(verdict.number, ())
    blamed = diagnosis.blame.get(verdict.number, {}).values()
    causes = [finding.cause for finding in made], sorted(finding.cause for finding in blamed)
    return verdict.conversation, verdict.baseline, verdict.fates, causes


def _write_lines(exchanges: Iterable[Exchange], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(map(exchange_line, exchanges))


def _write_zip(exchanges: Iterable[Exchange], path: Path) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for number, held in enumerate(_by_file(list(exchanges)), 1):
            with archive.open(f"{number}.jsonl", "w", force_zip64=True) as member:
                member.writelines(map(exchange_line, held))


def _by_file(exchanges: list[Exchange]) -> list[list[Exchange]]:
    """Where times cannot restore the order, a file is split around another's request."""
    if any(exchange.time is None for exchange in exchanges):
        return [list(run) for _, run in groupby(exchanges, lambda each: each.place.file)]
    files: dict[str, list[Exchange]] = {}
    for exchange in exchanges:
        files.setdefault(exchange.place.file, []).append(exchange)
    return list(files.values())
