# SPDX-License-Identifier: BSD-3-Clause
"""Finds a file's versions, going back through a volume's history.

A path leads to the same file for as long as nobody writes the blocks that the look-up used, or the
file's own. So each step goes straight to the point before the last such write.

libguestfs does not say which blocks it used. There, each step bisects the history for the last
change to the file's record or content, or to the directory that lacks it.
"""

import errno
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from ..errors import Failure, Refusal
from ..extents import Extent, Extents
from . import lvm
from .access import Point, VolumeFiles, others
from .base import FileSystem
from .choice import NoFileSystem
from .comparison import Comparison
from .entry import Entry, Kind
from .mounts import NotOnVolume, locate
from .partitions import TABLE_BYTES
from .paths import NotFound, resolve
from .points import Points
from .problems import Unreadable
from .sandbox.comparison import LARGEST_COMPARED, stamp
from .sandbox.file_system import digest_of
from .sandbox.keys import WrongKey
from .unread import Unread

# A busy directory changes without end. After so many looks at one that lacks the file, the search
# is only for a point that has it.
_MOST_FRUITLESS_LOOKS = 128
# Writes to different pages of a file that come closer together than this make one version.
_REWRITE_PAUSE = timedelta(seconds=5)


@dataclass(frozen=True)
class Version:
    # created, changed, attributes, deleted, unreadable, or oldest if nothing earlier is kept.
    event: str
    # When it reached the disk, unless that is not known.
    time: str | None
    # The last point that has it.
    seq: int
    entry: Entry | None
    error: str = ""


class _Write(NamedTuple):
    seq: int
    time: str
    lba: int


@dataclass
class _Sighting:
    """What the path leads to at one point, and the extents of the disk that decide it."""

    seq: int
    # None once it has been released, and then there is no `fs` either.
    point: Point | None
    metadata: list[Extent] = field(default_factory=list)
    data: list[Extent] = field(default_factory=list)
    # The single file system that has the entry.
    fs: FileSystem | None = None
    entry: Entry | None = None
    error: str = ""
    # If so, the extents are not known.
    used_kernel: bool = False
    # Of the file's record, or else of the last directory on the way.
    stamp: Hashable = None
    # Stands for the content, where two points cannot be read side by side.
    digest: Hashable = None

    def summary(self, *, with_directory: bool) -> Hashable:
        if self.error:
            return "unreadable"
        return (self.stamp, self.digest) if self.entry or with_directory else None


class FileHistory:
    def __init__(self, files: VolumeFiles, path: str) -> None:
        self._files = files
        self._path = path
        self._points = Points(files.client, files.volume)
        self._writes: dict[Extent, list[_Write]] = {}
        # What bisection has seen, by seq.
        self._seen: dict[int, _Sighting] = {}
        self._fruitless_looks = 0
        # Raised in the end, if no point had a file system.
        self._lack: Failure | None = None
        self._found_file_system = False
        # Whether any point had a journal that could not be replayed.
        self.saw_dirty_journal = False
        # Periods, as two seqs, in which the file may have come and gone unseen.
        self.gaps: list[tuple[int, int]] = []
        # Set if the path led to a mount point of what is not on this volume.
        self.absence = ""
        self._unread: dict[tuple[str, str], Unread] = {}

    @property
    def unread(self) -> list[Unread]:
        """Where else the path may have been, at the points that were looked at."""
        chosen = self._files.chooser.chosen
        return [
            each
            for (name, _), each in self._unread.items()
            # The partition may not have been chosen yet when this was noted.
            if not (chosen and name == chosen.name) or (each.candidate and each.candidate.reason)
        ]

    def versions(self, until: str) -> Iterator[Version]:
        """Newest first."""
        newer = self._look(self._files.pin(until), None)
        version = Version("oldest", None, newer.seq, newer.entry, newer.error)
        while True:
            time, older, changed = (self._bisect if newer.used_kernel else self._step)(newer)
            version = replace(version, time=time)
            if older is None:
                break
            if event := _event(older, newer, changed):
                yield replace(version, event=event)
                version = Version("oldest", None, older.seq, older.entry, older.error)
                self._fruitless_looks = 0
            self._release(newer)
            newer = older
        if version.entry or version.error:
            yield replace(version, event="unreadable" if version.error else "oldest")
        if self._lack and not self._found_file_system:
            raise self._lack

    def _step(self, newer: _Sighting) -> tuple[str | None, _Sighting | None, Extents]:
        """When the newer one came about, what was there before, and the extents that differ."""
        assert newer.point
        last, first = self._last_change(newer, newer.point)
        time = last.time if last else None
        point = self._pin_before(first) if first else None
        if point is None:
            return time, None, Extents()
        changed = newer.point.reader.changed_since(point.seq)
        point.disk.share_cache(newer.point.disk, changed)
        older = self._look(point, newer)
        if older.used_kernel:
            _note_digest(newer)
        return time, older, changed

    def _bisect(self, newer: _Sighting) -> tuple[str | None, _Sighting | None, Extents]:
        self._release(newer)
        same = newer.seq
        while True:
            is_thorough = self._fruitless_looks < _MOST_FRUITLESS_LOOKS
            wanted = newer.summary(with_directory=is_thorough)
            other = None
            for seq in sorted((seq for seq in self._seen if seq < same), reverse=True):
                if self._seen[seq].summary(with_directory=is_thorough) != wanted:
                    other = seq
                    break
                if not (newer.entry or newer.error or self._seen[seq].stamp == newer.stamp):
                    self._note_gap(seq, same)
                same = seq
            next_seq = (
                self._points.between(other, same) if other is not None else self._points.first
            )
            if next_seq is None or next_seq >= same:
                break
            if point := self._points.pin(self._files, next_seq):
                self._seen[next_seq] = self._look(point, newer, with_digest=True)
                self._release(self._seen[next_seq])
                self._fruitless_looks += not newer.entry
        if other is None:
            return None, None, Extents()
        older: _Sighting | None = self._seen[other]
        if not self._seen[other].used_kernel:
            # The steps that follow need it open.
            point = self._points.pin(self._files, other)
            older = self._look(point, newer, with_digest=True) if point else None
        return self._points.time_of_change_after(other), older, Extents()

    def _note_gap(self, start: int, end: int) -> None:
        if self.gaps and self.gaps[-1][0] <= end:
            end = self.gaps.pop()[1]
        self.gaps.append((start, end))

    def _release(self, sighting: _Sighting) -> None:
        if sighting.point:
            self._files.release(sighting.point)
        sighting.point = sighting.fs = None

    def _look(
        self, point: Point, newer: _Sighting | None, *, with_digest: bool = False
    ) -> _Sighting:
        sighting = _Sighting(point.seq, point)
        try:
            fs = self._files.file_system(point)
        except (NoFileSystem, Unreadable) as error:
            if isinstance(error, WrongKey) and newer is None:
                raise
            self._note_failure(sighting, point, error)
            sighting.metadata = [*{*(newer.metadata if newer else ()), *sighting.metadata}]
        else:
            self._found_file_system = True
            self._follow_path(sighting, point, fs)
            is_certain = self._files.chooser.knows_paths(fs)
            unread = others(point, self._files.chooser, fs)
            self._note([replace(each, is_error=False) if is_certain else each for each in unread])
        sighting.used_kernel = point.survey.used_kernel
        if with_digest or sighting.used_kernel:
            _note_digest(sighting)
        return sighting

    def _note_failure(self, sighting: _Sighting, point: Point, error: Failure) -> None:
        chooser = self._files.chooser
        shut = [
            Unread(each, is_error=True)
            for each in point.survey.found
            if each.is_opaque
            and each.reason
            and chooser.is_wanted(each)
            and (not chooser.chosen or chooser.chosen.partition.number == each.partition.number)
        ]
        self._note(others(point, chooser, None) if not chooser.has_root else [])
        if isinstance(error, NoFileSystem):
            self._note(shut)
            self._lack = self._lack or error
        else:
            self._found_file_system = True
        # A file in a partition that has since been encrypted, say, was not deleted.
        if shut or isinstance(error, Unreadable):
            sighting.error = str(error)
        sighting.metadata += _layout_extents(point, with_auxiliary=True)

    def _follow_path(self, sighting: _Sighting, point: Point, tree: FileSystem) -> None:
        chooser = self._files.chooser
        # Before a write to one of these, the disk may have had other partitions.
        if tree.partition.volume or (tree.partition.number and chooser.wanted is None):
            extents = _layout_extents(point, with_auxiliary=False)
            sighting.metadata += (each for each in extents if each[0] != tree.partition.start)
        visited = list(chooser.consulted)
        try:
            _, entry = resolve(tree, self._path, visited=visited)
            if entry.kind == Kind.DIRECTORY:
                raise Failure(f"{self._path} is a directory. For what happened in it, use changes")
            sighting.fs, sighting.entry = locate(tree, entry)
            sighting.fs.layout(sighting.entry)
        except NotFound:
            pass
        except NotOnVolume as error:
            # Before its file system was made, say.
            self.absence = self.absence or str(error)
        except Unreadable as error:
            sighting.entry, sighting.error = None, str(error)
        for entry in visited:
            # What cannot be read has been noted above. Its record or its directory is then enough.
            with suppress(Unreadable):
                fs, inner = locate(tree, entry)
                self.saw_dirty_journal |= fs.journal.state == "dirty"
                sighting.stamp = stamp(inner)
                sighting.metadata += fs.record_origins(inner)
                is_content = inner == sighting.entry and inner.kind == Kind.FILE
                (sighting.data if is_content else sighting.metadata).extend(
                    fs.content_origins(inner)
                )

    def _note(self, unread: list[Unread]) -> None:
        for each in unread:
            assert each.candidate
            self._unread.setdefault((each.candidate.name, each.candidate.content), each)

    def _last_change(
        self, sighting: _Sighting, point: Point
    ) -> tuple[_Write | None, _Write | None]:
        """Its last write and its first, which differ if the file's data was rewritten in steps."""
        newest = max(self._writes_to(sighting.metadata, point), default=None)
        later = sorted(
            (
                write
                for write in self._writes_to(sighting.data, point)
                if newest is None or write.seq > newest.seq
            ),
            reverse=True,
        )
        if not later:
            return newest, newest
        first = later[0]
        rewritten: set[int] = set()
        for _, group in groupby(later, key=lambda write: write.seq):
            writes = list(group)
            pause = datetime.fromisoformat(first.time) - datetime.fromisoformat(writes[0].time)
            pages = {write.lba for write in writes}
            if pause > _REWRITE_PAUSE or not rewritten.isdisjoint(pages):
                break
            first = writes[0]
            rewritten |= pages
        return later[0], first

    def _writes_to(self, extents: list[Extent], point: Point) -> Iterator[_Write]:
        block_size = self._files.block_size
        for offset, length in extents:
            lba, end = offset // block_size, -(-min(offset + length, point.disk.size) // block_size)
            if lba < end and (lba, end) not in self._writes:
                entries = self._files.client.entries(
                    "tt_addr_query_all", name=self._files.volume, lba=lba, count=end - lba
                )
                self._writes[lba, end] = [_Write(e["seq"], e["time"], e["lba"]) for e in entries]
            yield from (
                write for write in self._writes.get((lba, end), ()) if write.seq <= point.seq
            )

    def _pin_before(self, write: _Write) -> Point | None:
        """The latest point before the write that is still kept."""
        for at in self._points_before(write):
            try:
                point = self._files.pin(at)
            except Refusal as refusal:
                if refusal.code not in (-errno.ERANGE, -errno.ENOENT, -errno.EINVAL):
                    raise
            else:
                if point.seq < write.seq:
                    return point
                self._files.release(point)
        return None

    def _points_before(self, write: _Write) -> Iterator[str]:
        yield f"seq:{write.seq - 1}"
        # That number was skipped if the write is the first after an unclean stop.
        yield (datetime.fromisoformat(write.time) - timedelta(microseconds=1)).isoformat()
        snapshots = list(self._files.client.entries("tt_snapshot_list", name=self._files.volume))
        yield from (f"seq:{each['seq']}" for each in snapshots[::-1] if each["seq"] < write.seq)


def _layout_extents(point: Point, *, with_auxiliary: bool) -> list[Extent]:
    """Where the disk says which partitions and logical volumes it has, and what they hold."""
    outer = point.survey.outer
    starts = {0, *(e.partition.start for e in outer if with_auxiliary or not e.partition.auxiliary)}
    extents = [(start, TABLE_BYTES) for start in starts]
    for each in outer:
        if each.is_divided:
            extents += lvm.metadata_extents(point.disk, each.partition)
    return extents


def _note_digest(sighting: _Sighting) -> None:
    fs, entry = sighting.fs, sighting.entry
    if not (fs and entry) or sighting.digest:
        return
    try:
        if entry.kind == Kind.SYMLINK:
            sighting.digest = entry.kind, fs.link_target(entry)
        elif entry.kind == Kind.FILE and entry.size <= LARGEST_COMPARED:
            sighting.digest = entry.kind, digest_of(fs, entry)
        else:
            sighting.digest = entry.kind, entry.size, entry.mtime_ns
    except Unreadable as error:
        sighting.entry, sighting.error = None, str(error)


def _event(older: _Sighting, newer: _Sighting, changed: Extents) -> str | None:
    """What made the newer one, or None if both are the same version."""
    if older.error or newer.error:
        if older.error and newer.error:
            return None
        return "unreadable" if newer.error else "changed" if newer.entry else "deleted"
    old, new = older.entry, newer.entry
    if not (old and new):
        return "created" if new else "deleted" if old else None
    try:
        if older.digest and newer.digest:
            if older.digest != newer.digest:
                return "changed"
        else:
            assert older.fs and newer.fs
            if not Comparison(older.fs, newer.fs, changed).same_content(old, new):
                return "changed"
    except Unreadable:
        return "changed"
    # Not its time, which reaches the disk apart from the data, and would double every version.
    return "attributes" if (old.mode, old.uid, old.gid) != (new.mode, new.uid, new.gid) else None
