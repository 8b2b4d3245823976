# SPDX-License-Identifier: BSD-3-Clause
"""Stop serving a volume and its points

The volume and its history stay. Options narrow it to some of the exports.

examples:
  timekits unexpose web
  timekits unexpose web --at seq:1074
"""

import argparse
from dataclasses import asdict

from .. import display, groups, options
from ..client import Client
from ..errors import Failure
from ..scratch import scratch_bdevs
from ..setup import arguments, exports, saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume or a group")
    groups.add_option(parser)
    options.add_point(parser, "--at", help="only the exports of this point")
    arguments.add_kinds(parser, None)
    parser.add_argument(
        "-f", "--force", action="store_true", help="go ahead although a host is connected"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with saved.editing(client) as setup:
        volumes: tuple[str, ...] = (args.volume,)
        # A saved export can be removed even if its volume has gone.
        if args.group or all(export.volume != args.volume for export in setup.exports):
            volumes = groups.find(client, args.volume, whole_group=args.group).volumes
        seq = _seq_of(client, volumes[0], args.at) if args.at else None
        chosen = [
            export
            for volume in volumes
            for export in exports.of(setup, client, volume)
            if args.kind in (None, export.kind) and seq in (None, export.seq)
        ]
        if not chosen and (args.kind or args.at):
            raise Failure(f"{args.volume} has no such export. See: timekits list")
        exports.refuse_if_connected(client, chosen, force=args.force)
        for export in chosen:
            exports.remove(client, setup, export, force=args.force)
    return display.Report(
        {"exports": [asdict(export) for export in chosen]},
        [f"Removed {export}." for export in chosen] or [f"{args.volume} was not exposed."],
    )


def _seq_of(client: Client, volume: str, point: str) -> int:
    # One that has expired cannot be looked up.
    if point.startswith("seq:"):
        return int(point.removeprefix("seq:"))
    with scratch_bdevs(client) as scratch:
        return scratch.view(volume, point).seq
