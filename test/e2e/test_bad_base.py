# SPDX-License-Identifier: BSD-3-Clause
"""An unsuitable base is refused with the reason, and left as it was."""

import pytest

from harness import images, superblock
from harness.bases import SMALLEST_BASE_MIB, FileBase
from harness.checks import bdev_names, refused
from harness.lab import MIB, Lab
from harness.volume import Volume
from spdk_timetravel.target import Target


def assert_refused(
    target: Target, base: FileBase, method: str, *words: object, **params: object
) -> None:
    before = images.checksum(base.path), target.call("bdev_get_bdevs")
    with refused(base.name, *words):
        target.call(method, base_bdev_name=base.name, **params)
    assert (images.checksum(base.path), target.call("bdev_get_bdevs")) == before


def test_too_small(lab: Lab) -> None:
    target, base = lab.start(), FileBase(lab, size_mib=SMALLEST_BASE_MIB - 1)
    base.attach(target)
    assert_refused(target, base, "bdev_tt_create", SMALLEST_BASE_MIB, name="tt0", force=True)


@pytest.mark.parametrize("interleaved", [False, True])
def test_blocks_with_metadata(lab: Lab, interleaved: bool) -> None:
    target = lab.start()
    shape = {"block_size": 4096, "md_size": 8, "md_interleave": interleaved}
    target.call("bdev_malloc_create", name="base0", num_blocks=65536, **shape)
    with refused("base0", "8 bytes of metadata", "nvme format"):
        target.call("bdev_tt_create", name="tt0", base_bdev_name="base0", force=True)


def test_claimed_by_another_module(lab: Lab) -> None:
    target, base = lab.start(), FileBase(lab)
    base.attach(target)
    target.export(base.name)
    assert_refused(target, base, "bdev_tt_create", "claimed", name="tt0", force=True)


def test_claimed_by_a_loaded_store(volume: Volume) -> None:
    point = volume.overwrite()
    with refused(volume.base.name):
        volume.target.call(
            "bdev_tt_create", name="tt1", base_bdev_name=volume.base.name, force=True
        )
    volume.kill()
    volume.start()
    volume.check(point)


@pytest.mark.parametrize("offset", [0, MIB - 1])
def test_holding_other_data(lab: Lab, offset: int) -> None:
    target, base = lab.start(), FileBase(lab)
    images.flip_bit(base.path, offset)
    base.attach(target)
    assert_refused(target, base, "bdev_tt_create", "force", name="tt0")
    assert target.call("bdev_tt_create", name="tt0", base_bdev_name=base.name, force=True) == "tt0"


def test_holding_a_store_that_is_not_loaded(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    volume.call("bdev_tt_unload")
    assert_refused(volume.target, base, "bdev_tt_create", "bdev_tt_load", name="tt1")


def test_holding_a_store_of_a_newer_format(lab: Lab) -> None:
    base = FileBase(lab)
    volume = Volume(lab, base)
    point = volume.overwrite()
    volume.stop()
    (version,) = superblock.format_versions(base.path)
    superblock.set_format_version(base.path, 77)

    target = lab.start()
    base.attach(target)
    assert bdev_names(target) == {base.name}
    assert_refused(target, base, "bdev_tt_load", "format", 77)
    assert_refused(target, base, "bdev_tt_create", name="tt0")
    assert target.stop() == 0

    superblock.set_format_version(base.path, version)
    volume.start()
    volume.check(point)


def test_holding_a_store_with_both_superblocks_damaged(lab: Lab) -> None:
    base = FileBase(lab)
    Volume(lab, base).stop()
    for offset in superblock.OFFSETS:
        images.flip_bit(base.path, offset + 100)
    damaged = images.checksum(base.path)

    target = lab.start()
    base.attach(target)
    assert bdev_names(target) == {base.name}
    assert_refused(target, base, "bdev_tt_load", "damaged")
    assert images.checksum(base.path) == damaged
