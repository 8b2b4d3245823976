# SPDX-License-Identifier: BSD-3-Clause
"""ext2, ext3 and ext4, through e2fsprogs' library."""

import struct
from collections.abc import Hashable
from dataclasses import replace
from uuid import UUID

from .. import display
from ..extents import Extent
from .base import Journal
from .entry import Entry, Kind
from .ext4_journal import Ext4Journal
from .libext2fs import Ext2fs, WrongChecksum
from .mapped import MappedFileSystem, checked_root, entry_or_error
from .names import made_safe
from .partitions import Partition
from .problems import Damaged, Encrypted, Unreadable
from .region import Region
from .runs import Layout, Run

_ROOT = 2
_HAS_JOURNAL, _HAS_XATTRS = 0x4, 0x8
_NEEDS_RECOVERY, _64_BIT, _INLINE_DATA = 0x4, 0x80, 0x8000
# Enough for 512 TiB. The library reads all their descriptors at once.
_MOST_GROUPS = 1 << 22
_INODE_ENCRYPTED, _INODE_EXTENTS, _INODE_INLINE = 0x800, 0x80000, 0x10000000
_LONGEST_LINK_IN_INODE = 59
_BEYOND_ANY_FILE = 1 << 63
_INODE = struct.Struct("<HHIiii4xHH80xI8xHH")
_SMALL_INODE_SIZE = 128
_TIMES_EXTRA = struct.Struct("<4xIII")
_KINDS = {
    0o01: Kind.FIFO,
    0o02: Kind.DEVICE,
    0o04: Kind.DIRECTORY,
    0o06: Kind.DEVICE,
    0o10: Kind.FILE,
    0o12: Kind.SYMLINK,
    0o14: Kind.SOCKET,
}
_ACLS = (b"system.posix_acl_access", b"system.posix_acl_default")
_ACL_TAGS_WITH_ID = (0x02, 0x08)


class Ext4(MappedFileSystem):
    name = "ext4"
    from_windows = False

    def __init__(self, region: Region, partition: Partition) -> None:
        super().__init__(region, partition)
        self._open()
        self.journal = self._replay_journal()
        self.root = checked_root(entry_or_error(self._entry, "", _ROOT))

    def entries(self, directory: Entry) -> list[Entry]:
        layout = self.layout(directory)
        if not layout.data:
            raise Damaged("a directory without blocks")
        try:
            names = self._library.names(directory.inode)
        except WrongChecksum:
            # Its files are still worth having, and each one's inode has a checksum of its own.
            names = self._library.names(directory.inode, verify=False)
            name = directory.name or "/"
            display.warn(f"the directory {name} has a wrong checksum, so its names may be wrong")
        # In the order of the inode tables, which makes few reads of them.
        found = (
            entry_or_error(self._entry, name.decode(errors="surrogateescape"), number)
            for number, name in sorted(names)
        )
        return made_safe(entry for entry in found if not _is_own_or_parent(entry))

    def record(self, entry: Entry) -> Extent:
        if not 0 < entry.inode <= self._inodes:
            raise Damaged("its inode does not exist")
        group, index = divmod(entry.inode - 1, self._inodes_per_group)
        if group not in self._inode_tables:
            self._inode_tables[group] = self._library.inode_table(group) * self._block_size
        return self._inode_tables[group] + index * self._inode_size, self._inode_size

    def identity(self, entry: Entry) -> Hashable:
        inode = self._library.inode(entry.inode)
        generation, created = inode[100:104], inode[144:152]
        return entry.inode, generation, created

    def xattrs(self, entry: Entry) -> dict[str, bytes]:
        if not (self._compat & _HAS_XATTRS or self._incompat & _INLINE_DATA):
            return {}
        return {
            name.decode(errors="surrogateescape"): _linux_acl(value) if name in _ACLS else value
            for name, value in self._library.xattrs(entry.inode).items()
            # The one holds inline data, and the other a key's description.
            if name not in (b"system.data", b"c")
        }

    def _open(self) -> None:
        superblock = self.region.read(1024, 1024)
        self._inodes: int
        self._inodes_per_group: int
        self._inodes, shift, self._inodes_per_group, revision = struct.unpack_from(
            "<I20xI12xI32xI", superblock
        )
        inode_size, self._compat, self._incompat, uuid, label = struct.unpack_from(
            "<H2xII4x16s16s", superblock, 88
        )
        self._journal_inode = int.from_bytes(superblock[224:228], "little")
        self._inode_size: int = inode_size if revision else _SMALL_INODE_SIZE
        descriptor_size = int.from_bytes(superblock[254:256], "little")
        if (
            shift > 6
            or not 0 < self._inodes <= self._inodes_per_group * _MOST_GROUPS
            or self._inodes % self._inodes_per_group
            or (self._incompat & _64_BIT and descriptor_size not in (64, 128, 256, 512, 1024))
        ):
            raise Unreadable("its superblock is damaged")
        self._block_size: int = 1024 << shift
        self.uuid = str(UUID(bytes=uuid)) if any(uuid) else ""
        self.label = label.partition(b"\0")[0].decode(errors="surrogateescape")
        self._inode_tables: dict[int, int] = {}
        self._library = Ext2fs(self.region, self._inode_size)

    def _replay_journal(self) -> Journal:
        if not self._compat & _HAS_JOURNAL:
            return Journal("none")
        if not self._incompat & _NEEDS_RECOVERY:
            return Journal("clean")
        try:
            if not self._journal_inode:
                raise Unreadable("it is on another device")
            runs = self.layout(self._entry("", self._journal_inode)).runs
            replay = Ext4Journal(self.region, runs, self._block_size).replay()
        except Unreadable as error:
            return Journal("dirty", f"has an unreplayed journal that cannot be read: {error}")
        if replay.substitutes:
            size = self._block_size
            self.region = replace(self.region, substitutes=replay.substitutes, substitute_size=size)
            self._open()
        count = replay.transactions
        if replay.has_fast_commits:
            warning = "has unreplayed fast commits in its journal"
            return Journal("dirty", warning, count, needs_kernel=True)
        if count == 0:
            return Journal("empty")
        held = display.count(count, "transaction")
        return Journal("replayed", f"has an unreplayed journal, with {held}", count)

    def _entry(self, name: str, number: int) -> Entry:
        inode = self._library.inode(number)
        mode, uid, size, atime, ctime, mtime, gid, links, *high = _INODE.unpack_from(inode)
        size_high, uid_high, gid_high = high
        if links == 0:
            raise Damaged("its inode is not in use")
        kind = _KINDS.get(mode >> 12)
        if kind is None or size_high >> 31:
            raise Damaged("its record is invalid")
        # A large inode says how much of its second half is in use.
        extra = inode[_SMALL_INODE_SIZE:]
        extra = extra[: int.from_bytes(extra[:2], "little")].ljust(_TIMES_EXTRA.size, b"\0")
        ctime_extra, mtime_extra, atime_extra = _TIMES_EXTRA.unpack_from(extra)
        return Entry(
            name,
            number,
            kind,
            size_high << 32 | size,
            mode & 0o7777,
            uid_high << 16 | uid,
            gid_high << 16 | gid,
            links,
            _nanoseconds(mtime, mtime_extra),
            _nanoseconds(atime, atime_extra),
            _nanoseconds(ctime, ctime_extra),
            _device(mode, inode) if kind == Kind.DEVICE else None,
        )

    def _layout(self, entry: Entry) -> Layout:
        flags, blocks = struct.unpack_from("<32xI4x60s", self._library.inode(entry.inode))
        if flags & _INODE_ENCRYPTED:
            raise Encrypted
        if flags & _INODE_INLINE:
            return Layout.of_bytes(self._library.inline_data(entry.inode), entry.size)
        if entry.kind == Kind.SYMLINK and entry.size <= _LONGEST_LINK_IN_INODE:
            return Layout.of_bytes(blocks, entry.size)
        # The library lists every block of a directory, whatever its size and its extents say.
        is_directory = entry.kind == Kind.DIRECTORY
        if flags & _INODE_EXTENTS:
            found, tree = self._library.extents(entry.inode, with_unwritten=is_directory)
        else:
            found, tree = self._library.indirect_blocks(entry.inode)
        unit = self._block_size
        runs = [Run(first * unit, count * unit, block * unit) for first, count, block in found]
        size = _BEYOND_ANY_FILE if is_directory else entry.size
        return Layout.of_runs(runs, size, tuple((block * unit, unit) for block in tree))


def _is_own_or_parent(entry: Entry) -> bool:
    return entry.name in (".", "..") and entry.kind in (Kind.DIRECTORY, Kind.UNREADABLE)


def _nanoseconds(seconds: int, extra: int) -> int:
    """The extra field has two more bits of seconds, which reach to 2446, below its nanoseconds."""
    return (seconds + ((extra & 3) << 32)) * 1_000_000_000 + (extra >> 2) % 1_000_000_000


def _device(mode: int, inode: bytes) -> tuple[str, int, int]:
    old, new = struct.unpack_from("<II", inode, 40)
    number = old & 0xFFFF if old else new
    kind = "b" if mode >> 12 == 0o06 else "c"
    return kind, number >> 8 & 0xFFF, number & 0xFF | number >> 12 & 0xFFF00


def _linux_acl(stored: bytes) -> bytes:
    """On disk, only the entries that name a user or a group have an id.

    The library can convert one too, but trusts its length.
    """
    acl, offset = [(2).to_bytes(4, "little")], 4
    while offset < len(stored):
        length = 8 if stored[offset] in _ACL_TAGS_WITH_ID else 4
        acl.append(stored[offset : offset + length].ljust(8, b"\xff"))
        offset += length
    if offset != len(stored) or stored[:4] != (1).to_bytes(4, "little"):
        raise Damaged("its ACL is invalid")
    return b"".join(acl)
