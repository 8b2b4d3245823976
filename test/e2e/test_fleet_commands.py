# SPDX-License-Identifier: BSD-3-Clause
"""rpc.py and timekits on a store with groups, quotas and volumes' own policies."""

import json
import re
import shlex
import subprocess
import sys
import time

import pytest

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB, ROOT
from harness.siblings import add_volume
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError


def rpc(volume, line):
    command = [sys.executable, ROOT / "scripts/rpc.py", "-s", volume.target.socket_path]
    done = subprocess.run(
        [*command, *shlex.split(line)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_an_alert_on_one_disk_brings_the_whole_group_back(lab):
    data = Volume(lab, FileBase(lab), size_mib=16)
    log, other = add_volume(data, "log/1", 1), add_volume(data, "other", 1)
    timekits = Timekits(data)
    rpc(data, "tt_group_set db --volumes tt0,log/1")
    clean_log = log.overwrite()
    data.model[:] = b"plain text, " * (16 * MIB // 12) + b"done"
    data.host.write(0, bytes(data.model))
    clean = data.mark()
    time.sleep(1.1)
    for lba in range(0, data.blocks, 32):
        data.host.read(lba, 32)
        data.write(lba, 32)
    wait_until(lambda: data.entries("tt_get_alerts"), "an alert")
    later_log, neighbour = log.overwrite(), other.overwrite()
    data.unexport()

    process = timekits.start("recover", "db", "--yes")
    while process.poll() is None:
        log.host.write(0, later_log.data[:4096])
        time.sleep(0.05)
    assert "still writing to log/1" in timekits.finish(process, 1)[1]
    log.unexport()

    status = timekits.text("status", "db")
    assert "recover for the group db" in status
    assert "other" not in status
    [store] = timekits.json("status")["stores"]
    waiting = {volume["name"]: len(volume["alerts"]) for volume in store["volumes"]}
    assert waiting == {"tt0": 1, "log/1": 1, "other": 0}
    chart = timekits.text("timeline", "db", "--plot", "chart.svg")
    assert re.findall(r"^(\S+) from", chart, re.MULTILINE) == ["tt0", "log/1"]
    assert chart.count("Alert 1 (ransomware on tt0 of the group db") == 1
    assert (lab.folder / "chart-2-log_1.svg").exists()
    assert timekits.text("snapshots", "db").count("snap:alert-1") == 2

    alone, warning = timekits.finish(timekits.start("recover", "log/1", "-n"), 0)
    assert "recover --group log/1" in warning
    assert f"Rolling log/1 back to {clean.at}" in alone

    done = timekits.json("recover", "db", "--yes", "--reason", "attack")
    assert [each["pages"] for each in done["volumes"]] == [data.blocks, log.blocks]
    assert data.stats()["newest"]["seq"] == done["undo"]["seq"] + 1
    for volume, point in (data, clean), (log, clean_log), (other, neighbour):
        assert volume.read_all_at("now") == point.data
    assert "already rolled back" in timekits.finish(timekits.start("recover", "db", "-n"), 0)[1]

    report = timekits.json("report", "db", "--blocks", "-o", "db.html")
    assert (report["until"], report["rollback"]["reason"]) == (
        f"seq:{done['undo']['seq']}",
        "attack",
    )
    assert [len(each["blocks"]["extents"]) for each in report["volumes"]] == [1, 1]

    timekits.text(*shlex.split(done["undo_command"])[1:], "--yes")
    assert (data.read_all_at("now"), log.read_all_at("now")) == (data.model, later_log.data)
    assert "in no group" in timekits.error("recover", "other", "--group")
    assert "names no bdev" in timekits.error("recover", "bd")


def test_status_and_metrics_show_who_holds_the_space(volume):
    timekits, flooder = Timekits(volume), add_volume(volume, "flooder", 4)
    rpc(volume, "bdev_tt_set_volume_policy flooder -q 16MiB --min-retention-sec 1d -k 24x1h,7x1d")
    volume.overwrite()
    with pytest.raises(NvmeError):
        for _ in range(5):
            flooder.overwrite()
    wait_until(lambda: flooder.entries("tt_get_alerts"), "the alert")

    text = timekits.text("status")
    rows = r"GROUP\nflooder +1\d.* 16 MiB FULL +1d +24x1h,7x1d +-\ntt0 +2.* - +3d +- +-\n"
    assert re.search(rows, text), text
    for words in "flooder: it is at its quota", "no quota", "quota_filling on flooder":
        assert words in text
    values = {
        (each["name"].removeprefix("timetravel_"), each["labels"]["volume"]): each["value"]
        for each in timekits.json("metrics")["metrics"]
    }
    assert [values["volume_at_quota", name] for name in ("tt0", "flooder")] == [0, 1]
    assert [values["volume_quota_bytes", name] for name in ("tt0", "flooder")] == [None, 16 * MIB]
    assert values["volume_live_bytes", "tt0"] == 2 * MIB
    assert values["volume_history_bytes", "flooder"] > 8 * MIB
    assert values["volume_min_retention_seconds", "flooder"] == 86400
    assert re.search(r'volume_quota_bytes\{volume="tt0".*\} \+Inf\n', timekits.text("metrics"))


def test_the_commands_for_a_fleet_are_audited_and_say_whom_they_affect(volume):
    for name in "a", "b":
        add_volume(volume, name, 1)
    rpc(volume, "bdev_tt_set_volume_policy b --min-retention-sec 1w")
    told = rpc(volume, "bdev_tt_set_policy tt0 --min-retention-sec 1d").stderr
    assert "also affects: a. " in told
    assert "min_retention_sec of their own: b." in told
    assert "also affects: a, b." in rpc(volume, "bdev_tt_set_policy tt0 --no-delta").stderr
    assert rpc(volume, "bdev_tt_set_policy tt0").stderr == ""

    known = len(volume.entries("tt_get_audit_log"))
    acts = [
        ("policy", "b", "bdev_tt_set_volume_policy b --inherit min-retention-sec"),
        ("rename", "a", "bdev_tt_rename a c"),
        ("group", "vm", "tt_group_set vm -v b -v c"),
        ("snapshot", "vm", "tt_group_snapshot vm one --expires-sec 2d"),
        ("clone", "vm", "tt_group_clone vm --prefix test- --at snap:one"),
        ("rollback", "vm", "tt_group_rollback vm --to snap:one"),
        ("group_delete", "vm", "tt_group_delete vm"),
    ]
    for _, _, line in acts:
        rpc(volume, f"{line} --caller ada")
    log = volume.entries("tt_get_audit_log")[known:]
    assert [(e["kind"], e["name"], e["caller"]) for e in log] == [(k, n, "ada") for k, n, _ in acts]

    listed = json.loads(rpc(volume, "bdev_tt_list").stdout)
    groups = {entry["name"]: entry["volume"]["group"] for entry in listed["entries"]}
    assert groups == {"tt0": None, "b": None, "c": None, "test-b": "test-vm", "test-c": "test-vm"}
    timekits = Timekits(volume)
    assert re.search(r"snap:one .* (2d|1d 23h)\n", timekits.text("snapshots", "c"))
    acts_of_c = timekits.json("report", "c", "--blocks")["acts"]
    assert ("add_volume", "a") in [(entry["kind"], entry["name"]) for entry in acts_of_c]
