# SPDX-License-Identifier: BSD-3-Clause
"""The guard, alerts, holds, the lock and the audit log, through their RPCs."""

import base64
import time

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import MIB, Lab
from harness.volume import Volume


def test_guarded_versions_come_back_after_the_window(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16, min_retention_sec=0, detect=False)
    clean = volume.overwrite()
    volume.host.read(0, 4)
    volume.write(0, 6)
    while volume.stats()["oldest"]["seq"] <= clean.seq:
        volume.write(8, volume.blocks - 8)

    versions = volume.entries("tt_addr_query_all", lba=3, count=2)
    assert [entry.get("guarded", False) for entry in versions] == [True, False, False]
    with refused("at", "expired"):
        volume.read_at(clean.at, 0, 8)
    for at in (clean.at, clean.time):
        reply = volume.call("tt_read", lba=0, count=8, at=at, partial=True)
        assert base64.b64decode(reply["data"])[: 4 * 4096] == clean.data[: 4 * 4096]
        assert (reply["partial"], reply["missing"]) == (True, [{"lba": 4, "count": 2}])

    reply = volume.call("tt_rollback", lba=0, count=8, to=clean.at, partial=True, force=True)
    assert (reply["pages"], reply["missing_pages"]) == (4, 2)
    volume.model[: 4 * 4096] = clean.data[: 4 * 4096]
    volume.check()


def test_an_alert_names_a_clean_point_and_snapshots_it(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16)
    volume.model[:] = b"plain text, " * (16 * MIB // 12) + b"done"
    volume.host.write(0, bytes(volume.model))
    clean = volume.mark()
    time.sleep(1.1)
    for lba in range(0, volume.blocks, 32):
        volume.host.read(lba, 32)
        volume.write(lba, 32)

    def announced() -> list[str]:
        events = volume.target.call("notify_get_notifications")
        return [event["ctx"] for event in events if event["type"] == "tt_alert"]

    # tt_get_alerts lists it sooner, before it is flushed and announced.
    wait_until(announced, "an alert")
    assert announced() == ["ransomware 1 tt0"]
    assert "ransomware" in volume.target.log()
    steps = volume.entries("tt_timeline", since="-1h", step_sec=1, limit=1)
    assert sum(step["read_then_overwritten_bytes"] for step in steps) == 16 * MIB
    assert sum(step["changed_bytes"] for step in steps) == 32 * MIB

    volume.kill()
    volume.start()
    [alert] = volume.entries("tt_get_alerts")
    assert (alert["kind"], alert["clean"]["seq"]) == ("ransomware", clean.seq)
    assert_same(volume.read_all_at(f"snap:{alert['snapshot']}"), clean.data, "the snapshot")
    assert volume.stats()["unacknowledged_alerts"] == 1
    volume.call("tt_alert_ack", id=alert["id"])
    assert volume.entries("tt_snapshot_list") == []
    assert volume.entries("tt_get_alerts")[0]["acknowledged"]
    with refused("id", 99):
        volume.call("tt_alert_ack", id=99)


def test_a_lock_binds_every_call_that_loses_history(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    first = volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="kept")
    volume.overwrite()
    volume.call("tt_hold", tag="case 7")
    asked = time.monotonic()
    lock = volume.call("tt_lock", duration_sec=3600)
    assert lock["locked"]
    assert 3600 - (time.monotonic() - asked) <= lock["remaining_sec"] <= 3600
    volume.kill()

    target = lab.start(args=["--wait-for-rpc"])
    target.call("bdev_set_options", bdev_auto_examine=False)
    target.call("framework_start_init")
    base.attach(target)
    with refused("locked"):
        target.call("bdev_tt_create", name="new", base_bdev_name=base.name, force=True)
    assert target.stop() == 0

    volume.start()
    assert volume.stats()["holds"] == ["case 7"]
    volume.call("tt_release", tag="case 7")
    for method, params in [
        ("bdev_tt_unload", {}),
        ("bdev_tt_delete", {"destroy": True}),
        ("tt_snapshot_delete", {"snapshot": "kept"}),
        ("tt_purge", {"lba": 0, "count": 1}),
        ("bdev_tt_set_policy", {"guard_retention_sec": 5}),
        ("bdev_tt_set_policy", {"delta": False}),
    ]:
        with refused("locked"):
            volume.call(method, **params)
    # A smaller cache costs no history.
    volume.call("bdev_tt_set_policy", max_memory_mib=32, sanitize="polling")
    volume.rollback_all(first)
    volume.check(first)
    log = volume.entries("tt_get_audit_log", limit=2)
    log = [entry for entry in log if entry["kind"] not in ("snapshot", "read")]
    assert [entry["kind"] for entry in log] == ["hold", "lock", "release", "policy", "rollback"]
    assert log[3]["details"] == "max_memory_mib 64 -> 32, sanitize off -> polling"
