# SPDX-License-Identifier: BSD-3-Clause
"""Rolling back a range or a whole volume."""

from harness.bases import FileBase
from harness.checks import refused
from harness.lab import MIB, Lab
from harness.volume import Volume


def test_rollback_is_refused_while_exported_unless_forced(volume: Volume) -> None:
    good, bad = volume.overwrite(), volume.overwrite()
    with refused(volume.name, "exported", "force"):
        volume.rollback_all(good)
    with refused(volume.name, "exported", "force"):
        volume.rollback(good, 0, 1)
    assert volume.mark().seq == bad.seq
    volume.check()

    volume.rollback(good, 0, 1, force=True)
    volume.check()
    volume.unexport()
    volume.rollback_all(good)
    volume.check(good, bad)


def test_a_dry_run_counts_the_pages_and_changes_nothing(volume: Volume) -> None:
    good = volume.overwrite()
    volume.write(0, 10)
    volume.trim(100, 5)
    bad = volume.mark()
    volume.unexport()
    assert volume.call("tt_rollback_all", to=good.at, dry_run=True)["pages"] == 15
    assert volume.call("tt_rollback", to=good.at, lba=8, count=94, dry_run=True)["pages"] == 4
    assert volume.mark().seq == bad.seq
    volume.check()
    assert volume.call("tt_rollback_all", to=good.at, force=True)["pages"] == 15


def test_rolling_back_to_the_creation_empties_the_volume(volume: Volume) -> None:
    empty, written = volume.mark(), volume.overwrite()
    undo = volume.rollback_all(empty, force=True)
    assert undo.seq == written.seq
    volume.check(written)
    volume.rollback_all(undo, force=True)
    volume.check(empty)


def test_a_rollback_is_one_change_and_copies_no_data(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16)
    good, bad = volume.overwrite(), volume.overwrite()

    def written_to_base() -> int:
        iostat = volume.target.call("bdev_get_iostat", names=[volume.base.name])
        return int(iostat["bdevs"][0]["bytes_written"])

    before = written_to_base()
    volume.rollback_all(good, force=True)
    # A checkpoint may be written meanwhile.
    assert written_to_base() - before < 2 * MIB
    changes = volume.entries("tt_time_query", since=bad.at)
    assert {(change["seq"], change["op"]) for change in changes} == {(bad.seq + 1, "rollback")}
    assert sum(change["count"] for change in changes) == volume.blocks
    volume.check()
