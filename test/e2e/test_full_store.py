# SPDX-License-Identifier: BSD-3-Clause
"""A guest that floods the store gets errors, and cannot push history out."""

import statistics
import time
from contextlib import suppress

import pytest

from harness import vendor_commands as vendor
from harness.bases import SMALLEST_BASE_MIB, FileBase
from harness.checks import assert_same
from harness.lab import MIB, Lab
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import CAPACITY_EXCEEDED, NvmeError


def flood(volume: Volume, base_mib: int = SMALLEST_BASE_MIB) -> int:
    """Overwrites the volume until a write is refused. Returns the MiB that it took."""
    step = volume.host.max_transfer // volume.block_size
    per_mib = MIB // volume.block_size
    for mib in range(base_mib):
        start = mib * per_mib % volume.blocks
        writes = {
            lba: volume.host.start_write(lba, volume.random.randbytes(volume.host.max_transfer))
            for lba in range(start, start + per_mib, step)
        }
        for lba, command in writes.items():
            with suppress(NvmeError):
                command.wait()
                volume.model[volume.span(lba, step)] = command.payload
        statuses = {command.status for command in writes.values()}
        assert statuses <= {0, CAPACITY_EXCEEDED}
        if CAPACITY_EXCEEDED in statuses:
            return mib
    pytest.fail("the store took more than its base holds")


def seconds_to_refuse_a_write(volume: Volume) -> float:
    started = time.monotonic()
    with pytest.raises(NvmeError) as error:
        volume.write(0, volume.host.max_transfer // volume.block_size)
    assert error.value.status == CAPACITY_EXCEEDED
    return time.monotonic() - started


def full_lines(volume: Volume) -> list[str]:
    return [line for line in volume.target.log().splitlines() if "is full" in line]


def test_a_full_store_refuses_writes_and_does_everything_else(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=8)
    good = volume.overwrite()
    assert flood(volume) > SMALLEST_BASE_MIB // 2
    # The median, so that one stall of a busy machine is not taken for a write that waits.
    assert statistics.median(seconds_to_refuse_a_write(volume) for _ in range(9)) < 1
    (line,) = full_lines(volume)
    assert "space" in line
    assert "bdev_tt_set_policy" in line

    full = volume.mark()
    volume.host.flush()
    volume.check(good)
    assert volume.entries("tt_time_query", since=good.at)[-1]["seq"] == full.seq
    assert_same(volume.view("past", good.at).read(0, volume.blocks), good.data, "the view")

    for end in (volume.kill, volume.stop):
        end()
        volume.start()
        flood(volume)
        volume.check(good)

    volume.unexport()
    undo = volume.rollback_all(good)
    volume.check()
    volume.write(0, 4 * MIB // volume.block_size)
    volume.check()

    flood(volume)
    volume.rollback_all(undo, force=True)
    volume.check(good, full)
    assert volume.stats()["oldest"]["seq"] == 0


def test_trims_free_nothing_but_lowering_the_floor_does(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=8)
    good = volume.overwrite()
    flood(volume)
    with suppress(NvmeError):
        volume.trim(0, volume.blocks)
    seconds_to_refuse_a_write(volume)
    volume.check(good)

    volume.call("bdev_tt_set_policy", min_retention_sec=0)
    for _ in range(4):
        volume.overwrite()
    volume.check()
    assert volume.stats()["oldest"]["seq"] > 0


def test_a_guests_rollbacks_cannot_use_the_reserve_or_push_history_out(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=8, guest_access="rollback")
    points = [volume.overwrite(), volume.overwrite()]
    flood(volume)
    with vendor.fails_with(CAPACITY_EXCEEDED):
        for point in points * 50:
            vendor.roll_back(volume.host, vendor.ROLLBACK_ALL, until=vendor.SEQ + point.seq)
            volume.model[:] = point.data
    volume.check(*points)
    for point in points:
        volume.rollback_all(point, force=True)
    volume.check(*points)


def test_only_space_fills_a_store_however_little_memory_it_has(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=8, max_memory_mib=1)
    good = volume.overwrite()
    assert flood(volume) > SMALLEST_BASE_MIB // 2
    (line,) = full_lines(volume)
    assert "space" in line
    assert "max_memory_mib" not in line

    volume.kill()
    volume.start()
    volume.check(good)
    undo = volume.rollback_all(good, force=True)
    volume.rollback_all(undo, force=True)
    volume.check(good, undo)
    assert volume.stats()["oldest"]["seq"] == 0
