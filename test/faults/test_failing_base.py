# SPDX-License-Identifier: BSD-3-Clause
"""What a guest is told when the base fails or goes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bases import FaultyBase, NvmeBase
from harness.checks import bdev_names, wait_until
from harness.lab import Lab
from harness.volume import Volume
from harness.write_stream import WriteStream
from spdk_timetravel.nvme_tcp import NvmeError


def test_hot_removal_of_a_drive_under_writes(lab: Lab) -> None:
    volume = Volume(lab, NvmeBase(lab), block_size=512)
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
