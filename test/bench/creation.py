# SPDX-License-Identifier: BSD-3-Clause
"""The time to make a snapshot, a view and a clone, in a short history and in a long one."""

import mmap
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from bench.report import Sample
from bench.rig import PAGE, create_filled, overwrite, preallocated_base, stats, wait_until_settled
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

VOLUME_MIB = 64
BASE_MIB = 2560
VERSIONS = {"1x": 40_000, "10x": 400_000}
REPEATS = 9
TARGET = "under 10, plus the flush"


def milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def flush_time(lab: Lab, name: str) -> Callable[[], float]:
    """Gives a timer of what bdev_aio does for a flush, after one block was written."""
    fd = os.open(preallocated_base(lab, name, 1).path, os.O_WRONLY | os.O_DIRECT)
    lab.cleanup.callback(os.close, fd)
    aligned = mmap.mmap(-1, PAGE)

    def once() -> float:
        os.pwrite(fd, aligned, 0)
        return milliseconds(partial(os.fsync, fd))

    return once


def snapshot(target: Target, volume: str, at: str) -> float:
    params = {"name": volume, "snapshot": "new"}
    taken = milliseconds(partial(target.call, "tt_snapshot_create", at=at, **params))
    target.call("tt_snapshot_delete", **params)
    return taken


def view(target: Target, volume: str, at: str) -> float:
    taken = milliseconds(partial(target.call, "bdev_tt_view", name="new", source=volume, at=at))
    target.call("bdev_tt_delete", name="new")
    return taken


def clone(target: Target, volume: str, at: str) -> float:
    taken = milliseconds(partial(target.call, "bdev_tt_clone", name="new", source=volume, at=at))
    target.call("bdev_tt_delete", name="new", destroy=True)
    return taken


def median_time(create: Callable[[Target, str, str], float], target: Target, volume: str) -> float:
    """Uses a point halfway through the history, since the present is the easy case."""
    at = f"seq:{stats(target, volume)['newest']['seq'] // 2}"
    times = []
    for _ in range(REPEATS):
        wait_until_settled(target, volume)
        times.append(create(target, volume, at))
    return statistics.median(times)


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    bases = {volume: preallocated_base(lab, f"base{volume}", BASE_MIB) for volume in VERSIONS}
    for volume, base in bases.items():
        create_filled(lab, base, volume, VOLUME_MIB)
        overwrite(lab, base, volume, VERSIONS[volume] - VOLUME_MIB * MIB // PAGE)
    flush = flush_time(lab, "flushed")
    target = lab.start()
    for base in bases.values():
        base.attach(target)
    versions = {volume: stats(target, volume)["versions"] for volume in VERSIONS}

    # SPDK polls its RPC socket every 4 ms, which is most of each figure.
    empty_call = partial(milliseconds, partial(target.call, "spdk_get_version"))
    for _ in range(rounds):
        for title, timer in [("An RPC that does nothing", empty_call), ("The base's flush", flush)]:
            yield Sample(title, statistics.median(timer() for _ in range(REPEATS)), "ms")
        for create in (snapshot, view, clone):
            for volume, count in versions.items():
                figure = f"Create a {create.__name__}, at {volume} the history ({count:,} versions)"
                yield Sample(figure, median_time(create, target, volume), "ms", TARGET)
