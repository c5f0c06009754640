from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ._batch import Batch
from ._calls import Content, call, encode, prepare, wait
from ._errors import Timeout
from ._flowfile import Flowfile
from ._queue import Queue
from ._work import Attributes, Changes, Item, Items, Scope, Work, handle_of, pack, pieces_of, scope_number


class Session(Work):
    """Puts, takes and sets state, and then commits or rolls back all of that as one.

    It belongs to one thread at a time. Leaving its `with` block commits nothing.
    """

    def put(
        self, queue: Queue, content: Content, attributes: Attributes | None = None, *, timeout: float | None = None
    ) -> None:
        """Adds a flowfile, which nobody sees before the commit. Waits while the queue is full."""
        wait(self._put(queue, content, attributes), timeout)

    def put_many(self, queue: Queue, items: Iterable[Item], *, timeout: float | None = None) -> None:
        """Puts each item, which is content or a pair of content and attributes. This is the fast way.

        A FullError says how many were put. After any other exception some may have been, so roll back.
        """
        with Items(self._handle, handle_of(queue), items) as attempt:
            wait(attempt, timeout)

    def put_stream(
        self,
        queue: Queue,
        source: BinaryIO | Iterable[Content],
        attributes: Attributes | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        """Puts one flowfile of any length, from a binary file or from pieces, in bounded memory.

        The timeout is for each piece. After an exception partway, the session commits nothing until a rollback.
        """
        pieces = iter(pieces_of(source))
        wait(prepare("put_begin", self._handle, handle_of(queue), text=pack(attributes)), timeout)
        for piece in pieces:
            wait(prepare("put_write", self._handle, data=memoryview(piece)), timeout)
        call("put_end", self._handle)

    def take(self, queue: Queue, count: int = 1000, *, timeout: float | None = None) -> Iterator[Flowfile]:
        """Waits for flowfiles, and iterates over up to `count` of the oldest, or over none after the timeout.

        The commit acknowledges exactly those that the iteration gave. A commit or another take ends it.
        """
        try:
            wait(self._take(queue, count), timeout)
        except Timeout:
            pass
        return self._iterate(self._take_count)

    def take_many(self, queue: Queue, count: int = 2000, *, timeout: float | None = None) -> Batch:
        """Likewise gives them all at once, which is the fast way. They cannot be kept or transferred."""
        self.take(queue, count, timeout=timeout)
        return self._batch(count)

    def transfer(
        self, flowfile: Flowfile, queue: Queue, changes: Changes | None = None, *, timeout: float | None = None
    ) -> None:
        """Puts the flowfile that the iteration just gave, or an adopted one, into a queue, with its id and marks.

        A change to None removes that attribute.
        """
        wait(self._transfer(flowfile, queue, changes), timeout)

    def get_state(self, key: str, *, scope: Scope, timeout: float | None = None) -> bytes | None:
        """Reads committed state. In the scope "cluster" it makes this session the key's one writer.

        That raises NotPrimaryError unless this node is the primary.
        """
        is_set, value = wait(prepare("get_state", self._handle, 0, scope_number(scope), encode(key)), timeout)
        return value if is_set else None

    def peek_state(self, key: str, *, timeout: float | None = None) -> bytes | None:
        """Reads committed cluster state on any node, and leaves its writer undisturbed."""
        is_set, value = wait(prepare("peek_state", self._handle, text=encode(key)), timeout)
        return value if is_set else None

    def commit(self, *, timeout: float | None = None) -> None:
        """Commits, and waits until that is as safe as the node's durability makes it.

        After a FullError it has not begun. After any other Timeout, or Ctrl-C, it may be under way, and a rollback
        does not undo it: commit again to go on waiting.
        """
        wait(self._commit("commit"), timeout)

    def begin_commit(self, *, timeout: float | None = None) -> int:
        """Starts a commit, leaves the session ready for more, and returns a ticket. Commits complete in order."""
        return wait(self._commit("begin_commit"), timeout)[0]

    def await_commit(self, ticket: int, *, timeout: float | None = None) -> None:
        wait(prepare("await_commit", self._handle, ticket), timeout)
