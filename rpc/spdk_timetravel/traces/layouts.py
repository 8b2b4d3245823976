# SPDX-License-Identifier: BSD-3-Clause
"""The formats that are tables: their columns, and their units."""

import re

from .fields import entropy, operation, quote, seconds, split, whole
from .request import SECTOR, Op, Request
from .table import Layout, TableParser

_WORDS = {"r": Op.READ, "read": Op.READ, "w": Op.WRITE, "write": Op.WRITE}
_SSDSIM_OPS = {"0": Op.WRITE, "1": Op.READ}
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


def _msr(time: str, host: str, disk: str, op: str, offset: str, size: str) -> Request:
    return Request(
        whole("time", time) // 10,
        f"{host.lower()}_{_device(disk)}",
        operation(op, _WORDS),
        whole("offset", offset),
        whole("size", size),
    )


def _cloudphysics(version: str, time: str, op: str, size: str, sector: str) -> Request:
    whole("version", version)
    if not re.fullmatch(r"(?i)(0x)?[0-9a-f]{1,2}", op):
        raise ValueError(f"operation {quote(op)} is not a SCSI code in hexadecimal, such as 2a")
    kind = _SCSI_OPS.get(int(op, 16), Op.OTHER)
    length = whole("size", size) if kind == Op.OTHER else _whole_sectors(size)
    return Request(whole("time", time), "", kind, _sectors("sector", sector), length)


def _ssdsim(time: str, device: str, sector: str, count: str, op: str) -> Request:
    return Request(
        whole("time", time) // 1000,
        _device(device),
        operation(op, _SSDSIM_OPS),
        _sectors("sector", sector),
        _sectors("size", count),
    )


def _fiu(
    time: str, _pid: str, _process: str, sector: str, count: str, op: str, major: str, minor: str
) -> Request:
    return Request(
        whole("time", time) // 1000,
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


def _alibaba(device: str, op: str, offset: str, size: str, time: str) -> Request:
    return Request(
        whole("time", time),
        _device(device),
        operation(op, _WORDS),
        whole("offset", offset),
        whole("length", size),
    )


def _systor(time: str, _response: str, op: str, lun: str, offset: str, size: str) -> Request:
    # The published files have requests of no type.
    kind = operation(op, _WORDS) if op else Op.OTHER
    return Request(seconds(time), _device(lun), kind, whole("offset", offset), whole("size", size))


def _spc(unit: str, sector: str, size: str, op: str, time: str) -> Request:
    return Request(
        seconds(time),
        _device(unit),
        operation(op, _WORDS),
        _sectors("sector", sector),
        whole("size", size),
    )


MSR = Layout(
    (_TIME, "hostname|host", "disknumber|disk", _OP, "offset", _BYTES, _RESPONSE), _msr, unused=1
)
CLOUDPHYSICS = Layout(("version|ver", _TIME, f"{_OP}|cmd", _BYTES, _SECTOR), _cloudphysics)
SSDSIM = Layout((f"{_TIME}|ns", "device|dev", _SECTOR, "size|sectors", _OP), _ssdsim)
ALIBABA = Layout(("deviceid|device|volumeid", _OP, "offset", _BYTES, _TIME), _alibaba)
SYSTOR = Layout((_TIME, _RESPONSE, _OP, "lun", "offset", _BYTES), _systor)
SPC = Layout(("asu", _SECTOR, _BYTES, _OP, f"{_TIME}|seconds"), _spc, is_open=True)

_FIU = Layout(
    (f"{_TIME}|ts|ns", "pid", "process", _SECTOR, "size|sectors", _OP, "major", "minor", "md5"),
    _fiu,
    unused=1,
)
_RANSAP = ("sec|s|seconds", "nsec|ns|nanoseconds", _SECTOR, _BYTES)
_RANSAP_READ = Layout(_RANSAP, _ransap_read)
_RANSAP_WRITE = Layout((*_RANSAP, "entropy|entropy1", "entropy2"), _ransap_write, unused=1)


class FiuParser(TableParser):
    """A process's name may have spaces or commas in it."""

    _PROCESS = re.compile(r"^(\s*\d+\s+\d+ +).+?(?=( +\d+){2} +\w+( +\d+){2} +\w+\s*$)")

    def __init__(self) -> None:
        super().__init__(_FIU)

    def parse(self, line: str) -> Request | None:
        return super().parse(self._PROCESS.sub(r"\1-", line))


class RansapParser:
    """A run has a file of reads and one of writes, which has more columns."""

    def __init__(self) -> None:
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
