# SPDX-License-Identifier: BSD-3-Clause
"""What FAT and exFAT share: chains of clusters, directories of slots, and DOS's times."""

import struct
import time
from calendar import timegm
from collections.abc import Iterator, Sequence
from functools import lru_cache

from .problems import Damaged
from .region import Region
from .runs import Layout, Run, any_overlap, pieces

SLOT_SIZE = 32
INVALID_DIRECTORY = "a block of the directory is invalid"
_FIRST = 2
# The table is read in pages of this many links.
_PAGE = 1024


class Clusters:
    def __init__(
        self, region: Region, table: int, bits: int, start: int, size: int, count: int
    ) -> None:
        """`bits` is the width of a link in the table: 12, 16, 28 or, for exFAT, 32."""
        self._region = region
        self._table = table
        self._bits = bits
        self._start = start
        self._size = size
        self._end = _FIRST + count
        self._pages: dict[int, Sequence[int]] = {}
        self._directories: dict[int, int] = {}

    def file(self, first: int, size: int) -> list[Run]:
        runs = self._chain(first, size)
        if sum(run.length for run in runs) < size:
            raise Damaged("its chain of clusters ends early")
        return runs

    def directory(self, first: int, largest: int) -> list[Run]:
        """Of one that has no size but that of its chain."""
        runs = self._chain(first, largest + 1)
        if sum(run.length for run in runs) > largest:
            raise Damaged("the directory is too large")
        return runs

    def in_a_row(self, first: int, size: int) -> list[Run]:
        if not _FIRST <= first <= self._end + -size // self._size:
            raise Damaged("it has blocks beyond the end of the file system")
        return [Run(0, size, self._start + (first - _FIRST) * self._size)]

    def slots(self, inode: int, layout: Layout) -> Iterator[tuple[int, bytes]]:
        """Of a directory, each with its address."""
        if not layout.runs:
            raise Damaged("a directory without blocks")
        # Each name has an inode of its own here, so a walk cannot notice this.
        if self._directories.setdefault(layout.runs[0].address, inode) != inode:
            raise Damaged("a loop, or a second name, of a directory")
        for run in layout.runs:
            for address, length in pieces(run.address, run.length):
                data = self._region.read(address, length)
                for at in range(0, length - SLOT_SIZE + 1, SLOT_SIZE):
                    yield address + at, data[at : at + SLOT_SIZE]

    def _chain(self, cluster: int, wanted: int) -> list[Run]:
        """Up to its end, or until it has the bytes that are wanted."""
        runs: list[Run] = []
        starts = set()
        offset, last_link = 0, (1 << self._bits) - 8
        while offset < wanted and cluster < last_link:
            if not _FIRST <= cluster < self._end or cluster in starts:
                raise Damaged("its chain of clusters is broken")
            starts.add(cluster)
            first = last = cluster
            limit = min(self._end, first - (offset - wanted) // self._size) - 1
            while (cluster := self._next(last)) == last + 1 and last < limit:
                last = cluster
            length = (last + 1 - first) * self._size
            runs.append(Run(offset, length, self._start + (first - _FIRST) * self._size))
            offset += length
        if len(runs) > 1 and any_overlap((run.address, run.length) for run in runs):
            raise Damaged("its chain of clusters is broken")
        return runs

    def _next(self, cluster: int) -> int:
        number, index = divmod(cluster, _PAGE)
        if number not in self._pages:
            self._pages[number] = self._read_page(number * _PAGE)
        return self._pages[number][index] & (1 << self._bits) - 1

    def _read_page(self, first: int) -> Sequence[int]:
        count = min(_PAGE, self._end - first)
        width = 32 if self._bits == 28 else self._bits
        data = self._region.read(self._table + first * width // 8, -(-count * width // 8))
        if width == 12:
            links = int.from_bytes(data, "little")
            return [links >> 12 * index & 0xFFF for index in range(count)]
        return struct.unpack(f"<{count}{'H' if width == 16 else 'I'}", data)


@lru_cache(maxsize=4096)
def dos_time_ns(stamp: int, hundredths: int = 0, utc_offset: int | None = None) -> int:
    """`stamp` has the date above the time. Without an offset, in seconds, it is taken as local."""
    year, month, day = 1980 + (stamp >> 25), stamp >> 21 & 15, stamp >> 16 & 31
    clock = stamp >> 11 & 31, stamp >> 5 & 63, (stamp & 31) * 2
    fields = year, min(max(month, 1), 12), max(day, 1), *clock, 0, 0, -1
    seconds = int(time.mktime(fields)) if utc_offset is None else timegm(fields) - utc_offset
    return seconds * 10**9 + hundredths * 10**7


def serial_number(serial: int) -> str:
    return f"{serial >> 16:04X}-{serial & 0xFFFF:04X}"
