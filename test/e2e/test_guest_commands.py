# SPDX-License-Identifier: BSD-3-Clause
"""A guest queries and rolls back its own volume with vendor-specific NVMe commands."""

import base64
from datetime import UTC, datetime, timedelta

import pytest

from harness import vendor_commands as vendor
from harness.bases import FileBase
from harness.checks import bdev_names
from harness.lab import Lab
from harness.siblings import add_volume, destroy
from harness.vendor_commands import SEQ, dwords, fails_with, move, query, roll_back
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import (
    INVALID_NAMESPACE,
    LBA_OUT_OF_RANGE,
    READ_ONLY_RANGE,
)


def microseconds(time: str) -> int:
    since_1970 = datetime.fromisoformat(time) - datetime.fromtimestamp(0, UTC)
    return since_1970 // timedelta(microseconds=1)


def by_rpc(volume: Volume, method: str, **params: object) -> list[vendor.Entry]:
    entries = [
        vendor.Entry(
            entry["lba"],
            entry["count"],
            entry["seq"],
            microseconds(entry["time"]),
            vendor.OPS.index(entry["op"]),
            base64.b64decode(entry.get("data", "")),
        )
        for entry in volume.entries(method, **params)
    ]
    assert entries
    return entries


@pytest.mark.parametrize(("block_size", "page_size"), [(4096, 4096), (512, 65536)])
def test_queries_give_what_the_rpcs_give(lab: Lab, block_size: int, page_size: int) -> None:
    volume = Volume(
        lab, FileBase(lab), block_size=block_size, page_size=page_size, guest_access="query"
    )
    other, page, host = add_volume(volume, "other", 1), page_size // block_size, volume.host
    points = []
    for step in range(3):
        volume.write(step * page, 2 * page)
        other.overwrite()
        volume.write(page, page)
        volume.write(9 * page, page)
        points.append(volume.mark())
    volume.trim(2 * page, page)
    # One seq with several entries, so that a reply ends inside it.
    volume.rollback_all(points[0], force=True)
    since, until = points[0], points[2]
    span = {"lba": page - 1, "count": 10 * page}

    for opcode, method, names in [
        (vendor.ADDR_QUERY, "tt_addr_query", {"until": "at"}),
        (vendor.ADDR_QUERY_RANGE, "tt_addr_query_range", {"since": "since", "until": "until"}),
        (vendor.ADDR_QUERY_ALL, "tt_addr_query_all", {}),
        (vendor.TIME_QUERY, "tt_time_query", {"since": "since"}),
        (vendor.TIME_QUERY_RANGE, "tt_time_query_range", {"since": "since", "until": "until"}),
        (vendor.TIME_QUERY_ALL, "tt_time_query_all", {}),
    ]:
        given, where = {"since": since, "until": until}, span if "addr" in method else {}
        fields = where | {field: SEQ + given[field].seq for field in names}
        params = where | {name: given[field].at for field, name in names.items()}
        for size in (104, 4096):
            assert query(host, opcode, size, **fields) == by_rpc(volume, method, **params)
        if where:
            with_data = query(host, opcode, 128 * 1024, flags=vendor.DATA, **fields)
            assert with_data == by_rpc(volume, method, data=True, **params)

    by_time = query(host, vendor.TIME_QUERY, since=vendor.UNIX_TIME + microseconds(since.time))
    assert by_time == by_rpc(volume, "tt_time_query", since=since.at)
    by_age = query(host, vendor.TIME_QUERY, since=vendor.AGE + 3600)
    assert by_age == by_rpc(volume, "tt_time_query_all")


def test_rollbacks_and_moves_last(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512, reactors=2, guest_access="rollback")
    first, second = volume.overwrite(), volume.overwrite()
    part = {"lba": 3, "count": 20, "until": SEQ + first.seq}
    assert roll_back(volume.host, vendor.ROLLBACK, flags=vendor.DRY_RUN, **part) == (3, second.seq)
    volume.check()
    assert roll_back(volume.host, vendor.ROLLBACK, **part) == (3, second.seq)
    volume.model[volume.span(3, 20)] = first.data[volume.span(3, 20)]
    volume.check()

    before = volume.mark()
    move(volume.host, (0, 800, 16), (64, 1600, 8))
    for source, target, count in [(0, 800, 16), (64, 1600, 8)]:
        volume.model[volume.span(target, count)] = before.data[volume.span(source, count)]
        volume.model[volume.span(source, count)] = bytes(count * volume.block_size)
    moved = volume.mark()
    assert moved.seq == before.seq + 1
    volume.check()

    assert roll_back(volume.host, vendor.ROLLBACK_ALL, until=SEQ + first.seq) == (512, moved.seq)
    volume.model[:] = first.data
    volume.kill()
    volume.start()
    volume.check(first, second, before, moved)


def test_the_policy_decides_and_a_view_refuses(volume: Volume) -> None:
    first = volume.overwrite()
    volume.overwrite()
    view = volume.view("past", first.at)
    for access in ("none", "query", "rollback", "none"):
        volume.call("bdev_tt_set_policy", guest_access=access)
        for host, allowed in [(volume.host, access), (view, "none")]:
            if allowed == "none":
                with fails_with(vendor.ACCESS_DENIED):
                    query(host, vendor.ADDR_QUERY_ALL, count=1)
            else:
                assert len(query(host, vendor.ADDR_QUERY_ALL, count=1)) == 2
            if allowed != "rollback":
                with fails_with(vendor.ACCESS_DENIED):
                    roll_back(host, vendor.ROLLBACK_ALL, until=SEQ + first.seq)
                with fails_with(vendor.ACCESS_DENIED):
                    move(host, (0, 1, 1))
            with fails_with(vendor.INVALID_OPCODE):
                query(host, 0xFE)
    volume.check()


def test_bad_commands_say_why_and_change_nothing(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512, guest_access="rollback")
    first, host = volume.overwrite(), volume.host
    last, to = volume.overwrite(), SEQ + first.seq
    volume.call("tt_range_set_attr", lba=80, count=8, immutable=True)
    volume.call("tt_purge", lba=160, count=8)
    for status, opcode, fields, size in [
        (vendor.INVALID_FIELD, vendor.ADDR_QUERY, dwords(), 4096),
        (vendor.INVALID_FIELD, vendor.ADDR_QUERY, dwords(0, 1), 0),
        (vendor.INVALID_FIELD, vendor.ADDR_QUERY, dwords(0, 1, flags=vendor.DATA), 4096),
        (vendor.INVALID_FIELD, vendor.ADDR_QUERY, dwords(0, 1, until=4 << 56), 4096),
        (vendor.INVALID_FIELD, vendor.TIME_QUERY_ALL, dwords(since=to), 4096),
        (vendor.INVALID_FIELD, vendor.TIME_QUERY_RANGE, dwords(until=to), 4096),
        (vendor.INVALID_FIELD, vendor.ROLLBACK, dwords(0, 8), 16),
        (LBA_OUT_OF_RANGE, vendor.ADDR_QUERY, dwords(volume.blocks - 1, 2), 4096),
        (vendor.NO_SUCH_POINT, vendor.ROLLBACK, dwords(0, 8, until=to + 10**6), 16),
        (vendor.NO_SUCH_POINT, vendor.ROLLBACK, dwords(0, 8, until=vendor.AGE + 3600), 16),
        (READ_ONLY_RANGE, vendor.ROLLBACK_ALL, dwords(until=to), 16),
        (vendor.PURGED, vendor.ROLLBACK, dwords(160, 8, until=to), 16),
    ]:
        with fails_with(status):
            vendor.send(host, opcode, fields, size=size)
    for status, ranges in [
        (vendor.INVALID_FIELD, []),
        (vendor.INVALID_FIELD, [(1, 800, 8)]),
        (vendor.INVALID_FIELD, [(0, 8, 16)]),
        (vendor.INVALID_FIELD, [(0, 800, 8)] * 121),
        (LBA_OUT_OF_RANGE, [(0, 800, 8), (2**64 - 8, 8, 16)]),
        (READ_ONLY_RANGE, [(0, 800, 8), (80, 808, 8)]),
    ]:
        with fails_with(status):
            move(host, *ranges)
    assert volume.mark().seq == last.seq
    volume.check()


def test_a_long_query_goes_on_and_a_long_change_is_refused(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab, size_mib=1024), guest_access="rollback")
    volume.call("bdev_tt_resize", size_mib=32768)
    start, lbas = volume.mark(), [5, 65535, 65536, 200_000]
    for lba in lbas:
        volume.host.write(lba, b"x" * 4096)
    reply = vendor.send(volume.host, vendor.ADDR_QUERY_ALL, dwords(0, 300_000), size=4096)
    assert (reply[0], reply[8]) == (2, 1)
    assert [e.lba for e in query(volume.host, vendor.ADDR_QUERY_ALL, count=300_000)] == lbas

    with fails_with(vendor.TOO_LARGE):
        roll_back(volume.host, vendor.ROLLBACK, count=2**20 + 1, until=SEQ + start.seq)
    with fails_with(vendor.TOO_LARGE):
        move(volume.host, (0, 2**21, 2**20 + 1))
    assert roll_back(volume.host, vendor.ROLLBACK_ALL, until=SEQ + start.seq)[0] == len(lbas)

    # The whole volume is too large only once more than 2**22 of its pages are written.
    volume.host.write(0, b"x" * 4096)
    for pages in (2**power for power in range(22)):
        volume.call("tt_range_clone", ranges=[{"src_lba": 0, "dst_lba": pages, "count": pages}])
    volume.call("tt_range_clone", ranges=[{"src_lba": 0, "dst_lba": 2**22, "count": 1}])
    with fails_with(vendor.TOO_LARGE):
        roll_back(volume.host, vendor.ROLLBACK_ALL, until=SEQ + start.seq)


def test_a_volume_or_its_store_can_go_under_commands(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), reactors=2, guest_access="rollback")
    other = add_volume(volume, "other", 2)
    for disk, remove in [
        (other, lambda: destroy(other)),
        (volume, lambda: volume.call("bdev_tt_unload")),
    ]:
        first, host = disk.overwrite(), disk.host
        disk.overwrite()
        fields = dwords(until=SEQ + first.seq)
        commands = [host.start_passthru(vendor.ROLLBACK_ALL, fields, b"", 16) for _ in range(30)]
        remove()
        assert disk.name not in bdev_names(volume.target)
        assert {vendor.status_of(c) for c in commands} <= {0, vendor.BUSY, INVALID_NAMESPACE}
