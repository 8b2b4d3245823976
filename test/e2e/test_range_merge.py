# SPDX-License-Identifier: BSD-3-Clause
"""Three-way merges of ranges."""

import pytest

from harness.checks import refused
from harness.volume import Point, Volume

COUNT = 50
A, B, C, APART = 0, 100, 200, 300


@pytest.fixture
def fork(volume: Volume) -> Point:
    """Three branches of one range, at the point where they part."""
    volume.write(A, COUNT)
    ranges = [{"src_lba": A, "dst_lba": branch, "count": COUNT} for branch in (B, C)]
    volume.call("tt_range_clone", ranges=ranges)
    for branch in (B, C):
        volume.model[volume.span(branch, COUNT)] = volume.model[volume.span(A, COUNT)]
    return volume.mark()


def merge(volume: Volume, base: Point, dst: int, winners: dict[int, int], **params: object) -> None:
    """`winners` names the branch for each page that must not come from the first."""
    before = volume.mark()
    point = volume.call(
        "tt_range_merge", sources=[A, B, C], dst_lba=dst, count=COUNT, base=base.at, **params
    )
    assert {c["seq"] for c in volume.entries("tt_time_query", since=before.at)} == {point["seq"]}
    for page in range(COUNT):
        winner = winners.get(page, A)
        volume.model[volume.span(dst + page, 1)] = before.data[volume.span(winner + page, 1)]
    volume.check(before)


@pytest.mark.parametrize("dst", [APART, A, C])
def test_each_page_comes_from_the_source_that_changed_it(
    volume: Volume, fork: Point, dst: int
) -> None:
    volume.write(A + 1, 1)
    volume.write(B + 5, 2)
    volume.trim(C + 9, 1)
    volume.write(C + COUNT - 1, 1)
    merge(volume, fork, dst, {5: B, 6: B, 9: C, COUNT - 1: C})
    volume.kill()
    volume.start()
    volume.check(fork)


def test_a_source_is_compared_with_itself(volume: Volume) -> None:
    base = volume.overwrite()
    volume.write(C + 3, 1)
    merge(volume, base, APART, {3: C})


def test_the_same_change_in_two_sources_is_no_conflict(volume: Volume, fork: Point) -> None:
    volume.trim(B + 2, 1)
    volume.trim(C + 2, 1)
    volume.write(B + 4, 1)
    volume.call("tt_range_clone", ranges=[{"src_lba": B + 4, "dst_lba": C + 4, "count": 1}])
    volume.model[volume.span(C + 4, 1)] = volume.model[volume.span(B + 4, 1)]
    for lba in (B + 6, C + 6):
        volume.host.write(lba, b"same" * 1024)
        volume.model[volume.span(lba, 1)] = b"same" * 1024
    merge(volume, fork, APART, {2: B, 4: B, 6: B})


def test_a_conflict_fails_unless_a_rule_is_given(volume: Volume, fork: Point) -> None:
    volume.write(B + 1, 1)
    for lba in (B + 37, C + 37, C + 38, B + 38):
        volume.write(lba, 1)
    before = volume.mark()
    for rule in ({}, {"conflict": "fail"}):
        with refused("conflict", 37):
            merge(volume, fork, APART, {}, **rule)
    assert volume.mark().seq == before.seq
    volume.check()

    merge(volume, fork, APART, {1: B, 37: B, 38: B}, conflict="first")
    merge(volume, fork, APART, {1: B, 37: C, 38: B}, conflict="newest")
    volume.kill()
    volume.start()
    volume.check()
