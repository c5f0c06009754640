import errno
import io
from typing import Any, Self

from . import _native
from ._calls import Handle, OwnedHandle, call, prepare, unpack_pairs, wait
from ._errors import InvalidError

_POSSIBLY_SEEN, _POSSIBLE_DUPLICATE = 1, 2


class _Kept(OwnedHandle):
    pass


class Flowfile(_native.Fields):
    """A flowfile that a session has taken.

    It is a copy, and stays good after the commit. Only content of over 1 MiB is read when it is asked for, which
    must be before the flowfile is committed or settled.
    """

    __slots__ = ()
    _attributes: bytes | dict[str, str]
    _holder: Handle  # Its session, unless it is kept.

    @property
    def content(self) -> bytes:
        """All of it, in memory. `open` streams it instead."""
        if len(self._content) != self.size:
            self._content = self.open().read()
        return self._content

    @property
    def attributes(self) -> dict[str, str]:
        """They include `uuid`, which is the id unless it was set."""
        if isinstance(self._attributes, bytes):
            self._attributes = unpack_pairs(self._attributes)
            self._attributes.setdefault("uuid", self.id)
        return self._attributes

    @property
    def id(self) -> str:
        """The same at every delivery, on whichever node."""
        digits = f"{self._id_high:016x}{self._id_low:016x}"
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

    @property
    def possibly_seen(self) -> bool:
        """A consumer may have taken it before, without committing."""
        return bool(self._marks & _POSSIBLY_SEEN)

    @property
    def possible_duplicate(self) -> bool:
        """Another copy may exist, of it or of what it was made from."""
        return bool(self._marks & _POSSIBLE_DUPLICATE)

    def open(self) -> io.BufferedReader:
        """The content as a binary file, which can seek, and holds at most 1 MiB of it in memory."""
        return io.BufferedReader(_Reader(self))

    def keep(self) -> Self:
        """Moves it out of its session, whose iteration must just have given it.

        Any thread may then ack, nack or release it, or have a session adopt it. One that is dropped is nacked.
        """
        if isinstance(self._holder, _Kept):
            raise InvalidError("the flowfile has been kept already")
        self._holder = _Kept(prepare("keep", self._holder._handle, number=self._serial), self._holder._node)
        return self

    def ack(self) -> None:
        """Done with it. That is stored soon, not at once: after a crash it may come again, possibly seen."""
        call("ack", self._kept_handle())

    def nack(self, delay: float = 1.0) -> None:
        """Has it come again, possibly seen, after so many seconds. Later flowfiles go first meanwhile."""
        call("nack", self._kept_handle(), number=round(min(max(delay, -1), 2**32) * 1000))

    def release(self) -> None:
        """Puts it back as it was, for a consumer that has done nothing with it."""
        call("release", self._kept_handle())

    def _kept_handle(self) -> int:
        if not isinstance(self._holder, _Kept):
            raise InvalidError("the flowfile belongs to a session, whose commit acknowledges it; keep it first")
        return self._holder._handle

    def _read(self, offset: int) -> bytes:
        operation = "read_kept" if isinstance(self._holder, _Kept) else "read_taken"
        return wait(prepare(operation, self._holder._handle, offset, self._serial), None)[1]

    def __repr__(self) -> str:
        return f"<Flowfile {self.id} of {self.size} bytes>"


class _Reader(io.RawIOBase):
    def __init__(self, flowfile: Flowfile) -> None:
        self._flowfile = flowfile
        self._position = 0
        self._piece = memoryview(flowfile._content)
        self._piece_start = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._flowfile.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "a position is 0 or more")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._flowfile.size:
            return 0
        if not 0 <= self._position - self._piece_start < len(self._piece):
            self._piece = memoryview(self._flowfile._read(self._position))
            self._piece_start = self._position
        part = self._piece[self._position - self._piece_start:][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
