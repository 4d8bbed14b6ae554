"""Sequences that share their ends: how much two have in common, and a view of a list's start."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar, overload

T = TypeVar("T")


def shared_prefix(left: Sequence[T], right: Sequence[T]) -> int:
    """How many leading items two sequences of one type have in common."""
    low, high = 0, min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        if left[low:middle] == right[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def shared_ends(left: Sequence[T], right: Sequence[T]) -> tuple[int, int]:
    """The lengths of the common prefix and of the common suffix, which never overlap."""
    prefix = shared_prefix(left, right)
    return prefix, shared_prefix(left[prefix:][::-1], right[prefix:][::-1])


class ListPrefix(Sequence[T]):
    """The first items of a list that later requests go on appending to."""

    __slots__ = ("_items", "_length")

    def __init__(self, items: list[T], length: int) -> None:
        self._items, self._length = items, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return islice(self._items, self._length)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if not isinstance(index, slice):
            return self._items[range(self._length)[index]]
        start, stop, step = index.indices(self._length)
        return self._items[start:stop:step] if step > 0 else self._items[: self._length][index]
