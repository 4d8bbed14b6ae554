"""Groups of requests and of causes as tables, for `check`, the app and reports."""

from collections.abc import Callable, Sequence

from inspector.base.text import counted, safe
from inspector.engine.verdict import Outcome
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.tally import Dimension, Namer, as_captured
from inspector.insights.cost import Spend, spend
from inspector.insights.triage import CauseGroup, Group
from inspector.render.findings import severity
from inspector.render.insights import money
from inspector.render.lines import Role, Span
from inspector.render.tables import Column, Table

_OUTCOME_ROLES: dict[Outcome, Role] = {
    "rejected": "bad",
    "dropped": "bad",
    "allowed": "warning",
    "unknown": "muted",
    "clean": "good",
}
_COUNTS = (
    Column("worst"),
    Column("requests", numeric=True, spare=5),
    Column("failing", numeric=True, spare=3),
    Column("blocks failed", numeric=True, spare=2),
)
_CAUSES = Column("causes", listing=True)
_SPEND = (
    Column("answers", numeric=True, spare=3),
    Column("output tokens", numeric=True, spare=2),
    Column("output/answer", numeric=True),
    Column("read from cache", numeric=True, spare=1),
    Column("cost", numeric=True),
    Column("cost/answer", numeric=True),
)


def group_table(by: Dimension, groups: Sequence[Group], name: Namer = as_captured) -> Table:
    rows = [[_key_cell(name(by, each.key), each), *_group_cells(each)] for each in groups]
    return Table((Column(by, flexible=True), *_COUNTS, _CAUSES), rows)


def conversation_table(groups: Sequence[Group], name: Callable[[Group], str]) -> Table:
    rows = [
        [Span(each.key), Span(name(each)), *_group_cells(each), _files(each)] for each in groups
    ]
    naming = Column("conv"), Column("opening", flexible=True)
    return Table((*naming, *_COUNTS, _CAUSES, Column("file", flexible=True, spare=6)), rows)


def spend_table(
    diagnosis: Diagnosis, by: Dimension, groups: Sequence[Group], name: Namer = as_captured
) -> Table:
    """Without the groups whose answers record no usage."""
    spent = ((each.key, spend(diagnosis, each.verdicts)) for each in groups)
    rows = [[Span(name(by, key), "path"), *_spend_cells(s)] for key, s in spent if s.answers]
    return Table((Column(by, flexible=True), *_SPEND), rows)


def cause_table(groups: Sequence[CauseGroup]) -> Table:
    columns = (
        Column("cause"),
        Column("effect"),
        Column("times", numeric=True, spare=6),
        Column("blocks failed", numeric=True, spare=2),
        Column("conversations", numeric=True, spare=7),
        Column("files", numeric=True, spare=3),
        Column("see", numeric=True, spare=1),
    )
    rows = [
        [
            Span(each.cause, "title"),
            severity(each.example),
            *map(_count, (each.occurrences, each.lost_blocks, each.conversations, each.files)),
            Span(f"#{each.request}"),
        ]
        for each in groups
    ]
    return Table(columns, rows)


def _key_cell(key: str, group: Group) -> Span:
    return Span(f"{key} ({group.assumed:,} assumed)" if group.assumed else key, "path")


def _group_cells(group: Group) -> list[Span]:
    worst = Span(group.outcome, _OUTCOME_ROLES[group.outcome])
    if not group.verdicts:
        worst = Span("unreadable", "bad")
    elif group.failing and group.outcome in ("clean", "unknown"):
        worst = Span("recorded", "bad")
    elif group.outcome == "dropped" and not group.failing:
        worst = Span("model drop", "warning")
    remarks: list[str] = list(group.causes)
    if group.disagreements:
        remarks.append(counted(group.disagreements, "disagreement"))
    if group.problems and group.verdicts:
        remarks.append(counted(group.problems, "unreadable record"))
    counts = (len(group.verdicts), group.failing, group.lost_blocks)
    return [worst, *map(_count, counts), Span(", ".join(remarks))]


def _files(group: Group) -> Span:
    first, *others = dict.fromkeys(verdict.exchange.place.file for verdict in group.verdicts)
    return Span(safe(first) + (f" and {len(others):,} more" if others else ""), "path")


def _spend_cells(spent: Spend) -> list[Span]:
    usage, paid = spent.usage, spent.estimated_usd
    return [
        *map(_count, (spent.answers, usage.output, round(usage.output / spent.answers))),
        Span(f"{usage.cached_share:.0%}"),
        Span("no price" if paid is None else money(paid)),
        Span("" if paid is None else money(paid / spent.answers)),
    ]


def _count(count: int) -> Span:
    return Span(f"{count:,}", "plain" if count else "muted")
