"""Takes the steps of some fixes on live traffic, one request at a time. The guard runs on this.

    client → engine 0 → chosen fix → engine 1 → … → the safe step → last engine → API

Each engine keeps the ledger of the requests that pass its place in this chain. The first shows what
the client edited, and the last what the API will say. A what-if of the same fixes has the same
chain, so both send the same.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.sequences import shared_prefix
from inspector.engine.engine import Engine, Options
from inspector.engine.verdict import REPLAYED, Verdict
from inspector.findings.answers import rejected_by_answer
from inspector.findings.attribute import observe
from inspector.findings.causes import causes
from inspector.findings.finding import Observation
from inspector.findings.steps import Step
from inspector.fixes.draft import Draft, Sent, borrowed_response
from inspector.fixes.effects import Effects, measure
from inspector.fixes.fix import Fix
from inspector.fixes.library import FIXES, fixes_named
from inspector.fixes.library.prompt import freeze_system
from inspector.fixes.library.replies import KEEP_AS_SENT
from inspector.fixes.library.safe import SAFE, cures_in_force, needs_help, send_as_written
from inspector.fixes.library.thinking import STRIP_FAILING, strip_until_none
from inspector.fixes.library.tools import freeze_tools
from inspector.fixes.reading import SentBefore
from inspector.fixes.rejected_blocks import NOT_FAILING, rejected
from inspector.fixes.stage import Stage
from inspector.fixes.tolerance import Tolerance
from inspector.protocol.exchange import Exchange, Response

# The API's own names for what a cure adds to a request.
_ABOUT_AN_ADDITION = re.compile(r"\bsystem\b|anthropic.beta|tool_(addition|removal)|defer_loading")
# How far back to look for the request whose history a compaction request summarises.
_LOOK_BACK = 64


def live_fixes(arguments: Iterable[str]) -> list[Fix]:
    """For the values of `--apply`. Raises `InputError` unless each can run on live traffic."""
    fixes = []
    for fix in fixes_named(arguments):
        if fix == "auto" or not fix.is_live:
            name = fix if fix == "auto" else fix.name
            choices = ", ".join(sorted(each.name for each in FIXES.values() if each.is_live))
            raise InputError(
                f"{name} can only be simulated, with the fix command. On live traffic, choose "
                f"from: {choices}"
            )
        fixes.append(fix)
    return fixes


class Better(Struct, frozen=True):
    """A fix that is not safe, and that would have kept more thinking."""

    fix: Fix
    kept: int
    effects: Effects


class Outgoing(Struct, frozen=True, eq=False, kw_only=True):
    """What to send for one of the client's requests."""

    exchange: Exchange
    verdict: Verdict
    """On what is sent."""
    fixes: tuple[str, ...]
    """The names of those that change this request."""
    drafts: tuple[Draft, ...]
    """One for each fix, and the last for the safe step."""

    @property
    def asked(self) -> Verdict:
        """On the client's request, as if no fix had ever changed one."""
        return self.drafts[0].verdict

    @property
    def is_changed(self) -> bool:
        return any(draft.is_changed for draft in self.drafts)

    @property
    def betas(self) -> tuple[str, ...]:
        """The beta values that the changes need."""
        return tuple(sorted({beta for draft in self.drafts for beta in draft.betas}))

    @property
    def kept(self) -> int:
        return NOT_FAILING.count(self.verdict.fates)

    @property
    def stripped(self) -> int:
        return max(REPLAYED.count(self.asked.fates) - REPLAYED.count(self.verdict.fates), 0)

    @property
    def newly_stripped(self) -> tuple[str, ...]:
        """The signatures that no earlier request of the conversation had to do without."""
        return tuple(each for draft in self.drafts for each in draft.history.newly_stripped)


class LiveFixer:
    """It is not thread-safe. Keep one for each credential, so that no text crosses between two."""

    def __init__(
        self,
        fixes: Sequence[Fix] = (),
        options: Options | None = None,
        max_conversations: int = 1000,
        max_requests: int = 10_000,
    ) -> None:
        self._fixes = [fix for fix in fixes if fix is not SAFE]
        self._max_conversations, self._max_requests = max_conversations, max_requests
        steps = [*(fix.live_step for fix in self._fixes), self._take_safe_step]
        self._engines = [Engine(options) for _ in range(len(steps) + 1)]
        judges = (engine.preview for engine in self._engines[1:])
        self._stages = [Stage(step, judge) for step, judge in zip(steps, judges, strict=True)]
        self._held: set[int] = set()
        """The numbers of the requests in memory. Each request has one number in all engines."""
        self._conversations: dict[int, None] = {}
        """From the one that was used longest ago."""
        self._only_strip_for: set[str] = set()
        """Models whose route has rejected what a cure appended."""

    def __len__(self) -> int:
        return len(self._held)

    def prepare(self, exchange: Exchange) -> Outgoing:
        """Stores nothing, so any number of requests may be in flight."""
        verdict = asked = self._engines[0].preview(exchange)
        drafts = []
        for engine, stage in zip(self._engines, self._stages, strict=False):
            if verdict.whole:
                draft = stage.draft(Step(verdict, _base_of(verdict, engine)), asked)
            else:
                draft = stage.untouched(verdict)
            drafts.append(draft)
            verdict = draft.judged()
        return self._outgoing(drafts)

    def rejected(self, outgoing: Outgoing, response: Response) -> Outgoing | None:
        """What to send after a 400. None if no change of ours could help."""
        draft = outgoing.drafts[-1]
        verdict = self._engines[-1].preview(replace(outgoing.exchange, response=response))
        error = verdict.recorded.error if verdict.recorded else None
        if error is None or draft.stays_on_thread:
            return None
        if error.about_binding and error.kind != "setting":
            positions = rejected_by_answer(verdict) or range(len(verdict.fates))
            if not draft.strip_slots(verdict, positions):
                return None
            strip_until_none(draft, rejected)
        elif cures_in_force(draft) and _ABOUT_AN_ADDITION.search(error.text):
            self._only_strip_for.add(draft.verdict.setting.model.id)
            send_as_written(draft)
        else:
            return None
        return self._outgoing(outgoing.drafts)

    def answered(self, outgoing: Outgoing, response: Response | None) -> int:
        """Stores a request that was sent, and gives the number of its conversation."""
        exchanges = []
        for place, draft in enumerate(outgoing.drafts):
            is_what_was_sent = not any(each.is_changed for each in outgoing.drafts[place:])
            answer = response if is_what_was_sent else borrowed_response(response, None)
            exchanges.append(replace(draft.verdict.exchange, response=answer))
        exchanges.append(replace(outgoing.exchange, response=response))
        asked = self._store(exchanges, [draft.sent() for draft in outgoing.drafts])
        return self._keep_within_limits(asked)

    def causes(self, outgoing: Outgoing) -> list[Observation]:
        """What the client did in this request that would have cost it thinking."""
        observed = observe(outgoing.asked, self._verdict_or(outgoing.asked))
        return [each for each in observed if each.breaks in ("request", "thinking")]

    def better(self, outgoing: Outgoing) -> Better | None:
        """The fix that would have kept the most, if one would have kept more."""
        names = [name for each in self.causes(outgoing) for name in causes()[each.cause].fixes]
        candidates = [*map(FIXES.__getitem__, dict.fromkeys(names)), KEEP_AS_SENT]
        trials = [self._tried(fix, outgoing.drafts[-1]) for fix in candidates if fix.is_live]
        gains = [trial for trial in trials if trial.kept > outgoing.kept]
        return max(gains, key=lambda each: (each.kept, each.effects.keeps_meaning), default=None)

    def forget(self, conversation: int) -> None:
        self._conversations.pop(conversation, None)
        self._forget([each.number for each in self._engines[0].conversation(conversation)])

    def client_exchanges(self) -> tuple[Exchange, ...]:
        """What the program tried to send, with the replies that it got."""
        return tuple(self._engines[0].verdict(number).exchange for number in sorted(self._held))

    def held_parts(self) -> set[object]:
        """The parts of requests that are still in use, for `Pool.take_over`."""
        parts: set[object] = set()
        known: dict[int, Sequence[object]] = {}
        for number in sorted(self._held):
            verdict = self._engines[0].verdict(number)
            request, earlier = verdict.request, known.get(verdict.baseline or 0, ())
            parts.update((request.system, request.tools, verdict.exchange.reply))
            parts.update(request.messages[shared_prefix(earlier, request.messages) :])
            known[number] = request.messages
        return parts

    def _take_safe_step(self, draft: Draft) -> None:
        if draft.verdict.setting.model.id not in self._only_strip_for:
            SAFE.live_step(draft)
        elif cures_in_force(draft) or needs_help(draft):
            send_as_written(draft)

    def _outgoing(self, drafts: Sequence[Draft]) -> Outgoing:
        last = drafts[-1]
        chosen = zip(self._fixes, drafts, strict=False)
        names = [fix.name for fix, draft in chosen if draft.is_changed]
        if last.is_changed:
            names += cures_in_force(last)
            if REPLAYED.count(last.judged().fates) < REPLAYED.count(last.verdict.fates):
                names.append(STRIP_FAILING.name)
        return Outgoing(
            exchange=last.exchange(),
            verdict=last.judged(),
            fixes=tuple(dict.fromkeys(names)),
            drafts=tuple(drafts),
        )

    def _tried(self, fix: Fix, safe_draft: Draft) -> Better:
        draft = Draft(
            safe_draft.step, safe_draft.base, self._engines[-1].preview, safe_draft.captured
        )
        fix.live_step(draft)
        # The cures that are already in force stay so.
        asked, draft.tolerance = draft.verdict.request, Tolerance.NO_EFFECT
        if draft.system is asked.system and draft.tools is asked.tools:
            freeze_system(draft)
            freeze_tools(draft)
        verdict = strip_until_none(draft, rejected)
        history = SentBefore()
        if draft.step.base:
            history.add(draft.step.base.request, draft.step.base.exchange.reply)
        kept = 0 if verdict.faults else NOT_FAILING.count(verdict.fates)
        return Better(fix, kept, measure(asked, verdict.request, history))

    def _verdict_or(self, asked: Verdict) -> Callable[[int], Verdict]:
        """A block may be bound to the previewed request itself, which no engine holds yet."""
        engine = self._engines[0]
        return lambda number: engine.verdict(number) if number in self._held else asked

    def _store(self, exchanges: Sequence[Exchange], sent: Sequence[Sent]) -> Verdict:
        verdicts = [engine.add(each) for engine, each in zip(self._engines, exchanges, strict=True)]
        for stage, verdict, each in zip(self._stages, verdicts, sent, strict=False):
            stage.remember(verdict, each)
        asked, client = verdicts[0], self._engines[0]
        self._held.add(asked.number)
        # Later evidence may have moved earlier requests to other conversations.
        for verdict in (*map(client.verdict, client.take_revised()), asked):
            self._conversations.pop(verdict.conversation, None)
            self._conversations[verdict.conversation] = None
        for engine in self._engines[1:]:
            engine.take_revised()
        return asked

    def _keep_within_limits(self, asked: Verdict) -> int:
        while len(self._conversations) > 1 and (
            len(self._conversations) > self._max_conversations or len(self) > self._max_requests
        ):
            self.forget(next(iter(self._conversations)))
        if len(self) <= self._max_requests:
            return asked.conversation
        # One conversation fills the memory alone, so it starts again from its newest request.
        verdicts = [engine.verdict(asked.number) for engine in self._engines]
        sent = [stage.sent_for(each) for stage, each in zip(self._stages, verdicts, strict=False)]
        self.forget(asked.conversation)
        return self._store([verdict.exchange for verdict in verdicts], sent).conversation

    def _forget(self, numbers: Iterable[int]) -> None:
        """An engine forgets whole conversations, and two engines may not draw them alike."""
        waiting, found = list(numbers), set[int]()
        conversations: set[tuple[Engine, int]] = set()
        while waiting:
            number = waiting.pop()
            found.add(number)
            for engine in self._engines:
                conversation = engine.verdict(number).conversation
                if (engine, conversation) not in conversations:
                    conversations.add((engine, conversation))
                    waiting += (each.number for each in engine.conversation(conversation))
        for engine, conversation in conversations:
            engine.forget(conversation)
        self._held -= found
        for stage in self._stages:
            stage.forget(found)


def _base_of(verdict: Verdict, engine: Engine) -> Verdict | None:
    """The request whose history this one carries on."""
    if verdict.request.asks_for_summary:
        for earlier in reversed(engine.conversation(verdict.conversation)[-_LOOK_BACK:]):
            if earlier.whole and earlier.opens_with(verdict):
                return earlier
    base = engine.verdict(verdict.baseline) if verdict.baseline else None
    return base if base and base.whole else None
