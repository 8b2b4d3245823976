# SPDX-License-Identifier: BSD-3-Clause
"""Calls libguestfs's C library. Its Python binding is not on PyPI, and fits one Python only."""

import ctypes
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ... import interrupts
from ..problems import Unreadable
from .disk_server import DiskServer

# Without KVM, deriving a key can take minutes in which the disk is not touched.
_MOST_SILENT_SECONDS = 600
_MOST_SECONDS_TO_START = 180
_LONGEST_READ = 2 << 20
_NO_CLOSE_ON_EXIT = 2


class Unavailable(Unreadable):
    """libguestfs is missing, is not wanted, or does not start."""


class Stat(NamedTuple):
    dev: int
    ino: int
    mode: int
    nlink: int
    uid: int
    gid: int
    rdev: int
    size: int
    blksize: int
    blocks: int
    atime: int
    atime_ns: int
    mtime: int
    mtime_ns: int
    ctime: int
    ctime_ns: int


# With its spare fields.
_StatStruct = c_int64 * 22


class _Xattr(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("length", c_uint32), ("value", c_void_p))


class _List(ctypes.Structure):
    _fields_ = (("length", c_uint32), ("items", c_void_p))


@cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libguestfs.so.0")
    except OSError:
        raise Unavailable(
            "it needs libguestfs, which is not installed. Install the packages libguestfs0 and "
            "libguestfs-xfs (libguestfs on RHEL), or mount a clone"
        ) from None


class Guestfs:
    """A running VM. A call that fails raises Unreadable, and `is_alive` tells if the VM is left."""

    def __init__(self) -> None:
        self._library = library()
        self._cleanup = ExitStack()
        self.is_alive = True
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._kill()
        self._cleanup.close()

    def shell(self, script: bytes) -> str:
        """Runs it in the VM's own root, never a guest's. No other call maps devices or holes."""
        return self._text(self._call("debug", c_void_p, b"sh", _strings([script])))

    def names(self, directory: bytes) -> list[bytes]:
        with _memory_file() as path:
            self._call("ls0", c_int, directory, bytes(path))
            return path.read_bytes().split(b"\0")[:-1]

    def stats(self, directory: bytes, names: Sequence[bytes]) -> list[Stat]:
        """The inode number is -1 for one that cannot be had."""
        found = self._call("lstatnslist", POINTER(_List), directory, _strings(names))
        items = ctypes.cast(found.contents.items, POINTER(_StatStruct))
        stats = [Stat(*each[: len(Stat._fields)]) for each in items[: found.contents.length]]
        self._library.guestfs_free_statns_list(found)
        return stats

    def read(self, path: bytes, offset: int, length: int) -> bytes:
        """It is shorter at the end of the file."""
        data = bytearray()
        while len(data) < length:
            count, size = min(length - len(data), _LONGEST_READ), c_size_t()
            at = c_int64(offset + len(data))
            buffer = self._call("pread", c_void_p, path, count, at, byref(size))
            data += ctypes.string_at(buffer, size.value)
            self._library.free(c_void_p(buffer))
            if size.value == 0:
                break
        return bytes(data)

    def link_target(self, path: bytes) -> str:
        return self._text(self._call("readlink", c_void_p, path))

    def xattrs(self, path: bytes) -> dict[str, bytes]:
        found = self._call("lgetxattrs", POINTER(_List), path)
        items = ctypes.cast(found.contents.items, POINTER(_Xattr))
        xattrs = {
            decoded(each.name): ctypes.string_at(each.value, each.length)
            for each in items[: found.contents.length]
        }
        self._library.guestfs_free_xattr_list(found)
        return xattrs

    def write(self, path: bytes, data: bytes) -> None:
        self._call("write", c_int, path, data, c_size_t(len(data)))

    def write_secret(self, path: bytes, data: bytes) -> None:
        """It is slower, but LIBGUESTFS_TRACE does not print it."""
        with _memory_file() as source:
            source.write_bytes(data)
            self._call("upload", c_int, bytes(source), path)

    def _start(self) -> None:
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="timekits.")))
        self._pid_file = folder / "pid"
        self._library.guestfs_create_flags.restype = c_void_p
        self._handle = c_void_p(self._library.guestfs_create_flags(_NO_CLOSE_ON_EXIT))
        if not self._handle:
            raise Unavailable("libguestfs refuses its settings. See the LIBGUESTFS_ variables")
        self._cleanup.callback(self._library.guestfs_close, self._handle)
        self._wake = os.eventfd(0)
        self._cleanup.callback(os.close, self._wake)
        self._caller = self._cleanup.enter_context(ThreadPoolExecutor(1))
        self.server = DiskServer(folder / "disk")
        self._cleanup.callback(self.server.close)
        # Or it would print each error. Each thread has its own handler.
        self._library.guestfs_set_error_handler(self._handle, None, None)
        self._caller.submit(self._library.guestfs_set_error_handler, self._handle, None, None)
        self._patience = _MOST_SECONDS_TO_START
        try:
            # libvirt would run QEMU as another user, who cannot reach the socket.
            self._call("set_backend", c_int, b"direct")
            self._call("set_autosync", c_int, 0)
            self._call("set_pgroup", c_int, 1)
            self._call("config", c_int, b"-pidfile", bytes(self._pid_file))
            servers = _strings([b"unix:" + bytes(folder / "disk")])
            # By their numbers in guestfs.h: format, protocol and server.
            self._call("add_drive_opts", c_int, b"", 1, b"raw", 5, b"nbd", 6, servers, -1)
            self._call("launch", c_int)
        except Unreadable as error:
            raise Unavailable(
                f"it needs libguestfs, which does not start ({str(error).partition('. ')[0]}). "
                "Run libguestfs-test-tool to see why. It needs a kernel in /boot that you can "
                "read, and LIBGUESTFS_BACKEND_SETTINGS=force_tcg if KVM does not work"
            ) from None
        self._patience = _MOST_SILENT_SECONDS

    def _call(self, name: str, result_type: Any, *arguments: object) -> Any:
        """Another thread makes the call, while this one serves the disk and sees to signals."""
        function = getattr(self._library, f"guestfs_{name}")
        function.restype = result_type
        self.server.error = None
        call = self._caller.submit(self._call_and_wait, function, arguments)
        call.add_done_callback(lambda _: os.eventfd_write(self._wake, 1))
        try:
            last_heard = time.monotonic()
            while not call.done():
                interrupts.check()
                if self.server.serve(self._wake, 0.2):
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self._patience:
                    raise Unreadable(f"its VM was silent for {self._patience} s")
        except BaseException:
            self._kill()
            raise
        os.eventfd_read(self._wake)
        try:
            return call.result()
        except Unreadable:
            if self.server.error:
                raise self.server.error from None
            raise

    def _call_and_wait(self, function: Any, arguments: Sequence[object]) -> Any:
        result = function(self._handle, *arguments)
        if result != -1 if function.restype is c_int else result:
            return result
        # The library keeps an error for each thread.
        self._library.guestfs_last_error.restype = c_char_p
        message = " ".join(decoded(self._library.guestfs_last_error(self._handle) or b"").split())
        if self._library.guestfs_is_ready(self._handle) != 1:
            self.is_alive = False
            if function.__name__ != "guestfs_launch":
                message = f"libguestfs's VM stopped ({message.partition('. ')[0]})"
        elif code := self._library.guestfs_last_errno(self._handle):
            message = f"it cannot be read ({os.strerror(code)})"
        raise Unreadable(message.removeprefix("debug: "))

    def _kill(self) -> None:
        """It has nothing to save, and may be past asking."""
        if self.is_alive:
            self.is_alive = False
            with suppress(OSError, ValueError, AttributeError):
                os.kill(int(self._pid_file.read_text()), signal.SIGKILL)

    def _text(self, pointer: int) -> str:
        text = decoded(ctypes.string_at(pointer))
        self._library.free(c_void_p(pointer))
        return text


def decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _strings(strings: Sequence[bytes]) -> Any:
    return (c_char_p * (len(strings) + 1))(*strings, None)


@contextmanager
def _memory_file() -> Iterator[Path]:
    """So that neither keys nor decrypted names reach the host's disk."""
    descriptor = os.memfd_create("timekits")
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
