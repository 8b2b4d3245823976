# SPDX-License-Identifier: BSD-3-Clause
"""A volume's alerts, and how they read."""

from .client import Client, Json
from .display import local_time

KINDS = ("ransomware", "store_filling", "clock_step", "damage", "quota_filling", "replication_lag")
_OF_THE_STORE = ("store_filling", "clock_step")


def every(client: Client, volume: str) -> list[Json]:
    """Oldest first, with its group's and its store's. Only ransomware has a `clean` point."""
    return list(client.entries("tt_get_alerts", name=volume))


def unacknowledged(client: Client, volume: str) -> list[Json]:
    return [alert for alert in every(client, volume) if not alert["acknowledged"]]


def of_each(client: Client, all_stats: list[Json]) -> list[list[Json]]:
    """The unacknowledged ones of each volume of one store, in one call unless the target is old."""
    if "volume" not in all_stats[0]:
        return [unacknowledged(client, stats["name"]) for stats in all_stats]
    return by_volume(of_store(client, all_stats[0]["name"]), all_stats)


def of_store(client: Client, any_volume: str) -> list[Json]:
    return list(client.entries("tt_get_alerts", name=any_volume, all=True))


def by_volume(found: list[Json], all_stats: list[Json]) -> list[list[Json]]:
    """Those of a store's alerts that are unacknowledged, for each of its volumes."""
    waiting = [alert for alert in found if not alert["acknowledged"]]
    return [[alert for alert in waiting if _concerns(alert, stats)] for stats in all_stats]


def _concerns(alert: Json, stats: Json) -> bool:
    group = stats["volume"]["group"]
    return (
        alert["kind"] in _OF_THE_STORE
        or alert.get("volume") == stats["name"]
        or (group is not None and alert.get("group") == group)
    )


def describe(alert: Json, volume: str) -> str:
    """An old target does not name the volume, and lists only the attacks on the one asked about."""
    name = alert.get("volume", volume if "clean" in alert else None)
    where = (f" on {name}" if name else "") + (
        f" of the group {alert['group']}" if name and alert.get("group") else ""
    )
    clean = f" Clean point: seq:{alert['clean']['seq']}." if "clean" in alert else ""
    state = ", acknowledged" if alert["acknowledged"] else ""
    return (
        f"Alert {alert['id']} ({alert['kind']}{where}, {local_time(alert['time'])}{state}): "
        f"{alert['reason']}.{clean}"
    )
