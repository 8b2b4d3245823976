# SPDX-License-Identifier: BSD-3-Clause
"""Joins a guest's file systems into one tree, as its fstab does.

A file system is opened only when a path leads into it, since that may start libguestfs.
"""

import posixpath
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

from .. import display
from ..extents import Extent
from .base import FileSystem
from .candidates import Candidate
from .entry import Entry, Kind
from .fstab import Fstab, Line, names, normal
from .paths import NotFound, ScopedEntry, child_path, file_id, is_within, rebased, resolve
from .problems import Unreadable
from .runs import Layout
from .sandbox.file_system import KernelFileSystem
from .survey import Survey

_ENTRY_FIELDS = tuple(each.name for each in fields(Entry))


class NotOnVolume(Unreadable):
    """The guest mounts it from another disk or the network, or from where there is nothing yet."""


@dataclass(frozen=True, slots=True)
class _Member:
    fs: FileSystem
    point: str


@dataclass(frozen=True, slots=True)
class _MountedEntry(ScopedEntry):
    """Entries of the root's file system stay as they are, unless they lead to a mount point."""

    member: _Member | None = field(default=None, compare=False)
    inner: Entry | None = field(default=None, compare=False)
    # Its path, if it is a mount point or leads to one.
    route: str = ""


class GuestTree(FileSystem):
    def __init__(self, survey: Survey, root: Candidate, top: str, fstab: Fstab) -> None:
        """`top` is where the root directory is in its file system: a subvolume, for Btrfs."""
        fs = survey.open(root)
        super().__init__(fs.region, fs.partition)
        self.name, self.from_windows, self.journal = fs.name, fs.from_windows, fs.journal
        # Told of each further file system as it is opened.
        self.on_mount: Callable[[FileSystem], None] = lambda _: None
        # Opens what fstab names, if it is on one of the guest's other disks.
        self.on_other_disk: Callable[[str], FileSystem | None] = lambda _: None
        self._survey = survey
        self._root_place = root, top
        self._fstab = fstab
        self._lines = {
            point: line
            for point, line in fstab.lines.items()
            # Debian lists the CD drive.
            if point != "/" and ("noauto" not in line.options or self._find(line.source, False))
        }
        self._routes: dict[str, set[str]] = {}
        for point in self._lines:
            path = point
            while path != "/":
                path, name = posixpath.split(path)
                self._routes.setdefault(path, set()).add(name)
        self._first = _Member(fs, "/")
        self._mounted: dict[str, tuple[_Member, Entry]] = {}
        self.root = _wrapped(self._first, resolve(fs, top)[1], "", "/")

    @property
    def points(self) -> list[str]:
        return ["/", *self._lines]

    def is_bind(self, point: str) -> bool:
        return point in self._lines and self._lines[point].is_bind

    def holder(self, path: str) -> str:
        """The mount point that a path lies under."""
        return max((point for point in self.points if is_within(path, point)), key=len)

    def candidate(self, point: str, *, deep: bool) -> Candidate | None:
        """What is mounted there. Without `deep`, it unlocks and starts nothing to find out."""
        point = self._through_binds(point)[0]
        if point == "/":
            return self._root_place[0]
        return self._find(self._lines[point].source, deep)

    def top(self, point: str) -> str:
        """Which directory of its file system is mounted there."""
        point, path = self._through_binds(point)
        if point == "/":
            return rebased(path, "/", self._root_place[1])
        found, options = self.candidate(point, deep=True), self._lines[point].options
        top = "/"
        if found and found.content == "Btrfs":
            top = subvolume(
                self._survey.open(found), options.get("subvol"), options.get("subvolid")
            )
        return rebased(path, point, top)

    def locate(self, entry: Entry) -> tuple[FileSystem, Entry]:
        member, inner = self._locate(entry)
        return member.fs, inner

    def entries(self, directory: Entry) -> list[Entry]:
        member, inner = self._locate(directory)
        listing = member.fs.entries(inner)
        route = directory.route if isinstance(directory, _MountedEntry) else ""
        if route not in self._routes:
            return listing if member is self._first else [_wrapped(member, e) for e in listing]
        found = {e.name: e if member is self._first else _wrapped(member, e) for e in listing}
        below = {entry.name: entry for entry in listing if entry.kind == Kind.DIRECTORY}
        for name in self._routes[route]:
            path = child_path(route, name)
            if name in below:
                found[name] = _wrapped(member, below[name], name, path)
            elif path in self._lines and name not in found and self.candidate(path, deep=False):
                # systemd makes a mount point that is missing.
                found[name] = _MountedEntry(
                    name, 0, Kind.DIRECTORY, mode=0o755, scope=path, route=path
                )
        return [found[name] for name in sorted(found)]

    def layout(self, entry: Entry) -> Layout:
        fs, inner = self.locate(entry)
        return fs.layout(inner)

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        fs, inner = self.locate(entry)
        return fs.read(inner, layout, offset, length)

    def link_target(self, entry: Entry) -> str:
        fs, inner = self.locate(entry)
        return fs.link_target(inner)

    def xattrs(self, entry: Entry) -> dict[str, bytes]:
        fs, inner = self.locate(entry)
        return fs.xattrs(inner)

    def identity(self, entry: Entry) -> Hashable | None:
        fs, inner = self.locate(entry)
        return fs.identity(inner)

    def record_origins(self, entry: Entry) -> Iterable[Extent]:
        fs, inner = self.locate(entry)
        return fs.record_origins(inner)

    def content_origins(self, entry: Entry) -> Iterable[Extent]:
        fs, inner = self.locate(entry)
        return fs.content_origins(inner)

    def _locate(self, entry: Entry) -> tuple[_Member, Entry]:
        if not isinstance(entry, _MountedEntry):
            return self._first, entry
        if entry.route in self._lines:
            if entry.route not in self._mounted:
                self._mounted[entry.route] = self._mount(entry)
            return self._mounted[entry.route]
        assert entry.member and entry.inner
        return entry.member, entry.inner

    def _mount(self, entry: _MountedEntry) -> tuple[_Member, Entry]:
        point, source = entry.route, self._lines[entry.route].source
        found = self.candidate(point, deep=True)
        if found is None:
            if elsewhere := self._mount_other_disk(point):
                return elsewhere
            if shut := [each for each in self._survey.found if each.is_container]:
                places = "; or ".join(f"in {each}, but {each.reason}" for each in shut)
                raise Unreadable(f"the guest mounts {source} here. It may be {places}")
            absence = f"the guest mounts {source} here, which is not on this volume"
            if not (entry.member and entry.inner and entry.member.fs.entries(entry.inner)):
                raise NotOnVolume(absence)
            display.warn(f"{point}: {absence}. These are the files beneath it")
            return entry.member, entry.inner
        if not found.is_file_system:
            reason = found.reason or "it has no file system that is known"
            kind = Unreadable if found.content else NotOnVolume
            raise kind(f"the guest mounts {found} here, but {reason}")
        fs = self._survey.open(found)
        if all(fs is not member.fs for member in (self._first, *self._members())):
            self.on_mount(fs)
        try:
            return _Member(fs, point), resolve(fs, self.top(point), follow=True)[1]
        except NotFound as error:
            raise NotOnVolume(f"the guest mounts part of {found} here, but {error}") from None

    def _mount_other_disk(self, point: str) -> tuple[_Member, Entry] | None:
        base, path = self._through_binds(point)
        line = self._lines[base]
        fs = self.on_other_disk(self._fstab.encrypted.get(line.source, line.source))
        if fs is None:
            return None
        top = "/"
        if fs.name == "Btrfs":
            top = subvolume(fs, line.options.get("subvol"), line.options.get("subvolid"))
        return _Member(fs, point), resolve(fs, rebased(path, base, top), follow=True)[1]

    def _members(self) -> Iterator[_Member]:
        return (member for member, _ in self._mounted.values())

    def _through_binds(self, point: str) -> tuple[str, str]:
        """The mount point that is no bind, and the path under it, that a mount point stands for."""
        path, passed = point, set()
        while point != "/" and self._lines[point].is_bind:
            passed.add(point)
            path = rebased(path, point, normal(self._lines[point].source))
            point = max((p for p in self.points if is_within(path, p) and p not in passed), key=len)
        return point, path

    def _find(self, source: str, deep: bool) -> Candidate | None:
        survey = self._survey
        if not Line(source, {}).is_on_a_disk:
            return None
        source = self._fstab.encrypted.get(source, source)
        # A container that has been opened is among the outer ones only.
        found = next((each for each in survey.outer if self._is_named(source, each)), None)
        found = found or survey.search(lambda each: self._is_named(source, each), deep=deep)
        if found and deep:
            survey.within(found)
        same = (each for each in survey.found if found and each.name == found.name)
        return next(same, found)

    def _is_named(self, source: str, found: Candidate) -> bool:
        if found.is_readable and not found.uuid and source.startswith(("UUID=", "LABEL=")):
            with suppress(Unreadable):
                return names(source, found, self._survey.peek(found))
        return names(source, found)


def subvolume(fs: FileSystem, path: str | None = None, number: str | None = None) -> str:
    """The directory of a Btrfs that those options of mount choose."""
    assert isinstance(fs, KernelFileSystem)
    if path:
        return normal(path)
    if (found := fs.subvolumes.get(number or "default")) is None:
        raise NotOnVolume(f"there is no subvolume {number}")
    return found


def locate(fs: FileSystem, entry: Entry) -> tuple[FileSystem, Entry]:
    """The single file system that has an entry, and the entry as that knows it."""
    return fs.locate(entry) if isinstance(fs, GuestTree) else (fs, entry)


def as_mounted(fs: FileSystem, entry: Entry) -> Entry:
    """A listing gives a mount point the attributes of the directory beneath. This opens it."""
    if not (isinstance(entry, _MountedEntry) and entry.route):
        return entry
    inner = locate(fs, entry)[1]
    kept = {"mode", "uid", "gid", "mtime_ns", "atime_ns"}
    return replace(entry, **{name: getattr(inner, name) for name in kept})


def _wrapped(member: _Member, inner: Entry, name: str | None = None, route: str = "") -> Entry:
    values = {each: getattr(inner, each) for each in _ENTRY_FIELDS}
    values["name"] = inner.name if name is None else name
    scope = member.point, file_id(inner)
    return _MountedEntry(**values, scope=scope, member=member, inner=inner, route=route)
