"""What `explain` says of the usual questions, and of a pasted answer from the API."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from inspector.base.text import counted, in_a_row, preview
from inspector.findings.causes import causes
from inspector.protocol.answer import (
    ACCOUNT_MISMATCHES,
    MODEL_MISMATCH,
    PREFIX_MISMATCH,
    ApiError,
    Blame,
    ErrorKind,
    Pasted,
    blamed_cause,
    cause_named,
)
from inspector.protocol.betas import BINDING_CONTROLS
from inspector.protocol.causes import Cause
from inspector.protocol.models import Catalog, Model, built_in_catalog
from inspector.render.lines import Line, Span, spaced

_DROP = (
    'Set thinking.block_binding.prefix_mismatch_behavior to "drop_block", with adaptive thinking '
    f"and the anthropic-beta value {BINDING_CONTROLS}, on this request and all later ones. The "
    "API then leaves out the blocks that fail, and their reasoning is lost."
)
_STRIP = (
    "Remove every thinking and redacted_thinking block from the stored history, for good. All "
    "earlier reasoning is lost."
)
_WAYS_OUT = (
    f"Drop: {_DROP}",
    f"Or strip: {_STRIP}",
    "Or repair: With the request body in a file, this writes one to send in its place:",
    "  thinking-inspector repair request.json --error error.txt -o fixed.json",
)
_CHECK_THE_BODY = (
    "With the request body in a file, this looks for the fault in it:",
    "  thinking-inspector check request.json",
)
_CAPTURE = (
    "An answer cannot show the changed bytes. Capture the conversation from its first request, "
    "and check that:",
    "  thinking-inspector record -o session.jsonl -- YOUR_COMMAND",
)
_APPEND = "Send system, tools and earlier messages as they were first sent, and only ever append."
_EDITED = "Something ahead of a thinking block is not as it was when the block was made."


class Question(Struct, frozen=True):
    question: str
    answer: str


def questions(catalog: Catalog | None = None) -> dict[str, Question]:
    """By the name that `explain` takes. Which models do what comes from the model table."""
    catalog = catalog or built_in_catalog()
    always, by_age = _enforcing_models(catalog)
    bound = _names(model for model in catalog.listed() if model.account_bound)
    return {
        "why": Question(
            "Why does the API check this?",
            "Editing the context around a thinking block is a way to make a model give its "
            "reasoning away. Tying each block to the conversation that produced it guards against "
            "distillation, and means that a leaked transcript does not expose the reasoning in it. "
            "A client that only appends never meets the check.",
        ),
        "who": Question(
            "Who is affected?",
            f"On {always}, a mismatch is a 400 for every account. On {by_age}, it is a 400 for "
            "accounts created on or after 2026-08-31 (UTC), while older accounts have the failing "
            "blocks let through. Earlier models do not check. On any account, setting "
            "thinking.block_binding.prefix_mismatch_behavior chooses between the 400 (error) and "
            "losing the failing blocks (drop_block).",
        ),
        "models": Question(
            "Thinking was dropped after a change of model. Is that a bug?",
            "No. Each model reads the thinking of only some others, and the API leaves out what "
            "the current one cannot read, without an error and without billing it. Keep sending "
            "the blocks: they count again as soon as the conversation returns to a model that "
            "reads them.",
        ),
        "accounts": Question(
            "Can a conversation move between accounts?",
            f"Thinking from {bound} belongs to the account that produced it, and is dropped when "
            "an unlinked account sends it. Accounts under one parent organization are linked "
            "already. To link others, ask your Anthropic account team.",
        ),
        "clients": Question(
            "We use Claude Code, claude.ai, Managed Agents or the Agent SDK. What should change?",
            "Nothing in them: they keep the prefix intact themselves. Suspect whatever stands "
            "between them and the API, such as a gateway or a plug-in that rewrites system, tools "
            "or earlier messages. Capture the requests after it, where they leave for the API.",
        ),
    }


def _enforcing_models(catalog: Catalog) -> tuple[str, str]:
    """Those that enforce the check on every account, and those that go by its age."""
    checking = [model for model in catalog.listed() if model.checks_prefix]
    always = _names(model for model in checking if model.always_enforces)
    return always, _names(model for model in checking if not model.always_enforces)


def _names(models: Iterable[Model]) -> str:
    return in_a_row(sorted(model.name for model in models)) or "no model"


class _RefusalWords(Struct, frozen=True):
    way_out: str
    proves: str


_REFUSALS: dict[ErrorKind, _RefusalWords] = {
    "signature": _RefusalWords(
        f"{_STRIP} drop_block does not help.",
        "The API does not accept a block's signature: it was cut, emptied or altered, sent in "
        "another type of block, or made by another vendor. If a log shortened this error, it may "
        'have gone on to say "bound to a different conversation", which is another fault.',
    ),
    "modified": _RefusalWords(
        "Send the latest assistant message exactly as it was returned: every block, in its order. "
        "drop_block may not help.",
        "The thinking blocks of the latest assistant message are not as the API returned them.",
    ),
    "setting": _RefusalWords(
        f"Send the anthropic-beta value {BINDING_CONTROLS} (on Bedrock, in anthropic_beta), keep "
        "thinking adaptive, and set only prefix_mismatch_behavior. Or leave block_binding out.",
        "The API refused the block_binding setting, and checked no block. If you do send the beta "
        "value, a gateway may be removing it.",
    ),
    "thinking_block": _RefusalWords(
        "Send the block back with exactly the fields that it came with. If its signature was not "
        f"kept, that cannot be done: {_STRIP[0].lower()}{_STRIP[1:]} drop_block does not help.",
        "A thinking block lacks a field that it needs, such as its signature, or has one that it "
        "may not have. No signature was checked.",
    ),
    "thinking_expected": _RefusalWords(
        "Send the last assistant turn as it was returned, and keep thinking on or off until that "
        "turn's tool calls end. If its thinking is gone, use adaptive thinking where the model "
        "has it, or turn thinking off for the rest of the turn.",
        "An assistant turn lacks a thinking block where the API needs one, or has one where it "
        "takes none. With thinking of the type enabled, the last turn must open with one.",
    ),
    "tool_pairing": _RefusalWords(
        "Give each tool_use one tool_result, at the start of the next message, and remove any "
        "result that has no call. If they do pair up, look for text after the tool_use in the "
        "assistant message, which some models refuse.",
        "The API could not pair a tool call with its result. No signature was checked.",
    ),
    "system_message": _RefusalWords(
        "Put each system message after a user message, and last or just ahead of an assistant "
        "message, with the beta values that its fields need. Where the model or the platform "
        "takes none, send its text in a user message.",
        "The API refused a system message, or a tool change in one. No signature was checked.",
    ),
    "compaction": _RefusalWords(
        "Send the compaction block exactly as it was returned. One with a signature goes first, "
        "in place of what it summarises. One without needs compact_20260112 in "
        "context_management.edits.",
        "The API refused a compaction block, or a request for one.",
    ),
    "parameter": _RefusalWords(
        "Change the parameter that the error names. Newer models take adaptive thinking with "
        "output_config.effort in place of a budget, and most take no forced tool_choice.",
        "This model does not take a parameter as it was sent. It says nothing of the history.",
    ),
}


class _BlamedChange(Struct, frozen=True):
    """What one phrase of a binding error's last sentence means."""

    says: str
    cure: str
    causes: tuple[Cause, ...]


_CHANGES: dict[Blame, _BlamedChange] = {
    "system": _BlamedChange(
        "the system prompt changed",
        "Keep system as it was first sent, and append a system message with what is new.",
        (Cause.SYSTEM_RERENDERED,),
    ),
    "tools": _BlamedChange(
        "the tools changed",
        "Keep tools as they were first sent, and announce changes in a system message, with "
        "tool_addition and tool_removal, where the platform has those.",
        (Cause.TOOL_SET_CHANGED, Cause.TOOL_SCHEMA_CHANGED),
    ),
    "messages": _BlamedChange(
        "an earlier message changed",
        "Send earlier messages as they were first sent, and put what is new in the newest.",
        (Cause.MESSAGE_REWRITTEN, Cause.FIRST_MESSAGE_REWRITTEN, Cause.TOOL_RESULTS_REWRITTEN),
    ),
    "missing": _BlamedChange(
        "content was removed ahead of the block",
        "Leave in place all that was once sent, and let the API shorten the history, by "
        "compaction or context editing.",
        (Cause.TURNS_REMOVED, Cause.REMINDER_STRIPPED, Cause.COMPACTION_SUMMARY),
    ),
    "inserted": _BlamedChange(
        "content was inserted ahead of the block",
        "Add new content only at the end of the history.",
        (Cause.BLOCK_INSERTED,),
    ),
    "predecessor_missing": _BlamedChange(
        "the thinking block ahead of it was left out",
        "Send every thinking block back, also those with no text, or leave out only the oldest.",
        (Cause.PREDECESSOR_MISSING,),
    ),
    "predecessor_restored": _BlamedChange(
        "a thinking block stands ahead of it that did not when it was made",
        "Once a thinking block has been left out, never put it back.",
        (Cause.PREDECESSOR_RESTORED,),
    ),
}


_Sections = Iterator[tuple[str, ...]]
"""Each is a title and its paragraphs."""


def pasted_lines(pasted: Pasted, catalog: Catalog) -> list[Line]:
    """Unwrapped. `pasted` must be familiar."""
    error = pasted.error
    if error.kind == "binding":
        sections = _binding(error, pasted.diagnostic, catalog)
    elif error.kind == "cut_short":
        sections = _cut_short(error, catalog)
    elif error.kind in _REFUSALS:
        sections = _refusal(error)
    else:
        sections = _report(pasted, catalog) if pasted.report else _header(pasted.diagnostic)
    return spaced(
        [[Span(title, "title")], *([Span(f"  {text}")] for text in paragraphs)]
        for title, *paragraphs in sections
    )


def _binding(error: ApiError, diagnostic: dict[str, str], catalog: Catalog) -> _Sections:
    changes = [_CHANGES[blame] for blame in error.blames]
    facts = [_EDITED, _changed(error), *_position(error), *_diagnosed(diagnostic)]
    if error.lacks_beta:
        facts.append(f"The request reached the API without the beta value {BINDING_CONTROLS}.")
    cures = [change.cure for change in changes]
    if changes:
        names = ", ".join(cause for change in changes for cause in change.causes)
        cures.append(f"For more, explain one of the usual causes: {names}.")
    yield "The way out now (a plain retry fails again)", *_WAYS_OUT
    yield "What this error proves", " ".join(facts)
    yield "Why it may have begun today", *_reasons_for_today(catalog)
    yield _lasting_fix(diagnostic, cures)
    yield "Next", *_CAPTURE


def _cut_short(error: ApiError, catalog: Catalog) -> _Sections:
    proves = (
        "It may be cut short. The error for a damaged signature ends without a full stop, so this "
        'may be the one that goes on "The block is bound to a different conversation", which '
        "means that the history was edited. What is left cannot tell the two apart."
    )
    yield "The way out now, for either error that this can be", f"Strip: {_STRIP}"
    yield "Or, if the history was edited", f"Drop: {_DROP}"
    yield "What this error proves", " ".join((proves, *_position(error)))
    yield "Why an edit may have begun to fail today", *_reasons_for_today(catalog)
    yield "Next", "Find the whole text of the error.", *_CAPTURE


def _refusal(error: ApiError) -> _Sections:
    refusal, (cause, _) = _REFUSALS[error.kind], blamed_cause(error, {})
    step = _CAPTURE if error.kind == "modified" else _CHECK_THE_BODY
    yield "The way out now", refusal.way_out
    yield "What this error proves", " ".join((refusal.proves, *_position(error)))
    yield "Next", *step, f"For more: thinking-inspector explain {cause}"


def _report(pasted: Pasted, catalog: Catalog) -> _Sections:
    asked = questions(catalog)
    meanings = {
        (PREFIX_MISMATCH, True): f"{_EDITED} The model did not see that reasoning.",
        (PREFIX_MISMATCH, False): "The prefix check failed, and the API did not enforce it. Where "
        "it is enforced, the same request gets a 400, or loses that reasoning under drop_block.",
        (MODEL_MISMATCH, True): "The model cannot read thinking from the model that made it. That "
        "is no bug: keep sending it, and it counts again on a model that reads it.",
        (ACCOUNT_MISMATCHES[0], True): f"Another account made it. {asked['accounts'].answer}",
        (ACCOUNT_MISMATCHES[1], True): "It was made for another end user, or in a Claude app.",
    }
    paths: dict[tuple[str, bool], list[str]] = {}
    for entry in pasted.report:
        paths.setdefault((entry.reason, entry.dropped), []).append(entry.path)
    facts = []
    for (reason, dropped), found in paths.items():
        fate = "Dropped" if dropped else "Let through"
        first = f", first at {preview(found[0])}" if found[0] else ""
        meaning = meanings.get((reason, dropped), "")
        facts.append(f"{fate} as {reason}: {counted(len(found), 'block')}{first}. {meaning}")
    yield "The way out now", "None is needed: the API accepted this request."
    yield "What this report proves", *facts, *_diagnosed(pasted.diagnostic)
    if any(entry.reason == PREFIX_MISMATCH for entry in pasted.report):
        yield _lasting_fix(pasted.diagnostic)
        yield "Next", *_CAPTURE


def _header(diagnostic: dict[str, str]) -> _Sections:
    facts = [_EDITED, *_diagnosed(diagnostic)]
    if block := diagnostic.get("block"):
        facts.append(f"The block that it names is {preview(block)}.")
    facts.append("It comes with a 400 or with dropped blocks, and does not say which.")
    yield "The way out now, if the request got a 400", *_WAYS_OUT
    yield "What this header proves", " ".join(facts)
    yield _lasting_fix(diagnostic)
    yield "Next", *_CAPTURE


def _lasting_fix(diagnostic: dict[str, str], cures: Sequence[str] = ()) -> tuple[str, ...]:
    if cause := _pattern(diagnostic):
        cures = causes()[cause].advice, f"For more: thinking-inspector explain {cause}"
    return "The lasting fix", *(cures or [_APPEND])


def _reasons_for_today(catalog: Catalog) -> tuple[str, ...]:
    always, by_age = _enforcing_models(catalog)
    return (
        f"A new model: {always} refuse an edit on any account, and older models may let it pass.",
        f"A new account or key: {by_age} refuse it on accounts created since 2026-08-31, and on "
        'any account once prefix_mismatch_behavior is "error".',
        "A new edit: a release, a gateway, a date in the prompt that rolled over, or a history "
        "that grew long enough to be trimmed.",
    )


def _changed(error: ApiError) -> str:
    if not error.blames:
        return "This text does not say what changed."
    said = in_a_row([_CHANGES[blame].says for blame in error.blames])
    place = "somewhere ahead of" if error.changed_earlier else "first at"
    where = f", {place} {preview(error.changed_at)}" if error.changed_at else ""
    return f"The API says that {said}{where}."


def _position(error: ApiError) -> Iterator[str]:
    if not error.path:
        return
    yield (
        f"It points at {preview(error.path)}, which may not be the index as sent: the API joins "
        "some messages before it counts."
    )
    if _indexes(error.changed_at) > _indexes(error.path):
        yield f"Here the change lies after that position, so look at {preview(error.changed_at)}."


def _indexes(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", path)]


def _diagnosed(diagnostic: dict[str, str]) -> Iterator[str]:
    """The header is not documented, so its terms are quoted, and read only where they are known."""
    keys = ("kind", "pattern", "sections", "changed_validated")
    if terms := [f"{key}={preview(diagnostic[key])}" for key in keys if key in diagnostic]:
        cause = _pattern(diagnostic)
        reading = f", its way of saying that {causes()[cause].title}" if cause else ""
        yield f"The diagnosis header says {', '.join(terms)}{reading}."


def _pattern(diagnostic: dict[str, str]) -> Cause | None:
    cause = cause_named(diagnostic.get("pattern", ""))
    return None if cause is Cause.UNEXPLAINED_MISMATCH else cause
