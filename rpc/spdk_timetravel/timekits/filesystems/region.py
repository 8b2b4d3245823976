# SPDX-License-Identifier: BSD-3-Clause
"""The part of a disk that holds one file system, as it reads once its journal is replayed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..extents import Extent
from .disk import Disk
from .problems import Unreadable


class Substitute(NamedTuple):
    """A journal's copy of a block."""

    address: int
    # The block that committed it.
    commit_address: int
    # Its first bytes, if the journal had to blank them.
    prefix: bytes


@dataclass(frozen=True)
class Region:
    disk: Disk
    start: int
    size: int
    # By the address of the block that each replaces.
    substitutes: Mapping[int, Substitute] = field(default_factory=dict)
    substitute_size: int = 0

    def read(self, address: int, length: int) -> bytes:
        if address < 0 or address + length > self.size:
            raise Unreadable("it refers to blocks beyond the end of the file system")
        data = self.disk.read(self.start + address, length)
        blocks = [block for block in self._blocks(address, length) if block in self.substitutes]
        if not blocks:
            return data
        patched = bytearray(data)
        for block in blocks:
            copy_address, _, prefix = self.substitutes[block]
            copy = self.disk.read(self.start + copy_address, self.substitute_size)
            copy = prefix + copy[len(prefix) :]
            first, end = max(block, address), min(block + len(copy), address + length)
            patched[first - address : end - address] = copy[first - block : end - block]
        return bytes(patched)

    def origins(self, address: int, length: int) -> Iterator[Extent]:
        """The extents of the disk whose writing gave these bytes their value."""
        yield self.start + address, length
        for block in self._blocks(address, length):
            if block in self.substitutes:
                yield self.start + self.substitutes[block].commit_address, self.substitute_size

    def _blocks(self, address: int, length: int) -> range:
        if not self.substitutes:
            return range(0)
        size = self.substitute_size
        return range(address - address % size, address + length, size)
