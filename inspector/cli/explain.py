"""Say what a cause means and how to fix it, answer a usual question, or read a pasted 400.

An error can be text, a file or - for stdin, in whatever a log or a gateway put around it. Entries
of input_transformations and the anthropic-thinking-prefix-mismatch header are read too.

Without a topic, list the causes and the questions.
"""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path

from inspector.base.errors import InputError
from inspector.base.text import closest, preview
from inspector.cli import Command, output
from inspector.cli.arguments import read_text
from inspector.findings.causes import causes
from inspector.protocol.answer import cause_named, read_pasted
from inspector.protocol.causes import Cause
from inspector.protocol.models import Catalog
from inspector.render.explain import Question, pasted_lines, questions
from inspector.render.lines import Line, Span, wrap_all
from inspector.settings import load_settings

EXAMPLES = """\
  thinking-inspector explain
  thinking-inspector explain system_rerendered
  thinking-inspector explain who
  thinking-inspector explain error.txt
  pbpaste | thinking-inspector explain -"""


def configure(parser: ArgumentParser) -> None:
    meaning = "a cause, a question, an error, a file that holds one, or - for stdin"
    parser.add_argument("topic", nargs="*", metavar="TOPIC", help=meaning)


def run(arguments: Namespace) -> int:
    lines = _lines(" ".join(arguments.topic).strip(), load_settings().catalog())
    output.print_lines(wrap_all(lines, min(output.width(), 100)))
    return 0


def _lines(topic: str, catalog: Catalog) -> list[Line]:
    if topic == "-":
        topic = sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()
    elif not _named(topic, catalog) and os.path.exists(topic):  # noqa: PTH110
        return _pasted(read_text(Path(topic), "replace"), catalog)
    if lines := _named(topic, catalog):
        return lines
    if len(topic.split()) > 1 or read_pasted(topic).is_familiar:
        return _pasted(topic, catalog)
    meant = closest(topic, [*Cause, *questions(catalog)])
    hint = f"did you mean {meant}?" if meant else "explain alone lists the topics"
    raise InputError(f"there is no cause or file named {preview(topic)}: {hint}")


def _named(topic: str, catalog: Catalog) -> list[Line]:
    """Empty unless `topic` is a cause, a question or nothing."""
    name, asked = topic.lower().replace("-", "_"), questions(catalog)
    if cause := cause_named(name):
        return _cause_lines(cause)
    if name in asked:
        return [[Span(asked[name].question, "title")], [], [Span(asked[name].answer)]]
    return [] if name else _index_lines(asked)


def _pasted(text: str, catalog: Catalog) -> list[Line]:
    pasted = read_pasted(text)
    # A request's own fields and prompts can read like parts of an error.
    if re.search(r'"messages"\s*:\s*\[\s*\{', text) and not (pasted.error.path or pasted.report):
        raise InputError("this holds requests, which thinking-inspector check reads")
    if not pasted.is_familiar:
        raise InputError(
            "this holds no error about thinking or the history: explain alone lists the topics"
        )
    return pasted_lines(pasted, catalog)


def _cause_lines(name: str) -> list[Line]:
    cause = causes()[name]
    lines = [[Span(name, "title"), Span(f": {cause.title}")], [], [Span(cause.meaning)], []]
    lines.append([Span("Fix: ", "good"), Span(cause.advice)])
    return lines + [
        [Span(f"  {look.capitalize()}: ", "muted"), Span(advice)]
        for look, advice in cause.by_look.items()
    ]


def _index_lines(questions: Mapping[str, Question]) -> list[Line]:
    column = max(map(len, causes())) + 2
    return [
        [Span("Causes", "title")],
        *([Span(f"  {name:{column}}", "path"), Span(c.title)] for name, c in causes().items()),
        [],
        [Span("Questions", "title")],
        *([Span(f"  {name:{column}}", "path"), Span(q.question)] for name, q in questions.items()),
    ]


EXPLAIN = Command(__doc__, EXAMPLES, configure, run)
