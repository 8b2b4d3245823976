# SPDX-License-Identifier: BSD-3-Clause
"""Read-only bdevs of past points."""

import pytest

from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError


def test_views_keep_their_points_while_the_volume_moves_on(volume: Volume) -> None:
    points = [volume.mark(), volume.overwrite()]
    volume.trim(5, 100)
    points.append(volume.mark())
    views = [volume.view(f"view{i}", point.at) for i, point in enumerate(points)]
    volume.overwrite()
    volume.rollback_all(points[1], force=True)
    for view, point in zip(views, points, strict=True):
        assert (view.block_size, view.blocks) == (volume.block_size, volume.blocks)
        assert_same(view.read(0, view.blocks), point.data, f"the view of {point.at}")
    uuids = [bdev["uuid"] for bdev in volume.target.call("bdev_get_bdevs")]
    assert len(set(uuids)) == len(uuids)


def test_a_view_refuses_every_change(volume: Volume) -> None:
    point = volume.overwrite()
    view = volume.view("past", "now")
    with pytest.raises(NvmeError):
        view.write(0, b"x" * 4096)
    with pytest.raises(NvmeError):
        view.write_zeroes(0, 1)
    with pytest.raises(NvmeError):
        view.trim(0, 1)
    with refused("past"):
        volume.target.call("tt_rollback_all", name="past", to="seq:0", force=True)
    # A guest flushes even a disk that it mounted read-only.
    view.flush()
    assert_same(view.read(0, view.blocks), point.data, "the view")
    assert volume.mark().seq == point.seq
    volume.check()


def test_a_view_pins_its_point_until_it_is_deleted(volume: Volume) -> None:
    pinned = volume.overwrite()
    view = volume.view("past", pinned.at)
    between = volume.overwrite()
    last = volume.overwrite()
    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(last)
    assert_same(view.read(0, view.blocks), pinned.data, "the view")
    volume.check(pinned)
    with refused(between.at):
        volume.read_at(between.at, 0, 1)

    volume.target.unexport("past")
    assert volume.target.call("bdev_tt_delete", name="past") is True
    assert "past" not in bdev_names(volume.target)
    wait_until(lambda: volume.stats()["space"]["history_bytes"] == 0, "the pinned pages to go")
    with refused(pinned.at):
        volume.read_at(pinned.at, 0, 1)


def test_a_view_is_not_saved_in_the_store(volume: Volume) -> None:
    volume.view("past", volume.overwrite().at)
    volume.stop()
    volume.start()
    assert bdev_names(volume.target) == {volume.base.name, volume.name}
