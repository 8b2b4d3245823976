# SPDX-License-Identifier: BSD-3-Clause
"""Memory per retained version, by the store's own count and by the kernel's."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.jobs import Job, start_bdevperf
from bench.report import Sample
from bench.rig import VOLUME, add_versions, null_store
from harness.lab import Lab
from spdk_timetravel.target import Target

VERSIONS = 10_000_000
VOLUME_MIB = 1024
BASE_MIB = 131072
# The map of the present, which any log-structured disk needs, is budgeted apart.
BYTES_PER_WRITTEN_PAGE = 8


def resident_bytes(target: Target) -> int:
    """Without SPDK's fixed pools, which are shared memory, and become resident bit by bit."""
    match = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{target.pid}/status").read_text())
    assert match
    return int(match[1]) * 1024


def beyond_the_map(total: int, now: Any) -> int:
    return total - BYTES_PER_WRITTEN_PAGE * int(now["written_pages"])


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        for kib, target in ((4, "40 or less"), (64, "28 or less")):
            with start_bdevperf(lab, VOLUME, Job("randwrite", size=kib << 10)) as bdevperf:
                null_store(bdevperf, BASE_MIB, VOLUME_MIB)
                # The first half also pays for the page heads and the store's own pools.
                half = add_versions(bdevperf, VERSIONS // 2)
                before = beyond_the_map(resident_bytes(bdevperf), half)
                now = add_versions(bdevperf, VERSIONS // 2)
                grown = beyond_the_map(resident_bytes(bdevperf), now) - before

            counted = beyond_the_map(now["memory_bytes"], now) / now["versions"]
            resident = grown / (now["versions"] - half["versions"])
            title = f"Memory per version, {kib} KiB writes"
            yield Sample(f"{title}: `memory_bytes`", counted, "bytes", target)
            yield Sample(f"{title}: growth of the heap", resident, "bytes", target)
