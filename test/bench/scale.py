# SPDX-License-Identifier: BSD-3-Clause
"""A real target: how long a rollback takes, and how long the engine ever holds its reactor."""

import time
from collections.abc import Iterator
from functools import partial

from bench.jobs import WRITE, start_bdevperf
from bench.report import Sample
from bench.rig import VOLUME, add_versions, blank, stats, wait_until_settled
from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import Lab
from spdk_timetravel.target import Target

VERSIONS = 2_000_000
VOLUME_MIB = 4096
BASE_MIB = 16384


def _has_expired(target: Target) -> bool:
    now = stats(target)
    return bool(now["oldest"]["seq"] >= now["newest"]["seq"])


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = FileBase(lab, size_mib=BASE_MIB)
    for _ in range(rounds):
        blank(base.path)
        with start_bdevperf(lab, VOLUME, WRITE) as bdevperf:
            base.attach(bdevperf)
            bdevperf.call(
                "bdev_tt_create",
                name=VOLUME,
                base_bdev_name=base.name,
                size_mib=VOLUME_MIB,
                delta=False,
            )
            add_versions(bdevperf, VERSIONS)
            middle = f"seq:{VERSIONS // 2}"
            started = time.perf_counter()
            bdevperf.call("tt_rollback_all", name=VOLUME, to=middle, force=True)
            rollback = time.perf_counter() - started
            bdevperf.call("bdev_tt_clone", name="clone", source=VOLUME, at=middle)
            wait_until_settled(bdevperf, VOLUME)
            bdevperf.call("tt_snapshot_create", name=VOLUME, snapshot="old", at=middle)
            bdevperf.call("bdev_tt_set_policy", name=VOLUME, min_retention_sec=0, history=False)
            wait_until(partial(_has_expired, bdevperf), "expiry")
            bdevperf.call("tt_snapshot_delete", name=VOLUME, snapshot="old")
            wait_until_settled(bdevperf, VOLUME)
            longest = stats(bdevperf)["longest_poll_us"] / 1000

        yield Sample(f"Roll back 4 GiB, at {VERSIONS:,} versions", rollback, "s", "under 1")
        yield Sample(
            "Longest poll, in all that, a clone, expiry and a snapshot's deletion",
            longest,
            "ms",
            "under 1",
        )
