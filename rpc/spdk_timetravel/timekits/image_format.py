# SPDX-License-Identifier: BSD-3-Clause
"""Looks at the start of an image for signs that a guest could not use it as it is.

An image is guest data: all that comes of reading it is a warning.
"""

import os
import struct

BLOCK_SIZES = (512, 4096)
# The type of the slot that stands for a GPT.
MBR_PROTECTIVE = 0xEE

_CONTAINERS = {
    b"QFI\xfb": "qcow2",
    b"KDMV": "VMDK",
    b"vhdxfile": "VHDX",
    b"conectix": "VHD",
    b"<<< Oracle VM": "VDI",
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}

# What is found at which offset of a partition.
_CONTENTS = (
    (1080, b"\x53\xef"),  # ext2 to ext4
    (0, b"XFSB"),
    (65600, b"_BHRfS_M"),
    (510, b"\x55\xaa"),  # FAT, NTFS, or a table of logical partitions
    (512, b"LABELONE"),  # LVM
    (0, b"LUKS\xba\xbe"),
    (4086, b"SWAPSPACE2"),
)


def container(descriptor: int) -> str | None:
    """The format's name, if the file does not look raw."""
    return next((name for magic, name in _CONTAINERS.items() if _has(descriptor, 0, magic)), None)


def partition_table(descriptor: int, size: int) -> tuple[str, list[int]] | None:
    """The kind of table, and the block sizes that it may have been made for."""
    if sizes := [block for block in BLOCK_SIZES if _has(descriptor, block, b"EFI PART")]:
        return "GPT", sizes
    slots = mbr_slots(os.pread(descriptor, 512, 0))
    partitions = [(lba, count) for _, kind, lba, count in slots if kind != MBR_PROTECTIVE]
    if not partitions:
        return None
    # An MBR does not record its block size, so see with which one its partitions make sense.
    end = max(start + count for start, count in partitions)
    fitting = [block for block in BLOCK_SIZES if end * block <= size]
    recognized = [
        block
        for block in BLOCK_SIZES
        if any(
            _has(descriptor, start * block + offset, magic)
            for start, _ in partitions
            for offset, magic in _CONTENTS
        )
    ]
    filling = [block for block in fitting if end * block >= 0.9 * size]
    sizes = [block for block in recognized if block in fitting] or filling or fitting
    return ("MBR", sizes) if sizes else None


def mbr_slots(sector: bytes) -> list[tuple[int, int, int, int]]:
    """The number, type, first block and length of each slot in use."""
    if sector[510:512] != b"\x55\xaa":
        return []
    slots = list(struct.iter_unpack("<B3xB3xII", sector[446:510]))
    # A file system's own boot sector has the same signature, and code where the table would be.
    if any(flag not in (0, 0x80) for flag, *_ in slots):
        return []
    return [
        (number, kind, lba, count)
        for number, (_, kind, lba, count) in enumerate(slots, 1)
        if kind and lba and count
    ]


def _has(descriptor: int, offset: int, magic: bytes) -> bool:
    return os.pread(descriptor, len(magic), offset) == magic
