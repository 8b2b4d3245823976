# SPDX-License-Identifier: BSD-3-Clause
"""Several disks in one store."""

from harness.checks import assert_same, bdev_names, refused
from harness.lab import MIB
from harness.siblings import add_volume, destroy
from harness.volume import Point, Volume


def test_one_seq_is_the_same_instant_on_every_disk(volume: Volume) -> None:
    other = add_volume(volume, "other", 1, block_size=512)
    assert (other.host.block_size, other.host.blocks) == (512, MIB // 512)
    other.check()
    instants = []
    for turn in range(10):
        disk = (volume, other)[turn % 2]
        disk.write(turn, 11)
        instants.append((disk.mark(), bytes(volume.model), bytes(other.model)))

    volume.kill()
    volume.start()
    for point, first, second in instants:
        assert_same(volume.read_all_at(point.at), first, f"tt0 at {point.at}")
        assert_same(other.read_all_at(point.at), second, f"other at {point.at}")
    assert len(volume.entries("tt_time_query_all")) == 5

    point, _, second = instants[3]
    other.rollback_all(Point(point.seq, point.time, second))
    other.check()
    volume.check()


def test_the_disks_share_a_policy_but_not_their_snapshots(volume: Volume) -> None:
    other = add_volume(volume, "other", 1)
    other.call("bdev_tt_set_policy", min_retention_sec=60)
    assert volume.stats()["policy"]["min_retention_sec"] == 60
    assert volume.stats()["volumes"] == [volume.name, other.name]

    points = {disk: disk.overwrite() for disk in (volume, other)}
    for disk in points:
        disk.call("tt_snapshot_create", snapshot="nightly")
        disk.overwrite()
    volume.call("tt_snapshot_delete", snapshot="nightly")
    assert_same(other.read_all_at("snap:nightly"), points[other].data, "the other's snapshot")


def test_the_disks_are_unloaded_and_loaded_together(volume: Volume) -> None:
    other = add_volume(volume, "other", 1)
    point = other.overwrite()
    other.call("bdev_tt_unload")
    assert bdev_names(volume.target) == {volume.base.name}
    names = volume.target.call("bdev_tt_load", base_bdev_name=volume.base.name)
    assert names == [volume.name, other.name]
    assert_same(other.read_all_at("now"), point.data, "the second disk")


def test_the_store_goes_with_its_last_disk(volume: Volume) -> None:
    target = volume.target
    other = add_volume(volume, "other", 1)
    point = other.overwrite()
    target.call("bdev_tt_view", name="past", source=other.name)
    destroy(volume)
    other.check(point)
    with refused("past"):
        destroy(other)

    target.call("bdev_tt_delete", name="past")
    destroy(other)
    assert bdev_names(target) == {volume.base.name}
    with refused(volume.base.name):
        target.call("bdev_tt_load", base_bdev_name=volume.base.name)
    assert volume.call("bdev_tt_create", base_bdev_name=volume.base.name) == volume.name
