# SPDX-License-Identifier: BSD-3-Clause
"""What snapshots, the guard and an export over NVMe/TCP cost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench import jobs, stacks
from bench.jobs import Job, Result, run, start_bdevperf
from bench.report import Sample
from bench.rig import VOLUME, stats
from bench.stacks import RAW, ROOMY_MIB, TIMETRAVEL, Disks, Stack
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

GUARD_JOB = replace(jobs.MIX, seconds=1)


def unfit(device: Path) -> str | None:
    """Why the benchmark must not write to it, if so."""
    try:
        # The kernel refuses this for a device that is mounted, or part of another.
        with open(os.open(device, os.O_RDWR | os.O_EXCL), "rb") as file:
            if any(file.read(MIB)):
                return "holds data. If it is spare, zero its first MiB"
            return "is too small" if file.seek(0, os.SEEK_END) < ROOMY_MIB * MIB else None
    except OSError as error:
        return f"cannot be used: {error.strerror}"


class Bench:
    """Each measurement is a new process, with a new and filled stack."""

    device: Path | None = None

    def __init__(self, lab: Lab, use_device: bool = True) -> None:
        self._lab = lab
        self._disks = Disks(lab, self.device if use_device else None)

    @contextmanager
    def built_on_file(self, job: Job, stack: Stack, mib: int) -> Iterator[Target]:
        with start_bdevperf(self._lab, stack.bdev or self._disks.base_name, job) as bdevperf:
            stack.build(self._disks, bdevperf, self._disks.attach(bdevperf, mib))
            yield bdevperf

    def on_file(self, job: Job, stack: Stack, mib: int) -> Result:
        with self.built_on_file(job, stack, mib) as bdevperf:
            return _run_before_cleaning(bdevperf, job, stack)

    def exported(self, job: Job, stack: Stack) -> Result:
        """A second target serves the stack over NVMe/TCP."""
        with self._lab.start() as far, start_bdevperf(self._lab, stacks.REMOTE, job) as bdevperf:
            base = self._disks.attach(far, ROOMY_MIB if stack.bdev else stacks.VOLUME_MIB)
            stack.build(self._disks, far, base)
            stacks.attach_export(bdevperf, far.export(stack.bdev or base))
            return run(bdevperf, job.seconds)


def _run_before_cleaning(bdevperf: Target, job: Job, stack: Stack) -> Result:
    with stacks.running_beside(bdevperf, stack):
        result = run(bdevperf, job.seconds)
    if stack.bdev == VOLUME:
        assert stats(bdevperf)["writes"]["cleaned_bytes"] == 0, "the base is too small"
    return result


@contextmanager
def steady_volume(bench: Bench) -> Iterator[Target]:
    """A volume of half its base, once twice the base has been written to it at random."""
    with bench.built_on_file(jobs.WRITE, stacks.STEADY, stacks.STEADY_MIB) as steady:
        stacks.write_until_steady(steady)
        yield steady


def measure_guard(lab: Lab, rounds: int) -> Iterator[Sample]:
    """The cost is far below the disk's drift, so one store switches them on and off by turns."""
    bench = Bench(lab)
    off = {"guard_retention_sec": 0, "detect": False}
    for _ in range(rounds):
        with bench.built_on_file(jobs.MIX, TIMETRAVEL, ROOMY_MIB) as bdevperf:
            on = {key: stats(bdevperf)["policy"][key] for key in off}
            total = {True: 0.0, False: 0.0}
            for is_on in (True, False, False, True) * 6:
                bdevperf.call("bdev_tt_set_policy", name=VOLUME, **(on if is_on else off))
                total[is_on] += _run_before_cleaning(bdevperf, GUARD_JOB, TIMETRAVEL).iops
        title = "File, 70/30 mix: with guard and detection / without"
        yield Sample(title, total[True] / total[False], "x", "0.97")


def measure_snapshots(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench, title = Bench(lab), "File, random write with a snapshot each second"
    for _ in range(rounds):
        snapshots, none, lvol = (
            bench.on_file(jobs.WRITE, stack, ROOMY_MIB).iops
            for stack in (stacks.SNAPSHOTS, stacks.LARGE, stacks.LVOL_SNAPSHOTS)
        )
        yield Sample(f"{title}: volume / no snapshots", snapshots / none, "x", "0.97")
        yield Sample(f"{title}: volume / lvol", snapshots / lvol, "x", "50")


def measure_export(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab)
    for _ in range(rounds):
        raw, volume = (bench.exported(jobs.MIX, stack).iops for stack in (RAW, TIMETRAVEL))
        yield Sample("Exported over NVMe/TCP, 70/30 mix: volume / raw", volume / raw, "x", "0.92")
