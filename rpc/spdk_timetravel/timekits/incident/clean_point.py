# SPDX-License-Identifier: BSD-3-Clause
"""Suggests the point to recover to, from a volume's alerts."""

import argparse

from .. import alerts, display
from ..client import Client, Json
from ..errors import Failure
from ..options import command_line


def first_alert(client: Client, args: argparse.Namespace) -> Json:
    """The earliest, since the clean point of a later one may lie after the first damage."""
    attacks = [alert for alert in alerts.unacknowledged(client, args.volume) if "clean" in alert]
    if not attacks:
        timeline = command_line(args, "timekits", "timeline", args.volume)
        raise Failure(
            f"{args.volume} has no unacknowledged ransomware alert to take a clean point from. "
            f"To choose one, look for the start of the damage with `{timeline}`, or at a damaged "
            "file's versions with `timekits log`. Then give --to POINT"
        )
    first, *later = attacks
    for alert in later:
        display.tell(f"there is a later alert too. {alerts.describe(alert, args.volume)}")
    if rollback := _rollback_after(client, args.volume, first):
        ack = command_line(args, "rpc.py", "tt_alert_ack", args.volume, str(first["id"]))
        display.warn(
            f"{args.volume} was already rolled back after alert {first['id']}, at "
            f"{display.local_time(rollback['time'])}. If that dealt with it, this would undo the "
            f"work done since: run `{ack}`, or give --to"
        )
    return first


def _rollback_after(client: Client, volume: str, alert: Json) -> Json | None:
    # The target's times all have one form, so they sort as text.
    return next(
        (
            entry
            for entry in client.entries("tt_get_audit_log", name=volume)
            if (entry["kind"], entry["name"]) == ("rollback", volume)
            and entry["time"] > alert["time"]
        ),
        None,
    )
