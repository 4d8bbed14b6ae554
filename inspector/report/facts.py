"""All that the reply and the sections of a report are given: numbers, flags and finished text.

Nothing here leads back to the capture, so a section can show only what `gate.py` has let through.
An import rule keeps this module and its readers from so much as naming a type that holds a request.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from inspector.findings.conclusion import Standing as Standing
from inspector.render.lines import Excerpt, Line, Role, Span
from inspector.render.tables import Table

MOST_MAP_CELLS = 24


class Code(Struct, frozen=True):
    """The inspector's own, never captured."""

    language: str
    text: str


class Cited(Struct, frozen=True):
    number: int | None
    """None where the request could not be read."""
    where: str
    """What the customer can find it by, which its number here is not."""


class Culprit(Struct, frozen=True, kw_only=True):
    """A cause, as the reply names it."""

    title: str
    advice: str
    is_checked: bool
    """It is an edit of the kind that the prefix check is about."""
    harm: Literal["breaks", "cache", "other"] = "breaks"
    recorded: bool = True
    """Known only from the API's answer."""
    headline: str = ""
    look: str = ""
    where: str = ""
    code: Code | None = None


class Refused(Struct, frozen=True):
    is_malformed: bool
    """Removing its thinking would not get it through."""
    can_drop: bool


class RepairFacts(Struct, frozen=True, kw_only=True):
    request: Cited
    place: str
    mends: bool
    kept: int
    sent: int
    steps: list[str]
    betas: Sequence[str]
    warnings: Sequence[str]
    needs_error: bool
    """The 400 was pasted, so the command must be given it too."""


class ModelUse(Struct, frozen=True):
    """In an average answer."""

    name: str
    output_tokens: int
    cached_share: float
    price: str


class ReplyFacts(Struct, frozen=True, kw_only=True):
    standing: Standing
    statements: Sequence[str]
    """The conclusion's headline and remarks."""
    requests: int
    as_if_model: str
    is_simulated: bool
    has_problems: bool
    has_unread_refusal: bool
    failing: int
    effects: str
    observed: Counter[str]
    predicted: Counter[str]
    disagreements: int
    why_unknown: str
    only_the_api_knows: bool
    culprits: list[Culprit]
    """Worst first."""
    blamed: Culprit | None
    """By a 400 whose request is not in the capture."""
    is_partly_unexplained: bool
    split: str
    """The sentence that tells failing requests from healthy ones, if there is one."""
    split_by: str
    unchecked_models: list[str]
    """Those that the split spares, and on which the same edits are made."""
    models: list[ModelUse]
    """The two main ones, where one followed the other, as when a bill has changed."""
    refused: Refused | None
    repair: RepairFacts | None


class BestFix(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    result: str
    """What its trial showed, or what it is meant to do."""
    is_tried: bool
    tried_on: int | None
    """How many requests, where that is not the whole conversation."""
    betas: Sequence[str]
    warnings: Sequence[str]
    code: Code


class Shown(Struct, frozen=True, kw_only=True):
    """The evidence for a cause that is shown in full."""

    against: int | None
    path: str
    details: list[str]
    excerpts: list[Excerpt]
    source: list[tuple[str, str]] | None
    """The place and text of each line that may have made the edit. None without a search."""
    elsewhere: list[str]
    """The places of the next few like findings."""
    further: int
    best_fix: BestFix | None


class Described(Struct, frozen=True, kw_only=True):
    """A cause, by its worst finding."""

    name: str
    title: str
    meaning: str
    severity: Span
    is_break: bool
    occurrences: int
    conversations: int
    lost_blocks: int
    loss: str
    lost_money: str
    request: Cited
    headline: str
    needs_a_fix: bool
    advice: str
    lead_in: str
    """The advice, for where `code` follows."""
    code: Code | None
    shown: Shown | None


class Comparison(Struct, frozen=True):
    by: str
    outcomes: Table
    spending: Table
    unlisted: int
    quiet: int
    """Files that are left out because nothing happens in them."""


class MapRow(Struct, frozen=True):
    request: int
    cells: Line
    predicted: Span
    recorded: Span
    cause: str
    skipped: int
    """How many requests are not shown between the row above and this one."""


class Map(Struct, frozen=True, kw_only=True):
    """Of the conversation that the worst cause harms."""

    start: str
    requests: int
    blocks: int
    rows: list[MapRow]
    legend: list[tuple[Span, str]]
    """Of the states that the rows show."""
    has_disagreement: bool


class Facts(Struct, frozen=True, kw_only=True):
    reply: ReplyFacts
    tone: Role
    scope: list[str]
    conclusion: list[str]
    causes: list[Described]
    errors: list[tuple[Cited, int, str]]
    """The first request that got each, how many more did, and its text."""
    compared: int
    """How many predictions have an answer to be compared with."""
    disagreeing: list[tuple[Cited, Line, list[str]]]
    """The first few, each with both verdicts and the likely reasons."""
    comparisons: list[Comparison]
    map: Map | None
    cost: str
    """Empty where no answer records its usage."""
    other_losses: list[tuple[str, str]]
    """What was lost and why, where no finding explains it."""
    estimates: str
    checks: list[tuple[Span, str, str]]
    """The state, title and detail of each readiness check that the capture shows."""
    if_enforced: tuple[str, str] | None
    guesses: list[Line]
    notes: Sequence[str]
    problems: list[str]
    unlisted_problems: int
    questions: list[tuple[str, str]]
    version: str
    notice: str
    """What the report holds of the capture."""
