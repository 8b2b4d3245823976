# SPDX-License-Identifier: BSD-3-Clause
"""A damaged base gives errors, never wrong bytes."""

import pytest

from harness import images, superblock
from harness.bases import FileBase
from harness.checks import assert_same, refused
from harness.lab import Lab
from harness.volume import Volume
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


@pytest.mark.parametrize("offset", superblock.OFFSETS)
def test_either_superblock_is_enough(lab: Lab, offset: int) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    point = volume.overwrite()
    volume.stop()
    images.flip_bit(base.path, offset + 100)
    volume.start()
    volume.check(point)
