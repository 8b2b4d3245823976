# SPDX-License-Identifier: BSD-3-Clause
"""Named points that outlive the window."""

import time

from harness.bases import FileBase
from harness.checks import assert_same, refused
from harness.lab import MIB, Lab
from harness.siblings import wait_until_kept, wait_until_settled
from harness.volume import Point, Volume


def take(volume: Volume, name: str, point: Point) -> None:
    reply = volume.call("tt_snapshot_create", snapshot=name, at=point.at)
    assert reply == {"seq": point.seq, "time": point.time}


def give_up_history(volume: Volume) -> None:
    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(volume.mark())


def test_a_snapshot_is_a_point_for_every_method(volume: Volume) -> None:
    good = volume.overwrite()
    assert volume.call("tt_snapshot_create", snapshot="good")["seq"] == good.seq
    volume.write(10, 5)
    volume.trim(100, 20)

    assert_same(volume.read_all_at("snap:good"), good.data, "the snapshot")
    assert_same(volume.view("past", "snap:good").read(0, volume.blocks), good.data, "its view")
    changes = volume.entries("tt_time_query", since="snap:good")
    assert [(c["lba"], c["count"]) for c in changes] == [(10, 5), (100, 20)]
    assert volume.entries("tt_diff", since="snap:good") == [
        {"lba": 10, "count": 5, "zero": False},
        {"lba": 100, "count": 20, "zero": True},
    ]
    assert volume.call("tt_rollback_all", to="snap:good", force=True)["pages"] == 25
    assert_same(volume.host.read(0, volume.blocks), good.data, "the volume")
    assert volume.entries("tt_diff", since="snap:good") == []


def test_snapshots_made_afterwards_are_listed_in_the_order_of_their_points(volume: Volume) -> None:
    points = {name: volume.overwrite() for name in ("monday", "tuesday", "wednesday")}
    for name in ("wednesday", "monday", "tuesday"):
        take(volume, name, points[name])

    def listed() -> list[tuple[str, str | None]]:
        entries = volume.entries("tt_snapshot_list")
        for entry in entries:
            point = points[entry["snapshot"]]
            assert (entry["seq"], entry["time"], entry["clones"]) == (point.seq, point.time, [])
        assert volume.stats()["snapshots"] == len(entries)
        return [(entry["snapshot"], entry.get("parent")) for entry in entries]

    assert listed() == [("monday", None), ("tuesday", "monday"), ("wednesday", "tuesday")]
    assert volume.call("tt_snapshot_delete", snapshot="tuesday") is True
    volume.kill()
    volume.start()
    assert listed() == [("monday", None), ("wednesday", "monday")]
    with refused("tuesday"):
        volume.read_at("snap:tuesday", 0, 1)


def test_a_snapshot_outlives_the_window_and_restarts(volume: Volume) -> None:
    kept, lost = volume.overwrite(), volume.overwrite()
    volume.overwrite()
    take(volume, "kept", kept)
    give_up_history(volume)
    for end in (volume.kill, volume.stop):
        end()
        volume.start()
        wait_until_kept(volume, 2 * len(volume.model))
        assert_same(volume.read_all_at("snap:kept"), kept.data, "the snapshot")
    with refused(lost.at):
        take(volume, "late", lost)

    volume.rollback_all(kept)
    volume.call("tt_snapshot_delete", snapshot="kept")
    wait_until_kept(volume, len(volume.model))
    volume.check()


def test_two_snapshots_of_one_point_each_keep_it(volume: Volume) -> None:
    point = volume.overwrite()
    take(volume, "one", point)
    take(volume, "two", point)
    volume.overwrite()
    give_up_history(volume)
    volume.call("tt_snapshot_delete", snapshot="one")
    wait_until_settled(volume)
    assert_same(volume.read_all_at("snap:two"), point.data, "the other snapshot")


def test_the_list_bounds_what_deleting_frees(volume: Volume) -> None:
    take(volume, "first", volume.overwrite())
    volume.write(0, 100)
    take(volume, "second", volume.mark())
    volume.write(50, 30)
    give_up_history(volume)
    size, page = len(volume.model), volume.block_size
    wait_until_kept(volume, size + 130 * page)

    assert all("frees_bytes" not in entry for entry in volume.entries("tt_snapshot_list"))
    first, second = (e["frees_bytes"] for e in volume.entries("tt_snapshot_list", space=True))
    assert 100 * page <= first <= 130 * page
    assert 30 * page <= second <= 130 * page
    volume.call("tt_snapshot_delete", snapshot="first")
    wait_until_kept(volume, size + 30 * page)


def test_create_and_delete_write_little_and_space_returns_at_the_set_pace(lab: Lab) -> None:
    size_mib = 64
    # A checkpoint is due after a share of the base. These writes come nowhere near it in this one.
    base = FileBase(lab, size_mib=2048)
    volume = Volume(lab, base, size_mib=size_mib, background_mib_per_sec=1)

    def check_it_writes_little(method: str) -> None:
        volume.wait_for_quiet()
        started, before = time.monotonic(), volume.stats()["writes"]["base_bytes"]
        volume.call(method, snapshot="big")
        written = volume.stats()["writes"]["base_bytes"] - before
        # Giving the space back starts at once, and each step rewrites a little of the index.
        assert 0 < written <= 64 * (1 + int(time.monotonic() - started)) * 4096

    volume.write(0, volume.blocks)
    check_it_writes_little("tt_snapshot_create")
    volume.trim(0, volume.blocks)
    give_up_history(volume)
    check_it_writes_little("tt_snapshot_delete")

    # At this pace it would take a minute.
    stats = volume.stats()
    assert stats["background_work"]
    assert stats["space"]["history_bytes"] > size_mib * MIB // 2
    volume.call("bdev_tt_set_policy", background_mib_per_sec=1024)
    wait_until_kept(volume, 0)
    wait_until_settled(volume)


def test_a_snapshot_cannot_be_deleted_under_its_view(volume: Volume) -> None:
    take(volume, "good", volume.overwrite())
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at="snap:good")
    with refused("good", "past"):
        volume.call("tt_snapshot_delete", snapshot="good")
    volume.target.call("bdev_tt_delete", name="past")
    assert volume.call("tt_snapshot_delete", snapshot="good") is True
