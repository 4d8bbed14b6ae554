"""What keeps the source easy to find one's way in."""

import ast
import re
from collections import Counter

from tests.shared import ROOT

PACKAGE = ROOT / "inspector"


def test_no_two_classes_share_a_name():
    modules = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    classes = [node for each in modules for node in each.body if isinstance(node, ast.ClassDef)]
    uses = Counter(each.name.lstrip("_") for each in classes)
    assert [name for name, count in uses.items() if count > 1] == []


def test_the_architecture_page_names_every_folder_and_no_missing_file():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    named = set(re.findall(r"`([\w/]+(?:/|\.py|\.toml))`", page))
    assert {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")} <= named
    assert [
        name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()
    ] == []


def test_only_the_engine_reads_a_layout():
    """It is the engine's working state. `Verdict` has a property for what others need of it."""
    readers = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "layout"
    }
    assert readers == {"engine"}
