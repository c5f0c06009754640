"""Carries flowfiles, which are attributes plus content, to the nodes of a cluster, exactly once.

Start with `open`. A timeout is in seconds, and None waits for as long as it takes. Ctrl-C ends any wait.
"""

from . import _native
from ._batch import Batch
from ._errors import (
    ClosedError,
    DamagedError,
    Error,
    FullError,
    InUseError,
    InvalidError,
    NotPrimaryError,
    TakenOverError,
    Timeout,
    TooLargeError,
)
from ._flowfile import Flowfile
from ._hosted import HostedNode, Member, Provider, open_hosted
from ._node import Node, open
from ._queue import Queue
from ._session import Session
from ._session_async import AsyncSession
from ._status import Event, MemberStatus, NodeStatus, QueueStatus

__version__ = _native.VERSION

__all__ = [
    "AsyncSession",
    "Batch",
    "ClosedError",
    "DamagedError",
    "Error",
    "Event",
    "Flowfile",
    "FullError",
    "HostedNode",
    "InUseError",
    "InvalidError",
    "Member",
    "MemberStatus",
    "Node",
    "NodeStatus",
    "NotPrimaryError",
    "Provider",
    "Queue",
    "QueueStatus",
    "Session",
    "TakenOverError",
    "Timeout",
    "TooLargeError",
    "open",
    "open_hosted",
]
