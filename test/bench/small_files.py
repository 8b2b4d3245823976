# SPDX-License-Identifier: BSD-3-Clause
"""How long timekits takes to restore many small files, and to find the one that changed."""

import os
import random
import shutil
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.report import Sample
from harness.bases import FileBase
from harness.disk_images import hashes, make, write_tree
from harness.image_files import open_image
from harness.lab import Lab
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.timekits.filesystems.paths import resolve

FILES = 20_000
VOLUME_MIB = 256
OPTIONS = {"ext4": ["-N", "25000"], "NTFS": [], "FAT": ["-F", "32"]}
CHANGED = "/folder 7/file 7.txt"


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    rng = random.Random(1)
    contents = {
        f"folder {n % 200}/file {n}.txt": rng.randbytes(rng.randrange(1, 4096))
        for n in range(FILES)
    }
    tree = write_tree(lab.folder / "tree", contents | {CHANGED[1:]: rng.randbytes(4096)})
    lab.cleanup.callback(remove, tree)
    expected = hashes(tree)
    volume = Volume(lab, FileBase(lab, size_mib=1024), size_mib=VOLUME_MIB, block_size=512)
    timekits = Timekits(volume)
    for kind, options in OPTIONS.items():
        image = make(kind, lab.folder / "fs.img", tree, *options, size_mib=VOLUME_MIB)
        fs = open_image(image)
        address = fs.layout(resolve(fs, CHANGED)[1]).runs[0].address
        timekits.text("import", volume.name, image, "--force")
        image.unlink()
        before = f"seq:{volume.stats()['newest']['seq']}"
        volume.host.write(address // volume.block_size, b"x" * volume.block_size)
        for _ in range(rounds):
            words = "restore", volume.name, "/", "--at", before, "-o", "out"
            yield from timed(f"Restore {FILES:,} small files, {kind}", "4", timekits, words)
            assert hashes(lab.folder / "out") == expected
            remove(lab.folder / "out")

            words = "changes", volume.name, "--since", before
            figure = f"Find the one of {FILES:,} files that changed, {kind}"
            output = yield from timed(figure, "1.5", timekits, words)
            assert CHANGED in output and ": 1 changed." in output


def remove(tree: Path) -> None:
    """Many folders at once, since a host that discards freed blocks waits for each file."""
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(shutil.rmtree, tree.iterdir()))
    tree.rmdir()


def timed(
    figure: str, target: str, timekits: Timekits, words: Sequence[str]
) -> Generator[Sample, None, str]:
    before = os.times()
    output = timekits.text(*words)
    after = os.times()
    yield Sample(figure, after.elapsed - before.elapsed, "s", target)
    yield Sample(f"{figure}: the CPU time of timekits", sum(after[2:4]) - sum(before[2:4]), "s")
    return output
