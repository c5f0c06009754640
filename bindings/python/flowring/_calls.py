"""Handles, and making calls on them. bindings/bridge says what each operation's arguments mean."""

import atexit
import functools
import math
import os
import time
import weakref
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import NoReturn, Self

from . import _native
from ._errors import AGAIN, FULL, OK, InvalidError, error_for

Answer = tuple[int, int, bytes]
Attempt = Callable[[int], Answer]  # It takes a timeout in milliseconds, and may be repeated.
Content = bytes | bytearray | memoryview
Setting = str | int | bool | timedelta | os.PathLike[str]

# Python runs signal handlers only between calls, so a long wait is made of short ones.
_SLICE_SECONDS = 0.1

_operation = functools.cache(_native.find)


def prepare(
    name: str, handle: int, other: int = 0, number: int = 0, text: object = None, data: object = None
) -> Attempt:
    return functools.partial(_native.call, _operation(name), handle, other, number, text, data)


def call(
    name: str, handle: int, other: int = 0, number: int = 0, text: object = None, data: object = None
) -> tuple[int, bytes]:
    """For an operation that does not wait."""
    status, result, out = _native.call(_operation(name), handle, other, number, text, data, 0)
    if status != OK:
        raise error_for(status, out)
    return result, out


def deadline_of(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise InvalidError("a timeout is 0 or more seconds, or None to wait without limit")
    return math.inf if timeout is None else time.monotonic() + timeout


def wait(attempt: Attempt, timeout: float | None) -> tuple[int, bytes]:
    deadline = deadline_of(timeout)
    left = math.inf if timeout is None else timeout
    while True:
        status, result, out = attempt(math.ceil(min(left, _SLICE_SECONDS) * 1000))
        if status == OK:
            return result, out
        if status not in (AGAIN, FULL) or (left := deadline - time.monotonic()) <= 0:
            raise error_for(status, out)


def encode(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else str.encode(text, errors="surrogateescape")


def unpack_pairs(packed: bytes) -> dict[str, str]:
    texts = _native.unpack_texts(packed)
    return dict(zip(texts[::2], texts[1::2]))


def _spell(value: Setting) -> str:
    if isinstance(value, timedelta):
        return f"{value / timedelta(milliseconds=1):f} ms"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def pack_settings(settings: Mapping[str, Setting | None]) -> bytes:
    return _native.pack_texts(
        (name.replace("_", "-"), _spell(value)) for name, value in settings.items() if value is not None
    )


class Handle:
    """Something of the library's. It keeps its node open."""

    def __init__(self, handle: int, node: "Handle | None") -> None:
        self._handle = handle
        self._node = node

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied, or go to another process; open a node there")


class OwnedHandle(Handle):
    """One that is closed at the latest when it is collected, or when Python exits."""

    def __init__(self, create: Attempt, node: Handle | None, after: Callable[[], object] = lambda: None) -> None:
        answers: list[Answer] = []
        self._close = functools.partial(_close, answers, after)
        self._finalizer = weakref.finalize(self, self._close)
        self._finalizer.atexit = False
        try:
            answers.extend(map(create, [0]))  # No signal handler runs between the call and the append.
            status, handle, out = answers[0]
            if status != OK:
                raise error_for(status, out)
        except BaseException:
            self._close()
            raise
        super().__init__(handle, node)

    def close(self) -> None:
        self._close()
        self._finalizer.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close(answers: list[Answer], after: Callable[[], object]) -> None:
    for status, handle, _ in answers:
        if status == OK:
            wait(prepare("close", handle), None)
    after()


@atexit.register
def _close_nodes() -> None:
    """It runs after the handlers that were registered since the import, so those find their nodes open."""
    wait(prepare("close_nodes", 0), None)
