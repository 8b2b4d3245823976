# SPDX-License-Identifier: BSD-3-Clause
"""Tells whether a file is the same at two points, reading only where their blocks differ."""

from collections.abc import Iterator
from heapq import merge
from itertools import chain

from ..extents import Extent, Extents
from .base import FileSystem
from .entry import Entry, Kind
from .runs import Layout, pieces


class Comparison:
    def __init__(self, old: FileSystem, new: FileSystem, changed: Extents) -> None:
        """`changed` has the extents of the disk that may differ."""
        self.old = old
        self.new = new
        start = new.region.start
        if old.region.start != start or old.name != new.name:
            self._changed = Extents([(0, max(old.region.size, new.region.size))])
            return
        # A block that comes from a journal can change although its home does not.
        journalled = sorted(
            (address, region.substitute_size)
            for region in (old.region, new.region)
            for address in region.substitutes
        )
        in_place = (
            (offset - start, length) for offset, length in changed.within(start, new.region.size)
        )
        self._changed = Extents(merge(in_place, journalled))

    def is_untouched(self, entry: Entry) -> bool:
        """For an entry that is equal at both points: were its record and blocks left alone?"""
        record = self.new.record(entry)
        if record != self.old.record(entry):
            return False
        if self._changed.overlaps(*record) and (
            self.old.region.read(*record) != self.new.region.read(*record)
        ):
            return False
        return not self._touches(self.new.layout(entry))

    def same_content(self, old: Entry, new: Entry) -> bool:
        if old.kind != new.kind:
            return False
        if new.kind == Kind.SYMLINK:
            return self.old.link_target(old) == self.new.link_target(new)
        if new.kind != Kind.FILE:
            return True
        if old.size != new.size:
            return False
        before, after = self.old.layout(old), self.new.layout(new)
        if before == after and not after.compressed:
            suspect = Extents(
                (run.offset + address - run.address, length)
                for run in after.runs
                for address, length in self._changed.within(run.address, run.length)
            )
        elif before == after and not self._touches(after):
            return True
        else:
            suspect = Extents(sorted(chain(before.data, after.data)))
        # A block can be written again with the same bytes, as by an import.
        return all(
            self.old.read(old, before, *piece) == self.new.read(new, after, *piece)
            for extent in suspect
            for piece in _small_piece_first(*extent)
        )

    def _touches(self, layout: Layout) -> bool:
        return any(self._changed.overlaps(run.address, run.length) for run in layout.runs)


def _small_piece_first(offset: int, length: int) -> Iterator[Extent]:
    """Most files that differ do so at once."""
    first = min(length, 4096)
    yield offset, first
    yield from pieces(offset + first, length - first)
