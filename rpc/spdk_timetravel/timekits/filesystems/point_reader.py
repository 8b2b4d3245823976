# SPDX-License-Identifier: BSD-3-Clause
"""Fetches the bytes of one point from the target."""

import base64
from collections.abc import Iterator

from ..client import Client, Json
from ..extents import Extents

# Short replies keep the target's reactor, which also serves guests, from being held up.
_MOST_BYTES_PER_CALL = 128 << 10


class PointReader:
    """The caller keeps the point from expiring."""

    def __init__(self, client: Client, volume: str, block_size: int, size: int, seq: int) -> None:
        self._client = client
        self._volume = volume
        self.block_size = block_size
        self.size = size
        self.seq = seq

    def read(self, offset: int, length: int) -> bytes:
        """Takes whole blocks."""
        replies = self._client.calls("tt_read", self._reads(offset, length))
        return b"".join(base64.b64decode(reply["data"]) for reply in replies)

    def _reads(self, offset: int, length: int) -> Iterator[Json]:
        return (
            {
                "name": self._volume,
                "at": f"seq:{self.seq}",
                "lba": start // self.block_size,
                "count": min(_MOST_BYTES_PER_CALL, offset + length - start) // self.block_size,
            }
            for start in range(offset, offset + length, _MOST_BYTES_PER_CALL)
        )

    def was_written(self, offset: int, length: int) -> bool:
        """Had any of it ever been, by this point?"""
        count = min(length, self.size - offset) // self.block_size
        entries = self._client.entries(
            "tt_addr_query",
            name=self._volume,
            at=f"seq:{self.seq}",
            lba=offset // self.block_size,
            count=max(1, count),
            limit=1,
        )
        return any(entries)

    def changed_since(self, seq: int) -> Extents:
        period = {"since": f"seq:{seq}", "until": f"seq:{self.seq}"}
        return Extents(
            (entry["lba"] * self.block_size, entry["count"] * self.block_size)
            for entry in self._client.entries("tt_diff", name=self._volume, **period)
        )
