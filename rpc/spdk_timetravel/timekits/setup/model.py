# SPDX-License-Identifier: BSD-3-Clause
"""What is saved of a store and of an export."""

from dataclasses import dataclass, field

NVME, VHOST, NBD = KINDS = "nvme", "vhost", "nbd"


@dataclass(frozen=True)
class Store:
    # A store needs a volume, so it has a tiny one of this name, which stands for it in commands.
    name: str
    uuid: str
    base: str
    # None if something else makes the base bdev, such as target.json.
    path: str | None = None
    block_size: int = 0

    @property
    def key(self) -> str:
        return self.uuid

    def __str__(self) -> str:
        return f"the store {self.name} on {self.path or self.base}"


@dataclass(frozen=True)
class Export:
    kind: str
    # An NQN, or the path of a socket.
    name: str
    volume: str
    # Never the name alone: a later volume of that name must not reach this one's hosts.
    volume_uuid: str
    # For a point, which is served through a view.
    seq: int | None = None
    view_uuid: str | None = None
    # For NVMe: each host's NQN, with the file of its secret if it has one; and ADDRESS:PORT.
    hosts: dict[str, str | None] = field(default_factory=dict)
    addresses: list[str] = field(default_factory=list)
    # For a socket.
    user: str | None = None

    @property
    def key(self) -> str:
        return self.name

    @property
    def socket(self) -> str:
        return self.name

    @property
    def subject(self) -> str:
        return self.volume if self.seq is None else f"{self.volume} at seq:{self.seq}"

    def __str__(self) -> str:
        return f"the {self.kind} export of {self.subject}"
