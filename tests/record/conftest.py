import pytest

from tests.record.running import Run
from tests.record.servers import Server


@pytest.fixture
def upstream():
    with Server() as server:
        yield server


@pytest.fixture
def record(tmp_path, upstream):
    """Starts the recorder with these further arguments."""
    runs = []

    def start(*words, url=upstream.url, **options):
        runs.append(Run(tmp_path, url, *words, **options))
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()
        run.wait()
        assert "Traceback" not in run.stderr
