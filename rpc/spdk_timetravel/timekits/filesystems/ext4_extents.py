# SPDX-License-Identifier: BSD-3-Clause
"""Reads an ext4 extent tree. The Sleuth Kit fails on a deep one of a sparse file."""

import struct

from .problems import Unreadable
from .region import Region
from .runs import Run

_MAGIC = 0xF30A
_DEEPEST = 5
# A length above this marks blocks that are allocated, but read as zeroes.
_LONGEST_WRITTEN = 32768
_DAMAGED = "it is damaged (the list of its blocks cannot be read)"


def extent_runs(region: Region, root: bytes, block_size: int) -> list[Run]:
    runs = []
    done = 0
    seen: set[int] = set()

    def visit(node: bytes, depth_above: int) -> None:
        nonlocal done
        magic, count, depth = struct.unpack_from("<HH2xH", node)
        entries = node[12 : 12 + 12 * count]
        if magic != _MAGIC or depth >= depth_above or len(entries) != 12 * count:
            raise Unreadable(_DAMAGED)
        if depth:
            for low, high in struct.iter_unpack("<4xIH2x", entries):
                if (block := high << 32 | low) in seen:
                    raise Unreadable(_DAMAGED)
                seen.add(block)
                visit(region.read(block * block_size, block_size), depth)
            return
        for first, length, high, low in struct.iter_unpack("<IHHI", entries):
            if first < done or length == 0:
                raise Unreadable(_DAMAGED)
            done = first + (length - 1) % _LONGEST_WRITTEN + 1
            if length <= _LONGEST_WRITTEN:
                address = (high << 32 | low) * block_size
                runs.append(Run(first * block_size, length * block_size, address))

    visit(root, _DEEPEST + 1)
    return runs
