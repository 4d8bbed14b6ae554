import re
import tomllib
from typing import get_args

import msgspec
import pytest

from inspector.findings.causes import CauseFacts, Habit, Idiom, Section, causes
from inspector.insights.source_search import IDIOMS
from inspector.protocol.causes import Cause
from tests.shared import ROOT


def test_every_cause_has_a_member_and_a_table():
    tables = set(tomllib.loads((ROOT / "inspector/findings/causes.toml").read_text("utf-8")))
    members = set(Cause)
    assert tables <= members, f"add {tables - members} to Cause, in protocol/causes.py"
    assert members <= tables, f"give {members - tables} a table in findings/causes.toml"
    assert set(causes()) == members


def test_every_cause_is_named_by_code_that_can_find_it():
    paths = (ROOT / "inspector").glob("*/*.py")
    finders = (path for path in paths if path.parent.name in ("protocol", "engine", "findings"))
    code = "".join(path.read_text("utf-8") for path in finders)
    unfound = set(Cause.__members__) - set(re.findall(r"\bCause\.([A-Z_]+)", code))
    assert not unfound, f"no code finds {unfound}: an edit gets its cause in findings/edits.py"


def test_every_habit_idiom_and_section_is_in_use():
    rows = causes().values()
    assert {habit for row in rows for habit in row.habits} == set(Habit)
    assert {row.idiom for row in rows} - {None} == set(IDIOMS) == set(get_args(Idiom))
    assert {row.section for row in rows} == set(get_args(Section))


@pytest.mark.parametrize(
    "change",
    [{"habits": []}, {"habits": ["apend_only"]}, {"fixes": []}, {"no_fix": "Both."}, {"fixs": []}],
)
def test_an_incomplete_or_misspelt_row_does_not_load(change):
    row = msgspec.to_builtins(causes()[Cause.MESSAGE_REWRITTEN])
    assert msgspec.convert(row, CauseFacts)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(row | change, CauseFacts)
