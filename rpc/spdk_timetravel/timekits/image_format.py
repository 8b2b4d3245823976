# SPDX-License-Identifier: BSD-3-Clause
"""Tells what an image is from its first and last bytes, and whether a guest could use it."""

import os
import re
import struct
from collections.abc import Callable

# Takes an offset and a length, and gives less at the end.
Read = Callable[[int, int], bytes]

HEAD_BYTES = 4096
VHD_FOOTER_BYTES = 512
BLOCK_SIZES = (512, 4096)
# The type of the slot that stands for a GPT.
MBR_PROTECTIVE = 0xEE

_VHD_FIXED = 2
# The first that matches counts.
_CONTAINERS = {
    "qcow": rb"QFI\xfb\0\0\0\x01",
    "qcow2": rb"QFI\xfb",
    "vmdk": rb'KDMV|COWD|# Disk DescriptorFile|[\t\r\n -~]*createType="',
    "vhd": rb"conectix",
    "vhdx": rb"vhdxfile",
    "vdi": rb".{64}\x7f\x10\xda\xbe",
    "qed": rb"QED\0",
    "parallels": rb"WithoutFreeSpace|WithouFreSpacExt",
    "gzip": rb"\x1f\x8b\x08",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "tar": rb".{257}ustar",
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
    size = os.lseek(descriptor, 0, os.SEEK_END)
    tail = os.pread(descriptor, VHD_FOOTER_BYTES, max(0, size - VHD_FOOTER_BYTES))
    # The disk in that could itself begin with any signature.
    if ends_fixed_vhd(tail, size):
        return "vhd"
    return container_of_head(os.pread(descriptor, HEAD_BYTES, 0))


def container_of_head(head: bytes) -> str | None:
    start = head[:HEAD_BYTES]
    return next((name for name, sign in _CONTAINERS.items() if re.match(sign, start, re.S)), None)


def ends_fixed_vhd(tail: bytes, size: int) -> bool:
    """That is a raw image and a footer, with nothing at its start to tell by."""
    footer = tail[-VHD_FOOTER_BYTES:]
    return (
        footer.startswith(b"conectix")
        and int.from_bytes(footer[48:56]) == size - VHD_FOOTER_BYTES
        and int.from_bytes(footer[60:64]) == _VHD_FIXED
    )


def least_size(read: Read) -> int:
    """How large a disk its partition table describes. 0 if it has none."""
    for block in BLOCK_SIZES:
        if _has(read, block, b"EFI PART"):
            # The header says where its copy is, which is in the last block.
            return (int.from_bytes(read(block + 32, 8), "little") + 1) * block
    slots = mbr_slots(read(0, 512))
    ends = (lba + count for _, kind, lba, count in slots if kind != MBR_PROTECTIVE)
    return max(ends, default=0) * min(BLOCK_SIZES)


def partition_table(image: int | Read, size: int) -> tuple[str, list[int]] | None:
    """The kind of table, and the block sizes that it may have been made for."""
    read = image if callable(image) else lambda offset, length: os.pread(image, length, offset)
    if sizes := [block for block in BLOCK_SIZES if _has(read, block, b"EFI PART")]:
        return "GPT", sizes
    slots = mbr_slots(read(0, 512))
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
            _has(read, start * block + offset, magic)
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


def _has(read: Read, offset: int, magic: bytes) -> bool:
    return read(offset, len(magic)) == magic
