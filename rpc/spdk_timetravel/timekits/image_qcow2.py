# SPDX-License-Identifier: BSD-3-Clause
"""Finds the cuts in a qcow2 file that qemu-img misses: in a table, or in a compressed cluster.

Its check lets the last 64 KiB or so be absent, and it then makes up their contents.
"""

import os
import struct
import zlib

from . import interrupts

_TABLE_OFFSET = (1 << 56) - 512
_COMPRESSED = 1 << 62
_NOT_DEFLATE = 8
_EXTENDED_ENTRIES = 16
_SECTOR = 512


def least_file_size(descriptor: int, size: int) -> int:
    """For a file that has passed qemu-img's check, so that its header is within bounds."""
    header = os.pread(descriptor, 80, 0).ljust(80, b"\0")
    version, bits, count, start, features = struct.unpack(">4xI12xI12xIQ24xQ", header)
    features = features if version >= 3 else 0
    least: int = start + 8 * count
    last = (0, 0)
    for table in {entry & _TABLE_OFFSET for entry in _entries(descriptor, start, count)} - {0}:
        interrupts.check()
        least = max(least, table + (1 << bits))
        entries = _entries(descriptor, table, 1 << bits - 3)
        entries = entries[::2] if features & _EXTENDED_ENTRIES else entries
        last = max([last, *(_place(entry, bits) for entry in entries if entry & _COMPRESSED)])
    # An entry counts whole sectors, and a sound file may end within the last.
    offset, end = last
    if end > size and (features & _NOT_DEFLATE or _inflates(descriptor, offset, end, 1 << bits)):
        end -= _SECTOR - 1
    return max(least, end)


def _entries(descriptor: int, offset: int, count: int) -> tuple[int, ...]:
    data = os.pread(descriptor, 8 * count, offset)
    return struct.unpack_from(f">{len(data) // 8}Q", data)


def _place(entry: int, cluster_bits: int) -> tuple[int, int]:
    """Where a compressed cluster starts, and where its last sector ends."""
    further_sectors, offset = divmod(entry % _COMPRESSED, 1 << 70 - cluster_bits)
    return offset, (offset // _SECTOR + further_sectors + 1) * _SECTOR


def _inflates(descriptor: int, offset: int, end: int, cluster_size: int) -> bool:
    stream = os.pread(descriptor, end - offset, offset)
    try:
        return (
            len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream, cluster_size))
            == cluster_size
        )
    except zlib.error:
        return False
