# SPDX-License-Identifier: BSD-3-Clause
"""Overlapping writes, many in flight, and a check of the history that survives an interruption.

Every block names the write that it came from. So the history can be checked point by point without
knowing the order that the target chose, or which unacknowledged writes it kept.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass

from harness.checks import assert_same
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import Command, NvmeError

# Small, so that writes collide and reading it at every point is quick.
REGION_BYTES = 256 * 1024
DEPTH = 16
TAG = struct.Struct("<Q")


@dataclass
class Write:
    lba: int
    data: bytes
    acknowledged_before: frozenset[int]
    command: Command | None = None


class WriteStream:
    """The only writer of a new volume."""

    def __init__(self, volume: Volume) -> None:
        self._volume = volume
        self._blocks = REGION_BYTES // volume.block_size
        self._writes: list[Write] = []
        self._in_flight: list[Command] = []
        self._history: dict[int, int] = {}

    def send(self, writes: int) -> None:
        """Returns with the last writes still in flight."""
        for _ in range(writes):
            if len(self._in_flight) == DEPTH:
                self._in_flight.pop(0).wait()
            write = self._new_write()
            self._writes.append(write)
            write.command = self._volume.host.start_write(write.lba, write.data)
            self._in_flight.append(write.command)

    def drain(self) -> None:
        """Collects whatever answers the target sent before it was interrupted."""
        while self._in_flight:
            with suppress(NvmeError, OSError):
                self._in_flight.pop(0).wait()

    def check(self) -> None:
        """Each point adds one whole write, in a possible order, and none acknowledged is lost."""
        volume = self._volume
        state = bytearray(REGION_BYTES)
        history: dict[int, int] = {}
        for seq in sorted({entry["seq"] for entry in volume.entries("tt_time_query_all")}):
            actual = volume.read_at(f"seq:{seq}", 0, self._blocks)
            number = self._first_new_tag(state, actual)
            write = self._writes[number]
            state[volume.span(write.lba, len(write.data) // volume.block_size)] = write.data
            assert_same(actual, state, f"seq:{seq}, which added write {number},")
            assert number not in history.values(), f"seq:{seq} repeats a write"
            assert write.acknowledged_before <= set(history.values()), f"seq:{seq} is too early"
            history[seq] = number
        assert self._acknowledged() <= set(history.values()), "acknowledged writes are lost"
        assert list(history.items())[: len(self._history)] == list(self._history.items())
        self._history = history
        volume.model[:REGION_BYTES] = state
        volume.check()

    def _acknowledged(self) -> frozenset[int]:
        return frozenset(
            number
            for number, write in enumerate(self._writes)
            if write.command and write.command.status == 0
        )

    def _new_write(self) -> Write:
        random, block_size = self._volume.random, self._volume.block_size
        count = random.randint(1, random.choice([4096, 4096, 16384, 131072]) // block_size)
        tag = TAG.pack(len(self._writes))
        data = b"".join(tag + random.randbytes(block_size - TAG.size) for _ in range(count))
        return Write(random.randint(0, self._blocks - count), data, self._acknowledged())

    def _first_new_tag(self, before: bytearray, after: bytes) -> int:
        for lba in range(self._blocks):
            block = self._volume.span(lba, 1)
            if before[block] != after[block]:
                return int(TAG.unpack_from(after[block])[0])
        raise AssertionError("a listed change changed nothing")
