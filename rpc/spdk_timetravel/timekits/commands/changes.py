# SPDX-License-Identifier: BSD-3-Clause
"""List the files that were added, changed, deleted or renamed since a point

It compares the two ends of the period, so a file that came and went within it
is not listed. Content is compared too, so a file's times cannot hide a change.
It covers every file system, and fails if something changed that it cannot read.

examples:
  timekits changes tt0 --since '10 min ago'
  timekits changes tt0 /home --since snap:monday --until snap:tuesday
"""

import argparse

from .. import display, file_options, options
from ..client import Client
from ..filesystems.problems import report_with_problems
from ..filesystems.unread import as_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", nargs="?", default="/", help="only this tree (default: /)")
    options.add_point(parser, "--since", required=True, help="the start of the period")
    options.add_point(parser, "--until", default="now", help="its end (default: now)")
    file_options.add_arguments(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with file_options.open_volume(client, args) as volume:
        period = volume.changes(args.since, args.until, args.path)
        since = period.since.as_json() if period.since else {"seq": period.since_seq}
        until = period.until.as_json() if period.until else {"seq": period.until_seq}

    changes = period.changes
    total = f"From seq:{period.since_seq} to seq:{period.until_seq}: {period.summary()}."
    data = {
        "volume": args.volume,
        "since": since,
        "until": until,
        "counts": changes.counts(),
        "changes": [change.as_json() for change in changes.entries],
        "unread": [each.as_json() for each in period.unread],
    }
    problems = [*changes.problems, *as_problems(period.unread, args.path)]
    return report_with_problems(data, [*changes.table(), total], problems)
