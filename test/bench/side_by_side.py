# SPDX-License-Identifier: BSD-3-Clause
"""Two stores on two reactors against one on one, by turns.

Turns write far more than a base in memory holds, so the stores are small and in steady state.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bench import jobs
from bench.jobs import iops_by_turns, paused, run, start_bdevperf
from bench.report import Sample
from bench.rig import add_malloc, stats
from bench.stacks import Disks
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

VOLUME_MIB = 256
BASE_MIB = 2 * VOLUME_MIB
TURNS = 6


@contextmanager
def _rival(disks: Disks, stores: int) -> Iterator[Target]:
    """A paused bdevperf, with a reactor for each store."""
    volumes = [f"tt{number}" for number in range(stores)]
    job = replace(jobs.WRITE, reactors=stores)
    with start_bdevperf(disks.lab, None, job, memory_mib=1024 + BASE_MIB * stores) as bdevperf:
        for volume in volumes:
            bdevperf.call(
                "bdev_tt_create",
                name=volume,
                base_bdev_name=add_malloc(bdevperf, f"ram-{volume}", BASE_MIB),
                size_mib=VOLUME_MIB,
                min_retention_sec=0,
            )
            disks.fill(bdevperf, volume, VOLUME_MIB)
        goal = (VOLUME_MIB + 2 * BASE_MIB) * MIB
        while any(stats(bdevperf, volume)["writes"]["host_bytes"] < goal for volume in volumes):
            run(bdevperf, 1)
        with paused(bdevperf):
            yield bdevperf


def measure_stores(lab: Lab, rounds: int) -> Iterator[Sample]:
    disks = Disks(lab, None)
    title = "malloc, random write in steady state"
    for _ in range(rounds):
        with _rival(disks, 1) as single, _rival(disks, 2) as double:
            one, two = iops_by_turns([single, double], TURNS)
        yield Sample(f"{title}: 1 store on 1 reactor", one, "IOPS")
        yield Sample(f"{title}: 2 stores on 2 reactors / 1 on 1", two / one, "x", "1.8")
