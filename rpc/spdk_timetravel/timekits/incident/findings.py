# SPDX-License-Identifier: BSD-3-Clause
"""Gathers what an incident report says. It is the report's JSON, and the page is drawn from it."""

import argparse
import math
from datetime import UTC, datetime
from itertools import islice

from .. import alerts, display, file_options
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..groups import Subject
from . import activity, audit

_MOST_EXTENTS = 1000
_LEAST_MARGIN_SEC = 30


def gather(client: Client, subject: Subject, args: argparse.Namespace) -> Json:
    stats = [client.stats(name) for name in subject.volumes]
    found = alerts.every(client, subject.volumes[0])
    log = audit.fetch(client, subject.volumes[0])
    alert = None if args.since else _choose_alert(found)
    rollback = log.rollback_after(subject, alert["time"]) if alert and not args.until else None

    oldest = max((each["oldest"] for each in stats), key=lambda point: point["seq"])
    since = args.since or f"seq:{(alert['clean'] if alert else oldest)['seq']}"
    # After a recovery nothing differs from the clean point, so the damage is in the undo point.
    until = args.until or f"seq:{(rollback or stats[0]['newest'])['seq']}"
    start, end = _around(alert, rollback) if alert else (args.since, None)
    start = start or activity.default_start(client, subject.volumes)
    timelines = [
        activity.fetch(client, name, start, args.until or end or "now", None)
        for name in subject.volumes
    ]

    problems: list[str] = []
    volumes = [
        {"name": each["name"], "size_bytes": each["size_bytes"]}
        | {"timeline": _timeline(timeline)}
        | _changes(client, each["name"], (since, until), args, problems)
        for each, timeline in zip(stats, timelines, strict=True)
    ]
    return subject.as_json() | {
        "made": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        "store": {key: stats[0][key] for key in ("store_uuid", "base_bdev_name", "holds", "lock")},
        "since": since,
        "until": until,
        "alert": alert,
        "rollback": rollback,
        "alerts": found,
        "volumes": volumes,
        "acts": log.about(subject),
        "audit_log": _soundness(log, problems),
        "problems": problems,
    }


def _choose_alert(found: list[Json]) -> Json | None:
    """As recover does; and once all are dealt with, the last."""
    attacks = [alert for alert in found if "clean" in alert]
    waiting = [alert for alert in attacks if not alert["acknowledged"]]
    return waiting[0] if waiting else attacks[-1] if attacks else None


def _around(alert: Json, rollback: Json | None) -> tuple[str, str | None]:
    """The ends of a timeline that shows the incident, with some of what came before and after."""
    first = display.seconds_since(alert["clean"]["time"])
    last = display.seconds_since(rollback["time"]) if rollback else 0
    margin = max(_LEAST_MARGIN_SEC, (first - last) / 4)
    end = f"-{math.floor(last - margin)}s" if last > margin + 1 else None
    return f"-{math.ceil(first + margin)}s", end


def _timeline(timeline: activity.Activity) -> Json:
    marks = [
        {"alert": alert["id"], "mark": mark, "step": step}
        for alert in timeline.alerts
        for mark, step in (
            ("clean", timeline.step_of_clean_point(alert)),
            ("alert", timeline.step_of_alert(alert)),
        )
        if step is not None
    ]
    return {
        "step_sec": timeline.step_sec,
        "always_random": timeline.always_random,
        "steps": timeline.steps,
        "marks": marks,
    }


def _changes(
    client: Client,
    name: str,
    period: tuple[str, str],
    args: argparse.Namespace,
    problems: list[str],
) -> Json:
    """Null stands for what could not be compared, which is never the same as no change."""
    since, until = period
    try:
        diff = client.entries("tt_diff", name=name, since=since, until=until)
        extents = list(islice(diff, _MOST_EXTENTS + 1))
    except Refusal as refusal:
        if args.since or args.until:
            raise
        problems.append(f"{name}: what changed is not known: {refusal}")
        return {"blocks": None, "files": None}
    blocks = {"extents": extents[:_MOST_EXTENTS], "more_extents": len(extents) > _MOST_EXTENTS}
    if args.blocks:
        return {"blocks": blocks, "files": None}
    try:
        with file_options.open_volume(client, args, name) as volume:
            compared = volume.changes(since, until)
            files = {
                "summary": compared.summary(),
                "counts": compared.changes.counts(),
                "changes": [change.as_json() for change in compared.changes.entries],
                "unread": [each.as_json() for each in compared.unread],
            }
    except Failure as failure:
        problems.append(f"{name}: only its blocks were compared, as with --blocks: {failure}")
        return {"blocks": blocks, "files": None}
    problems += (f"{name}: {problem}" for problem in compared.changes.problems)
    problems += (f"{name}: {each}" for each in compared.unread if each.is_error)
    return {"blocks": blocks, "files": files}


def _soundness(log: audit.AuditLog, problems: list[str]) -> Json:
    broken_at = log.broken_at()
    if broken_at is not None:
        problems.append(f"the audit log's chain of hashes does not hold at entry {broken_at}")
    problems += (
        f"the audit log does not list {display.count(each['count'], 'act')} of the kind "
        f"{each['kind']}, from {each['first_time']} to {each['last']['time']}. "
        "See the target's log"
        for each in log.unlisted
    )
    first, last = (log.entries[0], log.entries[-1]) if log.entries else ({}, {})
    return {
        "entries": len(log.entries),
        "first_id": first.get("id"),
        "first_time": first.get("time"),
        "last_id": last.get("id"),
        "last_hash": last.get("hash"),
        "verified": broken_at is None,
        "broken_at": broken_at,
        "unlisted": log.unlisted,
    }
