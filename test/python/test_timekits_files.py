# SPDX-License-Identifier: BSD-3-Clause
"""How timekits treats files: extents, holes, receipts and partition tables."""

import ctypes
import errno
import os
import struct

import pytest

from spdk_timetravel.timekits import files, image_format
from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.extents import Extents
from spdk_timetravel.timekits.receipt import Receipt, receipt_path

MIB = 1 << 20


@pytest.fixture
def image(tmp_path):
    """The descriptor of 64 MiB of hole."""
    with (tmp_path / "image").open("w+b") as file:
        file.truncate(64 * MIB)
        yield file.fileno()


def test_extents_that_touch_or_overlap_are_joined():
    extents = Extents([(0, 10), (2, 3), (8, 4), (12, 1), (20, 5)])
    assert (list(extents), extents.total) == ([(0, 13), (20, 5)], 18)


def test_batches_are_bounded_both_ways():
    extents = Extents([(0, 1), (2, 1), (4, 1), (10, 25)])
    assert list(extents.batches(2, 10)) == [
        [(0, 1), (2, 1)],
        [(4, 1), (10, 9)],
        [(19, 10)],
        [(29, 6)],
    ]


def test_holes_are_passed_over_and_data_is_widened_to_the_alignment(image):
    assert list(files.data_extents(image, 64 * MIB, 4 * MIB)) == []
    os.pwrite(image, b"x", 9 * MIB)
    os.pwrite(image, b"x", 64 * MIB - 1)
    found = list(files.data_extents(image, 64 * MIB, 4 * MIB))
    assert found == [(8 * MIB, 4 * MIB), (60 * MIB, 4 * MIB)]


@pytest.mark.parametrize("has_holes", [True, False])
def test_clearing_zeroes_just_the_range(image, monkeypatch, has_holes):
    def unsupported(*_):
        ctypes.set_errno(errno.EOPNOTSUPP)
        return -1

    if not has_holes:
        monkeypatch.setattr(files, "_fallocate", unsupported)
    os.pwrite(image, b"x" * 3 * MIB, 0)
    files.clear(image, 4096, 2 * MIB + 4096)
    assert os.pread(image, 3 * MIB, 0) == b"x" * 4096 + bytes(2 * MIB + 4096) + b"x" * (MIB - 8192)


def test_a_file_that_appears_during_an_export_is_not_replaced(tmp_path):
    path = tmp_path / "disk.raw"
    with pytest.raises(Failure, match="appeared"), files.new_file(path, replace=False):
        path.write_text("theirs")
    assert (path.read_text(), os.listdir(tmp_path)) == ("theirs", ["disk.raw"])


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "disk.raw"
    path.touch(0o600)
    with files.new_file(path, replace=True) as partial:
        partial.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_image_that_is_being_read_cannot_be_updated(tmp_path):
    path = tmp_path / "disk.raw"
    path.touch()
    with (
        files.open_image(path, write=False),
        files.open_image(path, write=False),
        pytest.raises(Failure, match="locked"),
        files.open_image(path, write=True),
    ):
        pass


@pytest.mark.parametrize(
    ("old", "new"),
    [("{", "["), ('"format": 1', '"format": 2'), ('"seq": 7', '"seq": "7"'), ('"uuid"', '"id"')],
)
def test_a_damaged_receipt_is_refused(tmp_path, old, new):
    path = tmp_path / "disk.raw"
    path.touch()
    receipt = Receipt.of(path, "tt0", "a-uuid", 7, [9])
    receipt.save(path)
    assert Receipt.load(path) == receipt

    receipt_path(path).write_text(receipt_path(path).read_text().replace(old, new))
    with pytest.raises(Failure, match="is not a receipt"):
        Receipt.load(path)


def write_mbr(image, start, count, flag=0x80, kind=0x83):
    os.pwrite(image, struct.pack("<B3xB3xII", flag, kind, start, count), 446)
    os.pwrite(image, b"\x55\xaa", 510)


@pytest.mark.parametrize("block_size", [512, 4096])
def test_a_gpt_shows_its_block_size_by_its_place(image, block_size):
    write_mbr(image, 1, 0xFFFFFFFF, kind=0xEE)
    os.pwrite(image, b"EFI PART", block_size)
    assert image_format.partition_table(image, 64 * MIB) == ("GPT", [block_size])


@pytest.mark.parametrize("block_size", [512, 4096])
def test_an_mbr_shows_it_by_filling_the_disk(image, block_size):
    write_mbr(image, MIB // block_size, 63 * MIB // block_size)
    assert image_format.partition_table(image, 64 * MIB) == ("MBR", [block_size])


@pytest.mark.parametrize("block_size", [512, 4096])
def test_a_small_partition_shows_it_only_by_its_file_system(image, block_size):
    write_mbr(image, 2048, 2048)
    assert image_format.partition_table(image, 64 * MIB) == ("MBR", [512, 4096])
    os.pwrite(image, b"\x53\xef", 2048 * block_size + 1080)
    assert image_format.partition_table(image, 64 * MIB) == ("MBR", [block_size])


@pytest.mark.parametrize(
    "entry", [(2048, 2048, 0x41), (0xFFFFFFFF, 0xFFFFFFFF), (0, 0), (1, 2048, 0, 0xEE)]
)
def test_what_only_resembles_an_mbr_is_no_table(image, entry):
    write_mbr(image, *entry)
    assert image_format.partition_table(image, 64 * MIB) is None


def test_other_formats_are_recognized(image):
    assert image_format.container(image) is None
    os.pwrite(image, b"QFI\xfb\0\0\0\3", 0)
    assert image_format.container(image) == "qcow2"
