"""What holds of the findings in any session."""

import pytest

from inspector.engine.verdict import FAILING
from inspector.findings.causes import causes
from inspector.render.check import why_lines
from inspector.render.lines import cells
from tests.findings.diagnosing import diagnosed
from tests.synthetic.edits import COMPACTING, HARMLESS, random_session


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_every_failing_block_has_a_cause_that_can_be_shown(seed, bare):
    session = random_session(seed, turns=10)
    diagnosis = diagnosed(session.bodies if bare else session, account=session.account)
    for verdict in diagnosis.verdicts:
        blamed_findings = diagnosis.blamed_findings(verdict.number)
        assert set(blamed_findings) == {slot.block for slot in verdict.slots_with(FAILING)}
        assert all(
            each.is_break and each.request <= verdict.number for each in blamed_findings.values()
        )
    for finding in diagnosis.findings:
        assert finding.cause in causes()
        assert not finding.headline.startswith("a block fails because")
        assert all(finding.details)
        assert finding.evidence().entries or not finding.edits
    for line in why_lines(diagnosis, len(diagnosis.verdicts), 60):
        assert sum(cells(span.text) for span in line) <= 60


@pytest.mark.parametrize("seed", range(40))
def test_harmless_habits_break_nothing(seed):
    session = random_session(seed, turns=10, edits=HARMLESS | COMPACTING, rate=0.7)
    assert not any(finding.is_break for finding in diagnosed(session).findings)
