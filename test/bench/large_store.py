# SPDX-License-Identifier: BSD-3-Clause
"""Stores larger than the disk: runs tt_large, whose sources are in large/."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.report import Sample
from harness.lab import Lab, binary


@dataclass(frozen=True)
class Size:
    """Of the volume, which gets as much history again; and max_memory_mib."""

    gib: int
    memory_mib: int


# The first has 10 million versions.
SIZES = (Size(20, 32), Size(32, 256))


def measure(lab: Lab, rounds: int, sizes: Sequence[Size] = SIZES) -> Iterator[Sample]:
    for size in sizes:
        command = [binary("tt_large"), lab.folder, str(size.gib), str(size.memory_mib)]
        for _ in range(rounds):
            for line in subprocess.check_output(list(map(str, command)), text=True).splitlines():
                figure, value, unit, target = line.split("\t")
                title = f"{size.gib:,} GiB in {size.memory_mib:,} MiB, modelled base. {figure}"
                yield Sample(title, float(value), unit, target)
