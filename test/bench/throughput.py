# SPDX-License-Identifier: BSD-3-Clause
"""4 KiB random I/O on a volume in its steady state, against the same on a raw base."""

from collections.abc import Iterator

from bench.report import Sample
from bench.rig import PAGE, VOLUME, create_filled, iops, overwrite, preallocated_base
from harness.lab import MIB, Lab

BASE_MIB = 1024
# The title, bdevperf's name for it, the queue depth, and the target for the share of raw.
WORKLOADS = [
    ("Random read, depth 32", "randread", 32, "0.95 or more"),
    ("Random write in steady state, depth 32", "randwrite", 32, "0.8 or more"),
    ("Random write in steady state, depth 1", "randwrite", 1, "0.6 or more"),
]


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    raw = preallocated_base(lab, "raw", BASE_MIB)
    base = preallocated_base(lab, "base", BASE_MIB)
    create_filled(lab, base, VOLUME, BASE_MIB // 2, min_retention_sec=0)
    # History then fills the base, so that every round pays for expiry and cleaning alike.
    overwrite(lab, base, VOLUME, 2 * BASE_MIB * MIB // PAGE)

    for _ in range(rounds):
        for title, workload, depth, target in WORKLOADS:
            on_raw = iops(lab, raw, raw.name, workload, depth)
            on_volume = iops(lab, base, VOLUME, workload, depth)
            yield Sample(f"{title}: raw base", on_raw, "IOPS")
            yield Sample(f"{title}: volume", on_volume, "IOPS")
            yield Sample(f"{title}: volume / raw", on_volume / on_raw, "x", target)
