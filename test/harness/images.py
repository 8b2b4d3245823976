# SPDX-License-Identifier: BSD-3-Clause
"""Looks into a base's file, and damages it."""

import mmap
import zlib
from pathlib import Path


def checksum(image: Path) -> int:
    crc = 0
    with image.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc


def flip_bit(image: Path, offset: int) -> None:
    with image.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        data[offset] ^= 1
        data.flush()
