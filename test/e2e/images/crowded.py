# SPDX-License-Identifier: BSD-3-Clause
"""Makes a full store whose index is as large as rollbacks can make it, for the upgrade's sake.

    PYTHONPATH=rpc:test build/venv/bin/python test/e2e/images/crowded.py FILE.img.xz

TT_BUILD names the build folder of the release that is to write it.

The volume was filled with A, then with B, and was then rolled back and forth between the two.
"""

import argparse
import lzma
import socket
import tempfile
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from story import START, YEAR

from harness.bases import FileBase
from harness.checks import refused
from harness.lab import MIB, Lab
from harness.wall_clock import WallClock
from spdk_timetravel.nvme_tcp import NvmeError

VOLUME_MIB = 100


def crowd(lab: Lab) -> bytes:
    base, clock = FileBase(lab), WallClock(lab.folder)
    clock.set_offset(START - int(time.time()))
    target = lab.start(env=clock.env)
    base.attach(target)
    target.call(
        "bdev_tt_create",
        name="tt0",
        base_bdev_name=base.name,
        size_mib=VOLUME_MIB,
        min_retention_sec=50 * YEAR,
        max_memory_mib=1024,
        delta=False,
        detect=False,
    )
    with target.export("tt0").connect() as host:
        for letter in "AB":
            host.write(0, letter.encode() * VOLUME_MIB * MIB)
            target.call("tt_snapshot_create", name="tt0", snapshot=letter)
        with suppress(NvmeError):
            host.write(0, b"C" * VOLUME_MIB * MIB)
    with refused("no room"):
        for letter in cycle("AB"):
            target.call("tt_rollback_all", name="tt0", to=f"snap:{letter}", force=True)
    target.stop()
    return base.path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file
    if path.exists():
        parser.error(f"{path} exists, and an image never changes")
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        image = crowd(lab)
    assert f"{socket.gethostname()[:46]}/".encode() not in image, "the image names this host"
    path.write_bytes(lzma.compress(image))


if __name__ == "__main__":
    main()
