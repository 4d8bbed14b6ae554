"""Fixes that restore, strip or drop thinking blocks."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter, itemgetter

from inspector.base.json import object_at
from inspector.base.sequences import shared_prefix
from inspector.engine.blocks import is_usable
from inspector.engine.verdict import Fate, Fates, Turn, Verdict
from inspector.findings.looks import says_nothing_new
from inspector.fixes.draft import Draft, texts
from inspector.fixes.fix import Fix, Rewrite, Snippets
from inspector.fixes.refused_blocks import REFUSED, refused, refused_by_answer
from inspector.protocol import betas
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature
from inspector.protocol.request import NO_BINDING_MODES, Message, chain

_GAPS = Fates(Fate.BROKEN_CHAIN, Fate.BROKEN_RUN, Fate.BAD_SIGNATURE)


def replay_verbatim(rewrite: Rewrite, keep_new_text: bool = False) -> None:
    for draft in rewrite:
        turns = draft.verdict.turns
        for index in draft.fresh:
            at = bisect_left(turns, index, key=itemgetter(0))
            if at < len(turns) and turns[at][0] == index and not draft.patch(index).dropped:
                _restore(rewrite, draft, at, keep_new_text)


def _restore(rewrite: Rewrite, draft: Draft, at: int, keep_new_text: bool) -> None:
    turns = draft.verdict.turns
    index, turn = turns[at]
    sent, received = draft.messages[index], turn.message
    if (at and turns[at - 1][1] is turn) or not _differs(draft, sent, turn):
        return
    if sent.digest == received.digest and not _would_verify(draft, index, turn):
        return
    # A client may have split the reply over several messages.
    stop = index + 1
    while turns[at + stop - index :][:1] == [(stop, turn)]:
        stop += 1
    if frozenset().union(*(each.calls for each in draft.messages[index:stop])) != received.calls:
        rewrite.decline("A reply's tool calls were dropped or renamed along with their results.")
    elif not all(is_usable(thought.signature) for thought in received.thoughts):
        rewrite.decline("The capture does not hold the signatures that the API returned.")
    elif keep_new_text and _says_more(draft.messages[index:stop], received):
        rewrite.decline("A reply was given new text, which the model would no longer get.")
    elif not _continues_a_pause(draft, index):
        draft.update(index, instead=draft.unmarked(received))
        draft.drop(range(index + 1, stop))
        if sent.digest != received.digest:
            rewrite.warn("If a reply was changed on purpose, say so in a new user message instead.")


def _says_more(sent: Iterable[Message], received: Message) -> bool:
    now = texts(block for message in sent for block in message.blocks)
    was = "\n".join([*(thought.text for thought in received.thoughts), *texts(received.blocks)])
    # A reply of thinking alone needs a placeholder once it is stripped.
    return bool(received.digest) and not all(
        _words(text) in _words(was) or says_nothing_new(was, text) for text in now
    )


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text))


def _differs(draft: Draft, sent: Message, turn: Turn) -> bool:
    received = turn.message
    if not turn.returned and len(sent.thoughts) > len(received.thoughts):
        return False
    with_text = draft.verdict.exchange.fidelity.thinking_text

    def thinking(message: Message) -> list[tuple[object, ...]]:
        return [
            (
                message.kinds[thought.index],
                thought.signature,
                thought.lead,
                with_text and known.text and thought.text,
            )
            for thought, known in zip(message.thoughts, received.thoughts, strict=True)
        ]

    malformed = any(fault.cause == Cause.THINKING_BLOCK_INVALID for fault in draft.verdict.faults)
    return (
        sent.digest != received.digest
        or len(sent.thoughts) != len(received.thoughts)
        or thinking(sent) != thinking(received)
        or (malformed and sent.blocks != received.blocks)
    )


def _would_verify(draft: Draft, index: int, turn: Turn) -> bool:
    """Thinking that a client stripped because of an edit ahead of it must stay out."""
    if not turn.blocks or turn.blocks[0].assumed or (made := turn.blocks[0].binding) is None:
        return True
    now, ahead = draft.verdict.setting, draft.verdict.digests[index]
    return (
        made.setting.system.digest == now.system.digest
        and made.setting.tools.matches(now.tools, made.scope.references)
        and (chain(ahead, turn.blocks[0].lead) == made.prefix or bool(turn.message.summary))
    )


def _continues_a_pause(draft: Draft, index: int) -> bool:
    earlier = draft.step.earlier
    return index == draft.step.reply_at and bool(earlier) and earlier[-1].role == "assistant"


REPLAY_VERBATIM = Fix(
    name="replay-verbatim",
    title="Send replies back as received",
    summary="Store each reply's whole content and send it back unchanged: every block, in order, "
    "also thinking with no text.",
    apply=replay_verbatim,
    nothing_to_do="Every reply that could verify is sent back as the capture shows it.",
    repeats=True,
    snippets=Snippets(
        python="""\
reply = client.beta.messages.create(**request)
# No filtering, merging, trimming or rebuilding of blocks.
messages.append({"role": "assistant", "content": reply.content})""",
        typescript="""\
const reply = await client.beta.messages.create(request);
// No filtering, merging, trimming or rebuilding of blocks.
messages.push({ role: "assistant", content: reply.content });""",
    ),
)


def strip_snippets(comment: str, start: str) -> Snippets:
    return Snippets(
        python=f"""\
# {comment}
for message in messages[{start}:]:
    if message["role"] == "assistant" and not isinstance(message["content"], str):
        # dict() reads the SDK's objects as well as plain ones.
        kept = [b for b in message["content"] if not dict(b)["type"].endswith("thinking")]
        message["content"] = kept or "(no visible reply)\"""",
        typescript=f"""\
// {comment}
for (const message of messages.slice({start})) {{
  if (message.role !== "assistant" || !Array.isArray(message.content)) continue;
  const kept = message.content.filter((b) => !b.type.endsWith("thinking"));
  message.content = kept.length ? kept : "(no visible reply)";
}}""",
    )


def _strip_from_gap(rewrite: Rewrite) -> None:
    for draft in rewrite:
        slots, gaps = draft.verdict.slots, _GAPS.mask(draft.verdict.fates)
        if 1 not in gaps:
            continue
        old_gaps = draft.base.verdict.slots_with(_GAPS) if draft.base else ()
        stripped = {slot.block for slot in old_gaps}
        new = (at for at, gap in enumerate(gaps) if gap and slots[at].block not in stripped)
        if (first := next(new, None)) is not None:
            draft.strip_slots(range(first, len(slots)))


STRIP_FROM_GAP = Fix(
    name="strip-from-gap",
    title="Strip thinking from the gap on",
    summary="Where a block is missing or damaged, delete all the thinking that follows it.",
    apply=_strip_from_gap,
    nothing_to_do="The chain of thinking blocks has no gap.",
    repeats=True,
    snippets=strip_snippets("Once, in the stored history, from the turn that lost a block:", "gap"),
)


def _strip_failing(rewrite: Rewrite) -> None:
    for draft in rewrite:
        if any(slot.block.assumed for slot in islice(draft.verdict.slots_with(REFUSED), 1)):
            rewrite.decline(
                "Assumed blocks are not in the capture, so they cannot be stripped here."
            )
        draft.strip_slots(refused(draft.verdict, _already_stripped(draft)))
        if draft.captured is not draft.verdict:
            draft.strip_slots(_still_sent(draft.captured, draft.verdict))


def _still_sent(captured: Verdict, rewritten: Verdict) -> list[int]:
    """Positions in a rewritten request of the blocks that only its captured answer faults."""
    signatures = {block.signature for block in refused_by_answer(captured).values()}
    slots = enumerate(rewritten.slots if signatures else ())
    return [at for at, slot in slots if slot.block.signature in signatures]


def _already_stripped(draft: Draft) -> int:
    """How many leading slots stand and fare as in the base, whose patches they inherit."""
    if draft.base is None:
        return 0
    now, then = draft.verdict, draft.base.verdict
    shared = shared_prefix(draft.messages, draft.base.messages)
    return min(
        bisect_left(now.slots, shared, key=attrgetter("message")),
        shared_prefix(REFUSED.mask(now.fates), REFUSED.mask(then.fates)),
    )


STRIP_FAILING = Fix(
    name="strip-failing",
    title="Strip the failing blocks",
    summary="Delete a block from the stored history as soon as it fails. Newer thinking stays.",
    apply=_strip_failing,
    nothing_to_do="No block fails the prefix check.",
    repeats=True,
    snippets=strip_snippets(
        "Once, in the stored history, from the first message that was edited:", "edited"
    ),
)


def _drop_block(rewrite: Rewrite) -> None:
    if not any(step.verdict.setting.model.checks_prefix for step in rewrite.steps):
        rewrite.decline("No request goes to a model that checks the prefix, so none needs it.")
    for draft in rewrite:
        is_checked = draft.verdict.setting.model.checks_prefix
        if not (is_checked and rewrite.can_use(draft, Feature.BINDING_CONTROLS)):
            continue
        thinking = object_at(draft.params, "thinking") or {"type": "adaptive"}
        if thinking.get("type") in NO_BINDING_MODES:
            if draft.verdict.fates:
                rewrite.decline(f"It cannot be set while thinking is {thinking['type']}.")
            continue
        draft.need(betas.BINDING_CONTROLS)
        if draft.verdict.request.behavior != "drop_block":
            binding = {"prefix_mismatch_behavior": "drop_block"}
            draft.set_params(thinking={**thinking, "block_binding": binding})
            if "thread" in draft.params:
                rewrite.warn("A thread's thinking settings are fixed: start a new thread.")


DROP_BLOCK = Fix(
    name="drop-block",
    title="Let the API drop failing blocks",
    summary="Set prefix_mismatch_behavior to drop_block on every request.",
    apply=_drop_block,
    nothing_to_do="Every request that is checked already sets drop_block.",
    caution="It saves no reasoning: the API drops the blocks that fail.",
    everywhere=True,
    snippets=Snippets(
        python=f"""\
thinking = request.get("thinking") or {{"type": "adaptive"}}
changes = {{
    "thinking": {{**thinking, "block_binding": {{"prefix_mismatch_behavior": "drop_block"}}}},
    "betas": [*request.get("betas", []), "{betas.BINDING_CONTROLS}"],
}}
reply = client.beta.messages.create(**(request | changes))""",
        typescript=f"""\
const reply = await client.beta.messages.create({{
  ...request,
  thinking: {{
    ...(request.thinking?.type === "adaptive" ? request.thinking : {{ type: "adaptive" }}),
    block_binding: {{ prefix_mismatch_behavior: "drop_block" }},
  }},
  betas: [...(request.betas ?? []), "{betas.BINDING_CONTROLS}"],
}});""",
    ),
)


def _strip_all(rewrite: Rewrite) -> None:
    for draft in rewrite:
        for index in draft.fresh:
            draft.strip(index)


STRIP_ALL = Fix(
    name="strip-all",
    title="Strip all thinking",
    summary="Send no thinking block back, so that none can fail.",
    apply=_strip_all,
    nothing_to_do="No request sends thinking back.",
    caution="The model never sees its earlier reasoning.",
    everywhere=True,
    snippets=strip_snippets("Before every request:", "0"),
)
