# SPDX-License-Identifier: BSD-3-Clause
"""Draw a volume's activity over time, with its alerts and their clean points

Encryption shows as reads, followed by random-looking writes over what was read
or by trims of it. Narrow the period until a row's POINT is just before that.

examples:
  timekits timeline tt0
  timekits timeline tt0 --since 'yesterday 9pm' --until 'yesterday 10pm' --plot attack.png
"""

import argparse
from functools import partial
from pathlib import Path

from ...plugin import parse_argument
from ...quantities import parse_seconds
from .. import display, options
from ..client import Client
from ..errors import Failure
from ..incident import chart, plot
from ..incident.activity import fetch
from ..replay.plot import check as check_plot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to show")
    options.add_point(parser, "--since", help="the start (default: the oldest that is kept)")
    options.add_point(parser, "--until", default="now", help="the end (default: now)")
    parser.add_argument(
        "--step",
        type=partial(parse_argument, parse_seconds),
        metavar="DURATION",
        help="the length of a row (default: a 60th of the period)",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a .png, .svg or .pdf")


def run(client: Client, args: argparse.Namespace) -> display.Report:
    if args.plot:
        check_plot(args.plot)
    activity = fetch(client, args.volume, args.since, args.until, args.step)
    if not activity.steps:
        raise Failure(f"the period ends before {args.volume} was created. Give a later --until")
    if activity.truncated:
        display.warn(f"these are only the first {len(activity.steps)} steps. Give a longer --step")
    if args.plot:
        plot.draw(activity, args.plot)
    data = {
        "volume": args.volume,
        "step_sec": activity.step_sec,
        "always_random": activity.always_random,
        "truncated": activity.truncated,
        "steps": activity.steps,
        "alerts": activity.alerts,
    }
    return display.Report(data, chart.lines(activity))
