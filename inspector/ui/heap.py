"""Keeps the garbage collector off a large capture: a pass over it stops the app for seconds."""

import gc


class Heap:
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
