import random

import pytest

from inspector.diff.align import Differ
from inspector.diff.requests import JsonPaths, diff_wire

PIECES = ["a", "b", "ab", " ", "\n", "\\n", "},", ". ", "é", "è", "請", "諸", "🙂", "🙃", "total"]


def changed(before, after):
    old, new = before.encode(), after.encode()
    edits, _ = Differ().edits(old, new)
    return [(old[a.start : a.stop].decode(), new[b.start : b.stop].decode()) for a, b in edits]


def applied(before, after, edits):
    result, at = b"", 0
    for a, b in edits:
        assert a.start >= at
        result += before[at : a.start]
        assert len(result) == b.start
        result += after[b.start : b.stop].decode().encode()
        at = a.stop
    return result + before[at:]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("same", "same", []),
        ("Time: 09:00.", "Time: 09:01.", [("0", "1")]),
        ("café", "cafè", [("é", "è")]),
        ("", "new", [("", "new")]),
        ("one and then two", "six and then ten", [("one", "six"), ("wo", "en")]),
        ("item 1\nitem 3\n", "item 1\nitem 2\nitem 3\n", [("", "item 2\n")]),
        ("item 2\nitem 3\n", "item 3\n", [("item 2\n", "")]),
        ("red fox", "big owl", [("red fox", "big owl")]),
    ],
)
def test_finds_the_bytes_that_changed(before, after, expected):
    assert changed(before, after) == expected


def test_edits_rebuild_the_later_text_from_whole_characters():
    for seed in range(600):
        rng = random.Random(seed)
        old = rng.choices(PIECES, k=rng.choice([3, 30, 900]))
        new = list(old)
        for _ in range(rng.randrange(8)):
            at = rng.randrange(len(new) + 1)
            new[at : at + rng.choice([0, 1, 40])] = rng.choices(PIECES, k=rng.choice([0, 1, 9]))
        before, after = "".join(old).encode(), "".join(new).encode()
        edits, coarse = Differ().edits(before, after)
        assert applied(before, after, edits) == after, seed
        assert not coarse


def test_a_cut_among_other_edits_shows_as_a_cut():
    lines = [f"row {n} holds {n * 7919}\n" + "\n" * (n % 3 == 0) for n in range(30_000)]
    after = ["first\n", *lines[:9000], *lines[13_000:], "last\n"]
    assert changed("".join(lines), "".join(after)) == [
        ("", "first\n"),
        ("".join(lines[9000:13_000]), ""),
        ("", "last\n"),
    ]


def test_few_edits_in_repetitive_text_are_exact():
    after = bytearray(b"ab" * 500_000)
    for offset in range(1000, 1_000_000, 200_000):
        after[offset] = ord("X")
    edits, coarse = Differ().edits(b"ab" * 500_000, bytes(after))
    assert [edit.after for edit in edits] == [range(n, n + 1) for n in range(1000, 10**6, 200_000)]
    assert not coarse


def test_unrelated_megabytes_give_a_coarse_diff_that_says_so():
    before, after = (random.Random(seed).randbytes(500_000).hex().encode() for seed in (1, 2))
    diff = diff_wire(before, after)
    assert diff.coarse
    assert applied(before, after, diff.entries[0].edits) == after


@pytest.mark.parametrize(
    ("needle", "path"),
    [
        (b"fable", "model"),
        (b"decoy", "messages.0.content"),
        (b"42", "messages.1.content.1.n"),
        (b'{"n"', "messages.1.content.1"),
        (b"true", "stream"),
    ],
)
def test_json_path_of_a_wire_byte(needle, path):
    body = (
        b'{"model": "fable", "messages": [{"content": "\\"}, {\\"decoy\\": ["},'
        b' {"content" : [[], {"n": 42}]}], "stream": true}'
    )
    paths = JsonPaths(body)
    assert paths.at(body.index(needle)) == path
    assert paths.at(0) == ""
