# SPDX-License-Identifier: BSD-3-Clause
"""Estimates when a store will refuse writes.

Free space does not tell, since history fills it by design and gives way. What counts is the
protected space, which grows at most as fast as the guests write.
"""

import math
from collections.abc import Iterable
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


def forecast_of_volumes(
    stats: Json, window_sec: float, volumes: Iterable[tuple[Json, int]]
) -> Forecast:
    """Each has a floor of its own, and comes with the most that it and its pins could keep."""
    if stats["full"]:
        return Forecast("full", seconds_until_full=0)
    has_floor, rate, competing_rate, needed, set_aside = False, 0.0, 0.0, 0.0, 0
    for volume, pinnable_bytes in volumes:
        own = volume["volume"]
        floor = math.inf if stats["holds"] else own["policy"]["min_retention_sec"]
        quota = own["policy"]["quota_mib"] << 20
        sample_sec = min(floor, max(window_sec, _SHORTEST_SAMPLE_SEC))
        own_rate = own["within_floor_bytes"] / sample_sec if floor else 0
        has_floor |= floor > 0
        rate += own_rate
        if quota and own["policy"]["quota_reserved"]:
            # It can use all of that, and never more.
            needed += quota
            set_aside += max(0, quota - own["protected_bytes"])
        else:
            needed += min(quota or math.inf, pinnable_bytes + (own_rate and own_rate * floor))
            competing_rate += own_rate
    space = stats["space"]
    if not has_floor:
        return Forecast("no_floor")
    if rate == 0:
        return Forecast("idle", rate)
    if needed <= space["total_bytes"] or competing_rate == 0:
        return Forecast("sustainable", rate)
    room = max(0, space["total_bytes"] - space["protected_bytes"] - set_aside)
    return Forecast("filling", competing_rate, room / competing_rate)


def forecast(stats: Json, window_sec: float, pinnable_bytes: int) -> Forecast:
    """For an old target, which has one floor, and only an upper bound for what is protected.

    `pinnable_bytes` is the most that the store's volumes, snapshots and views could keep.
    """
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
