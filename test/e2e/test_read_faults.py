# SPDX-License-Identifier: BSD-3-Clause
"""A fault of reading is not a full store: it costs no write and no history."""

import random
import struct
import time

import pytest

from harness.bases import SMALLEST_BASE_MIB, FaultyBase, FileBase
from harness.checks import assert_same, wait_until
from harness.lab import MIB, Lab
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError

PAGE = 4096
RUN_PAGES = 7


def scatter(volume: Volume, mib: int) -> None:
    """Overwrites runs of pages all over the volume, but never a page whose number 8 divides."""
    data = random.Random(2).randbytes(RUN_PAGES * PAGE)
    for _ in range(mib * MIB // (32 * len(data))):
        lbas = [8 * run + 1 for run in volume.random.sample(range(volume.blocks // 8), 32)]
        for command in [volume.host.start_write(lba, data) for lba in lbas]:
            command.wait()
        for lba in lbas:
            volume.model[volume.span(lba, RUN_PAGES)] = data


def test_an_outage_of_reads_gives_nothing_up(lab: Lab) -> None:
    base = FaultyBase(lab)
    volume = Volume(lab, base, size_mib=120, min_retention_sec=0, delta=False)
    first = volume.overwrite()
    volume.host.read(0, 256)
    volume.write(0, 256)
    scatter(volume, SMALLEST_BASE_MIB)
    assert volume.stats()["oldest"]["seq"] > first.seq

    base.fail(volume.target, "read", 1 << 30)
    end = time.monotonic() + 1
    while time.monotonic() < end or volume.stats()["read_errors"] == 0:
        scatter(volume, 1)
    volume.target.call(
        "bdev_error_inject_error", name=base.name, io_type="clear", error_type="failure"
    )
    scatter(volume, 32)

    volume.check()
    guarded = volume.call("tt_read", lba=0, count=256, at=first.at, partial=True)
    assert guarded["missing"] == []
    log = volume.target.log()
    assert "is full" not in log
    assert 0 < log.count("could not be read") <= 6


def test_writes_go_on_around_widespread_damage(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base, size_mib=128, min_retention_sec=0, delta=False)
    damaged = range(0, volume.blocks, 64)
    volume.model[:] = volume.random.randbytes(len(volume.model))
    for lba in damaged:
        struct.pack_into("8s", volume.model, lba * PAGE, b"damageme")
    volume.host.write(0, bytes(volume.model))
    volume.stop()
    with base.path.open("r+b", buffering=0) as file:
        for offset in range(0, SMALLEST_BASE_MIB * MIB, PAGE):
            file.seek(offset)
            if file.read(8) == b"damageme":
                file.write(bytes([volume.random.randrange(256)]) * 16)
    volume.start()

    scatter(volume, 2 * SMALLEST_BASE_MIB)
    for lba in damaged:
        with pytest.raises(NvmeError):
            volume.host.read(lba, 1)
        expected = volume.model[volume.span(lba + 1, 63)]
        assert_same(volume.host.read(lba + 1, 63), expected, f"the pages after {lba}")

    whole = (
        f"tt0 has {len(damaged)} live pages that cannot be read, from lba 0 to lba {damaged[-1]}"
    )
    wait_until(
        lambda: any(whole in alert["reason"] for alert in volume.entries("tt_get_alerts")),
        "an alert that has all the damage",
    )
    assert whole in " ".join(Timekits(volume).text("status", volume.name).split())
    for lba in damaged:
        volume.write(lba, 1)
    volume.check()
