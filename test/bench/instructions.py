# SPDX-License-Identifier: BSD-3-Clause
"""Instructions for each request on a malloc base, by callgrind. Unlike times, they hardly drift."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from bench import jobs, stacks
from bench.headline import Arena
from bench.report import Sample
from bench.rig import add_malloc
from harness.lab import Lab, binary
from harness.programs import run

VOLUME_MIB = 256
SECONDS = 10


def _count(disks: stacks.Disks, program: Path, job: jobs.Job, stack: stacks.Stack) -> float:
    lab = disks.lab
    counts, wrapper = lab.folder / f"callgrind-{stack.title}-{job.workload}", lab.folder / "counted"
    words = "valgrind", "--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={counts}"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*words, str(program)])} "$@"\n')
    wrapper.chmod(0o700)
    with jobs.start_bdevperf(lab, stack.bdev or "ram", job, wrapper, 3072) as target:
        mib = 8 * VOLUME_MIB if stack.bdev else VOLUME_MIB
        stack.build(disks, target, add_malloc(target, "ram", mib))
        run("callgrind_control", "--instr=on", str(target.pid))
        [result] = target.call("perform_tests", time_in_sec=SECONDS)["results"]
        run("callgrind_control", "--instr=off", str(target.pid))
    [total] = re.findall(r"^totals: (\d+)", counts.read_text(), re.MULTILINE)
    return int(total) / (result["iops"] * result["runtime"])


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    disks = stacks.Disks(lab, None)
    # Under callgrind, guests are so slow that the store would think itself idle, and pack.
    volume = stacks.volume(VOLUME_MIB, delta=False)
    rivals = [
        ("raw", binary("bdevperf"), stacks.raw(VOLUME_MIB)),
        ("volume", binary("bdevperf"), volume),
    ]
    if Arena.peer:
        rivals.insert(1, ("volume of the other build", Arena.peer, volume))
    for title, job in (("random read", jobs.READ), ("random write", jobs.WRITE)):
        for name, program, stack in rivals:
            yield Sample(
                f"Instructions for a {title}: {name}", _count(disks, program, job, stack), ""
            )
