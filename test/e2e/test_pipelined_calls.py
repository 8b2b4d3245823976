# SPDX-License-Identifier: BSD-3-Clause
"""Calls that reach the target together, so that each starts before the one before it has ended."""

import pytest

from harness.checks import bdev_names
from harness.pipeline import together
from harness.volume import Volume


@pytest.mark.parametrize("method", ["bdev_tt_clone", "bdev_tt_view"])
def test_a_volume_is_not_destroyed_under_what_is_being_made_of_it(
    volume: Volume, method: str
) -> None:
    written = volume.overwrite()
    made, deleted = together(
        volume.target,
        (method, {"name": "new", "source": volume.name}),
        ("bdev_tt_delete", {"name": volume.name, "destroy": True}),
    )
    assert made["result"] == "new"
    assert "in use" in deleted["error"]["message"]
    assert {volume.name, "new"} <= bdev_names(volume.target)
    volume.check(written)


def test_a_clone_that_loses_its_name_leaves_nothing_in_the_store(volume: Volume) -> None:
    cloned, taken = together(
        volume.target,
        ("bdev_tt_clone", {"name": "new", "source": volume.name}),
        ("bdev_null_create", {"name": "new", "num_blocks": 100, "block_size": 4096}),
    )
    assert taken["result"] == "new"
    assert "'new'" in cloned["error"]["message"]
    volume.call("bdev_tt_unload")
    assert volume.target.call("bdev_tt_load", base_bdev_name=volume.base.name) == [volume.name]


def test_calls_that_came_before_an_unload_are_carried_out(volume: Volume) -> None:
    replies = together(
        volume.target,
        ("tt_snapshot_create", {"name": volume.name, "snapshot": "last"}),
        ("bdev_tt_clone", {"name": "new", "source": volume.name}),
        ("bdev_tt_unload", {"name": volume.name}),
    )
    assert all("result" in reply for reply in replies)
    loaded = volume.target.call("bdev_tt_load", base_bdev_name=volume.base.name)
    assert loaded == [volume.name, "new"]
    assert volume.stats()["snapshots"] == 1
