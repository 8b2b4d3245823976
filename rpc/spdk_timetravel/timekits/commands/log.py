# SPDX-License-Identifier: BSD-3-Clause
"""List the versions of a file, newest first

Each comes with a point to give to cat or restore. The file need not exist any
more. Versions are looked for in the window, and then in older snapshots.

example:
  timekits log tt0 /home/ana/thesis/main.tex
"""

import argparse
from itertools import islice

from .. import display, file_options, options
from ..client import Client
from ..errors import Failure
from ..filesystems.problems import Problem, report_with_problems
from ..filesystems.unread import as_problems, other_places
from ..filesystems.versions import FileHistory, Version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", help="the file")
    options.add_point(parser, "--until", default="now", help="go back from here (default: now)")
    parser.add_argument(
        "-n",
        "--limit",
        type=options.positive,
        default=20,
        metavar="COUNT",
        help="stop after so many versions (default: 20)",
    )
    file_options.add_arguments(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with file_options.open_volume(client, args) as volume:
        history = FileHistory(volume, args.path)
        versions = list(islice(history.versions(args.until), args.limit + 1))
    unread = history.unread
    if not versions:
        chosen = None if volume.chooser.has_root else volume.chooser.chosen
        scope = f" in {chosen.place}" if unread and chosen and chosen.name != "0" else ""
        extent = "that was looked at" if history.gaps else "that is kept"
        raise Failure(
            f"there is no {args.path}{scope} at any point of {args.volume} {extent}"
            + (f". {history.absence}" if history.absence else "")
            + other_places(unread)
        )
    if history.saw_dirty_journal:
        display.warn(
            "at some points the file system was in use, with no journal that could be replayed. "
            "A version may have come earlier than is shown, or be incomplete"
        )
    following = versions.pop().seq if len(versions) > args.limit else None

    lines = display.table([("WRITTEN", "EVENT", "SIZE", "MODIFIED", "POINT"), *map(_row, versions)])
    if following is not None:
        lines.append(f"For older versions, add --until seq:{following}")
    entries = [
        {"event": version.event, "time": version.time, "seq": version.seq}
        | (version.entry.as_json() if version.entry else {})
        | ({"error": version.error} if version.error else {})
        for version in versions
    ]
    data = {"volume": args.volume, "path": args.path, "versions": entries, "next_seq": following}
    data["unread"] = [each.as_json() for each in unread]
    problems = as_problems((each for each in unread if each.is_error), args.path)
    for start, end in history.gaps:
        period = f"between seq:{start} and seq:{end}"
        message = f"its directory changed too often {period} to rule out a short-lived version"
        problems.append(Problem(args.path, message))
    # Older ones are no errors: a point in the middle of a save is often damaged.
    if versions[0].error:
        problems.append(Problem(args.path, versions[0].error))
    return report_with_problems(data, lines, problems)


def _row(version: Version) -> tuple[str, ...]:
    written = display.local_time(version.time) if version.time else ""
    if not (entry := version.entry):
        return written, version.event, "", "", version.error
    modified = display.local_time(entry.mtime)
    return written, version.event, display.size(entry.size), modified, f"seq:{version.seq}"
