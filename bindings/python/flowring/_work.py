"""What Session and AsyncSession share: the calls that never wait, and the attempts of those that do."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import BinaryIO, Literal, Self, TypeVar

from . import _native
from ._batch import Batch
from ._calls import Answer, Attempt, Content, Handle, OwnedHandle, call, encode, prepare
from ._errors import OK, Error, FullError, InvalidError
from ._flowfile import Flowfile
from ._queue import Queue

Attributes = Mapping[str, str | bytes]
Changes = Mapping[str, str | bytes | None]
Item = Content | tuple[Content, Attributes | None]
Scope = Literal["local", "cluster"]

_PIECE_BYTES = 1 << 20
_Walked = TypeVar("_Walked")


def pack(attributes: Attributes | None) -> bytes | None:
    return None if attributes is None else _native.pack_texts(attributes.items())


def handle_of(queue: Queue) -> int:
    if not isinstance(queue, Queue):
        raise TypeError(f"{queue!r} is not a queue; get one from Node.queue()")
    return queue._handle


def scope_number(scope: Scope) -> int:
    if scope not in ("local", "cluster"):
        raise InvalidError('the scope is "local" or "cluster"')
    return int(scope == "cluster")


def pieces_of(source: BinaryIO | Iterable[Content]) -> Iterable[Content]:
    return iter(functools.partial(source.read, _PIECE_BYTES), b"") if hasattr(source, "read") else source


class Items:
    """The attempt to put many. Each goes on where the last stopped."""

    def __init__(self, session: int, queue: int, items: Iterable[Item]) -> None:
        self._handles = session, queue
        self._items = tuple(items)
        self._packed_count = 0
        self._unput = b""

    def __call__(self, timeout_ms: int) -> Answer:
        while self._unput or self._packed_count < len(self._items):
            if not self._unput:
                self._unput, self._packed_count = _native.pack_items(self._items, self._packed_count)
            status, put_bytes, out = prepare("put_many", *self._handles, data=self._unput)(timeout_ms)
            self._unput = self._unput[put_bytes:]
            if status != OK:
                return status, 0, out
        return OK, 0, b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FullError):
            error.put_count = self._packed_count - len(_native.unpack_flowfiles(Flowfile, None, self._unput))


class Work(OwnedHandle):
    def __init__(self, node: Handle) -> None:
        super().__init__(prepare("create_session", node._handle), node)
        self._take_count = 0
        self._has_mislaid = False  # It has taken flowfiles that an exception kept from the caller.

    def set_common_attributes(self, attributes: Attributes) -> None:
        """Gives these to all later puts, stored once for each batch. They outlast commits."""
        call("set_common_attributes", self._handle, text=pack(attributes))

    def adopt(self, flowfile: Flowfile) -> None:
        """Takes a kept flowfile in: the commit acknowledges it with all else, and a rollback gives it back.

        A session that needs a rollback raises its error again, and gives the flowfile back at once.
        """
        flowfile._serial = call("adopt", self._handle, flowfile._kept_handle())[0]
        flowfile._holder = self

    def set_state(self, key: str, value: Content | None, *, scope: Scope, lags: bool = False) -> None:
        """Sets state as part of the commit, or with None removes it.

        `lags` says that the value is a position short of the end of the source's input. If a loss ever takes it
        back, all that the source reads again is then marked.
        """
        call("set_state", self._handle, bool(lags), scope_number(scope), encode(key), value)

    def is_state_stale(self, key: str) -> bool:
        """Whether damage may have taken a later value of that local key. Undo nothing on the strength of it."""
        return bool(call("is_state_stale", self._handle, text=encode(key))[0])

    def rollback(self) -> None:
        """Drops the puts and state since the last commit, and gives back what was taken, possibly seen."""
        call("rollback", self._handle)
        self._has_mislaid = False

    def close(self) -> None:
        """Rolls back what is not committed. Commits under way still complete."""
        super().close()

    def _put(self, queue: Queue, content: Content, attributes: Attributes | None) -> Attempt:
        if content is None:
            raise TypeError("the content is bytes, not None")
        return prepare("put", self._handle, handle_of(queue), 0, pack(attributes), content)

    def _transfer(self, flowfile: Flowfile, queue: Queue, changes: Changes | None) -> Attempt:
        if flowfile._holder is not self:
            raise InvalidError("the flowfile is not this session's; if it is kept, adopt it first")
        packed = _native.pack_texts((changes or {}).items(), True)
        return prepare("transfer", self._handle, handle_of(queue), flowfile._serial, packed)

    def _take(self, queue: Queue, count: int) -> Attempt:
        self._take_count += 1
        return prepare("take", self._handle, handle_of(queue), min(count, 2**62))

    def _commit(self, operation: str) -> Attempt:
        if self._has_mislaid:
            raise InvalidError("a take was interrupted, so a commit would acknowledge what it never gave; roll back")
        return prepare(operation, self._handle)

    def _walk(self, count: int, unpack: Callable[[bytes], _Walked]) -> _Walked:
        try:
            return unpack(call("walk", self._handle, 0, min(count, 2**62))[1])
        except Error:
            raise
        except BaseException:
            self._has_mislaid = True
            raise

    def _iterate(self, take_count: int) -> Iterator[Flowfile]:
        def unpack(packed: bytes) -> list[Flowfile]:
            return _native.unpack_flowfiles(Flowfile, self, packed)

        while take_count == self._take_count and (walked := self._walk(1, unpack)):
            yield walked[0]

    def _batch(self, count: int) -> Batch:
        return self._walk(count, functools.partial(Batch, self))
