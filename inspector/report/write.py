"""Writes a report, in the format that its file's name asks for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from inspector.base.errors import InputError
from inspector.base.files import check_output, create_output
from inspector.findings.diagnosis import Diagnosis
from inspector.findings.tally import Dimension
from inspector.render.lines import plain_text
from inspector.report.formats import markdown, page
from inspector.report.gather import Gatherer
from inspector.report.reply import reply, reply_code, reply_lines
from inspector.report.sections import all_sections

ReportFormat = Literal["markdown", "html", "text"]
"""As text, the reply has no markup, and a whole report is Markdown."""

_FORMATS: dict[str, ReportFormat] = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
}


def format_of(path: Path) -> ReportFormat:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: a report's name must end in .md or .html")
    return _FORMATS[path.suffix.lower()]


class ReportOptions(Struct, frozen=True, kw_only=True):
    content: bool = True
    """Without it, nothing is quoted, from the capture or from `source`."""
    only_reply: bool = False
    by: Dimension | None = None
    source: Path | None = None


def render_report(
    diagnosis: Diagnosis,
    form: ReportFormat,
    choices: ReportOptions,
    inputs: Iterable[str | Path] = (),
) -> str:
    """The search of the source passes over `inputs`."""
    gatherer = Gatherer(diagnosis, content=choices.content, source=choices.source, inputs=inputs)
    write = page if form == "html" else markdown
    if not choices.only_reply:
        return write(all_sections(gatherer.whole(choices.by)))
    facts = gatherer.reply()
    lines, code = reply_lines(reply(facts)), reply_code(facts)
    if form == "text":
        return "\n\n".join((*map(plain_text, lines), *(each.text for each in code))) + "\n"
    return write((*lines, *code))


def write_report(
    diagnosis: Diagnosis,
    path: Path,
    choices: ReportOptions,
    *,
    inputs: Iterable[str | Path] = (),
    force: bool = False,
) -> None:
    """Raises `InputError`. It tries fixes, so call it from a worker."""
    inputs = {*inputs, *(exchange.place.file for exchange in diagnosis.capture.exchanges)}
    form = format_of(path)
    check_output(path, inputs=inputs, force=force)
    text = render_report(diagnosis, form, choices, inputs)
    with create_output(path, inputs=inputs, force=force) as file:
        file.write(text.encode("utf-8", "backslashreplace"))
