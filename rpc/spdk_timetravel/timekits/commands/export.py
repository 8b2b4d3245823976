# SPDX-License-Identifier: BSD-3-Clause
"""Write any point of a volume to a disk image, or update an earlier one

The image is raw, qcow2, VMDK, VHD, VHDX or VDI, in a file or to a pipe. The
volume can stay in use.

A raw file is sparse, and has a receipt, IMAGE.timekits, that records which
point it holds. An update checks that, and writes only what has changed since.
That point must still be kept, so export snapshots if updates may be further
apart than the window.

examples:
  timekits export tt0 disk.raw --at snap:monday
  timekits export tt0 disk.raw --since snap:monday --at snap:tuesday
  timekits export tt0 disk.raw --update
  timekits export tt0 disk.qcow2 --at -1h
  timekits export tt0 - | zstd -o disk.raw.zst
"""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from .. import bdevs, display, files, interrupts, options, pipes
from ..client import Client, Json
from ..errors import Failure
from ..image_containers import FORMATS, RAW, format_of_name
from ..image_outputs import WholePoint
from ..image_writer import ImageWriter, check_destination, note_export
from ..receipt import Receipt, receipt_path
from ..scratch import View, scratch_bdevs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to read")
    parser.add_argument("image", help="the file to write, or - for standard output")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=(RAW, *FORMATS),
        help="the image's format (default: what its suffix says, or else raw)",
    )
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
    stats = client.stats(args.volume)
    image = Path(os.path.realpath(args.image))
    is_update = args.since or args.update
    # Only a raw image has a receipt, whatever it is called.
    has_receipt = is_update and receipt_path(image).exists()
    args.format = args.format or (RAW if has_receipt else format_of_name(Path(args.image)))
    if is_update and (args.format != RAW or pipes.is_pipe(args.image)):
        raise Failure("only a raw file can be updated. Leave out --since and --update")
    if pipes.is_pipe(args.image):
        return _to_pipe(client, stats, args)
    return (_to_raw_file if args.format == RAW else _to_container)(client, stats, image, args)


def _to_raw_file(
    client: Client, stats: Json, image: Path, args: argparse.Namespace
) -> display.Report:
    with scratch_bdevs(client) as scratch:
        _check_not_a_bdev(client, image)
        writer = ImageWriter(client, scratch, stats, image, args.at)
        writer.zeroes_purged = args.purged == "zero"
        if not (args.since or args.update):
            writer.create(replace=args.force)
            return _report(args, writer.view, writer.written)
        with files.open_image(image, write=True) as descriptor:
            since = writer.update(descriptor, args.since, trusted=args.force)
    line = (
        f"Updated {args.image} from seq:{since} to seq:{writer.view.seq} of {args.volume}: "
        f"{display.size(writer.written)} written, {display.size(writer.zeroed)} zeroed."
    )
    data = _report(args, writer.view, writer.written).data
    return display.Report(data | {"since_seq": since, "zeroed_bytes": writer.zeroed}, [line])


def _to_container(
    client: Client, stats: Json, image: Path, args: argparse.Namespace
) -> display.Report:
    with scratch_bdevs(client) as scratch:
        _check_not_a_bdev(client, image)
        check_destination(image, replace=args.force, can_update=False)
        old_receipt = Receipt.load(image)
        point = WholePoint(client, scratch, stats, args.at, zeroes_purged=args.purged == "zero")
        with files.new_file(image, replace=args.force) as partial:
            note_export(client, args.volume, point.view, image)
            point.convert(partial, args.format, image.name)
            interrupts.check()
        if old_receipt:
            receipt_path(image).unlink()
    return _report(args, point.view, point.data.total)


def _to_pipe(client: Client, stats: Json, args: argparse.Namespace) -> display.Report:
    if args.json:
        raise Failure("--json cannot be used with a pipe, which may be standard output itself")
    with pipes.writing(args.image) as descriptor, scratch_bdevs(client) as scratch:
        point = WholePoint(client, scratch, stats, args.at, zeroes_purged=args.purged == "zero")
        note_export(client, args.volume, point.view, _label(args))
        point.send(descriptor, args.format)
    display.tell(*_report(args, point.view, point.data.total).lines)
    return display.Report({}, [])


def _label(args: argparse.Namespace) -> str:
    return "standard output" if args.image == "-" else str(args.image)


def _report(args: argparse.Namespace, view: View, written: int) -> display.Report:
    kind = "" if args.format == RAW else f" ({args.format})"
    line = (
        f"Exported seq:{view.seq} of {args.volume} to {_label(args)}{kind}: "
        f"{display.size(written)} of data in {display.size(view.size)}."
    )
    data = {"volume": args.volume, "image": args.image, "format": args.format, "seq": view.seq}
    sizes = {"size_bytes": view.size, "written_bytes": written, "zeroed_bytes": 0}
    return display.Report(data | {"since_seq": None} | sizes, [line])


def _check_not_a_bdev(client: Client, image: Path) -> None:
    """With --force, a slip could otherwise replace the very file that holds the store."""
    for bdev in client.call("bdev_get_bdevs"):
        filename = bdevs.details(bdev, "aio").get("filename")
        with suppress(OSError):
            if filename and image.samefile(filename):
                raise Failure(f"{image} is in use as the bdev {bdev['name']}. Choose another file")
