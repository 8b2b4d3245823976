# SPDX-License-Identifier: BSD-3-Clause
"""What each of the sanitizer's policies costs a guest at half its peak rate, on a real target."""

import base64
import itertools
import struct
from collections.abc import Iterator
from typing import Any

from bench.policies import POLICIES
from bench.report import Sample
from bench.rig import VOLUME, create_filled, preallocated_base, run_job, start_bdevperf, stats
from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import Lab
from spdk_timetravel.target import Target

BASE_MIB = 1024
DEADLINE_SEC = 3
# Long enough that a policy which falls behind would miss the deadline.
RUN_SECONDS = 2 * DEADLINE_SEC
# SPDK takes a rate limit only in multiples of this.
RATE_STEP = 1000


def p99_ms(histogram: Any) -> float:
    """From bdev_get_histogram: the upper end of the bucket, as SPDK's histogram.py gives it."""
    counts = [
        count for (count,) in struct.iter_unpack("<Q", base64.b64decode(histogram["histogram"]))
    ]
    wanted = 0.99 * sum(counts)
    bucket = next(i for i, seen in enumerate(itertools.accumulate(counts)) if seen >= wanted)
    power, step = divmod(bucket, 1 << histogram["granularity"])
    ticks = ((1 << histogram["granularity"]) + step + 1) << (power - 1) if power else step + 1
    return float((ticks << histogram["min_range"]) / histogram["tsc_rate"] * 1000)


def wait_until_scrubbed(target: Target) -> None:
    wait_until(lambda: stats(target)["sanitizer"]["pending_pages"] == 0, "the scrub")


def settle(lab: Lab, base: FileBase, policy: str) -> None:
    """Scrubs what earlier runs left, in a process of its own, so that no later UTI counts it."""
    with lab.start() as target:
        base.attach(target)
        target.call("bdev_tt_set_policy", name=VOLUME, sanitize="immediate")
        wait_until_scrubbed(target)
        target.call("bdev_tt_set_policy", name=VOLUME, sanitize=policy)


def at_rate(lab: Lab, base: FileBase, policy: str, rate: int) -> Iterator[Sample]:
    settle(lab, base, policy)
    with start_bdevperf(lab, VOLUME, "randwrite") as bdevperf:
        base.attach(bdevperf)
        wait_until_scrubbed(bdevperf)
        bdevperf.call("bdev_set_qos_limit", name=VOLUME, rw_ios_per_sec=rate)
        bdevperf.call("bdev_enable_histogram", name=VOLUME, enable=True)
        reached = run_job(bdevperf, RUN_SECONDS)
        histogram = bdevperf.call("bdev_get_histogram", name=VOLUME)
        wait_until_scrubbed(bdevperf)
        worst_uti = stats(bdevperf)["sanitizer"]["worst_uti_us"] / 1e6
    yield Sample(f"Sanitizer {policy}: rate", reached, "IOPS")
    yield Sample(f"Sanitizer {policy}: p99 latency", p99_ms(histogram), "ms")
    if policy != "off":
        yield Sample(f"Sanitizer {policy}: worst UTI", worst_uti, "s", f"{DEADLINE_SEC} or less")


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = preallocated_base(lab, "base", BASE_MIB)
    policy = {"history": False, "min_retention_sec": 0, "sanitize_deadline_sec": DEADLINE_SEC}
    create_filled(lab, base, VOLUME, BASE_MIB // 2, **policy, guard_retention_sec=0, detect=False)
    with start_bdevperf(lab, VOLUME, "randwrite") as bdevperf:
        base.attach(bdevperf)
        # The first run uses up the free space, so that the second pays for cleaning.
        run_job(bdevperf, RUN_SECONDS)
        peak = run_job(bdevperf, RUN_SECONDS)
    yield Sample("Sanitizer off: peak rate", peak, "IOPS")
    rate = max(round(peak / 2 / RATE_STEP), 1) * RATE_STEP
    for _ in range(rounds):
        for name in POLICIES:
            yield from at_rate(lab, base, name, rate)
