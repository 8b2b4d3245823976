# SPDX-License-Identifier: BSD-3-Clause
"""Many requests, kept by column, since a trace can have millions."""

from array import array
from collections.abc import Iterable
from typing import Self

from .request import Request


class Columns:
    def __init__(self) -> None:
        self.lines = array("q")
        self.times = array("q")
        # Indexes into a list of names that the reader keeps.
        self.devices = array("i")
        self.ops = array("b")
        self.offsets = array("q")
        self.lengths = array("q")
        self.entropies = array("h")

    def __len__(self) -> int:
        return len(self.times)

    def append(self, line: int, device: int, request: Request) -> None:
        self.lines.append(line)
        self.times.append(request.time)
        self.devices.append(device)
        self.ops.append(request.op)
        self.offsets.append(request.offset)
        self.lengths.append(request.length)
        self.entropies.append(request.entropy)

    def extend(self, other: Self) -> None:
        for name, column in vars(self).items():
            column.extend(getattr(other, name))

    def keep(self, indexes: Iterable[int]) -> None:
        """Only these, in this order."""
        order = list(indexes)
        for name, column in vars(self).items():
            setattr(self, name, array(column.typecode, map(column.__getitem__, order)))
