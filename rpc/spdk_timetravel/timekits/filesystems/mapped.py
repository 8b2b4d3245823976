# SPDX-License-Identifier: BSD-3-Clause
"""A file system that is read in this process, and so can tell where each file's bytes lie."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from ..extents import Extent
from .base import FileSystem
from .entry import Entry, Kind
from .problems import Damaged, Unreadable
from .runs import Layout, any_overlap

# A directory is listed in memory, whole.
_LARGEST_DIRECTORY = 1 << 30


class MappedFileSystem(FileSystem):
    def layout(self, entry: Entry) -> Layout:
        if entry.kind == Kind.UNREADABLE:
            raise Unreadable(entry.error)
        if entry.size == 0 and entry.kind != Kind.DIRECTORY:
            return Layout()
        layout = self._layout(entry)
        room = size = self.region.size
        for _, length, address in layout.runs:
            room -= length
            if not 0 <= address <= size - length:
                raise Damaged("it has blocks beyond the end of the file system")
        if room < 0:
            raise Damaged("it has more blocks than the file system")
        if entry.kind == Kind.DIRECTORY:
            if max(entry.size, size - room) > min(size, _LARGEST_DIRECTORY):
                raise Damaged(f"a directory of {max(entry.size, size - room)} bytes")
            # One block could otherwise give millions of names.
            if any_overlap((run.address, run.length) for run in layout.runs):
                raise Damaged("a directory that has a block twice")
        return layout

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        return layout.read(self.region, offset, length)

    def record_origins(self, entry: Entry) -> Iterator[Extent]:
        yield from self.region.origins(*self.record(entry))
        for extent in self.layout(entry).index:
            yield from self.region.origins(*extent)

    def content_origins(self, entry: Entry) -> Iterator[Extent]:
        for run in self.layout(entry).runs:
            yield from self.region.origins(run.address, run.length)

    @abstractmethod
    def record(self, entry: Entry) -> Extent:
        """Where the file's inode, or the like, is."""

    @abstractmethod
    def _layout(self, entry: Entry) -> Layout: ...


def windows_mode(kind: Kind) -> int:
    """For a file system that has no modes."""
    return {Kind.DIRECTORY: 0o755, Kind.SYMLINK: 0o777}.get(kind, 0o644)


def entry_or_error(read: Callable[[str, int], Entry], name: str, number: int) -> Entry:
    """One bad record does not spoil its directory."""
    try:
        return read(name, number)
    except Unreadable as error:
        return Entry(name, number, Kind.UNREADABLE, error=str(error))


def checked_root(root: Entry) -> Entry:
    if root.kind != Kind.DIRECTORY:
        raise Unreadable(f"its root directory cannot be read: {root.error or 'it is damaged'}")
    return root
