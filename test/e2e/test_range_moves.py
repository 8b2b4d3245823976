# SPDX-License-Identifier: BSD-3-Clause
"""Range clones and moves, by RPC and by a guest's Copy command."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.bases import SMALLEST_BASE_MIB, FileBase
from harness.checks import assert_same
from harness.lab import MIB, Lab
from harness.siblings import add_volume, destroy, wait_until_kept
from harness.volume import Volume
from spdk_timetravel.target import TargetError

# Each is a source, a destination and a count.
Ranges = list[tuple[int, int, int]]
MOST_RANGES = 120


def as_json(ranges: Ranges) -> list[dict[str, int]]:
    return [{"src_lba": src, "dst_lba": dst, "count": count} for src, dst, count in ranges]


def copy_in_model(volume: Volume, ranges: Ranges, source: bytes | bytearray) -> None:
    for src, dst, count in ranges:
        volume.model[volume.span(dst, count)] = source[volume.span(src, count)]


def move_in_model(volume: Volume, ranges: Ranges) -> None:
    copy_in_model(volume, ranges, volume.model)
    for src, _, count in ranges:
        volume.model[volume.span(src, count)] = bytes(count * volume.block_size)


def written_beside_the_index(volume: Volume) -> int:
    stats = volume.stats()
    return stats["writes"]["base_bytes"] - stats["index_written_bytes"]


def test_a_clone_of_ranges_is_one_change_that_writes_no_data(volume: Volume) -> None:
    volume.write(0, 200)
    volume.write(400, 100)
    volume.wait_for_quiet()
    before, written = volume.mark(), written_beside_the_index(volume)
    # The second repeats part of the first's source, and the third's source was never written.
    ranges = [(0, 200, 150), (10, 360, 5), (505, 400, 7)]
    point = volume.call("tt_range_clone", ranges=as_json(ranges))
    copy_in_model(volume, ranges, volume.model)

    # Blocks of the journal, for the clone and for a seal. Its data would be 155 pages.
    assert written_beside_the_index(volume) - written <= 16 * 4096
    wait_until_kept(volume, 300 * volume.block_size)
    changes = volume.entries("tt_time_query", since=before.at)
    assert [(c["seq"], c["op"], c["lba"], c["count"]) for c in changes] == [
        (point["seq"], "clone", dst, count) for _, dst, count in ranges
    ]
    cloned = volume.mark()
    volume.write(0, 20)
    volume.write(230, 20)
    volume.kill()
    volume.start()
    volume.check(before, cloned)


def test_a_clone_from_the_past_may_overlap_its_source(volume: Volume) -> None:
    past = volume.overwrite()
    volume.overwrite()
    ranges = [(0, 5, 100), (300, 300, 10)]
    volume.call("tt_range_clone", ranges=as_json(ranges), at=past.at)
    copy_in_model(volume, ranges, past.data)
    volume.kill()
    volume.start()
    volume.check(past)


def test_a_clone_from_another_volume_outlives_it(volume: Volume) -> None:
    other = add_volume(volume, "other", 2)
    past, present = other.overwrite(), other.overwrite()
    for ranges, at, point in [([(0, 0, 50)], "now", present), ([(20, 100, 50)], past.at, past)]:
        volume.call("tt_range_clone", ranges=as_json(ranges), source=other.name, at=at)
        copy_in_model(volume, ranges, point.data)
    destroy(other)
    volume.kill()
    volume.start()
    wait_until_kept(volume, 100 * volume.block_size)
    volume.check()


def test_a_move_leaves_zeros_and_can_be_rolled_back(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512)
    before = volume.overwrite()
    ranges = [(16 * i, 4000 - 16 * i, 8) for i in range(MOST_RANGES)]
    point = volume.call("tt_range_move", ranges=as_json(ranges))
    move_in_model(volume, ranges)
    moved = volume.mark()
    assert {c["seq"] for c in volume.entries("tt_time_query", since=before.at)} == {point["seq"]}
    wait_until_kept(volume, len(volume.model))

    volume.kill()
    volume.start()
    volume.check(before, moved)
    volume.rollback_all(before, force=True)
    volume.check(moved)


def test_a_kill_leaves_each_move_whole_or_undone(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16)
    half = volume.blocks // 2
    volume.write(0, half)
    there = [(lba, half + lba, 32) for lba in range(0, half, 32)]
    back = [(dst, src, count) for src, dst, count in there]
    data, zeros = bytes(volume.model[: 8 * MIB]), bytes(8 * MIB)

    def move_for_ever(ways: list[Ranges]) -> None:
        while True:
            for ranges in ways:
                volume.call("tt_range_move", ranges=as_json(ranges))

    ways = [there, back]
    for delay in (0.05, 0.053, 0.057):
        with ThreadPoolExecutor(1) as pool:
            moving = pool.submit(move_for_ever, ways)
            time.sleep(delay)
            volume.kill()
        assert isinstance(moving.exception(), TargetError)
        volume.start()
        found = volume.host.read(0, volume.blocks)
        at_home = found.startswith(data[:4096])
        assert_same(found, data + zeros if at_home else zeros + data, "the volume")
        ways = [there, back] if at_home else [back, there]


def test_shared_pages_survive_cleaning(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=32, min_retention_sec=0, history=False)
    churn, stride = 15 * MIB // 4096, 32
    # Every segment keeps a few pages that only their clones need, so cleaning has to move them.
    kept = churn
    while volume.stats()["writes"]["host_bytes"] < (SMALLEST_BASE_MIB + 16) * MIB:
        volume.write(0, churn)
        ranges = [(lba, kept + lba // stride, 1) for lba in range(0, churn, stride)]
        volume.call("tt_range_clone", ranges=as_json(ranges))
        copy_in_model(volume, ranges, volume.model)
        kept += len(ranges)
    assert volume.stats()["writes"]["cleaned_bytes"] > 0
    volume.kill()
    volume.start()
    volume.check()


@pytest.mark.parametrize(
    ("src", "dst", "count", "shares"),
    [(8, 2048, 1024, True), (3, 2048, 1024, False), (8, 2051, 300, False), (8, 2048, 5, False)],
)
def test_a_guests_copy(lab: Lab, src: int, dst: int, count: int, shares: bool) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512)
    before = volume.overwrite()
    volume.host.copy(src, dst, count)
    copy_in_model(volume, [(src, dst, count)], volume.model)
    changes = volume.entries("tt_time_query", since=before.at)
    assert {change["op"] for change in changes} == {"clone" if shares else "write"}
    if shares:
        wait_until_kept(volume, len(volume.model))
    volume.write(src, count)
    volume.kill()
    volume.start()
    volume.check(before)
