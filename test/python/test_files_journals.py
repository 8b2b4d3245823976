# SPDX-License-Identifier: BSD-3-Clause
"""File systems that were in use: ext4's journal is replayed as e2fsck would."""

import shutil

import pytest

from harness.disk_images import debugfs, hashes, make, patch, write_tree
from harness.image_files import open_image, read, restore
from harness.programs import run
from spdk_timetravel.timekits.filesystems.paths import resolve

MAGIC = b"\xc0\x3b\x39\x98"


@pytest.fixture
def tree(folder):
    return write_tree(folder / "tree", dict.fromkeys("abcd", b"0" * 4096))


@pytest.mark.parametrize(
    ("features", "checksums"), [("64bit", "-c -v 3"), ("64bit", "-c -v 2"), ("^64bit", "")]
)
def test_committed_transactions_are_read_as_e2fsck_replays_them(folder, tree, features, checksums):
    image = make("ext4", folder / "fs.img", tree, "-O", features)
    a, b, c, d = (debugfs(image, f"bmap {name} 0").split()[-1] for name in "abcd")
    first, second = folder / "first", folder / "second"
    first.write_bytes(b"1" * 4096 + MAGIC * 1024 + b"1" * 4096)
    second.write_bytes(b"2" * 4096)
    debugfs(
        image,
        f"journal_open {checksums}",
        f"journal_write -b {a},{b},{c} {first}",
        f"journal_write -b {a} {second}",
        f"journal_write -r {c}",
        f"journal_write -c -b {d} {second}",
        "journal_close",
    )
    fs = open_image(image)
    assert (fs.journal.state, fs.journal.transactions) == ("replayed", 3)
    assert "unreplayed journal, with 3 transactions" in fs.journal.warning
    assert [read(fs, name)[:4] for name in "abcd"] == [b"2222", MAGIC, b"0000", b"0000"]

    checked = shutil.copy(image, folder / "checked.img")
    run("e2fsck", "-p", "-E", "journal_only", checked)
    assert open_image(checked).journal.state == "clean"
    restore(fs, folder / "ours")
    restore(open_image(checked), folder / "theirs")
    assert hashes(folder / "ours") == hashes(folder / "theirs")


def test_an_empty_journal_is_no_cause_for_a_warning_and_a_damaged_one_is(folder, tree):
    image = make("ext4", folder / "fs.img", tree)
    debugfs(image, "feature needs_recovery")
    assert (open_image(image).journal.state, open_image(image).journal.warning) == ("empty", "")
    debugfs(image, "zap_block -f <8> 0")
    fs = open_image(image)
    assert "unreplayed journal that cannot be read" in fs.journal.warning
    assert read(fs, "a") == b"0" * 4096


def test_a_dirty_ntfs_is_told(folder, tree):
    image = make("NTFS", folder / "fs.img", tree)
    # Without --clear-dirty, it asks Windows to check the volume.
    run("ntfsfix", image)
    assert "marked dirty" in open_image(image).journal.warning


@pytest.mark.parametrize(("flags", "state"), [(0, "dirty"), (2, "clean")])
def test_an_open_ntfs_log_is_told(folder, tree, flags, state):
    image = make("NTFS", folder / "fs.img", tree)
    cluster = int(run("ntfsinfo", "-v", "-i", "2", image).split("Runlist:")[1].split()[4], 16)
    header = b"RSTR".ljust(24, b"\0") + bytes([48]).ljust(24, b"\0")
    patch(image, cluster * 4096, header + bytes(14) + bytes([flags, 0]))
    assert open_image(image).journal.state == state


def test_a_mounted_fat_is_told(folder, tree):
    image = make("FAT", folder / "fs.img", tree)
    patch(image, 0x25, b"\1")
    fs = open_image(image)
    assert "was in use" in fs.journal.warning
    assert resolve(fs, "a")[1].size == 4096
