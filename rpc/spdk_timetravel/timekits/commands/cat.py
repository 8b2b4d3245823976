# SPDX-License-Identifier: BSD-3-Clause
"""Print a file as it was at any point

Into a pipe or a file, the bytes are exact. On a terminal, control characters
and bytes that are not UTF-8 are spelled out.

example:
  timekits cat tt0 /etc/passwd --at 'yesterday 9pm' | diff - passwd
"""

import argparse
import base64
import codecs
import sys
from collections.abc import Iterable, Iterator

from .. import display, file_options, interrupts, options
from ..client import Client
from ..errors import Failure
from ..filesystems.entry import Kind
from ..filesystems.mounts import locate
from ..filesystems.problems import Unreadable

_LARGEST_IN_JSON = 64 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("path", help="the file; symbolic links are followed within the volume")
    options.add_point(parser, "-a", "--at", default="now", help="the point (default: now)")
    file_options.add_arguments(parser)
    options.add_partial(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with file_options.open_volume(client, args) as volume:
        files = volume.at(args.at, partial=args.partial)
        path, entry = files.find(args.path, follow=True)
        if entry.kind not in (Kind.FILE, Kind.UNREADABLE):
            raise Failure(f"{path} is a {entry.kind}, not a file")
        # A file that is larger than its file system is holes, which could go on for years.
        room = locate(files.fs, entry)[0].region.size
        if entry.size > (_LARGEST_IN_JSON if args.json else room):
            limit = "too much for --json" if args.json else "more than its file system"
            raise Failure(f"{path} has {display.size(entry.size)}, {limit}. Use restore")
        files.left_out(path, entry)
        data = {"volume": args.volume, **files.as_json(), "path": path, **entry.as_json()}
        try:
            files.check_whole(entry)
            content = files.fs.content(entry)
            if args.json:
                data["data"] = base64.b64encode(b"".join(content)).decode()
            else:
                for piece in for_terminal(content) if sys.stdout.isatty() else content:
                    interrupts.check()
                    sys.stdout.buffer.write(piece)
                    sys.stdout.buffer.flush()
        except Unreadable as error:
            raise Failure(f"{path}: {error}") from None
    return display.Report(data, [])


def for_terminal(content: Iterable[bytes]) -> Iterator[bytes]:
    """Lets only tabs and the ends of lines through. A lone return could hide what is before it."""
    held = ""
    for piece in codecs.iterdecode(content, "utf-8", "backslashreplace"):
        text = (held + piece).replace("\r\n", "\n")
        held = "\r" if text.endswith("\r") else ""
        lines = (line.split("\t") for line in text.removesuffix(held).split("\n"))
        shown = "\n".join("\t".join(map(display.printable, line)) for line in lines)
        yield shown.encode(sys.stdout.encoding, "backslashreplace")
    yield display.printable(held).encode()
