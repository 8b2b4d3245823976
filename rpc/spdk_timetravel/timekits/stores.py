# SPDX-License-Identifier: BSD-3-Clause
"""Gathers the state of stores and their volumes, for status and metrics."""

from collections.abc import Iterable
from dataclasses import asdict

from . import alerts, bdevs
from .client import Client, Json
from .display import seconds_since
from .forecast import forecast

_SHARED = (
    *("store_uuid", "base_bdev_name", "page_size", "power_safe", "read_only", "read_only_reason"),
    *("policy", "space", "memory_used_bytes", "memory_limit_bytes", "newest", "background_work"),
    *("holds", "lock", "delta", "sanitizer", "memory_fixed_bytes", "index_bytes"),
)
_OWN = ("name", "size_bytes", "block_size", "exported", "oldest", "snapshots", "guard")


def summaries(client: Client, names: Iterable[str], everything: list[Json]) -> list[Json]:
    """One for each store of the volumes. `everything` is the reply of bdev_get_bdevs."""
    by_store: dict[str, list[Json]] = {}
    for stats in map(client.stats, names):
        by_store.setdefault(stats["store_uuid"], []).append(stats)
    return [_summarize(client, volumes, everything) for volumes in by_store.values()]


def _summarize(client: Client, all_stats: list[Json], everything: list[Json]) -> Json:
    views: dict[str, list[str]] = {}
    for bdev in filter(bdevs.is_view, everything):
        views.setdefault(bdevs.details(bdev, "timetravel")["source"], []).append(bdev["name"])
    volumes: list[Json] = [
        {key: stats[key] for key in _OWN}
        | {
            "views": views.get(stats["name"], []),
            "alerts": alerts.unacknowledged(client, stats["name"]),
        }
        for stats in all_stats
    ]
    oldest = min(volumes, key=lambda volume: volume["oldest"]["seq"])["oldest"]
    window_sec = seconds_since(oldest["time"])
    pinnable = sum(v["size_bytes"] * (1 + v["snapshots"] + len(v["views"])) for v in volumes)
    stats = all_stats[0]
    return {key: stats[key] for key in _SHARED if key in stats} | {
        "oldest": oldest,
        "window_sec": window_sec,
        "forecast": asdict(forecast(stats, window_sec, pinnable)),
        "volumes": volumes,
    }
