# SPDX-License-Identifier: BSD-3-Clause
"""Makes one compressed stream of a volume or a group."""

import argparse
from contextlib import suppress

from .. import display
from ..client import Client, Json
from ..groups import Subject
from . import chunks, descriptors, pace, stream_call
from .chunks import Write

TOKEN_PREFIX = "resume:"


def send(
    client: Client,
    subject: Subject,
    write: Write,
    limit: pace.Limit | None = None,
    **params: object,
) -> Json:
    """Takes tt_send's other parameters, and returns its result with `compressed_bytes`.

    Without a limit, each write is one frame.
    """
    compress = chunks.compressor()
    written = 0

    def move(descriptor: int) -> None:
        nonlocal written
        read = descriptors.reader(descriptor)

        def read_until_gone(size: int) -> bytes:
            with suppress(ConnectionError):
                return read(size)
            return b""

        for frame in map(compress, chunks.plain_chunks(read_until_gone)):
            if limit is None:
                write(frame)
            else:
                limit.write(write, frame)
            written += len(frame)

    what = {"volumes": subject.volumes, "group": subject.group if subject.is_group else None}
    return stream_call.call(client, "tt_send", what | params, move) | {"compressed_bytes": written}


def warn_of_losses(counts: Json) -> None:
    """For the result of tt_send or of tt_receive."""
    if counts["gaps"]:
        display.warn(
            f"the history has {display.count(counts['gaps'], 'gap')}, where the source no longer "
            "kept every point"
        )
    if counts["skipped_snapshots"]:
        display.warn(
            f"skipped {display.count(counts['skipped_snapshots'], 'snapshot')}, for lack of the "
            "point at the destination, or of room for more snapshots there"
        )
    if counts.get("adjusted_times"):
        display.warn(
            f"adjusted the time of {display.count(counts['adjusted_times'], 'change')}, as it "
            "lay before the replica's last, or in the future. Unless both sides were written to "
            "before a fail-back, check their clocks"
        )
    if counts["lost_pages"]:
        display.warn(
            f"lost {display.count(counts['lost_pages'], 'page')} that the source could not read. "
            "Reading there fails on the copy too"
        )


def summary(counts: Json) -> str:
    changes, snapshots = (display.count(counts[f"{n}s"], n) for n in ("change", "snapshot"))
    return f"{changes}, {snapshots} and {display.size(counts['data_bytes'])} of data"


def add_options(parser: argparse.ArgumentParser) -> None:
    pace.add_option(parser)
    parser.add_argument(
        "--with-origin",
        action="store_true",
        help="for a clone: its origin has a replica in the same store, so send only what differs",
    )
    parser.add_argument(
        "--skip-unreadable",
        action="store_true",
        help="send damaged pages as lost, in place of stopping at the first",
    )
