# SPDX-License-Identifier: BSD-3-Clause
"""A view's read of a page that was written a million times, against one that was written once."""

from collections.abc import Iterator

from bench.jobs import Job, run, start_bdevperf
from bench.report import Sample
from bench.rig import PAGE, VOLUME, preallocated_base, stats
from harness.lab import Lab

WRITES = 1_000_000


def _first_page(bdevperf, bdev: str, name: str) -> None:
    """bdevperf has no option for a range, so a partition of one page stands in."""
    [part, *_] = bdevperf.call("bdev_split_create", base_bdev=bdev, split_count=256)
    assert (part, bdevperf.call("bdev_get_bdevs", name=part)[0]["num_blocks"]) == (name, 1)


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = preallocated_base(lab, "base", 8192)
    with start_bdevperf(lab, "hotp0", Job("write", size=PAGE)) as writer:
        base.attach(writer)
        writer.call("bdev_tt_create", name="hot", base_bdev_name=base.name, size_mib=1, delta=False)
        writer.call("bdev_tt_add_volume", name=VOLUME, store="hot", size_mib=1)
        with writer.export(VOLUME).connect() as host:
            host.write(0, b"\1" * PAGE)
        _first_page(writer, "hot", "hotp0")
        while stats(writer, "hot")["versions"] < WRITES:
            run(writer, 1)
    for _ in range(rounds):
        iops = []
        for source in (VOLUME, "hot"):
            with start_bdevperf(lab, "viewp0", Job("read", depth=1)) as reader:
                base.attach(reader)
                reader.call("bdev_tt_view", name="view", source=source, at=f"seq:{WRITES // 2}")
                _first_page(reader, "view", "viewp0")
                iops.append(run(reader, 1).iops)
        title = f"A view's read of a page written {WRITES:,} times / once"
        yield Sample(title, iops[0] / iops[1], "x the time", "at most 2")
