# SPDX-License-Identifier: BSD-3-Clause
"""Fetches what is left of a point that has left the window, and knows what is not."""

import base64
from collections.abc import Iterator
from functools import cached_property
from typing import Self

from ..client import Client, Json
from ..extents import Extent, Extents
from .point_reader import PointReader


class PartialReader(PointReader):
    """Only a hold keeps more from expiring meanwhile, so each read says what it lacks."""

    def __init__(self, client: Client, stats: Json, seq: int) -> None:
        super().__init__(client, stats["name"], stats["block_size"], stats["size_bytes"], seq)
        self._page_size: int = stats["page_size"]
        self._lacking_pages: set[int] = set()

    @classmethod
    def at(cls, client: Client, volume: str, at: str) -> Self:
        return cls(client, client.stats(volume), resolve(client, volume, at)[0])

    def read(self, offset: int, length: int) -> bytes:
        """Missing pages have made-up bytes: ask lacks() before using any."""
        calls = (params | {"partial": True} for params in self._reads(offset, length))
        replies = list(self._client.calls("tt_read", calls))
        for reply in replies:
            for extent in self._extents(reply):
                self._lacking_pages.update(self._pages(*extent))
        return b"".join(base64.b64decode(reply["data"]) for reply in replies)

    def lacks(self, offset: int, length: int) -> bool:
        """For an extent that has been read."""
        return length > 0 and not self._lacking_pages.isdisjoint(self._pages(offset, length))

    def was_written(self, offset: int, length: int) -> bool:
        """That can no longer be ruled out."""
        return True

    @cached_property
    def missing(self) -> Extents:
        """Of the whole volume, found without reading it."""
        return Extents(self._find_missing(0, self.size))

    def _find_missing(self, start: int, end: int) -> Iterator[Extent]:
        reply = self._client.call(
            "tt_rollback",
            name=self._volume,
            to=f"seq:{self.seq}",
            lba=start // self.block_size,
            count=(end - start) // self.block_size,
            purged="zero",
            partial=True,
            dry_run=True,
        )
        listed = self._extents(reply)
        if sum(length for _, length in listed) == reply["missing_pages"] * self._page_size:
            yield from listed
        else:
            # A reply lists only so many.
            middle = (start + end) // 2 // self._page_size * self._page_size
            yield from self._find_missing(start, middle)
            yield from self._find_missing(middle, end)

    def _extents(self, reply: Json) -> list[Extent]:
        unit = self.block_size
        return [(run["lba"] * unit, run["count"] * unit) for run in reply["missing"]]

    def _pages(self, offset: int, length: int) -> range:
        return range(offset // self._page_size, (offset + length - 1) // self._page_size + 1)


def resolve(client: Client, volume: str, at: str) -> tuple[int, bool]:
    """A point's seq, and whether it has left the window."""
    # A dry run of one whole page reads no data, so damage and purges do not stop it.
    stats = client.stats(volume)
    reply = client.call(
        "tt_rollback",
        name=volume,
        to=at,
        lba=0,
        count=stats["page_size"] // stats["block_size"],
        purged="zero",
        partial=True,
        dry_run=True,
    )
    return reply["seq"], reply["partial"]
