# SPDX-License-Identifier: BSD-3-Clause
"""The NVMe/TCP host and the target runner, on plain bdevs, since every other test trusts them."""

import os
import signal

import pytest

from harness.bases import FileBase, NvmeBase
from harness.checks import assert_same, refused
from harness.lab import MIB, Lab
from spdk_timetravel.nvme_tcp import LBA_OUT_OF_RANGE, QUEUE_DEPTH, NvmeError
from spdk_timetravel.target import TargetError


@pytest.mark.parametrize("block_size", [512, 4096])
def test_commands_reach_the_right_bytes(lab: Lab, block_size: int) -> None:
    target, base = lab.start(), FileBase(lab, block_size, size_mib=8)
    base.attach(target)
    # More commands than the queue holds, the last of them short.
    data = os.urandom(2 * QUEUE_DEPTH * 65536 + block_size)
    with target.export(base.name).connect() as host:
        assert (host.block_size, host.blocks) == (block_size, 8 * MIB // block_size)
        host.write(3, data, fua=True)
        host.write_zeroes(3, 2)
        host.flush()
        expected = (bytes(5 * block_size) + data[2 * block_size :]).ljust(8 * MIB, b"\0")
        assert_same(base.path.read_bytes(), expected, "the file")
        assert_same(host.read(0, host.blocks), expected, "the disk")

        with pytest.raises(NvmeError) as error:
            host.read(host.blocks, 1)
        assert error.value.status == LBA_OUT_OF_RANGE
        with pytest.raises(ValueError, match="whole blocks"):
            host.write(0, b"short")

        lab.kill(target)
        with pytest.raises(ConnectionError):
            host.flush()
    assert target.stop() == -signal.SIGKILL


def test_copy_reaches_the_right_bytes(lab: Lab) -> None:
    target, base = lab.start(), FileBase(lab, 512, size_mib=1)
    base.attach(target)
    data = os.urandom(10 * 512)
    with target.export(base.name).connect() as host:
        host.write(0, data)
        host.copy(2, 100, 3)
    expected = data.ljust(100 * 512, b"\0") + data[2 * 512 : 5 * 512]
    assert_same(base.path.read_bytes(), expected.ljust(MIB, b"\0"), "the file")


def test_the_nvme_base_outlives_a_killed_target(lab: Lab) -> None:
    base, data = NvmeBase(lab), os.urandom(MIB)
    first = lab.start()
    base.attach(first)
    with first.export(base.name).connect() as host:
        host.write(0, data)
    lab.kill(first)

    second = lab.start()
    base.attach(second)
    with second.export(base.name).connect() as host:
        assert_same(host.read(0, MIB // 4096), data, "the drive")


def test_a_failed_export_leaves_nothing_behind(lab: Lab) -> None:
    target = lab.start()
    with refused():
        target.export("nosuch")
    assert [s["subtype"] for s in target.call("nvmf_get_subsystems")] == ["Discovery"]


def test_a_target_that_cannot_start_shows_its_log(lab: Lab) -> None:
    with pytest.raises(TargetError, match=r"missing\.json"):
        lab.start(args=["--json", str(lab.folder / "missing.json")])
