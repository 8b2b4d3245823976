# SPDX-License-Identifier: BSD-3-Clause
"""The main job, on a bdev_nvme base and over NVMe/TCP: damage a disk, look back, roll back."""

import time

from harness.bases import NvmeBase
from harness.checks import assert_same
from harness.lab import Lab
from harness.volume import Volume
from harness.write_stream import WriteStream


def test_damage_is_found_viewed_rolled_back_and_brought_back(lab: Lab) -> None:
    volume = Volume(lab, NvmeBase(lab))
    empty = volume.mark()
    good = volume.overwrite()
    volume.write(10, 20)
    overwritten = volume.mark()
    volume.trim(100, 50)
    damaged = volume.mark()

    changes = volume.entries("tt_time_query", since=good.at)
    assert [(c["seq"], c["op"], c["lba"], c["count"]) for c in changes] == [
        (overwritten.seq, "write", 10, 20),
        (damaged.seq, "zero", 100, 50),
    ]
    assert_same(volume.view("past", good.at).read(0, volume.blocks), good.data, "the view")

    volume.unexport()
    undo = volume.rollback_all(good)
    restored = volume.mark()
    volume.check()

    volume.unexport()
    volume.rollback_all(undo)
    assert_same(volume.host.read(0, volume.blocks), damaged.data, "the volume after the undo")

    volume.kill()
    volume.start()
    volume.check(empty, good, overwritten, damaged, restored)


def test_kill_during_writes_loses_no_acknowledged_write_and_no_point(lab: Lab) -> None:
    volume = Volume(lab, NvmeBase(lab), block_size=512)
    stream = WriteStream(volume)
    # The delays catch the last writes at different stages.
    for delay in (0, 0.0003, 0.002):
        stream.send(80)
        time.sleep(delay)
        volume.kill()
        stream.drain()
        volume.start()
        stream.check()


def test_no_seq_is_reused_after_a_kill(volume: Volume) -> None:
    before = volume.overwrite()
    volume.kill()
    volume.start()
    volume.write(0, 1)
    (change,) = volume.entries("tt_time_query", since=before.at)
    assert change["seq"] > before.seq + 1
    # The numbers that were skipped are points too.
    assert_same(volume.read_all_at(f"seq:{change['seq'] - 1}"), before.data, "the skipped seq")
