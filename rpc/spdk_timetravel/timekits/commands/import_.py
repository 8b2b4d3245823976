# SPDX-License-Identifier: BSD-3-Clause
"""Replace a volume's contents with a disk image

The image is raw, qcow2, VMDK, VHD, VHDX or VDI, in a file or from a pipe.
The volume changes in one step at the end, so an import that fails or is
interrupted changes nothing. Holes and runs of zeroes take no space. They read
as zeroes afterwards, as does the rest of a volume that is larger than the
image. What the volume held stays in its history.

examples:
  timekits import tt0 debian.qcow2
  xz -dc debian.raw.xz | timekits import tt0 -
"""

import argparse

from ...programs import RPC
from .. import display, options, statement
from ..client import Client, Json
from ..errors import Failure
from ..image_containers import RAW
from ..image_sources import NoRoom, Source, Staging, add_image_options, open_source
from ..replication import state
from ..scratch import scratch_bdevs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to overwrite")
    parser.add_argument("image", help="a file, a block device, or - for standard input")
    add_image_options(parser)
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
    with (
        scratch_bdevs(client) as scratch,
        open_source(image, args.format, stats, follows=args.follow_backing) as source,
    ):
        warnings = _warn(source, _room_warnings(source, stats))
        statement.note(client, volume, "import", f"from {source.label}")
        # Going through a volume of its own makes the import atomic, and leaves the holes zero.
        staging = scratch.volume(volume, stats["size_bytes"] >> 20, stats["block_size"])
        written = _fill(source, Staging(client, scratch, staging), volume)
        warnings += _warn(source, source.table_warnings(volume, stats["block_size"]))
        undo = _stats_if_changeable(client, volume, args.force)["newest"]
        whole = {"src_lba": 0, "dst_lba": 0, "count": stats["size_bytes"] // stats["block_size"]}
        point = client.call("tt_range_clone", name=volume, source=staging, ranges=[whole])

    rollback = ("tt_rollback_all", volume, "--to", f"seq:{undo['seq']}")
    data = {"volume": volume, "image": image, "format": source.format}
    sizes = {"size_bytes": source.size, "written_bytes": written}
    kind = "" if source.format == RAW else f" ({source.format})"
    return display.Report(
        {**data, **sizes, "point": point, "undo": undo, "warnings": warnings},
        [
            f"Imported {source.label}{kind} into {volume} as seq:{point['seq']}: "
            f"{display.size(written)} of data in {display.size(source.size)}.",
            f"To undo: {options.command_line(args, 'rpc.py', *rollback)}",
        ],
    )


def _stats_if_changeable(client: Client, volume: str, force: bool) -> Json:
    stats = client.stats(volume)
    state.refuse_replica(stats)
    if stats["exported"] and not force:
        raise Failure(
            f"{volume} is exported. Stop its guest and give --force, or remove the export first"
        )
    for fenced in stats["attributes"]:
        if fenced["immutable"]:
            raise Failure(
                f"{volume} has {fenced['count']} immutable blocks from lba {fenced['lba']}. "
                f"Lift that first, with {RPC} tt_range_set_attr --no-immutable"
            )
    return stats


def _warn(source: Source, warnings: list[str]) -> list[str]:
    for warning in warnings:
        display.warn(f"{source.label} {warning}")
    return warnings


def _room_warnings(source: Source, stats: Json) -> list[str]:
    """Not an error: the image may have runs of zeroes, and the store may have more to give up."""
    room = max(0, stats["space"]["total_bytes"] - stats["space"]["protected_bytes"])
    if source.data_bytes <= room:
        return []
    return [
        f"has up to {display.size(source.data_bytes)} of data, and the store is sure of room "
        f"for only {display.size(room)}. If it fills, its guests' writes fail until the import "
        "has given up"
    ]


def _fill(source: Source, staging: Staging, volume: str) -> int:
    try:
        return source.copy(staging)
    except NoRoom:
        raise Failure(
            f"the store has no room for the image beside what it must keep, so {volume} is "
            "unchanged. See timekits status; delete snapshots or lower min_retention_sec"
        ) from None
