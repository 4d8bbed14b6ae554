"""Which requests to look at, and which to compare them with."""

import pytest

from inspector.insights.triage import Trouble, breaking_causes, producing_request
from tests.insights.diagnosing import SAMPLES, opened


@pytest.mark.parametrize(
    ("sample", "failing", "breaks", "first"),
    [("healthy_loop", set(), set(), None), ("clock_in_system", {4, 5, 6, 7}, {4, 6}, 4)],
)
def test_a_request_that_only_suffers_from_an_edit_is_no_break(sample, failing, breaks, first):
    trouble = Trouble()
    trouble.add(opened(SAMPLES[sample]))
    assert (trouble.failing, trouble.breaks, trouble.first) == (failing, breaks, first)


def test_a_change_of_model_is_not_among_the_breaking_causes():
    assert breaking_causes(opened(SAMPLES["model_fallback"])) == []
    (worst,) = breaking_causes(opened(SAMPLES["clock_in_system"]))
    assert worst.cause == "system_rerendered"


def test_the_producing_request_is_that_of_the_first_failing_block_or_else_of_the_newest():
    verdicts = opened(SAMPLES["clock_in_system"]).verdicts
    assert list(map(producing_request, verdicts[:5])) == [None, 1, 2, 1, 1]
