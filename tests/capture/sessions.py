"""The session that the readers are tried on, and short ways to say what was read."""

from functools import cache

from inspector import check
from inspector.capture.load import load
from tests.synthetic import Session, call, say, think, tool

HALF_EMOJI = "\ud83d"
LONG_INTEGER = 12345678901234567890123


@cache
def story():
    """Clean turns, a refusal, its retry with `drop_block`, and a tool added. Do not edit it."""
    session = Session(behavior="error")
    session.user(f"It's “urgent”: $HOME `x` <b> \\ 🙂\nhalf: {HALF_EMOJI}")
    session.turn(
        think("Look."), say("Looking."), call("read_file", id=LONG_INTEGER), call("run_tests")
    )
    session.turn()
    session.system += " Today is Tuesday."
    session.turn()
    session.behavior = "drop_block"
    session.turn()
    session.tools.append(tool("deploy"))
    session.turn(think("Done."), say("All done."))
    return session


def verdicts(*paths, **options):
    """In the shape of `Session.expected`. Everything must have been read."""
    result = check(paths, **options).to_dict()
    assert result["errors"] == []
    return [{key: each[key] for key in ("outcome", "failing")} for each in result["requests"]]


def problems(*paths):
    return [str(problem) for problem in load(paths).problems]


def only_exchange(path):
    capture = load([path])
    assert capture.problems == ()
    (exchange,) = capture.exchanges
    return exchange
