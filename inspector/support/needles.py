"""What to look for in source code: the fixed words around a change, or the idiom behind a cause."""

import re
from collections.abc import Iterator
from itertools import islice

from inspector.diff.model import Change, Diff, Value

_MOST_CHANGES, _MOST_EDITS, _MOST_PHRASES = 6, 3, 60
_REACH = 120
_SHORTEST = 5
_CHANGED_LINE, _LINE_ABOVE = 1.0, 0.25
# A template fills in what has digits, and source code spells quotes and escapes in its own way.
_NOT_LITERAL = r"""(?:[\w:./+-]*\d[\w:./+-]*|\\.|[\r\n\t"'`{}\[\]])+"""
_API_WORDS = frozenset(
    """assistant base64 boolean cache_control content description document ephemeral false image
    input input_schema integer items media_type number object properties required signature source
    string system thinking tool_result tool_use tool_use_id""".split()  # noqa: SIM905
)

_HISTORY = r"(?:messages|history|turns|conversation)\w*"
_CUT = r"(?:\[ ?-[^\]\n]*:|\[len\(|\.slice\( ?-|\.splice\(|\.shift\(|\.pop\(0\)|\.popleft\()"
_TRIMS = rf"{_HISTORY}{_CUT}|del [\w.]*{_HISTORY}\[|deque\(.*maxlen"
_THINKING = r""" ?[(\[{]?["'](?:redacted_)?thinking["']"""
_FILTERS_THINKING = (
    rf"(?:!==?|\bnot in){_THINKING}"
    rf"|(?:==|\bin){_THINKING}.{{0,60}}\s{{0,40}}(?:continue\b|del |return false|\w+\.remove\()"
)
IDIOMS = {
    "rolling_truncation": _TRIMS,
    "turns_removed": _TRIMS,
    "tool_round_split": _TRIMS,
    "predecessor_missing": _FILTERS_THINKING,
    "predecessor_restored": _FILTERS_THINKING,
    "thinking_left_out": _FILTERS_THINKING,
    "reply_rewritten": _FILTERS_THINKING,
    "tools_reordered": r"(?i)\b(?:set|shuffle)\([\w.]{0,40}tool",
    "reserialized": r"sort_keys ?= ?True|OPT_SORT_KEYS|[sS]tableStringify",
    "block_binding_invalid": r"block_?[bB]inding",
    "model_switch": r"[fF]allback_?[mM]odel|FALLBACK_MODEL",
}
"""Patterns for causes that leave no words of the program's own in the request."""


def phrases(evidence: Diff) -> dict[str, float]:
    """Phrases that a template would hold literally, each with how much finding it says."""
    weights: dict[str, float] = {}
    for change in islice(_changes(evidence), _MOST_CHANGES):
        for edit in change.edits[:_MOST_EDITS]:
            for value, span in ((change.after, edit.after), (change.before, edit.before)):
                for text, weight in _surroundings(value, span) if value else ():
                    for phrase in _literal_phrases(text):
                        weights[phrase] = max(weights.get(phrase, 0), weight * len(phrase))
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:_MOST_PHRASES])


def _changes(evidence: Diff) -> Iterator[Change]:
    for entry in evidence.differences:
        changes = [entry] if isinstance(entry, Change) else entry.contents(entry.indices[0])
        # The model wrote the thinking, and no program did.
        yield from (change for change in changes if change.effect != "thinking")


def _surroundings(value: Value, span: range) -> Iterator[tuple[str, float]]:
    if value.secret:
        return

    def text(start: int, stop: int) -> str:
        return value.data[max(start, 0) : stop].decode("utf-8", "ignore")

    above, _, ahead = text(span.start - _REACH, span.start).rpartition("\n")
    behind = text(span.stop, span.stop + _REACH).partition("\n")[0]
    changed = text(span.start, min(span.stop, span.start + _REACH))
    if len(span) > _REACH:
        changed += "\n" + text(max(span.stop - _REACH, span.start + _REACH), span.stop)
    yield ahead + changed + behind, _CHANGED_LINE
    # The label of a value that changed, without the start of that value.
    yield re.sub(r"\w+$", "", ahead), _CHANGED_LINE
    # However many phrases the line above holds, together they count for less than one.
    above = above.rstrip().rpartition("\n")[2]
    yield above, _LINE_ABOVE / (len(above.split()) or 1)


def _literal_phrases(text: str) -> Iterator[str]:
    for stretch in re.split(_NOT_LITERAL, text):
        words = stretch.split()
        runs = [words[start : start + 3] for start in range(max(len(words) - 2, 1))]
        for run in (*runs, words[:2], words[-2:]):
            phrase = " ".join(run)
            telling = len(phrase) >= _SHORTEST and any(map(str.isalpha, phrase))
            if telling and phrase not in _API_WORDS:
                yield phrase
