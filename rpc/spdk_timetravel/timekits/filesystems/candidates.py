# SPDX-License-Identifier: BSD-3-Clause
"""Finds the partitions and logical volumes of a disk, and what each holds by its signature."""

from dataclasses import dataclass, field, replace
from uuid import UUID

from .. import display
from . import lvm, partitions
from .disk import Disk
from .partitions import Partition
from .problems import Missing, Unreadable
from .readers import READERS
from .region import Region
from .sandbox.devices import Device, Logical, Window
from .sandbox.file_system import DRIVERS

# What is found at which offset.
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
    (1024, b"\x10\x20\xf5\xf2", "F2FS"),
    (1080, b"\x53\xef", "ext4"),
)
# The offsets of the UUID and of the label, and the label's length. With them, a line of fstab can
# be matched without starting libguestfs.
_NAMES = {"XFS": (32, 108, 12), "Btrfs": (65568, 65835, 256), "ext4": (1128, 1144, 16)}
ENCRYPTED = ("LUKS", "BitLocker", "BitLocker To Go")


@dataclass(frozen=True)
class Candidate:
    """A place that may hold files."""

    # For what only libguestfs can find, this has the extents of all that it lies within.
    partition: Partition
    # Empty if it is not recognized.
    content: str
    # How libguestfs reaches it, if it is more than those extents.
    inner_device: Device | None = field(default=None, compare=False)
    uuid: str = field(default="", compare=False)
    label: str = field(default="", compare=False)
    # Why it cannot be read, once that is known.
    reason: str = field(default="", compare=False)
    # A physical volume whose logical volumes are candidates of their own.
    is_divided: bool = False

    @property
    def name(self) -> str:
        """As --partition takes it."""
        return self.partition.volume or str(self.partition.number)

    @property
    def place(self) -> str:
        if self.partition.volume:
            return f"logical volume {self.name}"
        return f"partition {self.name}" if self.partition.number else "the whole volume"

    @property
    def device(self) -> Device:
        return self.inner_device or Window(self.partition.extents)

    @property
    def is_file_system(self) -> bool:
        return self.content in DRIVERS

    @property
    def is_container(self) -> bool:
        return self.content in (*ENCRYPTED, "LVM") and not self.is_divided

    @property
    def is_readable(self) -> bool:
        """Without libguestfs?"""
        return self.content in READERS and not self.inner_device

    @property
    def is_swap(self) -> bool:
        return self.content == "swap"

    @property
    def is_reserved(self) -> bool:
        return not self.content and self.partition.auxiliary in partitions.RESERVED.values()

    @property
    def is_opaque(self) -> bool:
        """Is it known to be of a kind that has files, and that only libguestfs might read?"""
        return bool(self.content) and not (self.is_readable or self.is_swap or self.is_divided)

    def __str__(self) -> str:
        part = self.partition
        facts = (self.content or "unknown", display.size(part.size), part.name or part.auxiliary)
        return f"{self.place} ({', '.join(filter(None, facts))})"


def candidates(disk: Disk) -> list[Candidate]:
    """The partitions, or else the whole disk, and then the logical volumes in them."""
    found = _partitions(disk)
    members = [each.partition for each in found if each.content == "LVM"]
    try:
        volumes = lvm.logical_volumes(disk, members) if members else []
    except Unreadable as error:
        return [replace(c, reason=str(error)) if c.content == "LVM" else c for c in found]
    windows = tuple(Window(member.extents) for member in members)
    return [replace(each, is_divided=each.content == "LVM") for each in found] + [
        Candidate(volume.partition, "LVM", Logical(windows, volume.partition.volume))
        if volume.declined
        else _examine(disk, volume.partition)
        for volume in volumes
    ]


def _partitions(disk: Disk) -> list[Candidate]:
    tables = [[_examine(disk, part) for part in table] for table in partitions.tables(disk)]
    for table in tables:
        if any(candidate.content for candidate in table):
            return table
    whole = _examine(disk, Partition(0, 0, disk.size))
    return tables[0] if tables and not whole.content else [whole]


def _examine(disk: Disk, partition: Partition) -> Candidate:
    region = Region.of(disk, partition)
    unknown = ""
    for offset, magic, content in _SIGNATURES:
        try:
            if offset + len(magic) <= region.size and region.read(offset, len(magic)) == magic:
                return Candidate(partition, content, None, *_uuid_and_label(region, content))
        except Missing:
            unknown = "its start has expired"
        except Unreadable:
            # A logical volume that claims to lie beyond the disk.
            break
    return Candidate(partition, unknown)


def _uuid_and_label(region: Region, content: str) -> tuple[str, str]:
    if content == "LUKS":
        return _text(region.read(168, 40)), ""
    if content not in _NAMES:
        return "", ""
    uuid, label, length = _NAMES[content]
    return str(UUID(bytes=region.read(uuid, 16))), _text(region.read(label, length))


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="surrogateescape")
