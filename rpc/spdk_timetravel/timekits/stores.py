# SPDX-License-Identifier: BSD-3-Clause
"""Gathers the state of stores and their volumes, for status and metrics."""

from dataclasses import asdict

from . import alerts, bdevs
from .client import Client, Json
from .display import seconds_since
from .forecast import forecast, forecast_of_volumes

_SHARED = (
    *("store_uuid", "base_bdev_name", "page_size", "power_safe", "read_only", "read_only_reason"),
    *("policy", "space", "memory_used_bytes", "memory_limit_bytes", "newest", "background_work"),
    *("holds", "lock", "delta", "sanitizer", "memory_fixed_bytes", "index_bytes", "warnings"),
    "encryption",
)
_OWN = (
    *("name", "size_bytes", "block_size", "exported", "oldest", "snapshots", "guard", "volume"),
    "replication",
)


def summaries(client: Client, everything: list[Json], beside: str | None = None) -> list[Json]:
    """One for each store, or for that of one volume. `everything` is bdev_get_bdevs's reply."""
    names = [bdev["name"] for bdev in everything if bdevs.is_volume(bdev)]
    if beside is None and not names:
        return []
    sample = client.stats(names[0] if beside is None else beside)
    # An old target keeps running after an install, and must be asked about each volume.
    each = listed(client) if "volume" in sample else list(map(client.stats, names))
    by_store: dict[str, list[Json]] = {}
    for stats in each:
        if beside is None or stats["store_uuid"] == sample["store_uuid"]:
            by_store.setdefault(stats["store_uuid"], []).append(stats)
    views: dict[str, list[str]] = {}
    for bdev in filter(bdevs.is_view, everything):
        views.setdefault(bdevs.details(bdev, "timetravel")["source"], []).append(bdev["name"])
    return [
        summarize(volumes, alerts.of_each(client, volumes), views) for volumes in by_store.values()
    ]


def listed(client: Client) -> list[Json]:
    """As bdev_tt_get_stats would give them."""
    found = []
    for page in client.pages("bdev_tt_list"):
        stores = {store["store_uuid"]: store for store in page["stores"]}
        found += [stores[entry["store_uuid"]] | entry for entry in page["entries"]]
    return found


def summarize(
    all_stats: list[Json], alerts_of: list[list[Json]], views: dict[str, list[str]]
) -> Json:
    """For the volumes of one store, each with its unacknowledged alerts."""
    volumes: list[Json] = [
        {key: stats[key] for key in _OWN if key in stats}
        | {"views": views.get(stats["name"], []), "alerts": waiting}
        for stats, waiting in zip(all_stats, alerts_of, strict=True)
    ]
    oldest = min(volumes, key=lambda volume: volume["oldest"]["seq"])["oldest"]
    window_sec = seconds_since(oldest["time"])
    pinnable = [v["size_bytes"] * (1 + v["snapshots"] + len(v["views"])) for v in volumes]
    stats = all_stats[0]
    if "volume" in stats:
        outlook = forecast_of_volumes(stats, window_sec, zip(volumes, pinnable, strict=True))
    else:
        outlook = forecast(stats, window_sec, sum(pinnable))
    return {key: stats[key] for key in _SHARED if key in stats} | {
        "oldest": oldest,
        "window_sec": window_sec,
        "forecast": asdict(outlook),
        "volumes": [volume | {"warnings": _warnings(volume)} for volume in volumes],
    }


def _warnings(volume: Json) -> list[str]:
    if not (own := volume.get("volume")):
        return []
    policy, found = own["policy"], []
    if own["at_quota"]:
        found.append("it is at its quota, and its writes fail")
    if "warning" in policy:
        found.append(policy["warning"])
    elif policy["quota_mib"] and not policy["quota_reserved"]:
        found.append("its quota is not reserved, so other volumes can take its room")
    return found
