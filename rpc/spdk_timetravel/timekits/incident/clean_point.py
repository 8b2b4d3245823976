# SPDX-License-Identifier: BSD-3-Clause
"""Suggests the point to recover to, from the alerts of a volume or a group."""

import argparse

from .. import alerts, display
from ..client import Client, Json
from ..errors import Failure
from ..groups import Subject
from ..options import command_line
from . import audit


def first_alert(client: Client, subject: Subject, args: argparse.Namespace) -> Json:
    """The earliest, since the clean point of a later one may lie after the first damage."""
    volume = subject.volumes[0]
    attacks = [alert for alert in alerts.unacknowledged(client, volume) if "clean" in alert]
    if not attacks:
        timeline = command_line(args, "timekits", "timeline", *subject.words)
        raise Failure(
            f"{subject.title} has no unacknowledged ransomware alert to take a clean point from. "
            f"To choose one, look for the start of the damage with `{timeline}`, or at a damaged "
            "file's versions with `timekits log`. Then give --to POINT"
        )
    first, *later = attacks
    for alert in later:
        display.tell(f"there is a later alert too. {alerts.describe(alert, volume)}")
    if rollback := audit.fetch(client, volume).rollback_after(subject, first["time"]):
        ack = command_line(args, "rpc.py", "tt_alert_ack", volume, str(first["id"]))
        display.warn(
            f"{subject.title} was already rolled back after alert {first['id']}, at "
            f"{display.local_time(rollback['time'])}. If that dealt with it, this would undo the "
            f"work done since: run `{ack}`, or give --to"
        )
    return first
