# SPDX-License-Identifier: BSD-3-Clause
"""Reads and edits the superblocks of a store that is not loaded."""

import struct
from pathlib import Path

OFFSETS = (0, 524288)
SIZE = 4096
_CRC_AT, _VERSION_AT = 8, 12


def crc32c(data: bytes | bytearray) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def format_versions(image: Path) -> set[int]:
    with image.open("rb") as file:
        start = file.read(OFFSETS[-1] + SIZE)
    return {struct.unpack_from("<I", start, offset + _VERSION_AT)[0] for offset in OFFSETS}


def set_format_version(image: Path, version: int) -> None:
    with image.open("r+b") as file:
        for offset in OFFSETS:
            file.seek(offset)
            block = bytearray(file.read(SIZE))
            assert struct.unpack_from("<I", block, _CRC_AT)[0] == crc32c(block[_VERSION_AT:])
            struct.pack_into("<I", block, _VERSION_AT, version)
            struct.pack_into("<I", block, _CRC_AT, crc32c(block[_VERSION_AT:]))
            file.seek(offset)
            file.write(block)
