# SPDX-License-Identifier: BSD-3-Clause
"""Stands in for QEMU and a guest's virtio-blk driver, and can send what no sound driver would.

The guest's memory is a file that the target maps too. A guest address is an offset in it.
"""

import mmap
import os
import select
import socket
import struct
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

SECTOR = 512
MEMORY_SIZE = 16 * MIB
READ, WRITE, FLUSH, GET_ID, DISCARD, WRITE_ZEROES = 0, 1, 4, 8, 11, 13
OK, IO_ERROR, UNSUPPORTED, UNANSWERED = 0, 1, 2, 0xFF
NEXT, WRITABLE, INDIRECT = 1, 2, 4
DESCRIPTOR = struct.Struct("<QIHH")
# Of a discard or of zeroes: the first sector, how many, and flags.
RANGE = struct.Struct("<QII")

# An address and a length.
Buffer = tuple[int, int]

_TIMEOUT_SEC = 60
_QUEUES = 3
# Each queue's three rings have a slot each, at the start of the memory.
_RING_SLOT = 0x4000
_FIRST_FREE = MIB
# Where QEMU would have the memory in its own address space.
_MAPPED_AT = 1 << 40
_FEATURES = 1 << 32 | 1 << 30 | 1 << 28  # virtio 1, protocol features, indirect descriptors
_PROTOCOL_FEATURES = 1 << 12 | 1 << 9 | 1  # a record of requests in flight, config, several queues


class _Message(IntEnum):
    GET_FEATURES = 1
    SET_FEATURES = 2
    SET_OWNER = 3
    SET_MEM_TABLE = 5
    SET_VRING_NUM = 8
    SET_VRING_ADDR = 9
    SET_VRING_BASE = 10
    GET_VRING_BASE = 11
    SET_VRING_KICK = 12
    SET_VRING_CALL = 13
    SET_PROTOCOL_FEATURES = 16
    SET_VRING_ENABLE = 18
    GET_INFLIGHT_FD = 31
    SET_INFLIGHT_FD = 32


class Controller:
    """A vhost-user-blk socket for a bdev. It keeps its path when another target serves it."""

    def __init__(self, lab: Lab, target: Target, bdev: str, readonly: bool = False) -> None:
        # Not in the lab's folder, because a socket's path is limited to 107 bytes.
        folder = lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vhost."))
        self.socket = Path(folder, bdev)
        self._bdev = bdev
        self._readonly = readonly
        self.serve(target)

    def serve(self, target: Target) -> None:
        self._target = target
        target.call(
            "vhost_create_blk_controller",
            ctrlr=str(self.socket),
            dev_name=self._bdev,
            readonly=self._readonly,
        )

    def sessions(self) -> list[dict[str, int]]:
        [controller] = self._target.call("vhost_get_controllers", name=str(self.socket))
        return list(controller["sessions"])

    def in_flight(self) -> int:
        return sum(session["inflight_task_cnt"] for session in self.sessions())


@dataclass(frozen=True)
class Request:
    head: int
    # Addresses: of its table of descriptors, and of its status byte.
    table: int
    status: int


class Driver:
    """Sends its requests on one queue. QEMU would have been told that it has `size` entries."""

    def __init__(self, lab: Lab, controller: Controller, size: int = 128, queue: int = 0) -> None:
        self._path = controller.socket
        self._size = size
        self._queue = queue
        self._memory_fd = os.memfd_create("guest")
        os.ftruncate(self._memory_fd, MEMORY_SIZE)
        self.memory = mmap.mmap(self._memory_fd, MEMORY_SIZE)
        self._kicks = [os.eventfd(0, os.EFD_NONBLOCK) for _ in range(_QUEUES)]
        self._calls = [os.eventfd(0, os.EFD_NONBLOCK) for _ in range(_QUEUES)]
        self._record: tuple[bytes, int] | None = None
        self._descriptors, self._available, self._used = self._rings(queue)
        self._free = _FIRST_FREE
        self._offered = self._seen = 0
        self._pending: set[int] = set()
        self._connection = socket.socket(socket.AF_UNIX)
        lab.cleanup.callback(self._close)

    def connect(self) -> None:
        """As QEMU does when it starts, and again after it has lost the target."""
        self.disconnect()
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.settimeout(_TIMEOUT_SEC)
        self._connection.connect(str(self._path))
        self._send(_Message.SET_PROTOCOL_FEATURES, struct.pack("<Q", _PROTOCOL_FEATURES))
        self._send(_Message.SET_OWNER)
        for queue, call in enumerate(self._calls):
            self._send(_Message.SET_VRING_CALL, struct.pack("<Q", queue), call)
        self._send(_Message.SET_FEATURES, struct.pack("<Q", _FEATURES))
        if self._record is None:
            self._send(_Message.GET_INFLIGHT_FD, struct.pack("<QQHH4x", 0, 0, _QUEUES, self._size))
            layout, [record] = self._receive()
            self._record = layout, record
        self._send(_Message.SET_INFLIGHT_FD, *self._record)
        region = struct.pack("<IIQQQQ", 1, 0, 0, MEMORY_SIZE, _MAPPED_AT, 0)
        self._send(_Message.SET_MEM_TABLE, region, self._memory_fd)
        self._synchronize()

    def start(self, queue: int | None = None, size: int | None = None, used: int = 0) -> None:
        """The guest chooses which queues start, their size, and where the `used` ring is."""
        queue = self._queue if queue is None else queue
        descriptors, available, own_used = self._rings(queue)
        rings = [_MAPPED_AT + ring for ring in (descriptors, used or own_used, available)]
        self._send(_Message.SET_VRING_NUM, struct.pack("<II", queue, size or self._size))
        self._send(_Message.SET_VRING_BASE, struct.pack("<II", queue, self._index(own_used)))
        self._send(_Message.SET_VRING_ADDR, struct.pack("<IIQQQQ", queue, 0, *rings, 0))
        os.eventfd_write(self._kicks[queue], 1)
        self._send(_Message.SET_VRING_KICK, struct.pack("<Q", queue), self._kicks[queue])
        self._send(_Message.SET_VRING_ENABLE, struct.pack("<II", queue, 1))
        self._synchronize()

    def stop(self) -> None:
        """As QEMU does when the guest is paused."""
        self._send(_Message.GET_VRING_BASE, struct.pack("<II", self._queue, 0))
        self._receive()
        self._send(
            _Message.SET_VRING_CALL, struct.pack("<Q", self._queue), self._calls[self._queue]
        )

    def disconnect(self) -> None:
        self._connection.close()

    def begin_at(self, index: int) -> None:
        """Before the start: as if the queue had carried so many requests already."""
        self._offered = self._seen = index
        for ring in self._available, self._used:
            struct.pack_into("<H", self.memory, ring + 2, index)

    def place(self, data: bytes, alignment: int = 4096) -> Buffer:
        """Memory is used in a circle, so the bytes last until some MiB more have been placed."""
        address = -(-self._free // alignment) * alignment
        if address + len(data) > MEMORY_SIZE:
            address = _FIRST_FREE
        self._free = address + len(data)
        self.memory[address : self._free] = data
        return address, len(data)

    def bytes_in(self, *buffers: Buffer) -> bytes:
        return b"".join(self.memory[address : address + length] for address, length in buffers)

    def prepare(self, kind: int, sector: int, buffers: Sequence[Buffer] = ()) -> Request:
        """Leaves the request in a table of descriptors, where a test may spoil it."""
        header = self.place(struct.pack("<IIQ", kind, 0, sector), 16)
        status = self.place(bytes([UNANSWERED]), 1)
        flags = NEXT | (WRITABLE if kind in (READ, GET_ID) else 0)
        chain = [(*header, NEXT), *((*buffer, flags) for buffer in buffers), (*status, WRITABLE)]
        table = self.place(b"".join(DESCRIPTOR.pack(*d, i + 1) for i, d in enumerate(chain)), 16)
        head = next(head for head in range(self._size) if head not in self._pending)
        self._pending.add(head)
        request = Request(head, table[0], status[0])
        self.set_table(request, table)
        return request

    def set_table(self, request: Request, table: Buffer) -> None:
        at = self._descriptors + request.head * DESCRIPTOR.size
        DESCRIPTOR.pack_into(self.memory, at, *table, INDIRECT, 0)

    def offer(self, *requests: Request) -> None:
        for request in requests:
            self._pending.add(request.head)
            at = self._available + 4 + 2 * (self._offered % self._size)
            struct.pack_into("<H", self.memory, at, request.head)
            self._offered = (self._offered + 1) % 0x10000
        # In one store, which struct does not promise.
        with memoryview(self.memory) as memory, memory.cast("H") as words:
            words[self._available // 2 + 1] = self._offered
        os.eventfd_write(self._kicks[self._queue], 1)

    def wait(self, *requests: Request) -> list[int]:
        """Returns their statuses. Like a guest, it looks for answers only after an interrupt."""
        call = self._calls[self._queue]
        while any(request.head in self._pending for request in requests):
            assert select.select([call], [], [], _TIMEOUT_SEC)[0], "no interrupt came"
            os.eventfd_read(call)
            while self._seen != self._index(self._used):
                at = self._used + 4 + 8 * (self._seen % self._size)
                self._pending.remove(struct.unpack_from("<I", self.memory, at)[0])
                self._seen = (self._seen + 1) % 0x10000
        return [self.memory[request.status] for request in requests]

    def lose_interrupt(self) -> None:
        call = self._calls[self._queue]
        assert select.select([call], [], [], _TIMEOUT_SEC)[0], "no interrupt came"
        os.eventfd_read(call)

    def run(self, request: Request) -> int:
        self.offer(request)
        return self.wait(request)[0]

    def send(self, kind: int, sector: int = 0, buffers: Sequence[Buffer] = ()) -> int:
        return self.run(self.prepare(kind, sector, buffers))

    def read(self, sector: int, length: int) -> bytes:
        buffer = self.place(b"?" * length)
        assert self.send(READ, sector, [buffer]) == OK
        return self.bytes_in(buffer)

    def write(self, sector: int, data: bytes) -> int:
        return self.send(WRITE, sector, [self.place(data)])

    def clear(self, kind: int, sector: int, sectors: int) -> int:
        return self.send(kind, 0, [self.place(RANGE.pack(sector, sectors, 0))])

    def _rings(self, queue: int) -> list[int]:
        return [(3 * queue + ring) * _RING_SLOT for ring in range(3)]

    def _index(self, ring: int) -> int:
        with memoryview(self.memory) as memory, memory.cast("H") as words:
            return words[ring // 2 + 1]

    def _send(self, message: _Message, payload: bytes = b"", *fds: int) -> None:
        header = struct.pack("<III", message, 1, len(payload))
        socket.send_fds(self._connection, [header + payload], fds)

    def _receive(self) -> tuple[bytes, list[int]]:
        reply, fds, _, _ = socket.recv_fds(self._connection, 4096, 1)
        if not reply:
            raise ConnectionResetError("the target closed the connection")
        return reply[12:], fds

    def _synchronize(self) -> None:
        """Most messages have no reply, but they are handled in order."""
        self._send(_Message.GET_FEATURES)
        self._receive()

    def _close(self) -> None:
        self.disconnect()
        self.memory.close()
        for fd in self._memory_fd, *self._kicks, *self._calls, *(self._record or ())[1:]:
            os.close(fd)


def started_driver(lab: Lab, controller: Controller) -> Driver:
    driver = Driver(lab, controller)
    driver.connect()
    driver.start()
    return driver
