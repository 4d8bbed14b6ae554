"""The bundled samples."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inspector
from inspector.ui.screens.picker import SUMMARIES, samples
from tests.synthetic.samples import FOLDER, STORIES

each_sample = pytest.mark.parametrize("name", SUMMARIES)


def test_every_file_is_listed_and_described():
    assert list(samples()) == list(STORIES)
    assert {path.stem for path in FOLDER.glob("*.jsonl")} == set(STORIES)
    readme = (FOLDER / "README.md").read_text("utf-8")
    assert all(f"| `{name}.jsonl` | {text} |" in readme for name, text in SUMMARIES.items())


@each_sample
def test_file_is_what_its_story_writes(name):
    path = samples()[name]
    assert path.read_text("utf-8") == STORIES[name]().jsonl()
    assert path.stat().st_size < 150_000


def test_samples_are_found_inside_an_installed_package(tmp_path):
    package = shutil.copytree(Path(inspector.__file__).parent, tmp_path / "inspector")
    shutil.copytree(FOLDER, package / "sample_sessions", dirs_exist_ok=True)
    code = "from inspector.ui.screens.picker import samples; print(samples()['healthy_loop'])"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert Path(found.strip()).samefile(package / "sample_sessions" / "healthy_loop.jsonl")
