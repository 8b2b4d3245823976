# SPDX-License-Identifier: BSD-3-Clause
"""The part of a disk that holds one file system, as it reads once its journal is replayed."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

from ..extents import Extent, Extents
from .disk import Disk
from .partitions import Partition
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
    # The extents of the disk that make it up, in order, unless it is all at `start`.
    pieces: tuple[Extent, ...] = ()

    @classmethod
    def of(cls, disk: Disk, partition: Partition) -> Self:
        if len(partition.pieces) > 1:
            return cls(disk, partition.start, partition.size, pieces=partition.pieces)
        return cls(disk, partition.start, min(partition.size, disk.size - partition.start))

    def read(self, address: int, length: int) -> bytes:
        if address < 0 or address + length > self.size:
            raise Unreadable("it refers to blocks beyond the end of the file system")
        data = self._read_in_place(address, length)
        if not self.substitutes:
            return data
        blocks = [block for block in self._blocks(address, length) if block in self.substitutes]
        if not blocks:
            return data
        patched = bytearray(data)
        for block in blocks:
            copy_address, _, prefix = self.substitutes[block]
            copy = self._read_in_place(copy_address, self.substitute_size)
            copy = prefix + copy[len(prefix) :]
            first, end = max(block, address), min(block + len(copy), address + length)
            patched[first - address : end - address] = copy[first - block : end - block]
        return bytes(patched)

    def origins(self, address: int, length: int) -> Iterator[Extent]:
        """The extents of the disk whose writing gave these bytes their value."""
        yield from self.on_disk(address, length)
        for block in self._blocks(address, length):
            if block in self.substitutes:
                yield from self.on_disk(
                    self.substitutes[block].commit_address, self.substitute_size
                )

    def on_disk(self, address: int, length: int) -> Iterator[Extent]:
        if not self.pieces:
            yield self.start + address, length
            return
        end = address + length
        for index in range(bisect_right(self._addresses, address) - 1, len(self.pieces)):
            (offset, size), here = self.pieces[index], self._addresses[index]
            if here >= end:
                return
            first = max(address, here)
            yield offset + first - here, min(end, here + size) - first

    def addresses_of(self, extents: Extents) -> Iterator[Extent]:
        """Where some extents of the disk lie in the region, in order."""
        pieces = self.pieces or ((self.start, self.size),)
        for (start, size), address in zip(pieces, self._addresses, strict=False):
            for offset, length in extents.within(start, size):
                yield address + offset - start, length

    def lines_up_with(self, other: "Region") -> bool:
        """Is each address that both have at the same place on the disk?"""
        size = min(self.size, other.size)
        return list(self.on_disk(0, size)) == list(other.on_disk(0, size))

    @cached_property
    def _addresses(self) -> list[int]:
        """Of each piece, and of the end."""
        return list(accumulate((size for _, size in self.pieces), initial=0))

    def _read_in_place(self, address: int, length: int) -> bytes:
        if not self.pieces:
            return self.disk.read(self.start + address, length)
        return b"".join(self.disk.read(*extent) for extent in self.on_disk(address, length))

    def _blocks(self, address: int, length: int) -> range:
        if not self.substitutes:
            return range(0)
        size = self.substitute_size
        return range(address - address % size, address + length, size)
