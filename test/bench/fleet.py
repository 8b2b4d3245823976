# SPDX-License-Identifier: BSD-3-Clause
"""How long timekits status and metrics take on a store of many volumes."""

import time
from collections.abc import Iterator

from bench.report import Sample
from harness.bases import FileBase
from harness.lab import Lab
from harness.timekits import Timekits
from harness.volume import Volume

VOLUMES = 1000


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    volume = Volume(lab, FileBase(lab, size_mib=16384), max_memory_mib=256)
    volume.overwrite()
    for number in range(1, VOLUMES):
        name = f"vm{number}"
        volume.target.call("bdev_tt_clone", name=name, source=volume.name)
        volume.target.call("bdev_tt_set_volume_policy", name=name, quota_mib=8)
    timekits = Timekits(volume)
    for _ in range(rounds):
        for command in "status", "metrics":
            started = time.monotonic()
            process = timekits.start(command)
            output, errors = process.communicate()
            seconds = time.monotonic() - started
            assert process.returncode == 0 and f"vm{VOLUMES - 1}" in output, errors
            yield Sample(f"timekits {command}, at {VOLUMES:,} volumes", seconds, "s", "under 2")
