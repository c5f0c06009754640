import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Literal

from ._bell import Bell
from ._calls import Attempt, OwnedHandle, Setting, call, encode, pack_settings, prepare, unpack_pairs, wait
from ._errors import ClosedError, InvalidError, Timeout
from ._queue import Queue
from ._session import Session
from ._session_async import AsyncSession
from ._status import Event, MemberStatus, NodeStatus

_FITNESSES = ("fit", "needed", "unfit")


class Node(OwnedHandle):
    """A member of a cluster, from `open`. Any thread may use it."""

    def __init__(self, create: Attempt, after: Callable[[], object] = lambda: None) -> None:
        super().__init__(create, None, after)
        self._queue_handles: dict[bytes, int] = {}

    def queue(self, name: str, **settings: Setting | None) -> Queue:
        """Opens this node's share of a queue. Opening it again replaces all of its settings."""
        key = encode(name)
        known = self._queue_handles.get(key, 0)
        self._queue_handles[key] = handle = call("open_queue", self._handle, known, 0, key, pack_settings(settings))[0]
        return Queue(handle, self)

    def session(self) -> Session:
        return Session(self)

    def async_session(self) -> AsyncSession:
        return AsyncSession(self)

    def status(self) -> NodeStatus:
        """Raises the error that has stopped the node, if one has."""
        return NodeStatus._unpack(call("node_status", self._handle)[1])

    def members(self) -> list[MemberStatus]:
        members = []
        with contextlib.suppress(IndexError):
            for index in itertools.count():
                members.append(MemberStatus._unpack(call("member_status", self._handle, number=index)[1]))
        return members

    def counters(self) -> dict[str, int]:
        return {name: int(value) for name, value in unpack_pairs(call("counters", self._handle)[1]).items()}

    def events(self, *, timeout: float | None = None) -> Iterator[Event]:
        """Gives each event once, until none has come for the timeout or the node is closed. Log them."""
        with contextlib.suppress(Timeout, ClosedError):
            while True:
                yield Event._unpack(wait(prepare("next_event", self._handle), timeout)[1])

    async def async_events(self, *, timeout: float | None = None) -> AsyncIterator[Event]:
        with contextlib.suppress(Timeout, ClosedError):
            while True:
                yield Event._unpack((await self._bell.wait(prepare("next_event", self._handle), timeout))[1])

    @functools.cached_property
    def _bell(self) -> Bell:
        return Bell(call("event_descriptor", self._handle)[0])

    def set_fitness(self, fitness: Literal["fit", "needed", "unfit"], trouble: str = "") -> None:
        """Asks for the primary's role with "needed", or hands it on with "unfit"."""
        if fitness not in _FITNESSES:
            raise InvalidError('the fitness is "fit", "needed" or "unfit"')
        call("set_fitness", self._handle, 0, _FITNESSES.index(fitness), encode(trouble))

    def leave(self, *, timeout: float | None = None) -> None:
        """Hands on all that this node holds, takes it out of its cluster, and closes it.

        End the sessions' work first. A Timeout says what it waits for, and leaves the node open, to try again.
        """
        wait(prepare("leave", self._handle), timeout)
        self.close()

    def close(self) -> None:
        """Ends every wait and session, and nacks what is kept. The node stays a member, and its flowfiles wait."""
        super().close()


def open(**settings: Setting | None) -> Node:
    """Opens a node, alone or in the cluster that `cluster_dir` or `zookeeper` names.

    The settings are the library's, with `_` for `-`. One that is None is left out.
    """
    return Node(prepare("open", 0, data=pack_settings(settings)))
