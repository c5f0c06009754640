"""For an engine with its own membership and leadership."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable
from typing import Protocol

from . import _native
from ._calls import Answer, Setting, call, encode, pack_settings, prepare
from ._errors import NOT_PRIMARY, OK, SYSTEM, InvalidError, NotPrimaryError
from ._node import Node
from ._status import State


@dataclasses.dataclass(frozen=True)
class Member:
    id: str
    host: str
    balance_port: int
    send_only: bool = False
    state: State = "connected"


class Provider(Protocol):
    """Where cluster state lives. A thread of the node makes one call at a time, and closing waits for it.

    After an exception the node assumes nothing, and reads again.
    """

    def read_state(self, key: str) -> tuple[bytes, int]:
        """The latest value and its version, which is 0 for a key never written.

        It must first make sure that no earlier write by this node, even before a restart, can still land.
        """

    def write_state(self, key: str, value: bytes, epoch: int, version: int) -> int:
        """Stores the value, and returns its new version.

        Raises NotPrimaryError instead, unless `epoch` is still the primary's and `version` still the key's.
        """


class HostedNode(Node):
    """A node that its host tells who the members are and who leads, from `open_hosted`."""

    def set_members(self, members: Iterable[Member]) -> None:
        """Replaces the list of members, up or down. Leaving one out removes it."""
        rows = ((m.id, m.host, str(m.balance_port), "true" if m.send_only else "false", m.state) for m in members)
        call("set_members", self._handle, data=_native.pack_texts(rows))

    def set_primary(self, id: str | None, epoch: int) -> None:
        """Says who the primary is, or with None that there is none. The epoch grows with each election."""
        if not 0 <= epoch < 2**64:
            raise InvalidError("an epoch is a whole number of 64 bits")
        call("set_primary", self._handle, epoch, text=encode(id or ""))


_providers: dict[int, Provider] = {}
_provider_numbers = itertools.count(1)


def _ask_provider(number: int, key: bytes, value: bytes | None, epoch: int, version: int) -> Answer:
    name = key.decode(errors="surrogateescape")
    try:
        if value is not None:
            return OK, operator.index(_providers[number].write_state(name, value, epoch, version)), b""
        stored, version = _providers[number].read_state(name)
        return OK, operator.index(version), bytes(memoryview(stored))
    except NotPrimaryError as error:
        return NOT_PRIMARY, 0, str(error).encode(errors="replace")
    except Exception as error:
        return SYSTEM, 0, repr(error).encode(errors="replace")


_native.set_provider_hook(_ask_provider)


def open_hosted(provider: Provider | None = None, **settings: Setting | None) -> HostedNode:
    """Like `open`, and needs `secret_file`. Nothing is balanced before the first `set_members`."""
    number = 0 if provider is None else next(_provider_numbers)
    create = prepare("open", 0, number, True, data=pack_settings(settings))
    if provider is not None:
        _providers[number] = provider
    return HostedNode(create, lambda: _providers.pop(number, None))
