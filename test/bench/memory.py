# SPDX-License-Identifier: BSD-3-Clause
"""Memory per retained version, by the store's own count and by the kernel's."""

import re
from collections.abc import Iterator
from pathlib import Path

from bench.report import Sample
from bench.rig import PAGE, VOLUME, start_bdevperf, stats, write_pages
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

VERSIONS = 1_000_000
VOLUME_MIB = 1024
BASE_MIB = 16384
# The map of the present, which any log-structured disk needs, is budgeted apart.
BYTES_PER_WRITTEN_PAGE = 8


def resident_bytes(target: Target) -> int:
    match = re.search(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{target.pid}/status").read_text())
    assert match
    return int(match[1]) * 1024


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    for _ in range(rounds):
        with start_bdevperf(lab, VOLUME, "randwrite") as bdevperf:
            # Nothing is read back, and the index is the same on any base: this one needs no disk.
            bdevperf.call(
                "bdev_null_create", name="null", block_size=PAGE, num_blocks=BASE_MIB * MIB // PAGE
            )
            bdevperf.call("bdev_wait_for_examine")
            bdevperf.call("bdev_tt_create", name=VOLUME, base_bdev_name="null", size_mib=VOLUME_MIB)
            before = resident_bytes(bdevperf)
            write_pages(bdevperf, VOLUME, VERSIONS)
            grown, now = resident_bytes(bdevperf) - before, stats(bdevperf)

        for source, total in [("`memory_bytes`", now["memory_bytes"]), ("resident growth", grown)]:
            each = (total - BYTES_PER_WRITTEN_PAGE * now["written_pages"]) / now["versions"]
            figure = f"Memory per version, at {VERSIONS:,} versions: {source}"
            yield Sample(figure, each, "bytes", "40 or less")
