# SPDX-License-Identifier: BSD-3-Clause
"""SPDK's own test programs, run on a volume."""

import pytest

from harness.bases import SMALLEST_BASE_MIB, FileBase
from harness.lab import MIB, Lab


@pytest.mark.parametrize(("block_size", "page_size"), [(4096, 4096), (512, 65536)])
def test_bdevio(lab: Lab, block_size: int, page_size: int) -> None:
    base = FileBase(lab)
    # It insists on three reactors.
    bdevio = lab.start("bdevio", reactors=3, args=["-w"])
    base.attach(bdevio)
    bdevio.call(
        "bdev_tt_create",
        name="tt0",
        base_bdev_name=base.name,
        block_size=block_size,
        page_size=page_size,
    )
    failures = bdevio.call("perform_tests", name="tt0")
    assert failures == 0, bdevio.log()
    assert bdevio.call("bdev_tt_get_stats", name="tt0")["writes"]["host_bytes"] > 0


@pytest.mark.parametrize("io_size", [4096, 65536])
def test_bdevperf_verifies_ten_times_the_base_on_two_reactors(lab: Lab, io_size: int) -> None:
    # -C runs a job on each reactor, and -U makes each write's data differ from the last pass's.
    workload = ["-w", "verify", "-q", "32", "-o", str(io_size), "-t", "2", "-C", "-U"]
    bdevperf = lab.start("bdevperf", reactors=2, args=["-z", "-T", "tt0", *workload])
    # In memory, so that the test's length does not depend on the machine's disk.
    bdevperf.call(
        "bdev_malloc_create", name="base0", block_size=4096, num_blocks=SMALLEST_BASE_MIB * 256
    )
    bdevperf.call("bdev_wait_for_examine")
    bdevperf.call("bdev_tt_create", name="tt0", base_bdev_name="base0", min_retention_sec=0)

    written = 0
    while written < 10 * SMALLEST_BASE_MIB * MIB:
        jobs = bdevperf.call("perform_tests")["results"]
        assert len({job["core_mask"] for job in jobs}) == 2
        assert [(job["status"], job["io_failed"]) for job in jobs] == [("finished", 0)] * 2
        stats = bdevperf.call("bdev_tt_get_stats", name="tt0")
        assert stats["writes"]["host_bytes"] > written
        written = stats["writes"]["host_bytes"]
    assert stats["oldest"]["seq"] > 0


def test_bdevperf_writes_to_a_store_on_a_null_bdev(lab: Lab) -> None:
    """Its reads return nothing, which must not pass for another host's heartbeat."""
    workload = ["-w", "randwrite", "-q", "32", "-o", "4096", "-t", "2"]
    bdevperf = lab.start("bdevperf", args=["-z", "-T", "tt0", *workload])
    bdevperf.call("bdev_null_create", name="base0", block_size=4096, num_blocks=1 << 24)
    bdevperf.call("bdev_tt_create", name="tt0", base_bdev_name="base0", size_mib=64, delta=False)
    [job] = bdevperf.call("perform_tests")["results"]
    assert (job["status"], job["io_failed"]) == ("finished", 0)
    assert bdevperf.call("bdev_tt_get_stats", name="tt0")["versions"] > 0
