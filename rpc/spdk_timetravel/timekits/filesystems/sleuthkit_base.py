# SPDX-License-Identifier: BSD-3-Clause
"""A file system, as The Sleuth Kit reads it. Subclasses add what it leaves out or gets wrong."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

from .base import Journal
from .entry import Entry, Kind
from .mapped import MappedFileSystem
from .names import made_safe
from .partitions import Partition
from .problems import Unreadable
from .region import Region
from .runs import Layout, Run
from .sleuthkit import SleuthKit

# From the library's tsk_fs.h.
_KINDS = {
    1: Kind.FILE,
    2: Kind.DIRECTORY,
    3: Kind.FIFO,
    4: Kind.DEVICE,
    5: Kind.DEVICE,
    6: Kind.SYMLINK,
    8: Kind.SOCKET,
}
_VIRTUAL_NAME_TYPES = (10, 11)
_NAME_IN_USE = 1
_ATTRIBUTE_RESIDENT = 0x04
_DEFAULT_ATTRIBUTE = 1
_RUN_FILLER_OR_SPARSE = 0x03

# The library reads a directory into memory whole.
_LARGEST_DIRECTORY = 1 << 30


class SleuthKitFileSystem(MappedFileSystem):
    library_type: ClassVar[str]

    def __init__(self, region: Region, partition: Partition) -> None:
        self.partition = partition
        self._open(region)
        self.journal = self._examine_journal()
        with self._library.calling():
            self.root = self._entry("", self._file(self._library.fs.info.root_inum))
        if self.root.kind != Kind.DIRECTORY:
            raise Unreadable("its root directory is damaged")

    def entries(self, directory: Entry) -> list[Entry]:
        """In order of name. Files that had been deleted by then are left out."""
        if directory.size > min(_LARGEST_DIRECTORY, self.region.size):
            raise Unreadable(f"it is damaged (a directory of {directory.size} bytes)")
        self._check_directory(directory)
        found = []
        with self._library.calling():
            for file in self._library.fs.open_dir(inode=directory.inode):
                name = file.info.name
                if int(name.flags) & _NAME_IN_USE and int(name.type) not in _VIRTUAL_NAME_TYPES:
                    found.append(self._listed(name.name.decode(errors="surrogateescape"), file))
        return made_safe(entry for entry in found if entry)

    @abstractmethod
    def _examine_journal(self) -> Journal: ...

    @abstractmethod
    def _check_directory(self, directory: Entry) -> None:
        """The library passes over what it cannot parse, so files would be missing unannounced."""

    def _open(self, region: Region) -> None:
        self.region = region
        self._library = SleuthKit(region, self.library_type)
        self._block_size: int = self._library.fs.info.block_size

    def _file(self, inode: int) -> Any:
        return self._library.fs.open_meta(inode)

    def _listed(self, name: str, file: Any) -> Entry | None:
        """None for what is no file to a user."""
        entry = self._entry(name, file)
        is_own_or_parent = name in (".", "..") and entry.kind in (Kind.DIRECTORY, Kind.UNREADABLE)
        return None if is_own_or_parent else entry

    def _entry(self, name: str, file: Any) -> Entry:
        meta = file.info.meta
        if meta is None or int(meta.type) not in _KINDS or meta.size < 0:
            inode = meta.addr if meta else file.info.name.meta_addr
            return Entry(
                name, inode, Kind.UNREADABLE, error="it is damaged (its record is invalid)"
            )
        kind = _KINDS[int(meta.type)]
        if self.from_windows:
            mode, uid, gid = 0o755 if kind == Kind.DIRECTORY else 0o644, 0, 0
        else:
            mode, uid, gid = int(meta.mode), meta.uid, meta.gid
        entry = Entry(
            name,
            meta.addr,
            kind,
            meta.size,
            mode,
            uid,
            gid,
            meta.nlink,
            _nanoseconds(meta.mtime, meta.mtime_nano),
            _nanoseconds(meta.atime, meta.atime_nano),
        )
        try:
            return self._amend(entry)
        except Unreadable as error:
            return replace(entry, kind=Kind.UNREADABLE, error=str(error))

    def _amend(self, entry: Entry) -> Entry:
        return entry

    def _layout(self, entry: Entry) -> Layout:
        with self._library.calling():
            file = self._file(entry.inode)
            for attribute in file:
                if int(attribute.info.type) == _DEFAULT_ATTRIBUTE:
                    break
            else:
                raise Unreadable("it is damaged (the list of its blocks cannot be read)")
            size = attribute.info.size if entry.kind == Kind.DIRECTORY else entry.size
            if int(attribute.info.flags) & _ATTRIBUTE_RESIDENT:
                return Layout.of_bytes(file.read_random(0, min(size, self._block_size)), size)
            unit = self._block_size
            runs = (
                Run(run.offset * unit, run.len * unit, run.addr * unit)
                for run in attribute
                if not int(run.flags) & _RUN_FILLER_OR_SPARSE
            )
            return Layout.of_runs(runs, size)


def _nanoseconds(seconds: int, fraction: int) -> int:
    """Within what every program can show."""
    return min(max(seconds, -(1 << 31)), 1 << 33) * 10**9 + fraction % 10**9
