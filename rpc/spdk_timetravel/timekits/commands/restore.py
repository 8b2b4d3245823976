# SPDX-License-Identifier: BSD-3-Clause
"""Copy a file or a tree, as it was at any point, into a directory

It appears there under its own name, with its times, modes, links and holes.
The volume is not changed, and can stay in use. Nothing is written outside the
directory, and nothing in it is replaced without --force.

examples:
  timekits restore tt0 /home/ana/thesis --at '10 min ago' -o rescued
  timekits restore tt0 /etc --at snap:monday --tar - | ssh guest tar -x -C /tmp
"""

import argparse
import sys
from pathlib import Path

from .. import display, file_options, options
from ..client import Client
from ..errors import Failure
from ..files import new_file
from ..filesystems.base import FileSystem
from ..filesystems.entry import Entry, Kind
from ..filesystems.extraction import Keep, Outcome, extract
from ..filesystems.problems import report_with_problems
from ..filesystems.tar_stream import write_tar

_STANDARD_OUTPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", help="a file or a directory; / for all")
    options.add_point(parser, "-a", "--at", default="now", help="the point (default: now)")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("-o", "--output", metavar="DIR", help="made if it is missing")
    where.add_argument(
        "--tar",
        metavar="FILE",
        help="write an archive, with owners and extended attributes; - for standard output",
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace files that exist")
    parser.add_argument(
        "--owners", action="store_true", help="keep owners and groups, and setuid and setgid"
    )
    parser.add_argument("--xattrs", action="store_true", help="keep extended attributes and ACLs")
    file_options.add_arguments(parser)
    options.add_partial(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    _check_destination(args)
    with file_options.open_volume(client, args) as volume:
        files = volume.at(args.at, partial=args.partial)
        path, entry = files.find(args.path)
        outcome = _write(files.fs, path, entry, args)
        left_out = files.left_out(path, entry, recursive=True)
        source = files.as_json()

    is_stream = args.tar == _STANDARD_OUTPUT
    place = "standard output" if is_stream else args.tar or Path(args.output, entry.name)
    for note in outcome.notes:
        display.warn(str(note))
    counts = {
        "files": outcome.restored[Kind.FILE],
        "directories": outcome.restored[Kind.DIRECTORY],
        "symlinks": outcome.restored[Kind.SYMLINK],
    }
    line = (
        f"{'PARTIAL: restored' if files.partial else 'Restored'} {path} "
        f"from seq:{files.seq} of {args.volume} to {place}: "
        f"{display.count(counts['files'], 'file')}, {display.size(outcome.written_bytes)}."
    )
    lines = [line] if outcome.restored or not outcome.problems else []
    if outcome.problems:
        lines.append(f"{display.count(len(outcome.problems), 'path')} could not be restored.")
    if left_out:
        lines.append("The files of other partitions were not restored.")
    data = {
        "volume": args.volume,
        **source,
        "path": path,
        "output": str(Path(args.tar or args.output)),
    }
    data |= counts | {"written_bytes": outcome.written_bytes}
    data["notes"] = [note._asdict() for note in outcome.notes]
    if is_stream:
        for line in lines:
            display.tell(line)
    return report_with_problems(data, [] if is_stream else lines, [*outcome.problems, *left_out])


def _check_destination(args: argparse.Namespace) -> None:
    """Before anything slow is done."""
    if args.output == _STANDARD_OUTPUT:
        raise Failure("-o takes a directory. For standard output, give --tar - or use cat")
    if args.tar == _STANDARD_OUTPUT:
        if args.json:
            raise Failure("the archive and --json cannot both go to standard output")
        if sys.stdout.isatty():
            raise Failure("an archive is not for a terminal. Give --tar FILE, or a pipe")
    elif args.tar is not None and (archive := Path(args.tar)).exists():
        if not archive.is_file():
            raise Failure(f"{archive} is not a regular file. For a pipe, give --tar -")
        if not args.force:
            raise Failure(f"{archive} exists, and only --force replaces it")


def _write(fs: FileSystem, path: str, entry: Entry, args: argparse.Namespace) -> Outcome:
    if args.tar is None:
        keep = Keep(args.owners, args.xattrs)
        return extract(fs, path, entry, Path(args.output), replace=args.force, keep=keep)
    if args.tar == _STANDARD_OUTPUT:
        return write_tar(fs, path, entry, sys.stdout.buffer)
    with new_file(Path(args.tar), replace=args.force) as partial, partial.open("wb") as archive:
        # It has files that the guest lets only their owners read.
        partial.chmod(0o600)
        return write_tar(fs, path, entry, archive)
