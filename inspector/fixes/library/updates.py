"""Tells a model what changed in messages or a text that it has already been sent.

The old version stays where it was, and an update is appended. A line can mean the opposite under
another heading, so an update never quotes lines alone. It carries each outermost section that
changed, whole. Where that would leave any doubt, it carries the whole new text. It never says that
something no longer applies, since what went away may have been markup.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from inspector.base.sequences import shared_prefix
from inspector.findings.edits import Edit, only_in
from inspector.findings.looks import looks_like
from inspector.findings.steps import Step
from inspector.fixes.draft import Blocks, Draft, text_block, texts, unmarked
from inspector.fixes.fix import Rewrite
from inspector.protocol.models import Feature
from inspector.protocol.request import Message

KEEPS_REMOVED_TEXT = "What an edit removed stays in front of the model: no way to remove a secret."

_HEADING = re.compile(r"(#{1,6}) +\S")
# **Rules**, [Rules], === Rules === and 2. RULES.
_EMPHASISED = re.compile(
    r"(?:\d+[.)] )?(?:(\*\*|__).{0,78}[^:]\1|\[[^\W\d].{0,78}\]|([-=*~#])\2+ ?\w.{0,78}\2{2}"
    r"|[A-Z]{2}[A-Z\d &/,'()!_-]{1,78})$"
)
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*$")
_TAG = re.compile(r"<([A-Za-z][\w.:-]*)(?: [^<>]*)?>")
_LABEL = re.compile(r"\*{0,2}[^\W\d][^\n]{0,79}:\*{0,2}$")
_FIELD = re.compile(r"[^\W\d][\w '-]{0,39}:(?= +\S)")
_FENCE = ("```", "~~~")
_FEWEST_WORDS, _MOST_WORDS = 6, 30
_LONGEST_OPENING = 2000

_News = list[tuple[str, Blocks]]
"""Blocks that the model has yet to be given, each with its role."""


# Edits to messages


class Appender:
    """Undoes edits to old messages, and tells the model of them at the end of the history."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite = rewrite
        self._waiting: dict[int, _News] = {}

    def append(self, draft: Draft, edits: Iterable[Edit]) -> bool:
        """Call it for every draft. False if some edit cannot be put as an addition, and stays."""
        news = list(self._waiting[draft.base.number]) if draft.base else []
        is_all = True
        for edit in edits:
            found = _news(draft, edit)
            if found is None or not self._can_deliver(draft, found):
                is_all = False
            else:
                draft.undo(edit)
                news += found
                for index in edit.after if edit.kind == "inserted" else ():
                    draft.update(index, moved=True)
        if draft.lost_notes:
            news += [each for each in _everything_held(draft) if each not in news]
        if news and draft.takes_user_text:
            _deliver(draft, news)
            news = []
        elif news and not draft.asks_for_summary:
            self._rewrite.warn("A change waits for the next user message that can carry text.")
        self._waiting[draft.number] = news
        return is_all

    def _can_deliver(self, draft: Draft, news: _News) -> bool:
        needs_system = any(role == "system" for role, _ in news)
        return not needs_system or self._rewrite.can_use(draft, Feature.SYSTEM_MESSAGES)


def append_updates(rewrite: Rewrite, chosen: Callable[[Step], Iterable[Edit]]) -> None:
    appender = Appender(rewrite)
    for draft in rewrite:
        appender.append(draft, chosen(draft.step))


def _news(draft: Draft, edit: Edit) -> _News | None:
    """None for an edit that cannot be put as an addition."""
    step = draft.step
    if edit.kind == "changed":
        return _change(step.earlier[edit.before.start], step.messages, edit.after.start)
    inserted = step.messages[edit.after.start : edit.after.stop]
    if edit.kind != "inserted" or any(
        message.role == "assistant" or message.answers or len(message.compared()) > 2
        for message in inserted
    ):
        return None
    return [_moved(message, step.messages, edit.after.stop) for message in inserted]


def _moved(moved: Message, messages: Sequence[Message], start: int) -> tuple[str, Blocks]:
    """At the end of the history, it would otherwise overrule what its author said after it."""
    for index in range(start, len(messages)):
        if messages[index].role == moved.role and "text" in messages[index].kinds:
            later = _subject(messages[index], messages, index)
            place = f"This belongs ahead of {later}, and overrules nothing said since:"
            return moved.role, [text_block(place), *moved.blocks]
    return moved.role, moved.blocks


def _change(old: Message, messages: Sequence[Message], index: int) -> _News | None:
    """A tool's result cannot be put as one: as text it would speak with the user's authority."""
    new = messages[index]
    gone = {message.kinds[at] for message, at in only_in([old], [new])}
    added = [new.blocks[at] for _, at in only_in([new], [old]) if new.kinds[at] != "text"]
    fields = [{**message.compared(), "content": None} for message in (old, new)]
    if new.role == "assistant" or gone - {"text"} or fields[0] != fields[1]:
        return None
    if any(block.get("type") == "tool_result" for block in added):
        return None
    subject = _subject(old, messages, index)
    text = update(subject, texts(old.blocks), texts(new.blocks))
    blocks = [text_block(text)] if text else []
    blocks += [text_block(f"This is attached to {subject}:"), *added] if added else []
    return [(new.role, blocks)] if blocks else []


def _subject(message: Message, messages: Sequence[Message], index: int) -> str:
    """Words by which the model can tell the message at `index` from all the others."""
    if index == 0:
        return "the first message"
    if not (words := _opening(message)):
        return f"an earlier {message.role} message"
    others = [
        (at, _opening(each))
        for at, each in enumerate(messages)
        if at != index and each.role == message.role and "text" in each.kinds
    ]
    shared = max((shared_prefix(words, each) for _, each in others), default=0)
    words = words[: max(shared + 1, _FEWEST_WORDS)]
    alike = [at for at, each in others if each[: len(words)] == words]
    name = f'{message.role} message that began "{" ".join(words)}"'
    if not alike:
        return f"the {name}"
    return f"the {name} (number {sum(at < index for at in alike) + 1} of those that began so)"


def _opening(message: Message) -> list[str]:
    text = " ".join(each[:_LONGEST_OPENING] for each in texts(message.blocks))
    return re.sub(r"</?[\w-]+>", " ", text).split(maxsplit=_MOST_WORDS)[:_MOST_WORDS]


def _everything_held(draft: Draft) -> _News:
    """Earlier updates were cut away, so the model is told again how each message now differs."""
    news: _News = []
    for index, patch in enumerate(draft.patches):
        if patch and patch.instead:
            news += _change(patch.instead, draft.messages, index) or []
        elif patch and patch.moved:
            news.append(_moved(draft.messages[index], draft.messages, index + 1))
    return news


def _deliver(draft: Draft, news: _News) -> None:
    def blocks(wanted: str) -> Blocks:
        return [unmarked(block) for role, each in news if role == wanted for block in each]

    if for_user := blocks("user"):
        assert draft.newest_user is not None
        draft.change(draft.newest_user, lambda sent: [*sent, *for_user])
        draft.update(draft.newest_user, note=True)
    if for_system := blocks("system"):
        draft.add_system_message(for_system, note=True)


# The words of an update


def update(subject: str, before: Iterable[str], after: Iterable[str]) -> str:
    """Empty where the two say the same."""
    old, new = "\n\n".join(before), "\n\n".join(after)
    if _said(old) == _said(new):
        return ""
    changed = _changed_sections(_sections(old), _sections(new))
    if changed is None or not all(_is_named_once(section, new) for section in changed):
        return whole_update(subject, new)
    return "\n\n".join(
        f"This section of {subject} now reads, in full:\n{section.text}" for section in changed
    )


def whole_update(subject: str, text: str) -> str:
    if not text.strip():
        return f"All text has been removed from {subject}."
    return f"This is the whole new text of {subject}, and replaces the earlier one:\n{text.strip()}"


def only_adds(before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether every word is still there, in its order: going back then brings nothing back."""
    remaining = iter(" ".join(after).split())
    return all(word in remaining for word in " ".join(before).split())


def loses_text(before: Blocks, after: Blocks) -> bool:
    """An earlier time of day is no secret."""
    old, new = texts(before), texts(after)
    return not only_adds(old, new) and looks_like("\n".join(old), "\n".join(new))[0] != "clock"


def _said(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().splitlines() if line.strip()]


# The sections of a text


class _Section(Struct):
    kind: Literal["untitled", "heading", "tag", "label", "field"]
    title: str = ""
    level: int = 0
    lines: list[str] = []

    @property
    def text(self) -> str:
        return "\n".join(self.lines).strip("\n")


def _changed_sections(old: list[_Section], new: list[_Section]) -> list[_Section] | None:
    """None unless the same sections stand in the same order."""
    if [section.title for section in new] != [section.title for section in old]:
        return None
    return [now for was, now in zip(old, new, strict=True) if _said(was.text) != _said(now.text)]


def _is_named_once(section: _Section, text: str) -> bool:
    """A section inside another may have the same title."""
    ending = "" if section.kind in ("tag", "field") else r"\s*$"
    named = re.findall(rf"(?m)^[ \t]*{re.escape(section.title)}{ending}", text)
    return bool(section.title) and len(named) == 1


def _sections(text: str) -> list[_Section]:
    """The outermost ones. Where it is unclear whether one has ended, it goes on."""
    sections = [_Section("untitled")]
    for lines in _units(text.splitlines()):
        if opened := _opened_by(lines, sections[-1]):
            sections.append(opened)
        sections[-1].lines += lines
    return [section for section in sections if section.text.strip()]


def _units(lines: list[str]) -> Iterator[list[str]]:
    """Single lines, but a code fence, an element or an underlined heading whole."""
    closings = {line.strip() for line in lines}
    start = 0
    while start < len(lines):
        line, stop = lines[start], start + 1
        tag = _TAG.match(line)
        if line.startswith(_FENCE):
            ends = (at for at in range(stop, len(lines)) if lines[at].startswith(line[:3]))
            stop = next(ends, len(lines) - 1) + 1
        elif tag and f"</{tag[1]}>" not in line:
            stop = _element_end(lines, start, tag[1]) if f"</{tag[1]}>" in closings else len(lines)
        elif line.strip() and _UNDERLINE.match("".join(lines[stop : stop + 1])):
            stop += 1
        yield lines[start:stop]
        start = stop


def _element_end(lines: list[str], start: int, name: str) -> int:
    depth = 0
    for at in range(start, len(lines)):
        depth += _TAG.findall(lines[at]).count(name) - lines[at].count(f"</{name}>")
        if depth <= 0:
            return at + 1
    return len(lines)


def _opened_by(lines: list[str], current: _Section) -> _Section | None:
    line = lines[0].rstrip()
    if not line:
        return None
    if current.kind == "label":
        # A label that leads straight into another opening may govern all that follows.
        first = _said(current.text)[1:2] or [line]
        if _LABEL.match(first[0]) or _heading(first) or _TAG.match(first[0]):
            return None
    if heading := _heading(lines):
        if current.kind == "heading":
            return heading if 0 < heading.level <= current.level else None
        # Under a label, a line in bold or in capitals may as well be one of its own.
        return heading if heading.level or current.kind != "label" else None
    if current.kind == "heading":
        return None
    if _LABEL.match(line):
        return _Section("label", line)
    if current.kind == "label":
        return None
    if tag := _TAG.match(line):
        return _Section("tag", tag[0])
    follows_a_break = current.kind == "tag" or not "".join(current.lines[-1:]).strip()
    if follows_a_break and (field := _FIELD.match(line)):
        return _Section("field", field[0])
    return _Section("untitled") if follows_a_break and current.kind != "untitled" else None


def _heading(lines: list[str]) -> _Section | None:
    line = lines[0].rstrip()
    if marks := _HEADING.match(line):
        return _Section("heading", line, len(marks[1]))
    is_underlined = len(lines) == 2 and _UNDERLINE.match(lines[1])
    # Its level is not known, so nothing can be told to end its section.
    return _Section("heading", line) if is_underlined or _EMPHASISED.match(line) else None
