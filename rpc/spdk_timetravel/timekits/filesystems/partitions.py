# SPDX-License-Identifier: BSD-3-Clause
"""Reads MBR and GPT partition tables, and numbers the partitions as Linux does."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from ..extents import Extent
from ..image_format import BLOCK_SIZES, MBR_PROTECTIVE, mbr_slots
from .disk import Disk
from .problems import Missing

# Holds the MBR and the GPT's header, at either block size.
TABLE_BYTES = 8192

_MOST_PARTITIONS = 256
_MBR_EXTENDED = (0x05, 0x0F, 0x85)
# Partitions that never have a file system.
RESERVED: dict[int | UUID, str] = {
    UUID("21686148-6449-6e6f-744e-656564454649"): "BIOS boot",
    UUID("e3c9e316-0b5c-4db8-817d-f92df00215ae"): "Microsoft reserved",
}
# Partitions that serve to start or repair a system, and hold nobody's files.
_AUXILIARY: dict[int | UUID, str] = {
    0xEF: "EFI system",
    0x27: "recovery",
    UUID("c12a7328-f81f-11d2-ba4b-00a0c93ec93b"): "EFI system",
    UUID("de94bba4-06d1-4d40-a16a-bfd50179d6ac"): "recovery",
    UUID("bc13c2ff-59e6-4262-a352-b275fd6f7172"): "boot",
    **RESERVED,
}


@dataclass(frozen=True)
class Partition:
    # 0 for a whole disk.
    number: int
    start: int
    size: int
    name: str = ""
    auxiliary: str = ""
    # As blkid's PARTUUID, or device-mapper's UUID for a logical volume.
    uuid: str = ""
    # Only for a logical volume: GROUP/VOLUME, and the extents of the disk that make it up, in
    # order. Its number and its start are then those of its first piece.
    volume: str = ""
    pieces: tuple[Extent, ...] = ()

    @property
    def extents(self) -> tuple[Extent, ...]:
        return self.pieces or ((self.start, self.size),)


def tables(disk: Disk) -> Iterator[list[Partition]]:
    """The readings of the disk's table, likeliest first: an imported image has its own blocks."""
    sizes = sorted(BLOCK_SIZES, key=lambda size: size != disk.block_size)
    slots = _mbr_slots(disk, 0)
    # A disk that was given an MBR later may still have its old GPT, or the backup of that.
    is_mbr = bool(slots) and all(kind != MBR_PROTECTIVE for _, kind, _, _ in slots)
    for size in sizes:
        table = _mbr(disk, size) if is_mbr else _gpt(disk, size)
        if table := [part for part in table if part.size > 0 and part.start < disk.size]:
            yield table


def _gpt(disk: Disk, block_size: int) -> list[Partition]:
    """Falls back on the backup, in the disk's last block."""
    for header_offset in (block_size, disk.size - block_size):
        try:
            header = disk.read(header_offset, 92)
        except Missing:
            # Most disks have no GPT, and ordinary data here.
            continue
        lba, count, entry_size, crc = struct.unpack_from("<QIII", header, 72)
        length = count * entry_size
        if not header.startswith(b"EFI PART") or entry_size < 128 or length > 1 << 20:
            continue
        if lba * block_size + length > disk.size:
            continue
        entries = disk.read(lba * block_size, length)
        if zlib.crc32(entries) == crc:
            return list(_gpt_entries(entries, entry_size, block_size))[:_MOST_PARTITIONS]
    return []


def _gpt_entries(entries: bytes, entry_size: int, block_size: int) -> Iterator[Partition]:
    for number, offset in enumerate(range(0, len(entries), entry_size), 1):
        kind, uuid, first, last, name = struct.unpack_from("<16s16sQQ8x72s", entries, offset)
        if any(kind):
            yield Partition(
                number,
                first * block_size,
                (last + 1 - first) * block_size,
                name.decode("utf-16-le", "replace").partition("\0")[0],
                _AUXILIARY.get(UUID(bytes_le=kind), ""),
                str(UUID(bytes_le=uuid)),
            )


def _mbr(disk: Disk, block_size: int) -> list[Partition]:
    primary, logical = [], []
    for number, kind, lba, count in _mbr_slots(disk, 0):
        if kind in _MBR_EXTENDED:
            logical += _logical(disk, lba, block_size)
        else:
            primary.append((number, (kind, lba, count)))
    signature = int.from_bytes(disk.read(440, 4), "little")
    return [
        Partition(
            number,
            lba * block_size,
            count * block_size,
            auxiliary=_AUXILIARY.get(kind, ""),
            uuid=f"{signature:08x}-{number:02x}",
        )
        for number, (kind, lba, count) in [*primary, *enumerate(logical, 5)]
    ]


def _logical(disk: Disk, extended_lba: int, block_size: int) -> list[tuple[int, int, int]]:
    found = []
    seen: set[int] = set()
    link = extended_lba
    while link not in seen and len(seen) < _MOST_PARTITIONS:
        seen.add(link)
        here = link
        for _, kind, lba, count in _mbr_slots(disk, here * block_size):
            if kind in _MBR_EXTENDED:
                link = extended_lba + lba
            else:
                found.append((kind, here + lba, count))
    return found


def _mbr_slots(disk: Disk, offset: int) -> list[tuple[int, int, int, int]]:
    return mbr_slots(disk.read(offset, 512)) if offset + 512 <= disk.size else []
