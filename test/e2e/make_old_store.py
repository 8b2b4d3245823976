# SPDX-License-Identifier: BSD-3-Clause
"""Makes NAME.img.xz and NAME.json for test_old_stores.py, in the format of this build.

It makes a round of changes, has a checkpoint written, and makes another. So each kind of change is
both in the checkpoint and in the journal after it.
"""

import hashlib
import json
import lzma
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB, Lab
from harness.siblings import wait_until_settled
from harness.volume import Volume

PAGE = 4096
PAGE_BLOCKS = 8
PAGES = 24


class Maker:
    def __init__(self, volume):
        self.volume = volume
        self.points = []

    def note(self, name="tt0", at=None):
        """Remembers the first MiB of a point, by default the newest."""
        at = at or self.volume.mark().at
        reply = self.volume.target.call("tt_read", name=name, at=at, lba=0, count=MIB // 512)
        digest = hashlib.sha256(reply["data"].encode()).hexdigest()
        self.points.append({"name": name, "at": at, "sha256_of_base64": digest})

    def edit(self, text):
        """The pages compress well, so that they are packed and the file is small."""
        pages = (f"{text} {page}".encode().ljust(PAGE, b"%c" % page) for page in range(PAGES))
        self.volume.host.read(0, PAGES * PAGE_BLOCKS)
        self.volume.host.write(0, b"".join(pages))

    def outlive_the_window(self):
        volume = self.volume
        self.edit("pinned")
        volume.call("tt_snapshot_create", snapshot="expired")
        self.edit("gone")
        self.edit("oldest")
        volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
        volume.wait_for_expiry(volume.mark())
        volume.call("bdev_tt_set_policy", min_retention_sec=86400, history=True)
        self.note(at="snap:expired")

    def change_pages(self, label):
        volume, host = self.volume, self.volume.host
        self.edit(f"{label} one")
        first = volume.mark().at
        pair = [{"src_lba": 0, "dst_lba": lba, "count": 32} for lba in (512, 640)]
        move = [{"src_lba": 32, "dst_lba": 800, "count": 16}]
        merge = {"sources": [512, 640], "dst_lba": 960, "count": 32, "conflict": "newest"}
        for change in (
            lambda: self.edit(f"{label} two"),
            lambda: host.write(3, label.encode().ljust(512)),
            lambda: host.trim(21, 30),
            lambda: host.copy(64, 400, 16),
            lambda: volume.call("tt_range_clone", ranges=pair, at=first),
            lambda: host.write(648, label.encode().ljust(PAGE)),
            lambda: volume.call("tt_range_merge", base=first, **merge),
            lambda: volume.call("tt_range_move", ranges=move),
            lambda: volume.call("tt_rollback", to=first, lba=2, count=41, force=True),
        ):
            self.note()
            change()
        self.note()

    def administer(self, label):
        volume, target = self.volume, self.volume.target
        volume.call("tt_snapshot_create", snapshot=label)
        self.note(at=f"snap:{label}")
        target.call("bdev_tt_clone", name=label, source=volume.name, at="snap:expired")
        self.note(label, "now")
        size_mib = volume.stats()["size_bytes"] // MIB
        volume.call("bdev_tt_resize", size_mib=size_mib + 1)
        target.call("bdev_tt_add_volume", name="brief", store=volume.name, size_mib=1)
        target.call("bdev_tt_delete", name="brief", destroy=True)
        # In the new space, which no hash covers.
        lba = size_mib * MIB // 512
        for text in (b"secret", b"public"):
            volume.host.write(lba, text.ljust(PAGE))
        volume.call("tt_purge", lba=lba, count=PAGE_BLOCKS)
        volume.call("tt_range_set_attr", lba=lba, count=PAGE_BLOCKS, immutable=True)
        volume.call("tt_hold", tag=label)
        volume.call("tt_release", tag=label)
        wait_until_settled(volume)
        volume.wait_for_packing()

    def checkpoint(self, base):
        """A base that has grown calls for one."""
        before = self.volume.stats()["checkpoints"]
        os.truncate(base.path, base.path.stat().st_size + MIB)
        self.volume.target.call("bdev_aio_rescan", name=base.name)
        wait_until(lambda: self.volume.stats()["checkpoints"] > before, "a checkpoint")


def main(name):
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        base = FileBase(lab)
        volume = Volume(lab, base, size_mib=1, block_size=512)
        maker = Maker(volume)
        maker.outlive_the_window()
        for label in ("saved", "replayed"):
            maker.change_pages(label)
            maker.administer(label)
            if label == "saved":
                maker.checkpoint(base)
        volume.call("tt_hold", tag="kept")
        volume.call("tt_lock", duration_sec=86400)
        stats = volume.stats()
        assert stats["delta"]["input_bytes"] > 0
        volume.stop()
        with base.path.open("rb") as image, lzma.open(f"{name}.img.xz", "xb") as packed:
            shutil.copyfileobj(image, packed, MIB)
    kept = ("size_bytes", "volumes", "snapshots", "attributes", "holds", "policy", "oldest")
    facts = {"stats": {key: stats[key] for key in kept}, "points": maker.points}
    Path(f"{name}.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
