# SPDX-License-Identifier: BSD-3-Clause
"""Several VMs on one store: their own policies, quotas and schedules."""

import time

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import MIB, Lab
from harness.siblings import add_volume
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import CAPACITY_EXCEEDED, NvmeError

OWN_POLICY = "bdev_tt_set_volume_policy"


def own(volume: Volume) -> dict:
    return volume.stats()["volume"]


def test_a_guest_floods_to_its_quota_and_its_neighbour_loses_nothing(lab: Lab) -> None:
    flooder = Volume(lab, FileBase(lab, size_mib=256), size_mib=4)
    neighbour = add_volume(flooder, "neighbour", 8)
    assert flooder.call(OWN_POLICY, quota_mib=64)["quota_reserved"]
    neighbour.call(OWN_POLICY, min_retention_sec=0)
    clean = flooder.overwrite()
    points = [neighbour.overwrite() for _ in range(24)]
    neighbour.wait_for_quiet()
    oldest = neighbour.stats()["oldest"]["seq"]
    assert oldest > points[0].seq, "the neighbour should have filled its room"

    with pytest.raises(NvmeError) as refusal:
        for _ in range(20):
            flooder.overwrite()
    assert refusal.value.status == CAPACITY_EXCEEDED
    charged = own(flooder)
    assert charged["at_quota"] and 62 * MIB < charged["used_bytes"] <= 64.5 * MIB
    assert charged["live_bytes"] == 4 * MIB
    wait_until(lambda: flooder.entries("tt_get_alerts"), "the alert")
    assert [alert["kind"] for alert in flooder.entries("tt_get_alerts")] == ["quota_filling"]
    assert neighbour.entries("tt_get_alerts") == []

    assert neighbour.stats()["oldest"]["seq"] == oldest
    neighbour.check(*[point for point in points if point.seq >= oldest][::4])
    neighbour.overwrite()
    flooder.rollback_all(clean, force=True)
    flooder.write(0, 16)
    flooder.check(clean)


def test_a_volumes_policy_is_its_own_and_survives_a_kill(volume: Volume) -> None:
    other = add_volume(volume, "other", 1)
    wanted = {"min_retention_sec": 60, "detect": False, "guest_access": "query", "quota_mib": 8}
    policy = other.call(OWN_POLICY, keep="30x1d, 24X1H", **wanted)
    assert "such as tt0" in policy.pop("warning")
    assert policy.items() >= (wanted | {"keep": "24x1h,30x1d"}).items()
    assert policy["inherited"] == ["max_retention_sec", "guard_retention_sec"]

    volume.kill()
    volume.start()
    assert own(other)["policy"] == policy
    volume.call("bdev_tt_set_policy", min_retention_sec=7200)
    assert own(volume)["policy"]["min_retention_sec"] == 7200
    assert own(other)["policy"]["min_retention_sec"] == 60
    other.call(OWN_POLICY, inherit=[*wanted, "keep"])
    assert own(other)["policy"] == own(volume)["policy"]


def test_a_bad_policy_changes_nothing(volume: Volume) -> None:
    volume.overwrite()
    volume.overwrite()
    before = own(volume)["policy"]
    for params, cause in [
        ({"quota_mib": 3}, "protected"),
        ({"quota_mib": -1}, "quota_mib"),
        ({"keep": "24 hours"}, "24x1h,30x1d,12x4w"),
        ({"keep": "12x1M"}, "months"),
        ({"inherit": ["colour"]}, "colour"),
        ({"inherit": ["min_retention_sec"]}, "Leave one out"),
        ({"sanitize": "off"}, "bdev_tt_set_policy"),
    ]:
        with refused(cause):
            volume.call(OWN_POLICY, min_retention_sec=3600, **params)
    assert own(volume)["policy"] == before


def test_keep_makes_points_that_outlast_the_window_and_then_go(volume: Volume) -> None:
    def snapshots() -> list[dict]:
        return volume.entries("tt_snapshot_list")

    volume.call("tt_snapshot_create", snapshot="brief", expires_sec=1)
    point = volume.overwrite()
    volume.call(OWN_POLICY, min_retention_sec=0, max_retention_sec=1, keep="600x1s")
    wait_until(lambda: [s for s in snapshots() if s["seq"] == point.seq], "a point")
    volume.wait_for_expiry(volume.overwrite())
    wait_until(lambda: snapshots()[0]["snapshot"] != "brief", "the snapshot to expire")

    kept = snapshots()[0]
    time.strptime(kept["snapshot"], "keep-%Y%m%dT%H%M%SZ")
    assert 500 < kept["expires_sec"] <= 600
    assert_same(volume.read_all_at(f"snap:{kept['snapshot']}"), point.data, "the kept point")
    wait_until(lambda: own(volume)["snapshot_bytes"] >= len(point.data), "the charge")
