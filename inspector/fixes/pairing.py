"""Pairs an old line with its new version, and finds the words in which the two differ."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct
from rapidfuzz import process
from rapidfuzz.distance import Indel, LCSseq

from inspector.base.sequences import shared_ends
from inspector.base.text import utf8
from inspector.findings.shapes import is_clock_or_counter
from inspector.fixes.reading import ReadPassage, system_passages
from inspector.protocol.request import System

# Scripts that put spaces between words are compared by word, and all others by character.
_WORD = r"[0-9A-Z_a-z\u00c0-\u052f]+|\S"
# Few counters get this long, and many account numbers do. Ten digits may be a time in seconds.
_ACCOUNT_NUMBER = r"(?<![\d.])\d{7,9}(?!\d)"
# Limits on the work. Past them more text counts as changed, so an effect is never understated.
_MOST_LINE_PAIRS = 200_000
_MOST_WORD_PAIRS = 100_000_000


class Piece(Struct, frozen=True):
    """A line of a passage, or some words of that line."""

    passage: ReadPassage
    line: str
    span: tuple[int, int] | None = None

    @property
    def text(self) -> str:
        return self.line[slice(*self.span)] if self.span else self.line

    @property
    def size(self) -> int:
        return self.passage.media_size or len(utf8(self.text))

    @property
    def home(self) -> tuple[str, str]:
        """Two lines can be versions of each other only if they have the same home."""
        return self.passage.role, self.passage.place


def lines_of(passages: Iterable[ReadPassage]) -> list[Piece]:
    return [Piece(passage, line) for passage in passages for line in passage.lines()]


def spaced_words(text: str) -> str:
    """With one space around each word, so that `in` finds only whole words."""
    return f" {' '.join(re.findall(_WORD, text))} "


def is_harmless_value(old: str, new: str) -> bool:
    """Whether two lines differ only in a clock or a counter, whose old value is no secret."""
    lost_numbers = set(re.findall(_ACCOUNT_NUMBER, old)).difference(
        re.findall(_ACCOUNT_NUMBER, new)
    )
    return not lost_numbers and is_clock_or_counter(old, new)


class Versions:
    """Finds the line that the client now sends in the place of an old one."""

    def __init__(self, current: list[Piece], old_system: System, lookups: int) -> None:
        self._most_candidates = max(_MOST_LINE_PAIRS // max(lookups, 1), 20)
        self._old_system = list(system_passages(old_system)) if lookups else []
        self._by_home: defaultdict[tuple[str, str], dict[str, Piece]] = defaultdict(dict)
        for piece in current:
            if not piece.passage.media_size:
                self._by_home[piece.home].setdefault(piece.line, piece)
        self._by_frame = {re.sub(r"\d+", "", piece.line): piece for piece in current}
        self._candidates: dict[ReadPassage, list[Piece]] = {}
        self._words = cache(re.compile(_WORD).findall)

    def present_version_of(self, old: Piece) -> Piece | None:
        """The line that has the most of its words, if that is close enough to be the same line."""
        if old.passage.media_size:
            return None
        candidates, words = self._candidates_for(old), self._words(old.line)
        choices = [self._words(piece.line) for piece in candidates]
        closest = process.extractOne(words, choices, scorer=Indel.normalized_similarity)
        if closest is None:
            return None
        new_words, _, index = closest
        new = candidates[index]
        keeps_half = 2 * LCSseq.similarity(words, new_words) >= len(words)
        is_what_is_left = new.line in old.line
        if keeps_half or is_what_is_left or is_clock_or_counter(old.line, new.line):
            return new
        return None

    def is_an_earlier_value(self, old: Piece) -> bool:
        """Whether a rewrite gave the model this clock or counter in another role, some time ago."""
        new = self._by_frame.get(re.sub(r"\d+", "", old.line))
        if new is None or new.passage.role == old.passage.role:
            return False
        return is_harmless_value(old.line, new.line)

    def _candidates_for(self, old: Piece) -> list[Piece]:
        """A line that already stood beside the old one is no new version of it, however alike."""
        if old.passage not in self._candidates:
            neighbours = self._old_system if old.passage in self._old_system else [old.passage]
            beside = {piece.line for piece in lines_of(neighbours)}
            fresh = (each for line, each in self._by_home[old.home].items() if line not in beside)
            self._candidates[old.passage] = list(islice(fresh, self._most_candidates))
        return self._candidates[old.passage]


def compare_words(old: Piece, new: Piece) -> tuple[list[Piece], list[Piece], list[Piece]]:
    """The runs of words that were removed from `old`, that it shares, and that `new` adds."""
    old_words, new_words = list(re.finditer(_WORD, old.line)), list(re.finditer(_WORD, new.line))
    before, after = [word[0] for word in old_words], [word[0] for word in new_words]
    head, tail = shared_ends(before, after)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    # Each is a run of shared words: its start in the old line, its start in the new, its length.
    runs = [(0, 0, head)]
    if len(before) * len(after) <= _MOST_WORD_PAIRS:
        for block in LCSseq.editops(before, after).as_matching_blocks():
            runs.append((head + block.a, head + block.b, block.size))
    runs.append((len(old_words) - tail, len(new_words) - tail, tail))

    removed: list[Piece] = []
    shared: list[Piece] = []
    added: list[Piece] = []
    old_done = new_done = 0
    for old_start, new_start, length in runs:
        removed += _run_of(old, old_words[old_done:old_start])
        added += _run_of(new, new_words[new_done:new_start])
        shared += _run_of(old, old_words[old_start : old_start + length])
        old_done, new_done = old_start + length, new_start + length
    return removed, shared, added


def _run_of(line: Piece, words: Sequence[re.Match[str]]) -> list[Piece]:
    if not words:
        return []
    return [Piece(line.passage, line.line, (words[0].start(), words[-1].end()))]
