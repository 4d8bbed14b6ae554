"""From synthetic records to a diagnosis."""

from inspector.binding.analysis import Options
from inspector.capture.load import from_records, load
from inspector.findings.diagnosis import diagnose
from inspector.samples import samples
from tests.synthetic import Session

# Long enough to be cached.
SYSTEM = "You are a careful coding agent. " * 200
SAMPLES = {sample.name: sample.path for sample in samples()}


def diagnosed(records, **options):
    capture = from_records(getattr(records, "records", records))
    assert not capture.problems
    return diagnose(capture, Options(**options))


def opened(*paths):
    return diagnose(load([str(path) for path in paths]))


def edited_system(**settings):
    """Three clean requests, then one with another system prompt."""
    session = Session(**{"system": SYSTEM, **settings}).turns(3)
    session.system += "Be brief."
    session.turn()
    return session
