# SPDX-License-Identifier: BSD-3-Clause
"""Has the target copy extents between two bdevs, in calls short enough to follow and to stop."""

from .client import Client
from .extents import Extents
from .progress import Progress

# The most that tt_sparse_copy takes.
_BATCH_EXTENTS = 160
_BATCH_BYTES = 32 << 20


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
