# SPDX-License-Identifier: BSD-3-Clause
"""exFAT. A file is a set of slots: one for its times, one for its stream, and more for its name."""

import struct
from collections.abc import Hashable, Iterator
from contextlib import suppress

from ..extents import Extent
from .clusters import INVALID_DIRECTORY, SLOT_SIZE, Clusters, dos_time_ns, serial_number
from .entry import Entry, Kind
from .fat import unjournalled
from .mapped import MappedFileSystem, windows_mode
from .names import from_utf16, made_safe
from .partitions import Partition
from .problems import Damaged, Declined, Unreadable
from .region import Region
from .runs import Layout

# Any other inode is the address of the stream's slot, counted in slots.
_ROOT = 1
_LARGEST_DIRECTORY = 256 << 20
_SECOND_TABLE_IN_USE, _VOLUME_DIRTY = 0x1, 0x2
_END, _SECONDARY, _IN_USE = 0x00, 0x40, 0x80
_LABEL, _FILE, _STREAM, _NAME = 0x83, 0x85, 0xC0, 0xC1
# Without the bit for being in use. Any other type is taken for damage.
_KNOWN_TYPES = frozenset(b"\x01\x02\x03\x05\x20\x21\x22\x40\x41\x42\x60\x61\x62\x7f")
_DIRECTORY = 0x10
_IN_A_ROW = 0x02
_STREAM_FIELDS = struct.Struct("<xB6xQ4xIQ")


class ExFat(MappedFileSystem):
    name = "exFAT"
    from_windows = True

    def __init__(self, region: Region, partition: Partition) -> None:
        super().__init__(region, partition)
        fields = struct.unpack_from("<80x6IxBHBBB", region.read(0, 512))
        table, length, start, count, self._root_cluster, serial, version, flags = fields[:8]
        sector_shift, cluster_shift, tables = fields[8:]
        if not (
            9 <= sector_shift <= 12
            and sector_shift + cluster_shift <= 25
            and flags & _SECOND_TABLE_IN_USE < tables <= 2
            and 0 < table <= start - tables * length
            and 0 < count <= (length << sector_shift) // 4 - 2
        ):
            raise Unreadable("its boot sector is damaged")
        if version != 1:
            raise Declined(f"it is of version {version}")
        table += length * (flags & _SECOND_TABLE_IN_USE)
        size = 1 << sector_shift + cluster_shift
        self._clusters = Clusters(
            region, table << sector_shift, 32, start << sector_shift, size, count
        )
        self.journal = unjournalled(is_in_use=flags & _VOLUME_DIRTY)
        self.root = Entry("", _ROOT, Kind.DIRECTORY, mode=windows_mode(Kind.DIRECTORY))
        self.uuid = serial_number(serial)
        # Whoever lists the root hears what is wrong with it.
        with suppress(Unreadable):
            labels = (slot for _, slot in self._used_slots(self.root) if slot[0] == _LABEL)
            label = next(labels, bytes(2))
            self.label = label[2:][: 2 * label[1]].decode("utf-16-le", "replace")

    def entries(self, directory: Entry) -> list[Entry]:
        # A point may catch a set half written, which spoils that file alone.
        sets: list[list[tuple[int, bytes]]] = [[]]
        for address, slot in self._used_slots(directory):
            follows_file = len(sets[-1]) == 1 and sets[-1][0][1][0] == _FILE
            if not slot[0] & _SECONDARY or (slot[0] == _STREAM and not follows_file):
                sets.append([])
            sets[-1].append((address, slot))
        files = (each for each in sets if each and each[0][1][0] in (_FILE, _STREAM))
        return made_safe(map(_entry, files), is_utf16=True)

    def record(self, entry: Entry) -> Extent:
        return (0, 512) if entry.inode == _ROOT else (entry.inode * SLOT_SIZE, SLOT_SIZE)

    def identity(self, entry: Entry) -> Hashable | None:
        first = self.region.read(*self.record(entry))[20:24]
        return (first, entry.created_ns) if any(first) else None

    def _layout(self, entry: Entry) -> Layout:
        if entry.inode == _ROOT:
            runs = self._clusters.directory(self._root_cluster, _LARGEST_DIRECTORY)
            return Layout.of_runs(runs, _LARGEST_DIRECTORY)
        flags, written, first, size = _STREAM_FIELDS.unpack(self.region.read(*self.record(entry)))
        if entry.kind == Kind.DIRECTORY and size > _LARGEST_DIRECTORY:
            raise Damaged(f"a directory of {size} bytes")
        if size == 0:
            return Layout()
        find = self._clusters.in_a_row if flags & _IN_A_ROW else self._clusters.file
        # What was never written reads as zeroes, whatever its clusters hold.
        end = size if entry.kind == Kind.DIRECTORY else min(size, written)
        return Layout.of_runs(find(first, size), end)

    def _used_slots(self, directory: Entry) -> Iterator[tuple[int, bytes]]:
        # An empty directory need not have a cluster.
        if not (layout := self.layout(directory)).runs:
            return
        has_ended = False
        for address, slot in self._clusters.slots(directory.inode, layout):
            if slot[0] == _END:
                has_ended = True
            elif has_ended:
                if slot[0] == _FILE:
                    raise Declined("the directory has entries after the mark of its end")
            elif slot[0] & ~_IN_USE not in _KNOWN_TYPES:
                raise Damaged(INVALID_DIRECTORY)
            elif slot[0] & _IN_USE:
                yield address, slot


def _entry(placed: list[tuple[int, bytes]]) -> Entry:
    inode = placed[:2][-1][0] // SLOT_SIZE
    slots = [slot for _, slot in placed]
    file, stream = slots[0], slots[:2][-1]
    units = b"".join(slot[2:] for slot in slots if slot[0] == _NAME)
    expected, attributes, created, modified, accessed, *fine = struct.unpack_from(
        "<2xHH2x3I5B", file
    )
    checksum = 0
    for byte in b"".join([file[:2], file[4:], *slots[1 : 1 + file[1]]]):
        checksum = ((checksum >> 1 | checksum << 15) + byte) & 0xFFFF
    size = _STREAM_FIELDS.unpack(stream)[-1]
    if checksum != expected or (file[0], stream[0]) != (_FILE, _STREAM) or size >> 63:
        name = from_utf16(units).partition("\0")[0]
        return Entry(name, inode, Kind.UNREADABLE, error=str(Damaged("its record is invalid")))
    name = from_utf16(units[: 2 * stream[3]])
    created_hundredths, modified_hundredths, created_zone, modified_zone, accessed_zone = fine
    kind = Kind.DIRECTORY if attributes & _DIRECTORY else Kind.FILE
    return Entry(
        name,
        inode,
        kind,
        size,
        windows_mode(kind),
        mtime_ns=dos_time_ns(modified, modified_hundredths, _utc_offset(modified_zone)),
        atime_ns=dos_time_ns(accessed, 0, _utc_offset(accessed_zone)),
        created_ns=dos_time_ns(created, created_hundredths, _utc_offset(created_zone)),
    )


def _utc_offset(zone: int) -> int | None:
    """If the top bit is set, the other seven are a signed number of quarters of an hour."""
    return ((zone & 0x3F) - (zone & 0x40)) * 900 if zone & 0x80 else None
