# SPDX-License-Identifier: BSD-3-Clause
"""A target started from what save_config wrote."""

import json
import re
from pathlib import Path

import pytest

from harness.checks import assert_same, bdev_names
from harness.siblings import add_volume, clone
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError


def save_config(volume: Volume) -> Path:
    """Does what rpc.py's save_config does."""
    call = volume.target.call
    subsystems = [
        {"subsystem": name, "config": call("framework_get_config", name=name)}
        for name in (subsystem["subsystem"] for subsystem in call("framework_get_subsystems"))
    ]
    path = volume.lab.folder / "config.json"
    path.write_text(json.dumps({"subsystems": subsystems}, indent=2))
    return path


def test_the_volume_its_view_and_their_exports_come_back(volume: Volume) -> None:
    viewed = volume.overwrite()
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at="now")
    view_export = volume.target.export("past")
    volume.overwrite()
    config = save_config(volume)
    assert "bdev_tt_load" in config.read_text()
    assert "bdev_tt_create" not in config.read_text()
    last = volume.overwrite()
    volume.stop()

    target = volume.lab.start(args=["--json", str(config)])
    assert bdev_names(target) == {volume.base.name, volume.name, "past"}
    with volume.export.connect() as host:
        assert_same(host.read(0, host.blocks), last.data, "the volume")
    with view_export.connect() as host:
        assert_same(host.read(0, host.blocks), viewed.data, "the view")


def test_a_view_that_expired_meanwhile_fails_its_reads_but_not_the_start(volume: Volume) -> None:
    volume.overwrite()
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at="now")
    view_export = volume.target.export("past")
    last = volume.overwrite()
    config = save_config(volume)
    volume.target.unexport("past")
    volume.target.call("bdev_tt_delete", name="past")
    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(last)
    volume.stop()

    target = volume.lab.start(args=["--json", str(config)])
    with volume.export.connect() as host:
        assert_same(host.read(0, host.blocks), last.data, "the volume")
    with view_export.connect() as host, pytest.raises(NvmeError):
        host.read(0, 1)
    target.unexport("past")
    assert target.call("bdev_tt_delete", name="past") is True


def test_clones_added_volumes_and_a_snapshots_view_come_back(volume: Volume) -> None:
    gold = volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="gold")
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at="snap:gold")
    view_export = volume.target.export("past")
    disks = [volume, clone(volume, "copy", gold, "snap:gold"), add_volume(volume, "other", 1)]
    for disk in disks:
        disk.write(5, 50)
    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(volume.mark())
    config = save_config(volume)
    # Calls that the store remembers would fail, or do harm, if the configuration repeated them.
    methods = re.findall(r'"method": "((?:bdev_)?tt_\w+)"', config.read_text())
    assert methods == ["bdev_tt_load", "bdev_tt_view"]
    volume.kill()

    target = volume.lab.start(args=["--json", str(config)])
    for disk in disks:
        with disk.export.connect() as host:
            assert_same(host.read(0, host.blocks), disk.model, disk.name)
    with view_export.connect() as host:
        assert_same(host.read(0, host.blocks), gold.data, "the view")
    (snapshot,) = target.entries("tt_snapshot_list", name=volume.name)
    assert (snapshot["snapshot"], snapshot["clones"]) == ("gold", ["copy"])
