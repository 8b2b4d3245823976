# SPDX-License-Identifier: BSD-3-Clause
"""What every format is read into."""

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from .clock import Clock

SECTOR = 512
# Entropy is in thousandths of 8 bits a byte.
MAX_ENTROPY = 1000
NO_ENTROPY = -1


class TraceError(Exception):
    """The trace cannot be used. The message says why."""


class ShapeError(ValueError):
    """A line does not even have the fields of the format, let alone good values in them."""


class Op(IntEnum):
    READ = 0
    WRITE = 1
    TRIM = 2
    # Moves no data, as a flush does not.
    OTHER = 3


class Request(NamedTuple):
    """The time is in microseconds, from any origin. Offset and length are in bytes."""

    time: int
    device: str
    op: Op
    offset: int
    length: int
    entropy: int = NO_ENTROPY
    # It counts only if its device has no other kind of request.
    is_fallback: bool = False


class Parser(Protocol):
    """Reads the lines of one file, in order."""

    # What its times are read with. A header can change it.
    clock: "Clock"

    def parse(self, line: str) -> Request | None:
        """None for a line of the format that is no request. Raises ValueError for any other."""
