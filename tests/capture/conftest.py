import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves bytes, text, or a list of rows as JSON Lines, under a name that gives nothing away."""

    def save(content, name="capture"):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        if isinstance(content, str):
            content = content.encode("utf-8", "backslashreplace")
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return save
