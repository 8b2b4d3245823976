# SPDX-License-Identifier: BSD-3-Clause
"""A damaged base gives errors, never wrong bytes."""

import json
import subprocess

import pytest

from harness import images, journal, superblock
from harness.bases import FileBase
from harness.checks import assert_same, assert_sound, refused, wait_until
from harness.lab import Lab, binary
from harness.siblings import wait_until_settled
from harness.volume import Point, Volume
from spdk_timetravel.nvme_tcp import NvmeError


def test_a_damaged_page_is_an_error_and_its_neighbours_still_read(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    point = volume.overwrite()
    volume.stop()
    images.flip_bit(base.path, base.path.read_bytes().index(point.data[volume.span(7, 1)]) + 100)

    volume.start()
    with pytest.raises(NvmeError):
        volume.host.read(7, 1)
    with refused():
        volume.read_at(point.at, 7, 1)
    assert_same(volume.host.read(0, 7), point.data[volume.span(0, 7)], "the pages before it")
    volume.write(7, 1)
    volume.check()


def seal_and_stop(volume: Volume) -> list[Point]:
    """Leaves all versions in the index on the base, as the fill of a large rollback does."""
    points = [volume.overwrite(), volume.overwrite()]
    volume.rollback_all(points[0], force=True)
    wait_until_settled(volume)
    volume.stop()
    return points


def damaged_parts(base: FileBase) -> dict[str, str]:
    command = [binary("tt_check"), "--json", base.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    parts = json.loads(done.stdout)["parts"]
    return {name: part["reason"] for name, part in parts.items() if part["state"] == "damaged"}


def test_one_damaged_block_in_each_group_of_the_index_loses_nothing(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base, size_mib=8)
    points = seal_and_stop(volume)
    for group in journal.index_groups(base.path):
        images.flip_bit(base.path, group[0] + 100)
    ((part, reason),) = damaged_parts(base).items()
    assert part == "index"
    assert "can be rebuilt" in reason

    volume.start()
    volume.check(*points)
    volume.call("tt_verify_start")
    wait_until(lambda: volume.call("tt_verify_status")["state"] == "done", "the verification")
    assert volume.call("tt_verify_status")["damage"] == []
    volume.wait_for_quiet()
    volume.stop()
    assert_sound(base.path)


def test_a_lost_index_is_an_error_until_its_pages_are_written_again(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base, size_mib=8)
    points = seal_and_stop(volume)
    for group in journal.index_groups(base.path):
        for offset in group:
            images.flip_bit(base.path, offset + 100)
    parts = damaged_parts(base)
    assert set(parts) == {"index", "contents"}
    assert "rebuilt" not in parts["index"]

    volume.start()
    with pytest.raises(NvmeError):
        volume.host.read(7, 1)
    with refused("damaged", "lba 7"):
        volume.read_at(points[1].at, 7, 1)
    volume.overwrite()
    volume.check()


@pytest.mark.parametrize("offset", superblock.OFFSETS)
def test_either_superblock_is_enough(lab: Lab, offset: int) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    point = volume.overwrite()
    volume.stop()
    images.flip_bit(base.path, offset + 100)
    volume.start()
    volume.check(point)
