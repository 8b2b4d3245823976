# SPDX-License-Identifier: BSD-3-Clause
"""Opens the files of a volume at points that stay fixed, and kept, while they are read."""

import errno
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .. import display
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..scratch import Scratch, View, scratch_bdevs
from .base import FileSystem
from .changes import Changes, everything, find_changes
from .choice import NoFileSystem, candidates, open_file_system
from .comparison import Comparison
from .disk import Disk
from .elsewhere import changes_elsewhere
from .entry import Entry, Kind
from .partial_reader import PartialReader
from .paths import NotFound, resolve
from .point_reader import PointReader, ViewReader
from .problems import Missing, Problem, Unreadable
from .unread import Unread, as_problems, other_places

_MAY_BE_STALE = "Files that changed just before may be missing or out of date"


@dataclass(frozen=True)
class Point:
    # None if the point has left the window.
    view: View | None
    reader: PointReader
    disk: Disk

    @property
    def seq(self) -> int:
        return self.reader.seq


@dataclass(frozen=True)
class Files:
    """A file system at a point."""

    volume: str
    seq: int
    fs: FileSystem
    # Set if the point has left the window.
    partial: PartialReader | None = None
    # The other partitions that may have files.
    unread: Sequence[Unread] = ()

    def missing_bytes(self, entry: Entry) -> int:
        """How much of a file's content has expired."""
        if self.partial is None or entry.kind != Kind.FILE:
            return 0
        return sum(
            length
            for run in self.fs.layout(entry).runs
            for _, length in self.partial.missing.within(
                self.fs.region.start + run.address, run.length
            )
        )

    def check_whole(self, entry: Entry) -> None:
        if missing := self.missing_bytes(entry):
            amount = f"{display.size(missing)} of its {display.size(entry.size)}"
            raise Missing(f"it is incomplete ({amount} has expired)")

    def find(self, path: str, *, follow: bool = False) -> tuple[str, Entry]:
        try:
            return resolve(self.fs, path, follow=follow)
        except NotFound as error:
            number = self.fs.partition.number if self.unread else None
            raise NotFound(
                f"{error} at seq:{self.seq}{f' in partition {number}' if number else ''}"
                f"{other_places(self.unread)}. To see when it existed: "
                f"timekits log {self.volume} {shlex.quote(path)}"
                + (f" --partition {number}" if number else "")
            ) from None

    def left_out(self, path: str, entry: Entry, *, recursive: bool = False) -> list[Problem]:
        """Warns of partitions that may have the files that the user means.

        They are errors if the answer would pass for all files, or for none: an empty directory
        may be where the guest mounts one of them.
        """
        unread = [each for each in self.unread if each.is_error]
        if not unread:
            return []
        misleads = (recursive and path == "/") or self._is_empty_directory(entry)
        return as_problems((replace(each, is_error=misleads) for each in unread), path)

    def _is_empty_directory(self, entry: Entry) -> bool:
        try:
            return entry.kind == Kind.DIRECTORY and not self.fs.entries(entry)
        except Unreadable:
            # Whoever lists it reports that.
            return False

    def as_json(self) -> Json:
        return {
            "seq": self.seq,
            "partial": self.partial is not None,
            "partition": self.fs.partition.number or None,
            "file_system": self.fs.name,
            "journal": self.fs.journal.state,
            "journal_transactions": self.fs.journal.transactions,
            "other_partitions": [each.as_json() for each in self.unread],
        }


@dataclass(frozen=True)
class Period:
    """What changed in a period. An end's files are None if it has no file system."""

    since_seq: int
    until_seq: int
    since: Files | None
    until: Files | None
    changes: Changes
    # The rest of the disk, where it changed.
    unread: Sequence[Unread] = ()

    def summary(self) -> str:
        files = self.until or self.since
        if not (files and any(each.may_hold_files for each in self.unread)):
            return self.changes.summary()
        number = files.fs.partition.number
        place = f"partition {number}" if number else f"the {files.fs.name} file system"
        if self.changes.entries or self.changes.problems:
            return f"{self.changes.summary()} in {place}, and other changes that are not listed"
        return f"the changes lie outside {place}, and are not listed"


class VolumeFiles:
    def __init__(
        self, client: Client, scratch: Scratch, volume: str, partition: int | None = None
    ) -> None:
        self.client = client
        self.volume = volume
        self.partition = partition
        # If so, the user has asked about that partition alone.
        self.is_partition_given = partition is not None
        self.block_size: int = client.stats(volume)["block_size"]
        self._scratch = scratch

    def pin(self, at: str, *, partial: bool = False) -> Point:
        """With `partial` it takes an expired point too, although nothing can pin that."""
        try:
            view = self._scratch.view(self.volume, at)
        except Refusal as refusal:
            if not partial or refusal.code != -errno.ERANGE:
                raise
            remains = PartialReader.at(self.client, self.volume, at)
            return Point(None, remains, Disk(remains, remains.lacks))
        reader = ViewReader(self.client, self._scratch, self.volume, self.block_size, view)
        return Point(view, reader, Disk(reader))

    def release(self, point: Point) -> None:
        point.reader.close()
        if point.view:
            self._scratch.remove(point.view.name)

    def file_system(self, point: Point) -> FileSystem:
        """Says which partition it chose, and keeps to that one at other points."""
        try:
            fs = open_file_system(point.disk, self.partition)
        except (NoFileSystem, Unreadable) as error:
            raise type(error)(f"at seq:{point.seq}, {error}") from None
        if self.partition is None and fs.partition.number:
            self.partition = fs.partition.number
            if len(found := candidates(point.disk)) > 1:
                listing = ", ".join(map(str, found))
                display.tell(
                    f"reading partition {self.partition}. --partition chooses from {listing}"
                )
        return fs

    def others(self, point: Point) -> list[Unread]:
        """The partitions that may have files, apart from the one that is being read."""
        return [
            Unread(found, not (self.is_partition_given or part.auxiliary))
            for found in candidates(point.disk)
            if (part := found.partition).number not in (0, self.partition)
            and not (found.is_swap or found.is_reserved)
            and (found.content or point.reader.was_written(part.start, part.size))
        ]

    def at(self, at: str, *, partial: bool = False) -> Files:
        """Warns of an unreplayed journal, and of a partial point."""
        try:
            point = self.pin(at, partial=partial)
        except Refusal as refusal:
            if partial or refusal.code != -errno.ERANGE or not self._has_remains(at):
                raise
            raise Failure(f"{refusal}. Or give --partial, to use what the guard kept") from None
        if point.view is None:
            display.warn(
                f"PARTIAL: seq:{point.seq} has left the window. Only the pages that the guard "
                "kept, or that have not changed since, can be read"
            )
        return self._files(point)

    def changes(self, since: str, until: str = "now", path: str = "/") -> Period:
        """Warns of unreplayed journals, and of a file system that is at one end only."""
        # In this order, two ages that are equal cannot come out backwards.
        first, last = self._pin_start(since), self.pin(until)
        if first.seq > last.seq:
            raise Failure(f"--since is seq:{first.seq}, which is after --until, seq:{last.seq}")
        changed = last.reader.changed_since(first.seq)
        first.disk.share_cache(last.disk, changed)
        ends: list[Files | None] = []
        missing: list[NoFileSystem] = []
        for point in (first, last):
            try:
                ends.append(self._files(point))
            except NoFileSystem as error:
                ends.append(None)
                missing.append(error)
        old, new = ends
        files = new or old
        if files is None:
            raise missing[-1]
        read = [end.fs.partition for end in ends if end]
        unread = changes_elsewhere(
            first.disk, last.disk, changed, read, was_asked_for=self.is_partition_given
        )
        try:
            if not (old and new):
                display.warn(str(missing[0]))
                changes = everything(files.fs, "added" if new else "deleted", path)
            elif changed.total or path != "/":
                changes = find_changes(Comparison(old.fs, new.fs, changed), path)
            else:
                changes = Changes()
        except NotFound as error:
            places = {each.where: each for end in ends if end for each in end.unread}
            places |= {each.where: each for each in unread if each.candidate and each.is_error}
            scope = f" in partition {self.partition}" if places and self.partition else ""
            raise NotFound(f"{error}{scope}{other_places([*places.values()])}") from None
        return Period(first.seq, last.seq, old, new, changes, unread)

    def _has_remains(self, at: str) -> bool:
        try:
            PartialReader.at(self.client, self.volume, at)
        except Refusal:
            return False
        return True

    def _pin_start(self, since: str) -> Point:
        try:
            return self.pin(since)
        except Refusal as refusal:
            if refusal.code != -errno.ERANGE:
                raise
        # A query takes a time before the volume's creation as that, if nothing has expired.
        self.client.call("tt_time_query", name=self.volume, since=since, limit=1)
        return self.pin(f"seq:{self.client.stats(self.volume)['oldest']['seq']}")

    def _files(self, point: Point) -> Files:
        fs = self.file_system(point)
        partial = point.reader if isinstance(point.reader, PartialReader) else None
        if fs.journal.warning:
            replayed = fs.journal.state == "replayed"
            effect = "Files are read as if it were replayed" if replayed else _MAY_BE_STALE
            cure = (
                f". To let it recover by itself, run rpc.py bdev_tt_clone NAME --source "
                f"{self.volume} --at seq:{point.seq}, and mount the clone or check it with "
                f"{'chkdsk' if fs.from_windows else 'fsck'}"
            )
            display.warn(
                f"at seq:{point.seq}, the {fs.name} file system {fs.journal.warning}. {effect}"
                + ("" if partial else cure)
            )
        return Files(self.volume, point.seq, fs, partial, self.others(point))


@contextmanager
def volume_files(
    client: Client, volume: str, partition: int | None = None
) -> Iterator[VolumeFiles]:
    with scratch_bdevs(client) as scratch:
        yield VolumeFiles(client, scratch, volume, partition)
