# SPDX-License-Identifier: BSD-3-Clause
"""Restoring a large file from the past, beside nbdcopy on the same point."""

import filecmp
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from bench.report import Sample
from harness import disk_images
from harness.bases import FileBase
from harness.lab import MIB, Lab
from harness.nbd import Server
from harness.timekits import SCRIPT
from harness.volume import Volume

FILE_MIB = 1024
VOLUME_MIB = FILE_MIB + 128


def _rate(*command: object) -> float:
    """Of the file's size, from the program's start to its end."""
    os.sync()
    started = time.monotonic()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return FILE_MIB / (time.monotonic() - started)


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    tree, copy = lab.folder / "tree", lab.folder / "large"
    tree.mkdir()
    with (tree / "large").open("wb") as file:
        file.writelines(os.urandom(MIB) for _ in range(FILE_MIB))
    lab.cleanup.callback((tree / "large").unlink)
    lab.cleanup.callback(copy.unlink, missing_ok=True)
    image = disk_images.make("ext4", lab.folder / "ext4.img", tree, size_mib=VOLUME_MIB)
    volume = Volume(lab, FileBase(lab, size_mib=2 * VOLUME_MIB), size_mib=VOLUME_MIB)
    timekits = sys.executable, SCRIPT, "-s", volume.target.socket_path
    _rate(*timekits, "import", volume.name, image)
    image.unlink()
    at = f"seq:{volume.stats()['newest']['seq']}"
    volume.host.trim(0, volume.blocks)
    volume.wait_for_quiet()
    server = Server(volume, at=at)

    for _ in range(rounds):
        served = _rate("nbdcopy", server.uri, "null:")
        yield Sample("nbdcopy of a point, to nowhere", served, "MiB/s")
        catted = _rate(*timekits, "cat", volume.name, "/large", "--at", at)
        yield Sample("cat of a 1 GiB file, to nowhere", catted, "MiB/s")
        # Both end with their output flushed.
        copied = _rate("nbdcopy", "--flush", server.uri, copy)
        copy.unlink()
        restored = _rate(*timekits, "restore", volume.name, "/large", "--at", at, "-o", lab.folder)
        assert filecmp.cmp(copy, tree / "large", shallow=False)
        copy.unlink()
        yield Sample("nbdcopy of a point, to a file", copied, "MiB/s")
        yield Sample("restore of a 1 GiB file", restored, "MiB/s", "500, or the next row's")
        yield Sample("restore of a 1 GiB file / nbdcopy", restored / copied, "x", "at least 0.5")
