# SPDX-License-Identifier: BSD-3-Clause
"""Where a file's bytes lie in its file system."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Self

from ..extents import Extent
from .problems import Damaged
from .region import Region

_PIECE = 4 << 20


class Run(NamedTuple):
    """Bytes of a file that lie together, at `address`. A file's runs are in order of offset."""

    offset: int
    length: int
    address: int


@dataclass(frozen=True)
class Layout:
    runs: tuple[Run, ...] = ()
    # The parts of the file that are not holes.
    data: tuple[Extent, ...] = ()
    # The content, if it lies in the file's record.
    inline: bytes | None = None
    compressed: bool = False
    # Where the runs are listed, if that is not in the file's record alone.
    index: tuple[Extent, ...] = field(default=(), compare=False)

    @classmethod
    def of_runs(cls, runs: Iterable[Run], size: int, index: tuple[Extent, ...] = ()) -> Self:
        """Leaves out what lies beyond the size."""
        kept = tuple(
            Run(offset, min(length, size - offset), address)
            for offset, length, address in runs
            if offset < size
        )
        return cls(kept, tuple((run.offset, run.length) for run in kept), index=index)

    @classmethod
    def of_bytes(cls, content: bytes, size: int) -> Self:
        """If the size is larger, the rest is a hole."""
        return cls(data=((0, min(size, len(content))),), inline=content[:size])

    @property
    def data_bytes(self) -> int:
        return sum(length for _, length in self.data)

    def read(self, region: Region, offset: int, length: int) -> bytes:
        """As it is stored. Holes read as zeroes."""
        if self.inline is not None:
            return self.inline[offset : offset + length].ljust(length, b"\0")
        index = max(0, bisect_right(self.runs, offset, key=lambda run: run.offset) - 1)
        if self.runs and 0 <= offset - (run := self.runs[index]).offset <= run.length - length:
            return region.read(run.address + offset - run.offset, length)
        data = bytearray(length)
        while index < len(self.runs) and (run := self.runs[index]).offset < offset + length:
            first, end = max(offset, run.offset), min(offset + length, run.offset + run.length)
            if first < end:
                address = run.address + first - run.offset
                data[first - offset : end - offset] = region.read(address, end - first)
            index += 1
        return bytes(data)


def any_overlap(extents: Iterable[Extent]) -> bool:
    return any(start + length > later for (start, length), (later, _) in pairwise(sorted(extents)))


def address_of(runs: Sequence[Run], offset: int) -> int:
    index = bisect_right(runs, offset, key=lambda run: run.offset) - 1
    if index < 0 or offset >= runs[index].offset + runs[index].length:
        raise Damaged("a block is missing")
    return runs[index].address + offset - runs[index].offset


def pieces(offset: int, length: int) -> Iterator[Extent]:
    """An extent, in lengths that are fit to read at once."""
    for start in range(offset, offset + length, _PIECE):
        yield start, min(_PIECE, offset + length - start)
