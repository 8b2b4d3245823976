# SPDX-License-Identifier: BSD-3-Clause
"""A guest's reads and writes, many in flight, which may fail but must all end."""

from dataclasses import dataclass

from harness.checks import assert_same
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import Command, NvmeError

SLOT_BYTES = 128 * 1024


@dataclass
class Request:
    slot: int
    lba: int
    count: int
    command: Command


class Traffic:
    """Each slot of the range has one request at a time, so every read has one right answer."""

    def __init__(self, volume: Volume, blocks: range, depth: int = 16) -> None:
        self.failures = 0
        self._volume = volume
        self._depth = depth
        self._slot_blocks = SLOT_BYTES // volume.block_size
        self._free = list(blocks[:: self._slot_blocks])
        self._in_flight: list[Request] = []
        self._in_doubt: list[Request] = []

    def send(self, requests: int, write_share: float = 0.6) -> None:
        """Returns with the last ones in flight; early, if failed writes have used up the slots."""
        random, host = self._volume.random, self._volume.host
        for _ in range(requests):
            if len(self._in_flight) == self._depth:
                self._finish_oldest()
            if not self._free:
                return
            slot = self._free.pop(random.randrange(len(self._free)))
            count = random.randint(1, random.choice([2, self._slot_blocks]))
            lba = slot + random.randint(0, self._slot_blocks - count)
            if random.random() < write_share:
                data = random.randbytes(count * self._volume.block_size)
                command = host.start_write(lba, data, fua=random.random() < 0.01)
            else:
                command = host.start_read(lba, count)
            self._in_flight.append(Request(slot, lba, count, command))

    def drain(self) -> None:
        """With the target gone, it collects the answers that were sent before."""
        while self._in_flight:
            self._finish_oldest()

    def settle(self) -> None:
        """Once the store is loaded again: a failed write was made whole, or not at all."""
        volume = self._volume
        for request in self._in_doubt:
            if volume.host.read(request.lba, request.count) == request.command.payload:
                volume.model[volume.span(request.lba, request.count)] = request.command.payload
            self._free.append(request.slot)
        self._in_doubt.clear()
        self.failures = 0

    def _finish_oldest(self) -> None:
        request = self._in_flight.pop(0)
        model, span = self._volume.model, self._volume.span(request.lba, request.count)
        try:
            data = request.command.wait()
        except (NvmeError, ConnectionError) as error:
            assert isinstance(error, NvmeError) or not self._volume.target.running
            self.failures += 1
            if request.command.payload:
                self._in_doubt.append(request)
                return
        else:
            if request.command.payload:
                model[span] = request.command.payload
            else:
                assert_same(data, model[span], request.command.what)
        self._free.append(request.slot)
