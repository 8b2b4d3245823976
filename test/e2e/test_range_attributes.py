# SPDX-License-Identifier: BSD-3-Clause
"""Immutable and non-persistent ranges."""

from collections.abc import Callable

import pytest

from harness.bases import FileBase
from harness.checks import refused
from harness.lab import Lab
from harness.siblings import add_volume
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import READ_ONLY_RANGE, NvmeError


def set_attr(volume: Volume, lba: int, count: int, **attributes: bool) -> None:
    assert volume.call("tt_range_set_attr", lba=lba, count=count, **attributes) is True


def assert_fenced(action: Callable[..., object], *args: int) -> None:
    with pytest.raises(NvmeError) as error:
        action(*args)
    assert error.value.status == READ_ONLY_RANGE


def test_an_immutable_range_fails_every_change_by_a_guest(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), block_size=512)
    volume.overwrite()
    set_attr(volume, 80, 80, immutable=True)
    for end in (volume.kill, volume.stop):
        end()
        volume.start()
        # Inside it, and over each of its ends.
        for lba, count in [(100, 1), (72, 9), (159, 9)]:
            for action in (volume.write, volume.trim, volume.write_zeroes):
                assert_fenced(action, lba, count)
        assert_fenced(volume.host.copy, 800, 80, 8)
        volume.write(79, 1)
        volume.write(160, 1)
        volume.check()


def test_it_refuses_range_calls_but_not_a_rollback(volume: Volume) -> None:
    earlier = volume.overwrite()
    before = volume.overwrite()
    set_attr(volume, 10, 10, immutable=True)
    free = {"src_lba": 200, "dst_lba": 300, "count": 4}
    into, out_of = ({"src_lba": s, "dst_lba": d, "count": 4} for s, d in [(100, 8), (18, 100)])
    for method, touching in [
        ("tt_range_clone", into),
        ("tt_range_move", into),
        ("tt_range_move", out_of),
    ]:
        with refused("immutable"):
            volume.call(method, ranges=[free, touching])
    with refused("immutable"):
        volume.call("tt_range_merge", sources=[100, 200], dst_lba=8, count=4, base=before.at)
    volume.check()

    volume.call("tt_range_clone", ranges=[out_of])
    volume.model[volume.span(100, 4)] = volume.model[volume.span(18, 4)]
    volume.check()
    volume.rollback_all(earlier, force=True)
    volume.check()
    assert_fenced(volume.write, 10, 1)


def test_a_fence_holds_one_volume_and_can_be_lifted_in_part(volume: Volume) -> None:
    other = add_volume(volume, "other", 1)
    volume.overwrite()
    set_attr(volume, 0, volume.blocks, immutable=True)
    assert_fenced(volume.write, 300, 1)
    volume.host.flush()
    other.overwrite()

    set_attr(volume, 290, 20, immutable=False)
    assert [(a["lba"], a["count"]) for a in volume.stats()["attributes"]] == [
        (0, 290),
        (310, volume.blocks - 310),
    ]
    volume.write(290, 20)
    assert_fenced(volume.write, 289, 1)
    assert_fenced(volume.write, 310, 1)
    set_attr(volume, 0, volume.blocks, immutable=False)
    assert volume.stats()["attributes"] == []
    volume.overwrite()
    volume.check()


def test_a_non_persistent_range_reads_zero_after_each_restart(volume: Volume) -> None:
    set_attr(volume, 100, 50, persistent=False)
    for end in (volume.kill, volume.stop):
        before = volume.overwrite()
        volume.check()
        end()
        volume.start()
        volume.model[volume.span(100, 50)] = bytes(50 * volume.block_size)
        volume.check(before)

    volume.overwrite()
    set_attr(volume, 100, 50, persistent=True)
    volume.kill()
    volume.start()
    volume.check()


def test_pages_moved_out_of_scratch_space_persist(volume: Volume) -> None:
    set_attr(volume, 400, 100, persistent=False)
    volume.write(400, 20)
    volume.call("tt_range_move", ranges=[{"src_lba": 400, "dst_lba": 7, "count": 10}])
    volume.model[volume.span(7, 10)] = volume.model[volume.span(400, 10)]
    volume.kill()
    volume.start()
    volume.model[volume.span(400, 20)] = bytes(20 * volume.block_size)
    volume.check()
