# SPDX-License-Identifier: BSD-3-Clause
"""A volume that is resized, and a base that grows."""

import os

import pytest

from harness.bases import SMALLEST_BASE_MIB, FileBase
from harness.checks import assert_same, wait_until
from harness.lab import MIB, Lab
from harness.siblings import clone
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import CAPACITY_EXCEEDED, LBA_OUT_OF_RANGE, NvmeError


def resize(volume: Volume, size_mib: int) -> None:
    assert volume.call("bdev_tt_resize", size_mib=size_mib) is True
    volume.model += bytes(size_mib * MIB - len(volume.model))
    volume.blocks = len(volume.model) // volume.block_size


def test_a_connected_host_gets_the_new_space_as_zeros(volume: Volume) -> None:
    volume.overwrite()
    with pytest.raises(NvmeError) as error:
        volume.host.read(volume.blocks, 1)
    assert error.value.status == LBA_OUT_OF_RANGE

    resize(volume, 5)
    volume.check()
    volume.write(volume.blocks - 3, 3)
    assert volume.connect(volume.export).blocks == volume.blocks

    volume.kill()
    volume.start()
    assert volume.host.blocks == volume.blocks
    volume.check()


def test_the_past_keeps_its_size(volume: Volume) -> None:
    small = volume.overwrite()
    opened_before = volume.target.call("bdev_tt_view", name="before", source=volume.name)
    resize(volume, 4)
    volume.overwrite()
    volume.target.call("bdev_tt_view", name="after", source=volume.name, at=small.at)
    for name in (opened_before, "after", clone(volume, "copy", small).name):
        host = volume.connect(volume.target.export(name))
        assert_same(host.read(0, host.blocks), small.data, name)


def test_rollback_across_a_resize_zeroes_the_new_space(volume: Volume) -> None:
    small = volume.overwrite()
    resize(volume, 4)
    large = volume.overwrite()
    undo = volume.call("tt_rollback_all", to=small.at, force=True)["undo"]
    volume.model[:] = small.data.ljust(4 * MIB, b"\0")
    volume.kill()
    volume.start()
    assert volume.host.blocks == volume.blocks
    volume.check(large)

    volume.call("tt_rollback_all", to=f"seq:{undo['seq']}", force=True)
    assert_same(volume.host.read(0, volume.blocks), large.data, "the volume after the undo")


def fill(volume: Volume) -> None:
    volume.call("bdev_tt_set_policy", delta=False)
    data = bytes(range(256)) * (len(volume.model) // 256)
    with pytest.raises(NvmeError) as error:
        for _ in range(SMALLEST_BASE_MIB * MIB // len(data)):
            volume.host.write(0, data)
    assert error.value.status == CAPACITY_EXCEEDED


@pytest.mark.parametrize("loaded", [True, False])
def test_a_full_store_follows_a_base_that_grows(lab: Lab, loaded: bool) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base, size_mib=8)
    first = volume.overwrite()
    fill(volume)

    def total() -> int:
        return int(volume.stats()["space"]["total_bytes"])

    before = total()
    if loaded:
        os.truncate(base.path, 2 * SMALLEST_BASE_MIB * MIB)
        volume.target.call("bdev_aio_rescan", name=base.name)
    else:
        volume.stop()
        os.truncate(base.path, 2 * SMALLEST_BASE_MIB * MIB)
        volume.start()
    wait_until(lambda: total() > before + SMALLEST_BASE_MIB * MIB // 2, "the store to grow")

    # More than the reserve in the old part of the base could take.
    points = [volume.overwrite() for _ in range(8)]
    assert not volume.stats()["full"]
    volume.kill()
    volume.start()
    volume.check(first, points[0])
