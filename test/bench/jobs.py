# SPDX-License-Identifier: BSD-3-Clause
"""Runs bdevperf: its workloads, what a run of one gives, and rivals that take turns."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.checks import wait_until
from harness.lab import Lab
from spdk_timetravel.target import Target


@dataclass(frozen=True)
class Job:
    workload: str
    depth: int = 32
    size: int = 4 << 10
    seconds: int = 2
    reactors: int = 1


@dataclass(frozen=True)
class Result:
    iops: float
    p99_us: float


# Long enough for a snapshot to be deleted.
WRITE = Job("randwrite", seconds=3)
LONE_WRITE = Job("randwrite", depth=1)
READ = Job("randread")
MIX = Job("randrw")
STREAM_READ = Job("read", size=128 << 10)
STREAM_WRITE = Job("write", size=128 << 10, seconds=1)


def start_bdevperf(
    lab: Lab, bdev: str | None, job: Job, program: Path | None = None, memory_mib: int = 2048
) -> Target:
    """With no bdev, each that is not claimed gets the job. A process keeps its first run's jobs."""
    # Without -U it would write zeros.
    args = ["-z", "-U", "-l", "-w", job.workload, "-q", str(job.depth)]
    args += ["-o", str(job.size), "-t", "1", "--mem-size", str(memory_mib)]
    args += ["-M", "70"] * (job.workload == "randrw")
    if bdev:
        # With -C, every reactor runs the job on it.
        args += ["-T", bdev] + ["-C"] * (job.reactors > 1)
    if program:
        log = lab.folder / "other-bdevperf.log"
        return pinned(Target(program, log, reactors=job.reactors, args=args))
    return pinned(lab.start("bdevperf", reactors=job.reactors, args=args))


def pinned(target: Target) -> Target:
    """One CPU may take all the disk's interrupts, so every rival's first reactor gets the same."""
    os.sched_setaffinity(target.pid, [min(os.sched_getaffinity(0))])
    return target


def off_the_reactor() -> list[str]:
    """Words to put before a command, since a reactor's core is its own on a real host."""
    return ["taskset", "--cpu-list", ",".join(map(str, _other_cpus()))]


def as_another_host(target: Target) -> Target:
    os.sched_setaffinity(target.pid, _other_cpus())
    return target


def _other_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))
    return cpus[1:] or cpus


def _job_is_gone(target: Target) -> bool:
    """bdevperf names a job's thread after its bdev."""
    bdevs = target.call("bdev_get_bdevs")
    names = {name for bdev in bdevs for name in (bdev["name"], *bdev["aliases"])}
    reactors = target.call("framework_get_reactors")["reactors"]
    return not any(thread["name"] in names for each in reactors for thread in each["lw_threads"])


def pause(target: Target) -> None:
    # A thread that is paused on its way out passes SPDK's time limit, and that ends in an abort.
    wait_until(lambda: _job_is_gone(target), "the end of bdevperf's job")
    os.kill(target.pid, signal.SIGSTOP)


def resume(target: Target) -> None:
    os.kill(target.pid, signal.SIGCONT)


@contextmanager
def paused(target: Target) -> Iterator[None]:
    """So that a stack that takes long to build can take turns with others."""
    pause(target)
    try:
        yield
    finally:
        resume(target)


def run(bdevperf: Target, seconds: int) -> Result:
    # Or this run's first flush would pay for what a rival left in the disk's cache.
    os.sync()
    jobs = bdevperf.call("perform_tests", time_in_sec=seconds)["results"]
    assert all((job["status"], job["io_failed"]) == ("finished", 0) for job in jobs), (
        f"see {bdevperf.log_path}"
    )
    p99 = re.findall(r" 99\.00000% :\s*([\d.]+)us", bdevperf.log())[-1]
    return Result(sum(job["iops"] for job in jobs), float(p99))


def take_turn(bdevperf: Target, seconds: int) -> Result:
    """Lets a paused bdevperf go on for one run."""
    resume(bdevperf)
    try:
        return run(bdevperf, seconds)
    finally:
        pause(bdevperf)


def iops_by_turns(rivals: list[Target], turns: int) -> list[float]:
    """Each paused bdevperf's mean. Short turns, forth and back, cancel the disk's drift."""
    totals = dict.fromkeys(rivals, 0.0)
    for turn in range(turns):
        for rival in reversed(rivals) if turn % 2 else rivals:
            totals[rival] += take_turn(rival, 1).iops
    return [total / turns for total in totals.values()]
