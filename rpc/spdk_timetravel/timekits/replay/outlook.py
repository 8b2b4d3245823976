# SPDX-License-Identifier: BSD-3-Clause
"""What one run says of other sizes of base, and of a longer run."""

from ..client import Json

_DAY_SEC = 86400


def outlook(run: Json) -> Json | None:
    """What a day of history takes, and the window that would fill the store."""
    steady, first = run["window"]["steady"], run["timeline"][0]
    if steady:
        samples = [sample for sample in run["timeline"] if sample["time_sec"] >= steady["from_sec"]]
    else:
        samples = run["timeline"][-1:]

    def growth(figure: str) -> int:
        return max(0, sum(int(sample[figure] - first[figure]) for sample in samples))

    window = sum(sample["window_sec"] for sample in samples)
    space = sum(sample["history_bytes"] for sample in samples)
    if not run["policy"]["history"] or min(window, space) <= 0:
        return None
    # The rest of the memory is a cache, which fills its limit however short the history is.
    index, memory = growth("index_bytes"), growth("memory_fixed_bytes")

    projected = None
    if not steady:
        projected = window * first["free_bytes"] / (space + index)
        if limit := run["policy"]["max_retention_sec"]:
            projected = min(projected, limit)
    return {
        "space_bytes_per_day": round(space / window * _DAY_SEC),
        "index_bytes_per_day": round(index / window * _DAY_SEC),
        "memory_bytes_per_day": round(memory / window * _DAY_SEC),
        "projected_window_sec": projected,
    }
