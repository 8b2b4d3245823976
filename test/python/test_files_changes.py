# SPDX-License-Identifier: BSD-3-Clause
"""Which files differ between two images."""

import shutil

import pytest

from harness.disk_images import (
    KINDS,
    ImageSource,
    debugfs,
    differing_pages,
    make,
    mtools,
    patch,
    replace_bytes,
    write_tree,
)
from harness.image_files import open_image
from harness.lab import MIB
from harness.programs import run
from spdk_timetravel.timekits.extents import Extents
from spdk_timetravel.timekits.filesystems.changes import Changes, find_changes
from spdk_timetravel.timekits.filesystems.choice import open_file_system
from spdk_timetravel.timekits.filesystems.comparison import Comparison
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.paths import resolve
from spdk_timetravel.timekits.filesystems.problems import Problem

LARGE = "/Документы/日本語 ファイル.bin"


class Pair:
    """An image, and a copy of it to change."""

    def __init__(self, kind, folder, tree):
        self.old = make(kind, folder / "old.img", tree)
        self.new = shutil.copy(self.old, folder / "new.img")

    def changes(self, path="/", changed=None):
        self.sources = old, new = ImageSource(self.old), ImageSource(self.new)
        changed = changed or Extents((at, 4096) for at in differing_pages(old.data, new.data))
        old_disk, new_disk = Disk(old), Disk(new)
        old_disk.share_cache(new_disk, changed)
        comparison = Comparison(open_file_system(old_disk), open_file_system(new_disk), changed)
        changes = find_changes(comparison, path)
        assert changes.problems == []
        return {change.row()[2]: change.row()[0] for change in changes.entries}

    def overwrite(self, path, offset):
        fs = open_image(self.new)
        patch(self.new, fs.layout(resolve(fs, path)[1]).runs[0].address + offset, b"encrypted")


@pytest.mark.parametrize("kind", KINDS)
def test_only_bytes_that_differ_count_even_with_the_same_times(folder, sample_tree, kind):
    pair = Pair(kind, folder, sample_tree)
    assert pair.changes(changed=Extents([(0, 16 * MIB)])) == {}
    pair.overwrite(LARGE, 700_000)
    # NTFS keeps so small a file in its record.
    replace_bytes(pair.new, b"hello\n", b"HELLO\n")
    assert pair.changes() == {LARGE: "changed", "/readme.txt": "changed"}
    assert pair.changes("/Документы") == {LARGE: "changed"}


def test_content_that_was_left_alone_is_not_read(folder):
    tree = write_tree(folder / "tree", {"large": b"x" * 8 * MIB, "other": b"y" * MIB})
    pair = Pair("ext4", folder, tree)
    pair.overwrite("large", 4 * MIB)
    assert pair.changes() == {"/large": "changed"}
    assert sum(sum(source.reads) for source in pair.sources) < MIB


def test_ext4(folder, sample_tree):
    pair = Pair("ext4", folder, sample_tree)
    pair.overwrite(LARGE, 0)
    debugfs(
        pair.new,
        *("link Документы docs", "unlink Документы"),
        *("link readme.txt readme.locked", "unlink readme.txt", "sif readme.locked size 3"),
        # The new file gets the old one's inode, and is no rename for that.
        *("rm empty", f"write {sample_tree}/readme.txt note", "sif note generation 7"),
        'sif "many/file number 7" mode 0100600',
        *('ea_set "many/file number 8" user.tag red', 'sif "many/file number 8" ctime 20300101'),
        'sif "many/file number 9" ctime 20300101',
    )
    assert pair.changes() == {
        "/Документы/ -> /docs/": "renamed",
        "/docs/日本語 ファイル.bin": "changed",
        "/readme.txt -> /readme.locked": "renamed, changed",
        "/empty": "deleted",
        "/note": "added",
        "/many/file number 7": "attributes",
        "/many/file number 8": "attributes",
    }


def test_ntfs(folder, sample_tree):
    pair = Pair("NTFS", folder, sample_tree)
    run("ntfscp", pair.new, sample_tree / "readme.txt", "/many/note")
    run("ntfscp", pair.new, sample_tree / "readme.txt", "/many/file number 7")
    replace_bytes(pair.new, "readme".encode("utf-16-le"), "readus".encode("utf-16-le"))
    assert pair.changes() == {
        "/many/note": "added",
        "/many/file number 7": "changed",
        "/readme.txt -> /readus.txt": "renamed",
    }


def test_fat(folder, sample_tree):
    pair = Pair("FAT", folder, sample_tree)
    mtools("mmove", pair.new, "::readme.txt", "::many/léeme.txt")
    mtools("mcopy", pair.new, sample_tree / "readme.txt", "::note")
    mtools("mdeltree", pair.new, "::Документы/año")
    assert pair.changes() == {
        "/readme.txt -> /many/léeme.txt": "renamed",
        "/note": "added",
        "/Документы/año/": "deleted",
        "/Документы/año/résumé.txt": "deleted",
    }


def test_files_that_could_not_be_compared_are_not_called_unchanged():
    assert Changes().summary() == "no file changed"
    summary = Changes(problems=[Problem("/home", "it is damaged")]).summary()
    assert summary == "no change among the files that could be compared"


def test_a_change_that_is_only_in_the_journal(folder, sample_tree):
    pair = Pair("ext4", folder, sample_tree)
    later = shutil.copy(pair.old, folder / "later.img")
    debugfs(later, "rm readme.txt")
    data = later.read_bytes()
    pages = differing_pages(pair.old.read_bytes(), data)
    (folder / "blocks").write_bytes(b"".join(data[at : at + 4096] for at in pages))
    numbers = ",".join(str(at // 4096) for at in pages)
    debugfs(pair.new, "jo", f"jw -b {numbers} {folder}/blocks", "jc")
    assert pair.changes() == {"/readme.txt": "deleted"}
