"""Finds the request that a ticket names: by its number, by an id, or by the error that it got."""

import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from inspector.engine.evidence import is_folded
from inspector.engine.verdict import (
    PREFIX_FAILING,
    Fate,
    Fates,
    Verdict,
)
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.rows import UnbuiltExchange
from inspector.protocol.answer import read_pasted
from inspector.protocol.errors import ApiError
from inspector.protocol.exchange import AnswerIds, Exchange, Response

By = Literal["number", "request id", "message id", "recorded error", "predicted error"]

_FATES_BEHIND = {
    "binding": PREFIX_FAILING,
    "signature": Fates(Fate.BAD_SIGNATURE),
    "cut_short": Fates(Fate.BAD_SIGNATURE, *PREFIX_FAILING.members),
}
_SHORTEST_QUOTE = 12


class Match(Struct, frozen=True):
    request: int
    by: By


def find_requests(diagnosis: Diagnosis, pasted: str, *, numbers: bool = False) -> list[Match]:
    """In send order, by the surest sign that `pasted` holds. It may be a whole log excerpt."""
    if numbers and (typed := re.fullmatch(r"#?([0-9]{1,9})", pasted.strip())):
        number = int(typed[1])
        return [Match(number, "number")] if 1 <= number <= len(diagnosis.verdicts) else []
    words = set(re.findall(r"[\w-]+", pasted))
    if found := _with_an_id(diagnosis, words):
        return found
    # A skipped request was accepted, so it neither got an error nor would get one.
    verdicts, error = diagnosis.judged, read_pasted(pasted).error
    found = [Match(each.number, "recorded error") for each in _answered_with(verdicts, error)]
    return found or [Match(v.number, "predicted error") for v in _bound_to_get(verdicts, error)]


def _with_an_id(diagnosis: Diagnosis, words: set[str]) -> list[Match]:
    """Any word may be an id, and several requests may share one."""
    matches = []

    def look_at(number: int, exchange: Exchange) -> None:
        ids = _ids_of(exchange.response) if exchange.response else {}
        if by := next((by for known, by in ids.items() if known in words), None):
            matches.append(Match(number, by))

    for verdict in diagnosis.judged:
        look_at(verdict.number, verdict.exchange)
    if diagnosis.skipped and diagnosis.skipped.may_have_an_id_among(words):
        for number, exchange in diagnosis.skipped.exchanges():
            look_at(number, exchange.shell if isinstance(exchange, UnbuiltExchange) else exchange)
    return sorted(matches, key=attrgetter("request"))


def request_id(verdict: Verdict) -> str:
    """As captured, or empty."""
    response = verdict.exchange.response
    if response is None:
        return ""
    ids = AnswerIds.of(response.headers, response.body)
    return ids.request or ids.aws_request


def _ids_of(response: Response) -> dict[str, By]:
    ids = AnswerIds.of(response.headers, response.body)
    return {ids.request: "request id", ids.aws_request: "request id", ids.message: "message id"}


def _answered_with(verdicts: Sequence[Verdict], pasted: ApiError) -> list[Verdict]:
    errors = [(v, v.recorded.error) for v in verdicts if v.recorded and v.recorded.error]
    if pasted.kind == "other":
        text = _unwrapped(pasted.text)
        return [verdict for verdict, error in errors if _quotes(text, error.text)]
    kinds = ("binding", "signature") if pasted.kind == "cut_short" else ()
    alike = [
        (verdict, error)
        for verdict, error in errors
        if error.kind in (pasted.kind, *kinds) and pasted.path in ("", error.path)
    ]
    same_blame = [(verdict, error) for verdict, error in alike if error.blames == pasted.blames]
    return [verdict for verdict, _ in (same_blame if pasted.blames and same_blame else alike)]


def _unwrapped(text: str) -> str:
    """Without the line breaks and the escapes that logs and tickets add."""
    return " ".join(text.replace("\\n", " ").replace("\\", "").split())


def _quotes(pasted: str, error: str) -> bool:
    shorter, longer = sorted((pasted, _unwrapped(error)), key=len)
    return len(shorter) >= _SHORTEST_QUOTE and shorter in longer


def _bound_to_get(verdicts: Sequence[Verdict], pasted: ApiError) -> Iterable[Verdict]:
    """Requests whose answer is not in the capture, and whose first failing block fits."""
    fates = _FATES_BEHIND.get(pasted.kind, Fates())
    for verdict in verdicts:
        drops = pasted.kind == "binding" and verdict.behavior == "drop_block"
        if fates.count(verdict.fates) and not drops and _lacks_answer(verdict):
            slot = next(verdict.slots_with(fates))
            if pasted.path in ("", slot.path) or _may_point_at(pasted.path, verdict, slot.message):
                yield verdict


def _may_point_at(path: str, verdict: Verdict, index: int) -> bool:
    """The API may also count a whole tool loop as one message, and number its blocks on."""
    messages = verdict.request.messages
    turns = sum(not message.answers for message in messages[:index] if message.role == "user")
    in_a_loop = any(message.answers for message in messages[:index])
    return is_folded(messages, index) or (
        in_a_loop and path.startswith(f"messages.{2 * turns - 1}.")
    )


def _lacks_answer(verdict: Verdict) -> bool:
    """Some logs keep the status of a 400 without its text."""
    recorded = verdict.recorded
    return recorded is None or (recorded.error is not None and not recorded.error.text)
