# SPDX-License-Identifier: BSD-3-Clause
"""Fetches the bytes of one point from the target."""

import base64

from ..client import Client
from ..extents import Extents
from ..scratch import View

# The target's reactor, which also serves guests, encodes each reply in one go.
_MOST_BYTES_PER_CALL = 128 << 10


class PointReader:
    """The view fixes the point, and keeps it from expiring."""

    def __init__(self, client: Client, volume: str, block_size: int, view: View) -> None:
        self._client = client
        self._volume = volume
        self.block_size = block_size
        self.size = view.size
        self.seq = view.seq

    def read(self, offset: int, length: int) -> bytes:
        """Takes whole blocks."""
        calls = (
            {
                "name": self._volume,
                "at": f"seq:{self.seq}",
                "lba": start // self.block_size,
                "count": min(_MOST_BYTES_PER_CALL, offset + length - start) // self.block_size,
            }
            for start in range(offset, offset + length, _MOST_BYTES_PER_CALL)
        )
        replies = self._client.calls("tt_read", calls)
        return b"".join(base64.b64decode(reply["data"]) for reply in replies)

    def changed_since(self, seq: int) -> Extents:
        period = {"since": f"seq:{seq}", "until": f"seq:{self.seq}"}
        return Extents(
            (entry["lba"] * self.block_size, entry["count"] * self.block_size)
            for entry in self._client.entries("tt_diff", name=self._volume, **period)
        )
