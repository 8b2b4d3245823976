# SPDX-License-Identifier: BSD-3-Clause
"""Reads and writes through an NBD socket, with the system's libnbd.

Its own Python bindings are not on PyPI, and fit only the system's Python. Its C interface is
stable, and works from any.
"""

import ctypes
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path

from .errors import Failure

# The most that the target takes in one request.
_MOST_BYTES = 32 << 20
# A read of this length is part of a large file, or of a whole disk.
_LONG_READ = 1 << 20

# Python's way to make bytes that C then fills in, which saves copying them.
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)


class NbdError(Failure):
    """The code is an errno, or 0."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Connection:
    """Any thread may use it, one at a time. An error closes it."""

    def __init__(self, socket: Path) -> None:
        self._library = _library()
        self._handle = self._library.nbd_create()
        if not self._handle:
            raise MemoryError
        self.close = weakref.finalize(self, self._library.nbd_close, self._handle)
        self._check(self._library.nbd_connect_unix(self._handle, os.fsencode(socket)))

    def read(self, offset: int, length: int) -> bytes:
        data: bytes = _new_bytes(None, length)
        self._transfer(self._library.nbd_pread, offset, data)
        return data

    def write(self, offset: int, data: bytes) -> None:
        self._transfer(self._library.nbd_pwrite, offset, data)

    def _transfer(self, function: Callable[..., int], offset: int, data: bytes) -> None:
        if not self.close.alive:
            raise NbdError("the NBD connection is closed")
        address = ctypes.cast(c_char_p(data), c_void_p).value or 0
        for done in range(0, len(data), _MOST_BYTES):
            count = min(_MOST_BYTES, len(data) - done)
            self._check(function(self._handle, address + done, count, offset + done, 0))

    def _check(self, result: int) -> None:
        if result == -1:
            message = self._library.nbd_get_error().decode(errors="replace")
            code = self._library.nbd_get_errno()
            # A request may still be under way, and must not outlive its buffer.
            self.close()
            raise NbdError(message, code)


class Reader:
    """After a long read it fetches what follows, so that the target works while the caller does.

    The export must not change. After an error it is of no more use.
    """

    def __init__(self, socket: Path, size: int) -> None:
        self._connection = Connection(socket)
        self._size = size
        self._thread = ThreadPoolExecutor(1)
        self._ahead: tuple[int, Future[bytes]] | None = None
        self._end_of_last: int | None = None

    def read(self, offset: int, length: int) -> bytes:
        data = b""
        if self._ahead:
            (start, future), self._ahead = self._ahead, None
            # Even if it is not wanted, the connection is busy until then.
            fetched = future.result()
            data = fetched[:length] if start == offset else b""
        if len(data) < length:
            data += self._connection.read(offset + len(data), length - len(data))
        end = offset + length
        if length >= _LONG_READ and offset == self._end_of_last and end < self._size:
            more = min(length, self._size - end)
            self._ahead = end, self._thread.submit(self._connection.read, end, more)
        self._end_of_last = end
        return data

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libnbd.so.0")
    except OSError:
        raise NbdError("libnbd is not installed. Its Debian package is libnbd0") from None
    for function, result, arguments in (
        (library.nbd_create, c_void_p, ()),
        (library.nbd_close, None, (c_void_p,)),
        (library.nbd_get_error, c_char_p, ()),
        (library.nbd_get_errno, c_int, ()),
        (library.nbd_connect_unix, c_int, (c_void_p, c_char_p)),
        (library.nbd_pread, c_int, (c_void_p, c_void_p, c_size_t, c_uint64, c_uint32)),
        (library.nbd_pwrite, c_int, (c_void_p, c_void_p, c_size_t, c_uint64, c_uint32)),
    ):
        function.restype, function.argtypes = result, arguments
    return library
