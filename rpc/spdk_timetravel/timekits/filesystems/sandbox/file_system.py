# SPDX-License-Identifier: BSD-3-Clause
"""A file system that the VM's kernel has mounted. Only this process follows its links."""

import hashlib
import os
import re
import shlex
import stat
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...extents import Extents
from ..base import FileSystem
from ..entry import Entry, Kind
from ..mapped import windows_mode
from ..names import made_safe
from ..partitions import Partition
from ..paths import ScopedEntry, child_path
from ..problems import Unreadable
from ..region import Region
from ..runs import Layout
from .appliance import ROOT, Appliance
from .devices import SECTOR, Device
from .libguestfs import Guestfs, Stat, decoded, encoded

# By our names for them.
DRIVERS = {
    "XFS": "xfs",
    "Btrfs": "btrfs",
    "F2FS": "f2fs",
    "ext4": "ext4",
    "NTFS": "ntfs-3g",
    "FAT": "vfat",
    "exFAT": "exfat",
}
_KINDS = {
    stat.S_IFREG: Kind.FILE,
    stat.S_IFDIR: Kind.DIRECTORY,
    stat.S_IFLNK: Kind.SYMLINK,
    stat.S_IFBLK: Kind.DEVICE,
    stat.S_IFCHR: Kind.DEVICE,
    stat.S_IFIFO: Kind.FIFO,
    stat.S_IFSOCK: Kind.SOCKET,
}
# Looking for holes costs as much as reading this.
_SMALLEST_WITH_HOLES = 1 << 20
_LARGEST_COMPRESSED_EXTENT = 128 << 10
_EXTENT = re.compile(r" *\d+: +\d+\.\. *\d+: +(\d+)\.\. *\d+: +(\d+):(.*)")


@dataclass(frozen=True, slots=True)
class KernelEntry(ScopedEntry):
    """Its scope is the path of its Btrfs subvolume, as each numbers its own inodes."""

    path: str = field(default="", compare=False)
    allocated_bytes: int = field(default=0, compare=False)


class KernelFileSystem(FileSystem):
    """It remembers all but contents, so as not to need its point shown to the VM again."""

    root: KernelEntry

    def __init__(
        self, region: Region, partition: Partition, name: str, appliance: Appliance, device: Device
    ) -> None:
        super().__init__(region, partition)
        self.name = name
        self.from_windows = name in ("NTFS", "FAT", "exFAT")
        self._appliance = appliance
        self._device = device
        self._listings: dict[str, list[Entry] | Unreadable] = {}
        self._targets: dict[str, str] = {}
        self._xattrs: dict[str, dict[str, bytes]] = {}
        self._births: dict[str, str] = {}
        path, self.journal = appliance.mount(region.disk, device, DRIVERS[name])
        [found] = self._guestfs.stats(encoded(path), [b"."])
        self.root = self._entry("", "/", found, None)
        if self.root.kind != Kind.DIRECTORY:
            raise Unreadable("its root directory is damaged")

    def entries(self, directory: Entry) -> list[Entry]:
        assert isinstance(directory, KernelEntry)
        if directory.path not in self._listings:
            try:
                self._listings[directory.path] = self._list(directory)
            except Unreadable as error:
                self._listings[directory.path] = error
        if isinstance(listing := self._listings[directory.path], Unreadable):
            raise listing
        return listing

    def layout(self, entry: Entry) -> Layout:
        if entry.kind == Kind.UNREADABLE:
            raise Unreadable(entry.error)
        if entry.kind != Kind.FILE or entry.size == 0:
            return Layout()
        assert isinstance(entry, KernelEntry)
        if self.from_windows and entry.size > self.region.size:
            raise Unreadable("it is larger than its file system, and its holes cannot be found")
        is_full = entry.size <= min(entry.allocated_bytes, self.region.size)
        if is_full or entry.size < _SMALLEST_WITH_HOLES or self.from_windows:
            return Layout(data=((0, entry.size),))
        path = self._inside(entry)
        text = self._appliance.run_on_files(self.region.disk, "xfs_io -r -c 'seek -ar 0'", [path])
        bounds = re.findall(r"^DATA\t(\d+)\nHOLE\t(\d+)$", text, re.MULTILINE)
        if not re.search(r"^HOLE\t\d+\n(DATA\tEOF\n)?\Z", text, re.MULTILINE):
            raise Unreadable("it is damaged (the list of its blocks cannot be read)")
        data = ((int(start), min(int(end), entry.size) - int(start)) for start, end in bounds)
        return Layout(data=tuple(extent for extent in data if extent[1] > 0))

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        before = bisect_left(layout.data, (offset + length, 0))
        if not (before and offset < sum(layout.data[before - 1])):
            return bytes(length)
        path = encoded(self._inside(entry))
        if len(data := self._guestfs.read(path, offset, length)) != length:
            raise Unreadable("it is damaged (it is shorter than its size)")
        return data

    def link_target(self, entry: Entry) -> str:
        if path_of(entry) not in self._targets:
            path = encoded(self._inside(entry))
            target = self._guestfs.link_target(path)
            if self.from_windows:
                # ntfs-3g puts its mount point in place of a junction's drive.
                target = target.removeprefix(ROOT + self._mount_point)
            if not target:
                raise Unreadable("it is damaged (the link has no usable target)")
            self._targets[path_of(entry)] = target
        return self._targets[path_of(entry)]

    def xattrs(self, entry: Entry) -> dict[str, bytes]:
        if self.name in ("FAT", "exFAT"):
            return {}
        if path_of(entry) not in self._xattrs:
            path = encoded(self._inside(entry))
            self._xattrs[path_of(entry)] = self._guestfs.xattrs(path)
        return self._xattrs[path_of(entry)]

    def identity(self, entry: Entry) -> Hashable | None:
        """Known only after note_births()."""
        assert isinstance(entry, KernelEntry)
        birth = self._births.get(entry.path)
        return birth and (entry.scope, entry.inode, birth)

    def note_births(self, entries: Sequence[Entry]) -> None:
        """An inode's number alone does not tell a rename, since the next new file takes it."""
        self._births |= self._each_file(r"stat --printf '%.9W  %n\0'", entries)

    def digests(self, entries: Sequence[Entry]) -> dict[str, str]:
        """By path. It lacks those that cannot be read."""
        return self._each_file("b2sum -z", entries)

    def touched_by(self, extents: Extents, entries: Sequence[Entry]) -> set[str]:
        """The paths of the files that may have data in those extents of the disk."""
        paths = {path_of(entry) for entry in entries}
        addresses = None if self.from_windows or not paths else self._addresses_of(extents)
        if addresses is None:
            return paths
        # In filefrag's output, a name with a line break could pose as another's.
        names = {self._mount_point + path: path for path in paths if "\n" not in path}
        text = self._appliance.run_on_files(self.region.disk, f"filefrag -e -b{SECTOR}", names)
        is_touched = False
        for line in text.split("\n"):
            if line.startswith("File size of "):
                is_touched = False
            elif extent := _EXTENT.match(line):
                start, length = int(extent[1]) * SECTOR, int(extent[2]) * SECTOR
                length = max(length, _LARGEST_COMPRESSED_EXTENT * ("encoded" in extent[3]))
                is_touched |= addresses.overlaps(start, length)
            elif (end := re.fullmatch(rf"{ROOT}(.*): \d+ extents? found", line)) and not is_touched:
                paths.discard(names.get(end[1], ""))
        return paths

    @cached_property
    def subvolumes(self) -> dict[str, str]:
        """Btrfs's paths, by id, and the one that is mounted if none is named, as "default"."""
        top = shlex.quote(ROOT + self._mount_point)
        script = f"btrfs subvolume list {top}; btrfs subvolume get-default {top}"
        text = self._appliance.run(self.region.disk, script)
        found = re.findall(r"^ID (\d+) (?:.*? path (.*)|.*)$", text, re.MULTILINE)
        paths = {number: f"/{path}" for number, path in found}
        return {"5": "/", **paths, "default": paths[found[-1][0]] if found else "/"}

    @property
    def _guestfs(self) -> Guestfs:
        return self._appliance.at(self.region.disk)

    @property
    def _mount_point(self) -> str:
        return self._appliance.mount(self.region.disk, self._device, DRIVERS[self.name]).path

    def _inside(self, entry: Entry) -> str:
        return self._mount_point + path_of(entry)

    def _list(self, directory: KernelEntry) -> list[Entry]:
        path = encoded(self._inside(directory))
        names = self._guestfs.names(path)
        stats = self._guestfs.stats(path, names) if names else []
        if len(stats) != len(names):
            raise Unreadable("it is damaged (its listing is cut short)")
        return made_safe(
            self._entry(name, child_path(directory.path, name), found, directory)
            for name, found in zip(map(decoded, names), stats, strict=True)
        )

    def _entry(self, name: str, path: str, found: Stat, parent: KernelEntry | None) -> KernelEntry:
        kind = _KINDS.get(found.mode & 0o170000)
        if found.ino == -1 or found.size < 0 or kind is None or "/" in name:
            error = "it is damaged (its record cannot be read)"
            return KernelEntry(name, 0, Kind.UNREADABLE, error=error, path=path)
        numbers = found.rdev & 0xFFFFFFFF
        letter = "b" if found.mode & 0o170000 == stat.S_IFBLK else "c"
        return KernelEntry(
            name,
            found.ino,
            kind,
            size=found.size,
            mode=windows_mode(kind) if self.from_windows else found.mode & 0o7777,
            uid=found.uid,
            gid=found.gid,
            links=found.nlink,
            mtime_ns=found.mtime * 10**9 + found.mtime_ns,
            atime_ns=found.atime * 10**9 + found.atime_ns,
            ctime_ns=found.ctime * 10**9 + found.ctime_ns,
            device=(letter, os.major(numbers), os.minor(numbers)) if kind == Kind.DEVICE else None,
            scope=parent.scope if parent and not self._starts_subvolume(found) else path,
            path=path,
            allocated_bytes=found.blocks * SECTOR,
        )

    def _starts_subvolume(self, found: Stat) -> bool:
        """The second number is that of the empty directory which stands for one in a snapshot."""
        return self.name == "Btrfs" and found.ino in (256, 2)

    def _each_file(self, command: str, entries: Sequence[Entry]) -> dict[str, str]:
        """For a command that prints a value, two spaces, the path and a zero byte."""
        if not entries:
            return {}
        prefix = ROOT + self._mount_point
        text = self._appliance.run_on_files(self.region.disk, command, map(self._inside, entries))
        records = (record.partition("  ") for record in text.split("\0"))
        return {path.removeprefix(prefix): value for value, _, path in records}

    def _addresses_of(self, extents: Extents) -> Extents | None:
        """In the terms in which the kernel says where a file is."""
        disk = self.region.disk
        found = self._appliance.addresses_of(disk, self._device, extents)
        if found is None or self.name != "Btrfs":
            return found
        source = self._appliance.path(disk, self._device)
        text = self._appliance.run(disk, f"btrfs inspect-internal dump-tree -t chunk {source}")
        if re.search("type .*RAID[056]|type .*RAID10", text):
            return None
        return Extents(sorted(_in_chunks(found, text)))


def path_of(entry: Entry) -> str:
    assert isinstance(entry, KernelEntry)
    return entry.path


def digest_of(fs: FileSystem, entry: Entry) -> str:
    """Of a file's content, whoever reads it."""
    digest = hashlib.blake2b()
    for piece in fs.content(entry):
        digest.update(piece)
    return digest.hexdigest()


def _in_chunks(extents: Extents, chunk_tree: str) -> Iterator[tuple[int, int]]:
    """Btrfs has addresses of its own, and maps them to its device in chunks."""
    for item in chunk_tree.split("\titem "):
        if chunk := re.search(r"CHUNK_ITEM (\d+)\).*\s+length (\d+)", item):
            for offset in map(int, re.findall(r"stripe \d+ devid \d+ offset (\d+)", item)):
                for at, length in extents.within(offset, int(chunk[2])):
                    yield int(chunk[1]) + at - offset, length
