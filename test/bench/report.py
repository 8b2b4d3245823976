# SPDX-License-Identifier: BSD-3-Clause
"""Turns samples into a table, and describes the machine that they came from."""

import math
import os
import platform
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.programs import run
from spdk_timetravel.timekits.replay import plot

RATIO = "x plain"
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Sample:
    """One round's value of a figure. Samples with the same `figure` make one row."""

    figure: str
    value: float
    unit: str
    target: str = ""


def _rows(samples: Iterable[Sample]) -> dict[tuple[str, str, str], list[float]]:
    rows: dict[tuple[str, str, str], list[float]] = {}
    for sample in samples:
        rows.setdefault((sample.figure, sample.unit, sample.target), []).append(sample.value)
    return rows


def interval(values: list[float]) -> tuple[float, float]:
    """Holds the true median with 95% confidence, whatever the distribution. With fewer than 6
    values no interval can, and this is their range."""
    ordered, count, dropped = sorted(values), len(values), 0
    while (
        2 * sum(math.comb(count, each) for each in range(dropped + 2)) / 2**count <= 1 - CONFIDENCE
    ):
        dropped += 1
    return ordered[dropped], ordered[-1 - dropped]


def draw(samples: Iterable[Sample], path: Path) -> None:
    """The ratios to the plain device, each with its interval and its target."""
    rows = _rows(sample for sample in samples if sample.unit == RATIO)
    figure = plot.new_figure(9, 0.8 + 0.27 * len(rows))
    axes = figure.subplots()
    for place, ((title, _, target), values) in enumerate(rows.items()):
        is_ours = title.endswith(("volume", "view"))
        colour = plot.COLOURS["history" if is_ours else "no_history"]
        axes.barh(place, statistics.median(values), color=colour)
        axes.plot(interval(values), [place, place], color="black", linewidth=1)
        if target:
            axes.plot(float(target), place, "D", color=plot.COLOURS["no_delta"])
    axes.set_yticks(range(len(rows)), [title for title, _, _ in rows], fontsize="small")
    axes.invert_yaxis()
    axes.axvline(1, color="black", linestyle="--", linewidth=1)
    axes.set_xlabel("Times the better of raw and lvol: median, interval, and target (diamond)")
    figure.savefig(path, dpi=80)


def table(samples: Iterable[Sample]) -> str:
    lines = ["| Figure | Median | Interval | Target |", "| --- | ---: | ---: | --- |"]
    for (figure, unit, target), values in _rows(samples).items():
        median = f"{_number(statistics.median(values))} {unit}"
        spread = " to ".join(map(_number, interval(values)))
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
