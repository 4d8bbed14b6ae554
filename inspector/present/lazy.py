"""Lines that are drawn only when they are asked for."""

from abc import abstractmethod
from collections.abc import Sequence
from re import Pattern
from typing import overload

from inspector.present.lines import Line, plain_text


class LazyLines(Sequence[Line]):
    @abstractmethod
    def line(self, row: int) -> Line: ...

    def path(self, row: int) -> str:
        """Where in the capture a row comes from, safe to show. Empty for no particular place."""
        return ""

    def value(self, row: int) -> str:
        """What a row stands for, whole and masked, as it would be copied."""
        return plain_text(self.line(row)).strip()

    def fold(self, row: int) -> str:
        """The key of the fold that a row opens or lies in. Empty where there is none."""
        return ""

    def row_of_fold(self, key: str) -> int | None:
        return next((row for row in range(len(self)) if self.fold(row) == key), None)

    def matches(self, row: int, pattern: Pattern[str]) -> bool:
        return pattern.search(plain_text(self.line(row))) is not None

    def find(self, pattern: Pattern[str], row: int, step: int) -> int | None:
        """The next row that matches, going round from the other end and last to `row` itself."""
        rows = ((row + distance * step) % len(self) for distance in range(1, len(self) + 1))
        return next((each for each in rows if self.matches(each, pattern)), None)

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> list[Line]: ...
    def __getitem__(self, index: int | slice) -> Line | list[Line]:
        rows = range(len(self))[index]
        return self.line(rows) if isinstance(rows, int) else list(map(self.line, rows))


class DrawnLines(LazyLines):
    """Lines that were few enough to draw at once."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    def line(self, row: int) -> Line:
        return self._lines[row]
