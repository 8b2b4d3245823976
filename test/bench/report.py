# SPDX-License-Identifier: BSD-3-Clause
"""Turns samples into a table, and describes the machine that they came from."""

import os
import platform
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.programs import run


@dataclass(frozen=True)
class Sample:
    """One round's value of a figure. Samples with the same `figure` make one row."""

    figure: str
    value: float
    unit: str
    target: str = ""


def table(samples: Iterable[Sample]) -> str:
    rows: dict[tuple[str, str, str], list[float]] = {}
    for sample in samples:
        rows.setdefault((sample.figure, sample.unit, sample.target), []).append(sample.value)
    lines = ["| Figure | Median | Range | Target |", "| --- | ---: | ---: | --- |"]
    for (figure, unit, target), values in rows.items():
        median = f"{_number(statistics.median(values))} {unit}"
        spread = f"{_number(min(values))} to {_number(max(values))}"
        lines.append(f"| {figure} | {median} | {spread} | {target} |")
    return "\n".join(lines)


def hardware(folder: Path) -> str:
    model = re.search(r"Model name:\s*(.*)", run("lscpu"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    file_system, device = run("df", "--output=fstype,source", folder).split()[2:4]
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
        f"{memory / 2**30:.0f} GiB of RAM, Linux {platform.release()}.\n"
        f"One reactor, no hugepages. Bases are files on {file_system} ({device}), through bdev_aio."
    )


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
