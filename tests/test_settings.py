"""The settings file."""

import pytest

from inspector.settings import PATH_VARIABLE
from tests.cli.running import checked, run
from tests.synthetic import Session


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setenv(PATH_VARIABLE, str(tmp_path / "settings.toml"))
    return tmp_path / "settings.toml"


@pytest.fixture
def capture(tmp_path):
    session = Session("claude-opus-5-5", behavior=None, account="old").turns(1)
    session.system += " Be brief."
    return session.turns(1).write(tmp_path / "session.jsonl", bare=True)


def test_the_default_account_is_a_setting(settings, capture):
    assert checked(capture)["requests"][1]["outcome"] == "rejected"
    settings.write_text('\ufeffaccount = "old"\r\n', "utf-8")
    assert checked(capture)["requests"][1]["outcome"] == "allowed"


def test_a_model_can_be_added(settings, capture):
    settings.write_text('[models.house-model]\nlike = "claude-opus-4-5"')
    assert checked(capture, "--model", "house-model")["requests"][1]["outcome"] == "clean"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('account = "older"', "account"),
        ("colour = 1", "colour"),
        ("\ntheme = ", "end of document"),
        ("\ntheme = dark\n", "line 2"),
        ("[models.mine]\nchecks_prefix = 3", "models.mine"),
        ('[models.mine]\nlike = "nothing"', "models.mine.like"),
    ],
)
def test_a_wrong_setting_is_named_with_its_place(settings, capture, text, place):
    settings.write_text(text)
    ran = run("check", capture)
    assert ran.code == 2
    assert "settings.toml" in ran.err
    assert place in ran.err
