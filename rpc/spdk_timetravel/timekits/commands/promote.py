# SPDX-License-Identifier: BSD-3-Clause
"""Make a replica writable, to take over from its source

It starts from the last whole change that it has received, and keeps its
history. A group's disks are promoted together, at one instant. It takes no
more streams from the old source, which can follow it instead.

examples:
  timekits promote web
"""

import argparse

from .. import display, groups, options
from ..client import Client
from ..replication import replicas, state


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a replica, or a group of them")
    groups.add_option(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    subject = groups.find(client, args.volume, whole_group=args.group)
    stats = {name: client.stats(name) for name in subject.volumes}
    empty = [name for name, each in stats.items() if not state.has_point(each)]
    ready = [name for name, each in stats.items() if state.is_replica(each) and name not in empty]
    # One disk must not hold up the fail-over of the others. With none ready, the target says why.
    reached = client.call("tt_promote", volumes=ready or subject.volumes)["reached"]
    replicas.set_aside_empty(client, list(stats.values()))
    for name, each in stats.items():
        if not state.is_replica(each):
            display.warn(f"{name} was writable already, and may not be of the same instant")
    timekits = options.command_line(args, "timekits")
    if subject.group and not subject.is_group:
        group = groups.find(client, subject.name, whole_group=True)
        if len(group.volumes) > 1:
            display.warn(f"the other disks of {group.title} were not promoted")
    lines = [f"Promoted {subject.title}, which can now be written."]
    # One that was demoted, and has had no stream since, is simply as it was.
    if reached["seq"]:
        age = display.duration(display.seconds_since(reached["time"]))
        lines.append(
            f"It has its source's writes up to {display.local_time(reached['time'])}, {age} ago "
            f"(origin:{reached['seq']})."
        )
    lines += [
        "See that the old guest is off, and then serve it:",
        *(f"  {timekits} expose {volume}" for volume in subject.volumes if volume not in empty),
        "When the old host is back, let it follow this one:",
        f"  {timekits} replicate {subject.name} ssh://OLD_HOST",
    ]
    data = subject.as_json() | {"promoted": ready, "reached": reached}
    return display.Report(data, lines, complete=not empty)
