# SPDX-License-Identifier: BSD-3-Clause
"""What one run says of other sizes of base, and of a longer run."""

from ..client import Json

_DAY_SEC = 86400


def outlook(run: Json) -> Json | None:
    """The space and index that a day of history takes, and the window that would fill the store."""
    steady, first = run["window"]["steady"], run["timeline"][0]
    if steady:
        samples = [sample for sample in run["timeline"] if sample["time_sec"] >= steady["from_sec"]]
    else:
        samples = run["timeline"][-1:]
    window = sum(sample["window_sec"] for sample in samples)
    space = sum(sample["history_bytes"] for sample in samples)
    memory = sum(sample["memory_used_bytes"] - first["memory_used_bytes"] for sample in samples)
    if not run["policy"]["history"] or min(window, space, memory) <= 0:
        return None

    projected = None
    if not steady:
        memory_room = run["memory_limit_bytes"] - first["memory_used_bytes"]
        projected = window * min(first["free_bytes"] / space, memory_room / memory)
        if limit := run["policy"]["max_retention_sec"]:
            projected = min(projected, limit)
    return {
        "space_bytes_per_day": round(space / window * _DAY_SEC),
        "memory_bytes_per_day": round(memory / window * _DAY_SEC),
        "projected_window_sec": projected,
    }
