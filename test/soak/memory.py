# SPDX-License-Identifier: BSD-3-Clause
"""Samples of a target's memory, and the check that late ones are no higher than early ones."""

import re
from pathlib import Path
from statistics import median
from typing import Any

from harness.lab import MIB

# What each figure may rise by: a share of itself, and bytes. The cache fills and empties, and
# only its limit is checked. The index's memory is taken out of the resident memory, so that its
# noise hides no leak there.
ALLOWED = {
    "memory_fixed_bytes": (0.25, MIB),
    "resident heap beside the index": (0, 3 * MIB),
    "resident DMA memory": (0, 16 * MIB),
}


class Series:
    """Samples that were taken in like circumstances."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._samples: list[dict[str, int]] = []

    def sample(self, pid: int, stats: Any) -> None:
        status = Path(f"/proc/{pid}/status").read_text()
        resident = {key: int(kib) << 10 for key, kib in re.findall(r"Rss(\w+):\s+(\d+)", status)}
        beside_index = resident["Anon"] - stats["memory_bytes"]
        figures = stats["memory_fixed_bytes"], beside_index, resident["Shmem"]
        self._samples.append(dict(zip(ALLOWED, figures, strict=True)))

    def report(self) -> list[str]:
        return [
            f"{self._title}, {figure}: {early / MIB:.1f} MiB early, {late / MIB:.1f} MiB late"
            for figure, early, late in self._medians()
        ]

    def check(self) -> None:
        for figure, early, late in self._medians():
            share, more = ALLOWED[figure]
            assert late <= early * (1 + share) + more, f"{self._title}, {figure} has grown"

    def _medians(self) -> list[tuple[str, float, float]]:
        """Of the second quarter and the last. In the first, pools are still being touched."""
        quarter = len(self._samples) // 4
        assert quarter > 0, f"{self._title}, there were too few samples of memory: run for longer"
        parts = self._samples[quarter : 2 * quarter], self._samples[-quarter:]
        return [
            (figure, *(median(sample[figure] for sample in part) for part in parts))
            for figure in ALLOWED
        ]
