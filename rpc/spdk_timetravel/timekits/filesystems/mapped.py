# SPDX-License-Identifier: BSD-3-Clause
"""A file system that is read in this process, and so can tell where each file's bytes lie."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

from ..extents import Extent
from .base import FileSystem
from .entry import Entry, Kind
from .problems import Unreadable
from .runs import Layout


class MappedFileSystem(FileSystem):
    def layout(self, entry: Entry) -> Layout:
        if entry.kind == Kind.UNREADABLE:
            raise Unreadable(entry.error)
        if entry.size == 0 and entry.kind != Kind.DIRECTORY:
            return Layout()
        layout = self._layout(entry)
        if any(not 0 <= run.address <= self.region.size - run.length for run in layout.runs):
            raise Unreadable("it is damaged (it has blocks beyond the end of the file system)")
        if sum(run.length for run in layout.runs) > self.region.size:
            raise Unreadable("it is damaged (it has more blocks than the file system)")
        return layout

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        return layout.read(self.region, offset, length)

    def record_origins(self, entry: Entry) -> Iterable[Extent]:
        return self.region.origins(*self.record(entry))

    def content_origins(self, entry: Entry) -> Iterator[Extent]:
        for run in self.layout(entry).runs:
            yield from self.region.origins(run.address, run.length)

    @abstractmethod
    def record(self, entry: Entry) -> Extent:
        """Where the file's inode, or the like, is."""

    @abstractmethod
    def _layout(self, entry: Entry) -> Layout: ...
