# SPDX-License-Identifier: BSD-3-Clause
"""What stays the same from one million retained versions to ten million, on a real file."""

import json
import socket
import time
from collections.abc import Iterator

from bench import jobs
from bench.jobs import run, start_bdevperf
from bench.report import Sample
from bench.rig import VOLUME, preallocated_base, stats, wait_until_settled
from harness.lab import Lab
from spdk_timetravel.target import Target

SIZES = (1_000_000, 10_000_000)
VOLUME_MIB = 1024
BASE_MIB = 57344
PIPELINED = 50


def _time_each(target: Target, method: str, **params: object) -> float:
    """Milliseconds. SPDK reads its socket every 4 ms, so calls are sent without waiting."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(target.socket_path))
        started = time.perf_counter()
        connection.sendall(request * PIPELINED)
        answers = [replies.readline() for _ in range(PIPELINED)]
        taken = time.perf_counter() - started
    assert all(b'"result"' in answer[:50] for answer in answers), answers[0]
    return taken * 1000 / PIPELINED


def _queries(target: Target, size: str, middle: str) -> Iterator[Sample]:
    target.call("tt_time_query", name=VOLUME, since=middle)
    changes = _time_each(target, "tt_time_query", name=VOLUME, since=middle, limit=1000)
    address = _time_each(target, "tt_addr_query", name=VOLUME, lba=7, count=1, at=middle)
    yield Sample(f"Time query of 1,000 results, {size}", changes, "ms", "under 5")
    yield Sample(f"Address query, {size}", address, "ms", "under 1")


def _grow(writer: Target, versions: int) -> str:
    """Returns the point reached. Each kill skips seqs, so none can be worked out."""
    while (now := stats(writer))["versions"] < versions:
        run(writer, 2)
    return f"seq:{now['newest']['seq']}"


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    """Without packing, which would shrink bdevperf's pages to nothing between the runs."""
    base = preallocated_base(lab, "base", BASE_MIB)
    writer = lab.cleanup.enter_context(start_bdevperf(lab, VOLUME, jobs.WRITE))
    base.attach(writer)
    writer.call(
        "bdev_tt_create", name=VOLUME, base_bdev_name=base.name, size_mib=VOLUME_MIB, delta=False
    )
    for versions in SIZES:
        size = f"{versions:,} versions"
        middle = _grow(writer, versions // 2)
        _grow(writer, versions)
        for _ in range(rounds):
            yield Sample(f"Random write, from {size}", run(writer, 1).iops, "IOPS", "within 5%")
            yield from _queries(writer, size, middle)
            held = stats(writer)["versions"]
            writer.kill()
            with start_bdevperf(lab, VOLUME, jobs.READ) as reader:
                started = time.perf_counter()
                base.attach(reader)
                taken = time.perf_counter() - started
                target = f"1 + {versions / 3e6:.1f}"
                yield Sample(f"Load after kill -9, {size}", taken, "s", target)
                assert stats(reader)["versions"] == held
                yield Sample(f"Random read, {size}", run(reader, 2).iops, "IOPS", "within 5%")
            writer = lab.cleanup.enter_context(start_bdevperf(lab, VOLUME, jobs.WRITE))
            base.attach(writer)
            wait_until_settled(writer, VOLUME)
