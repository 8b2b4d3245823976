# SPDX-License-Identifier: BSD-3-Clause
"""History of real contents, packed into deltas on a real target."""

import pytest

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import Lab
from harness.volume import Volume
from harness.workloads import ext4_states, sqlite_states


@pytest.mark.parametrize("states", [sqlite_states, ext4_states])
def test_real_contents_shrink_and_come_back(lab: Lab, states) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16, delta=False)
    points = []
    for state in states(lab.folder, 9):
        volume.write_changes(state)
        points.append(volume.mark())
    # Between the states it would pack short batches, as many as the machine's speed left time for.
    volume.call("bdev_tt_set_policy", delta=True)
    volume.wait_for_packing()
    stats = volume.stats()
    delta = stats["delta"]
    assert 0 < delta["stored_bytes"] <= 0.25 * delta["input_bytes"]
    # This also counts what was left raw.
    past_bytes = (stats["versions"] - stats["written_pages"]) * 4096
    print(f"history takes {stats['space']['history_bytes'] / past_bytes:.3f} of its size")
    assert stats["space"]["history_bytes"] <= 0.25 * past_bytes

    volume.kill()
    volume.start()
    assert volume.stats()["delta"]["input_bytes"] >= delta["input_bytes"]
    volume.rollback_all(points[0], force=True)
    volume.check(points[4], points[-1])
    wait_until(lambda: volume.stats()["delta"]["live_packed_pages"] == 0, "unpacking")
    volume.check()
