# SPDX-License-Identifier: BSD-3-Clause
"""Follow a volume or group continuously, to another host or target, S3 or a folder

Each write is sent within moments. The source keeps what is unsent for as long
as it has room, and its guests never wait. After a fault that may pass, it
tries again. It exits with 1 if the destination can no longer follow.

examples:
  timekits replicate web ssh://backup@other --limit 20M
  timekits replicate web unix:/run/other.sock --as web-copy --once
  timekits replicate web s3://backups/web --recipient age1... --lock 30d
"""

import argparse
from contextlib import suppress

from ...commands.params import DURATION
from .. import display, groups, interrupts
from ..archive import settings as archive_settings
from ..client import Client
from ..replication import following, sending, settings
from ..replication.destination import open_destination
from ..setup import arguments, saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume or group")
    parser.add_argument(
        "destination",
        help="ssh://[USER@]HOST[:PORT][/NAME], unix:SOCKET, s3://BUCKET/PREFIX or a folder",
    )
    groups.add_option(parser)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--once", action="store_true", help="catch up, and exit")
    how.add_argument(
        "--forget", action="store_true", help="send nothing, and stop keeping history for it"
    )
    parser.add_argument(
        "--max-lag",
        **arguments.value(DURATION),
        help="raise an alert when it is further behind than this (default: 5min)",
    )
    sending.add_options(parser)

    target = parser.add_argument_group("for ssh:// and unix:")
    target.add_argument(
        "--as", dest="as_name", metavar="NAME", help="the replica's name (default: the same)"
    )
    target.add_argument("--ssh-config", metavar="FILE", help="in place of ~/.ssh/config")
    settings.add_options(target)
    archive_settings.add_options(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    saved.read(client, wait=True)
    subject = groups.find(client, args.volume, whole_group=args.group)
    destination = open_destination(client, subject, args)
    data = subject.as_json() | {"follower": destination.follower}
    if args.forget:
        client.call("tt_follower_delete", volumes=subject.volumes, follower=destination.follower)
        return display.Report(data, [f"{destination.follower} no longer follows {subject.title}."])

    options = following.Options(
        args.once, args.limit, args.max_lag, args.skip_unreadable, args.with_origin
    )
    follower = following.Follower(client, subject, destination, options)
    # A signal is how the endless kind is meant to stop.
    expected = () if args.once else (interrupts.Interrupted,)
    with interrupts.deferred(), suppress(*expected):
        follower.run()

    totals = dict(follower.totals)
    lines = [f"Sent {subject.title} to {destination.follower}: {sending.summary(totals)}."]
    if follower.reached:
        lines.append(f"It has everything up to {display.local_time(follower.reached['time'])}.")
    return display.Report(
        data | totals | {"reached": follower.reached}, lines, complete=not totals["lost_pages"]
    )
