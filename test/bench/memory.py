# SPDX-License-Identifier: BSD-3-Clause
"""A real target keeps a deep history in little memory, and reads it back exactly after a kill."""

import random
import re
import struct
import time
from array import array
from collections.abc import Iterator
from pathlib import Path

from bench.report import Sample
from bench.rig import PAGE, VOLUME, stats
from harness.bases import FileBase
from harness.checks import assert_same
from harness.lab import MIB, Lab
from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.target import Target

VERSIONS = 5_000_000
MEMORY_MIB = 32
VOLUME_MIB = 1024
# Less than the versions would take raw, so packing is at work too.
BASE_MIB = 8192
POINTS = 20
# A write stays inside a stretch, and those in flight together are in different ones.
STRETCH_PAGES = 32
STRETCHES = VOLUME_MIB * MIB // PAGE // STRETCH_PAGES
DEPTH = 16
STRETCHES_READ = 128

STAMP = struct.Struct("<QQ")
FILLER = random.Random(0).randbytes(PAGE - STAMP.size)


def resident_bytes(target: Target) -> int:
    """Without SPDK's fixed pools, which are shared memory, and become resident bit by bit."""
    match = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{target.pid}/status").read_text())
    assert match
    return int(match[1]) * 1024


class Model:
    """The number of the write that each page has last had; or 0."""

    def __init__(self) -> None:
        self.writes = array("I", [0]) * (STRETCHES * STRETCH_PAGES)

    def copy(self) -> "Model":
        copy = Model()
        copy.writes = self.writes[:]
        return copy

    def pages(self, first: int, count: int) -> bytes:
        return b"".join(
            STAMP.pack(page, write) + FILLER if write else bytes(PAGE)
            for page, write in enumerate(self.writes[first : first + count], first)
        )

    def check(self, host: NvmeHost, stretches: list[int], what: str) -> None:
        for first in (stretch * STRETCH_PAGES for stretch in stretches):
            expected = self.pages(first, STRETCH_PAGES)
            assert_same(host.read(first, STRETCH_PAGES), expected, f"page {first} on of {what}")


class Writer:
    def __init__(self, host: NvmeHost, chance: random.Random) -> None:
        self.model = Model()
        self.versions = 0
        self._host = host
        self._chance = chance

    def write_some(self) -> None:
        commands = []
        for stretch in self._chance.sample(range(STRETCHES), DEPTH):
            count = self._chance.randint(1, STRETCH_PAGES)
            first = stretch * STRETCH_PAGES + self._chance.randint(0, STRETCH_PAGES - count)
            self.versions += count
            self.model.writes[first : first + count] = array("I", [self.versions]) * count
            commands.append(self._host.start_write(first, self.model.pages(first, count)))
        for command in commands:
            command.wait()


def _round(lab: Lab, base: FileBase, chance: random.Random) -> Iterator[Sample]:
    target = lab.start()
    base.attach(target)
    # The first export makes the transport, whose memory is not the store's.
    target.call("bdev_null_create", name="null", block_size=PAGE, num_blocks=1)
    with target.export("null").connect():
        bare = most = resident_bytes(target)
    target.call(
        "bdev_tt_create",
        name=VOLUME,
        base_bdev_name=base.name,
        size_mib=VOLUME_MIB,
        max_memory_mib=MEMORY_MIB,
        force=True,
    )
    points: dict[int, Model] = {}
    with target.export(VOLUME).connect() as host:
        writer = Writer(host, chance)
        for point in range(1, POINTS + 1):
            while writer.versions < VERSIONS * point // POINTS:
                writer.write_some()
                most = max(most, resident_bytes(target))
            points[stats(target)["newest"]["seq"]] = writer.model.copy()
        writer.write_some()
        lab.kill(target)

    with lab.start() as target:
        started = time.perf_counter()
        base.attach(target)
        load = time.perf_counter() - started
        assert stats(target)["versions"] == writer.versions
        with target.export(VOLUME).connect() as host:
            writer.model.check(host, list(range(STRETCHES)), "the present")
        for seq, model in points.items():
            target.call("bdev_tt_view", name="view", source=VOLUME, at=f"seq:{seq}")
            with target.export("view").connect() as host:
                model.check(host, chance.sample(range(STRETCHES), STRETCHES_READ), f"seq:{seq}")
            target.unexport("view")
            target.call("bdev_tt_delete", name="view")
        target.call("bdev_tt_delete", name=VOLUME, destroy=True)

    title = f"{VERSIONS:,} versions in {MEMORY_MIB} MiB"
    heap = 100 * (most - bare) / (MEMORY_MIB * MIB)
    yield Sample(f"{title}: most heap, against max_memory_mib", heap, "%", "110 or less")
    yield Sample(f"{title}: load after kill -9", load, "s", "3 or less")
    yield Sample(f"{title}: points that then read back exactly", len(points), "points")


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = FileBase(lab, size_mib=BASE_MIB)
    for seed in range(rounds):
        yield from _round(lab, base, random.Random(seed))
