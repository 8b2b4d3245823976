# SPDX-License-Identifier: BSD-3-Clause
"""Replace a volume's contents with a raw image

The volume changes in one step at the end, so an import that fails or is
interrupted changes nothing. Holes and runs of zeroes take no space. They read
as zeroes afterwards, as does the rest of a volume that is larger than the
image. What the volume held stays in its history.

example:
  timekits import tt0 debian.raw
"""

import argparse
import errno
import os
import shlex
from pathlib import Path

from .. import display, files, image_format, options, transfer
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..extents import Extents
from ..receipt import Receipt, receipt_path
from ..scratch import SECTOR_SIZE, scratch_bdevs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to overwrite")
    parser.add_argument("image", type=Path, help="a raw image, or a block device")
    parser.add_argument(
        "-f",
        "--force",
        action="store_true",
        help="go ahead on an exported volume; its guest must be stopped",
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    volume, image = args.volume, args.image
    stats = _stats_if_changeable(client, volume, args.force)
    if stats["holds"] or stats["lock"]["locked"]:
        raise Failure(
            f"the store of {volume} {'has a hold' if stats['holds'] else 'is locked'}, so the "
            "import's temporary volume could not be deleted. Try again once that has ended"
        )
    with files.open_image(image, write=False) as descriptor, scratch_bdevs(client) as scratch:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        extents = Extents(files.data_extents(descriptor, size, stats["page_size"]))
        warnings = _format_warnings(descriptor, size, stats) + _room_warnings(extents, stats)
        for warning in warnings:
            display.warn(f"{image} {warning}")
        _check_image(image, size, stats)

        # Going through a volume of its own makes the import atomic, and leaves the holes zero.
        block_size = SECTOR_SIZE if size % stats["block_size"] else stats["block_size"]
        source = scratch.image(image, size, readonly=True, block_size=block_size)
        staging = scratch.volume_like(stats)
        written = _fill(client, source, staging, extents, volume)
        undo = _stats_if_changeable(client, volume, args.force)["newest"]
        whole = {"src_lba": 0, "dst_lba": 0, "count": stats["size_bytes"] // stats["block_size"]}
        point = client.call("tt_range_clone", name=volume, source=staging, ranges=[whole])

    rollback = ("tt_rollback_all", volume, "--to", f"seq:{undo['seq']}")
    data = {"volume": volume, "image": str(image), "size_bytes": size, "written_bytes": written}
    return display.Report(
        {**data, "point": point, "undo": undo, "warnings": warnings},
        [
            f"Imported {image} into {volume} as seq:{point['seq']}: "
            f"{display.size(written)} of data in {display.size(size)}.",
            f"To undo: {options.command_line(args, 'rpc.py', *rollback)}",
        ],
    )


def _stats_if_changeable(client: Client, volume: str, force: bool) -> Json:
    stats = client.stats(volume)
    if stats["exported"] and not force:
        raise Failure(
            f"{volume} is exported. Stop its guest and give --force, or remove the export first"
        )
    for fenced in stats["attributes"]:
        if fenced["immutable"]:
            raise Failure(
                f"{volume} has {fenced['count']} immutable blocks from lba {fenced['lba']}. "
                "Lift that first, with rpc.py tt_range_set_attr --no-immutable"
            )
    return stats


def _format_warnings(descriptor: int, size: int, stats: Json) -> list[str]:
    if name := image_format.container(descriptor):
        return [f"looks like a {name} file, not a raw image. Convert or unpack it first"]
    table = image_format.partition_table(descriptor, size)
    if table is None or stats["block_size"] in table[1]:
        return []
    kind, [expected] = table
    return [
        f"has a partition table ({kind}) made for blocks of {expected} bytes, and those of "
        f"{stats['name']} have {stats['block_size']}, so a guest will not find its partitions. "
        f"Use a volume made with --block-size {expected}"
    ]


def _room_warnings(extents: Extents, stats: Json) -> list[str]:
    """Not an error: the image may have runs of zeroes, and the store may have more to give up."""
    room = max(0, stats["space"]["total_bytes"] - stats["space"]["protected_bytes"])
    if extents.total <= room:
        return []
    return [
        f"has up to {display.size(extents.total)} of data, and the store is sure of room for only "
        f"{display.size(room)}. If it fills, its guests' writes fail until the import has given up"
    ]


def _check_image(image: Path, size: int, stats: Json) -> None:
    if size == 0:
        raise Failure(f"{image} is empty")
    if size % SECTOR_SIZE:
        raise Failure(
            f"{image} has {size} bytes, and a raw image has a multiple of {SECTOR_SIZE}. "
            f"If it is one, pad it with: truncate -s %{SECTOR_SIZE} {shlex.quote(str(image))}"
        )
    if size > stats["size_bytes"]:
        raise Failure(
            f"{image} has {display.size(size)}, and {stats['name']} only "
            f"{display.size(stats['size_bytes'])}. Grow it first: rpc.py bdev_tt_resize "
            f"{shlex.quote(stats['name'])} --size-mib {-(-size >> 20)}"
        )
    real = image.resolve()
    receipt = Receipt.load(real)
    if receipt and receipt.unfinished and receipt.describes(real):
        raise Failure(
            f"{image} is a mixture of points, as an update of it did not finish. Finish that with "
            f"timekits export --update, or remove {receipt_path(real)} to import it as it is"
        )


def _fill(client: Client, source: str, staging: str, extents: Extents, volume: str) -> int:
    try:
        return transfer.copy(client, "Importing", source, staging, extents)
    except Refusal as refusal:
        if refusal.code != -errno.ENOSPC:
            raise
        raise Failure(
            f"the store has no room for the image beside what it must keep, so {volume} is "
            "unchanged. See timekits status; delete snapshots or lower min_retention_sec"
        ) from None
