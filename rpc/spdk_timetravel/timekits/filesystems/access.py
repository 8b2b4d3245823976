# SPDX-License-Identifier: BSD-3-Clause
"""Opens the files of a volume at points that stay fixed, and kept, while they are read."""

import errno
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...programs import RPC
from .. import display
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..scratch import Scratch, View, scratch_bdevs
from .base import FileSystem
from .candidates import Candidate
from .changes import Changes
from .choice import Ambiguous, Chooser, NoFileSystem
from .disk import Disk
from .entry import Entry, Kind
from .mounts import GuestTree, locate
from .partial_reader import PartialReader
from .paths import NotFound, resolve
from .period import DiskChanges, End
from .point_reader import PointReader, ViewReader
from .problems import Missing, Problem, Unreadable
from .sandbox.appliance import Appliance
from .sandbox.file_system import KernelFileSystem, path_of
from .sandbox.keys import Keys, WrongKey
from .survey import Survey
from .unread import Unread, as_problems, other_places

READERS = ("auto", "builtin", "libguestfs")

_MAY_BE_STALE = "Files that changed just before may be missing or out of date"


@dataclass(frozen=True)
class Point:
    # None if the point has left the window.
    view: View | None
    reader: PointReader
    disk: Disk
    appliance: Appliance | None = None
    always_kernel: bool = False

    @property
    def seq(self) -> int:
        return self.reader.seq

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.disk, self.appliance, always_kernel=self.always_kernel)


@dataclass(frozen=True)
class Files:
    """A guest's tree of files at a point, or else one file system."""

    volume: str
    point: Point
    fs: FileSystem
    chooser: Chooser
    # What libguestfs found of an expired point's files: whether each is whole.
    _is_whole: dict[tuple[FileSystem, str], bool] = field(default_factory=dict)

    @property
    def seq(self) -> int:
        return self.point.seq

    @property
    def partial(self) -> PartialReader | None:
        """Set if the point has left the window."""
        return self.point.reader if isinstance(self.point.reader, PartialReader) else None

    @property
    def places(self) -> set[str]:
        """The names of the partitions and logical volumes that paths lead into."""
        return _places(self.chooser, self.fs)

    @property
    def unread(self) -> list[Unread]:
        """The other places that may have files."""
        return others(self.point, self.chooser, self.fs)

    def missing_bytes(self, entry: Entry) -> int:
        """How much of a file's content has expired, unless libguestfs reads it."""
        if self.partial is None or entry.kind != Kind.FILE:
            return 0
        fs, inner = locate(self.fs, entry)
        return sum(
            length
            for run in fs.layout(inner).runs
            for extent in fs.region.on_disk(run.address, run.length)
            for _, length in self.partial.missing.within(*extent)
        )

    def examine(self, entries: Iterable[Entry]) -> None:
        """Makes check_whole() quick for these, since libguestfs is slow to ask of one at a time."""
        if self.partial is None:
            return
        groups: dict[KernelFileSystem, list[Entry]] = {}
        for fs, inner in (locate(self.fs, each) for each in entries if each.kind == Kind.FILE):
            if isinstance(fs, KernelFileSystem) and (fs, path_of(inner)) not in self._is_whole:
                groups.setdefault(fs, []).append(inner)
        for fs, files in groups.items():
            doubtful = fs.touched_by(self.partial.missing, files)
            lacking = doubtful - fs.digests([f for f in files if path_of(f) in doubtful]).keys()
            self._is_whole.update(((fs, path), path not in lacking) for path in map(path_of, files))

    def check_whole(self, entry: Entry) -> None:
        if self.partial is None or entry.kind != Kind.FILE:
            return
        fs, inner = locate(self.fs, entry)
        if isinstance(fs, KernelFileSystem):
            self.examine([entry])
            if not self._is_whole[fs, path_of(inner)]:
                raise Missing
        elif missing := self.missing_bytes(entry):
            amount = f"{display.size(missing)} of its {display.size(entry.size)}"
            raise Missing(f"it is incomplete ({amount} has expired)")

    def find(self, path: str, *, follow: bool = False) -> tuple[str, Entry]:
        try:
            return resolve(self.fs, path, follow=follow)
        except NotFound as error:
            unread, chosen = self.unread, self.chooser.chosen
            is_one_of_many = unread and not isinstance(self.fs, GuestTree)
            only = chosen if is_one_of_many and chosen and chosen.name != "0" else None
            raise NotFound(
                f"{error} at seq:{self.seq}{f' in {only.place}' if only else ''}"
                f"{other_places(unread)}. To see when it existed: "
                f"timekits log {self.volume} {shlex.quote(path)}"
                + (f" --partition {only.name}" if only and not self.point.survey.shut else "")
            ) from None

    def left_out(self, path: str, entry: Entry, *, recursive: bool = False) -> list[Problem]:
        """Warns of partitions that may have the files that the user means.

        They are errors if the answer would pass for all files, or for none: an empty directory
        may be where the guest mounts one of them, unless its fstab says where it mounts what.
        """
        unread = [each for each in self.unread if each.is_error]
        if not unread:
            return []
        misleads = recursive and path == "/"
        if not misleads and self.chooser.knows_paths(self.fs):
            return []
        misleads = misleads or self._is_empty_directory(entry)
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
            "logical_volume": self.fs.partition.volume or None,
            "guest_paths": isinstance(self.fs, GuestTree),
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
        if not any(each.may_hold_files for each in self.unread):
            return self.changes.summary()
        if self.changes.entries or self.changes.problems:
            return f"{self.changes.summary()}, and other changes that are not listed"
        return "the changes lie outside what was read, and are not listed"


class VolumeFiles:
    def __init__(
        self,
        client: Client,
        scratch: Scratch,
        volume: str,
        partition: int | str | None = None,
        appliance: Appliance | None = None,
        *,
        always_kernel: bool = False,
    ) -> None:
        self.client = client
        self.volume = volume
        self.chooser = Chooser(partition)
        self.block_size: int = client.stats(volume)["block_size"]
        self._scratch = scratch
        self._appliance = appliance
        self._always_kernel = always_kernel
        self._warned: set[tuple[int, str, int]] = set()

    def pin(self, at: str, *, partial: bool = False) -> Point:
        """With `partial` it takes an expired point too, although nothing can pin that."""
        try:
            view = self._scratch.view(self.volume, at)
        except Refusal as refusal:
            if not partial or refusal.code != -errno.ERANGE:
                raise
            remains = PartialReader.at(self.client, self.volume, at)
            return Point(
                None, remains, Disk(remains, remains.lacks), self._appliance, self._always_kernel
            )
        reader = ViewReader(self.client, self._scratch, self.volume, self.block_size, view)
        return Point(view, reader, Disk(reader), self._appliance, self._always_kernel)

    def release(self, point: Point) -> None:
        if self._appliance:
            self._appliance.leave(point.disk)
        point.reader.close()
        if point.view:
            self._scratch.remove(point.view.name)

    def file_system(self, point: Point) -> FileSystem:
        try:
            return self.chooser.files(point.survey)
        except (NoFileSystem, Unreadable) as error:
            raise type(error)(f"at seq:{point.seq}, {error}") from None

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
        missing: list[Failure] = []
        for point in (first, last):
            try:
                ends.append(self._files(point))
            except (NoFileSystem, Ambiguous, Unreadable) as error:
                # A damaged root does not keep the others from being compared.
                is_alone = sum(each.is_file_system for each in point.survey.found) < 2
                if isinstance(error, WrongKey) or (isinstance(error, Unreadable) and is_alone):
                    raise
                ends.append(None)
                missing.append(error)
        old, new = ends
        if not (old or new):
            # Several file systems need no choosing among, unless a path is to be found in one.
            if path != "/" or not any(isinstance(error, Ambiguous) for error in missing):
                raise missing[-1]
        elif missing:
            display.warn(str(missing[0]))
        try:
            found = DiskChanges(
                self.chooser,
                End(first.survey, old.fs if old else None),
                End(last.survey, new.fs if new else None),
                changed,
                path,
            )
        except NotFound as error:
            places = {each.where: each for end in ends if end for each in end.unread}
            raise NotFound(f"{error}{other_places([*places.values()])}") from None
        for survey, fs in found.opened:
            self._warn_of_journal(first if survey is first.survey else last, fs)
        return Period(first.seq, last.seq, old, new, found.changes, found.unread)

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
        self._warn_of_journal(point, fs)
        if isinstance(fs, GuestTree):
            fs.on_mount = lambda mounted: self._warn_of_journal(point, mounted)
        return Files(self.volume, point, fs, self.chooser)

    def _warn_of_journal(self, point: Point, fs: FileSystem) -> None:
        which = point.seq, fs.partition.volume, fs.partition.number
        if not fs.journal.warning or which in self._warned:
            return
        self._warned.add(which)
        replayed = fs.journal.state == "replayed"
        effect = "Files are read as if it were replayed" if replayed else _MAY_BE_STALE
        cure = (
            f". To let it recover by itself, run {RPC} bdev_tt_clone NAME --source "
            f"{self.volume} --at seq:{point.seq}, and mount the clone or check it with "
            f"{'chkdsk' if fs.from_windows else 'fsck'}"
        )
        # A real kernel has done it already, or the user has just been told how.
        is_cure_known = replayed and (
            len(self._warned) > 1 or isinstance(locate(fs, fs.root)[0], KernelFileSystem)
        )
        place = f" on {Candidate(fs.partition, fs.name).place}" * (len(point.survey.found) > 1)
        display.warn(
            f"at seq:{point.seq}, the {fs.name} file system{place} {fs.journal.warning}. {effect}"
            + ("" if point.view is None or is_cure_known else cure)
        )


def others(point: Point, chooser: Chooser, fs: FileSystem | None) -> list[Unread]:
    """The places that may have files, apart from those that paths lead into."""
    names = {"0", *_places(chooser, fs)}
    return [
        Unread(found, chooser.wanted is None and not found.partition.auxiliary)
        for found in point.survey.found
        if found.name not in names
        and not (found.is_swap or found.is_reserved or found.is_divided)
        and (found.content or any(point.reader.was_written(*e) for e in found.partition.extents))
    ]


def _places(chooser: Chooser, fs: FileSystem | None) -> set[str]:
    used = [chooser.chosen]
    if isinstance(fs, GuestTree):
        used += (fs.candidate(each, deep=False) for each in fs.points)
    return {each.name for each in used if each}


@contextmanager
def volume_files(
    client: Client,
    volume: str,
    partition: int | str | None = None,
    keys: Keys | None = None,
    reader: str = "auto",
    scratch: Scratch | None = None,
) -> Iterator[VolumeFiles]:
    with (
        nullcontext(scratch) if scratch else scratch_bdevs(client) as bdevs,
        closing(Appliance(keys or Keys())) as appliance,
    ):
        kernel = None if reader == "builtin" else appliance
        yield VolumeFiles(
            client, bdevs, volume, partition, kernel, always_kernel=reader == "libguestfs"
        )
