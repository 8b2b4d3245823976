# SPDX-License-Identifier: BSD-3-Clause
"""Tells whether a file is the same at two points, reading only where their blocks differ."""

from collections.abc import Iterator
from heapq import merge
from itertools import chain, starmap

from ..extents import Extent, Extents
from .base import FileSystem
from .entry import Entry, Kind
from .mapped import MappedFileSystem
from .runs import Layout, pieces


class Comparison:
    def __init__(self, old: FileSystem, new: FileSystem, changed: Extents) -> None:
        """`changed` has the extents of the disk that may differ."""
        self.old = old
        self.new = new
        self._maps: tuple[MappedFileSystem, MappedFileSystem] | None = None
        if not (isinstance(old, MappedFileSystem) and isinstance(new, MappedFileSystem)):
            return
        if old.name != new.name or not old.region.lines_up_with(new.region):
            return
        self._maps = old, new
        # A block that comes from a journal can change although its home does not.
        journalled = sorted(
            (address, region.substitute_size)
            for region in (old.region, new.region)
            for address in region.substitutes
        )
        self._changed = Extents(merge(new.region.addresses_of(changed), journalled))

    def is_untouched(self, entry: Entry) -> bool:
        """For an entry that is equal at both points: were its record and blocks left alone?"""
        if self._maps is None:
            return False
        old, new = self._maps
        record = new.record(entry)
        if record != old.record(entry):
            return False
        if self._changed.overlaps(*record) and old.region.read(*record) != new.region.read(*record):
            return False
        layout = new.layout(entry)
        return not (self._touches(layout) or any(starmap(self._changed.overlaps, layout.index)))

    def same_content(self, old: Entry, new: Entry) -> bool:
        if old.kind != new.kind:
            return False
        if new.kind == Kind.SYMLINK:
            return self.old.link_target(old) == self.new.link_target(new)
        if new.kind != Kind.FILE:
            return True
        if old.size != new.size:
            return False
        token = self.old.content_token(old)
        if token is not None and token == self.new.content_token(new):
            return True
        before, after = self.old.layout(old), self.new.layout(new)
        in_place = self._maps is not None and before == after
        if in_place and not after.compressed:
            suspect = Extents(
                (run.offset + address - run.address, length)
                for run in after.runs
                for address, length in self._changed.within(run.address, run.length)
            )
        elif in_place and not self._touches(after):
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
