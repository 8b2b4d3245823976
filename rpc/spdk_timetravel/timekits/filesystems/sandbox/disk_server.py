# SPDX-License-Identifier: BSD-3-Clause
"""The VM's disk: an NBD export that shows any point, and keeps what is written in memory.

The target's own server cannot stand in. A kernel has to write to replay a journal, and the VM
cannot be given another export without being started again.
"""

import errno
import select
import socket
import struct
from pathlib import Path

from ...errors import Refusal
from ..disk import Disk
from ..problems import Unreadable

# Larger than any volume. What lies beyond the point's end reads as zeroes.
DISK_SIZE = 1 << 56
_SECTOR = 512
_MOST_WRITTEN_SECTORS = (512 << 20) // _SECTOR
_LONGEST_REQUEST = 32 << 20

# From the NBD protocol's specification.
_OLDSTYLE_GREETING = struct.pack(">8sQQI124x", b"NBDMAGIC", 0x00420281861253, DISK_SIZE, 1)
_REQUEST = struct.Struct(">4x2xH8sQI")
_REPLY = struct.Struct(">II8s")
_REPLY_MAGIC = 0x67446698
_READ, _WRITE = 0, 1


class DiskServer:
    """It has no thread, and answers only inside serve(), since a Disk is not for two threads."""

    def __init__(self, path: Path) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        self._clients: list[socket.socket] = []
        self._written: dict[int, bytes] = {}
        self.disk: Disk | None = None
        # Why the last read that failed did. The kernel can only say "I/O error".
        self.error: Unreadable | None = None

    def show(self, disk: Disk | None) -> None:
        self.disk = disk
        self.error = None
        self._written.clear()

    def serve(self, wake: int, timeout: float) -> bool:
        """Waits for a request, or for `wake` to be readable. Returns whether there was one."""
        watched: list[socket.socket | int] = [self._listener, *self._clients, wake]
        ready, _, _ = select.select(watched, [], [], timeout)
        if self._listener in ready:
            self._clients.append(self._listener.accept()[0])
            self._clients[-1].sendall(_OLDSTYLE_GREETING)
        asking = [client for client in self._clients if client in ready]
        for client in asking:
            try:
                self._answer(client)
            except (ConnectionError, EOFError):
                self._clients.remove(client)
                client.close()
        return bool(asking)

    def close(self) -> None:
        for each in (self._listener, *self._clients):
            each.close()

    def _answer(self, client: socket.socket) -> None:
        kind, cookie, offset, length = _REQUEST.unpack(_receive(client, _REQUEST.size))
        if kind not in (_READ, _WRITE) or length > _LONGEST_REQUEST:
            raise EOFError
        code, data = 0, b""
        if kind == _WRITE:
            code = self._write(offset, _receive(client, length))
        else:
            try:
                data = self._read(offset, length)
            except (Unreadable, Refusal) as error:
                self.error = error if isinstance(error, Unreadable) else Unreadable(str(error))
                code = errno.EIO
        client.sendall(_REPLY.pack(_REPLY_MAGIC, code, cookie) + data)

    def _read(self, offset: int, length: int) -> bytes:
        stored = min(length, self.disk.size - offset) if self.disk else 0
        data = self.disk.read(offset, stored) if self.disk and stored > 0 else b""
        data = data.ljust(length, b"\0")
        written = self._written.keys() & range(offset, offset + length, _SECTOR)
        if not written:
            return data
        patched = bytearray(data)
        for at in written:
            patched[at - offset : at - offset + _SECTOR] = self._written[at]
        return bytes(patched)

    def _write(self, offset: int, data: bytes) -> int:
        if len(self._written) > _MOST_WRITTEN_SECTORS:
            self.error = Unreadable("its journal is too large to replay in memory")
            return errno.EIO
        for start in range(0, len(data), _SECTOR):
            self._written[offset + start] = data[start : start + _SECTOR]
        return 0


def _receive(client: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (more := client.recv(length - len(data))):
            raise EOFError
        data += more
    return data
