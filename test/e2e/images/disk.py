# SPDX-License-Identifier: BSD-3-Clause
"""A volume beside a model of its blocks. What a reader must find comes from the model alone."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.target import Target

PAGE = 4096


@dataclass(frozen=True)
class Past:
    at: str
    time: str
    blocks: dict[int, bytes] = field(repr=False)


class Disk:
    """`lba` and `count` are in blocks. A block that the model lacks is zero."""

    def __init__(self, target: Target, name: str, block_size: int, size_mib: int) -> None:
        self.target, self.name, self.block_size, self.size_mib = target, name, block_size, size_mib
        self.page = PAGE // block_size
        self.blocks: dict[int, bytes] = {}
        # The ranges that a reading covers.
        self.watched = [(0, 64 * self.page)]
        self.snapshots: list[str] = []
        self.readings: list[dict[str, Any]] = []
        self._host: NvmeHost | None = None

    def call(self, method: str, /, **params: object) -> Any:
        return self.target.call(method, name=self.name, **params)

    def stats(self) -> Any:
        return self.call("bdev_tt_get_stats")

    @property
    def host(self) -> NvmeHost:
        self._host = self._host or self.target.export(self.name).connect()
        return self._host

    def move_to(self, target: Target) -> None:
        if self._host:
            self._host.close()
        self.target, self._host = target, None

    def get(self, lba: int, count: int) -> bytes:
        zero = bytes(self.block_size)
        return b"".join(self.blocks.get(lba + i, zero) for i in range(count))

    def put(self, lba: int, data: bytes) -> None:
        """Changes only the model, as `take` does."""
        for i, at in enumerate(range(0, len(data), self.block_size)):
            self.blocks[lba + i] = data[at : at + self.block_size]

    def take(self, blocks: dict[int, bytes], source: int, lba: int, count: int) -> None:
        zero = bytes(self.block_size)
        self.blocks.update({lba + i: blocks.get(source + i, zero) for i in range(count)})

    def write(self, lba: int, data: bytes) -> None:
        self.host.write(lba, data)
        self.put(lba, data)

    def write_text(self, lba: int, count: int, text: str) -> None:
        lines = (f"{text}, block {lba + i} of {self.name}\n".encode() for i in range(count))
        self.write(lba, b"".join((line * self.block_size)[: self.block_size] for line in lines))

    def now(self) -> Past:
        newest = self.stats()["newest"]
        return Past(f"seq:{newest['seq']}", newest["time"], dict(self.blocks))

    def expect(self, what: str, *points: str) -> None:
        """Notes that these points must read as the model does now."""
        data = b"".join(self.get(lba, count) for lba, count in self.watched)
        reading = {"what": what, "points": points, "ranges": list(self.watched)}
        self.readings.append({**reading, "sha256": hashlib.sha256(data).hexdigest()})

    def mark(self, what: str) -> Past:
        past = self.now()
        self.expect(what, past.at, past.time)
        return past

    def snapshot(self, name: str) -> None:
        self.call("tt_snapshot_create", snapshot=name)
        self.snapshots.append(name)
        self.expect("a snapshot", f"snap:{name}")

    def describe(self) -> dict[str, Any]:
        return {
            "block_size": self.block_size,
            "size_bytes": self.size_mib << 20,
            "snapshots": self.snapshots,
            "readings": self.readings,
        }
