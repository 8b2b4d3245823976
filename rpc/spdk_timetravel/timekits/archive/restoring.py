# SPDX-License-Identifier: BSD-3-Clause
"""timekits fetch: gets what is needed, makes it writable at the point, and says what came."""

import argparse
import re

from .. import display, interrupts, options
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..replication import replicas, sending
from ..replication.settings import Settings
from ..scratch import scratch_bdevs
from . import goal as goals
from . import reports
from .catalog import Catalog
from .encryption import Keys
from .fetching import Fetch
from .storage import open_storage


def run(client: Client, args: argparse.Namespace) -> display.Report:
    keys = Keys(args.identity)
    fetch = Fetch(client, args.volume, keys, Settings.of(args))
    catalog = Catalog.existing(open_storage(args.source), args.generation)
    reports.warn_of_tampering(catalog)
    goal = goals.find(catalog, keys, args.at) if args.at else None
    with interrupts.deferred():
        try:
            has_end = (
                fetch.take(goal.generation, goal.last_object) if goal else fetch.take_all(catalog)
            )
            for problem in fetch.problems:
                display.tell(problem)
            # It is asked now, as a promotion moves its time.
            reached = fetch.reached()
            if fetch.last is None or reached is None:
                raise Failure(f"nothing usable could be fetched from {catalog.storage.url}")
            if has_end and not args.replica:
                _make_writable(client, fetch.volumes(), goal.at if goal else "now")
        except (Failure, interrupts.Interrupted):
            if fetch.last is not None:
                display.tell(f"{args.volume} keeps what was fetched, so the next fetch can go on")
            raise
    sending.warn_of_losses(fetch.totals)
    if goal and (later := _later_purges(catalog, fetch)):
        display.warn(
            f"the source made {display.count(later, 'purge')} after that point, so {args.volume} "
            "may hold what was meant to be erased"
        )
    return _report(client, args, fetch, reached, has_end=has_end)


def _make_writable(client: Client, volumes: list[Json], at: str) -> None:
    names = [each["name"] for each in volumes if each["replication"]["has_point"]]
    with scratch_bdevs(client) as scratch:
        # While it can still be put right, this shows that each has the point.
        try:
            views = {name: scratch.view(name, at) for name in names if at != "now"}
        except Refusal as refusal:
            # The points that it offers have the replica's seqs, and fetch takes the source's.
            raise Failure(re.sub(r"seq:\d+ \((\S+)\)", r"\1", str(refusal))) from None
        with interrupts.postponed():
            client.call("tt_promote", volumes=names)
            replicas.set_aside_empty(client, volumes)
            try:
                for name, view in views.items():
                    _roll_back(client, name, f"seq:{view.seq}")
            except Refusal as refusal:
                raise Failure(
                    f"{name} is writable, but at a later point than {at}: {refusal}"
                ) from None


def _roll_back(client: Client, name: str, to: str) -> None:
    try:
        client.call("tt_rollback_all", name=name, to=to)
    except Refusal:
        # Any other refusal comes again.
        client.call("tt_rollback_all", name=name, to=to, purged="zero")
        display.warn(f"some pages of {name} at that point had been purged, and are now zeros")


def _later_purges(catalog: Catalog, fetch: Fetch) -> int:
    assert fetch.last is not None
    lasts = filter(None, (each.last for each in catalog.generations))
    total = sum(last.purges for last in lasts if last.generation >= fetch.last.generation)
    return max(0, total - fetch.last.purges)


def _report(
    client: Client, args: argparse.Namespace, fetch: Fetch, reached: Json, *, has_end: bool
) -> display.Report:
    is_promoted = has_end and not args.replica
    names = [each["name"] for each in fetch.volumes()]
    requests = client.call("tt_replica_status", volumes=names)["purge_requests"]
    timekits = options.command_line(args, "timekits")
    lines = [
        f"Fetched {display.count(fetch.totals['objects'], 'object')} into {', '.join(names)}: "
        f"{sending.summary(fetch.totals)}.",
        f"It has the source's writes up to {display.local_time(reached['time'])} "
        f"(origin:{reached['seq']}).",
    ]
    if is_promoted:
        point = "" if args.at in (None, "now") else f", and as it was at {args.at}"
        lines.append(f"It is writable{point}.")
    else:
        lines.append(
            f"{'It is a replica' if has_end else 'Damage has stopped it there, as a replica'}. "
            f"Fetch again to go on, or make it writable: {timekits} promote {args.volume}"
        )
    if requests:
        lines.append(
            f"The source has asked for {display.count(len(requests), 'purge')}, and the data is "
            f"still here. See: {timekits} status {args.volume}"
        )
    data = {"volume": args.volume, "volumes": names, "at": args.at, "reached": reached}
    data |= {"writable": is_promoted, "purge_requests": requests, "problems": fetch.problems}
    is_whole = has_end and not fetch.problems and not fetch.totals["lost_pages"]
    return display.Report(data | fetch.totals, lines, complete=is_whole)
