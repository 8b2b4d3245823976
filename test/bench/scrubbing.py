# SPDX-License-Identifier: BSD-3-Clause
"""What each of the sanitizer's policies costs a guest at half its peak rate, on a real target."""

from collections.abc import Iterator

from bench.jobs import WRITE, run, start_bdevperf
from bench.policies import POLICIES
from bench.report import Sample
from bench.rig import VOLUME, create_filled, preallocated_base, stats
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
    with start_bdevperf(lab, VOLUME, WRITE) as bdevperf:
        base.attach(bdevperf)
        wait_until_scrubbed(bdevperf)
        bdevperf.call("bdev_set_qos_limit", name=VOLUME, rw_ios_per_sec=rate)
        result = run(bdevperf, RUN_SECONDS)
        wait_until_scrubbed(bdevperf)
        worst_uti = stats(bdevperf)["sanitizer"]["worst_uti_us"] / 1e6
    yield Sample(f"Sanitizer {policy}: rate", result.iops, "IOPS")
    yield Sample(f"Sanitizer {policy}: p99 latency", result.p99_us / 1000, "ms")
    if policy != "off":
        yield Sample(f"Sanitizer {policy}: worst UTI", worst_uti, "s", f"{DEADLINE_SEC} or less")


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = preallocated_base(lab, "base", BASE_MIB)
    policy = {"history": False, "min_retention_sec": 0, "sanitize_deadline_sec": DEADLINE_SEC}
    create_filled(lab, base, VOLUME, BASE_MIB // 2, **policy, guard_retention_sec=0, detect=False)
    with start_bdevperf(lab, VOLUME, WRITE) as bdevperf:
        base.attach(bdevperf)
        # The first run uses up the free space, so that the second pays for cleaning.
        run(bdevperf, RUN_SECONDS)
        peak = run(bdevperf, RUN_SECONDS).iops
    yield Sample("Sanitizer off: peak rate", peak, "IOPS")
    rate = max(round(peak / 2 / RATE_STEP), 1) * RATE_STEP
    for _ in range(rounds):
        for name in POLICIES:
            yield from at_rate(lab, base, name, rate)
