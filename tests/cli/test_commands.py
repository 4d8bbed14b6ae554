"""`diff`, `explain`, help and completion."""

import pytest

from inspector import __version__
from inspector.cli.main import COMMANDS
from inspector.findings.causes import causes
from tests.cli.running import run
from tests.synthetic import Session


@pytest.fixture
def path(tmp_path):
    session = Session(system="Be\u00a0brief.", behavior="error").turns(2)
    session.system = "Be brief."
    return session.turns(1).write(tmp_path / "session.jsonl")


def test_diff_compares_with_the_parent_and_shows_invisible_characters(path):
    ran = run("diff", path, 3)
    assert ran.code == 0
    assert "- request 2  + request 3" in ran.out
    assert "system, byte 2" in ran.out
    assert "<U+00A0>" in ran.out


def test_diff_compares_any_two_requests_as_bytes(path):
    out = run("diff", path, 3, 1, "--wire", "--hex").out
    assert "- request 1  + request 3" in out
    assert "5c 75" in out


@pytest.mark.parametrize(("number", "message"), [(1, "no parent"), (9, "has 3 requests")])
def test_diff_says_why_it_cannot_compare(path, number, message):
    ran = run("diff", path, number)
    assert ran.code == 2
    assert message in ran.err


@pytest.mark.parametrize("name", causes())
def test_every_cause_is_explained(name):
    assert name in run("explain").out
    assert causes()[name].advice.split()[0] in run("explain", name).out


def test_explain_suggests_a_close_name():
    ran = run("explain", "system_rendered")
    assert ran.code == 2
    assert "did you mean system_rerendered?" in ran.err


def test_explain_reads_a_pasted_400():
    session = Session(behavior="error").turns(1)
    session.system = "Other"
    pasted = f"anthropic.BadRequestError: Error code: 400 - {session.turn()['response']}"
    out = run("explain", "-", stdin=pasted.encode()).out
    assert "messages.1.content.0" in out
    assert "record" in out


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_examples(command):
    ran = run(command, "--help")
    assert ran.code == 0
    assert "thinking-inspector" in ran.out.partition("examples:")[2]


def test_version():
    assert run("--version").out == f"thinking-inspector {__version__}\n"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_knows_commands_and_their_options(shell):
    script = run("completion", shell).out
    assert all(word in script for word in (*COMMANDS, "--strategy", "drop_block"))
