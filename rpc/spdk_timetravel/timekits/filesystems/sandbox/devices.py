# SPDX-License-Identifier: BSD-3-Clause
"""How to reach a block device in the VM. The same recipe serves at every point."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...extents import Extent, Extents

SECTOR = 512


@dataclass(frozen=True)
class Window:
    """A partition or a linear volume, as this process found it."""

    extents: tuple[Extent, ...]


@dataclass(frozen=True)
class Unlocked:
    parent: "Device"
    is_luks: bool
    # For the prompt.
    description: str


@dataclass(frozen=True)
class Logical:
    physical_volumes: tuple["Device", ...]
    # GROUP/VOLUME
    name: str
    # As device-mapper gives it.
    uuid: str = ""


Device = Window | Unlocked | Logical

_LINEAR = re.compile(r"(\d+) (\d+) (?:linear|crypt \S+ \S+ \d+) (\d+:\d+) (\d+)")


def translate(extents: Extents, number: str, tables: Mapping[str, Sequence[str]]) -> Extents | None:
    """Where extents of the disk lie in a device, by the tables that dmsetup gives for each number.

    None if that cannot be told, as for a thin volume.
    """
    if number not in tables:
        return extents
    below = {other: table for other, table in tables.items() if other != number}
    found = Extents()
    for line in tables[number]:
        if line.split()[2:] == ["zero"]:
            continue
        match = _LINEAR.match(line)
        if not match or (lower := translate(extents, match[3], below)) is None:
            return None
        start, length, offset = (int(match[group]) * SECTOR for group in (1, 2, 4))
        for at, size in lower.within(offset, length):
            found.add(start + at - offset, size)
    return found
