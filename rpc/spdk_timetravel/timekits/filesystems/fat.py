# SPDX-License-Identifier: BSD-3-Clause
"""FAT12, FAT16 and FAT32."""

import struct
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ..extents import Extent
from .base import Journal
from .entry import Entry, Kind
from .problems import Unreadable
from .region import Region
from .runs import Layout
from .sleuthkit_base import SleuthKitFileSystem

# The library numbers the 32-byte slots from the end of the tables, as if all were entries.
_ROOT, _FIRST_SLOT, _SLOT_SIZE = 2, 3, 32
_VOLUME_LABEL = 0x08
_LOWER_CASE_STEM, _LOWER_CASE_EXTENSION = 0x08, 0x10
# A volume does not record the code page of its short names. This is that of mtools.
_CODE_PAGE = "cp850"


class Fat(SleuthKitFileSystem):
    name = "FAT"
    library_type = "TSK_FS_TYPE_FAT_DETECT"
    from_windows = True

    def record(self, entry: Entry) -> Extent:
        if entry.inode == _ROOT:
            return 0, 512
        return self._slots + (entry.inode - _FIRST_SLOT) * _SLOT_SIZE, _SLOT_SIZE

    def identity(self, entry: Entry) -> Hashable | None:
        slot = self.region.read(*self.record(entry))
        created, first_cluster = slot[13:18], slot[20:22] + slot[26:28]
        return (first_cluster, created) if any(first_cluster) else None

    def _open(self, region: Region) -> None:
        super()._open(region)
        boot = region.read(0, 512)
        sector, reserved, tables, short_length, length = struct.unpack_from("<11xHxHB5xH12xI", boot)
        self._slots: int = (reserved + tables * (short_length or length)) * sector
        self._is_dirty = boot[0x25 if short_length else 0x41] & 1

    def _examine_journal(self) -> Journal:
        if self._is_dirty:
            return Journal("dirty", "was in use, and has no journal to make it consistent")
        return Journal("none")

    def _listed(self, name: str, file: Any) -> Entry | None:
        entry = super()._listed(name, file)
        if entry is None or entry.kind == Kind.UNREADABLE:
            return entry
        slot = self.region.read(*self.record(entry))
        if slot[11] & _VOLUME_LABEL:
            return None
        # The library puts ^ for each byte of a short name that is not ASCII.
        short = _short_name(slot)
        masked = "".join(char if char.isascii() else "^" for char in short)
        return replace(entry, name=short) if "^" in name and name == masked else entry

    def _layout(self, entry: Entry) -> Layout:
        layout = super()._layout(entry)
        if layout.data_bytes < entry.size:
            raise Unreadable("it is damaged (its chain of clusters ends early)")
        return layout

    def _check_directory(self, directory: Entry) -> None:
        if directory.inode != _ROOT:
            runs = self.layout(directory).runs
            if not runs or self.region.read(runs[0].address, 2) != b". ":
                raise Unreadable("it is damaged (a block of the directory is invalid)")


def _short_name(slot: bytes) -> str:
    # A first byte of 0xE5 would mark the entry as deleted, so 5 stands for it.
    raw = (b"\xe5" if slot[0] == 5 else slot[:1]) + slot[1:11]
    stem, extension = raw[:8].decode(_CODE_PAGE).rstrip(" "), raw[8:].decode(_CODE_PAGE).rstrip(" ")
    stem = stem.lower() if slot[12] & _LOWER_CASE_STEM else stem
    extension = extension.lower() if slot[12] & _LOWER_CASE_EXTENSION else extension
    return f"{stem}.{extension}" if extension else stem
