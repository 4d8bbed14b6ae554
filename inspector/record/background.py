"""Runs the proxy on a thread of its own, leaving the main thread to signals and the command."""

import asyncio
import socket
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from inspector.record.proxy import Proxy


@contextmanager
def in_background(proxy: Proxy, listener: socket.socket) -> Iterator[None]:
    ready: Future[None] = Future()
    stop: Future[None] = Future()

    async def serve() -> None:
        async with proxy.serving(listener):
            ready.set_result(None)
            await asyncio.wrap_future(stop)

    with ThreadPoolExecutor(1, "proxy") as thread:
        served = thread.submit(asyncio.run, serve())
        try:
            wait([ready, served], return_when=FIRST_COMPLETED)
            if served.done():
                served.result()
            yield
        finally:
            stop.set_result(None)
        served.result()
