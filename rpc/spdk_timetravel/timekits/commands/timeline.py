# SPDX-License-Identifier: BSD-3-Clause
"""Draw the activity of a volume or group over time, with alerts and clean points

Encryption shows as reads, followed by random-looking writes over what was read
or by trims of it. Narrow the period until a row's POINT is just before that.
A group has a chart for each volume, and a POINT is one instant of them all.

examples:
  timekits timeline tt0
  timekits timeline tt0 --since 'yesterday 9pm' --until 'yesterday 10pm' --plot attack.png
"""

import argparse
import re
from functools import partial
from pathlib import Path

from ...plugin import parse_argument
from ...quantities import parse_seconds
from .. import display, groups, options
from ..client import Client, Json
from ..errors import Failure
from ..incident import chart, plot
from ..incident.activity import Activity, default_start, fetch
from ..replay.plot import check as check_plot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume or group to show")
    groups.add_option(parser)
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
    subject = groups.find(client, args.volume, whole_group=args.group)
    since, step = args.since or default_start(client, subject.volumes), args.step
    activities = []
    for name in subject.volumes:
        activity = fetch(client, name, since, args.until, step)
        if activity.steps:
            activities.append(activity)
            step = activity.step_sec
    if not activities:
        raise Failure(f"the period ends before {subject.title} was created. Give a later --until")
    if cut := [len(activity.steps) for activity in activities if activity.truncated]:
        display.warn(f"these are only the first {cut[0]} steps. Give a longer --step")
    if not subject.is_group:
        if args.plot:
            plot.draw(activities[0], args.plot)
        return display.Report(_as_json(activities[0]), chart.lines(activities))
    for number, activity in enumerate(activities if args.plot else (), 1):
        safe_name = re.sub(r"[^\w-]", "_", activity.volume)
        path = args.plot.with_stem(f"{args.plot.stem}-{number}-{safe_name}")
        plot.draw(activity, path)
        display.tell(f"drew {activity.volume} in {path}")
    data = {"volumes": list(map(_as_json, activities)), "alerts": activities[0].alerts}
    return display.Report(subject.as_json() | data, chart.lines(activities))


def _as_json(activity: Activity) -> Json:
    return {
        "volume": activity.volume,
        "step_sec": activity.step_sec,
        "always_random": activity.always_random,
        "truncated": activity.truncated,
        "steps": activity.steps,
        "alerts": activity.alerts,
    }
