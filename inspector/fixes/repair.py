"""Makes one request body that can be sent now.

Its signatures are the real ones, so the past cannot be rewritten as in a what-if. Only this request
changes, and it is judged against the real ledger. A strategy may first go back to the last
successful request. Each then mends what is malformed, and strips the thinking that cannot stay.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.files import create_output
from inspector.base.json import JsonObject, dumps, objects_in
from inspector.capture.formats.claude_code import drop_billing_stand_in
from inspector.engine.blocks import is_usable
from inspector.engine.engine import Analysis, Engine
from inspector.engine.verdict import FAILING, REPLAYED, UNKNOWN, WHY, Fate, Grade, Verdict
from inspector.findings.attribute import observe
from inspector.findings.conclusion import Status
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.edits import Edit, only_in
from inspector.findings.steps import Step, steps_of
from inspector.fixes.draft import Draft, texts
from inspector.fixes.fix import Rewrite, own_edits
from inspector.fixes.library.messages import reminder_edits
from inspector.fixes.library.prompt import FREEZE_SYSTEM
from inspector.fixes.library.remove_text import remove_text
from inspector.fixes.library.thinking import STRIP_ALL
from inspector.fixes.library.tools import FREEZE_TOOLS, all_unchanged
from inspector.fixes.library.updates import append_updates, only_adds
from inspector.fixes.library.validity import MENDS
from inspector.fixes.refused_blocks import (
    SURVIVING,
    is_refused_for_another_reason,
    outside_longest_chain,
    refused,
    refused_by_answer,
    unvouched,
)
from inspector.protocol.exchange import Exchange
from inspector.protocol.models import platform_name
from inspector.protocol.request import Message, after_last_reply

Strategy = Literal["auto", "restore", "strip-failing", "strip-all"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

Method = Literal[
    "unchanged", "mend", "append", "restore", "strip-failing", "strip-all", "remove-text"
]

_TOKEN = "authorization_token"
_CANNOT_STAY = "it is malformed, or cannot stay once the others have gone"
_GOES_WITH_THE_REST: dict[Method, str] = {
    "strip-all": "all thinking is stripped",
    "remove-text": "it came after the removed text",
}


class Repair(Struct, frozen=True, kw_only=True):
    captured: Verdict
    verdict: Verdict
    """On the repaired request, against the real ledger."""
    unstripped: Verdict
    """On the request with all changes made but the stripping."""
    method: Method
    kept: int
    betas: tuple[str, ...]
    """Those that the changes need, beside any that the client sends."""
    warnings: tuple[str, ...]
    offer: "Repair | None" = None
    """A restore that would keep more, and must be chosen by name."""

    @property
    def sent(self) -> int:
        return REPLAYED.count(self.captured.fates)

    @property
    def passes(self) -> bool:
        """Nothing in it is known to fail. Blocks of another account are dropped, with no 400."""
        verdict = self.verdict
        has_400 = verdict.outcome == "rejected" or (verdict.recorded and verdict.recorded.error)
        return not (has_400 or is_refused_for_another_reason(self.captured) or refused(verdict))

    @property
    def vouched(self) -> bool:
        """It keeps no block that might be refused."""
        return not unvouched(self.verdict)

    @property
    def status(self) -> Status:
        if not self.passes:
            return Status.FAILS
        return Status.CLEAN if self.vouched else Status.UNJUDGED

    def removed(self) -> dict[str, str]:
        """By its path in the captured request, why each thinking block had to go."""
        before, messages = self.captured, self.verdict.request.messages
        staying = Counter(thought.signature for each in messages for thought in each.thoughts)
        answered = set(refused_by_answer(before).values())
        # Once one fault is mended, a block may have to go for another.
        fates = {
            thought.signature: fate
            for slot, fate in self.unstripped.fated(REPLAYED)
            if (thought := self.unstripped.thought(slot)) and (fate in FAILING or fate in UNKNOWN)
        }
        reasons = {}
        for slot, fate in before.fated(REPLAYED):
            if (thought := before.thought(slot)) is None:
                continue
            staying[thought.signature] -= 1
            if staying[thought.signature] >= 0:
                continue
            if slot.block in answered:
                reasons[slot.path] = "the API refused it, or one ahead of it"
            elif (fate := fates.get(thought.signature, fate)) in FAILING or fate in UNKNOWN:
                reasons[slot.path] = WHY[fate]
            else:
                reasons[slot.path] = _GOES_WITH_THE_REST.get(self.method, _CANNOT_STAY)
        return reasons

    def added(self) -> dict[str, JsonObject]:
        """By its path in the repaired request, each block that is new or appended. Unmasked."""
        before, after = self.captured.request.messages, self.verdict.request.messages
        new = set(only_in(after, before))
        if self.method in ("append", "restore"):
            # What a user once said is put back, not added. What is appended may only have moved.
            new = {(m, at) for m, at in new if m.role == "assistant" or m.kinds[at] != "text"}
            new.update(only_in(after_last_reply(after), after_last_reply(before)))
        return {
            f"messages.{index}.content.{at}": block
            for index, message in enumerate(after)
            for at, block in enumerate(message.blocks)
            if (message, at) in new
        }

    def body(self) -> JsonObject:
        """Secrets inside the prompt stay, since masking them would be an edit."""
        unchanged = self.verdict is self.captured
        body = (self.captured.exchange.request if unchanged else self.verdict.request).body()
        if _holds_token(body):
            servers = objects_in(body["mcp_servers"])
            body["mcp_servers"] = [s | {_TOKEN: "****"} if s.get(_TOKEN) else s for s in servers]
        drop_billing_stand_in(body)
        return body

    def encoded(self) -> bytes:
        return dumps(self.body(), indent=True) + b"\n"

    def save(self, path: Path, *, inputs: Iterable[str | Path], force: bool) -> None:
        with create_output(path, inputs=inputs, force=force) as file:
            file.write(self.encoded())


def repair(
    diagnosis: Diagnosis,
    number: int | None = None,
    strategy: Strategy = "auto",
    *,
    remove: Sequence[str] = (),
) -> Repair:
    """Of a captured request, by default the last that fails. Raises `InputError`."""
    number = _target(diagnosis.analysis, number).number
    # The body goes to the model that it names, whichever one the capture was judged for.
    engine = Engine(replace(diagnosis.analysis.options, model=None, behavior=None))
    for verdict in diagnosis.verdicts:
        engine.add(verdict.exchange)
    start = _Candidate(engine, engine.verdict(number))
    if remove:
        return _without_text(start, remove, strategy)
    done = _repaired(start, strategy)
    if strategy == "auto" and done.kept < done.sent and not start.is_handoff:
        restored = start.restored(everything=True)
        offer = restored and _finished(start, restored, "restore", certain=False)
        if offer and offer.vouched and _is_better(offer, done):
            return replace(done, offer=offer)
    return done


def repair_next(engine: Engine, exchange: Exchange, strategy: Strategy = "auto") -> Repair:
    """Of a request that is yet to be sent. The engine does not change. Raises `InputError`."""
    verdict = engine.preview(exchange)
    if not verdict.whole:
        raise InputError("the request continues a thread whose history is not known")
    return _repaired(_Candidate(engine, verdict), strategy)


def strategies_worth_trying(diagnosis: Diagnosis, number: int, *, removing: bool) -> list[Strategy]:
    """A quick answer, where a repair judges the whole capture again. `removing` is of a text."""
    verdict = diagnosis.analysis.verdict(number)
    if verdict.exchange.fidelity.redacted:
        return []
    if not verdict.fails:
        return ["auto"] if removing or not verdict.is_fully_judged else []
    # Only an edit can be undone, and not one that hands over to another agent.
    is_edited = any(each.is_break and each.against for each in diagnosis.findings_at(number))
    is_handoff = any(each.looks_like == "handoff" for each in diagnosis.made_in.get(number, ()))
    return ["auto", "restore"] if verdict.baseline and is_edited and not is_handoff else ["auto"]


def _target(analysis: Analysis, number: int | None) -> Verdict:
    verdicts = analysis.verdicts
    if any(verdict.exchange.fidelity.simulated for verdict in verdicts):
        raise InputError("a what-if cannot be repaired: its signatures would not verify")
    if any(verdict.exchange.fidelity.redacted for verdict in verdicts):
        raise InputError("a redacted capture cannot be repaired: run repair on the original")
    if not verdicts:
        raise InputError("the capture has no request")
    if number is None:
        asking = [each for each in verdicts if each.exchange.endpoint != "count_tokens"]
        failing = [each for each in asking if each.fails] or [e for e in verdicts if e.fails]
        number = (failing or asking or verdicts)[-1].number
    target = analysis.chosen(number)
    if not target.whole:
        raise InputError(f"the capture does not hold all of request {number}")
    if target.exchange.cut_from is not None:
        raise InputError(
            f"the recorder cut text out of request {number}, so it cannot be sent again"
        )
    return target


class _Candidate(Struct, frozen=True):
    """The request on its way to being repaired, judged again after each change."""

    engine: Engine
    verdict: Verdict
    betas: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()

    @property
    def sent(self) -> int:
        return sum(len(message.thoughts) for message in self.verdict.request.messages)

    @property
    def kept(self) -> int:
        return SURVIVING.count(self.verdict.fates)

    @property
    def signatures(self) -> list[str]:
        """Of each slot, as sent. Empty for a block that was left out."""
        thoughts = map(self.verdict.thought, self.verdict.slots)
        return [thought.signature if thought else "" for thought in thoughts]

    @property
    def is_handoff(self) -> bool:
        observed = observe(self.verdict, self.engine.verdict)
        return any(each.looks_like == "handoff" for each in observed)

    def after(self, rewrite: Rewrite) -> "_Candidate":
        """The last request of a finished rewrite, or this candidate if that is no different."""
        *_, draft = rewrite
        if not draft.is_changed:
            return self
        verdict = self.engine.preview(replace(draft.as_sent(draft.request()), endpoint="messages"))
        warnings = (*self.warnings, *rewrite.warnings, *draft.hazards())
        return _Candidate(self.engine, verdict, self.betas | draft.betas, warnings)

    def rewritten(self, apply: Callable[[Rewrite], None]) -> "_Candidate":
        rewrite = Rewrite([Step(self.verdict)], [self.verdict])
        apply(rewrite)
        return self.after(rewrite)

    def without(self, positions: set[int]) -> "_Candidate":
        if sent := {at for at in positions if self.verdict.fates[at] in REPLAYED}:
            return self.rewritten(lambda rewrite: next(iter(rewrite)).strip_slots(sent))
        return self

    def mended(self) -> "_Candidate":
        """Well formed, as far as it is plain how."""
        candidate = self
        while faults := candidate.verdict.faults:
            for fix in MENDS:
                candidate = candidate.rewritten(fix.apply)
            if candidate.verdict.faults == faults:
                break
        return candidate

    def stripped(self, *, certain: bool) -> "_Candidate":
        """With the most thinking that it can carry. If `certain`, none that might be refused."""
        start = self.without(unvouched(self.verdict)) if certain else self
        choices = [start]
        if Fate.BROKEN_CHAIN in start.verdict.fates:
            choices.insert(0, start.without(outside_longest_chain(start.verdict)))
        return max((each._settled(certain) for each in choices), key=lambda each: each.kept)

    def _settled(self, certain: bool) -> "_Candidate":
        """A placeholder in an emptied message is an edit too, so one round may not be enough."""
        doubted = unvouched(self.verdict) if certain else set()
        stripped = self.without(refused(self.verdict) | doubted)
        return self if stripped is self else stripped._settled(certain)

    def restored(self, *, everything: bool) -> "_Candidate | None":
        """As the request that it carries on from had things, with what changed appended."""
        verdict = self.verdict
        base = self.engine.verdict(verdict.baseline) if verdict.baseline else None
        # Nothing can be appended to a request for a summary.
        if base is None or not base.whole or verdict.request.asks_for_summary:
            return None
        rewrite = Rewrite([Step(base), Step(verdict, base)], [base, verdict])
        (_restore_everything if everything else _restore_additions)(rewrite)
        # A warning here means that the addition could not be appended yet, and would be lost.
        if rewrite.warnings and not everything:
            return None
        restored = self.after(rewrite)
        return None if restored is self else restored


# The strategies


def _repaired(start: _Candidate, strategy: Strategy) -> Repair:
    if strategy == "strip-all":
        return _finished(start, start.rewritten(STRIP_ALL.apply), strategy, certain=True)
    if strategy == "restore":
        if start.is_handoff:
            raise InputError(
                "a restore would run the agent that takes over under the last one's prompt"
            )
        if restored := start.restored(everything=True):
            return _finished(start, restored, strategy, certain=False)
        number = start.verdict.number
        raise InputError(f"request {number} has no change since a successful request to undo")
    done = _finished(start, start, "strip-failing", certain=strategy == "auto")
    if strategy == "auto" and done.kept < done.sent:
        appended = start.restored(everything=False)
        other = appended and _finished(start, appended, "append", certain=True)
        if other and _is_better(other, done):
            return other
    return done


def _without_text(start: _Candidate, remove: Sequence[str], strategy: Strategy) -> Repair:
    if strategy == "restore":
        raise InputError("a restore could bring back the text that is to be removed")
    number = start.verdict.number
    past = [start.engine.verdict(each) for each in range(1, number + 1)]
    rewrite, fix = Rewrite(steps_of(past), past), remove_text(*remove)
    fix.apply(rewrite)
    rewrite.warn(fix.caution)
    cleaned = start.after(rewrite)
    if cleaned is start:
        raise InputError(f"the text is not in request {number}, or in what led up to it")
    if strategy == "strip-all":
        cleaned = cleaned.rewritten(STRIP_ALL.apply)
    return _finished(start, cleaned, "remove-text", certain=strategy != "strip-failing")


def _is_better(repair: Repair, other: Repair) -> bool:
    return (repair.passes, repair.kept) > (other.passes, other.kept)


def _finished(start: _Candidate, candidate: _Candidate, method: Method, *, certain: bool) -> Repair:
    """Makes the request well formed, and strips whatever thinking it still cannot carry."""
    signatures = start.signatures
    answered = {signatures[at] for at in refused_by_answer(start.verdict)}
    candidate = candidate.mended()
    lossy = not candidate.verdict.exchange.fidelity.thinking_text
    unsendable = {
        at
        for at, signature in enumerate(candidate.signatures)
        if lossy or signature in answered or not is_usable(signature)
    }
    best = candidate.without(unsendable).stripped(certain=certain)
    if best is start:
        method = "unchanged"
    elif method == "strip-failing" and best.sent == start.sent:
        method = "mend"
    elif method == "strip-failing" and not (best.sent or start.verdict.fails):
        method = "strip-all"
    return Repair(
        captured=start.verdict,
        verdict=best.verdict,
        unstripped=candidate.verdict,
        method=method,
        kept=best.kept,
        betas=tuple(sorted(best.betas)),
        warnings=tuple(dict.fromkeys([*best.warnings, *_cautions(start, best.verdict)])),
    )


def _cautions(start: _Candidate, verdict: Verdict) -> Iterator[str]:
    exchange = verdict.exchange
    yield from (f"Still refused: {fault.path}: {fault.reason}." for fault in verdict.faults)
    # Only an unchanged request has an answer.
    answer = verdict.recorded
    if is_refused_for_another_reason(start.verdict) or (
        answer and answer.error and not verdict.faults
    ):
        yield "The API refused it for a reason that no repair addresses."
    elif answer and answer.binding_failure:
        yield "The API drops blocks that another account or end user made."
    if start.sent and not exchange.fidelity.thinking_text:
        yield "This recorder does not keep thinking as it was sent, so none is kept."
    if any(slot.block.grade is Grade.DEDUCED for slot in verdict.slots_with(SURVIVING)):
        yield (
            "The capture lacks the replies that held some kept blocks, so an edit made before "
            "their first replay would not show. If the API still refuses it, use strip-all."
        )
    if exchange.fidelity.rehearsed:
        yield "The capture is of a rehearsal, so only the offline API would take its signatures."
    if _holds_token(verdict.request.params):
        yield f"Each MCP server's {_TOKEN} is masked: put it back."
    if REPLAYED.count(start.verdict.fates) > sum(map(is_usable, start.signatures)):
        yield "Blocks whose signature is masked or empty in the capture cannot be sent."
    if "max_tokens" not in verdict.request.params and exchange.endpoint != "count_tokens":
        yield "The capture lacks max_tokens, and maybe other parameters: add your own."
    if exchange.platform == "bedrock_converse":
        yield "It is in the Messages schema: make the same change to your Converse request."
    elif exchange.platform != "claude":
        yield f"Send it to {platform_name(exchange)}, as the original was."


def _holds_token(params: JsonObject) -> bool:
    return any(server.get(_TOKEN) for server in objects_in(params.get("mcp_servers")))


# Going back to the last successful request


def _restore_additions(rewrite: Rewrite) -> None:
    """People also edit history to get a secret out of it. This brings nothing back."""
    old, new = (step.verdict.request for step in rewrite.steps)
    append_updates(rewrite, lambda step: filter(_only_adds, own_edits(step)))
    if only_adds(texts(old.system.compared()), texts(new.system.compared())):
        FREEZE_SYSTEM.apply(rewrite)
    if all_unchanged(old.tools.by_name, new.tools):
        FREEZE_TOOLS.apply(rewrite)


def _only_adds(edit: Edit) -> bool:
    return only_adds(texts(edit.gone), texts(edit.come))


def _restore_everything(rewrite: Rewrite) -> None:
    """An edit that says something new, and cannot be put as an addition, stays."""
    step = rewrite.steps[-1]
    reminders = reminder_edits(step)
    append_updates(rewrite, lambda each: [e for e in own_edits(each) if e not in reminders])
    FREEZE_SYSTEM.apply(rewrite)
    FREEZE_TOOLS.apply(rewrite)
    *_, draft = rewrite
    for edit in reversed(own_edits(step)):
        brings_a_result = any(block.get("type") == "tool_result" for block in edit.come)
        is_news = brings_a_result and not edit.is_trim
        is_undone = edit.kind == "inserted" and draft.patch(edit.after.start).dropped
        if edit in reminders or not (is_news or is_undone):
            draft.undo(edit)
    _restore_thinking(draft)


def _restore_thinking(draft: Draft) -> None:
    step = draft.step
    pairs = [
        (step.earlier[old], new)
        for hunk in step.hunks
        if hunk.kind == "same"
        for old, new in zip(hunk.before, hunk.after, strict=True)
    ]
    if step.base and step.base.turn and step.reply_at is not None:
        pairs.append((step.base.turn.message, step.reply_at))
    for received, index in pairs:
        sent = draft.messages[index]
        if sent.calls == received.calls and _substance(sent) != _substance(received):
            draft.update(index, instead=draft.unmarked(received))


def _substance(message: Message) -> tuple[object, ...]:
    return message.digest, [(each.signature, each.text, each.lead) for each in message.thoughts]
