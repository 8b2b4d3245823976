# SPDX-License-Identifier: BSD-3-Clause
"""The load on one volume: writes, zeroes and checked reads, over a connection to each reactor."""

import socket
import struct
from collections import Counter, deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from random import Random

from soak.model import Change, Volume, compare
from spdk_timetravel.nvme_tcp import Command
from spdk_timetravel.target import LOOPBACK, Target

DEPTH = 16
PAGE = 4096
EDIT_BYTES = 24
_WRITE_ZEROES = 0x08


@dataclass
class Request:
    command: Command
    span: slice
    # None for a read.
    change: Change | None


class Guest:
    def __init__(self, target: Target, volume: Volume, random: Random, counts: Counter) -> None:
        self._volume, self._random, self._counts = volume, random, counts
        self._requests: deque[Request] = deque()
        export = target.export(volume.name)
        with ExitStack() as stack:
            first = stack.enter_context(export.connect())
            # Connections are dealt to the reactors in turn, and a host makes two.
            with socket.create_connection((LOOPBACK, export.port)):
                self._hosts = first, stack.enter_context(export.connect())
            self._connections = stack.pop_all()

    def read_all(self) -> bytes:
        host = self._random.choice(self._hosts)
        return host.read(0, host.blocks)

    def step(self) -> None:
        """Sends one request, once there is room for it and none in flight overlaps it."""
        span = self._choose_span()
        while len(self._requests) == DEPTH or any(
            other.span.start < span.stop and span.start < other.span.stop
            for other in self._requests
        ):
            self._complete(self._requests.popleft())
        self._requests.append(self._send(span))

    def drain(self) -> None:
        while self._requests:
            self._complete(self._requests.popleft())

    def close(self) -> None:
        """Takes whatever answers the target sent, even if it has died since."""
        while self._requests:
            with suppress(ConnectionError):
                self._complete(self._requests.popleft())
        self._connections.close()

    def _choose_span(self) -> slice:
        random, block_size = self._random, self._volume.block_size
        most = random.choice([PAGE, PAGE, 8 * PAGE, 32 * PAGE]) // block_size
        count = random.randint(1, most)
        # Skewed, so that cold pages outlive their neighbours and cleaning has to move them.
        lba = int(random.random() ** 4 * (len(self._volume.data) // block_size - count + 1))
        return slice(lba * block_size, (lba + count) * block_size)

    def _send(self, span: slice) -> Request:
        host, kind = self._random.choice(self._hosts), self._random.random()
        size = span.stop - span.start
        lba, count = span.start // host.block_size, size // host.block_size
        if kind < 0.2:
            return Request(host.start_read(lba, count), span, None)
        if kind < 0.22:
            change = self._volume.begin(span.start, bytes(size))
            dwords = struct.pack("<8xQI12x", lba, count - 1)
            return Request(host.start_passthru(_WRITE_ZEROES, dwords), span, change)
        # Fresh data cannot be packed, and fills the store.
        data = self._random.randbytes(size) if kind < 0.45 else self._edited(span)
        change = self._volume.begin(span.start, data)
        return Request(host.start_write(lba, data, fua=kind > 0.99), span, change)

    def _edited(self, span: slice) -> bytes:
        """What is there, with a few new bytes in each block, so that a torn write shows."""
        data, block_size = self._volume.data[span], self._volume.block_size
        edit = self._random.randbytes(EDIT_BYTES)
        for at in range(self._random.randrange(block_size - EDIT_BYTES), len(data), block_size):
            data[at : at + EDIT_BYTES] = edit
        return bytes(data)

    def _complete(self, request: Request) -> None:
        data, volume = request.command.wait(), self._volume
        if request.change is None:
            compare(data, volume.data[request.span], f"a read of {volume.name}", request.span.start)
            self._counts["reads checked"] += 1
        else:
            volume.acknowledge(request.change)
            self._counts["writes acknowledged"] += 1
            self._counts["bytes written"] += len(request.change.data)
