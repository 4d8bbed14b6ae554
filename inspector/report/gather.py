"""Gathers a report's facts from a diagnosis. Whatever is the capture's own passes the gate."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from inspector import __version__
from inspector.base.errors import InputError
from inspector.base.text import counted
from inspector.engine.verdict import WHY, Fate, Verdict
from inspector.findings.answers import likely_reasons
from inspector.findings.causes import causes, is_doubtful, is_harmless
from inspector.findings.conclusion import Standing, conclude, effects, to_repair
from inspector.findings.diagnosis import Diagnosis, diagnose
from inspector.findings.finding import Finding
from inspector.findings.tally import Contrast, Dimension, is_refused
from inspector.fixes.ranking import Ranker
from inspector.fixes.repair import repair
from inspector.fixes.whatif import WhatIf
from inspector.insights.cost import Loss, capture_cost, spend
from inspector.insights.frameworks import Advice, advise
from inspector.insights.readiness import readiness
from inspector.insights.source_search import find_sources
from inspector.insights.triage import (
    CauseGroup,
    ErrorGroup,
    cause_groups,
    causes_to_name,
    error_groups,
    groups_by,
    telling_rows,
)
from inspector.protocol.answer import blamed_cause, is_pasted, read_error
from inspector.protocol.causes import Cause
from inspector.protocol.exchange import Capture
from inspector.protocol.models import Feature, obstacle
from inspector.protocol.request import NO_BINDING_MODES
from inspector.render import insights, verdicts
from inspector.render.explain import questions
from inspector.render.findings import look_sentences, look_words, severity
from inspector.render.fixes import METHODS, removal_words, score_words
from inspector.report import facts
from inspector.report.gate import Gate

_MOST_IN_FULL = 3
_MOST_OTHERS = 3
_MOST_GROUPS = 15
_MOST_LISTED = 5
_MOST_MODELS = 3
_MOST_MAP_ROWS = 30
_ENDED_BY_STRIPPING = (None, "binding", "signature", "cut_short", "modified")


class Gatherer:
    """Fixes are tried only for the whole report, and only on the causes that it shows."""

    def __init__(
        self,
        diagnosis: Diagnosis,
        *,
        content: bool,
        source: Path | None = None,
        inputs: Iterable[str | Path] = (),
    ) -> None:
        """The search of `source` passes over `inputs`."""
        self._diagnosis, self._options = diagnosis, diagnosis.analysis.options
        self._gate = Gate(diagnosis, content=content)
        self._conclusion = conclude(diagnosis)
        self._counts, split = self._conclusion.tally, self._conclusion.split
        # Not that `drop_block` prevents a 400, which is only what it is for.
        self._split = split if split and split.contrast is not Contrast.REFUSED else None
        self._causes = cause_groups(diagnosis)
        self._errors = error_groups(diagnosis, self._conclusion)
        examples = (each.example for each in self._causes)
        self._sources = find_sources(examples, source, inputs).sources if source and content else {}

    def reply(self) -> facts.ReplyFacts:
        diagnosis, conclusion, counts = self._diagnosis, self._conclusion, self._counts
        capture, split, key = diagnosis.capture, self._split, self._gate.key
        named = causes_to_name(self._causes, conclusion)
        broken = (each for group in named if group.example.is_break for each in group.findings)
        models = (finding.verdict.setting.model for finding in broken)
        unchecked = {model.id for model in models if not model.checks_prefix}
        spared = split.spared if split and split.by == "model" else ()
        as_if = self._options.model and counts.requests
        made = {each.fidelity for each in capture.exchanges}
        return facts.ReplyFacts(
            standing=conclusion.standing,
            statements=(conclusion.headline, *conclusion.remarks),
            requests=counts.requests,
            as_if_model=key("model", diagnosis.verdicts[0].setting.model.id) if as_if else "",
            is_simulated=any(each.simulated or each.rehearsed for each in made),
            has_problems=bool(capture.problems),
            has_unread_refusal=bool(capture.refusals),
            failing=len(counts.failing),
            effects=effects(diagnosis, counts),
            observed=counts.observed,
            predicted=counts.predicted,
            disagreements=counts.disagreements,
            why_unknown=WHY[min(counts.unknown_fates)] if counts.unknown_fates else "",
            only_the_api_knows=conclusion.next_step.command == "confirm",
            culprits=list(map(self._culprit, named)),
            blamed=_blamed(capture),
            is_partly_unexplained=self._has(Cause.UNEXPLAINED_MISMATCH),
            split=split.sentence(key) if split else "",
            split_by=split.by if split else "",
            unchecked_models=[key("model", each) for each in spared if each in unchecked],
            models=self._successive_models(),
            refused=self._refused(),
            repair=self._repair(),
        )

    def whole(self, by: Dimension | None = None) -> facts.Facts:
        diagnosis, conclusion, gate = self._diagnosis, self._conclusion, self._gate
        cost, problems = capture_cost(diagnosis), diagnosis.capture.problems
        # Where something fails, the causes say all that the checklist would.
        is_open = conclusion.standing is not Standing.FAILS and self._counts.judged_blocks
        ready = readiness(diagnosis, conclusion) if is_open else None
        disagreeing = (each for each in diagnosis.verdicts if each.agrees is False)
        return facts.Facts(
            reply=self.reply(),
            tone=conclusion.tone,
            scope=self._scope(),
            conclusion=[conclusion.headline, *conclusion.details(gate.key)],
            causes=[
                self._described(group, rank, cost.by_cause.get(group.cause, Loss()))
                for rank, group in enumerate(self._causes)
            ],
            errors=list(map(self._error, self._errors)),
            compared=sum(each.agrees is not None for each in diagnosis.verdicts),
            disagreeing=[
                (self._cited(each.number), verdicts.verdict_line(each), likely_reasons(each))
                for each in islice(disagreeing, _MOST_LISTED)
            ],
            comparisons=list(self._comparisons(by)),
            map=self._map(),
            cost=insights.total_text(cost) if cost.requests_with_usage else "",
            other_losses=[
                (insights.loss_text(loss), insights.miss_title(reason))
                for reason, loss in cost.by_cause.items()
                if not isinstance(reason, Cause)
            ],
            estimates=insights.ESTIMATES,
            checks=[
                (insights.STATES[each.state], each.title, each.detail)
                for each in (ready.checks if ready else ())
                if each.state != "not_shown"
            ],
            if_enforced=(insights.ENFORCED_TITLE, ready.enforced.summary) if ready else None,
            guesses=verdicts.guess_lines(diagnosis, conclusion),
            notes=gate.notes(),
            problems=list(dict.fromkeys(map(gate.problem, problems[:_MOST_LISTED]))),
            unlisted_problems=len(problems[_MOST_LISTED:]),
            questions=self._questions(),
            version=__version__,
            notice=gate.notice(),
        )

    def _cited(self, number: int) -> facts.Cited:
        return facts.Cited(number, self._gate.where(self._diagnosis.analysis.verdict(number)))

    def _has(self, cause: Cause) -> bool:
        return any(each.cause == cause for each in self._causes)

    def _advice(self, finding: Finding) -> tuple[Advice, facts.Code | None]:
        advice = self._sources[finding].advice if finding in self._sources else advise(finding)
        return advice, facts.Code(advice.language, advice.code) if advice.code else None

    def _culprit(self, group: CauseGroup) -> facts.Culprit:
        example = group.example
        advice, code = self._advice(example)
        breaks = self._conclusion.enforcement.would_break(example)
        costs_cache = example.breaks == "cache" and not is_doubtful(example)
        is_only_invalid = example.breaks == "request" and not example.blocks
        return facts.Culprit(
            title=causes()[group.cause].title,
            advice=advice.text,
            is_checked=breaks and _is_edit(group.cause) and not is_only_invalid,
            harm="breaks" if breaks else "cache" if costs_cache else "other",
            recorded=example.recorded,
            headline=self._gate.headline(example),
            look=look_words(example),
            where=self._cited(group.request).where,
            code=code,
        )

    def _successive_models(self) -> list[facts.ModelUse]:
        busiest = sorted(groups_by(self._diagnosis, "model"), key=lambda each: -len(each.verdicts))
        models = sorted(busiest[:2], key=lambda each: each.verdicts[0].number)
        if len(models) < 2 or models[0].verdicts[-1].number > models[1].verdicts[0].number:
            return []
        uses = []
        for group in models:
            spent = spend(self._diagnosis, group.verdicts)
            if not spent.answers:
                return []
            name, output = self._gate.key("model", group.key), spent.usage.output / spent.answers
            price = insights.money(paid / spent.answers) if (paid := spent.estimated_usd) else ""
            uses.append(facts.ModelUse(name, round(output), spent.usage.cached_share, price))
        return uses

    def _refused(self) -> facts.Refused | None:
        """Either may be missing from the capture: the error's text, or the request."""
        if not self._counts.failing:
            kind = self._errors[0].error.kind if self._errors else None
            return kind and facts.Refused(kind not in _ENDED_BY_STRIPPING, kind == "binding")
        if not (refused := list(filter(is_refused, self._counts.failing))):
            return None
        verdict = self._counts.most_stuck or refused[-1]
        error = verdict.recorded.error if verdict.recorded else None
        kind = error.kind if error and error.text else None
        is_malformed = bool(verdict.faults) or kind not in _ENDED_BY_STRIPPING
        return facts.Refused(is_malformed, kind in (None, "binding") and _can_drop(verdict))

    def _repair(self) -> facts.RepairFacts | None:
        """Of the request at which a conversation is stuck, if there is one that passes."""
        if not (stuck := to_repair(self._diagnosis, self._counts)):
            return None
        try:
            repaired = repair(*_alone(self._diagnosis, stuck))
        except InputError:
            return None
        if not repaired.passes:
            return None
        return facts.RepairFacts(
            request=self._cited(stuck.number),
            place=self._gate.place(stuck.exchange.place),
            mends=repaired.method == "mend",
            kept=repaired.kept,
            sent=repaired.sent,
            steps=[METHODS[repaired.method], *removal_words(repaired)],
            betas=repaired.betas,
            warnings=self._gate.repair_warnings(repaired),
            needs_error=is_pasted(stuck.exchange),
        )

    def _scope(self) -> list[str]:
        files, behavior = self._gate.files(), self._options.behavior
        return [
            files[0] if len(files) == 1 else counted(len(files), "file"),
            counted(self._counts.conversations, "conversation"),
            counted(self._counts.requests, "request"),
            f"account: {verdicts.account_label(self._diagnosis.analysis)}",
            *([f"judged as if with {behavior}"] if behavior else ()),
        ]

    def _described(self, group: CauseGroup, rank: int, loss: Loss) -> facts.Described:
        example, known, is_worst = group.example, causes()[group.cause], rank < _MOST_IN_FULL
        advice, code = self._advice(example)
        tries_fixes = is_worst and example.is_break and not code
        return facts.Described(
            name=group.cause,
            title=known.title,
            meaning=known.meaning,
            severity=severity(example),
            is_break=example.is_break,
            occurrences=group.occurrences,
            conversations=group.conversations,
            lost_blocks=group.lost_blocks,
            loss=insights.loss_text(loss),
            lost_money=insights.money(loss.estimated_usd) if loss.estimated_usd else "",
            request=self._cited(example.request),
            headline=self._gate.headline(example),
            needs_a_fix=not is_harmless(example) or self._counts.unsent_blocks > 0,
            advice=advice.text,
            lead_in=advice.lead_in,
            code=code,
            shown=self._shown(group, tries_fixes) if is_worst or self._sources else None,
        )

    def _shown(self, group: CauseGroup, tries_fixes: bool) -> facts.Shown:
        gate, (example, *others) = self._gate, group.findings
        source = self._sources.get(example)
        places = (gate.place(each.verdict.exchange.place) for each in others[:_MOST_OTHERS])
        return facts.Shown(
            against=example.against,
            path=gate.path(example),
            details=[*look_sentences(example), *gate.details(example)],
            excerpts=[each for each in gate.excerpts(example) if each.removed or each.added],
            source=[(f"{s.file}:{s.line}", s.text) for s in source.lines] if source else None,
            elsewhere=list(dict.fromkeys(places)),
            further=len(others[_MOST_OTHERS:]),
            best_fix=self._best_fix(example) if tries_fixes else None,
        )

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(WhatIf.of(self._diagnosis))

    def _best_fix(self, finding: Finding) -> facts.BestFix | None:
        ranking = self._ranker.ranked(finding)
        untried = ranking.untried_cure
        if not (best := ranking.best):
            return None
        return facts.BestFix(
            name=best.fix.name,
            title=best.fix.title,
            result=best.fix.summary if untried else score_words(best),
            is_tried=not untried,
            tried_on=ranking.tried_on if ranking.tried_on < ranking.conversation_length else None,
            betas=best.needs,
            warnings=self._gate.fix_warnings(best),
            code=facts.Code("python", best.fix.snippets.python),
        )

    def _error(self, group: ErrorGroup) -> tuple[facts.Cited, int, str]:
        unread = facts.Cited(None, self._gate.place(group.place))
        request = self._cited(group.request) if group.request else unread
        return request, group.count - 1, self._gate.error(group.error.text)

    def _comparisons(self, asked: Dimension | None) -> Iterator[facts.Comparison]:
        """By what was asked for, by what tells failing from healthy, and by model and by file."""
        diagnosis, key = self._diagnosis, self._gate.key
        telling = self._split.by if self._split else None
        dimensions: list[Dimension | None] = [asked, telling, "model", "file"]
        for by in dict.fromkeys(filter(None, dimensions)):
            listed = groups = groups_by(diagnosis, by)
            is_a_medley = by == "model" != telling and len(groups) > _MOST_MODELS
            if (len(groups) < 2 or is_a_medley) and by != asked:
                continue
            # In a large folder, the healthy files would bury the others.
            if by == "file" != asked and len(groups) > _MOST_LISTED:
                listed = [each for each in groups if each.failing or each.causes or each.problems]
            spending = groups[:_MOST_GROUPS] if by in (asked, "model") else []
            yield facts.Comparison(
                by,
                insights.group_table(by, listed[:_MOST_GROUPS], key),
                insights.spend_table(diagnosis, by, spending, key),
                unlisted=len(listed[_MOST_GROUPS:]),
                quiet=len(groups) - len(listed),
            )

    def _map(self) -> facts.Map | None:
        worst = next((each.example for each in self._causes if each.example.blocks), None)
        if not worst:
            return None
        members = _conversation(self._diagnosis, worst.conversation)
        columns = verdicts.SurvivalMap(members)
        rows, drawn, previous = [], set[int](), -1
        for index in telling_rows(self._diagnosis, members, _MOST_MAP_ROWS):
            verdict = members[index]
            made = self._diagnosis.made_in.get(verdict.number, ())
            row = facts.MapRow(
                verdict.number,
                columns.row(verdict, facts.MOST_MAP_CELLS),
                verdicts.predicted(verdict),
                verdicts.recorded(verdict),
                ", ".join(finding.cause for finding in made if finding.breaks != "nothing"),
                skipped=index - previous - 1,
            )
            rows.append(row)
            drawn.update(columns.cells(verdict, facts.MOST_MAP_CELLS))
            previous = index
        return facts.Map(
            start=self._gate.place(members[0].exchange.place),
            requests=len(members),
            blocks=len(columns),
            rows=rows,
            legend=[
                (verdicts.GLYPHS[s], text) for s, text in verdicts.MEANINGS.items() if s in drawn
            ],
            has_disagreement=any(each.agrees is False for each in members),
        )

    def _questions(self) -> list[tuple[str, str]]:
        """Those that this capture raises."""
        standing, failing = self._conclusion.standing, self._counts.failing
        not_yet = any(each.outcome == "allowed" for each in failing)
        raised = {
            "who": not_yet or standing is Standing.FAILS_IF_ENFORCED,
            "models": standing is Standing.MODEL_DROP,
            "accounts": self._has(Cause.ACCOUNT_SWITCH),
            "clients": any(each.exchange.client.startswith("claude-") for each in failing),
        }
        usual = questions(self._options.catalog)
        return [(each.question, each.answer) for name, each in usual.items() if raised.get(name)]


def _is_edit(cause: Cause) -> bool:
    return causes()[cause].section in ("preamble", "history")


def _blamed(capture: Capture) -> facts.Culprit | None:
    if not capture.refusals:
        return None
    cause, _ = blamed_cause(read_error(capture.refusals[0].error), {})
    known = causes()[cause]
    culprit = facts.Culprit(title=known.title, advice=known.advice, is_checked=_is_edit(cause))
    return None if cause == Cause.UNEXPLAINED_MISMATCH else culprit


def _can_drop(verdict: Verdict) -> bool:
    return not (
        verdict.request.thinking_type in NO_BINDING_MODES
        or Fate.BAD_SIGNATURE in verdict.fates
        or obstacle(Feature.BINDING_CONTROLS, verdict.setting.model, verdict.exchange)
    )


def _conversation(diagnosis: Diagnosis, conversation: int) -> list[Verdict]:
    return [each for each in diagnosis.verdicts if each.conversation == conversation]


def _alone(diagnosis: Diagnosis, verdict: Verdict) -> tuple[Diagnosis, int]:
    """A request's conversation and its number there, unless the rest changes a verdict."""
    members = _conversation(diagnosis, verdict.conversation)
    if len(members) < len(diagnosis.verdicts):
        options = replace(diagnosis.analysis.options, assumed_account=verdict.account)
        alone = diagnose(Capture(tuple(each.exchange for each in members)), options)
        if all(a.fates == b.fates for a, b in zip(alone.verdicts, members, strict=True)):
            return alone, members.index(verdict) + 1
    return diagnosis, verdict.number
