# SPDX-License-Identifier: BSD-3-Clause
"""Copy a file or a tree, as it was at any point, into a directory

It appears there under its own name, with its times, modes, links and holes.
The volume is not changed, and can stay in use. Nothing is written outside the
directory, and nothing in it is replaced without --force.

example:
  timekits restore tt0 /home/ana/thesis --at '10 min ago' -o rescued
"""

import argparse
from pathlib import Path

from .. import display, options
from ..client import Client
from ..filesystems.access import volume_files
from ..filesystems.entry import Kind
from ..filesystems.extraction import extract
from ..filesystems.problems import report_with_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", help="a file or a directory; / for the whole file system")
    options.add_point(parser, "-a", "--at", default="now", help="the point (default: now)")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="made if it is missing"
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace files that exist")
    options.add_partition(parser)
    options.add_partial(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with volume_files(client, args.volume, args.partition) as volume:
        files = volume.at(args.at, partial=args.partial)
        path, entry = files.find(args.path)
        outcome = extract(files.fs, path, entry, args.output, replace=args.force)
        left_out = files.left_out(path, entry, recursive=True)

    for note in outcome.notes:
        display.warn(str(note))
    counts = {
        "files": outcome.restored[Kind.FILE],
        "directories": outcome.restored[Kind.DIRECTORY],
        "symlinks": outcome.restored[Kind.SYMLINK],
    }
    line = (
        f"{'PARTIAL: restored' if files.partial else 'Restored'} {path} "
        f"from seq:{files.seq} of {args.volume} to {args.output / entry.name}: "
        f"{display.count(counts['files'], 'file')}, {display.size(outcome.written_bytes)}."
    )
    lines = [line] if outcome.restored or not outcome.problems else []
    if outcome.problems:
        lines.append(f"{display.count(len(outcome.problems), 'path')} could not be restored.")
    if left_out:
        lines.append("The files of other partitions were not restored.")
    data = {"volume": args.volume, **files.as_json(), "path": path, "output": str(args.output)}
    data |= counts | {"written_bytes": outcome.written_bytes}
    data["notes"] = [note._asdict() for note in outcome.notes]
    return report_with_problems(data, lines, [*outcome.problems, *left_out])
