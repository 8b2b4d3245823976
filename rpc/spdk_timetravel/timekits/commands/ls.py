# SPDX-License-Identifier: BSD-3-Clause
"""List the files that a volume held at any point

Paths are the guest's own. It needs no mount, and reads partitions and LVM. XFS,
Btrfs, thin LVM, LUKS and BitLocker need libguestfs.

examples:
  timekits ls tt0 /home/ana --at '10 min ago'
  timekits ls tt0 'C:\\Users' --at snap:monday --partition 3 --recursive
"""

import argparse
import stat

from .. import display, file_options, options
from ..client import Client, Json
from ..filesystems.access import Files
from ..filesystems.entry import Entry, Kind
from ..filesystems.paths import Walker, child_path
from ..filesystems.problems import Problem, Unreadable, report_with_problems

_LETTERS = {
    Kind.FILE: "-",
    Kind.DIRECTORY: "d",
    Kind.SYMLINK: "l",
    Kind.DEVICE: "c",
    Kind.FIFO: "p",
    Kind.SOCKET: "s",
    Kind.UNREADABLE: "?",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", nargs="?", default="/", help="a directory or a file (default: /)")
    options.add_point(parser, "-a", "--at", default="now", help="the point (default: now)")
    parser.add_argument("-R", "--recursive", action="store_true", help="list the whole tree")
    file_options.add_arguments(parser)
    options.add_partial(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    problems: list[Problem] = []
    with file_options.open_volume(client, args) as volume:
        files = volume.at(args.at, partial=args.partial)
        path, top = files.find(args.path)
        walker = Walker(files.fs, problems)
        if top.kind != Kind.DIRECTORY:
            found = [(path, top)]
        elif args.recursive:
            found = list(walker.tree(path, top))[1:]
        else:
            found = [
                (child_path(path, each.name), each) for each in walker.entries(path, top) or ()
            ]
        files.examine(entry for _, entry in found)
        entries = [_describe(files, *each, problems) for each in found]
        problems += files.left_out(path, top, recursive=args.recursive)
        source = files.as_json()

    rows = [
        (
            _LETTERS[entry.kind] + stat.filemode(entry.mode)[1:],
            display.size(entry.size) if entry.kind == Kind.FILE else "",
            display.local_time(entry.mtime),
            data["path" if args.recursive else "name"]
            + ("/" if entry.kind == Kind.DIRECTORY else "")
            + (f" -> {data['target']}" if "target" in data else "")
            + (" (INCOMPLETE)" if data.get("incomplete") else ""),
        )
        for (_, entry), data in zip(found, entries, strict=True)
    ]
    lines = display.table([("MODE", "SIZE", "MODIFIED", "NAME"), *rows]) if rows else []
    data = {"volume": args.volume, **source, "path": path, "entries": entries}
    return report_with_problems(data, lines, problems)


def _describe(files: Files, path: str, entry: Entry, problems: list[Problem]) -> Json:
    data = {"name": entry.name, "path": path, **entry.as_json()}
    if entry.stored_name is not None:
        data["stored_name"] = entry.stored_name
    if entry.kind == Kind.UNREADABLE:
        problems.append(Problem(path, entry.error))
    if entry.kind == Kind.SYMLINK:
        try:
            data["target"] = files.fs.link_target(entry)
        except Unreadable as error:
            problems.append(Problem(path, str(error)))
    if files.partial and entry.kind == Kind.FILE:
        try:
            files.check_whole(entry)
            data["incomplete"] = False
        except Unreadable as error:
            data["incomplete"] = True
            problems.append(Problem(path, str(error)))
    return data
