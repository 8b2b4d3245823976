# SPDX-License-Identifier: BSD-3-Clause
"""bdev_ftl as a peer. It needs far larger bases than the rest, so it is a part of its own."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench import stacks
from bench.jobs import WRITE, paused, run, start_bdevperf, take_turn
from bench.report import RATIO, Sample
from bench.rig import PAGE, preallocated_base
from bench.throughput import Bench, steady_volume
from harness.lab import MIB, Lab, binary
from spdk_timetravel.target import Target

FTL_MIB, FTL_CACHE_MIB = 24576, 6144


def ftl_program(lab: Lab) -> Path:
    """bdev_ftl keeps its state in /dev/hugepages, so this bdevperf gets a private one."""
    script = lab.folder / "bdevperf-ftl"
    inside = (
        "mkdir -p $0/dev && mount --rbind /dev $0/dev && mount -t tmpfs none /dev && "
        "mkdir /dev/hugepages && ln -s $0/dev/null $0/dev/zero $0/dev/urandom $0/dev/random "
        '$0/dev/shm /dev && exec "$@"'
    )
    unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    command = [*unshare, "sh", "-c", inside, str(lab.folder), str(binary("bdevperf"))]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


def build_ftl(lab: Lab, target: Target) -> None:
    for name, mib in (("ftl-base", FTL_MIB), ("ftl-cache", FTL_CACHE_MIB)):
        path = preallocated_base(lab, name, mib).path
        target.call("bdev_aio_create", name=name, filename=str(path), block_size=PAGE)
    target.call("bdev_wait_for_examine")
    target.call(
        "bdev_ftl_create",
        name="ftl",
        base_bdev="ftl-base",
        cache="ftl-cache",
        overprovisioning=50,
        l2p_dram_limit=256,
    )


def _raw_iops(bench: Bench) -> float:
    return bench.on_file(WRITE, stacks.RAW, stacks.LARGE_VOLUME_MIB).iops


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    bench = Bench(lab, use_device=False)
    with start_bdevperf(lab, "ftl", WRITE, program=ftl_program(lab), memory_mib=4096) as ftl:
        build_ftl(lab, ftl)
        pages = 0.0
        for _ in range(rounds):
            iops = run(ftl, WRITE.seconds).iops
            pages += iops * WRITE.seconds
            with paused(ftl):
                ratio = iops / _raw_iops(bench)
            yield Sample("File, random write before cleaning: bdev_ftl", ratio, RATIO)
        while pages * PAGE < 2 * FTL_MIB * MIB:
            pages += run(ftl, 20).iops * 20

        title = "File, random write in steady state"
        with paused(ftl), steady_volume(bench) as steady, paused(steady):
            for _ in range(rounds):
                ours, theirs = (take_turn(stack, WRITE.seconds).iops for stack in (steady, ftl))
                yield Sample(f"{title}: bdev_ftl", theirs / _raw_iops(bench), RATIO)
                yield Sample(f"{title}: volume / bdev_ftl", ours / theirs, "x", "over 1")
