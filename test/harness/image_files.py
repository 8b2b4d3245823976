# SPDX-License-Identifier: BSD-3-Clause
"""Reads an image file with timekits' own code, where a command would read a volume."""

from pathlib import Path

from harness.disk_images import ImageSource
from spdk_timetravel.timekits.filesystems.base import FileSystem
from spdk_timetravel.timekits.filesystems.choice import open_file_system
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.extraction import Outcome, extract
from spdk_timetravel.timekits.filesystems.paths import resolve


def open_image(image: Path, partition: int | None = None, block_size: int = 512) -> FileSystem:
    return open_file_system(Disk(ImageSource(image, block_size)), partition)


def read(fs: FileSystem, path: str) -> bytes:
    return b"".join(fs.content(resolve(fs, path, follow=True)[1]))


def restore(fs: FileSystem, output: Path, path: str = "/", replace: bool = False) -> Outcome:
    return extract(fs, *resolve(fs, path), output, replace=replace)
