"""Runs the slow work of the Fixes tab off the event loop."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import TypeVar

from textual.widget import Widget
from textual.worker import get_current_worker

from inspector.ui.background import reason

T = TypeVar("T")


class Jobs:
    """One at a time, since they share caches. A new job cancels the last of its kind."""

    def __init__(self, owner: Widget) -> None:
        self._owner = owner
        self._turn = Lock()

    def start(self, kind: str, work: Callable[[], T], done: Callable[[T], None]) -> None:
        job = partial(self._run, work, done)
        self._owner.run_worker(
            job, kind, kind, description=kind, exit_on_error=False, exclusive=True, thread=True
        )

    def cancel(self, *kinds: str) -> None:
        for kind in kinds:
            self._owner.workers.cancel_group(self._owner, kind)

    def _run(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        worker = get_current_worker()
        with self._turn:
            if worker.is_cancelled:
                return
            try:
                result = work()
            except Exception as error:
                self._owner.notify(reason(error), severity="warning", markup=False)
                raise
        if not worker.is_cancelled:
            # It can also be cancelled while the call waits for the event loop.
            self._owner.app.call_from_thread(lambda: None if worker.is_cancelled else done(result))


def is_cancelled() -> bool:
    return get_current_worker().is_cancelled
