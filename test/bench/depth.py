# SPDX-License-Identifier: BSD-3-Clause
"""Live reads of a clone with a long line of ancestors, against a volume that has none."""

from collections.abc import Iterator

from bench.jobs import READ, run, start_bdevperf
from bench.report import Sample
from bench.rig import create_filled, preallocated_base, wait_until_settled
from harness.bases import FileBase
from harness.lab import Lab

DEPTH = 1000
VOLUME_MIB = 16
BASE_MIB = 2048


def descend(lab: Lab, base: FileBase) -> None:
    """All ancestors stay and none is written, so every page was inherited DEPTH times."""
    with lab.start() as target:
        base.attach(target)
        for depth in range(DEPTH):
            parent = f"clone{depth}"
            target.call("tt_snapshot_create", name=parent, snapshot="s")
            target.call("bdev_tt_clone", name=f"clone{depth + 1}", source=parent, at="snap:s")
        wait_until_settled(target, f"clone{DEPTH}")


def read_iops(lab: Lab, base: FileBase, volume: str) -> float:
    with start_bdevperf(lab, volume, READ) as bdevperf:
        base.attach(bdevperf)
        return run(bdevperf, READ.seconds).iops


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    flat = preallocated_base(lab, "flat", BASE_MIB)
    deep = preallocated_base(lab, "deep", BASE_MIB)
    create_filled(lab, flat, "plain", VOLUME_MIB)
    create_filled(lab, deep, "clone0", VOLUME_MIB)
    descend(lab, deep)

    for _ in range(rounds):
        at_0 = read_iops(lab, flat, "plain")
        at_depth = read_iops(lab, deep, f"clone{DEPTH}")
        yield Sample("Live random read, no ancestors", at_0, "IOPS")
        yield Sample(f"Live random read, {DEPTH:,} ancestors", at_depth, "IOPS")
        yield Sample(f"Live random read, {DEPTH:,} / none", at_depth / at_0, "x", "0.9 or more")
