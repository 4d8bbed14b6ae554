"""Judge every thinking block in a capture, and name the edits that break them.

The exit code is the first of these that applies:
  2  the command is wrong, or some input could not be read
  1  a block fails, or a request is rejected for its thinking or its history;
     with --before, also if an earlier cause remains or is only hidden
  3  a guess says that a block fails, or blocks were sent back and none could be judged;
     with --before, also if the new capture does not test an earlier cause
  0  otherwise
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from msgspec.structs import replace

from inspector.base.errors import InputError
from inspector.base.json import JsonObject
from inspector.base.text import counted, safe
from inspector.cli import Command, output
from inspector.cli.arguments import (
    add_allow,
    add_by,
    add_error,
    add_judging,
    add_paths,
    add_source,
    diagnose_paths,
    next_step_lines,
)
from inspector.findings.conclusion import Conclusion, NextStep, Status, allowed_causes, conclude
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.finding import Finding
from inspector.findings.tally import Dimension
from inspector.insights.cost import capture_cost, request_cost, spend_of
from inspector.insights.lookup import Match, find_requests
from inspector.insights.progress import compare, progress_json
from inspector.insights.readiness import readiness
from inspector.insights.source_search import find_sources
from inspector.insights.triage import groups_by
from inspector.render.check import Sources, check_lines, next_step, shown_findings, why_lines
from inspector.render.insights import (
    ESTIMATES,
    capture_cost_lines,
    group_table,
    progress_lines,
    readiness_lines,
    spend_table,
)
from inspector.render.json import as_json, finding_result
from inspector.render.lines import Line, Span, spaced, wrap_all
from inspector.render.tables import table_lines
from inspector.render.verdicts import verdict_line

EXAMPLES = """\
  thinking-inspector check session.jsonl
  thinking-inspector check captures/ --json
  thinking-inspector check request.json --error error.txt
  thinking-inspector check after.jsonl --before before.jsonl
  thinking-inspector check session.jsonl --allow compaction_summary
  thinking-inspector check gateway.jsonl --by model
  thinking-inspector check session.har --account old --readiness --cost
  thinking-inspector check captures/ --find "$(cat error.txt)"
  thinking-inspector check session.jsonl --source src/"""

_MOST_MATCHES = 10


def configure(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_judging(parser)
    add_error(parser)
    parser.add_argument(
        "--require-thinking",
        action="store_true",
        help="exit with 3 if no block was judged, even if none was sent back",
    )
    add_allow(parser)
    parser.add_argument(
        "--before",
        action="append",
        metavar="PATH",
        help="say whether each cause in this earlier capture is gone (may be repeated)",
    )
    add_by(parser)
    parser.add_argument("--all", action="store_true", help="list every request and every finding")
    parser.add_argument(
        "--cost", action="store_true", help="also show the use of the cache, and each cause's cost"
    )
    parser.add_argument(
        "--find",
        metavar="TEXT",
        help="show one request, found by its number, request id, message id or pasted error",
    )
    parser.add_argument(
        "--readiness",
        action="store_true",
        help="also show which good habits the capture proves, breaks or leaves untested",
    )
    add_source(parser)


def run(arguments: Namespace) -> int:
    allow = allowed_causes(arguments.allow)
    diagnosis = diagnose_paths(arguments, first_pass=not arguments.all)
    before = _diagnose_before(arguments) if arguments.before else None
    progress = compare(before, diagnosis) if before else None
    conclusion = conclude(
        diagnosis,
        require_thinking=arguments.require_thinking,
        allow=allow,
        progress={each.cause: each.status for each in progress or ()},
    )
    if before and before.capture.problems:
        conclusion = replace(conclusion, status=Status.UNREADABLE)
    found = find_requests(diagnosis, arguments.find, numbers=True) if arguments.find else []
    if arguments.json:
        result = _json(diagnosis, conclusion, arguments)
        if arguments.find is not None:
            result["found"] = found
        if progress is not None:
            result["progress"] = progress_json(progress)
        output.print_json(result)
        return conclusion.status
    if arguments.find is not None and not found:
        raise InputError("no request has that number, id or error")
    capture = diagnosis.capture
    # Where nothing could be read, stderr has said all that there is to say.
    if capture.exchanges or capture.refusals or not capture.problems:
        sections = [_text(diagnosis, conclusion, found, arguments)]
        if progress is not None:
            sections.append(progress_lines(progress, output.width()))
        sections.append(_next_step_lines(next_step(diagnosis, conclusion), arguments))
        output.print_lines(spaced(sections))
    return conclusion.status


def _diagnose_before(arguments: Namespace) -> Diagnosis:
    """The capture that `--before` names, judged with the same options."""
    earlier = Namespace(**{**vars(arguments), "paths": arguments.before, "error": None})
    before = diagnose_paths(earlier, first_pass=True)
    if not (before.capture.exchanges or before.capture.refusals):
        raise InputError("no request could be read from the capture given to --before")
    return before


def _text(
    diagnosis: Diagnosis, conclusion: Conclusion, found: Sequence[Match], arguments: Namespace
) -> list[Line]:
    appendix = _appendix(diagnosis, conclusion, arguments)
    if found:
        return spaced([*_found_sections(diagnosis, found, arguments), *appendix])
    shown = diagnosis.findings if arguments.all else shown_findings(diagnosis)
    return check_lines(
        diagnosis,
        conclusion,
        output.width(),
        carets=not output.has_colour(),
        everything=arguments.all,
        sources=_sources(shown, arguments),
        appendix=appendix,
    )


def _next_step_lines(step: NextStep, arguments: Namespace) -> list[Line]:
    """A further `check` keeps this one's options. If it would add none, there is no next step."""
    if step.command != "check":
        return next_step_lines(step, arguments)
    suggested = step.options[0].removeprefix("--")
    if getattr(arguments, suggested) not in (None, False):
        return []
    kept = ["--require-thinking"] if arguments.require_thinking else []
    for name in ("allow", "before"):
        for value in getattr(arguments, name) or ():
            kept += (f"--{name}", value)
    if arguments.source:
        kept += ("--source", str(arguments.source))
    return next_step_lines(replace(step, options=(*kept, *step.options)), arguments)


def _found_sections(
    diagnosis: Diagnosis, matches: Sequence[Match], arguments: Namespace
) -> tuple[list[Line], list[Line]]:
    """Where each request is, and why the first has its verdict."""
    width, first = output.width(), matches[0].request
    places = [_match_line(diagnosis, match) for match in matches[:_MOST_MATCHES]]
    if len(matches) > _MOST_MATCHES:
        places.append([Span(f"And {len(matches) - _MOST_MATCHES:,} more.", "muted")])
    sources = _sources(diagnosis.findings_at(first), arguments)
    why = why_lines(diagnosis, first, width, carets=not output.has_colour(), sources=sources)
    return wrap_all(places, width, hanging=2), why


def _match_line(diagnosis: Diagnosis, match: Match) -> Line:
    verdict = diagnosis.analysis.verdict(match.request)
    where = f" ({safe(str(verdict.exchange.place))}, by its {match.by}): "
    return [Span(f"Request {match.request}", "title"), Span(where, "muted"), *verdict_line(verdict)]


def _json(diagnosis: Diagnosis, conclusion: Conclusion, arguments: Namespace) -> JsonObject:
    result = as_json(diagnosis, conclusion, lazily=True)
    if arguments.by:
        result["groups"] = _groups_json(diagnosis, arguments.by)
    if arguments.cost:
        costs = (request_cost(diagnosis, row.number) for row in diagnosis.rows())
        result["cost"] = {"total": capture_cost(diagnosis), "requests": costs}
    if arguments.readiness:
        result["readiness"] = readiness(diagnosis, conclusion)
    if arguments.source:
        sources = _sources(diagnosis.findings, arguments)
        found = [(finding, sources.get(finding)) for finding in diagnosis.findings]
        result["findings"] = [
            finding_result(finding, source.advice if source else None) for finding, source in found
        ]
        result["sources"] = [source.lines if source else [] for _, source in found]
    return result


def _groups_json(diagnosis: Diagnosis, by: Dimension) -> list[JsonObject]:
    return [
        {
            "key": safe(group.key),
            "requests": len(group.numbers),
            "failing": group.failing,
            "outcomes": dict(group.outcomes),
            "blocks_lost": group.lost_blocks,
            "causes": group.causes,
            "cost": spend_of(diagnosis, group.numbers),
        }
        for group in groups_by(diagnosis, by)
    ]


def _sources(findings: Sequence[Finding], arguments: Namespace) -> Sources:
    if not arguments.source:
        return {}
    search = find_sources(findings, arguments.source, arguments.paths)
    if search.files_skipped:
        files = counted(search.files_skipped, "file")
        output.warn(f"--source skipped {files} (binary, too large or unreadable)")
    return search.sources


def _appendix(
    diagnosis: Diagnosis, conclusion: Conclusion, arguments: Namespace
) -> list[list[Line]]:
    cost = capture_cost_lines(capture_cost(diagnosis)) if arguments.cost else []
    ready = readiness_lines(readiness(diagnosis, conclusion)) if arguments.readiness else []
    groups = _group_lines(diagnosis, arguments.by) if arguments.by else []
    return [groups, *(wrap_all(lines, output.width(), hanging=2) for lines in (cost, ready))]


def _group_lines(diagnosis: Diagnosis, by: Dimension) -> list[Line]:
    groups = groups_by(diagnosis, by)
    lines, spent = table_lines(*group_table(by, groups)), spend_table(diagnosis, by, groups)
    return [*lines, [], *table_lines(*spent), [Span(ESTIMATES, "muted")]] if spent.rows else lines


CHECK = Command(__doc__, EXAMPLES, configure, run)
