"""Fixes for a system prompt or a first message that is rendered again for each request."""

import re
from functools import partial
from typing import Literal

from msgspec import Struct

from inspector.findings.advice import only_stripping_delivers
from inspector.findings.shapes import is_clock_or_counter
from inspector.fixes.blocks import earlier_system, new_message, text_block, texts
from inspector.fixes.draft import Draft
from inspector.fixes.fix import Fix, Snippets
from inspector.fixes.library.appending import append_updates
from inspector.fixes.library.sections import lines_said
from inspector.fixes.library.tools import FREEZE_TOOLS, freeze_tools
from inspector.fixes.library.updates import SYSTEM_PROMPT, restated_lines, update, whole_update
from inspector.fixes.tolerance import Tolerance, excerpt
from inspector.protocol.models import Feature
from inspector.protocol.request import System

Role = Literal["system", "user"]

_WAITS = "A change waits for the next user message where a request ends on an assistant turn."
_ONLY_STRIPPING = (
    "The prompt is mostly replaced, as when another agent takes over. "
    "No appended message can take the old prompt away."
)


class _FrozenSystem(Struct, frozen=True):
    """What a conversation remembers of its system prompt."""

    sent: System
    """The version that goes to the API."""
    told: System | None
    """The version that the model was last told of. None if part of that telling was cut away."""


def freeze_system(draft: Draft, role: Role = "system") -> None:
    """Where it cannot, the client's own prompt is sent, which fails every older block."""
    if draft.base is None:
        return
    wanted, earlier = draft.verdict.request.system, draft.base.verdict.request.system
    state: _FrozenSystem = draft.memory.get(_FrozenSystem) or _FrozenSystem(earlier, earlier)
    if draft.history.lost_notes:
        state = _after_a_cut(draft, state)
    is_news = state.told is None or state.told.digest != wanted.digest
    if not is_news and state.sent.digest == wanted.digest:
        return
    if not _can_be_appended(draft):
        draft.release()
        return
    draft.memory[_FrozenSystem] = state
    if role == "system" and not draft.can_use(Feature.SYSTEM_MESSAGES):
        return
    if is_news and not _announce(draft, state, role):
        draft.release()
        return
    draft.system = earlier_system(state.sent, wanted)


def _after_a_cut(draft: Draft, state: _FrozenSystem) -> _FrozenSystem:
    """The model may no longer see some updates, so what it knows is worked out again."""
    sees_some = any(isinstance(note, System) for note in draft.notes())
    return _FrozenSystem(state.sent, None if sees_some else state.sent)


def _can_be_appended(draft: Draft) -> bool:
    if draft.is_handoff:
        draft.obstacles.append(_ONLY_STRIPPING)
        return False
    if draft.system_edit is None or draft.tolerance is Tolerance.ANY:
        return True
    return not only_stripping_delivers(draft.system_edit)


def _announce(draft: Draft, state: _FrozenSystem, role: Role) -> bool:
    """Appends the update. False if that would change the meaning more than is tolerated."""
    assert draft.base
    wanted, earlier = draft.verdict.request.system, draft.base.verdict.request.system
    new_texts = texts(wanted.compared())
    if state.told is None:
        text = whole_update(SYSTEM_PROMPT, "\n\n".join(new_texts))
    else:
        text = update(SYSTEM_PROMPT, texts(state.told.compared()), new_texts)
    blocks = [text_block(text)] if text else []
    # The model is taken to know the client's earlier version: the steps before saw to that.
    if earlier.digest != wanted.digest and not draft.tolerance.allows(
        earlier=excerpt(system=earlier),
        asked=excerpt(system=wanted),
        sent=excerpt(new_message(role, blocks), system=earlier),
    ):
        return False
    can_tell = draft.newest_user is not None if role == "system" else draft.takes_user_text
    if blocks and not can_tell:
        if draft.asks_for_summary:
            return True
        draft.warnings.append(_WAITS)
        return draft.tolerance is not Tolerance.NO_EFFECT
    if blocks and not _was_stored_by_the_client(draft, text):
        add = draft.add_system_message if role == "system" else draft.add_user_text
        add(blocks, wanted)
    draft.memory[_FrozenSystem] = _FrozenSystem(state.sent, wanted)
    return True


def _was_stored_by_the_client(draft: Draft, text: str) -> bool:
    """A program that keeps a repaired history already holds the update of the last repair."""
    for _, message in reversed(draft.verdict.system_messages):
        if "text" in message.kinds:
            return texts(message.blocks) == [text]
    return False


def drop_outdated_updates(draft: Draft) -> None:
    """Takes the updates of earlier repairs out of a history, if they hold text that is now gone.

    A program that stores a repaired history sends those updates as its own messages from then on.
    """
    stored = {
        index: lines
        for index, message in draft.verdict.system_messages
        if (lines := restated_lines("\n".join(texts(message.blocks))))
    }
    if not stored or draft.base is None:
        return
    system = draft.verdict.request.system
    current = lines_said("\n".join(texts(system.compared())))
    # A clock leaves thousands of lines that differ only in their digits. One of them will do.
    outdated = {re.sub(r"\d", "0", line): line for lines in stored.values() for line in lines}
    is_back_to_the_first = draft.system_edit is None
    for line in set(outdated.values()).difference(current):
        if is_back_to_the_first or not any(is_clock_or_counter(line, each) for each in current):
            draft.history.drop(stored)
            draft.warnings.append("Updates that earlier repairs appended are out of date, and go.")
            return


FREEZE_SYSTEM = Fix(
    name="freeze-system",
    title="Append a system message",
    summary="Keep sending the system prompt as it first was. When it changes, append a system "
    "message with the section that changed, and leave that message in the history.",
    step=freeze_system,
    nothing_to_do="No conversation changes its system prompt.",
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

APPEND_TO_USER_MESSAGE = Fix(
    name="append-to-user-message",
    title="Put the change in the user's message",
    summary="Keep sending the system prompt as it first was. When it changes, add the section that "
    "changed to the newest user message or tool result.",
    caution="It suits a framework or a platform that cannot keep a system message in the history.",
    step=partial(freeze_system, role="user"),
    nothing_to_do=FREEZE_SYSTEM.nothing_to_do,
    snippets=Snippets(
        python="""\
# system is rendered once, when the conversation starts.
content = [*tool_results]
if (section := render_section()) != last_section:
    update = f"This section of the system prompt now reads, in full:\\n{section}"
    content.append({"type": "text", "text": update})
    last_section = section
messages.append({"role": "user", "content": content})""",
        typescript="""\
// system is rendered once, when the conversation starts.
const content: Anthropic.Beta.BetaContentBlockParam[] = [...toolResults];
const section = renderSection();
if (section !== lastSection) {
  const text = `This section of the system prompt now reads, in full:\\n${section}`;
  content.push({ type: "text", text });
  lastSection = section;
}
messages.push({ role: "user", content });""",
    ),
)


def _freeze_prompt(draft: Draft) -> None:
    freeze_system(draft)
    freeze_tools(draft)


FREEZE_PROMPT = Fix(
    name="freeze-prompt",
    title="Append both changes as system messages",
    summary="Keep sending the system prompt and the tools as they first were, and append each "
    "change as a system message.",
    step=_freeze_prompt,
    nothing_to_do="No conversation changes its system prompt or its tools.",
    relies_on=Feature.TOOL_CHANGES,
    snippets=Snippets(
        f"{FREEZE_SYSTEM.snippets.python}\n\n{FREEZE_TOOLS.snippets.python}",
        f"{FREEZE_SYSTEM.snippets.typescript}\n\n{FREEZE_TOOLS.snippets.typescript}",
    ),
)


def _freeze_first_message(draft: Draft) -> None:
    append_updates(draft, FREEZE_FIRST_MESSAGE.edits_in(draft.step))


FREEZE_FIRST_MESSAGE = Fix(
    name="freeze-first-message",
    title="Freeze the first message",
    summary="Build the first message once. Put each new value in the newest user message, "
    "after its tool results.",
    step=_freeze_first_message,
    nothing_to_do="No conversation changes the text of its first message.",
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
