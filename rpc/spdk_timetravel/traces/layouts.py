# SPDX-License-Identifier: BSD-3-Clause
"""The formats that are tables: their columns, and their units."""

import re

from .clock import Clock
from .fields import entropy, operation, quote, split, whole
from .request import SECTOR, Op, Request
from .table import Layout, TableParser

_WORDS = {"r": Op.READ, "read": Op.READ, "w": Op.WRITE, "write": Op.WRITE}
_SSDSIM_OPS = {"0": Op.WRITE, "1": Op.READ}
_DISKSIM_READ = 0x1
_SCSI_OPS = dict.fromkeys((0x08, 0x28, 0x88, 0xA8), Op.READ) | dict.fromkeys(
    (0x0A, 0x2A, 0x8A, 0xAA, 0x2E, 0x8E, 0xAE), Op.WRITE
)

_TIME = "timestamp|time"
_OP = "type|op|opcode|iotype|operation|rw|readwrite"
_BYTES = "size|length|len|bytes"
_SECTOR = "sector|lba|lbn|lsn"
_RESPONSE = "responsetime|response|latency"


def _sectors(name: str, text: str) -> int:
    return whole(name, text) * SECTOR


def _device(text: str) -> str:
    return str(whole("device", text))


def _msr(time: int, host: str, disk: str, op: str, offset: str, size: str) -> Request:
    return Request(
        time,
        f"{host.lower()}_{_device(disk)}",
        operation(op, _WORDS),
        whole("offset", offset),
        whole("size", size),
    )


def _cloudphysics(version: str, time: int, op: str, size: str, sector: str) -> Request:
    whole("version", version)
    if not re.fullmatch(r"(?i)(0x)?[0-9a-f]{1,2}", op):
        raise ValueError(f"operation {quote(op)} is not a SCSI code in hexadecimal, such as 2a")
    kind = _SCSI_OPS.get(int(op, 16), Op.OTHER)
    length = whole("size", size) if kind == Op.OTHER else _whole_sectors(size)
    return Request(time, "", kind, _sectors("sector", sector), length)


def _disksim(time: int, device: str, sector: str, count: str, flags: str) -> Request:
    if not re.fullmatch(r"(?i)(0x)?[0-9a-f]{1,8}", flags):
        raise ValueError(f"flags {quote(flags)} are not hexadecimal, such as 1 for a read")
    op = Op.READ if int(flags, 16) & _DISKSIM_READ else Op.WRITE
    return Request(time, _device(device), op, _sectors("sector", sector), _sectors("size", count))


def _ssdsim(time: int, device: str, sector: str, count: str, op: str) -> Request:
    return Request(
        time,
        _device(device),
        operation(op, _SSDSIM_OPS),
        _sectors("sector", sector),
        _sectors("size", count),
    )


def _fiu(
    time: int, _pid: str, _process: str, sector: str, count: str, op: str, major: str, minor: str
) -> Request:
    return Request(
        time,
        f"{_device(major)},{_device(minor)}",
        operation(op, _WORDS),
        _sectors("sector", sector),
        _sectors("size", count),
    )


def _whole_sectors(size: str) -> int:
    """In a format that is all numbers, little else tells a trace from another table."""
    length = whole("size", size)
    if length % SECTOR:
        raise ValueError(f"size {length} is not a multiple of {SECTOR} bytes")
    return length


def _ransap_read(sec: str, nsec: str, sector: str, size: str) -> Request:
    time = whole("seconds", sec) * 1_000_000 + whole("nanoseconds", nsec) // 1000
    return Request(time, "", Op.READ, _sectors("sector", sector), _whole_sectors(size))


def _ransap_write(sec: str, nsec: str, sector: str, size: str, share: str) -> Request:
    return _ransap_read(sec, nsec, sector, size)._replace(op=Op.WRITE, entropy=entropy(share))


def _alibaba(device: str, op: str, offset: str, size: str, time: int) -> Request:
    return Request(
        time,
        _device(device),
        operation(op, _WORDS),
        whole("offset", offset),
        whole("length", size),
    )


def _systor(time: int, _response: str, op: str, lun: str, offset: str, size: str) -> Request:
    # The published files have requests of no type.
    kind = operation(op, _WORDS) if op else Op.OTHER
    return Request(time, _device(lun), kind, whole("offset", offset), whole("size", size))


def _spc(unit: str, sector: str, size: str, op: str, time: int) -> Request:
    return Request(
        time,
        _device(unit),
        operation(op, _WORDS),
        _sectors("sector", sector),
        whole("size", size),
    )


MSR = Layout(
    (_TIME, "hostname|host", "disknumber|disk", _OP, "offset", _BYTES, _RESPONSE),
    _msr,
    unused=1,
    time_column=0,
    time_unit="100ns",
)
CLOUDPHYSICS = Layout(
    ("version|ver", _TIME, f"{_OP}|cmd", _BYTES, _SECTOR), _cloudphysics, time_column=1
)
SSDSIM = Layout(
    (f"{_TIME}|ns", "device|dev", _SECTOR, "size|sectors", _OP),
    _ssdsim,
    time_column=0,
    time_unit="ns",
)
DISKSIM = Layout(
    (
        f"{_TIME}|ms",
        "device|dev|devno",
        f"{_SECTOR}|blkno",
        "size|sectors|bcount",
        f"{_OP}|flags|flag",
    ),
    _disksim,
    time_column=0,
    time_unit="ms",
)
ALIBABA = Layout(
    ("deviceid|device|volumeid", _OP, "offset", _BYTES, _TIME), _alibaba, time_column=4
)
SYSTOR = Layout(
    (_TIME, _RESPONSE, _OP, "lun", "offset", _BYTES), _systor, time_column=0, time_unit="s"
)
SPC = Layout(
    ("asu", _SECTOR, _BYTES, _OP, f"{_TIME}|seconds"),
    _spc,
    is_open=True,
    time_column=4,
    time_unit="s",
)

_FIU = Layout(
    (f"{_TIME}|ts|ns", "pid", "process", _SECTOR, "size|sectors", _OP, "major", "minor", "md5"),
    _fiu,
    unused=1,
    time_column=0,
    time_unit="ns",
)
_RANSAP = ("sec|s|seconds", "nsec|ns|nanoseconds", _SECTOR, _BYTES)
_RANSAP_READ = Layout(_RANSAP, _ransap_read)
_RANSAP_WRITE = Layout((*_RANSAP, "entropy|entropy1", "entropy2"), _ransap_write, unused=1)


class FiuParser(TableParser):
    """A process's name may have spaces or commas in it."""

    _PROCESS = re.compile(r"^(\s*\d+\s+\d+ +).+?(?=( +\d+){2} +\w+( +\d+){2} +\w+\s*$)")

    def __init__(self, time_unit: str | None = None) -> None:
        super().__init__(_FIU, time_unit)

    def parse(self, line: str) -> Request | None:
        return super().parse(self._PROCESS.sub(r"\1-", line))


class RansapParser:
    """A run has a file of reads and one of writes, which has more columns."""

    def __init__(self, time_unit: str | None = None) -> None:
        """Its times have two columns, so no unit applies to them."""
        self.clock = Clock("s")
        self._chosen: TableParser | None = None

    def parse(self, line: str) -> Request | None:
        if self._chosen:
            return self._chosen.parse(line)
        width = sum(map(bool, split(line)))
        parser = TableParser(_RANSAP_WRITE if width > len(_RANSAP) else _RANSAP_READ)
        request = parser.parse(line)
        if width >= len(_RANSAP):
            self._chosen = parser
        return request
