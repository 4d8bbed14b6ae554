"""Write one request body that gets a stuck conversation going again.

It keeps the real signatures, and as much thinking as is safe. By default nothing that an edit
removed comes back.

exit codes: 0 the body passes under "error", 1 it does not, 2 the call or the input is bad
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from inspector.base.errors import InputError
from inspector.base.files import check_output
from inspector.cli import output
from inspector.cli.arguments import add_paths, diagnose_paths, takes_path
from inspector.findings.diagnosis import Status
from inspector.fixes.repair.strategies import STRATEGIES, repair
from inspector.fixes.saving import save_repair
from inspector.present.fix_repair import repair_json, repair_lines

EXAMPLES = """\
  thinking-inspector repair session.jsonl -o body.json
  thinking-inspector repair session.jsonl --request 4 --strategy restore -o body.json
  thinking-inspector repair request.json --error "$(cat error.txt)" -o body.json
  thinking-inspector repair session.jsonl --remove-file secret.txt -o body.json"""


def configure(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "--request", type=int, metavar="N", help="the request to repair (default: the last failing)"
    )
    parser.add_argument(
        "--strategy",
        choices=STRATEGIES,
        default="auto",
        metavar="NAME",
        help="%(choices)s. restore goes back to what the last successful request sent",
    )
    parser.add_argument(
        "--error", default="", metavar="TEXT", help="the API's 400, if the capture lacks it"
    )
    add_removal(parser)
    add_output(parser, "where to write the body", required=True)
    parser.add_argument("--json", action="store_true", help="describe the repair as JSON")


def run(arguments: Namespace) -> int:
    check_output(arguments.output, inputs=arguments.paths, force=arguments.force)
    remove = text_to_remove(arguments)
    diagnosis = diagnose_paths(arguments)
    done = repair(
        diagnosis, arguments.request, arguments.strategy, error=arguments.error, remove=remove
    )
    save_repair(done, arguments.output, inputs=arguments.paths, force=arguments.force)
    if arguments.json:
        output.print_json(repair_json(done))
    else:
        carets, restore = not output.has_colour(), "--strategy restore"
        output.print_lines(
            repair_lines(done, output.width(), carets=carets, how_to_restore=restore)
        )
    if diagnosis.capture.problems:
        return Status.UNREADABLE
    return Status.CLEAN if done.passes else Status.FAILS


def add_output(parser: ArgumentParser, meaning: str, *, required: bool) -> None:
    takes_path(
        parser.add_argument(
            "-o", "--output", type=Path, required=required, metavar="OUT", help=meaning
        )
    )
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")


def add_removal(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--remove", metavar="TEXT", help="remove this text, and all thinking that followed it"
    )
    takes_path(
        either.add_argument(
            "--remove-file",
            type=Path,
            metavar="FILE",
            help="the same for a file's text, which keeps a secret out of the shell's history",
        )
    )


def text_to_remove(arguments: Namespace) -> str:
    text: str | None = arguments.remove
    if arguments.remove_file:
        try:
            text = arguments.remove_file.read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise InputError(f"{arguments.remove_file}: cannot read: {reason}") from None
    if text is not None and not text.strip():
        raise InputError("the text to remove is empty")
    return text or ""
