# SPDX-License-Identifier: BSD-3-Clause
"""Looks into a base's file, and damages it."""

import mmap
import zlib
from pathlib import Path


def checksum(image: Path) -> int:
    return zlib.crc32(image.read_bytes())


def flip_bit(image: Path, offset: int) -> None:
    with image.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        data[offset] ^= 1
        data.flush()
