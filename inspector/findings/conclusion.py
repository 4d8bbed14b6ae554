"""What a capture comes to. Every front end takes its result, words and exit code from here.

The sentences hold counts and our own words, never the capture's.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum, StrEnum, auto
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.text import counted, in_a_row
from inspector.engine.verdict import PREFIX_FAILING, Fate, Verdict
from inspector.findings.causes import is_doubtful
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.findings.finding import Finding
from inspector.findings.tally import (
    Namer,
    Split,
    Tally,
    as_captured,
    observed_effect,
    tally,
    telling_split,
)
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import Capture, Exchange
from inspector.protocol.models import Catalog

Tone = Literal["good", "warning", "bad"]


class Enforcement(Struct, frozen=True):
    """What the same requests would get from a model that always enforces the prefix check."""

    model: str
    """The id of such a model."""
    rejected: list[int]
    """Request numbers, here and below, are those of the whole capture."""
    dropping: list[int]
    """Requests that would succeed without some of their thinking."""
    breaks: set[tuple[str, int]]
    """The cause and the request of each edit that would break thinking only there."""

    @property
    def first(self) -> int | None:
        return min(self.rejected[:1] + self.dropping[:1], default=None)

    @property
    def effect(self) -> str:
        """A clause such as `2 requests would get a 400, starting with request 4`."""
        effects = [
            f"{counted(len(numbers), 'request')} would {effect}"
            for numbers, effect in ((self.rejected, "get a 400"), (self.dropping, "lose thinking"))
            if numbers
        ]
        return f"{' and '.join(effects)}, starting with request {self.first}" if effects else ""

    def would_break(self, finding: Finding) -> bool:
        return finding.is_break or (finding.cause, finding.request) in self.breaks


class Status(IntEnum):
    """The exit code of `check`."""

    CLEAN = 0
    FAILS = 1
    UNREADABLE = 2
    UNJUDGED = 3


class Standing(StrEnum):
    """What can be said of a capture, the most pressing first."""

    FAILS = auto()
    NOT_READ = auto()
    NEVER_SENT_BACK = auto()
    FAILS_IF_ENFORCED = auto()
    NONE_JUDGED = auto()
    NONE_SENT = auto()
    MODEL_DROP = auto()
    PARTLY_UNKNOWN = auto()
    DOUBTFUL = auto()
    """No block is known to fail, but the API may refuse what was changed."""
    SURVIVES = auto()


class Statement(Struct, frozen=True):
    standing: Standing
    label: str
    """A few words, for a status line."""
    sentence: str


class NextStep(Struct, frozen=True):
    purpose: str
    command: str
    options: tuple[str, ...] = ()
    on_capture: bool = True
    """Whether the command takes the capture's paths."""


class Conclusion(Struct, frozen=True, kw_only=True):
    status: Status
    standing: Standing
    label: str
    headline: str
    remarks: tuple[str, ...]
    """The other sentences that hold."""
    split: Split | None
    """Apart from the remarks, since its sentence names models, clients or files."""
    next_step: NextStep
    tally: Tally
    enforcement: Enforcement

    def details(self, name: Namer = as_captured) -> list[str]:
        """All that follows the headline."""
        return [*self.remarks, *([self.split.sentence(name)] if self.split else ())]

    @property
    def tone(self) -> Tone:
        if self.standing in (Standing.FAILS, Standing.NOT_READ):
            return "bad"
        return "good" if self.standing is Standing.SURVIVES else "warning"


def conclude(diagnosis: Diagnosis, *, require_thinking: bool = False) -> Conclusion:
    """With `require_thinking`, a capture in which no block was judged does not pass."""
    counts, enforced = tally(diagnosis), enforcement(diagnosis)
    first, *others = _statements(diagnosis, counts, enforced)
    return Conclusion(
        status=exit_status(diagnosis, counts, require_thinking),
        standing=first.standing,
        label=first.label,
        headline=first.sentence,
        remarks=(*(each.sentence for each in others), *_caveats(diagnosis, counts)),
        split=telling_split(diagnosis.verdicts, counts.failing),
        next_step=_next_step(diagnosis, first.standing, counts, enforced),
        tally=counts,
        enforcement=enforced,
    )


def exit_status(diagnosis: Diagnosis, counts: Tally, require_thinking: bool) -> Status:
    if diagnosis.capture.problems:
        return Status.UNREADABLE
    if counts.failing or diagnosis.capture.refusals:
        return Status.FAILS
    if not counts.judged_blocks and (require_thinking or counts.unjudged_requests):
        return Status.UNJUDGED
    return Status.CLEAN


def _statements(diagnosis: Diagnosis, counts: Tally, enforced: Enforcement) -> list[Statement]:
    """All that hold, the most pressing first."""
    found = [*_failures(diagnosis, counts), *_reservations(diagnosis, counts, enforced)]
    if counts.judged_blocks and not (counts.failing or counts.lost_blocks):
        judged = f"{counted(counts.judged_blocks, 'block')} judged"
        sentence = f"Every block that was sent back survives: {judged}."
        if found or counts.assumed_blocks:
            sentence = f"No judged block fails ({judged})."
        found.append(Statement(Standing.SURVIVES, "no block fails", sentence))
    return found


def _failures(diagnosis: Diagnosis, counts: Tally) -> Iterator[Statement]:
    if failing := len(counts.failing):
        label, blocks = f"{failing:,} failing", ""
        if counts.lost_blocks:
            let_through = all(each.outcome == "allowed" for each in counts.failing)
            fate = "let through" if let_through else "lost"
            label = f"{counted(counts.lost_blocks, 'block')} {fate}"
            blocks = f", {counted(counts.lost_blocks, 'thinking block')}"
        headline = f"Failing: {failing:,} of {counted(counts.requests, 'request')}{blocks}."
        yield Statement(Standing.FAILS, label, headline)
        if counts.unsent_blocks:
            yield _never_sent_back(counts)
        yield Statement(Standing.FAILS, label, effects(diagnosis, counts))
    if refused := len(diagnosis.capture.refusals):
        sentence = (
            f"The API refused the history of {counted(refused, 'request')} "
            "that could not be read from the capture."
        )
        yield Statement(Standing.FAILS, f"{refused:,} refused", sentence)


def effects(diagnosis: Diagnosis, counts: Tally) -> str:
    """What the API's answers show of the failures, and apart from that, what is predicted."""
    options, sentences = diagnosis.analysis.options, []
    observed = {
        "rejected": "refused {} with a 400",
        "dropped": "dropped thinking from {}",
        "allowed": "let failing thinking through in {}",
        "flagged": "flagged a mismatch in {}",
    }
    predicted = {
        "rejected": "a 400 for {}",
        "dropped": "thinking dropped from {}",
        "allowed": "failing thinking let through in {}",
    }
    if counts.observed:
        sentences.append(f"The API {_listed(observed, counts.observed)}.")
    if counts.predicted:
        scope = ", which no recorded answer confirms"
        if options.model or options.behavior:
            scope = f" with that {'model' if options.model else 'behavior'}"
        elif counts.observed:
            scope = f" as well{scope}"
        sentences.append(f"We predict {_listed(predicted, counts.predicted)}{scope}.")
    return " ".join(sentences)


def _listed(clauses: dict[str, str], counts: Mapping[str, int]) -> str:
    return in_a_row(
        [
            clause.format(counted(counts[effect], "request"))
            for effect, clause in clauses.items()
            if counts[effect]
        ]
    )


def _never_sent_back(counts: Tally) -> Statement:
    unsent = counts.unsent_blocks
    blocks = counted(unsent + counts.sent_blocks, "thinking block")
    return Statement(
        Standing.NEVER_SENT_BACK,
        f"{counted(unsent, 'block')} never sent back",
        f"{unsent:,} of {blocks} never came back, so the model went on without that reasoning.",
    )


def _reservations(
    diagnosis: Diagnosis, counts: Tally, enforced: Enforcement
) -> Iterator[Statement]:
    fails = bool(counts.failing or diagnosis.capture.refusals)
    if problems := len(diagnosis.capture.problems):
        part = "Part of the input" if counts.requests else "The input"
        sentence = f"{part} could not be read, and was not judged ({counted(problems, 'error')})."
        yield Statement(Standing.NOT_READ, "not all read", sentence)
    if counts.unsent_blocks and not counts.failing:
        yield _never_sent_back(counts)
    spared = {*enforced.rejected, *enforced.dropping}.difference(
        each.number for each in counts.failing if each.outcome != "allowed"
    )
    if spared:
        opening = "On" if fails else "An edit goes unchecked here, but on"
        sentence = f"{opening} a model that always enforces the check, {enforced.effect}."
        yield Statement(Standing.FAILS_IF_ENFORCED, "fails if enforced", sentence)
    if fails or counts.judged_blocks:
        yield from _doubts(diagnosis, counts, fails)
    elif counts.unjudged_requests:
        sentence = "Nothing is proved: no block could be judged."
        yield Statement(Standing.NONE_JUDGED, "nothing proved", sentence)
    elif counts.requests or not problems:
        why = "no thinking was sent back" if counts.requests else "no request was read"
        yield Statement(Standing.NONE_SENT, "nothing proved", f"Nothing is proved: {why}.")


def _doubts(diagnosis: Diagnosis, counts: Tally, fails: bool) -> Iterator[Statement]:
    if counts.lost_blocks and not fails:
        blocks = counted(counts.lost_blocks, "block")
        sentence = (
            f"No edit breaks thinking here. A change of model drops {blocks}, "
            f"of {counts.judged_blocks:,} judged."
        )
        yield Statement(Standing.MODEL_DROP, f"{blocks} lost", sentence)
    if counts.unjudged_requests:
        sentence = f"{counted(counts.unjudged_requests, 'request')} cannot be fully judged."
        if not (fails or counts.lost_blocks):
            sentence = f"Nothing is known to fail, but {sentence}"
        yield Statement(Standing.PARTLY_UNKNOWN, "partly unknown", sentence)
    if not fails and (doubt := next(filter(is_doubtful, diagnosis.findings), None)):
        sentence = f"The API may refuse what was changed in request {doubt.request}."
        yield Statement(Standing.DOUBTFUL, "may be refused", sentence)


def _caveats(diagnosis: Diagnosis, counts: Tally) -> Iterator[str]:
    if counts.assumed_blocks:
        yield (
            f"{counts.assumed_blocks:,} of {counted(counts.judged_blocks, 'judged block')} "
            "had to be assumed: that model always thinks, and the captured replies did not."
        )
    if counts.disagreements:
        yield f"The API disagrees on {counted(counts.disagreements, 'request')}."
    options = diagnosis.analysis.options
    # A rejection that is only predicted for another model or setting cut nothing short.
    as_if = options.model or options.behavior
    if stuck := sum(not as_if or observed_effect(each) == "rejected" for each in counts.stuck):
        ending = "1 conversation ends" if stuck == 1 else f"{stuck:,} conversations end"
        ending = "The capture ends" if counts.conversations == 1 else ending
        yield f"{ending} at a rejection, so later edits may be hidden."


_RECORD = NextStep(
    "record a whole conversation of several turns",
    "record",
    ("-o", "session.jsonl", "--", "YOUR_COMMAND"),
    on_capture=False,
)


def to_repair(diagnosis: Diagnosis, counts: Tally) -> Verdict | None:
    """The request at which a real conversation is stuck, if the capture holds all of it."""
    options, stuck = diagnosis.analysis.options, counts.most_stuck
    if stuck is None or not stuck.whole or options.model or options.behavior:
        return None
    return stuck if _is_real(stuck.exchange) else None


def _can_be_confirmed(diagnosis: Diagnosis, counts: Tally) -> bool:
    return counts.only_the_api_knows and all(map(_is_real, diagnosis.capture.exchanges))


def _is_real(exchange: Exchange) -> bool:
    """Whether its signatures are the API's own."""
    made = exchange.fidelity
    return not (made.simulated or made.rehearsed or made.redacted)


def _next_step(
    diagnosis: Diagnosis, standing: Standing, counts: Tally, enforced: Enforcement
) -> NextStep:
    match standing:
        case Standing.FAILS if stuck := to_repair(diagnosis, counts):
            chosen = () if stuck.number == counts.requests else ("--request", str(stuck.number))
            purpose = "write a request that gets the conversation going again"
            return NextStep(purpose, "repair", (*chosen, "-o", "repaired.json"))
        case Standing.FAILS if any(finding.is_break for finding in diagnosis.findings):
            return NextStep("compare the fixes", "fix")
        case Standing.NONE_JUDGED | Standing.PARTLY_UNKNOWN if _can_be_confirmed(diagnosis, counts):
            return NextStep("ask the API, which needs a key", "confirm")
        case Standing.FAILS | Standing.NONE_JUDGED | Standing.NONE_SENT | Standing.PARTLY_UNKNOWN:
            return _RECORD
        case Standing.NOT_READ:
            return NextStep("list what could not be read", "check", ("--json",))
        case Standing.NEVER_SENT_BACK:
            return NextStep("see what that costs", "explain", (Cause.THINKING_LEFT_OUT,), False)
        case Standing.FAILS_IF_ENFORCED:
            return NextStep("see what fails there", "check", ("--model", enforced.model))
        case Standing.MODEL_DROP:
            return NextStep("see why that is no bug", "explain", (Cause.MODEL_SWITCH,), False)
        case Standing.DOUBTFUL:
            cause = next(filter(is_doubtful, diagnosis.findings)).cause
            return NextStep("see what is known of it", "explain", (cause,), False)
        case Standing.SURVIVES:
            return NextStep(
                "see what this capture never put to the test", "check", ("--readiness",)
            )


def enforcement(diagnosis: Diagnosis) -> Enforcement:
    """Judges again only the conversations in which a lenient model may hide an edit."""
    options = diagnosis.analysis.options
    edited = {each.conversation for each in diagnosis.findings if each.breaks != "nothing"}
    verdicts = (
        [each for each in diagnosis.verdicts if each.conversation in edited] if edited else []
    )
    hiding = {each.conversation for each in verdicts if _may_hide_an_edit(each)}
    judged = {each.number: each for each in verdicts}
    again = [each for each in verdicts if each.conversation in hiding]
    model = _enforcing_model(options.catalog, again[0].setting.model.name if again else "")
    breaks: set[tuple[str, int]] = set()
    if again:
        capture = Capture(tuple(each.exchange for each in again))
        strict = diagnose(capture, replace(options, model=model))
        judged.update(zip((each.number for each in again), strict.verdicts, strict=True))
        breaks = {(f.cause, again[f.request - 1].number) for f in strict.findings if f.is_break}
    result = Enforcement(model, [], [], breaks)
    for number, verdict in judged.items():
        if PREFIX_FAILING.count(verdict.fates):
            (result.dropping if _drops(verdict) else result.rejected).append(number)
    return result


def _enforcing_model(catalog: Catalog, like: str) -> str:
    """One of the same line, such as Opus, if there is one: that is where its users will move."""
    enforcing = [each for each in reversed(catalog.listed()) if each.always_enforces]
    return max(enforcing, key=lambda each: each.name.partition("-")[0] in like).id


def _may_hide_an_edit(verdict: Verdict) -> bool:
    model = verdict.setting.model
    return not (model.checks_prefix or model.other_vendor) or Fate.UNREADABLE in verdict.fates


def _drops(verdict: Verdict) -> bool:
    if verdict.behavior:
        return verdict.behavior == "drop_block"
    return verdict.exchange.endpoint == "batch"
