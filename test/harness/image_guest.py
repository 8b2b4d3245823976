# SPDX-License-Identifier: BSD-3-Clause
"""Stands in for a guest, whose disk is an image file that a test edits."""

import base64

from harness.bases import FileBase
from harness.disk_images import differing_pages
from harness.timekits import Timekits
from harness.volume import Volume


class Guest:
    """Edits an image with a file system's own tools, and writes the pages that they changed."""

    def __init__(self, lab, image, **options):
        self.image = image
        lab.cleanup.callback(image.unlink)
        size_mib = image.stat().st_size >> 20
        self.volume = Volume(lab, FileBase(lab), size_mib=size_mib, **options)
        self.timekits = Timekits(self.volume)
        self.timekits.text("import", "tt0", image)
        self.written = image.read_bytes()

    def flush(self):
        data = self.image.read_bytes()
        # From the end, so that a name in a subdirectory goes before its inode does.
        for at in reversed(differing_pages(self.written, data)):
            self.volume.host.write(at // self.volume.block_size, data[at : at + 4096])
        self.written = data
        return self.point()

    def point(self):
        return f"seq:{self.volume.stats()['newest']['seq']}"

    def history(self, path, *words):
        """Each event, with the content at the point that log gives for it."""
        return [
            (each["event"], self.cat(path, f"seq:{each['seq']}") if "type" in each else None)
            for each in self.timekits.json("log", "tt0", path, *words)["versions"]
        ]

    def cat(self, path, at):
        return base64.b64decode(self.timekits.json("cat", "tt0", path, "--at", at)["data"])
