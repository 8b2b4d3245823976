# SPDX-License-Identifier: BSD-3-Clause
"""A base that fails, vanishes or is damaged gives errors, never wrong bytes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import images, superblock
from harness.bases import FaultyBase, FileBase, NvmeBase
from harness.checks import assert_same, bdev_names, refused, wait_until
from harness.lab import Lab
from harness.volume import Volume
from harness.write_stream import WriteStream
from spdk_timetravel.nvme_tcp import NvmeError


@pytest.mark.parametrize("kind", [FileBase, NvmeBase])
def test_hot_removal_under_writes(lab: Lab, kind: type[FileBase | NvmeBase]) -> None:
    volume = Volume(lab, kind(lab), block_size=512)
    target, stream = volume.target, WriteStream(volume)
    view = volume.view("past", "now")
    stream.send(40)
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(volume.base.detach, target)
        with pytest.raises(NvmeError):
            stream.send(10000)
        stream.drain()
        removal.result()
    wait_until(lambda: not bdev_names(target), "the volume and its view to go")
    with pytest.raises(NvmeError):
        view.read(0, 1)

    volume.unexport()
    volume.base.attach(target)
    stream.check()


@pytest.mark.parametrize("command", ["fua", "flush"])
def test_fua_and_flush_reach_the_base_and_fail_with_it(lab: Lab, command: str) -> None:
    base = FaultyBase(lab)
    volume = Volume(lab, base)
    point = volume.overwrite()
    # The same bytes again, so that the model holds whether or not this write is kept.
    page = point.data[:4096]
    volume.host.write(0, page)
    base.fail(volume.target, "flush", times=1000)
    with pytest.raises(NvmeError):
        if command == "fua":
            volume.host.write(0, page, fua=True)
        else:
            volume.host.write(0, page)
            volume.host.flush()

    # After a failed flush nothing is known about the base's cache, so the store is read-only.
    with pytest.raises(NvmeError):
        volume.write(1, 1)
    volume.check(point)

    volume.stop()
    volume.base = base.file
    volume.start()
    volume.write(1, 1, fua=True)
    volume.check(point)


def test_one_failed_write_on_the_base_is_retried(lab: Lab) -> None:
    base = FaultyBase(lab)
    volume = Volume(lab, base)
    first = volume.overwrite()
    base.fail(volume.target, "write", times=1)
    second = volume.overwrite()
    volume.kill()
    volume.base = base.file
    volume.start()
    volume.check(first, second)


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
