"""Patches on a history, against a plain list that is worked out anew for each request."""

import random
from itertools import count

import pytest

from inspector.diff.align import align_messages
from inspector.fixes.blocks import new_message, text_block
from inspector.fixes.patches import Patch, PatchedMessages, Patcher

_numbers = count()


def message(role="user"):
    number = next(_numbers)
    thought = {"type": "thinking", "thinking": "", "signature": f"signature {number}"}
    blocks = [thought] if role == "assistant" else []
    return new_message(role, [*blocks, text_block(f"Text {number}.")])


def without_thinking(blocks):
    return [block for block in blocks if block["type"] != "thinking"]


class Plain:
    """What one of the client's messages becomes, as lists of blocks."""

    def __init__(self, own):
        self.message, self.is_stripped = own, False
        self.release()

    def release(self):
        self.before, self.own, self.after, self.notes = [], [self.message.blocks], [], []

    def sent(self):
        own = map(without_thinking, self.own) if self.is_stripped else self.own
        return [*self.before, *own, *self.after]


def write(patcher, plain, rng):
    """Makes one random change to both."""
    index = rng.randrange(len(plain))
    each, added = plain[index], message()
    match rng.choice(["before", "after", "change", "drop", "strip", "release"]):
        case "before":
            patcher.update(index, before=(added,))
            each.before = [added.blocks]
        case "after":
            patcher.add_after(index, added)
            patcher.note(index, added)
            each.after.append(added.blocks)
            each.notes.append(added)
        case "change":
            patcher.change(index, lambda blocks: [*blocks, *added.blocks])
            each.own = [[*blocks, *added.blocks] for blocks in each.own]
        case "drop":
            patcher.drop([index])
            each.release()
            each.own, each.is_stripped = [], False
        case "strip":
            has_thinking = bool(each.own and each.message.thoughts) and not each.is_stripped
            assert patcher.strip(index) == has_thinking
            each.is_stripped |= has_thinking
        case "release":
            stop = rng.choice([None, rng.randrange(len(plain))])
            patcher.release(index, stop)
            for released in plain[index:stop]:
                released.release()


def blocks_of(messages):
    return [each.blocks for each in messages]


def assert_same(patcher, plain):
    finished, groups = patcher.finished(), [each.sent() for each in plain]
    sent = [blocks for group in groups for blocks in group]
    assert blocks_of(finished.sent) == sent
    assert finished.is_changed == (sent != blocks_of(finished.client))
    owners = [index for index, group in enumerate(groups) for _ in group]
    assert list(map(finished.index_at, range(len(sent)))) == owners
    for start in range(len(plain)):
        for stop in range(start, min(start + 3, len(plain)) + 1):
            wanted = [blocks for group in groups[start:stop] for blocks in group]
            assert blocks_of(patcher.sent_for(start, stop)) == wanted
            assert blocks_of(finished.sent_for(start, stop)) == wanted
        notes = [note for _, patch in patcher.patches(start) for note in patch.notes]
        assert notes == [note for each in plain[start:] for note in each.notes]


@pytest.mark.parametrize("seed", range(40))
def test_each_message_keeps_its_patch_wherever_the_client_moves_it(seed):
    rng, plain, base = random.Random(seed), [], PatchedMessages.unchanged(())
    for _ in range(8):
        cut = []
        if len(plain) > 2 and rng.random() < 0.4:
            start = rng.randrange(len(plain) - 2)
            cut, plain[start : start + 2] = plain[start : start + 2], []
        kept = [each.message for each in plain]
        hunks = align_messages(base.client, tuple(kept))
        plain += [Plain(message("assistant")), Plain(message())]
        patcher = Patcher(tuple(each.message for each in plain), base, hunks)
        assert (patcher.fresh, patcher.writes) == ([len(kept), len(kept) + 1], 0)
        assert patcher.lost_notes == any(each.notes for each in cut)
        for _ in range(rng.randrange(3)):
            assert_same(patcher, plain)
            write(patcher, plain, rng)
        assert_same(patcher, plain)
        base = patcher.finished()


def inherited(patch, *later):
    """The patcher of a request with the messages `later`, after one whose only one was patched."""
    first = Patcher((message(),), PatchedMessages.unchanged(()), [])
    first.put(0, patch)
    messages = tuple(each or first.messages[0] for each in later)
    return Patcher(messages, first.finished(), align_messages(first.messages, messages[:1]))


def test_a_new_version_of_a_message_keeps_what_was_added_but_not_what_replaced_the_old():
    new, update = message(), message("system")
    patcher = inherited(Patch(instead=message(), after=(update,), notes=("told",)), new)
    assert (list(patcher.finished().sent), patcher.lost_notes) == ([new, update], False)


@pytest.mark.parametrize(("role", "stays"), [("assistant", True), ("user", False)])
def test_an_added_system_message_goes_where_a_user_message_would_follow_it(role, stays):
    update = message("system")
    patcher = inherited(Patch(after=(update,), notes=("told",)), None, message(role))
    assert (update in patcher.finished().sent, patcher.lost_notes) == (stays, not stays)
    assert bool(patcher.patch(0).notes) == stays


def test_a_release_keeps_only_what_was_stripped():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "a"}
    reply = new_message("assistant", [thought, text_block("Hi.")])
    patcher = Patcher([reply], PatchedMessages.unchanged(()), ())
    patcher.strip(0)
    patcher.add_after(0, new_message("user", [text_block("An update.")]))
    patcher.release(0)
    assert [each.blocks for each in patcher.finished().sent] == [[text_block("Hi.")]]
    assert patcher.patch(0).only_strips
