# SPDX-License-Identifier: BSD-3-Clause
"""Finds a file's versions, going back through a volume's history.

A path leads to the same file for as long as nobody writes the blocks that the look-up used, or the
file's own. So each step goes straight to the point before the last such write.
"""

import errno
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from ..errors import Failure, Refusal
from ..extents import Extent, Extents
from .access import Point, VolumeFiles
from .base import FileSystem
from .choice import NoFileSystem, candidates
from .comparison import Comparison
from .entry import Entry, Kind
from .partitions import TABLE_BYTES
from .paths import NotFound, resolve
from .problems import Unreadable
from .unread import Unread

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

    point: Point
    metadata: list[Extent]
    data: list[Extent]
    fs: FileSystem | None = None
    entry: Entry | None = None
    error: str = ""


class FileHistory:
    def __init__(self, files: VolumeFiles, path: str) -> None:
        self._files = files
        self._path = path
        self._writes: dict[Extent, list[_Write]] = {}
        # Raised in the end, if no point had a file system.
        self._lack: NoFileSystem | None = None
        self._found_file_system = False
        # Whether any point had a journal that could not be replayed.
        self.saw_dirty_journal = False
        self._unread: dict[tuple[int, str], Unread] = {}

    @property
    def unread(self) -> list[Unread]:
        """Where else the path may have been, at the points that were looked at."""
        return [
            each
            for (number, _), each in self._unread.items()
            # The partition may not have been chosen yet when this was noted.
            if number != self._files.partition or (each.candidate and each.candidate.is_opaque)
        ]

    def versions(self, until: str) -> Iterator[Version]:
        """Newest first."""
        newer = self._look(self._files.pin(until), [])
        version = Version("oldest", None, newer.point.seq, newer.entry, newer.error)
        while True:
            last, first = self._last_change(newer)
            version = replace(version, time=last.time if last else None)
            point = self._pin_before(first) if first else None
            if point is None:
                break
            changed = newer.point.reader.changed_since(point.seq)
            point.disk.share_cache(newer.point.disk, changed)
            older = self._look(point, newer.metadata)
            if event := _event(older, newer, changed):
                yield replace(version, event=event)
                version = Version("oldest", None, point.seq, older.entry, older.error)
            self._files.release(newer.point)
            newer = older
        if version.entry or version.error:
            yield replace(version, event="unreadable" if version.error else "oldest")
        if self._lack and not self._found_file_system:
            raise self._lack

    def _look(self, point: Point, newer_metadata: list[Extent]) -> _Sighting:
        sighting = _Sighting(point, [], [])
        try:
            sighting.fs = fs = self._files.file_system(point)
        except (NoFileSystem, Unreadable) as error:
            found = candidates(point.disk)
            opaque = [
                Unread(each, is_error=True)
                for each in found
                if each.is_opaque and self._files.partition in (None, each.partition.number)
            ]
            self._note([*self._files.others(point), *opaque])
            if isinstance(error, NoFileSystem):
                self._lack = self._lack or error
            else:
                self._found_file_system = True
            # A file in a partition that has since been encrypted, say, was not deleted.
            if opaque or isinstance(error, Unreadable):
                sighting.error = str(error)
            starts = {0, *(each.partition.start for each in found)}
            sighting.metadata = [*{*newer_metadata, *((start, TABLE_BYTES) for start in starts)}]
            return sighting
        self._found_file_system = True
        self._note(self._files.others(point))
        if fs.partition.number and not self._files.is_partition_given:
            # Before a write to one of these, the disk may have had other partitions.
            others = {each.partition for each in candidates(point.disk)} - {fs.partition}
            starts = {0, *(part.start for part in others if not part.auxiliary)}
            sighting.metadata += ((start, TABLE_BYTES) for start in starts)
        self.saw_dirty_journal |= fs.journal.state == "dirty"
        visited: list[Entry] = []
        try:
            _, sighting.entry = resolve(fs, self._path, visited=visited)
            if sighting.entry.kind == Kind.DIRECTORY:
                raise Failure(f"{self._path} is a directory. For what happened in it, use changes")
            fs.layout(sighting.entry)
        except NotFound:
            pass
        except Unreadable as error:
            sighting.entry, sighting.error = None, str(error)
        for entry in visited:
            # What cannot be read has been noted above. Its record or its directory is then enough.
            with suppress(Unreadable):
                sighting.metadata += fs.record_origins(entry)
                extents = sighting.data if entry.kind == Kind.FILE else sighting.metadata
                extents += fs.content_origins(entry)
        return sighting

    def _note(self, unread: list[Unread]) -> None:
        for each in unread:
            assert each.candidate
            self._unread.setdefault((each.candidate.partition.number, each.candidate.content), each)

    def _last_change(self, sighting: _Sighting) -> tuple[_Write | None, _Write | None]:
        """Its last write and its first, which differ if the file's data was rewritten in steps."""
        newest = max(self._writes_to(sighting.metadata, sighting.point), default=None)
        later = sorted(
            (
                write
                for write in self._writes_to(sighting.data, sighting.point)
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


def _event(older: _Sighting, newer: _Sighting, changed: Extents) -> str | None:
    """What made the newer one, or None if both are the same version."""
    if older.error or newer.error:
        if older.error and newer.error:
            return None
        return "unreadable" if newer.error else "changed" if newer.entry else "deleted"
    old, new = older.entry, newer.entry
    if not (old and new and older.fs and newer.fs):
        return "created" if new else "deleted" if old else None
    try:
        if not Comparison(older.fs, newer.fs, changed).same_content(old, new):
            return "changed"
    except Unreadable:
        return "changed"
    # Not its time, which reaches the disk apart from the data, and would double every version.
    return "attributes" if (old.mode, old.uid, old.gid) != (new.mode, new.uid, new.gid) else None
