# SPDX-License-Identifier: BSD-3-Clause
"""The vendor-specific NVMe commands, written from docs/guest.md."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from harness.checks import wait_until
from spdk_timetravel.nvme_tcp import Command, NvmeError, NvmeHost

ADDR_QUERY, ADDR_QUERY_RANGE, ADDR_QUERY_ALL = 0xC2, 0xC6, 0xCA
TIME_QUERY, TIME_QUERY_RANGE, TIME_QUERY_ALL = 0xD2, 0xD6, 0xDA
ROLLBACK, ROLLBACK_ALL, RANGE_MOVE = 0xE2, 0xE6, 0xE9

INVALID_OPCODE, INVALID_FIELD, ACCESS_DENIED = 0x001, 0x002, 0x286
BUSY, NO_SUCH_POINT, PURGED, TOO_LARGE = 0x1C0, 0x1C1, 0x1C2, 0x1C3

# Add a value to one of these to make a point.
SEQ, AGE, UNIX_TIME = 1 << 56, 2 << 56, 3 << 56
DATA, DRY_RUN = 1 << 31, 1 << 30
OPS = ["write", "zero", "rollback", "clone"]


class Entry(NamedTuple):
    lba: int
    blocks: int
    seq: int
    microseconds: int
    op: int
    data: bytes


def dwords(lba: int = 0, count: int = 0, since: int = 0, until: int = 0, flags: int = 0) -> bytes:
    return struct.pack("<QQIIQ", since, lba, flags | count, 0, until)


def send(host: NvmeHost, opcode: int, fields: bytes, payload: bytes = b"", size: int = 0) -> bytes:
    """Tries again while the target is busy, as a guest should."""
    tries: list[Command] = []

    def is_answered() -> bool:
        tries.append(host.start_passthru(opcode, fields, payload, size))
        return status_of(tries[-1]) != BUSY

    wait_until(is_answered, "the target to take a command")
    return tries[-1].wait()


def status_of(command: Command) -> int:
    try:
        command.wait()
    except NvmeError as error:
        return error.status
    return 0


def query(host: NvmeHost, opcode: int, size: int = 4096, **fields: int) -> list[Entry]:
    """Follows the replies to the end."""
    entries, following, more = [], dwords(**fields), True
    while more:
        reply = send(host, opcode, following, size=size)
        count, more, _, page_size, following = struct.unpack_from("<QQQQ32s", reply)
        each = page_size if fields.get("flags", 0) & DATA else 0
        data = reply[64 + 40 * count :]
        for i in range(count):
            lba, blocks, seq, time, op = struct.unpack_from("<5Q", reply, 64 + 40 * i)
            entries.append(Entry(lba, blocks, seq, time, op, data[i * each : (i + 1) * each]))
        assert not any(data[count * each :]), "the reply ends in stale bytes"
    return entries


def roll_back(host: NvmeHost, opcode: int, **fields: int) -> tuple[int, int]:
    """Returns the pages that changed, and the seq that undoes it."""
    pages, undo = struct.unpack("<QQ", send(host, opcode, dwords(**fields), size=16))
    return pages, undo


def move(host: NvmeHost, *ranges: tuple[int, int, int]) -> None:
    payload = b"".join(struct.pack("<3Q", *one) for one in ranges)
    send(host, RANGE_MOVE, dwords(lba=len(ranges)), payload)


@contextmanager
def fails_with(status: int) -> Iterator[None]:
    with pytest.raises(NvmeError) as error:
        yield
    assert error.value.status == status
