"""Finds the request that a ticket names, by its number, an id or a pasted error."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from inspector.base.json import text_at
from inspector.engine.evidence import is_folded
from inspector.engine.verdict import PREFIX_FAILING, Fate, Fates, Verdict
from inspector.findings.diagnosis import Diagnosis
from inspector.protocol.answer import ApiError, read_pasted
from inspector.protocol.exchange import AWS_REQUEST_ID, REQUEST_ID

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
    verdicts = diagnosis.verdicts
    if numbers and (number := re.fullmatch(r"#?([0-9]{1,9})", pasted.strip())):
        return _matches((each for each in verdicts if each.number == int(number[1])), "number")
    words = set(re.findall(r"[\w-]+", pasted))
    if found := [Match(each.number, by) for each in verdicts if (by := _identified(each, words))]:
        return found
    error = read_pasted(pasted).error
    return _matches(_answered_with(verdicts, error), "recorded error") or _matches(
        _bound_to_get(verdicts, error), "predicted error"
    )


def request_id(verdict: Verdict) -> str:
    """As captured, or empty."""
    response = verdict.exchange.response
    if response is None:
        return ""
    headers = response.headers
    named = headers.get(REQUEST_ID) or text_at(response.body, "request_id")
    return named or headers.get(AWS_REQUEST_ID, "")


def _identified(verdict: Verdict, words: set[str]) -> By | None:
    response = verdict.exchange.response
    if response is None:
        return None
    if request_id(verdict) in words or response.headers.get(AWS_REQUEST_ID) in words:
        return "request id"
    return "message id" if text_at(response.body, "id") in words else None


def _unwrapped(text: str) -> str:
    """Without the line breaks and the escapes that logs and tickets add."""
    return " ".join(text.replace("\\n", " ").replace("\\", "").split())


def _matches(verdicts: Iterable[Verdict], by: By) -> list[Match]:
    return [Match(verdict.number, by) for verdict in verdicts]


def _answered_with(verdicts: Sequence[Verdict], pasted: ApiError) -> list[Verdict]:
    errors = [(v, v.recorded.error) for v in verdicts if v.recorded and v.recorded.error]
    if pasted.kind == "other":
        return [
            verdict for verdict, error in errors if _quotes(_unwrapped(pasted.text), error.text)
        ]
    kinds = ("binding", "signature") if pasted.kind == "cut_short" else ()
    alike = [
        (verdict, error)
        for verdict, error in errors
        if error.kind in (pasted.kind, *kinds) and pasted.path in ("", error.path)
    ]
    same_blame = [(verdict, error) for verdict, error in alike if error.blames == pasted.blames]
    return [verdict for verdict, _ in (same_blame if pasted.blames and same_blame else alike)]


def _quotes(pasted: str, error: str) -> bool:
    shorter, longer = sorted((pasted, _unwrapped(error)), key=len)
    return len(shorter) >= _SHORTEST_QUOTE and shorter in longer


def _bound_to_get(verdicts: Sequence[Verdict], pasted: ApiError) -> Iterable[Verdict]:
    """Requests whose answer is not in the capture, and whose first failing block fits."""
    fates = _FATES_BEHIND.get(pasted.kind, Fates())
    for verdict in verdicts:
        drops = pasted.kind == "binding" and verdict.behavior == "drop_block"
        if fates.count(verdict.fates) and not drops and _lacks_answer(verdict):
            slot = next(verdict.slots(fates))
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
