"""What a node tells of itself. <flowring/watch.h> says more of each field."""

import dataclasses
from typing import Literal, Self

from ._calls import unpack_pairs

State = Literal["connected", "connecting", "disconnected", "offloading", "offloaded", "removed"]


@dataclasses.dataclass(frozen=True)
class _Status:
    @classmethod
    def _unpack(cls, packed: bytes) -> Self:
        texts = unpack_pairs(packed)
        return cls(
            **{
                field.name: field.type(int(texts[field.name])) if field.type in (int, bool) else texts[field.name]
                for field in dataclasses.fields(cls)
            }
        )


@dataclasses.dataclass(frozen=True)
class NodeStatus(_Status):
    id: str
    state: State
    primary: bool
    primary_id: str
    primary_epoch: int
    coordinator: bool
    coordinator_id: str
    balance_port: int
    disk_full: bool
    copy_state: str
    trouble: str


@dataclasses.dataclass(frozen=True)
class MemberStatus(_Status):
    id: str
    state: State
    address: str
    send_only: bool
    reachable: bool
    primary: bool
    held_count: int
    held_bytes: int
    note: str
    trouble: str


@dataclasses.dataclass(frozen=True)
class QueueStatus(_Status):
    queued_count: int
    queued_bytes: int
    outbound_count: int
    outbound_bytes: int
    in_doubt_count: int
    note: str


@dataclasses.dataclass(frozen=True)
class Event(_Status):
    kind: Literal["roles", "members", "bulletin", "failed", "state", "flow", "copies"]
    severity: Literal["info", "warning", "error"]
    message: str
