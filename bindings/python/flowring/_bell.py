"""Waiting under asyncio, on the descriptor that says when a call is worth repeating."""

import asyncio
import os
import sys
import time
import weakref

from ._calls import Attempt, deadline_of
from ._errors import AGAIN, FULL, OK, InvalidError, error_for


class Bell:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._pid = os.getpid()
        self._is_awaited = False
        weakref.finalize(self, os.close, fd).atexit = False

    def ring(self) -> None:
        if os.getpid() == self._pid:
            os.write(self._fd, (1).to_bytes(8, sys.byteorder))

    async def wait(self, attempt: Attempt, timeout: float | None) -> tuple[int, bytes]:
        deadline = deadline_of(timeout)
        if self._is_awaited:
            raise InvalidError("another task is waiting here; give each task its own session, and one the events")
        while True:
            status, result, out = attempt(0)
            if status == OK:
                return result, out
            if status not in (AGAIN, FULL) or (left := deadline - time.monotonic()) <= 0:
                raise error_for(status, out)
            await self._sleep(left)

    async def _sleep(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        is_over = asyncio.Event()

        def hear() -> None:
            os.read(self._fd, 8)
            is_over.set()

        loop.add_reader(self._fd, hear)
        # Not asyncio.timeout, which in Python 3.11.2 cancels a task that is cleaning up after a cancellation.
        timer = loop.call_later(seconds, is_over.set)
        self._is_awaited = True
        try:
            await is_over.wait()
        finally:
            self._is_awaited = False
            timer.cancel()
            loop.remove_reader(self._fd)
