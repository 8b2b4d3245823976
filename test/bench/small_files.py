# SPDX-License-Identifier: BSD-3-Clause
"""How long timekits takes to restore many small files, and to find the one that changed."""

import random
import shutil
import time
from collections.abc import Iterator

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
    lab.cleanup.callback(shutil.rmtree, tree)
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
            started = time.monotonic()
            timekits.text("restore", volume.name, "/", "--at", before, "-o", "out")
            yield Sample(
                f"Restore {FILES:,} small files, {kind}", time.monotonic() - started, "s", "4"
            )
            assert hashes(lab.folder / "out") == expected
            shutil.rmtree(lab.folder / "out")

            started = time.monotonic()
            reply = timekits.json("changes", volume.name, "--since", before)
            figure = f"Find the one of {FILES:,} files that changed, {kind}"
            yield Sample(figure, time.monotonic() - started, "s", "1.5")
            assert [each["path"] for each in reply["changes"]] == [CHANGED]
