"""Puts a recording together: the proxy, the file, and the analysis that follows it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from inspector.base.text import counted
from inspector.record.background import in_background
from inspector.record.capture_file import CaptureFile
from inspector.record.live import Console, Live
from inspector.record.network import LOOPBACK, listen, route_to
from inspector.record.proxy import Proxy
from inspector.record.scribe import Scribe
from inspector.record.secrets import Secrets
from inspector.record.upstream import BASE_URL_VARIABLE, Upstream


class Recorder:
    def __init__(
        self, path: Path, upstream: Upstream, console: Console, *, port: int, quiet: bool
    ) -> None:
        """Raises `InputError` before it makes the file, so a wrong call leaves nothing behind."""
        self._upstream, self._console = upstream, console
        self._route = route_to(upstream)
        with ExitStack() as stack:
            self._listener = stack.enter_context(listen(port, upstream))
            self._file = stack.enter_context(closing(CaptureFile(path)))
            self._live = stack.enter_context(closing(Live(self._file, console, quiet=quiet)))
            self._resources = stack.pop_all()
        secrets = Secrets(upstream.credentials)
        self._scribe = Scribe(self._file, secrets, console.say, self._live.notice_growth)
        self.base_url = f"http://{LOOPBACK}:{self._listener.getsockname()[1]}"

    @property
    def missed(self) -> int:
        return self._scribe.missed

    @contextmanager
    def serving(self) -> Iterator[None]:
        """When it is left, every exchange has been written."""
        proxy = Proxy(self._upstream, self._route, self._scribe, self._console.say)
        with closing(self._scribe), in_background(proxy, self._listener):
            yield

    def summarise(self) -> None:
        say, path = self._console.say, self._file.path
        self._live.summarise()
        if not self._file.is_in_place:
            say(f"{path} was moved or deleted while it was being recorded")
        if self.missed:
            say(f"{path} is incomplete: {counted(self.missed, 'request')} could not be recorded")
        elif not self._file.lines:
            say(f"no Messages request arrived. Does the client read {BASE_URL_VARIABLE}?")

    def discard(self) -> None:
        """Removes the file if it is empty, so that the same call can be made again."""
        unused = self._file.is_in_place and not self._file.lines
        self.close()
        if unused:
            self._file.path.unlink()

    def close(self) -> None:
        self._resources.close()
