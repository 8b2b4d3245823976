# SPDX-License-Identifier: BSD-3-Clause
"""FAT12, FAT16 and FAT32.

The Sleuth Kit cuts long names short and loses times after 2038, and libfsfat gets months wrong.
"""

import re
import struct
from collections.abc import Hashable, Iterator
from contextlib import suppress

from ..extents import Extent
from .base import Journal
from .clusters import INVALID_DIRECTORY, SLOT_SIZE, Clusters, dos_time_ns, serial_number
from .entry import Entry, Kind
from .mapped import MappedFileSystem, windows_mode
from .names import from_utf16, made_safe
from .partitions import Partition
from .problems import Damaged, Declined, Unreadable
from .region import Region
from .runs import Layout, Run

# Inodes number the slots from the end of the tables, as if all that follows were directories.
_ROOT, _FIRST_SLOT = 2, 3
_MOST_CLUSTERS_OF_FAT12 = 4084
# Many times the 65,536 slots that are allowed.
_LARGEST_DIRECTORY = 32 << 20
_END, _DELETED = 0x00, 0xE5
_VOLUME_LABEL, _DIRECTORY, _LONG_NAME, _RESERVED = 0x08, 0x10, 0x0F, 0xC0
_LAST_PART = 0x40
_LOWER_CASE_STEM, _LOWER_CASE_EXTENSION = 0x08, 0x10
_OWN_OR_PARENT = (b".".ljust(11), b"..".ljust(11))
_SOUND_SHORT_NAME = re.compile(rb"[\x05\x20-\xff][\x20-\xff]{10}")
# A volume does not record the code page of its short names. This is that of mtools.
_CODE_PAGE = "cp850"
_ONE_TABLE_IN_USE = 0x80


class Fat(MappedFileSystem):
    name = "FAT"
    from_windows = True

    def __init__(self, region: Region, partition: Partition) -> None:
        super().__init__(region, partition)
        boot = region.read(0, 512)
        sector, per_cluster, reserved, tables, root_slots, few_sectors, short_length = (
            struct.unpack_from("<11xHBHBHHxH", boot)
        )
        sectors, length, flags, self._root_cluster = struct.unpack_from("<32xIIH2xI", boot)
        self._is_32 = short_length == 0
        length = (short_length or length) * sector
        table = flags & 15 if self._is_32 and flags & _ONE_TABLE_IN_USE else 0
        self._slots: int = reserved * sector + tables * length
        self._root_size: int = root_slots * SLOT_SIZE
        if not (
            sector in (512, 1024, 2048, 4096)
            and per_cluster.bit_count() == 1
            and (reserved and length and table < tables)
        ):
            raise Unreadable("its boot sector is damaged")
        start = self._slots + self._root_size + -self._root_size % sector
        count = ((few_sectors or sectors) * sector - start) // (per_cluster * sector)
        bits = 28 if self._is_32 else 16 if count > _MOST_CLUSTERS_OF_FAT12 else 12
        count = min(count, length * 8 // (32 if self._is_32 else bits) - 2)
        if count <= 0:
            raise Unreadable("its boot sector is damaged")
        table_start = reserved * sector + table * length
        self._clusters = Clusters(region, table_start, bits, start, per_cluster * sector, count)
        state, serial = struct.unpack_from("<BxI", boot, 0x41 if self._is_32 else 0x25)
        self.journal = unjournalled(is_in_use=state & 1)
        self.root = Entry("", _ROOT, Kind.DIRECTORY, mode=windows_mode(Kind.DIRECTORY))
        self.uuid = serial_number(serial)
        # Whoever lists the root hears what is wrong with it.
        with suppress(Unreadable):
            labels = (slot for _, slot in self._used_slots(self.root) if _is_label(slot))
            self.label = next(labels, b"")[:11].decode(_CODE_PAGE).rstrip(" ")

    def entries(self, directory: Entry) -> list[Entry]:
        found = []
        parts: list[bytes] = []
        for address, slot in self._used_slots(directory):
            if slot[11] & 0x3F == _LONG_NAME:
                parts = [slot] if slot[0] & _LAST_PART else [*parts[-63:], slot]
                continue
            if not (_is_label(slot) or slot[:11] in _OWN_OR_PARENT):
                if slot[11] & (_RESERVED | _VOLUME_LABEL) or not _SOUND_SHORT_NAME.match(slot):
                    raise Damaged(INVALID_DIRECTORY)
                inode = _FIRST_SLOT + (address - self._slots) // SLOT_SIZE
                found.append(_entry(_long_name(parts, slot) or _short_name(slot), inode, slot))
            parts = []
        return made_safe(found, is_utf16=True)

    def record(self, entry: Entry) -> Extent:
        if entry.inode == _ROOT:
            return 0, 512
        return self._slots + (entry.inode - _FIRST_SLOT) * SLOT_SIZE, SLOT_SIZE

    def identity(self, entry: Entry) -> Hashable | None:
        first = self._first_cluster(entry)
        return (first, entry.created_ns) if first else None

    def _layout(self, entry: Entry) -> Layout:
        if entry.kind == Kind.FILE:
            runs = self._clusters.file(self._first_cluster(entry), entry.size)
            return Layout.of_runs(runs, entry.size)
        if entry.inode == _ROOT and not self._is_32:
            return Layout.of_runs([Run(0, self._root_size, self._slots)], self._root_size)
        runs = self._clusters.directory(self._first_cluster(entry), _LARGEST_DIRECTORY)
        return Layout.of_runs(runs, _LARGEST_DIRECTORY)

    def _first_cluster(self, entry: Entry) -> int:
        if entry.inode == _ROOT:
            return int(self._root_cluster) if self._is_32 else 0
        high, low = struct.unpack_from("<20xH4xH", self.region.read(*self.record(entry)))
        return int(high << 16 | low if self._is_32 else low)

    def _used_slots(self, directory: Entry) -> Iterator[tuple[int, bytes]]:
        has_ended = False
        slots = self._clusters.slots(directory.inode, self.layout(directory))
        for index, (address, slot) in enumerate(slots):
            if index == 0 and directory.inode != _ROOT and slot[:11] != _OWN_OR_PARENT[0]:
                raise Damaged(INVALID_DIRECTORY)
            if slot[0] == _END:
                has_ended = True
            elif slot[0] != _DELETED:
                if has_ended:
                    # Linux lists these and Windows does not. A block may also have been lost.
                    raise Declined("the directory has entries after the mark of its end")
                yield address, slot


def unjournalled(*, is_in_use: bool) -> Journal:
    if is_in_use:
        return Journal("dirty", "was in use, and has no journal to make it consistent")
    return Journal("none")


def _is_label(slot: bytes) -> bool:
    return slot[11] & ~0x27 == _VOLUME_LABEL and slot[11] != _LONG_NAME


def _entry(name: str, inode: int, slot: bytes) -> Entry:
    hundredths, created, accessed, modified, size = struct.unpack_from("<13xBIH2xI2xI", slot)
    kind = Kind.DIRECTORY if slot[11] & _DIRECTORY else Kind.FILE
    return Entry(
        name,
        inode,
        kind,
        size if kind == Kind.FILE else 0,
        windows_mode(kind),
        mtime_ns=dos_time_ns(modified),
        atime_ns=dos_time_ns(accessed << 16),
        created_ns=dos_time_ns(created, hundredths),
    )


def _long_name(parts: list[bytes], slot: bytes) -> str:
    """Empty unless the parts, which are stored last first, are all there and belong to the slot."""
    if not (parts and parts[0][0] & _LAST_PART):
        return ""
    checksum = 0
    for byte in slot[:11]:
        checksum = ((checksum >> 1 | checksum << 7) + byte) & 0xFF
    units: list[bytes] = []
    for number, part in enumerate(reversed(parts), 1):
        if part[0] & ~_LAST_PART != number or part[13] != checksum:
            return ""
        units += part[1:11], part[14:26], part[28:32]
    return from_utf16(b"".join(units)).partition("\0")[0]


def _short_name(slot: bytes) -> str:
    # A first byte of 0xE5 would mark the entry as deleted, so 5 stands for it.
    raw = (b"\xe5" if slot[0] == 5 else slot[:1]) + slot[1:11]
    stem, extension = raw[:8].decode(_CODE_PAGE).rstrip(" "), raw[8:].decode(_CODE_PAGE).rstrip(" ")
    stem = stem.lower() if slot[12] & _LOWER_CASE_STEM else stem
    extension = extension.lower() if slot[12] & _LOWER_CASE_EXTENSION else extension
    return f"{stem}.{extension}" if extension else stem
