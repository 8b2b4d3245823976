# SPDX-License-Identifier: BSD-3-Clause
"""Finds and mends corrupt times. A single one could stretch a trace over decades."""

from collections.abc import MutableSequence

_LEAST_DISTANCE_US = 30 * 86400 * 1_000_000
_SPREADS = 100


def mend(times: MutableSequence[int]) -> list[int]:
    """Gives each time that is far from all the rest that of the one before. Returns which."""
    if not times:
        return []
    median = sorted(times)[(len(times) - 1) // 2]
    spread = sorted(abs(time - median) for time in times)[(len(times) - 1) * 9 // 10]
    limit = max(_LEAST_DISTANCE_US, _SPREADS * spread)
    corrupt = [index for index, time in enumerate(times) if abs(time - median) > limit]
    first_sound = next(time for time in times if abs(time - median) <= limit)
    for index in corrupt:
        times[index] = times[index - 1] if index else first_sound
    return corrupt
