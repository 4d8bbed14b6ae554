"""A file that is followed gives what it would give if it were opened afresh."""

import pytest

from inspector.capture.load import Loader, load
from inspector.capture.native_writer import exchange_line
from tests.capture.sessions import story
from tests.capture.writers import as_bytes
from tests.synthetic import Session


def contents(capture):
    return [(each.place, exchange_line(each)) for each in capture.exchanges], capture.problems


@pytest.mark.parametrize("format", ["native", "claude-code", "litellm", "har", "python-log"])
def test_a_file_that_grows_by_any_number_of_bytes(format, saved):
    data, path = as_bytes(format, story().records), saved(b"")
    loader = Loader([path])
    for start in range(0, len(data), 997):
        with path.open("ab") as file:
            file.write(data[start : start + 997])
        loader.poll()
    assert contents(loader.capture()) == contents(load([path]))
    assert (loader.poll(), loader.bytes_read) == (False, len(data))


@pytest.mark.parametrize(
    "opening", [b"INFO started\n", as_bytes("native", story().records[:1])], ids=["text", "record"]
)
def test_only_what_was_appended_is_read(opening, saved):
    path = saved(opening)
    loader = Loader([path])
    known = len(loader.read_all().exchanges)
    with path.open("ab") as file:
        file.write(as_bytes("native", story().records[1:3]))
    assert loader.poll()
    assert loader.appended == list(loader.capture().exchanges[known:]) != []


def test_a_file_that_is_overwritten_by_a_longer_one_is_read_again(saved):
    path = saved(Session().turns(1).records)
    loader = Loader([path])
    loader.read_all()
    saved(story().records)
    assert (loader.poll(), loader.appended) == (True, None)
    assert contents(loader.capture()) == contents(load([path]))
