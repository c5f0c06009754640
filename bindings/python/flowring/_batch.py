from collections.abc import Iterator, Sequence
from typing import overload

from . import _native
from ._calls import Handle
from ._flowfile import Flowfile


class Batch(Sequence[Flowfile]):
    """The flowfiles of `take_many`. Their objects are made only if they are asked for."""

    def __init__(self, session: Handle, packed: bytes) -> None:
        self._session = session
        self._packed = packed
        self._unpacked: list[Flowfile] | None = None

    def contents(self) -> list[bytes]:
        """The content of each, which is several times quicker than going through them."""
        contents = _native.unpack_contents(self._packed)
        return contents if contents is not None else [flowfile.content for flowfile in self]

    @property
    def _flowfiles(self) -> list[Flowfile]:
        if self._unpacked is None:
            self._unpacked = _native.unpack_flowfiles(Flowfile, self._session, self._packed)
        return self._unpacked

    def __bool__(self) -> bool:
        return bool(self._packed)

    def __len__(self) -> int:
        return len(self._flowfiles)

    def __iter__(self) -> Iterator[Flowfile]:
        return iter(self._flowfiles)

    @overload
    def __getitem__(self, index: int) -> Flowfile:
        ...

    @overload
    def __getitem__(self, index: slice) -> list[Flowfile]:
        ...

    def __getitem__(self, index: int | slice) -> Flowfile | list[Flowfile]:
        return self._flowfiles[index]
