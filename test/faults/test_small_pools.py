# SPDX-License-Identifier: BSD-3-Clause
"""A guest has more requests than the target has spdk_bdev_io or buffers. None may fail or hang."""

import pytest

from harness.bases import FileBase, NvmeBase
from harness.checks import assert_same
from harness.lab import Lab, spdk_root
from harness.traffic import Traffic
from harness.volume import Volume

IDLE = "nqn.2016-06.io.spdk:idle"


def smallest_transport_cache() -> dict[str, int]:
    """No name for it works on both the oldest SPDK and the newest."""
    if (spdk_root() / "VERSION").read_text().startswith("26.01"):
        return {"buf_cache_size": 1}
    return {"iobuf_small_cache_size": 1, "iobuf_large_cache_size": 1}


@pytest.mark.parametrize("kind", [FileBase, NvmeBase])
def test_every_request_succeeds(lab: Lab, kind: type[FileBase | NvmeBase]) -> None:
    args = lab.config(
        iobuf={"iobuf_set_options": {"small_pool_count": 64, "large_pool_count": 8}},
        accel={"accel_set_options": {"small_cache_size": 1, "large_cache_size": 0}},
        bdev={
            "bdev_set_options": {
                "bdev_io_pool_size": 12,
                "bdev_io_cache_size": 2,
                "iobuf_small_cache_size": 1,
                "iobuf_large_cache_size": 1,
            },
            "bdev_null_create": {"name": "idle", "num_blocks": 1, "block_size": 4096},
        },
        # With this export NVMe-oF's thread takes its cache first, which it must find in the pool.
        nvmf={
            "nvmf_create_transport": {"trtype": "TCP", **smallest_transport_cache()},
            "nvmf_create_subsystem": {"nqn": IDLE},
            "nvmf_subsystem_add_ns": {"nqn": IDLE, "namespace": {"bdev_name": "idle"}},
        },
    )
    volume = Volume(lab, kind(lab), size_mib=8, block_size=512, args=args)
    first = volume.overwrite()
    view = volume.view("past", first.at)
    traffic = Traffic(volume, range(volume.blocks), depth=31)
    for write_share in (1, 0, 0.5):
        traffic.send(300, write_share)
        past = {lba: view.start_read(lba, 8) for lba in range(0, 31 * 8, 8)}
        traffic.drain()
        for lba, read in past.items():
            assert_same(read.wait(), first.data[volume.span(lba, 8)], "the view")
    # Small reads need the fewest buffers, so that the most are in the target at once.
    for _ in range(20):
        reads = {lba: volume.host.start_read(lba, 8) for lba in range(0, 31 * 8, 8)}
        for lba, read in reads.items():
            assert_same(read.wait(), volume.model[volume.span(lba, 8)], "a small read")
    assert traffic.failures == volume.stats()["read_errors"] == 0

    volume.stop()
    volume.start()
    volume.check(first)
