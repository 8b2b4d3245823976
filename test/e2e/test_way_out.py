# SPDX-License-Identifier: BSD-3-Clause
"""However a store was filled, trims can empty it."""

import contextlib

import pytest

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB, Lab
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import CAPACITY_EXCEEDED, NvmeError
from spdk_timetravel.target import RpcError

PAGES_PER_MIB = MIB // 4096


def fill_with_live_data(volume: Volume) -> int:
    """Returns how many blocks took data."""
    data = volume.random.randbytes(MIB)
    for lba in range(0, volume.blocks, PAGES_PER_MIB):
        try:
            volume.host.write(lba, data)
        except NvmeError as error:
            assert error.status == CAPACITY_EXCEEDED
            return lba
    pytest.fail("the store took more than its base holds")


@pytest.mark.parametrize("by_range", [False, True])
def test_a_store_full_of_shared_live_data_can_be_emptied(lab: Lab, by_range: bool) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=512, min_retention_sec=0)
    count = fill_with_live_data(volume)
    (line,) = [line for line in volume.target.log().splitlines() if "is full" in line]
    assert "trim it or delete volumes" in line
    if by_range:
        volume.call("tt_range_clone", ranges=[{"src_lba": 0, "dst_lba": count, "count": count}])
    else:
        volume.target.call("bdev_tt_clone", name="clone", source=volume.name)
        with contextlib.suppress(RpcError):
            volume.target.call("bdev_tt_clone", name="second", source=volume.name)

    volume.host.trim(0, 1)
    volume.host.trim(0, volume.blocks)
    for bdev in volume.target.call("bdev_get_bdevs"):
        if bdev["name"] in ("clone", "second"):
            volume.connect(volume.target.export(bdev["name"])).trim(0, volume.blocks)
    wait_until(lambda: volume.stats()["space"]["live_bytes"] == 0, "the store to be empty")
    volume.write(0, 16 * PAGES_PER_MIB)
