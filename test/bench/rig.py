# SPDX-License-Identifier: BSD-3-Clause
"""Makes bases and stores, and gives those a history."""

import math
import os
import time
from pathlib import Path
from typing import Any

from bench.jobs import WRITE, run, start_bdevperf
from harness.bases import FileBase
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

PAGE = 4096
VOLUME = "tt0"
DIRTY_MIB = 256
MAX_FILL_IOPS = 250_000


def preallocated_base(lab: Lab, name: str, size_mib: int) -> FileBase:
    """Writes the whole file, since the kernel answers reads of a mere reservation by itself."""
    base = FileBase(lab, size_mib=size_mib, name=name)
    noise = os.urandom(MIB)
    with base.path.open("r+b", buffering=0) as file:
        for mib in range(1, size_mib + 1):
            # A store wants its first MiB blank.
            file.write(noise if mib > 1 else bytes(MIB))
            # In steps, or a large base would fill the memory with dirty pages.
            if mib % DIRTY_MIB == 0 or mib == size_mib:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return base


def add_malloc(target: Target, name: str, size_mib: int) -> str:
    blocks = size_mib * MIB // PAGE
    target.call("bdev_malloc_create", name=name, block_size=PAGE, num_blocks=blocks)
    target.call("bdev_wait_for_examine")
    return name


def blank(path: Path) -> None:
    """Leaves no store or lvol store on a base."""
    with path.open("r+b", buffering=0) as file:
        file.write(bytes(MIB))
        os.fsync(file.fileno())


def stats(target: Target, volume: str = VOLUME) -> Any:
    return target.call("bdev_tt_get_stats", name=volume)


def wait_until_settled(target: Target, volume: str) -> None:
    while stats(target, volume)["background_work"]:
        time.sleep(0.01)


def write_pages(bdevperf: Target, volume: str, pages: int) -> None:
    """Runs a writing job for that many pages, or up to a quarter more."""
    # bdevperf counts only whole seconds, so a rate limit bounds what the last one adds.
    rate = min(math.ceil(pages / 4 / 1000) * 1000, MAX_FILL_IOPS)
    bdevperf.call("bdev_set_qos_limit", name=volume, rw_ios_per_sec=rate)
    while (left := pages * 0.99 - stats(bdevperf, volume)["writes"]["host_bytes"] / PAGE) > 0:
        run(bdevperf, min(math.ceil(left / rate), 10))


def create_filled(lab: Lab, base: FileBase, volume: str, size_mib: int, **policy: object) -> None:
    """Makes a store, and writes each page of its volume once."""
    with lab.start() as target:
        base.attach(target)
        target.call(
            "bdev_tt_create", name=volume, base_bdev_name=base.name, size_mib=size_mib, **policy
        )
        with target.export(volume).connect() as host:
            step = 8 * MIB
            for offset in range(0, size_mib * MIB, step):
                host.write(offset // PAGE, os.urandom(step))


def overwrite(lab: Lab, base: FileBase, volume: str, pages: int) -> None:
    """Writes about that many pages of a volume, at random."""
    with start_bdevperf(lab, volume, WRITE) as bdevperf:
        base.attach(bdevperf)
        write_pages(bdevperf, volume, pages)


def add_versions(bdevperf: Target, versions: int) -> Any:
    """Runs a writing job, a second at a time, for at least that many. Returns the statistics."""
    goal = stats(bdevperf)["versions"] + versions
    while (now := stats(bdevperf))["versions"] < goal:
        run(bdevperf, 1)
    return now
