"""A diagnosis indexed for browsing, so that no key press has to walk the requests."""

from collections.abc import Iterable, Iterator
from re import Pattern

from msgspec.structs import replace
from rich.cells import cell_len

from inspector.base.json import JsonObject, dumps, object_at, objects_in, text_at
from inspector.base.sequences import shared_prefix
from inspector.base.text import preview
from inspector.engine.engine import Options
from inspector.engine.verdict import Verdict
from inspector.findings.conclusion import conclude
from inspector.findings.diagnosis import Diagnosis
from inspector.insights.cost import recorded_usage
from inspector.insights.triage import CauseGroup, cause_groups
from inspector.protocol.causes import Cause
from inspector.protocol.models import Model
from inspector.protocol.normal import MEDIA_TYPES
from inspector.protocol.request import Message
from inspector.render.verdicts import SurvivalMap, account_label, predicted, recorded

_TEXT_FIELDS = {"text": "text", "thinking": "thinking", "compaction": "content"}
_QUOTE = 32
_NOT_CONTENT = ("type", "cache_control", "signature", "tool_use_id")


class RequestIndex:
    """`diagnosis` and `conclusion` stay as they began. The rest also covers what `extend` adds."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis = diagnosis
        self.conclusion = conclude(diagnosis)
        self.account = account_label(diagnosis.analysis) if diagnosis.verdicts else ""
        self.worst_causes = breaking_causes(diagnosis)
        self.revision = 0
        """How often it has been extended."""
        self.touched_in: dict[int, int] = {}
        """By conversation, the last revision that added to it."""
        self._verdicts: dict[int, Verdict] = {}
        self.current = replace(
            diagnosis,
            analysis=replace(diagnosis.analysis, by_number=self._verdicts),
            made_in={},
            blame={},
        )
        """For looking single requests up, the added ones too."""
        self.conversations: dict[int, list[int]] = {}
        self.failing: set[int] = set()
        self.disagreeing: set[int] = set()
        self.breaks: set[int] = set()
        """The requests in which something goes wrong, without those that only suffer from it."""
        self.files: set[str] = set()
        self.models: set[Model] = set()
        self.has_times = self.has_answers = self.has_usage = False
        self.is_simulated = False
        """It holds a what-if, which may have been saved and opened again."""
        self.most_blocks = self.widest_predicted = self.widest_recorded = self.widest_cause = 0
        self._maps: dict[int, SurvivalMap] = {}
        self._enter(diagnosis)

    def __len__(self) -> int:
        return len(self._verdicts)

    def verdict(self, number: int) -> Verdict:
        return self._verdicts[number]

    def map(self, conversation: int) -> SurvivalMap:
        if conversation not in self._maps:
            numbers = self.conversations.get(conversation, ())
            self._maps[conversation] = SurvivalMap(map(self.verdict, numbers))
        return self._maps[conversation]

    @property
    def options(self) -> Options:
        return self.diagnosis.analysis.options

    @property
    def first_to_see(self) -> int:
        """The first failure, else the first break, else the request with the most history."""
        return min(self.failing or self.breaks, default=len(self))

    def find(self, pattern: Pattern[str], start: int, step: int) -> int | None:
        """The first request from `start` on, and round again, that brings a match with it."""
        count = len(self)
        for number in ((start - 1 + distance * step) % count + 1 for distance in range(count)):
            verdict = self.verdict(number)
            parent = self.verdict(verdict.parent) if verdict.parent else None
            if any(map(pattern.search, _new_texts(verdict, parent))):
                return number
        return None

    def extend(self, part: Diagnosis) -> bool:
        """Takes whole conversations in. Returns whether a known request moved to another one."""
        self.revision += 1
        self.touched_in.update((each.conversation, self.revision) for each in part.verdicts)
        known = [(self._verdicts[v.number], v) for v in part.verdicts if v.number in self._verdicts]
        moved = [old for old, new in known if old.conversation != new.conversation]
        for old, _ in known:
            for numbers in (self.failing, self.disagreeing, self.breaks):
                numbers.discard(old.number)
            self.current.made_in.pop(old.number, None)
            self.current.blame.pop(old.number, None)
            self._maps.pop(old.conversation, None)
        for old in moved:
            self.conversations[old.conversation].remove(old.number)
            if not self.conversations[old.conversation]:
                del self.conversations[old.conversation]
        self._enter(part)
        return bool(moved)

    def _enter(self, part: Diagnosis) -> None:
        verdicts = part.verdicts
        self._verdicts.update(part.analysis.by_number)
        self.current.made_in.update(part.made_in)
        self.current.blame.update(part.blame)
        conversations: dict[int, list[int]] = {}
        for verdict in verdicts:
            conversations.setdefault(verdict.conversation, []).append(verdict.number)
        self.conversations.update(conversations)
        for conversation in conversations if self._maps else ():
            self._maps.pop(conversation, None)
        eventful = [each for each in verdicts if each.outcome != "clean" or each.fails]
        disagreeing = [each for each in verdicts if each.agrees is False]
        failing = [each for each in eventful if each.fails] + disagreeing
        self.disagreeing.update(each.number for each in disagreeing)
        self.failing.update(each.number for each in failing)
        self.breaks.update(
            (n for n, found in part.made_in.items() if any(f.is_break for f in found)),
            (each.number for each in failing if each.parent not in self.failing),
            (each.number for each in disagreeing),
        )
        self.is_simulated |= any(each.exchange.fidelity.simulated for each in verdicts)
        self._measure(part, [*verdicts[:1], *eventful, *disagreeing])

    def _measure(self, part: Diagnosis, samples: list[Verdict]) -> None:
        """What the timeline needs to choose its columns. `samples` has the longest outcomes."""
        verdicts = part.verdicts
        answered = [each for each in verdicts if each.exchange.response]
        self.files.update({each.exchange.place.file for each in verdicts})
        self.models.update(setting.model for setting in {each.setting for each in verdicts})
        self.has_times = self.has_times or any(v.exchange.time is not None for v in verdicts)
        self.has_answers |= bool(answered)
        self.has_usage = self.has_usage or any(map(recorded_usage, answered))
        # The one with the most requests, or that with the longest history, has the widest map.
        if verdicts:
            touched = {each.conversation for each in verdicts}
            busiest = max(touched, key=lambda each: len(self.conversations[each]))
            longest = max(verdicts, key=lambda each: len(each.fates)).conversation
            self.most_blocks = max(self.most_blocks, len(self.map(busiest)), len(self.map(longest)))
        self.widest_predicted = _widest(self.widest_predicted, {predicted(v).text for v in samples})
        self.widest_recorded = _widest(self.widest_recorded, {recorded(v).text for v in samples})
        causes = {each.cause for each in part.findings if each.breaks != "nothing"}
        self.widest_cause = _widest(self.widest_cause, causes)


class Simulation:
    """A what-if beside its capture. It may have requests that the capture has not."""

    def __init__(self, captured: RequestIndex, diagnosis: Diagnosis, label: str) -> None:
        # Imported late: the first frame has no use for the fixes.
        from inspector.fixes.whatif import counterparts

        self.captured, self.outline, self.label = captured, RequestIndex(diagnosis), label
        pairs = counterparts(captured.diagnosis, diagnosis)
        self.originals = {simulated.number: original for original, simulated in pairs}


def _widest(least: int, texts: Iterable[str]) -> int:
    return max([least, *map(cell_len, texts)])


def _new_texts(verdict: Verdict, parent: Verdict | None) -> Iterator[str]:
    """All the content of an exchange that its parent's does not hold."""
    request, response = verdict.request, verdict.exchange.response
    before = parent.request if parent else None
    blocks: list[JsonObject] = []
    if not before or before.system.digest != request.system.digest:
        blocks += request.system.blocks
    if request.tools.value and (not before or before.tools.digest != request.tools.digest):
        yield json_text(request.tools.value, indent=True)
    earlier = before.messages if before else ()
    shared = shared_prefix(earlier, request.messages)
    replied = parent.exchange.reply if parent else None
    known = {each.digest for each in (*earlier[shared:], replied) if each} - {0}
    added = [message for message in request.messages[shared:] if message.digest not in known]
    for message in filter(None, (*added, verdict.exchange.reply)):
        blocks += message.blocks
    for block in blocks:
        yield from (block_label(block), block_text(block))
    yield response.error if response else ""


def block_label(block: JsonObject) -> str:
    """Empty for prose, which needs none."""
    kind = text_at(block, "type")
    if kind.endswith("tool_use"):
        return f"→ {text_at(block, 'name')}"
    if kind == "tool_result":
        return "← error" if block.get("is_error") else "← result"
    return "" if kind in ("text", "thinking", "redacted_thinking") else kind


def block_text(block: JsonObject, *, indent: bool = False) -> str:
    """What a block holds. Media is described, since its bytes would say nothing."""
    kind = text_at(block, "type")
    if kind in _TEXT_FIELDS:
        return text_at(block, _TEXT_FIELDS[kind])
    if kind == "redacted_thinking":
        return ""
    if kind in MEDIA_TYPES:
        return _media(object_at(block, "source"))
    if kind.endswith("tool_use"):
        return json_text(block.get("input"), indent=indent)
    if kind == "tool_result":
        return text_at(block, "content") or "\n".join(
            _labelled(part, indent) for part in objects_in(block.get("content"))
        )
    return json_text({k: v for k, v in block.items() if k not in _NOT_CONTENT}, indent=indent)


def json_text(value: object, *, indent: bool) -> str:
    return dumps(value, indent=indent).decode()


def _labelled(block: JsonObject, indent: bool) -> str:
    label, text = block_label(block), block_text(block, indent=indent)
    return f"[{label}: {text}]" if label else text


def _media(source: JsonObject) -> str:
    data = text_at(source, "data")
    if source.get("type") == "base64":
        size = len(data) * 3 // 4 - data[-2:].count("=")
        return f"{text_at(source, 'media_type')}, {size:,} bytes"
    return data or text_at(source, "url") or json_text(source, indent=False)


def opening(verdict: Verdict, longest: int) -> str:
    """The user's first words, in quotes, by which a conversation is known. Empty for none."""
    if verdict.exchange.fidelity.redacted:
        return ""
    first = next((m for m in verdict.request.messages if m.role == "user"), None)
    texts = [text_at(block, "text").strip() for block in first.blocks] if first else []
    # Reminders and other injected context come in tags, and are the same for everyone.
    text = min(filter(None, texts), key=lambda text: text.startswith("<"), default="")
    return f'"{preview(text, longest)}"' if text else ""


def turn_summary(verdict: Verdict, *, brief: bool = False) -> str:
    """What was sent last and what came back, such as `result → run_tests`.

    Most turns answer one tool call, so a `brief` one leaves that unsaid.
    """
    if verdict.exchange.endpoint == "count_tokens":
        return "count tokens"
    if verdict.request.params.get("compaction"):
        return "compact"
    newest = next((m for m in reversed(verdict.request.messages) if m.role != "system"), None)
    withheld = verdict.exchange.fidelity.redacted
    prompt = _prompt(newest, withheld) if newest else "nothing"
    if not verdict.turn:
        return prompt
    reply = f"→ {_reply(verdict.turn.message, withheld)}"
    return reply if brief and newest and len(newest.answers) == 1 else f"{prompt} {reply}"


def _prompt(message: Message, withheld: bool) -> str:
    if message.answers:
        return "result" if len(message.answers) == 1 else f"{len(message.answers)} results"
    texts = (text_at(block, "text").strip() for block in reversed(message.blocks))
    text = next(filter(None, texts), "")
    if text and not withheld:
        return f'"{preview(text, _QUOTE)}"'
    return "text" if text else preview("".join(message.kinds[:1]), _QUOTE)


def _reply(message: Message, withheld: bool) -> str:
    calls = [text_at(b, "name") for b in message.blocks if text_at(b, "type").endswith("tool_use")]
    if not calls:
        return "summary" if message.summary else "text"
    name = "tool call" if withheld else preview(calls[0], _QUOTE)
    return name + (f" +{len(calls) - 1}" if len(calls) > 1 else "")


def breaking_causes(diagnosis: Diagnosis) -> list[CauseGroup]:
    """Worst first. A change of model is no bug, and fails no request."""
    groups = cause_groups(diagnosis)
    return [each for each in groups if each.example.is_break and each.cause != Cause.MODEL_SWITCH]
