# SPDX-License-Identifier: BSD-3-Clause
"""restore's owners, extended attributes and archives."""

import os
import shutil
import stat
import tarfile

import pytest

from harness.disk_images import debugfs, make
from harness.guest_layouts import describe_tree, random_tree
from harness.image_guest import Guest
from harness.lab import MIB
from harness.programs import run


@pytest.fixture
def tree(lab):
    (lab.folder / "top").mkdir()
    tree = random_tree(lab.folder / "top/tree", seed=2)
    (tree / "program").write_bytes(b"#!")
    (tree / "program").chmod(0o4755)
    run("setfacl", "-m", "user:1234:r", tree / "program")
    # mke2fs copies only whole seconds, of 32 bits.
    for number, path in enumerate([*tree.rglob("*"), tree]):
        os.utime(path, (0, number), follow_symlinks=False)
    yield tree
    shutil.rmtree(tree.parent)


def test_a_directory_and_an_archive_both_give_the_tree_back_exactly(lab, tree):
    timekits = Guest(lab, make("ext4", lab.folder / "fs.img", tree.parent)).timekits
    timekits.text("restore", "tt0", "/tree", "-o", "out", "--owners", "--xattrs")
    assert describe_tree(lab.folder / "out/tree") == describe_tree(tree)

    with (lab.folder / "tree.tar").open("wb") as archive:
        process = timekits.start("restore", "tt0", "/tree", "--tar", "-", stdout=archive)
        assert "to standard output" in timekits.finish(process, 0)[1]
    assert (lab.folder / "tree.tar").stat().st_size < 2 * MIB
    run("tar", "-x", "-p", "--xattrs", "--xattrs-include=*", "-f", "tree.tar", cwd=lab.folder)
    assert describe_tree(lab.folder / "tree") == describe_tree(tree)

    timekits.text("restore", "tt0", "/tree/program", "-o", "plain")
    assert stat.S_IMODE((lab.folder / "plain/program").stat().st_mode) == 0o755
    assert os.listxattr(lab.folder / "plain/program") == []


def test_other_users_files_and_devices(lab, tree):
    image = make("ext4", lab.folder / "fs.img", tree)
    debugfs(image, "sif program uid 70000", "sif program gid 5", "mknod null c 1 3", "mknod pipe p")
    timekits = Guest(lab, image).timekits

    timekits.text("restore", "tt0", "/", "--tar", "all.tar")
    assert stat.S_IMODE((lab.folder / "all.tar").stat().st_mode) == 0o600
    with tarfile.open(lab.folder / "all.tar") as archive:
        program, null, pipe = map(archive.getmember, ["program", "null", "pipe"])
    assert (program.uid, program.gid, program.mode) == (70000, 5, 0o4755)
    assert (null.ischr(), null.devmajor, null.devminor, pipe.isfifo()) == (True, 1, 3, True)
    assert "only --force" in timekits.error("restore", "tt0", "/", "--tar", "all.tar")
    assert "--json" in timekits.error("--json", "restore", "tt0", "/", "--tar", "-")
    assert "--tar -" in timekits.error("restore", "tt0", "/", "-o", "-")

    restore = ("restore", "tt0", "/program", "-o", "out", "--owners")
    if os.geteuid() == 0:
        timekits.text(*restore)
        status = (lab.folder / "out/program").stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (70000, 5, 0o4755)
    else:
        assert "--owners needs root" in timekits.error(*restore)
