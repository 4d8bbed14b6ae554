"""Keeps Python's cycle collector from going over a capture again and again."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 50_000


def collect_rarely() -> None:
    """For a process of our own, where nearly all that is allocated lives to the end."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)


def freeze_heap() -> None:
    """Exempts all that is alive now from later passes."""
    gc.freeze()


def free_cycles() -> None:
    """For work that drops a large analysis and then makes the next one."""
    gc.collect()


@contextmanager
def growing_heap() -> Iterator[None]:
    """For work whose objects nearly all live to the end, so that a pass would find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class HeapFreezer:
    """A pass over a large capture would hold up the keys, so what was read is exempt from it."""

    def __init__(self) -> None:
        self._survivors = 0

    def freeze(self, *, complete: bool) -> None:
        """Old snapshots are frozen too, so a pass is made each time that they double the heap."""
        gc.freeze()
        if complete and not self._survivors:
            self._survivors = gc.get_freeze_count()
        elif complete and gc.get_freeze_count() > 2 * self._survivors:
            self.release()
            gc.freeze()
            self._survivors = gc.get_freeze_count()

    def release(self) -> None:
        if gc.get_freeze_count():
            gc.unfreeze()
            gc.collect()
