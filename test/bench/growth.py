# SPDX-License-Identifier: BSD-3-Clause
"""What stays the same from one million retained versions to ten million, on real files."""

import json
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from bench import jobs
from bench.jobs import iops_by_turns, pause, paused, resume, start_bdevperf
from bench.report import Sample
from bench.rig import VOLUME, blank, preallocated_base, stats, write_pages
from harness.bases import FileBase
from harness.lab import Lab
from spdk_timetravel.target import Target

FEW, MANY = 1_000_000, 10_000_000
VOLUME_MIB = 512
SMALL_BASE_MIB = 8192
LARGE_BASE_MIB = 46080
# What a round's writes add to the large store, at the most.
ROUND_MIB = 2048
WRITE_TURNS, READ_TURNS = 2, 8
PIPELINED = 50


@dataclass(frozen=True)
class Store:
    base: FileBase
    versions: int

    @property
    def title(self) -> str:
        return f"{self.versions:,} versions"

    @property
    def middle(self) -> str:
        return f"seq:{self.versions // 2}"


def _build(lab: Lab, base: FileBase, versions: int) -> Store:
    """Without packing, which would shrink bdevperf's pages to nothing between the runs."""
    blank(base.path)
    with start_bdevperf(lab, VOLUME, jobs.WRITE) as writer:
        base.attach(writer)
        writer.call(
            "bdev_tt_create",
            name=VOLUME,
            base_bdev_name=base.name,
            size_mib=VOLUME_MIB,
            delta=False,
            recovery_mib=64,
        )
        write_pages(writer, VOLUME, versions)
    return Store(base, versions)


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


def _queries(target: Target, store: Store) -> Iterator[Sample]:
    query = {"name": VOLUME, "since": store.middle, "limit": 1000}
    assert len(target.call("tt_time_query", **query)["entries"]) == 1000
    changes = _time_each(target, "tt_time_query", **query)
    address = _time_each(target, "tt_addr_query", name=VOLUME, lba=7, count=1, at=store.middle)
    yield Sample(f"Time query of 1,000 results, {store.title}", changes, "ms", "under 5")
    yield Sample(f"Address query, {store.title}", address, "ms", "under 1")


@contextmanager
def _paused_writer(lab: Lab, store: Store) -> Iterator[Target]:
    """Killed at the end, with the tail of its last turn still to be flushed."""
    writer = start_bdevperf(lab, VOLUME, jobs.WRITE)
    try:
        store.base.attach(writer)
        pause(writer)
        yield writer
    finally:
        lab.kill(writer)


def _versions_held(writer: Target) -> int:
    resume(writer)
    versions = int(stats(writer)["versions"])
    pause(writer)
    return versions


def _load(reader: Target, store: Store, held: int) -> Sample:
    started = time.perf_counter()
    store.base.attach(reader)
    taken = time.perf_counter() - started
    # The build stops within 1% of its goal.
    assert stats(reader)["versions"] == held >= 0.99 * store.versions
    return Sample(f"Load after kill -9, {store.title}", taken, "s", "3 or less")


def _compare(title: str, small: Target, large: Target, turns: int) -> Iterator[Sample]:
    few, many = iops_by_turns([small, large], turns)
    yield Sample(f"{title}, {FEW:,} versions", few, "IOPS")
    yield Sample(f"{title}, {MANY:,} versions / {FEW:,}", many / few, "x", "0.95")


def _round(lab: Lab, small: Store, large: Store) -> Iterator[Sample]:
    with _paused_writer(lab, small) as few, _paused_writer(lab, large) as many:
        yield from _compare("Random write", few, many, WRITE_TURNS)
        counts = [_versions_held(writer) for writer in (few, many)]
    with ExitStack() as running:
        readers = []
        for store, held in zip((small, large), counts, strict=True):
            reader = running.enter_context(start_bdevperf(lab, VOLUME, jobs.READ))
            yield _load(reader, store, held)
            yield from _queries(reader, store)
            running.enter_context(paused(reader))
            readers.append(reader)
        yield from _compare("Random read", readers[0], readers[1], READ_TURNS)


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    small_base = preallocated_base(lab, "small", SMALL_BASE_MIB)
    large = _build(lab, preallocated_base(lab, "large", LARGE_BASE_MIB + rounds * ROUND_MIB), MANY)
    for _ in range(rounds):
        yield from _round(lab, _build(lab, small_base, FEW), large)
