# SPDX-License-Identifier: BSD-3-Clause
"""When history expires."""

import time

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import Lab
from harness.volume import Volume
from harness.wall_clock import WallClock


def test_max_retention_expires_old_points_for_good(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), min_retention_sec=0, max_retention_sec=2)
    old = volume.overwrite()
    started = time.monotonic()
    new = volume.overwrite()
    volume.wait_for_expiry(new)
    assert time.monotonic() - started >= 2
    wait_until(lambda: volume.stats()["space"]["history_bytes"] == 0, "the old pages to go")

    volume.call("bdev_tt_set_policy", max_retention_sec=0)
    volume.kill()
    volume.start()
    volume.check(new)
    assert volume.entries("tt_time_query_all") == []
    with refused("at", old.at, new.at):
        volume.read_at(old.at, 0, 1)
    with refused("at", old.at):
        volume.view("past", old.at)
    with refused("to", old.at):
        volume.rollback_all(old, force=True)
    for since in (old.at, "-3d"):
        with refused("since", since):
            volume.entries("tt_time_query", since=since)
    volume.check()


def test_max_retention_counts_downtime_but_never_overrides_the_floor(lab: Lab) -> None:
    clock = WallClock(lab.folder)
    volume = Volume(
        lab, FileBase(lab), env=clock.env, min_retention_sec=3600, max_retention_sec=86400
    )
    old, new = volume.overwrite(), volume.overwrite()
    volume.stop()
    clock.set_offset(7 * 86400)
    volume.start()
    # Long enough for expiry to run.
    time.sleep(1.5)
    volume.check(old)

    volume.call("bdev_tt_set_policy", min_retention_sec=0)
    volume.wait_for_expiry(new)
    volume.check(new)


def test_without_history_only_the_present_is_kept(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), min_retention_sec=0, history=False)
    old, new = volume.overwrite(), volume.overwrite()
    volume.wait_for_expiry(new)
    wait_until(lambda: volume.stats()["versions"] == volume.blocks, "the old versions to go")
    with refused(old.at):
        volume.read_at(old.at, 0, 1)

    volume.call("bdev_tt_set_policy", history=True)
    volume.overwrite()
    volume.check(new)


def test_history_beyond_the_floor_is_kept_until_space_runs_short(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16, min_retention_sec=0)
    pinned = volume.overwrite()
    view = volume.view("past", pinned.at)
    early = volume.overwrite()
    volume.overwrite()
    assert volume.stats()["oldest"]["seq"] == 0

    # Half of each pass is written twice, so that segments die only in part and must be cleaned.
    for _ in range(14):
        previous = volume.overwrite()
        for lba in range(0, volume.blocks, 64):
            volume.write(lba, 32)
    assert early.seq < volume.stats()["oldest"]["seq"] <= previous.seq
    with refused(early.at):
        volume.read_at(early.at, 0, 1)
    assert_same(view.read(0, view.blocks), pinned.data, "the view")

    volume.kill()
    volume.start()
    volume.check(previous)
