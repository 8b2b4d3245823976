# SPDX-License-Identifier: BSD-3-Clause
"""Write any point of a volume to a sparse raw image, or update an earlier one

The volume can stay in use. A receipt, IMAGE.timekits, records which point the
image holds. An update checks it, and writes only what has changed since. That
point must still be kept, so export snapshots if updates may be further apart
than the window.

examples:
  timekits export tt0 disk.raw --at snap:monday
  timekits export tt0 disk.raw --since snap:monday --at snap:tuesday
  timekits export tt0 disk.raw --update
"""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from .. import bdevs, display, files, options
from ..client import Client
from ..errors import Failure
from ..image_writer import ImageWriter
from ..scratch import scratch_bdevs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("image", type=Path, help="the file to write")
    options.add_point(parser, "-a", "--at", default="now", help="what to export (default: now)")
    update = parser.add_mutually_exclusive_group()
    options.add_point(update, "--since", help="update the image, which holds this point")
    update.add_argument(
        "-u", "--update", action="store_true", help="the same, from the point in its receipt"
    )
    parser.add_argument(
        "--purged",
        type=str.lower,
        choices=("fail", "zero"),
        default="fail",
        help="what purged pages become (default: fail)",
    )
    parser.add_argument(
        "-f",
        "--force",
        action="store_true",
        help="replace an existing file; with --since, take your word for what the image holds",
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    image = Path(os.path.realpath(args.image))
    stats = client.stats(args.volume)
    with scratch_bdevs(client) as scratch:
        _check_not_a_bdev(client, image)
        writer = ImageWriter(client, scratch, stats, image, args.at)
        writer.zeroes_purged = args.purged == "zero"
        if args.since or args.update:
            with files.open_image(image, write=True) as descriptor:
                since = writer.update(descriptor, args.since, trusted=args.force)
        else:
            since = None
            writer.create(replace=args.force)

    seq, size = writer.view.seq, writer.view.size
    if since is None:
        line = (
            f"Exported seq:{seq} of {args.volume} to {args.image}: "
            f"{display.size(writer.written)} of data in {display.size(size)}."
        )
    else:
        line = (
            f"Updated {args.image} from seq:{since} to seq:{seq} of {args.volume}: "
            f"{display.size(writer.written)} written, {display.size(writer.zeroed)} zeroed."
        )
    data = {"volume": args.volume, "image": str(args.image), "seq": seq, "since_seq": since}
    sizes = {"size_bytes": size, "written_bytes": writer.written, "zeroed_bytes": writer.zeroed}
    return display.Report(data | sizes, [line])


def _check_not_a_bdev(client: Client, image: Path) -> None:
    """With --force, a slip could otherwise replace the very file that holds the store."""
    for bdev in client.call("bdev_get_bdevs"):
        filename = bdevs.details(bdev, "aio").get("filename")
        with suppress(OSError):
            if filename and image.samefile(filename):
                raise Failure(f"{image} is in use as the bdev {bdev['name']}. Choose another file")
