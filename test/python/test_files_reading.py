# SPDX-License-Identifier: BSD-3-Clause
"""Sound file systems and partition tables give back what was put in them."""

import os
import random
import stat

import pytest

from harness.disk_images import (
    BITLOCKER_ID,
    KINDS,
    MTIME,
    SAMPLE,
    ImageSource,
    bitlocker_to_go,
    debugfs,
    hashes,
    make,
    partitioned,
    patch,
    write_tree,
)
from harness.image_files import open_image, read, restore
from harness.lab import MIB
from harness.programs import run
from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.paths import NotFound, resolve


@pytest.mark.parametrize(
    ("kind", "options", "settings"),
    [
        ("ext4", ["-O", "orphan_file,metadata_csum_seed"], {}),
        ("ext4", ["-b", "1024", "-O", "inline_data"], {}),
        ("ext4", ["-O", "^extent,^64bit,^flex_bg,^has_journal"], {}),
        ("NTFS", [], {}),
        ("NTFS", [], {"sector": 4096}),
        ("FAT", ["-F", "12"], {"size_mib": 8}),
        ("FAT", ["-F", "16", "-s", "1"], {"sector": 4096, "size_mib": 20}),
        ("FAT", ["-F", "32"], {"size_mib": 40}),
    ],
)
def test_a_tree_comes_back_by_hash(folder, sample_tree, kind, options, settings):
    fs = open_image(make(kind, folder / "fs.img", sample_tree, *options, **settings))
    outcome = restore(fs, folder / "out")
    assert (fs.name, fs.journal.warning, outcome.problems, outcome.notes) == (kind, "", [], [])
    assert hashes(folder / "out") == hashes(sample_tree)
    assert (folder / "out/readme.txt").stat().st_mtime == MTIME


@pytest.mark.parametrize("kind", ["ext4", "NTFS"])
def test_links_and_holes_come_back(folder, kind):
    tree = write_tree(folder / "tree", {"top/a/file": b"linked", "top/😀": b"beyond 16 bits"})
    top = tree / "top"
    (top / "hard").hardlink_to(top / "a/file")
    targets = {"short": "a/file", "long": "a/" + "x" * 200, "folder": "a"}
    for name, target in targets.items():
        (top / name).symlink_to(target)
    with (top / "sparse").open("wb") as file:
        # Too many fragments for one level of an ext4 tree, or for one NTFS record.
        for offset in range(MIB, 5 * MIB, 8192):
            file.seek(offset)
            file.write(b"%d" % offset)
        file.truncate(30 * MIB)
    fs = open_image(make(kind, folder / "fs.img", tree, *(["-b", "1024"] * (kind == "ext4"))))

    assert restore(fs, folder / "out", "/top").problems == []
    out = folder / "out/top"
    assert hashes(out) == hashes(top)
    assert (out / "hard").samefile(out / "a/file")
    assert {name: os.readlink(out / name) for name in targets} == targets
    assert (out / "sparse").stat().st_blocks * 512 < 5 * MIB
    assert read(fs, "top/folder/../short") == b"linked"


def test_modes_and_times_come_back(folder):
    tree = write_tree(folder / "tree", {"private/key": b"k", "private/run": b"r"})
    modes = {"private/key": 0o400, "private/run": 0o751, "private": 0o710}
    for name, mode in modes.items():
        (tree / name).chmod(mode)
        os.utime(tree / name, (MTIME, MTIME))
    image = make("ext4", folder / "fs.img", tree)
    debugfs(image, f"sif private/key mtime_extra {123456789 << 2}")
    restore(open_image(image), folder / "out")
    found = {name: (folder / "out" / name).stat() for name in modes}
    assert {name: stat.S_IMODE(each.st_mode) for name, each in found.items()} == modes
    assert found["private"].st_mtime == MTIME
    assert found["private/key"].st_mtime_ns == MTIME * 10**9 + 123456789


def test_allocated_but_unwritten_blocks_read_as_zeroes(folder):
    tree = write_tree(folder / "tree", {"old": b"secret" * 20000, "new": b"start"})
    image = make("ext4", folder / "fs.img", tree)
    debugfs(image, "rm old", "fallocate new 1 20", f"sif new size {21 * 4096}")
    assert "[u]" in debugfs(image, "stat new")
    fs = open_image(image)
    assert read(fs, "new") == b"start".ljust(21 * 4096, b"\0")
    assert [entry.name for entry in fs.entries(fs.root)] == ["lost+found", "new"]


def test_a_compressed_file_comes_back(folder):
    content = b"text " * 50_000 + bytes(200_000) + random.Random(1).randbytes(70_001) + b"end" * 999
    tree = write_tree(folder / "tree", {"file": content})
    image = folder / "fs.img"
    image.write_bytes(bytes(8 * MIB))
    run("mkntfs", "--quiet", "--force", "--quick", "--enable-compression", image)
    run("ntfscp", image, tree / "file", "/file")
    fs = open_image(image)
    assert fs.layout(resolve(fs, "file")[1]).compressed
    restore(fs, folder / "out")
    assert hashes(folder / "out") == hashes(tree)


def test_another_stream_is_not_taken_for_the_file(folder):
    tree = write_tree(folder / "tree", {"file": b"content", "stream": b"s" * 9000})
    image = make("NTFS", folder / "fs.img", tree)
    run("ntfscp", "-N", "Zone.Identifier", image, tree / "stream", "/file")
    assert read(open_image(image), "file") == b"content"


@pytest.mark.parametrize("kind", KINDS)
def test_paths_are_taken_as_people_type_them(folder, sample_tree, kind):
    fs = open_image(make(kind, folder / "fs.img", sample_tree))
    path = "/Документы/año/résumé.txt"
    assert resolve(fs, "../Документы//./an\u0303o/résumé.txt")[0] == path
    windows = "C:\\ДОКУМЕНТЫ\\Año\\RÉSUMÉ.TXT"
    if kind == "ext4":
        with pytest.raises(NotFound, match="there is no"):
            resolve(fs, windows)
    else:
        assert resolve(fs, windows)[0] == path
    with pytest.raises(NotFound, match="/empty is not a directory"):
        resolve(fs, "empty/x")


@pytest.mark.parametrize("label", ["dos", "gpt"])
@pytest.mark.parametrize(("sector", "block_size"), [(512, 512), (4096, 4096), (512, 4096)])
def test_partitions_are_found_and_numbered_as_in_linux(folder, label, sector, block_size):
    images = {}
    for kind in KINDS:
        tree = write_tree(folder / kind, {"which": kind.encode()})
        images[kind] = make(kind, folder / f"{kind}.img", tree, size_mib=4, sector=sector)
    parts = [(images["FAT"], "uefi"), (None, "swap"), (images["NTFS"], "linux")]
    parts.append((images["ext4"], "linux"))
    disk = partitioned(folder / "disk.img", label, parts, sector)
    numbers = (
        {"FAT": 1, "NTFS": 5, "ext4": 6} if label == "dos" else {"FAT": 1, "NTFS": 3, "ext4": 4}
    )
    for kind, number in numbers.items():
        assert read(open_image(disk, number, block_size), "which") == kind.encode()
    with pytest.raises(Failure, match=rf"--partition.* partition {numbers['NTFS']} \(NTFS, 4 MiB"):
        open_image(disk, None, block_size)
    with pytest.raises(Failure, match="no file system that can be read on partition 2"):
        open_image(disk, 2, block_size)
    with pytest.raises(Failure, match="no partition 9, only partition 1"):
        open_image(disk, 9, block_size)


def test_the_efi_partition_is_passed_over_and_the_backup_gpt_is_used(folder, sample_tree):
    efi = make("FAT", folder / "efi.img", sample_tree, size_mib=4)
    root = make("ext4", folder / "root.img", sample_tree)
    disk = partitioned(folder / "disk.img", "gpt", [(efi, "uefi"), (root, "linux")])
    assert open_image(disk).partition.number == 2
    patch(disk, 0, bytes(MIB))
    assert read(open_image(disk), "readme.txt") == SAMPLE["readme.txt"]


def test_what_cannot_be_read_is_named(folder, sample_tree):
    image = make("ext4", folder / "fs.img", sample_tree)
    patch(image, 0, b"LUKS\xba\xbe")
    with pytest.raises(Failure, match=r"the whole volume \(LUKS, 16 MiB\)"):
        open_image(image)


@pytest.mark.parametrize("identifier", [BITLOCKER_ID, "92a84d3b-dd80-4d0e-9e4e-b1e3284eaed8"])
def test_bitlocker_to_go_is_not_taken_for_fat(folder, sample_tree, identifier):
    image = bitlocker_to_go(folder / "fs.img", sample_tree, identifier)
    with pytest.raises(Failure, match=r"the whole volume \(BitLocker To Go, 34 MiB\)"):
        open_image(image)
    with pytest.raises(Failure, match=r"partition 1 \(BitLocker To Go, 34 MiB\)"):
        open_image(partitioned(folder / "disk.img", "dos", [(image, "c")]))
    # Windows 98 gave plain FAT the same maker's name.
    patch(image, 424, bytes(16))
    assert read(open_image(image), "readme.txt") == SAMPLE["readme.txt"]


def test_small_reads_in_a_row_become_few_fetches(folder):
    image = folder / "random.img"
    image.write_bytes(random.Random(1).randbytes(8 * MIB + 4096))
    source = ImageSource(image, 4096)
    disk = Disk(source)
    for _ in range(2):
        pieces = [disk.read(at, min(1000, disk.size - at)) for at in range(0, disk.size, 1000)]
        assert b"".join(pieces) == source.data
    assert sum(source.reads) == disk.size
    assert len(source.reads) < 16
