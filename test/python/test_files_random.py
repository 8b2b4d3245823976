# SPDX-License-Identifier: BSD-3-Clause
"""Random trees that each file system's own tools wrote list and restore exactly."""

import random

import pytest

from harness import random_trees
from harness.disk_images import make
from harness.image_files import open_image, restore
from harness.programs import run
from harness.random_trees import listed, on_host, plain, random_tree

EXT2 = "^extent,^64bit,^flex_bg,^has_journal,^metadata_csum,^huge_file,^extra_isize"


def check(folder, image, tree):
    fs = open_image(image)
    assert plain(listed(fs)) == tree
    assert restore(fs, folder / "out").problems == []
    assert on_host(folder / "out") == tree


@pytest.mark.parametrize(
    "options",
    [
        "-O large_dir,fast_commit,ea_inode,casefold",
        "-O bigalloc -C 16384",
        "-b 1024 -g 1024 -O meta_bg,^resize_inode,sparse_super2",
        "-b 65536 -F -O ^has_journal",
        f"-b 1024 -I 128 -O {EXT2}",
        "-b 2048 -r 0 -O none",
    ],
)
def test_ext(folder, options):
    # mke2fs cannot store a later time.
    tree = random_tree(random.Random(options).getrandbits(32), 200, posix=True, years=(1971, 2037))
    source = random_trees.write(tree, folder / "tree")
    image = make("ext4", folder / "fs.img", source, *options.split(), size_mib=32)
    # This gives the larger directories an index.
    run("e2fsck", "-f", "-p", "-D", image)
    check(folder, image, tree)


@pytest.mark.parametrize("cluster", [512, 4096, 65536, 131072, 2 << 20])
def test_ntfs(folder, cluster):
    tree = random_tree(cluster, 200 if cluster < 1 << 20 else 25, posix=False, years=(1971, 2037))
    source = random_trees.write(tree, folder / "tree")
    size_mib = 32 if cluster < 1 << 20 else 80
    check(
        folder, make("NTFS", folder / "fs.img", source, "-c", str(cluster), size_mib=size_mib), tree
    )


@pytest.mark.parametrize("options", ["-F 12 -s 32", "-F 16 -s 2", "-F 32 -s 2 -f 1"])
def test_fat(folder, options):
    tree = random_tree(len(options), 200, posix=False, years=(1981, 2037))
    tree = {"top": next(each for each in tree.values() if each.kind == "directory")} | {
        f"top/{path}": node for path, node in tree.items()
    }
    source = random_trees.write(tree, folder / "tree")
    check(
        folder,
        make(
            "FAT",
            folder / "fs.img",
            source,
            *options.split(),
            size_mib=66 if "32 -s" in options else 34,
        ),
        tree,
    )
