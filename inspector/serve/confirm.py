"""Asks the API's token counter about one request. It runs the check, and charges nothing."""

import asyncio
from collections.abc import Mapping

import aiohttp
from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.json import JsonObject, dumps, objects_in
from inspector.base.text import counted, preview
from inspector.capture.calls import Builder, Call
from inspector.capture.formats.claude_code import drop_billing_stand_in
from inspector.engine.engine import Analysis
from inspector.engine.verdict import FAILING, PREFIX_FAILING, REPLAYED, Fate, Verdict
from inspector.protocol import betas
from inspector.protocol.answer import read_recorded
from inspector.protocol.exchange import BETA, VERSION
from inspector.serve.replies import STAND_IN
from inspector.serve.routing import DUMMY_KEY, Upstream, why_unreachable

COUNTER = "/v1/messages/count_tokens"
_DEFAULT_VERSION = "2023-06-01"
_TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30)
# All else that the counter takes is no part of the check.
_COUNTED = ("system", "tools", "messages", "output_config", "context_management", "mcp_servers")
_UNSETTLED_BECAUSE = {
    400: "The request was refused for something other than its history",
    401: "The key was not accepted",
    403: "The key may not do this",
    404: "The upstream has no token counter, or not this model",
    413: "The request is too large",
    429: "A rate limit was hit: try again later",
    500: "The upstream failed or is overloaded: try again later",
}


class Query(Struct, frozen=True):
    """All that is sent, the key aside."""

    verdict: Verdict
    model: str
    body: bytes
    headers: dict[str, str]


def query_for(analysis: Analysis, number: int | None) -> Query:
    """Raises `InputError` where the API's answer would prove nothing about the real request."""
    verdict = _chosen(analysis, number)
    exchange, made = verdict.exchange, verdict.exchange.fidelity
    for kind in ("redacted", "simulated", "rehearsed"):
        if getattr(made, kind):
            raise InputError(f"the capture is {kind}: its signatures mean nothing to the API")
    thoughts = (thought for message in verdict.request.messages for thought in message.thoughts)
    # `record` in front of a rehearsal, or a body saved from one, has no mark.
    if any(str(thought.signature).startswith(STAND_IN) for thought in thoughts):
        raise InputError("the capture is rehearsed: its signatures mean nothing to the API")
    if exchange.place.file in analysis.unsigned_files:
        raise InputError("the recorder masked the signatures, so the API would refuse them")
    if not verdict.whole or exchange.cut_from is not None:
        raise InputError(f"the capture does not hold all of request {verdict.number}")
    sent = verdict.request.body()
    body = {key: sent[key] for key in _COUNTED if sent.get(key) is not None}
    drop_billing_stand_in(body)
    if "mcp_servers" in body:
        # The recorded token is masked, or else is not ours to use.
        body["mcp_servers"] = list(map(_without_token, objects_in(body["mcp_servers"])))
    model = verdict.setting.model.id if exchange.platform != "claude" else verdict.request.model
    body["model"] = model or exchange.model
    body["thinking"] = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
    values = {each for each in exchange.betas or () if not each.startswith("message-threads-")}
    headers = {
        "content-type": "application/json",
        VERSION: exchange.headers.get(VERSION, _DEFAULT_VERSION),
        BETA: ",".join(sorted(values | {betas.BINDING_CONTROLS})),
    }
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise InputError("the request's recorded headers cannot be sent")
    return Query(verdict, body["model"], dumps(body), headers)


def _chosen(analysis: Analysis, number: int | None) -> Verdict:
    """By default the last that fails or cannot be judged, and else the last of all."""
    if not analysis.verdicts:
        raise InputError("the capture holds no request")
    if number is not None:
        return analysis.chosen(number)
    in_doubt = (v for v in reversed(analysis.verdicts) if v.fails or v.outcome == "unknown")
    return next(in_doubt, analysis.verdicts[-1])


def _without_token(server: JsonObject) -> JsonObject:
    return {key: value for key, value in server.items() if key != "authorization_token"}


class ApiKey:
    """From the environment. It is sent in one header, and is never shown."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        names = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
        self.variable = next(filter(environment.get, names), "")
        self._value = environment.get(self.variable, "").strip()
        if self._value in ("", DUMMY_KEY):
            raise InputError(f"set {names[0]} to a key of the organization that made the capture")
        if not (self._value.isascii() and self._value.isprintable()):
            raise InputError(f"{self.variable} holds characters that no key has")

    def header(self) -> dict[str, str]:
        if self.variable == "ANTHROPIC_API_KEY":
            return {"x-api-key": self._value}
        return {"Authorization": f"Bearer {self._value}"}

    def hidden_in(self, text: str) -> str:
        return text.replace(self._value, "***")


def ask(query: Query, upstream: Upstream, key: ApiKey) -> tuple[bool, str]:
    """Sends it once. Gives whether the history is accepted, and the API's words, safe to show.

    Raises `InputError` for any answer that is not about the history.
    """
    try:
        status, data = asyncio.run(_post(query, upstream, key))
    except (aiohttp.ClientError, OSError) as error:
        why = "it timed out" if isinstance(error, TimeoutError) else why_unreachable(error)
        raise InputError(f"nothing is settled. No answer from {upstream}: {why}.") from None
    exchange = query.verdict.exchange
    call = Call(
        place=exchange.place, fidelity=exchange.fidelity, body=None, status=status, response=data
    )
    response, _ = Builder().response(call)
    assert response
    if response.accepted and isinstance(tokens := response.body.get("input_tokens"), int):
        return True, f"It counts {tokens:,} tokens."
    words, recorded = preview(key.hidden_in(response.error), 600), read_recorded(response)
    if recorded and recorded.refuses_history:
        return False, words
    reason = _UNSETTLED_BECAUSE.get(min(status, 500), "The answer is not the token counter's")
    raise InputError(f"nothing is settled. {reason} ({status}). {words}".strip())


async def _post(query: Query, upstream: Upstream, key: ApiKey) -> tuple[int, bytes]:
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as client:
        headers = query.headers | key.header()
        async with await upstream.send(client, "POST", COUNTER, headers, query.body) as answer:
            return answer.status, await answer.read()


def prediction(verdict: Verdict) -> str:
    """For what is sent, which leaves out most parameters."""
    if refusal := _predicted_refusal(verdict):
        return refusal
    if verdict.unknown_count:
        return f"unknown, as {counted(verdict.unknown_count, 'block')} cannot be judged."
    return f"accepted, with {counted(REPLAYED.count(verdict.fates), 'thinking block')}."


def comparison(verdict: Verdict, accepted: bool) -> str:
    refused, exchange = bool(_predicted_refusal(verdict)), verdict.exchange
    if accepted and (refused or verdict.unknown_count):
        return (
            f"{'The two differ' if refused else 'No block was refused'}. Another organization's or "
            "an unreadable model's block is dropped without an error, so check whose key this is."
        )
    if accepted and verdict.faults:
        path = preview(verdict.faults[0].path)
        return f"The two agree on the history. The fault at {path} was not asked about."
    if accepted or refused:
        return "The two agree."
    if not exchange.fidelity.reply_order or exchange.platform == "bedrock_converse":
        return (
            "This capture does not hold the request as the API got it, so the refusal may come "
            "from how it was rebuilt. Record the client to be sure."
        )
    return "That settles it." if verdict.unknown_count else "The two differ: believe the API."


def _predicted_refusal(verdict: Verdict) -> str:
    for fault in verdict.faults:
        if fault.path.startswith("messages"):
            return f"refused as malformed, at {preview(fault.path)}."
    for slot, fate in verdict.fated(FAILING):
        if fate in PREFIX_FAILING or fate == Fate.BAD_SIGNATURE:
            return f"refused, first at {slot.path}."
    return ""
