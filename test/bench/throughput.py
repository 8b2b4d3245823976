# SPDX-License-Identifier: BSD-3-Clause
"""bdevperf on this module and on its peers, in turn, as ratios to the raw base."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench import jobs, stacks
from bench.jobs import Job, Result, iops_by_turns, paused, run, start_bdevperf
from bench.report import RATIO, Sample
from bench.rig import PAGE, VOLUME, stats
from bench.stacks import RAW, ROOMY_MIB, TIGHT_MIB, TIMETRAVEL, Disks, Stack
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

MALLOC_MIB = 4096
READ_TURNS = 6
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

    def reads_by_turns(self, job: Job, stack: Stack) -> list[float]:
        """The IOPS of the raw base, and of a stack that is built on that very base after it."""
        with (
            self.built_on_file(job, stacks.RAW_FULL, stacks.READ_MIB) as raw,
            paused(raw),
            self.built_on_file(job, stack, stacks.READ_MIB) as rival,
            paused(rival),
        ):
            return iops_by_turns([raw, rival], READ_TURNS)

    def on_malloc(self, job: Job, stack: Stack) -> Result:
        mib = MALLOC_MIB if stack is not RAW and job.workload == "randwrite" else TIGHT_MIB
        with start_bdevperf(self._lab, stack.bdev or "ram", job, memory_mib=mib + 1024) as bdevperf:
            blocks = mib * MIB // PAGE
            bdevperf.call("bdev_malloc_create", name="ram", block_size=PAGE, num_blocks=blocks)
            bdevperf.call("bdev_wait_for_examine")
            # Without hugepages, a malloc bdev gets its memory when that is first written.
            self._disks.fill(bdevperf, "ram", mib)
            stack.build(self._disks, bdevperf, "ram")
            return _run_before_cleaning(bdevperf, job, stack)

    def over_tcp(self, job: Job, stack: Stack, stack_is_remote: bool) -> Result:
        """A second target exports the stack, or else only the base."""
        bdev = stack.bdev if stack.bdev and not stack_is_remote else stacks.REMOTE
        with self._lab.start() as far, start_bdevperf(self._lab, bdev, job) as bdevperf:
            base = self._disks.attach(far, ROOMY_MIB)
            if stack_is_remote:
                stack.build(self._disks, far, base)
            stacks.attach_export(bdevperf, far.export((stack_is_remote and stack.bdev) or base))
            if stack_is_remote:
                return run(bdevperf, job.seconds)
            stack.build(self._disks, bdevperf, stacks.REMOTE)
            return _run_before_cleaning(bdevperf, job, stack)


def _run_before_cleaning(bdevperf: Target, job: Job, stack: Stack) -> Result:
    with stacks.running_beside(bdevperf, stack):
        result = run(bdevperf, job.seconds)
    if stack.bdev == VOLUME:
        assert stats(bdevperf)["writes"]["cleaned_bytes"] == 0, "the base is too small"
    return result


def _against_raw(title: str, raw: Result, volume: Result, target: str) -> Iterator[Sample]:
    yield Sample(f"{title}: raw", raw.iops, "IOPS")
    yield Sample(f"{title}: volume", volume.iops / raw.iops, RATIO, target)


def _flushing(title: str, volume: Result) -> Sample:
    return Sample(f"{title}: volume's time in the disk's flush", 100 * volume.flush_share, "%")


def _file_writes(bench: Bench) -> Iterator[Sample]:
    def write(stack: Stack) -> Result:
        return bench.on_file(jobs.WRITE, stack, ROOMY_MIB)

    title = "File, random write before cleaning"
    # A virtual disk's flush can cost far less in a store's first run than in those right after it.
    # So both are shown, and the run with snapshots is compared with another later one.
    raw, volume, snapshots, again = map(write, (RAW, stacks.LARGE, stacks.SNAPSHOTS, stacks.LARGE))
    yield from _against_raw(title, raw, volume, "1.3")
    yield _flushing(title, volume)
    yield Sample(f"{title}, a later run: volume", again.iops / raw.iops, RATIO, "1.3")
    yield _flushing(f"{title}, a later run", again)
    for peer in (stacks.RAW_FLUSHED, stacks.LVOL):
        yield Sample(f"{title}: {peer.title}", write(peer).iops / raw.iops, RATIO)
    title = "The same with a snapshot each second"
    lvol = write(stacks.LVOL_SNAPSHOTS)
    yield Sample(f"{title}: volume", snapshots.iops / raw.iops, RATIO)
    yield Sample(f"{title}: lvol", lvol.iops / raw.iops, RATIO)
    yield Sample(f"{title}: volume / no snapshots", snapshots.iops / again.iops, "x", "0.97")
    yield Sample(f"{title}: volume / lvol", snapshots.iops / lvol.iops, "x", "50")


def _file_reads(bench: Bench) -> Iterator[Sample]:
    for title, job, stack, target in (
        ("File, random read", jobs.READ, TIMETRAVEL, "0.95"),
        ("File, random read", jobs.READ, stacks.VIEW, "0.85"),
        ("File, random read", jobs.READ, stacks.LVOL, ""),
        ("File, 128 KiB sequential read", jobs.STREAM_READ, TIMETRAVEL, "0.9"),
    ):
        raw, rival = bench.reads_by_turns(job, stack)
        yield Sample(f"{title}: raw", raw, "IOPS")
        yield Sample(f"{title}: {stack.title}", rival / raw, RATIO, target)


def _file_other_writes(bench: Bench) -> Iterator[Sample]:
    for title, job, target, peer in (
        ("File, random write, depth 1", jobs.LONE_WRITE, "0.6", stacks.LVOL),
        ("File, 128 KiB sequential write", jobs.STREAM_WRITE, "0.9", stacks.RAW_FLUSHED_OFTEN),
    ):
        raw, volume, other = (bench.on_file(job, s, ROOMY_MIB) for s in (RAW, TIMETRAVEL, peer))
        yield from _against_raw(title, raw, volume, target)
        if job is jobs.STREAM_WRITE:
            yield _flushing(title, volume)
        yield Sample(f"{title}: {peer.title}", other.iops / raw.iops, RATIO)


def measure_file(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab)
    for _ in range(rounds):
        yield from _file_writes(bench)
        yield from _file_reads(bench)
        yield from _file_other_writes(bench)


@contextmanager
def steady_volume(bench: Bench) -> Iterator[Target]:
    """A volume of half its base, once twice the base has been written to it at random."""
    goal = (stacks.LARGE_VOLUME_MIB + 2 * stacks.STEADY_MIB) * MIB
    with bench.built_on_file(jobs.WRITE, stacks.STEADY, stacks.STEADY_MIB) as steady:
        while stats(steady)["writes"]["host_bytes"] < goal:
            run(steady, 10)
        yield steady


def measure_steady(lab: Lab, rounds: int) -> Iterator[Sample]:
    """Never on a spare device, which the raw base would have to share with the store."""
    bench = Bench(lab, use_device=False)
    title = "File, random write in steady state"
    with steady_volume(bench) as steady:
        for _ in range(rounds):
            before = stats(steady)["writes"]
            volume = run(steady, jobs.WRITE.seconds)
            after = stats(steady)["writes"]
            with paused(steady):
                raw = bench.on_file(jobs.WRITE, RAW, stacks.LARGE_VOLUME_MIB)
            base, host = (after[key] - before[key] for key in ("base_bytes", "host_bytes"))
            yield from _against_raw(title, raw, volume, "0.8")
            yield Sample(f"{title}: p99 latency", volume.p99_us / raw.p99_us, "x", "at most 3")
            yield Sample(f"{title}: base writes / host writes", base / host, "x")
            yield _flushing(title, volume)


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


def measure_tcp(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab)
    for _ in range(rounds):
        for title, job, is_remote, target in (
            ("Exported over NVMe/TCP, 70/30 mix", jobs.MIX, True, "0.92"),
            ("NVMe/TCP base, random read", jobs.READ, False, ""),
            ("NVMe/TCP base, random write", replace(jobs.WRITE, seconds=2), False, ""),
        ):
            raw, volume = (bench.over_tcp(job, stack, is_remote) for stack in (RAW, TIMETRAVEL))
            yield from _against_raw(title, raw, volume, target)


def measure_malloc(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab)
    for _ in range(rounds):
        for title, job, target, scaling in (
            ("malloc, random read", jobs.READ, "0.6", "1.7"),
            ("malloc, random write", replace(jobs.WRITE, seconds=1), "0.5", "1.4"),
        ):
            raw, volume = bench.on_malloc(job, RAW), bench.on_malloc(job, TIMETRAVEL)
            two = bench.on_malloc(replace(job, reactors=2), TIMETRAVEL)
            yield from _against_raw(title, raw, volume, target)
            yield Sample(f"{title}: 2 reactors / 1", two.iops / volume.iops, "x", scaling)
