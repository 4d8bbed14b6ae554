"""Fixes for text that is rendered again: it is sent as it was, and the change is appended."""

import re
from collections.abc import Callable, Iterable, Sequence

from inspector.base.sequences import shared_prefix
from inspector.findings.edits import Edit, only_in
from inspector.findings.looks import looks_like
from inspector.findings.steps import Step
from inspector.fixes.draft import Blocks, Draft, Rewrite, lacks, text_block, texts, unmarked
from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.library.tools import FREEZE_TOOLS
from inspector.fixes.updates import KEEPS_REMOVED_TEXT, only_adds, update, whole_update
from inspector.protocol.models import Feature
from inspector.protocol.request import Message, System

_News = list[tuple[str, Blocks]]
"""Blocks that the model has yet to be given, each with its role."""


_FEWEST_WORDS, _MOST_WORDS = 6, 30
_LONGEST_OPENING = 2000
_WAITS = "A change waits for the next user message where a request ends on an assistant turn."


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
            if found is None or _is_blocked(self._rewrite, draft, found):
                is_all = False
            else:
                draft.undo(edit)
                news += found
        if draft.lost_notes:
            news += [each for each in _everything_held(draft) if each not in news]
        if news and draft.takes_user_text:
            _deliver(draft, news)
            news = []
        elif news and not draft.params.get("compaction"):
            self._rewrite.warn("A change waits for the next user message that can carry text.")
        self._waiting[draft.number] = news
        return is_all


def append_updates(rewrite: Rewrite, chosen: Callable[[Step], Iterable[Edit]]) -> None:
    appender = Appender(rewrite)
    for draft in rewrite:
        appender.append(draft, chosen(draft.step))


def _is_blocked(rewrite: Rewrite, draft: Draft, news: _News) -> bool:
    needs_system = any(role == "system" for role, _ in news)
    return needs_system and rewrite.is_blocked(lacks(draft.verdict, Feature.SYSTEM_MESSAGES))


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
    return [(m.role, [*_place(m, step.messages, edit.after.stop), *m.blocks]) for m in inserted]


def _place(moved: Message, messages: Sequence[Message], start: int) -> Blocks:
    """At the end of the history, it would otherwise overrule what its author said after it."""
    for index in range(start, len(messages)):
        if messages[index].role == moved.role and "text" in messages[index].kinds:
            later = _subject(messages[index], messages, index)
            return [text_block(f"This belongs ahead of {later}, and overrules nothing said since:")]
    return []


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
    return news


def _deliver(draft: Draft, news: _News) -> None:
    def blocks(wanted: str) -> Blocks:
        return [unmarked(block) for role, each in news if role == wanted for block in each]

    if for_user := blocks("user"):
        draft.add_user_blocks(for_user, note=True)
    if for_system := blocks("system"):
        message = {"role": "system", "content": for_system}
        draft.add_messages(len(draft.messages) - 1, message, note=True)


def _freeze_system(rewrite: Rewrite) -> None:
    # By request: the frozen prompt, and the version that the model was last told of, if it knows.
    states: dict[int, tuple[System, System | None]] = {}
    for draft in rewrite:
        wanted = draft.verdict.request.system
        frozen, told = states[draft.base.number] if draft.base else (wanted, wanted)
        if draft.lost_notes:
            told = None if any(draft.notes()) else frozen
        differs = wanted.digest != frozen.digest
        is_news = told is None or told.digest != wanted.digest
        if (differs or is_news) and not rewrite.is_blocked(
            lacks(draft.verdict, Feature.SYSTEM_MESSAGES)
        ):
            draft.system = frozen if differs else wanted
            if is_news and draft.newest_user is not None:
                _announce(draft, told, wanted)
                told = wanted
            elif is_news and not draft.params.get("compaction"):
                rewrite.warn(_WAITS)
        states[draft.number] = frozen, told


def _announce(draft: Draft, told: System | None, wanted: System) -> None:
    now = texts(wanted.compared())
    if told is None:
        text = whole_update("the system prompt", "\n\n".join(now))
    else:
        text = update("the system prompt", texts(told.compared()), now)
    if text:
        message = {"role": "system", "content": [text_block(text)]}
        draft.add_messages(len(draft.messages) - 1, message, note=wanted)


def _loses_text(before: Blocks, after: Blocks) -> bool:
    """An earlier time of day is no secret."""
    old, new = texts(before), texts(after)
    return not only_adds(old, new) and looks_like("\n".join(old), "\n".join(new))[0] != "clock"


def _system_loses_text(step: Step) -> bool:
    old, new = (step.base or step.verdict).request.system, step.verdict.request.system
    return old.digest != new.digest and _loses_text(old.compared(), new.compared())


def _prompt_loses_text(step: Step) -> bool:
    old, new = (step.base or step.verdict).request.tools, step.verdict.request.tools
    changed = (new.digest_of(name) != tool.digest for name, tool in old.by_name.items())
    return any(changed) or _system_loses_text(step)


def _message_loses_text(step: Step) -> bool:
    return any(_loses_text(old.blocks, new.blocks) for _, old, new in step.changes())


def _first_message_loses_text(step: Step) -> bool:
    first = ((old, new) for edit, old, new in step.changes() if edit.before.start == 0)
    return any(_loses_text(old.blocks, new.blocks) for old, new in first)


FREEZE_SYSTEM = Fix(
    name="freeze-system",
    title="Append a system message",
    summary="Send system as it first was. When it changes, append a system message with the "
    "whole section that changed, and leave that in the history.",
    apply=_freeze_system,
    nothing_to_do="No conversation changes its system prompt.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_system_loses_text,
    relies_on=Feature.SYSTEM_MESSAGES,
    snippets=Snippets(
        python="""\
system = render_system()  # once, when the conversation starts

# Before each request, after the newest user message. Send the whole section, heading and all.
if (section := render_section()) != last_section:
    update = f"This section of the system prompt now reads, in full:\\n{section}"
    messages.append({"role": "system", "content": update})
    last_section = section""",
        typescript="""\
const system = renderSystem(); // once, when the conversation starts

// Before each request, after the newest user message. Send the whole section, heading and all.
const section = renderSection();
if (section !== lastSection) {
  const content = `This section of the system prompt now reads, in full:\\n${section}`;
  messages.push({ role: "system", content });
  lastSection = section;
}""",
    ),
)


def _append_edits(rewrite: Rewrite) -> None:
    append_updates(rewrite, APPEND_EDITS.edits_in)


APPEND_EDITS = Fix(
    name="append-edits",
    title="Append edits, keep the history",
    summary="Leave sent messages as they were. Add what is new or changed at the end, "
    "in the role that it had.",
    apply=_append_edits,
    nothing_to_do="No request edits the text of an old user or system message, or inserts one.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_message_loses_text,
    snippets=Snippets(
        python="""\
# Never assign to messages[i], or insert ahead of a reply. Append:
note = {"type": "text", "text": correction}
messages.append({"role": "user", "content": [*tool_results, note]})""",
        typescript="""\
// Never assign to messages[i], or insert ahead of a reply. Append:
const note = { type: "text", text: correction } as const;
messages.push({ role: "user", content: [...toolResults, note] });""",
    ),
)


def _freeze_first_message(rewrite: Rewrite) -> None:
    append_updates(rewrite, FREEZE_FIRST_MESSAGE.edits_in)


FREEZE_FIRST_MESSAGE = Fix(
    name="freeze-first-message",
    title="Freeze the first message",
    summary="Build the first message once. Put each new value in the newest user message, "
    "after its tool results.",
    apply=_freeze_first_message,
    nothing_to_do="No conversation changes the text of its first message.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_first_message_loses_text,
    snippets=Snippets(
        python="""\
# messages[0] is built once, when the conversation starts.
content = [*tool_results]
if context != last_context:
    content.append({"type": "text", "text": f"Update: {context}"})
    last_context = context
messages.append({"role": "user", "content": content})""",
        typescript="""\
// messages[0] is built once, when the conversation starts.
const content: Anthropic.Beta.BetaContentBlockParam[] = [...toolResults];
if (context !== lastContext) {
  content.push({ type: "text", text: `Update: ${context}` });
  lastContext = context;
}
messages.push({ role: "user", content });""",
    ),
)


FREEZE_PROMPT = Fix(
    name="freeze-prompt",
    title="Append both as system messages",
    summary="Send system and tools as they first were, and append each change as a system message.",
    apply=_freeze_system,
    followed_by=FREEZE_TOOLS,
    nothing_to_do="No conversation changes its system prompt or its tools.",
    caution=KEEPS_REMOVED_TEXT,
    caution_for=_prompt_loses_text,
    relies_on=Feature.TOOL_CHANGES,
    snippets=Snippets(
        f"{FREEZE_SYSTEM.snippets.python}\n\n{FREEZE_TOOLS.snippets.python}",
        f"{FREEZE_SYSTEM.snippets.typescript}\n\n{FREEZE_TOOLS.snippets.typescript}",
    ),
)
