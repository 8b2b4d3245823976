# SPDX-License-Identifier: BSD-3-Clause
"""What the commands need of a file system, whoever reads it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from ..extents import Extent
from .entry import Entry
from .partitions import Partition
from .problems import Unreadable
from .region import Region
from .runs import Layout, pieces

_LONGEST_LINK = 4095


@dataclass(frozen=True)
class Journal:
    """`state` is none, clean, empty (mounted, with nothing to replay), replayed or dirty."""

    state: str
    # What a user should know, to follow "the file system".
    warning: str = ""
    transactions: int = 0
    # Whether a real kernel would replay what was left out here.
    needs_kernel: bool = False


class FileSystem(ABC):
    """Any method may raise Unreadable, which concerns that entry alone."""

    name: str
    # Paths may be typed as in Windows, and files have no modes of their own.
    from_windows: bool
    journal: Journal
    root: Entry
    # As blkid gives them, and so as fstab has them. Empty if there is none.
    uuid: str = ""
    label: str = ""

    def __init__(self, region: Region, partition: Partition) -> None:
        self.region = region
        self.partition = partition

    @abstractmethod
    def entries(self, directory: Entry) -> list[Entry]:
        """In order of name. Files that had been deleted by then are left out."""

    @abstractmethod
    def layout(self, entry: Entry) -> Layout: ...

    @abstractmethod
    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes: ...

    @abstractmethod
    def identity(self, entry: Entry) -> Hashable | None:
        """What a rename leaves the same, and a new file in the same record does not."""

    def xattrs(self, entry: Entry) -> dict[str, bytes]:
        """Its extended attributes and ACLs, as Linux's getxattr gives them."""
        return {}

    def content(self, entry: Entry) -> Iterator[bytes]:
        """All of a file, with its holes as zeroes."""
        layout = self.layout(entry)
        for offset, length in pieces(0, entry.size):
            yield self.read(entry, layout, offset, length)

    def link_target(self, entry: Entry) -> str:
        target = b"".join(self.content(entry)) if entry.size <= _LONGEST_LINK else b""
        if not target or b"\0" in target:
            raise Unreadable("it is damaged (the link has no usable target)")
        return target.decode(errors="surrogateescape")

    def content_token(self, entry: Entry) -> Hashable | None:
        """Files with equal tokens have the same bytes, and need not be read to compare them."""
        return None

    def record_origins(self, entry: Entry) -> Iterable[Extent]:
        """The extents of the disk that must be written for the entry itself to change."""
        return self.partition.extents

    def content_origins(self, entry: Entry) -> Iterable[Extent]:
        """The others that decide what it holds."""
        return ()
