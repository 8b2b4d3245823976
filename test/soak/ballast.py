# SPDX-License-Identifier: BSD-3-Clause
"""A volume with millions of versions of a few pages, so that the index is far larger than RAM.

Reading it at random pushes the other volumes' parts of the index out of the cache.
"""

import base64
from collections import Counter
from random import Random

from harness.checks import wait_until
from soak.model import compare
from spdk_timetravel.target import Target

NAME = "ballast"
PAGE = 4096
# A prime, so that a look-up that is out by a power of two finds other bytes.
DISTINCT_PAGES = 251
WRITTEN_PAGES = DISTINCT_PAGES << 9
GENERATIONS = 24
# The rest is never written, but reading it fills the cache of the live maps.
SIZE_MIB = 1 << 20
LIVE_READS = 32
UNWRITTEN_READS = 128
PAST_READS = 4


def _content(generation: int, lba: int) -> bytes:
    if lba >= WRITTEN_PAGES:
        return bytes(PAGE)
    return Random((generation + lba) % DISTINCT_PAGES).randbytes(PAGE)


def create(target: Target, store: str) -> None:
    """Each generation is the first, shifted by one more page, and has a snapshot."""

    def clone(*ranges: tuple[int, int, int], **params: str) -> None:
        listed = [dict(zip(("src_lba", "dst_lba", "count"), r, strict=True)) for r in ranges]
        target.call("tt_range_clone", name=NAME, ranges=listed, **params)
        wait_until(
            lambda: not target.call("bdev_tt_get_stats", name=NAME)["background_work"], "a fill"
        )

    target.call("bdev_tt_add_volume", store=store, name=NAME, size_mib=SIZE_MIB, block_size=PAGE)
    with target.export(NAME).connect() as host:
        host.write(0, b"".join(_content(0, lba) for lba in range(DISTINCT_PAGES)))
    target.unexport(NAME)
    pages = DISTINCT_PAGES
    while pages < WRITTEN_PAGES:
        clone((0, pages, pages))
        pages *= 2
    target.call("tt_snapshot_create", name=NAME, snapshot="0")
    for shift in range(1, GENERATIONS):
        clone((shift, 0, pages - shift), (0, pages - shift, shift), at="snap:0")
        target.call("tt_snapshot_create", name=NAME, snapshot=str(shift))


class Reader:
    def __init__(self, target: Target, random: Random, counts: Counter) -> None:
        self._target, self._random, self._counts = target, random, counts
        self._host = target.export(NAME).connect()

    def check_some(self) -> None:
        random = self._random
        ends = [WRITTEN_PAGES] * LIVE_READS + [self._host.blocks] * UNWRITTEN_READS
        reads = {lba: self._host.start_read(lba, 1) for lba in map(random.randrange, ends)}
        for lba, read in reads.items():
            compare(read.wait(), _content(GENERATIONS - 1, lba), NAME, lba * PAGE)
        for _ in range(PAST_READS):
            generation, lba = random.randrange(GENERATIONS), random.randrange(WRITTEN_PAGES)
            at = f"snap:{generation}"
            reply = self._target.call("tt_read", name=NAME, at=at, lba=lba, count=1)
            data = base64.b64decode(reply["data"])
            compare(data, _content(generation, lba), f"{NAME} at {at}", lba * PAGE)
        self._counts["pages of the ballast checked"] += len(reads) + PAST_READS

    def close(self) -> None:
        self._host.close()
