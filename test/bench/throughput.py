# SPDX-License-Identifier: BSD-3-Clause
"""4 KiB random I/O on a volume, against the same on a raw base."""

from collections.abc import Iterator

from bench.report import Sample
from bench.rig import PAGE, VOLUME, create_filled, iops, overwrite, preallocated_base
from harness.bases import FileBase
from harness.lab import MIB, Lab

BASE_MIB = 1024
# So large that a run ends before cleaning starts.
ROOMY_BASE_MIB = 6144
# The title, bdevperf's name for it, the queue depth, and the target for the share of raw.
Workload = tuple[str, str, int, str]
BEFORE_CLEANING = [
    ("Random write before cleaning, depth 32", "randwrite", 32, "1.3 or more"),
    ("Random write before cleaning, depth 1", "randwrite", 1, "0.6 or more"),
]
STEADY_STATE = [
    ("Random read, depth 32", "randread", 32, "0.95 or more"),
    ("Random write in steady state, depth 32", "randwrite", 32, "0.8 or more"),
]


def compare(lab: Lab, raw: FileBase, base: FileBase, workload: Workload) -> Iterator[Sample]:
    title, kind, depth, target = workload
    on_raw = iops(lab, raw, raw.name, kind, depth)
    on_volume = iops(lab, base, VOLUME, kind, depth)
    yield Sample(f"{title}: raw base", on_raw, "IOPS")
    yield Sample(f"{title}: volume", on_volume, "IOPS")
    yield Sample(f"{title}: volume / raw", on_volume / on_raw, "x", target)


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    raw = preallocated_base(lab, "raw", BASE_MIB)
    roomy = preallocated_base(lab, "roomy", ROOMY_BASE_MIB)
    base = preallocated_base(lab, "base", BASE_MIB)
    create_filled(lab, base, VOLUME, BASE_MIB // 2, min_retention_sec=0)
    # History then fills the base, so that every round pays for expiry and cleaning alike.
    overwrite(lab, base, VOLUME, 2 * BASE_MIB * MIB // PAGE)

    for _ in range(rounds):
        # With its first MiB blank, the base holds no store any more.
        with roomy.path.open("r+b") as file:
            file.write(bytes(MIB))
        create_filled(lab, roomy, VOLUME, BASE_MIB // 2)
        for workload in BEFORE_CLEANING:
            yield from compare(lab, raw, roomy, workload)
        for workload in STEADY_STATE:
            yield from compare(lab, raw, base, workload)
