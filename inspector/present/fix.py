"""Fixes and what-ifs as text."""

from collections.abc import Sequence
from typing import Literal

from inspector.base.text import counted
from inspector.diff.model import Diff
from inspector.findings.finding import Finding
from inspector.fixes.fix import Snippets
from inspector.fixes.ranking import RankedFix
from inspector.fixes.score import Score
from inspector.fixes.whatif import Applied, WhatIf
from inspector.present.check import conclusion
from inspector.present.diff import DiffOptions, DiffRows
from inspector.present.finding import finding_heading
from inspector.present.lines import Line, Role, Span
from inspector.present.triage import table_lines
from inspector.present.wrap import indented, wrap_all

Language = Literal["python", "typescript"]
LANGUAGES: dict[Language, str] = {"python": "Python", "typescript": "TypeScript"}

SIMULATED = "Simulated: its signatures would not verify, so none of it can be sent."
_MOST_REMAINING = 10


def whatif_lines(
    whatif: WhatIf, before: Score, width: int, language: Language | None = None
) -> list[Line]:
    if not whatif.applied:
        return wrap_all([[Span("No fix was applied.", "title")], *result_lines(whatif)], width)
    lines: list[Line] = [[Span(SIMULATED, "warning")]]
    for applied in whatif.applied:
        lines += [[], *applied_lines(applied)]
        if language:
            lines += indented(snippet_lines(applied.fix.snippets, language))
    lines += [[], *comparison_lines(before, whatif.score), [], *result_lines(whatif)]
    return wrap_all(lines, width, hanging=2)


def applied_lines(applied: Applied) -> list[Line]:
    fix = applied.fix
    body = [
        [Span(fix.summary)],
        [Span(f"Rewrites {counted(len(applied.changed), 'request')}.", "muted")],
        *condition_lines(applied.betas, applied.stand_ins, applied.warnings),
    ]
    return [[Span(fix.name, "good"), Span(f": {fix.title}", "title")], *indented(body)]


def condition_lines(
    betas: Sequence[str], stand_ins: Sequence[str], warnings: Sequence[str]
) -> list[Line]:
    return [
        *([Span("Needs the beta value ", "muted"), Span(beta, "path")] for beta in betas),
        *([Span("Stand-in: ", "warning"), Span(f"{text}.")] for text in stand_ins),
        *([Span("! ", "warning"), Span(text)] for text in warnings),
    ]


def comparison_lines(before: Score, after: Score) -> list[Line]:
    def row(label: str, was: int, now: int, better: int) -> list[Span]:
        role: Role = "plain" if now == was else "good" if (now - was) * better > 0 else "bad"
        return [Span(label), Span(f"{was:,}"), Span(f"{now:,}", role)]

    rows = [
        row("blocks kept", before.kept, after.kept, 1),
        row("blocks lost", before.lost, after.lost, -1),
        row("failing requests", before.failing_requests, after.failing_requests, -1),
        row("cache restarts", before.cache_restarts, after.cache_restarts, -1),
    ]
    return table_lines(["", "before", "after"], rows)


def result_lines(whatif: WhatIf) -> list[Line]:
    """What still breaks, and the engine's last word."""
    remaining = [finding for finding in whatif.diagnosis.findings if finding.is_break]
    lines = [[Span("Remains: ", "muted"), *_placed(each)] for each in remaining[:_MOST_REMAINING]]
    if hidden := len(remaining) - len(lines):
        lines.append([Span(f"And {counted(hidden, 'more finding')}.", "muted")])
    lines += ([Span("! ", "warning"), Span(text)] for text in whatif.caveats())
    return [*lines, conclusion(whatif.diagnosis)]


def ranking_lines(finding: Finding, fixes: Sequence[RankedFix], width: int) -> list[Line]:
    lines = wrap_all([_placed(finding)], width, hanging=2)
    rows = [
        [
            Span(each.name, "good"),
            Span(f"{each.saves:,} of {len(finding.blocks):,}"),
            Span(f"{each.kept:,}"),
            Span(f"{each.lost:,}"),
            Span(f"{each.failing_requests:,}", "bad" if each.failing_requests else "plain"),
            Span(each.cache),
        ]
        for each in fixes
        if not each.why_not
    ]
    headings = ["fix", "saves", "kept", "lost", "failing", "cache"]
    lines += indented(table_lines(headings, rows) if rows else [])
    others = [[Span(f"{each.name}: {each.why_not}", "muted")] for each in fixes if each.why_not]
    if not fixes:
        others = [[Span("No rewrite of the requests helps with this.", "muted")]]
    return lines + wrap_all(indented(others), width, hanging=2)


def snippet_lines(snippets: Snippets, language: Language) -> list[Line]:
    def styled(line: str) -> Line:
        return [Span(line, "muted" if line.lstrip().startswith(("#", "//")) else "plain")]

    code = map(styled, getattr(snippets, language).splitlines())
    return [[Span(f"In {LANGUAGES[language]}", "title")], *indented(code)]


def change_lines(diff: Diff, width: int, *, carets: bool, most: int | None = None) -> list[Line]:
    """Only what differs, in at most so many rows."""
    rows = DiffRows(diff, DiffOptions(width=width, side_by_side=False, context=0, carets=carets))
    shown = rows.essentials()
    lines = [rows[index] for index in shown[:most]]
    if hidden := len(shown) - len(lines):
        lines.append([Span(f"… and {counted(hidden, 'more row')}", "muted")])
    return lines


def _placed(finding: Finding) -> Line:
    return [*finding_heading(finding), Span(f" (request {finding.request})", "muted")]
