# SPDX-License-Identifier: BSD-3-Clause
"""ext2, ext3 and ext4."""

import struct
from collections.abc import Hashable
from dataclasses import replace

from .. import display
from ..extents import Extent
from .base import Journal
from .entry import Entry, Kind
from .ext4_extents import extent_runs
from .ext4_journal import Ext4Journal
from .problems import Declined, Unreadable
from .region import Region
from .runs import Layout, pieces
from .sleuthkit_base import SleuthKitFileSystem

_HAS_JOURNAL = 0x4
_NEEDS_RECOVERY, _META_BG, _64_BIT = 0x4, 0x10, 0x80
_BIGALLOC = 0x200
_INODE_ENCRYPTED, _INODE_EXTENTS, _INODE_INLINE = 0x800, 0x80000, 0x10000000
_LONGEST_LINK_IN_INODE = 59


class Ext4(SleuthKitFileSystem):
    name = "ext4"
    library_type = "TSK_FS_TYPE_EXT_DETECT"
    from_windows = False

    def record(self, entry: Entry) -> Extent:
        group, index = divmod(entry.inode - 1, self._inodes_per_group)
        if group not in self._inode_tables:
            address = self._descriptors + group * self._descriptor_size
            descriptor = self.region.read(address, self._descriptor_size)
            block = int.from_bytes(descriptor[8:12] + descriptor[40:44], "little")
            self._inode_tables[group] = block * self._block_size
        return self._inode_tables[group] + index * self._inode_size, self._inode_size

    def identity(self, entry: Entry) -> Hashable:
        inode = self.region.read(*self.record(entry))
        generation, created = inode[100:104], inode[144:152]
        return entry.inode, generation, created

    def _open(self, region: Region) -> None:
        superblock = region.read(1024, 1024)
        blocks, first_block, shift = struct.unpack_from("<4xI12xII", superblock)
        blocks_per_group, self._inodes_per_group = struct.unpack_from("<I4xI", superblock, 32)
        inode_size, self._compat, self._incompat, ro_compat = struct.unpack_from(
            "<H2xIII", superblock, 88
        )
        self._journal_inode, descriptor_size, first_meta_group = struct.unpack_from(
            "<I26xH4xI", superblock, 224
        )
        self._inode_size: int = inode_size or 128
        self._descriptor_size: int = descriptor_size if self._incompat & _64_BIT else 32
        sizes_are_sound = shift <= 6 and self._inode_size >= 128 and self._descriptor_size >= 32
        if not (sizes_are_sound and blocks_per_group and self._inodes_per_group):
            raise Unreadable("its superblock is damaged")
        if ro_compat & _BIGALLOC:
            raise Declined("The Sleuth Kit does not know its feature bigalloc")
        # The library takes the descriptors to lie in a row, and would read other data as inodes.
        descriptor_bytes = -(-(blocks - first_block) // blocks_per_group) * self._descriptor_size
        if self._incompat & _META_BG and descriptor_bytes > max(1, first_meta_group) << 10 + shift:
            raise Declined("The Sleuth Kit does not know its feature meta_bg")
        self._descriptors: int = first_block + 1 << 10 + shift
        self._inode_tables: dict[int, int] = {}
        super()._open(region)

    def _examine_journal(self) -> Journal:
        if not self._compat & _HAS_JOURNAL:
            return Journal("none")
        if not self._incompat & _NEEDS_RECOVERY:
            return Journal("clean")
        try:
            if not self._journal_inode:
                raise Unreadable("it is on another device")
            with self._library.calling():
                journal = self._entry("", self._file(self._journal_inode))
            replay = Ext4Journal(self.region, self.layout(journal).runs, self._block_size).replay()
        except Unreadable as error:
            return Journal("dirty", f"has an unreplayed journal that cannot be read: {error}")
        if replay.substitutes:
            size = self._block_size
            self._open(replace(self.region, substitutes=replay.substitutes, substitute_size=size))
        count = replay.transactions
        if replay.has_fast_commits:
            return Journal("dirty", "may have unreplayed fast commits in its journal", count)
        if count == 0:
            return Journal("empty")
        held = display.count(count, "transaction")
        return Journal("replayed", f"has an unreplayed journal, with {held}", count)

    def _amend(self, entry: Entry) -> Entry:
        if entry.links == 0:
            raise Unreadable("it is damaged (its inode is not in use)")
        return entry

    def _layout(self, entry: Entry) -> Layout:
        flags, blocks = struct.unpack_from("<I4x60s", self.region.read(*self.record(entry)), 32)
        if flags & _INODE_ENCRYPTED:
            raise Unreadable("the file system has encrypted it")
        if entry.kind == Kind.SYMLINK and entry.size <= _LONGEST_LINK_IN_INODE:
            return Layout.of_bytes(blocks, entry.size)
        if flags & (_INODE_EXTENTS | _INODE_INLINE) == _INODE_EXTENTS:
            return Layout.of_runs(extent_runs(self.region, blocks, self._block_size), entry.size)
        return super()._layout(entry)

    def _check_directory(self, directory: Entry) -> None:
        layout = self.layout(directory)
        if not layout.data:
            raise Unreadable("it is damaged (a directory without blocks)")
        for run in layout.runs:
            for address, length in pieces(run.address, run.length):
                data = self.region.read(address, length)
                for start in range(0, length, self._block_size):
                    if not _is_directory_block(data[start : start + self._block_size]):
                        raise Unreadable("it is damaged (a block of the directory is invalid)")


def _is_directory_block(block: bytes) -> bool:
    """Its entries must fill it exactly."""
    offset = 0
    while offset + 8 <= len(block):
        length, name_length = struct.unpack_from("<4xHB", block, offset)
        if len(block) == 1 << 16 and length in (0, 0xFFFF):
            length = len(block)
        if length < 8 + name_length:
            return False
        offset += length
    return offset == len(block)
