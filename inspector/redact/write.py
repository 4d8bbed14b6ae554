"""Writes a redacted capture, once it has been read back and judged the same as the original."""

import shutil
from collections.abc import Iterable, Sequence
from heapq import merge
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from inspector.base.errors import InputError
from inspector.base.files import check_output, create_output
from inspector.base.gc_tuning import free_cycles, growing_heap
from inspector.capture.load import load
from inspector.capture.native_writer import capture_lines
from inspector.engine.verdict import Verdict
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.protocol.exchange import Exchange
from inspector.redact.exchanges import LEFT_OUT, Redaction


class VerdictsDiffer(Exception):
    """The redacted capture would mislead its reader, so it is not written."""

    def __init__(self, difference: str) -> None:
        super().__init__(f"nothing was written, because in the redacted capture {difference}")


def write_redacted(
    diagnosis: Diagnosis, path: Path, *, inputs: Iterable[str | Path] = (), force: bool = False
) -> list[int]:
    """Returns the requests whose cause or conversation was told from wording that is now gone.

    A name that ends in .zip keeps the files apart. Raises `InputError` or `VerdictsDiffer`.

    The requests that the engine judged go into a draft, which is judged again. Those that the first
    pass skipped only append to their histories. Equal values get equal stand-ins, so they still do
    once redacted, and they are written straight from the input, between the lines of the draft.
    """
    inputs = {*inputs, *(verdict.exchange.place.file for verdict in diagnosis.judged)}
    check_output(path, inputs=inputs, force=force)
    is_zip = path.suffix.lower() == ".zip"
    drafted = list(diagnosis.verdicts) if is_zip else diagnosis.judged
    redaction = Redaction(diagnosis)
    try:
        with TemporaryDirectory() as folder:
            draft = Path(folder, "draft")
            write_draft = _write_zip if is_zip else _write_lines
            with growing_heap():
                write_draft(redaction.exchanges(drafted), draft)
                differing = _compared(diagnosis, drafted, draft)
                free_cycles()  # The draft's diagnosis.
            with draft.open("rb") as data, create_output(path, inputs=inputs, force=force) as file:
                if len(drafted) == len(diagnosis.verdicts):
                    shutil.copyfileobj(data, file)
                else:
                    judged = zip((verdict.number for verdict in drafted), data, strict=True)
                    lines = merge(judged, redaction.skipped_lines())
                    file.writelines(line for _, line in lines)
    except OSError as error:
        raise InputError(f"cannot write a temporary file: {error.strerror}") from None
    return differing


def _compared(original: Diagnosis, drafted: Sequence[Verdict], draft: Path) -> list[int]:
    """The requests that are explained otherwise. Raises `VerdictsDiffer` if one is judged so."""
    redacted = diagnose(load([draft]), original.analysis.options)
    if redacted.capture.problems or len(drafted) != len(redacted.verdicts):
        raise VerdictsDiffer("some requests could not be read back")
    # The draft may lack the skipped requests, so it numbers requests and conversations otherwise.
    ours, theirs = _DraftPositions(drafted), _DraftPositions(redacted.verdicts)
    differing = []
    for before, after in zip(drafted, redacted.verdicts, strict=True):
        if _verdict(before) != _verdict(after):
            raise VerdictsDiffer(f"request {before.number} would have another verdict")
        if _answer(before) != _answer(after):
            raise VerdictsDiffer(f"request {before.number} would have another recorded answer")
        is_linked_alike = ours.links(before) == theirs.links(after)
        if not is_linked_alike or _causes(original, before) != _causes(redacted, after):
            differing.append(before.number)
    return differing


class _DraftPositions:
    """Names a request by its position among these verdicts, and a conversation by its first."""

    def __init__(self, verdicts: Sequence[Verdict]) -> None:
        self._requests = {verdict.number: position for position, verdict in enumerate(verdicts)}
        self._conversations: dict[int, int] = {}
        for position, verdict in enumerate(verdicts):
            self._conversations.setdefault(verdict.conversation, position)

    def links(self, verdict: Verdict) -> tuple[int, int | None]:
        """Its conversation, and the request that it carries on from."""
        return self._conversations[verdict.conversation], self._requests.get(verdict.baseline or 0)


def _verdict(verdict: Verdict) -> object:
    sent = verdict.fates.replace(LEFT_OUT, b"")
    return verdict.outcome, sent, [fault.cause for fault in verdict.faults]


def _answer(verdict: Verdict) -> object:
    recorded = verdict.recorded
    error = recorded.error if recorded else None
    return (
        verdict.agrees,
        recorded and (recorded.status, recorded.binding_failure),
        error and (error.kind, error.path, error.blames, error.changed_at),
    )


def _causes(diagnosis: Diagnosis, verdict: Verdict) -> object:
    """What may have been told from the wording, and so be lost with it."""
    made = diagnosis.made_in.get(verdict.number, ())
    blamed = diagnosis.blame.get(verdict.number, {}).values()
    causes = [finding.cause for finding in made], sorted(finding.cause for finding in blamed)
    return verdict.fates, causes, bool(diagnosis.analysis.likely_failure(verdict))


def _write_lines(exchanges: Iterable[Exchange], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(capture_lines(exchanges))


def _write_zip(exchanges: Iterable[Exchange], path: Path) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for number, held in enumerate(_by_file(list(exchanges)), 1):
            with archive.open(f"{number}.jsonl", "w", force_zip64=True) as member:
                member.writelines(capture_lines(held))


def _by_file(exchanges: list[Exchange]) -> list[list[Exchange]]:
    """Where times cannot restore the order, a file is split around another's request."""
    if any(exchange.time is None for exchange in exchanges):
        return [list(run) for _, run in groupby(exchanges, lambda each: each.place.file)]
    files: dict[str, list[Exchange]] = {}
    for exchange in exchanges:
        files.setdefault(exchange.place.file, []).append(exchange)
    return list(files.values())
