from ._calls import Handle, call, encode
from ._status import QueueStatus


class Queue(Handle):
    """This node's share of a cluster-wide queue, from `Node.queue`. Any thread may use it."""

    def status(self) -> QueueStatus:
        return QueueStatus._unpack(call("queue_status", self._handle)[1])

    def owner(self, key: str | bytes) -> str:
        """The id of the node that a flowfile with that key would go to now. Raises Timeout while there is none."""
        return call("key_owner", self._handle, text=encode(key))[1].decode(errors="surrogateescape")

    def close(self) -> None:
        """Has peers stop sending to it. What it holds waits until it is opened again."""
        call("close_queue", self._handle)
