# SPDX-License-Identifier: BSD-3-Clause
"""Finds what to copy, and has the target copy it in calls short enough to follow and to stop."""

import heapq

from .client import Client, Json
from .errors import Failure
from .extents import Extents
from .progress import Progress

# The most that tt_sparse_copy takes.
_BATCH_EXTENTS = 160
_BATCH_BYTES = 32 << 20


def differences(
    client: Client, stats: Json, seq: int, others: list[int | None], *, zeroes_purged: bool
) -> tuple[Extents, Extents]:
    """Where a point differs from any of the others, and the parts of that which have data.

    None stands for a volume of zeroes.
    """
    changed, data = Extents(), Extents()
    volume, block_size, until = stats["name"], stats["block_size"], f"seq:{seq}"
    diffs = [
        client.entries("tt_diff", name=volume, since=since, until=until)
        for since in (None if other is None else f"seq:{other}" for other in others)
    ]
    for entry in heapq.merge(*diffs, key=lambda entry: entry["lba"]):
        extent = entry["lba"] * block_size, entry["count"] * block_size
        changed.add(*extent)
        if entry.get("purged") and not zeroes_purged:
            raise Failure(
                f"lba {entry['lba']} of {volume} was purged at {until}. "
                "Choose another point, or give --purged zero"
            )
        if not entry["zero"] and not entry.get("purged"):
            data.add(*extent)
    return changed, data


def copy(client: Client, label: str, source: str, target: str, extents: Extents) -> int:
    """The extents must be zero on the target. Returns how many bytes were written."""
    written = 0
    with Progress(label, extents.total) as progress:
        for batch in extents.batches(_BATCH_EXTENTS, _BATCH_BYTES):
            ranges = [{"offset": offset, "length": length} for offset, length in batch]
            reply = client.call("tt_sparse_copy", source=source, target=target, ranges=ranges)
            written += reply["written_bytes"]
            progress.advance(sum(length for _, length in batch))
    return written
