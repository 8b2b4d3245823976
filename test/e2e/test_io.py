# SPDX-License-Identifier: BSD-3-Clause
"""What a guest's commands do, in each geometry."""

import socket

import pytest

from harness.bases import FileBase, NvmeBase
from harness.checks import assert_same
from harness.lab import MIB, Lab
from harness.volume import Volume
from harness.write_stream import WriteStream
from spdk_timetravel.target import LOOPBACK

KIB = 1024


@pytest.mark.parametrize(
    ("kind", "base_block", "block", "page"),
    [
        (FileBase, 512, 512, 4 * KIB),
        (FileBase, 512, 4096, 8 * KIB),
        (FileBase, 4096, 512, 64 * KIB),
        (FileBase, 4096, 4096, 32 * KIB),
        (NvmeBase, 512, 512, 16 * KIB),
        (NvmeBase, 512, 4096, 4 * KIB),
        (NvmeBase, 4096, 512, 4 * KIB),
        (NvmeBase, 4096, 4096, 64 * KIB),
    ],
)
def test_unaligned_changes_read_back_at_every_point(
    lab: Lab, kind: type[FileBase | NvmeBase], base_block: int, block: int, page: int
) -> None:
    volume = Volume(lab, kind(lab, base_block), size_mib=1, block_size=block, page_size=page)
    assert (volume.host.block_size, volume.host.blocks) == (block, MIB // block)
    random = volume.random
    points = [volume.mark()]
    for change in ["write", "write", "fua", "trim", "write", "zeroes", "rollback"] * 4:
        count = random.randint(1, random.choice([3, 3 * page // block, 300 * KIB // block]))
        lba = random.randint(0, volume.blocks - count)
        if change == "trim":
            volume.trim(lba, count)
        elif change == "zeroes":
            volume.write_zeroes(lba, count)
        elif change == "rollback":
            volume.rollback(random.choice(points), lba, count, force=True)
        else:
            volume.write(lba, count, fua=change == "fua")
        assert_same(volume.host.read(lba, count), volume.model[volume.span(lba, count)], change)
        points.append(volume.mark())
    volume.host.flush()
    volume.check()

    volume.kill()
    volume.start()
    volume.check(*points)


def test_changes_inside_one_page_keep_the_rest_of_it(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512)
    first = volume.overwrite()
    volume.write(1, 1)
    volume.trim(3, 1)
    volume.write_zeroes(5, 1)
    # Two edges and no whole page.
    volume.write(15, 2)
    volume.trim(23, 2)
    second = volume.mark()
    volume.rollback(first, 3, 1, force=True)
    volume.rollback(first, 16, 8, force=True)
    volume.check(first, second)
    assert_same(volume.read_at(second.at, 3, 14), second.data[volume.span(3, 14)], "tt_read")


def test_colliding_writes_within_large_pages_are_merged_in_order(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512, page_size=64 * KIB)
    stream = WriteStream(volume)
    stream.send(150)
    stream.drain()
    stream.check()


def test_hosts_on_different_reactors_see_each_others_writes(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), reactors=2)
    hosts = [volume.host]
    # Connections are dealt to the reactors in turn, and a host makes two. Shift the turn by one.
    with socket.create_connection((LOOPBACK, volume.export.port)):
        hosts.append(volume.connect(volume.export))
    groups = volume.target.call("nvmf_get_stats")["poll_groups"]
    assert [group["current_io_qpairs"] for group in groups] == [1, 1]
    for turn in range(40):
        data = volume.random.randbytes(8 * volume.block_size)
        hosts[turn % 2].write(turn, data)
        assert_same(hosts[1 - turn % 2].read(turn, 8), data, f"write {turn}")


def test_defaults_follow_the_base(lab: Lab) -> None:
    target = lab.start()
    base = FileBase(lab, block_size=512)
    base.attach(target)
    target.call("bdev_tt_create", name="tt0", base_bdev_name=base.name)
    (bdev,) = target.call("bdev_get_bdevs", name="tt0")
    assert (bdev["block_size"], bdev["num_blocks"]) == (512, 128 * MIB // 512)
    for io_type in ("read", "write", "flush", "unmap", "write_zeroes", "reset"):
        assert bdev["supported_io_types"][io_type]
    stats = target.call("bdev_tt_get_stats", name="tt0")
    assert stats["oldest"]["seq"] == stats["newest"]["seq"] == 0
    expected = {
        "min_retention_sec": 259200,
        "max_retention_sec": 0,
        "history": True,
        "max_memory_mib": 64,
    }
    assert expected.items() <= stats["policy"].items()


def test_a_thin_volume_may_be_far_larger_than_its_base(lab: Lab) -> None:
    target = lab.start()
    base = FileBase(lab)
    base.attach(target)
    target.call("bdev_tt_create", name="tt0", base_bdev_name=base.name, size_mib=64 * MIB)
    with target.export("tt0").connect() as host:
        assert host.blocks * host.block_size == 64 << 40
        host.write(host.blocks - 1, b"x" * 4096)
        assert host.read(host.blocks - 2, 2) == bytes(4096) + b"x" * 4096
    assert target.call("bdev_tt_get_stats", name="tt0")["memory_bytes"] < 64 * MIB


def test_stats_count_live_data_and_history(volume: Volume) -> None:
    before = volume.stats()
    volume.overwrite()
    volume.write(0, volume.blocks // 2)
    stats = volume.stats()
    space = stats["space"]
    assert (space["live_bytes"], space["history_bytes"]) == (2 * MIB, MIB)
    assert space["free_bytes"] <= before["space"]["free_bytes"] - 3 * MIB
    assert space["free_bytes"] < space["total_bytes"] <= 256 * MIB
    assert stats["versions"] == 3 * MIB // 4096
    assert stats["writes"]["base_bytes"] >= stats["writes"]["host_bytes"] == 3 * MIB
    assert stats["power_safe"] in ("yes", "no", "unknown")
