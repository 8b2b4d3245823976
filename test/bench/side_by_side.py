# SPDX-License-Identifier: BSD-3-Clause
"""Two processes by turns: this build against another, and two stores against one.

Turns write far more than a base in memory holds, so the stores are small and in steady state.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

from bench import jobs
from bench.jobs import Job, iops_by_turns, paused, run, start_bdevperf
from bench.report import Sample
from bench.rig import PAGE, blank, preallocated_base, stats
from bench.stacks import Disks
from harness.bases import FileBase
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

VOLUME_MIB = 256
BASE_MIB = 2 * VOLUME_MIB
TURNS = 6
JOBS = {
    "random write": jobs.WRITE,
    "random read": jobs.READ,
    "128 KiB sequential write": jobs.STREAM_WRITE,
}


def _add_base(bdevperf: Target, file: FileBase | None, name: str) -> str:
    if file:
        blank(file.path)
        file.attach(bdevperf)
        return file.name
    bdevperf.call(
        "bdev_malloc_create", name=name, block_size=PAGE, num_blocks=BASE_MIB * MIB // PAGE
    )
    bdevperf.call("bdev_wait_for_examine")
    return name


@contextmanager
def _rival(
    disks: Disks, job: Job, files: Sequence[FileBase | None], program: Path | None = None
) -> Iterator[Target]:
    """A paused bdevperf, with a filled store on each file, or on malloc for None."""
    volumes = [f"tt{number}" for number in range(len(files))]
    memory_mib = 1024 + BASE_MIB * len(files)
    with start_bdevperf(disks.lab, None, job, program, memory_mib) as bdevperf:
        for volume, file in zip(volumes, files, strict=True):
            bdevperf.call(
                "bdev_tt_create",
                name=volume,
                base_bdev_name=_add_base(bdevperf, file, f"ram-{volume}"),
                size_mib=VOLUME_MIB,
                min_retention_sec=0,
                force=True,
            )
            disks.fill(bdevperf, volume, VOLUME_MIB)
        goal = 0 if job is jobs.READ else (VOLUME_MIB + 2 * BASE_MIB) * MIB
        while any(stats(bdevperf, volume)["writes"]["host_bytes"] < goal for volume in volumes):
            run(bdevperf, 1)
        with paused(bdevperf):
            yield bdevperf


def measure_builds(lab: Lab, rounds: int, other: Path) -> Iterator[Sample]:
    disks = Disks(lab, None)
    files = [preallocated_base(lab, name, BASE_MIB) for name in ("first", "second")]
    for _ in range(rounds):
        # One file may be faster than the other, so the builds swap them each round.
        files.reverse()
        bases = {"malloc": [None, None], "File": files}
        for (kind, (our_base, their_base)), (name, job) in product(bases.items(), JOBS.items()):
            with (
                _rival(disks, job, [our_base]) as ours,
                _rival(disks, job, [their_base], other / "bdevperf") as theirs,
            ):
                our_iops, their_iops = iops_by_turns([ours, theirs], TURNS)
            title = f"{kind}, {name}"
            yield Sample(f"{title}: the other build", their_iops, "IOPS")
            yield Sample(f"{title}: this build / the other", our_iops / their_iops, "x", "1")


def measure_stores(lab: Lab, rounds: int) -> Iterator[Sample]:
    disks = Disks(lab, None)
    title = "malloc, random write in steady state"
    for _ in range(rounds):
        with (
            _rival(disks, jobs.WRITE, [None]) as single,
            _rival(disks, replace(jobs.WRITE, reactors=2), [None, None]) as double,
        ):
            one, two = iops_by_turns([single, double], TURNS)
        yield Sample(f"{title}: 1 store on 1 reactor", one, "IOPS")
        yield Sample(f"{title}: 2 stores on 2 reactors / 1 on 1", two / one, "x", "1.8")
