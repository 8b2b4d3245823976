# SPDX-License-Identifier: BSD-3-Clause
"""Damages a file system's metadata at random, and reads all that is left."""

import random
from collections.abc import Iterable

from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.filesystems.partitions import Partition
from spdk_timetravel.timekits.filesystems.paths import Walker, resolve
from spdk_timetravel.timekits.filesystems.problems import Unreadable
from spdk_timetravel.timekits.filesystems.readers import READERS
from spdk_timetravel.timekits.filesystems.region import Region


class _Disk:
    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self.size = len(data)
        self.reads: set[tuple[int, int]] = set()

    def read(self, offset: int, length: int) -> bytes:
        self.reads.add((offset, length))
        return bytes(self.data[offset : offset + length])


def survive_damage(kind: str, image: bytes, seeds: Iterable[int], top: str = "/") -> int:
    """Gives the number of errors. Any exception that a user would see as a traceback escapes."""
    disk = _Disk(image)
    assert _read_all(kind, disk, top, content=False) == 0
    # Most of a block is padding, so the damage goes near what is not.
    places = [
        [at for at in range(offset, offset + min(length, 4096), 8) if any(image[at : at + 8])]
        for offset, length in sorted(disk.reads)
    ]
    places = [each for each in places if each]
    errors = 0
    for seed in seeds:
        rng = random.Random(seed)
        spots = [
            rng.choice(rng.choice(places)) + rng.randrange(8) for _ in range(rng.choice([3, 30]))
        ]
        for at in spots:
            disk.data[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        errors += _read_all(kind, disk, top, content=True)
        for at in spots:
            disk.data[at] = image[at]
    return errors


def _read_all(kind: str, disk: _Disk, top: str, *, content: bool) -> int:
    try:
        fs = READERS[kind](Region(disk, 0, disk.size), Partition(0, 0, disk.size))
        start = resolve(fs, top)
    except Failure:
        return 1
    problems = []
    errors = 0
    for _, entry in Walker(fs, problems).tree(*start):
        entry.as_json()
        entry.name.encode(errors="surrogateescape")
        try:
            layout = fs.layout(entry)
            fs.identity(entry)
            fs.xattrs(entry)
            list(fs.record_origins(entry))
            for offset, length in layout.data[:4] if content else ():
                wanted = min(length, 1 << 17)
                assert len(fs.read(entry, layout, offset, wanted)) == wanted
        except Unreadable:
            errors += 1
    return errors + len(problems)
