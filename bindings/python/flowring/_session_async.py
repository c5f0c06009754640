import asyncio
from collections.abc import AsyncIterable, Iterable, Iterator
from typing import Self

from ._batch import Batch
from ._bell import Bell
from ._calls import Content, Handle, call, encode, prepare
from ._errors import Timeout
from ._flowfile import Flowfile
from ._queue import Queue
from ._work import Attributes, Changes, Item, Items, Scope, Work, handle_of, pack, scope_number


class AsyncSession(Work):
    """A Session whose waits are coroutines, with the same meanings. It belongs to one task at a time."""

    def __init__(self, node: Handle) -> None:
        super().__init__(node)
        self._bell = Bell(call("session_descriptor", self._handle)[0])

    def close(self) -> None:
        super().close()
        self._bell.ring()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def put(
        self, queue: Queue, content: Content, attributes: Attributes | None = None, *, timeout: float | None = None
    ) -> None:
        await self._bell.wait(self._put(queue, content, attributes), timeout)

    async def put_many(self, queue: Queue, items: Iterable[Item], *, timeout: float | None = None) -> None:
        with Items(self._handle, handle_of(queue), items) as attempt:
            await self._bell.wait(attempt, timeout)

    async def put_stream(
        self,
        queue: Queue,
        source: AsyncIterable[Content],
        attributes: Attributes | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        pieces = aiter(source)
        await self._bell.wait(prepare("put_begin", self._handle, handle_of(queue), text=pack(attributes)), timeout)
        async for piece in pieces:
            await self._bell.wait(prepare("put_write", self._handle, data=memoryview(piece)), timeout)
        call("put_end", self._handle)

    async def take(self, queue: Queue, count: int = 1000, *, timeout: float | None = None) -> Iterator[Flowfile]:
        await asyncio.sleep(0)  # A consumer with a backlog would never let another task run.
        try:
            await self._bell.wait(self._take(queue, count), timeout)
        except Timeout:
            pass
        return self._iterate(self._take_count)

    async def take_many(self, queue: Queue, count: int = 2000, *, timeout: float | None = None) -> Batch:
        await self.take(queue, count, timeout=timeout)
        return self._batch(count)

    async def transfer(
        self, flowfile: Flowfile, queue: Queue, changes: Changes | None = None, *, timeout: float | None = None
    ) -> None:
        await self._bell.wait(self._transfer(flowfile, queue, changes), timeout)

    async def get_state(self, key: str, *, scope: Scope, timeout: float | None = None) -> bytes | None:
        attempt = prepare("get_state", self._handle, 0, scope_number(scope), encode(key))
        is_set, value = await self._bell.wait(attempt, timeout)
        return value if is_set else None

    async def peek_state(self, key: str, *, timeout: float | None = None) -> bytes | None:
        is_set, value = await self._bell.wait(prepare("peek_state", self._handle, text=encode(key)), timeout)
        return value if is_set else None

    async def commit(self, *, timeout: float | None = None) -> None:
        await asyncio.sleep(0)  # Nor would a producer that never has to wait.
        await self._bell.wait(self._commit("commit"), timeout)

    async def begin_commit(self, *, timeout: float | None = None) -> int:
        await asyncio.sleep(0)
        return (await self._bell.wait(self._commit("begin_commit"), timeout))[0]

    async def await_commit(self, ticket: int, *, timeout: float | None = None) -> None:
        await self._bell.wait(prepare("await_commit", self._handle, ticket), timeout)
