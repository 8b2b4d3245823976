# SPDX-License-Identifier: BSD-3-Clause
"""The one place that calls e2fsprogs' library: gives it a region, and makes its errors ours.

The structures and constants are those of ext2fs.h and ext2_io.h, which the soname keeps fixed.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_int,
    c_int64,
    c_long,
    c_size_t,
    c_uint,
    c_uint32,
    c_uint64,
    c_ulong,
    c_void_p,
    create_string_buffer,
    memmove,
    string_at,
)
from functools import cache
from typing import Any

from ..errors import Failure
from .problems import Damaged, Declined, Missing, Unreadable
from .region import Region

_OPEN_64_BITS, _IGNORE_CHECKSUMS = 0x20000, 0x200000
_CHANNEL_MAGIC, _MANAGER_MAGIC = 2133571333, 2133571335
_UNKNOWN_FEATURE, _SHORT_READ, _NO_NEXT_EXTENT = 2133571395, 2133571364, 2133571452
_DIRECTORY_CHECKSUM, _NO_INODE_TABLE = 2133571478, 2133571387
_EXTENT_ROOT, _EXTENT_NEXT = 0x1, 0x9
_EXTENT_LEAF, _EXTENT_UNWRITTEN, _EXTENT_SEEN_BEFORE = 0x1, 0x2, 0x4
_BLOCKS_READ_ONLY = 0x8
# What a callback returns to stop its iterator.
_STOP_NAMES, _STOP_BLOCKS, _STOP_XATTRS = 2, 2, 1
_INVALID_MAP = "the list of its blocks cannot be read"

# A first block in the file, a number of blocks, and a first block in the file system.
BlockRun = tuple[int, int, int]


class WrongChecksum(Damaged):
    pass


class _Channel(Structure):
    _fields_ = (
        ("magic", c_long),
        ("manager", c_void_p),
        ("name", c_char_p),
        ("block_size", c_int),
        ("error_handlers", c_void_p * 2),
        ("references", c_int),
        ("unused", c_long * 32),
    )


_Open = CFUNCTYPE(c_long, c_char_p, c_int, POINTER(c_void_p))
_Close = CFUNCTYPE(c_long, c_void_p)
_SetBlockSize = CFUNCTYPE(c_long, c_void_p, c_int)
_Read = CFUNCTYPE(c_long, c_void_p, c_ulong, c_int, c_void_p)
_OnName = CFUNCTYPE(c_int, c_uint32, c_int, c_void_p, c_int, c_int, c_void_p, c_void_p)
_OnBlock = CFUNCTYPE(c_int, c_void_p, POINTER(c_uint64), c_int64, c_uint64, c_int, c_void_p)
_OnXattr = CFUNCTYPE(c_int, c_char_p, c_void_p, c_size_t, c_void_p)


class _Manager(Structure):
    """It has no way to write."""

    _fields_ = (
        ("magic", c_long),
        ("name", c_char_p),
        ("open", _Open),
        ("close", _Close),
        ("set_blksize", _SetBlockSize),
        ("read_blk", _Read),
        ("unused", c_void_p * 32),
    )


class _Handle(Structure):
    _fields_ = (("magic", c_long), ("io", c_void_p), ("flags", c_int))


class _Extent(Structure):
    _fields_ = (("block", c_uint64), ("first", c_uint64), ("count", c_uint32), ("flags", c_uint32))


@cache
def _library() -> Any:
    try:
        library = CDLL("libext2fs.so.2")
    except OSError:
        raise Failure(
            "reading ext4 needs e2fsprogs' library. Install Debian's libext2fs2"
        ) from None
    for name in (
        *("open2", "read_inode_full", "dir_iterate2", "block_iterate3"),
        *("extent_open2", "extent_get", "inline_data_size", "inline_data_get"),
        *("xattrs_open", "xattrs_read", "xattrs_iterate"),
    ):
        getattr(library, f"ext2fs_{name}").restype = c_long
    library.ext2fs_inode_table_loc.restype = c_uint64
    library.error_message.restype = c_char_p
    library.initialize_ext2_error_table()
    return library


class _Device:
    """What the library reads. An exception cannot pass through C, so it waits in `errors`."""

    def __init__(self, region: Region) -> None:
        # The callbacks do not use self, or the cycle would keep the disk's cache after its use.
        errors: list[BaseException] = []
        channel = _Channel(_CHANNEL_MAGIC, name=b"", block_size=1024, references=1)

        def open_channel(_name: bytes, _flags: int, result: Any) -> int:
            result[0] = addressof(channel)
            return 0

        def set_block_size(_channel: int, size: int) -> int:
            channel.block_size = size
            return 0

        def read_or_blank(address: int, length: int) -> bytes:
            """Only descriptors are read many at once. A page that has expired spoils no other."""
            unit = channel.block_size
            try:
                return region.read(address, length)
            except Missing:
                if length <= unit:
                    raise
            blocks = bytearray(length)
            for at in range(0, length, unit):
                with suppress(Missing):
                    blocks[at : at + unit] = region.read(address + at, unit)
            return bytes(blocks)

        def read(_channel: int, block: int, count: int, buffer: int) -> int:
            try:
                length = -count if count < 0 else count * channel.block_size
                memmove(buffer, read_or_blank(block * channel.block_size, length), length)
            except BaseException as error:
                errors.append(error)
                return _SHORT_READ
            return 0

        self.errors = errors
        self.manager = _Manager(
            _MANAGER_MAGIC,
            b"timekits",
            _Open(open_channel),
            _Close(lambda _channel: 0),
            _SetBlockSize(set_block_size),
            _Read(read),
        )
        channel.manager = addressof(self.manager)


def _free(handle: c_void_p, _device: _Device) -> None:
    """The device must last until this has closed it."""
    _library().ext2fs_free(handle)


class Ext2fs:
    """An open file system. The checksums of all that it reads are verified."""

    def __init__(self, region: Region, inode_size: int) -> None:
        self._call = _library()
        self._device = _Device(region)
        self._fs = c_void_p()
        self._inode = create_string_buffer(inode_size)
        manager = byref(self._device.manager)
        code = self._call.ext2fs_open2(b"", None, _OPEN_64_BITS, 0, 0, manager, byref(self._fs))
        if code == _UNKNOWN_FEATURE:
            raise Declined("it has a feature that this version of e2fsprogs does not know")
        self._check(code)
        weakref.finalize(self, _free, self._fs, self._device)

    def inode_table(self, group: int) -> int:
        """Its first block. The group must exist."""
        block: int = self._call.ext2fs_inode_table_loc(self._fs, c_uint(group))
        return block

    def inode(self, number: int) -> bytes:
        buffer = self._inode
        self._check(self._call.ext2fs_read_inode_full(self._fs, number, buffer, len(buffer)))
        return buffer.raw

    def names(self, directory: int, *, verify: bool = True) -> list[tuple[int, bytes]]:
        """Each with its inode, including "." and ".."."""
        found = []

        def note(_dir: int, _kind: int, entry: int, *_: object) -> None:
            head = string_at(entry, 8)
            found.append((int.from_bytes(head[:4], "little"), string_at(entry + 8, head[6])))

        assert self._fs.value
        handle = _Handle.from_address(self._fs.value)
        handle.flags |= 0 if verify else _IGNORE_CHECKSUMS
        try:
            callback = _OnName(self._guarded(note, _STOP_NAMES))
            self._check(
                self._call.ext2fs_dir_iterate2(self._fs, directory, 0, None, callback, None)
            )
        finally:
            handle.flags &= ~_IGNORE_CHECKSUMS
        return found

    def extents(self, number: int, *, with_unwritten: bool) -> tuple[list[BlockRun], set[int]]:
        """A file's runs, and the blocks of the tree that lists them."""
        runs: list[BlockRun] = []
        tree: set[int] = set()
        handle, extent = c_void_p(), _Extent()
        self._check(self._call.ext2fs_extent_open2(self._fs, number, None, byref(handle)))
        try:
            step, done = _EXTENT_ROOT, 0
            while not (code := self._call.ext2fs_extent_get(handle, step, byref(extent))):
                step = _EXTENT_NEXT
                if extent.flags & _EXTENT_LEAF:
                    if extent.first < done or extent.count == 0:
                        raise Damaged(_INVALID_MAP)
                    done = extent.first + extent.count
                    if with_unwritten or not extent.flags & _EXTENT_UNWRITTEN:
                        runs.append((extent.first, extent.count, extent.block))
                elif not extent.flags & _EXTENT_SEEN_BEFORE:
                    _add_once(tree, extent.block)
            self._check(0 if code == _NO_NEXT_EXTENT else code)
        finally:
            self._call.ext2fs_extent_free(handle)
        return runs, tree

    def indirect_blocks(self, number: int) -> tuple[list[BlockRun], set[int]]:
        """As extents(), for a file in the manner of ext2 and ext3."""
        runs: list[list[int]] = []
        tree: set[int] = set()
        follower = None

        def note(_fs: int, pointer: Any, index: int, *_: object) -> None:
            nonlocal follower
            block = pointer[0]
            if index < 0:
                _add_once(tree, block)
                return
            if (index, block) == follower:
                runs[-1][1] += 1
            else:
                runs.append([index, 1, block])
            follower = index + 1, block + 1

        callback = _OnBlock(self._guarded(note, _STOP_BLOCKS))
        iterate = self._call.ext2fs_block_iterate3
        self._check(iterate(self._fs, number, _BLOCKS_READ_ONLY, None, callback, None))
        return [(first, count, block) for first, count, block in runs], tree

    def inline_data(self, number: int) -> bytes:
        size = c_size_t()
        self._check(self._call.ext2fs_inline_data_size(self._fs, number, byref(size)))
        buffer = create_string_buffer(size.value)
        self._check(self._call.ext2fs_inline_data_get(self._fs, number, None, buffer, byref(size)))
        return buffer.raw

    def xattrs(self, number: int) -> dict[bytes, bytes]:
        """As they are stored."""
        found = {}

        def note(name: bytes, value: int, length: int, *_: object) -> None:
            found[name] = string_at(value, length) if length else b""

        with self._xattr_handle(number) as handle:
            self._check(self._call.ext2fs_xattrs_read(handle))
            callback = _OnXattr(self._guarded(note, _STOP_XATTRS))
            self._check(self._call.ext2fs_xattrs_iterate(handle, callback, None))
        return found

    @contextmanager
    def _xattr_handle(self, number: int) -> Iterator[c_void_p]:
        handle = c_void_p()
        self._check(self._call.ext2fs_xattrs_open(self._fs, number, byref(handle)))
        try:
            yield handle
        finally:
            self._call.ext2fs_xattrs_close(byref(handle))

    def _guarded(self, callback: Callable[..., None], stop: int) -> Callable[..., int]:
        errors = self._device.errors

        def call(*args: object) -> int:
            try:
                callback(*args)
            except BaseException as error:
                errors.append(error)
                return stop
            return 0

        return call

    def _check(self, code: int) -> None:
        if code and self._fs:
            # It leaves an inode with a wrong checksum in its cache, under another's number.
            self._call.ext2fs_flush_icache(self._fs)
        if errors := self._device.errors:
            first = errors[0]
            errors.clear()
            raise first
        if code == _NO_INODE_TABLE:
            raise Unreadable("the descriptor of its group is damaged, or has expired")
        if code:
            text = self._call.error_message(c_long(code)).decode(errors="replace")
            kind = WrongChecksum if code == _DIRECTORY_CHECKSUM else Damaged
            raise kind(text[:1].lower() + text[1:] if text[1:2].islower() else text)


def _add_once(tree: set[int], block: int) -> None:
    """A few blocks that list each other could otherwise make billions of entries."""
    if block in tree:
        raise Damaged(_INVALID_MAP)
    tree.add(block)
