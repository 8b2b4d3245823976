# SPDX-License-Identifier: BSD-3-Clause
"""A disk that can be read at any offset, with a cache and read-ahead: each fetch is a call."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

from ..extents import Extents
from .problems import Missing, Unreadable

_CHUNK = 16 << 10
_CACHED_CHUNKS = 16384
_MOST_CHUNKS_AHEAD = 64
# A longer read is of a file's content, which is needed once and would push the metadata out.
_LONGEST_CACHED_READ = 256 << 10


class Source(Protocol):
    size: int
    block_size: int

    def read(self, offset: int, length: int) -> bytes:
        """Takes whole blocks."""


class Disk:
    def __init__(self, source: Source, lacks: Callable[[int, int], bool] | None = None) -> None:
        """`lacks` tells whether the source only made up some of an extent that it has given."""
        self._source = source
        self._lacks = lacks
        self.size = source.size
        self.block_size = source.block_size
        self._chunks: OrderedDict[int, bytes] = OrderedDict()
        self._lender: tuple[OrderedDict[int, bytes], Extents] | None = None

    def share_cache(self, other: "Disk", changed: Extents) -> None:
        """Uses what another point of the volume has fetched, outside the extents that differ."""
        self._lender = other._chunks, changed

    def read(self, offset: int, length: int) -> bytes:
        end = offset + length
        if offset < 0 or end > self.size:
            raise Unreadable("it refers to blocks beyond the end of the volume")
        if length > _LONGEST_CACHED_READ:
            start = offset - offset % self.block_size
            data = self._source.read(start, end + -end % self.block_size - start)
        else:
            start = offset - offset % _CHUNK
            data = b"".join(self._chunk(at // _CHUNK, end - at) for at in range(start, end, _CHUNK))
        # Not the source's own error, since read-ahead fetches pages that nobody may need.
        if self._lacks and self._lacks(offset, length):
            raise Missing
        return data[offset - start : end - start]

    def _chunk(self, number: int, wanted: int) -> bytes:
        if number not in self._chunks:
            self._fetch(number, wanted)
        self._chunks.move_to_end(number)
        while len(self._chunks) > _CACHED_CHUNKS:
            self._chunks.popitem(last=False)
        return self._chunks[number]

    def _fetch(self, number: int, wanted: int) -> None:
        offset = number * _CHUNK
        if self._lender:
            chunks, changed = self._lender
            if number in chunks and not changed.overlaps(offset, _CHUNK):
                self._chunks[number] = chunks[number]
                return
        # As far ahead as the cache reaches back without a gap, which serves several streams.
        count = -(-wanted // _CHUNK)
        behind = 0
        while behind < _MOST_CHUNKS_AHEAD and number - behind - 1 in self._chunks:
            behind += 1
        while count < behind and number + count not in self._chunks:
            count += 1
        data = self._source.read(offset, min(count * _CHUNK, self.size - offset))
        for start in range(0, len(data), _CHUNK):
            self._chunks[number + start // _CHUNK] = data[start : start + _CHUNK]
