# SPDX-License-Identifier: BSD-3-Clause
"""Finds the file systems on a disk, and opens the one that a user means."""

from dataclasses import dataclass
from uuid import UUID

from .. import display
from ..errors import Failure
from . import partitions
from .base import FileSystem
from .disk import Disk
from .partitions import Partition
from .problems import Missing, Unreadable
from .readers import READERS
from .region import Region

# What is found at which offset. The others are known only so that an error can name them.
_SIGNATURES = (
    (3, b"NTFS    ", "NTFS"),
    (3, b"-FVE-FS-", "BitLocker"),
    (3, b"EXFAT   ", "exFAT"),
    # It poses as FAT, with a few files of its own. The second is for "used space only".
    (424, UUID("4967d63b-2e29-4ad8-8399-f6a339e3d001").bytes_le, "BitLocker To Go"),
    (424, UUID("92a84d3b-dd80-4d0e-9e4e-b1e3284eaed8").bytes_le, "BitLocker To Go"),
    (54, b"FAT", "FAT"),
    (82, b"FAT32", "FAT"),
    (0, b"LUKS\xba\xbe", "LUKS"),
    (0, b"XFSB", "XFS"),
    (512, b"LABELONE", "LVM"),
    (65600, b"_BHRfS_M", "Btrfs"),
    (4086, b"SWAPSPACE2", "swap"),
    # While the guest hibernates.
    (4086, b"S1SUSPEND", "swap"),
    (1080, b"\x53\xef", "ext4"),
)


class NoFileSystem(Failure):
    """There is none that can be read. There may be one at another point."""


@dataclass(frozen=True)
class Candidate:
    partition: Partition
    # Empty if it is not recognized.
    content: str

    @property
    def is_readable(self) -> bool:
        return self.content in READERS

    @property
    def is_swap(self) -> bool:
        return self.content == "swap"

    @property
    def is_reserved(self) -> bool:
        return not self.content and self.partition.auxiliary in partitions.RESERVED.values()

    @property
    def is_opaque(self) -> bool:
        """Is it known to be of a kind that has files, and that cannot be read?"""
        return bool(self.content) and not (self.is_readable or self.is_swap)

    def __str__(self) -> str:
        part = self.partition
        facts = (self.content or "unknown", display.size(part.size), part.name or part.auxiliary)
        name = f"partition {part.number}" if part.number else "the whole volume"
        return f"{name} ({', '.join(filter(None, facts))})"


def candidates(disk: Disk) -> list[Candidate]:
    """The partitions, or else the whole disk."""
    tables = [[_examine(disk, part) for part in table] for table in partitions.tables(disk)]
    for table in tables:
        if any(candidate.content for candidate in table):
            return table
    whole = _examine(disk, Partition(0, 0, disk.size))
    return tables[0] if tables and not whole.content else [whole]


def open_file_system(disk: Disk, number: int | None = None) -> FileSystem:
    try:
        chosen = _choose(candidates(disk), number)
    except Missing:
        raise Missing("the page with the partition table or the superblock has expired") from None
    part = chosen.partition
    try:
        return READERS[chosen.content](Region.of(disk, part), part)
    except Unreadable as error:
        raise Unreadable(f"cannot read the file system on {chosen}: {error}") from None


def _choose(found: list[Candidate], number: int | None) -> Candidate:
    listing = ", ".join(map(str, found))
    if number is not None:
        found = [candidate for candidate in found if candidate.partition.number == number]
        if not found:
            raise NoFileSystem(f"there is no partition {number}, only {listing}")
    readable = [candidate for candidate in found if candidate.is_readable]
    if not readable:
        raise NoFileSystem(
            f"there is no ext4, NTFS or FAT file system on {', '.join(map(str, found))}. "
            "If there was one, try an earlier point. For other kinds, mount a clone"
        )
    likely = [candidate for candidate in readable if not candidate.partition.auxiliary] or readable
    if len(likely) > 1:
        raise Failure(f"choose a file system with --partition NUMBER. There are {listing}")
    return likely[0]


def _examine(disk: Disk, partition: Partition) -> Candidate:
    unknown = ""
    for offset, magic, content in _SIGNATURES:
        start = partition.start + offset
        try:
            if start + len(magic) <= disk.size and disk.read(start, len(magic)) == magic:
                return Candidate(partition, content)
        except Missing:
            unknown = "its start has expired"
    return Candidate(partition, unknown)
