# SPDX-License-Identifier: BSD-3-Clause
"""A volume's alerts, and how they read."""

from .client import Client, Json
from .display import local_time

KINDS = ("ransomware", "store_filling", "clock_step", "damage")


def every(client: Client, volume: str) -> list[Json]:
    """Oldest first, with those about its whole store. Only ransomware has a `clean` point."""
    return list(client.entries("tt_get_alerts", name=volume))


def unacknowledged(client: Client, volume: str) -> list[Json]:
    return [alert for alert in every(client, volume) if not alert["acknowledged"]]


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
