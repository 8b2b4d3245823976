# SPDX-License-Identifier: BSD-3-Clause
"""Estimates when a store will refuse writes.

Free space does not tell, since history fills it by design and gives way. What counts is the
protected space, which grows at most as fast as the guests write.
"""

import math
from dataclasses import dataclass
from typing import Literal

from .client import Json

# The first writes to a new store would otherwise pass for a huge rate.
_SHORTEST_SAMPLE_SEC = 60


@dataclass(frozen=True)
class Forecast:
    state: Literal["full", "no_floor", "idle", "sustainable", "filling", "uncertain"]
    write_bytes_per_sec: float | None = None
    # At the earliest: as if none of the protected space came back.
    seconds_until_full: float | None = None


def forecast(stats: Json, window_sec: float, pinnable_bytes: int) -> Forecast:
    """`pinnable_bytes` is the most that the store's volumes, snapshots and views could keep."""
    floor = stats["policy"]["min_retention_sec"]
    space = stats["space"]
    if stats["full"]:
        return Forecast("full", seconds_until_full=0)
    if stats.get("holds"):
        # Nothing expires, and the target counts the whole window as within the floor.
        floor = math.inf
    if floor == 0:
        return Forecast("no_floor")
    sample_sec = min(floor, max(window_sec, _SHORTEST_SAMPLE_SEC))
    written = stats["writes"]["within_floor_bytes"]
    rate = written / sample_sec
    if rate == 0:
        return Forecast("idle", rate)
    if pinnable_bytes + rate * floor <= space["total_bytes"]:
        return Forecast("sustainable", rate)
    # With a pin older than the floor, the target counts all history as protected, to be safe.
    overstated = space["protected_bytes"] > space["live_bytes"] + written
    room = max(0, space["total_bytes"] - space["protected_bytes"])
    return Forecast("uncertain" if overstated else "filling", rate, room / rate)
