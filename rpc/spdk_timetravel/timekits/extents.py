# SPDX-License-Identifier: BSD-3-Clause
"""A list of byte ranges, compact enough for the millions that a fragmented disk has."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator

# An offset and a length.
Extent = tuple[int, int]


class Extents:
    def __init__(self, extents: Iterable[Extent] = ()) -> None:
        self._starts = array("Q")
        self._ends = array("Q")
        self.total = 0
        for offset, length in extents:
            self.add(offset, length)

    def add(self, offset: int, length: int) -> None:
        """Extends the last one instead, if this starts inside it or at its end."""
        if not (self._ends and self._starts[-1] <= offset <= self._ends[-1]):
            self._starts.append(offset)
            self._ends.append(offset)
        growth = max(0, offset + length - self._ends[-1])
        self._ends[-1] += growth
        self.total += growth

    def __iter__(self) -> Iterator[Extent]:
        for start, end in zip(self._starts, self._ends, strict=True):
            yield start, end - start

    def within(self, offset: int, length: int) -> Iterator[Extent]:
        """The parts that lie in a range. The extents must have been added in order."""
        for index in range(bisect_right(self._ends, offset), len(self._ends)):
            start = max(offset, self._starts[index])
            if start >= offset + length:
                return
            yield start, min(offset + length, self._ends[index]) - start

    def overlaps(self, offset: int, length: int) -> bool:
        return any(self.within(offset, length))

    def batches(self, most_extents: int, most_bytes: int) -> Iterator[list[Extent]]:
        batch: list[Extent] = []
        room = most_bytes
        for start, end in zip(self._starts, self._ends, strict=True):
            offset = start
            while offset < end:
                length = min(end - offset, room)
                batch.append((offset, length))
                offset += length
                room -= length
                if room == 0 or len(batch) == most_extents:
                    yield batch
                    batch, room = [], most_bytes
        if batch:
            yield batch
