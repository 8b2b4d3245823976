# SPDX-License-Identifier: BSD-3-Clause
"""The default text of blkparse.

A request appears once for each stage that it passes. Dispatches (D) are what the device got.
Stacked devices such as dm and md have none, so there the queued requests (Q) count.
"""

import re

from .clock import Clock
from .fields import whole
from .request import SECTOR, Op, Request, ShapeError

_EVENT = re.compile(r"\s*(\d+,\d+)\s+\d+\s+\d+\s+(\S+)\s+\d+\s+([A-Za-z]{1,2})\s+(\S+)\s*(.*)")
_EXTENT = re.compile(r"(\S+)\s+\+\s+(\S+)")
# What follows a flush or a command that is passed through: a process, or the command's bytes.
_NO_EXTENT = re.compile(r"(\d+\s+)?[(\[]")
_SUMMARY = re.compile(
    r"(?i)\s*(CPU\d+ \(|Total \(|(Reads?|Writes?|PC|IO) [a-z .]+:|Throughput \(|Events \(|Skips:"
    r"|Input file )"
)
_OPS = {"D": Op.TRIM, "W": Op.WRITE, "R": Op.READ}


class BlkparseParser:
    def __init__(self, time_unit: str | None = None) -> None:
        self.clock = Clock.of("s", time_unit)

    def parse(self, line: str) -> Request | None:
        event = _EVENT.match(line)
        if not event:
            if _SUMMARY.match(line):
                return None
            raise ShapeError("it is not DEVICE CPU SEQUENCE TIME PID ACTION RWBS, and so on")
        device, time, action, flags, rest = event.groups()
        if action.upper() not in ("D", "Q"):
            return None
        op, offset, length = Op.OTHER, 0, 0
        if extent := _EXTENT.match(rest):
            op = next((op for letter, op in _OPS.items() if letter in flags.upper()), Op.OTHER)
            offset, length = whole("sector", extent[1]) * SECTOR, whole("size", extent[2]) * SECTOR
        elif not _NO_EXTENT.match(rest):
            raise ValueError("it has no SECTOR + COUNT")
        moment = self.clock.microseconds(time)
        return Request(moment, device, op, offset, length, is_fallback=action in "Qq")
