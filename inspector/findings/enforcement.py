"""What the same requests would get from a model that always enforces the prefix check."""

from msgspec import Struct
from msgspec.structs import replace

from inspector.base.text import counted
from inspector.engine.verdict import PREFIX_FAILING, Fate, Verdict
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.findings.finding import Finding
from inspector.protocol.exchange import Capture
from inspector.protocol.models import Catalog


class Enforcement(Struct, frozen=True):
    """Request numbers are those of the whole capture."""

    model: str
    """The id of such a model."""
    rejected: list[int]
    dropping: list[int]
    """Requests that would succeed without some of their thinking."""
    breaks: set[tuple[str, int]]
    """The cause and the request of each edit that would break thinking only there."""

    @property
    def first(self) -> int | None:
        return min(self.rejected[:1] + self.dropping[:1], default=None)

    @property
    def effect(self) -> str:
        """A clause such as `2 requests would get a 400, starting with request 4`."""
        effects = [
            f"{counted(len(numbers), 'request')} would {effect}"
            for numbers, effect in ((self.rejected, "get a 400"), (self.dropping, "lose thinking"))
            if numbers
        ]
        return f"{' and '.join(effects)}, starting with request {self.first}" if effects else ""

    def would_break(self, finding: Finding) -> bool:
        return finding.is_break or (finding.cause, finding.request) in self.breaks


def enforcement(diagnosis: Diagnosis) -> Enforcement:
    """Judges again only the conversations in which a lenient model may hide an edit."""
    options = diagnosis.analysis.options
    edited = {each.conversation for each in diagnosis.findings if each.breaks != "nothing"}
    verdicts = (
        [each for each in diagnosis.verdicts if each.conversation in edited] if edited else []
    )
    hiding = {each.conversation for each in verdicts if _may_hide_an_edit(each)}
    judged = {each.number: each for each in verdicts}
    again = [each for each in verdicts if each.conversation in hiding]
    model = _enforcing_model(options.catalog, again[0].setting.model.name if again else "")
    breaks: set[tuple[str, int]] = set()
    if again:
        capture = Capture(tuple(each.exchange for each in again))
        strict = diagnose(capture, replace(options, model=model))
        judged.update(zip((each.number for each in again), strict.verdicts, strict=True))
        breaks = {(f.cause, again[f.request - 1].number) for f in strict.findings if f.is_break}
    result = Enforcement(model, [], [], breaks)
    for number, verdict in judged.items():
        if PREFIX_FAILING.count(verdict.fates):
            (result.dropping if _drops(verdict) else result.rejected).append(number)
    return result


def _enforcing_model(catalog: Catalog, like: str) -> str:
    """One of the same line, such as Opus, if there is one: that is where its users will move."""
    enforcing = [each for each in reversed(catalog.listed()) if each.always_enforces]
    return max(enforcing, key=lambda each: each.name.partition("-")[0] in like).id


def _may_hide_an_edit(verdict: Verdict) -> bool:
    model = verdict.setting.model
    return not (model.checks_prefix or model.other_vendor) or Fate.UNREADABLE in verdict.fates


def _drops(verdict: Verdict) -> bool:
    if verdict.behavior:
        return verdict.behavior == "drop_block"
    return verdict.exchange.endpoint == "batch"
