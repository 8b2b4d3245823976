# SPDX-License-Identifier: BSD-3-Clause
"""What --interrupt-mode saves in an idle target, and what it costs a busy one."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench import jobs, stacks
from bench.report import Sample
from bench.throughput import Bench
from harness.bases import FileBase
from harness.lab import Lab
from harness.volume import Volume

IDLE_SEC = 10
JOBS = {
    "random read": jobs.READ,
    "random write": replace(jobs.WRITE, seconds=2),
    "random write, depth 1": jobs.LONE_WRITE,
}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle_share(folder: Path) -> float:
    with Lab(folder) as lab:
        volume = Volume(lab, FileBase(lab))
        volume.overwrite()
        volume.wait_for_quiet()
        before = cpu_seconds(volume.target.pid)
        time.sleep(IDLE_SEC)
        return (cpu_seconds(volume.target.pid) - before) / IDLE_SEC


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab)
    for _ in range(rounds):
        yield Sample("Interrupt mode, idle", 100 * idle_share(lab.folder), "% of a core", "5")
        for title, job in JOBS.items():
            iops = {}
            for polls in (False, True):
                lab.polls = polls
                iops[polls] = bench.exported(job, stacks.TIMETRAVEL).iops
            yield Sample(
                f"Interrupt mode, {title} / polling", iops[False] / iops[True], "x", "0.95"
            )
