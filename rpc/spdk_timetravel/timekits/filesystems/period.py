# SPDX-License-Identifier: BSD-3-Clause
"""Finds the files that changed on a whole disk, one file system at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..client import Json
from ..extents import Extents
from .base import FileSystem
from .candidates import Candidate
from .changes import Change, Changes, everything, find_changes
from .choice import Chooser
from .comparison import Comparison
from .elsewhere import changes_elsewhere
from .mounts import GuestTree
from .paths import NotFound, is_within, rebased, resolve
from .problems import Problem, Unreadable
from .sandbox.comparison import KernelComparison, LaterTree
from .sandbox.file_system import KernelFileSystem
from .survey import Survey
from .unread import Unread


class End(NamedTuple):
    survey: Survey
    # What paths refer to, if there is any such thing at that point.
    tree: FileSystem | None


class _Mount(NamedTuple):
    """A directory of a file system, and the guest's path for it."""

    top: str
    point: str


@dataclass(frozen=True)
class _UnmountedChange(Change):
    """Of a file for which the guest has no path. Its path starts at the top of its file system."""

    found: Candidate | None = None

    def as_json(self) -> Json:
        assert self.found
        part = self.found.partition
        place = {"partition": part.number or None, "logical_volume": part.volume or None}
        return super().as_json() | place

    def row(self) -> tuple[str, str, str]:
        assert self.found
        kind, size, path = super().row()
        return kind, size, f"{self.found.place}: {path}"


class DiskChanges:
    """`changes` has those at or below the path, and `unread` the places that were not compared."""

    def __init__(self, chooser: Chooser, old: End, new: End, changed: Extents, path: str) -> None:
        self._chooser = chooser
        self._ends = old, new
        self._changed = changed
        self._path = self._spelled_out(path)
        self._read: list[Candidate] = []
        self.changes = Changes()
        self.opened: list[tuple[Survey, FileSystem]] = []

        for survey, _ in self._ends:
            for each in survey.found:
                if each.is_container and chooser.is_wanted(each) and self._was_written(each):
                    survey.within(each)
        before, after = ({each.name: each for each in end.survey.found} for end in self._ends)
        for name in before | after:
            self._examine(before.get(name), after.get(name))
        self.changes.entries.sort(
            key=lambda change: (
                change.found.name if isinstance(change, _UnmountedChange) and change.found else "",
                change.path.split("/"),
            )
        )
        self.unread: Sequence[Unread] = changes_elsewhere(
            old.survey, new.survey, changed, self._read, self._matters
        )

    def _spelled_out(self, path: str) -> str:
        if path == "/":
            return path
        for _, tree in reversed(self._ends):
            with suppress(NotFound):
                if tree:
                    return resolve(tree, path)[0]
        raise NotFound(f"there is no {path} at either point")

    def _was_written(self, found: Candidate) -> bool:
        return any(self._changed.overlaps(*extent) for extent in found.partition.extents)

    def _examine(self, old: Candidate | None, new: Candidate | None) -> None:
        """They have the same name."""
        both = [each for each in (old, new) if each]
        found = both[-1]
        if not (any(map(self._was_written, both)) or old != new):
            return
        if not self._chooser.is_wanted(found) or found.is_swap:
            return
        if new and old == new and not self._ends[1].survey.has_changes(new, self._changed):
            self._read += both
            return
        readable = [each for each in both if each.is_file_system]
        # A file system that has since been locked, say, may still have its files.
        is_shut = any(each.is_container or each.reason for each in both)
        if not readable or (is_shut and not self._is_chosen(found)):
            return
        try:
            mounts = self._mounts(found)
            results = [(self._compare(old, new, each.top), each) for each in self._scopes(mounts)]
        except Unreadable as error:
            # Both ends are named with the reason, whichever of them it concerns.
            pairs = [
                (end.survey, each) for end, each in zip(self._ends, (old, new), strict=True) if each
            ]
            cause = next((s.failures[each] for s, each in pairs if each in s.failures), error)
            for survey, each in pairs:
                survey.failures.setdefault(each, cause)
            return
        if self._path != "/" and not mounts:
            # The guest may mount it anywhere, so it counts as read only if its files are the same.
            if any(changes.entries or changes.problems for changes, _ in results):
                return
        else:
            for changes, scope in results:
                self._add(readable[-1], changes, mounts if self._path == "/" else [scope])
        self._read += readable

    def _is_chosen(self, found: Candidate) -> bool:
        return bool(self._chooser.chosen and self._chooser.chosen.name == found.name)

    def _mounts(self, found: Candidate) -> list[_Mount]:
        """As at the later point, unless only the earlier has any."""
        before, after = (self._mounts_in(tree, found) for _, tree in self._ends)
        tops = {point: top for top, point in before}
        for top, point in after:
            if tops.get(point, top) != top:
                message = f"the guest mounted {tops[point]} of {found} here, and now mounts {top}"
                self.changes.problems.append(Problem(point, message))
        return after or before

    def _mounts_in(self, tree: FileSystem | None, found: Candidate) -> list[_Mount]:
        if not isinstance(tree, GuestTree):
            return [_Mount("/", "/")] if tree and self._is_chosen(found) else []
        mounts = []
        for point in tree.points:
            # In a list of all changes, a file goes by its first name.
            if self._path == "/" and tree.is_bind(point):
                continue
            if (there := tree.candidate(point, deep=False)) and there.name == found.name:
                # If it cannot be opened, the comparison says why.
                with suppress(Unreadable):
                    mounts.append(_Mount(tree.top(point), point))
        return mounts

    def _scopes(self, mounts: list[_Mount]) -> list[_Mount]:
        """The trees of a file system that are to be compared."""
        if self._path == "/" or not mounts:
            return [_Mount("/", "/")]
        tree = self._ends[1].tree or self._ends[0].tree
        holder = tree.holder(self._path) if isinstance(tree, GuestTree) else "/"
        return [
            _Mount(rebased(self._path, point, top), self._path)
            if point == holder
            else _Mount(top, point)
            for top, point in mounts
            if point == holder or is_within(point, self._path)
        ]

    def _open(self, end: End, found: Candidate | None, in_kernel: bool) -> FileSystem | None:
        if not (found and found.is_file_system):
            return None
        fs = end.survey.open(found, in_kernel=in_kernel)
        self.opened.append((end.survey, fs))
        return fs

    def _compare(
        self, before: Candidate | None, after: Candidate | None, path: str, in_kernel: bool = False
    ) -> Changes:
        """If one end needs the kernel, both get it, since only like can be compared with like."""
        new = self._open(self._ends[1], after, in_kernel)
        later = LaterTree(new, self._changed, path) if isinstance(new, KernelFileSystem) else None
        old = self._open(self._ends[0], before, in_kernel or later is not None)
        try:
            if isinstance(old, KernelFileSystem) and new:
                if later is None:
                    return self._compare(before, after, path, in_kernel=True)
                return find_changes(KernelComparison(old, later), path)
            if old and new:
                return find_changes(Comparison(old, new, self._changed), path)
            only = new or old
            assert only
            return everything(only, "added" if new else "deleted", path)
        except NotFound:
            # The path is in another file system at both points.
            return Changes()

    def _add(self, found: Candidate, changes: Changes, mounts: list[_Mount]) -> None:
        def for_guest(path: str) -> str | None:
            holders = [mount for mount in mounts if is_within(path, mount.top)]
            mount = max(holders, key=lambda mount: len(mount.top), default=None)
            return mount and rebased(path, *mount)

        for change in changes.entries:
            path, old_path = for_guest(change.path), change.old_path and for_guest(change.old_path)
            if path and (old_path or not change.old_path):
                self.changes.entries.append(replace(change, path=path, old_path=old_path))
            else:
                self.changes.entries.append(_UnmountedChange(**vars(change), found=found))
        self.changes.problems += (
            Problem(for_guest(path) or f"{found.place}: {path}", message)
            for path, message in changes.problems
        )

    def _matters(self, found: Candidate | None) -> bool:
        if found is None:
            return self._chooser.wanted is None
        if not self._chooser.is_wanted(found):
            return False
        # With a path, fstab may show that the guest has it elsewhere.
        tree = self._ends[1].tree or self._ends[0].tree
        if self._path == "/" or not self._chooser.knows_paths(tree):
            return True
        if not isinstance(tree, GuestTree):
            return self._is_chosen(found)
        points = [
            p for p in tree.points if is_within(p, self._path) or p == tree.holder(self._path)
        ]
        places = [tree.candidate(point, deep=False) for point in points]
        return any(place is None or place.name == found.name for place in places)
