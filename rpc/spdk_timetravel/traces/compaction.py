# SPDX-License-Identifier: BSD-3-Clause
"""Lays the pages that a trace reads or writes side by side, device after device.

Order and overlaps stay, and so does each request's place within its pages.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from .columns import Columns
from .request import NO_ENTROPY, SECTOR, Op

# Wider than any device, so that all of them fit in one range of addresses.
_DEVICE_SHIFT = 64
_LETTERS = "RWT"


class Compaction:
    def __init__(self, requests: Columns, page_size: int) -> None:
        self._requests = requests
        self._starts: list[int] = []
        self._ends: list[int] = []
        # A trim often covers a whole disk, so it adds no pages of its own.
        for start, end in sorted(
            {
                extent
                for extent, op in zip(self._extents(page_size), requests.ops, strict=True)
                if op != Op.TRIM
            }
        ):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)
        sizes = (end - start for start, end in zip(self._starts, self._ends, strict=True))
        self._places = list(accumulate(sizes, initial=0))
        self.size = self._places[-1]

    def lines(self) -> Iterator[str]:
        """The requests as tt_sim reads them: in whole sectors, and timed from the first."""
        requests = self._requests
        for index, (start, end) in enumerate(self._extents(SECTOR)):
            offset, entropy = self._place(start), requests.entropies[index]
            if length := self._place(end) - offset:
                yield (
                    f"{requests.times[index] - requests.times[0]} {_LETTERS[requests.ops[index]]} "
                    f"{offset} {length}{'' if entropy == NO_ENTROPY else f' {entropy}'}\n"
                )

    def _extents(self, unit: int) -> Iterator[tuple[int, int]]:
        requests = self._requests
        for device, offset, length in zip(
            requests.devices, requests.offsets, requests.lengths, strict=True
        ):
            start = (device << _DEVICE_SHIFT) + offset
            end = start + length
            yield start - start % unit, end + -end % unit

    def _place(self, address: int) -> int:
        """How many bytes of the touched pages lie before it."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return 0
        return self._places[index] + min(address, self._ends[index]) - self._starts[index]
