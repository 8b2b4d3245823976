# SPDX-License-Identifier: BSD-3-Clause
"""Says which other volumes a change of a store's policy affects."""

import shlex
from typing import Any

from ..paging import pages
from .params import VOLUME_SETTINGS
from .table import Caller

_MOST_NAMES = 10


def other_volumes(call: Caller, given: dict[str, Any], policy: dict[str, Any]) -> list[str]:
    fields = [field for field in given if field in policy]
    if not fields:
        return []
    stats = call("bdev_tt_get_stats", {"name": given["name"]})
    inherited = _inherited(call, stats)
    per_volume = {param.name for param in VOLUME_SETTINGS}
    lines = []
    for field in fields:
        if field in per_volume:
            own = [name for name, settings in inherited.items() if field not in settings]
            if own:
                lines.append(f"These keep a {field} of their own: {_names(own)}.")
    affected = [
        name
        for name, settings in inherited.items()
        if name != stats["name"] and any(f in settings or f not in per_volume for f in fields)
    ]
    if not affected:
        return lines
    advice = " To change one volume, use bdev_tt_set_volume_policy." * (set(fields) <= per_volume)
    return [f"This is the store's policy, so it also affects: {_names(affected)}.{advice}", *lines]


def _inherited(call: Caller, stats: dict[str, Any]) -> dict[str, list[str]]:
    """The settings that each of the store's volumes takes from it."""
    # An old target keeps running after an install, and there all of them do.
    if "volume" not in stats:
        return {name: [param.name for param in VOLUME_SETTINGS] for name in stats["volumes"]}
    return {
        entry["name"]: entry["volume"]["policy"]["inherited"]
        for page in pages(lambda params: call("bdev_tt_list", params), {})
        for entry in page["entries"]
        if entry["store_uuid"] == stats["store_uuid"]
    }


def _names(names: list[str]) -> str:
    shown = (shlex.quote(name) if name.isprintable() else ascii(name) for name in names)
    rest = len(names) - _MOST_NAMES
    return ", ".join(list(shown)[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")
