# SPDX-License-Identifier: BSD-3-Clause
"""Finds the files that differ between two points.

No file system here can say which file a block belongs to, so the directories and inodes of the
later point are all visited. The earlier point, and contents, are read only where blocks differ.
"""

import posixpath
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from .. import display
from ..client import Json
from .base import FileSystem
from .entry import Entry, Kind
from .paths import NotFound, Walker, child_path, resolve
from .problems import Problem, Unreadable

KINDS = ("added", "changed", "deleted", "renamed", "attributes")

_Found = tuple[str, Entry]


class Judge(Protocol):
    """Compares one file at two points, as comparison.py does."""

    @property
    def old(self) -> FileSystem: ...

    @property
    def new(self) -> FileSystem: ...

    def is_untouched(self, entry: Entry) -> bool: ...

    def same_content(self, old: Entry, new: Entry) -> bool: ...


@dataclass(frozen=True)
class Change:
    kind: str
    path: str
    old: Entry | None
    new: Entry | None
    # Only for a rename: where it was, and whether its content changed too.
    old_path: str | None = None
    also_changed: bool = False

    def as_json(self) -> Json:
        data: Json = {"change": self.kind, "path": self.path}
        if self.old_path:
            data |= {"old_path": self.old_path, "content_changed": self.also_changed}
        return data | {
            "old": self.old and self.old.as_json(),
            "new": self.new and self.new.as_json(),
        }

    def row(self) -> tuple[str, str, str]:
        entry = self.new or self.old
        assert entry
        suffix = "/" if entry.kind == Kind.DIRECTORY and self.path != "/" else ""
        path = f"{self.old_path}{suffix} -> {self.path}" if self.old_path else self.path
        kind = "renamed, changed" if self.also_changed else self.kind
        return kind, display.size(entry.size) if entry.kind == Kind.FILE else "", path + suffix


@dataclass
class Changes:
    """In order of path. `problems` has what could not be compared."""

    entries: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        counts = Counter(change.kind for change in self.entries)
        return {kind: counts[kind] for kind in KINDS}

    def summary(self) -> str:
        words = {"attributes": "with other attributes"}
        parts = [
            f"{count} {words.get(kind, kind)}" for kind, count in self.counts().items() if count
        ]
        nothing = "no change among the files that could be compared"
        return ", ".join(parts) or (nothing if self.problems else "no file changed")

    def table(self, most_rows: int | None = None) -> list[str]:
        rows = [change.row() for change in self.entries[:most_rows]]
        return display.table([("CHANGE", "SIZE", "PATH"), *rows]) if rows else []


def find_changes(comparison: Judge, path: str = "/") -> Changes:
    """Of the file or tree at the path, which must exist at one of the points."""
    old, new = _lookup(comparison.old, path), _lookup(comparison.new, path)
    found = new or old
    if found is None:
        raise NotFound(f"there is no {path} at either point")
    finder = _Finder(comparison)
    finder.compare(found[0], old and old[1], new and new[1])
    return finder.finish()


def everything(fs: FileSystem, kind: str, path: str = "/") -> Changes:
    """As added or deleted, for when the other point has no file system."""
    changes = Changes()
    for found, entry in Walker(fs, changes.problems).tree(*resolve(fs, path)):
        old, new = (None, entry) if kind == "added" else (entry, None)
        changes.entries.append(Change(kind, found, old, new))
    return changes


def _lookup(fs: FileSystem, path: str) -> _Found | None:
    try:
        return resolve(fs, path)
    except NotFound:
        return None


class _Finder:
    def __init__(self, comparison: Judge) -> None:
        self._comparison = comparison
        self._changes = Changes()
        self._old_walker = Walker(comparison.old, self._changes.problems)
        self._new_walker = Walker(comparison.new, self._changes.problems)
        self._gone: list[_Found] = []
        self._come: list[_Found] = []

    def compare(self, path: str, old: Entry | None, new: Entry | None) -> None:
        if damaged := [entry for entry in (old, new) if entry and entry.kind == Kind.UNREADABLE]:
            self._changes.problems.append(Problem(path, damaged[0].error))
        elif old and new and old.kind == new.kind:
            if not (old == new and self._is_untouched(new)):
                self._compare_entries(path, old, new)
                if new.kind == Kind.DIRECTORY:
                    self._compare_directories(path, old, new)
            elif new.kind == Kind.DIRECTORY:
                self._compare_within_same_directory(path, new)
        else:
            self._gone += self._old_walker.tree(path, old) if old else ()
            self._come += self._new_walker.tree(path, new) if new else ()

    def finish(self) -> Changes:
        """Pairs what went with what came, as renames."""
        gone = dict(self._gone)
        origins: dict[Hashable, list[str]] = {}
        for path, identity in _identities(self._comparison.old, self._gone):
            origins.setdefault(identity, []).append(path)
        moved = {
            path: origins[identity].pop()
            for path, identity in _identities(self._comparison.new, self._come)
            if origins.get(identity)
        }
        for path, new in self._come:
            if path not in moved:
                self._changes.entries.append(Change("added", path, None, new))
                continue
            old = gone.pop(moved[path])
            parent, name = posixpath.split(path)
            if (moved.get(parent), name) == posixpath.split(moved[path]):
                # It only went along with its directory.
                self._compare_entries(path, old, new)
            else:
                differs = self._content_differs(path, old, new)
                self._changes.entries.append(
                    Change("renamed", path, old, new, moved[path], differs)
                )
        self._changes.entries += (Change("deleted", path, old, None) for path, old in gone.items())
        self._changes.entries.sort(key=lambda change: change.path.split("/"))
        return self._changes

    def _compare_directories(self, path: str, old: Entry, new: Entry) -> None:
        before, after = self._old_walker.entries(path, old), self._new_walker.entries(path, new)
        if before is not None and after is not None:
            olds, news = ({entry.name: entry for entry in each} for each in (before, after))
            for name in sorted(olds | news):
                self.compare(child_path(path, name), olds.get(name), news.get(name))

    def _compare_within_same_directory(self, path: str, directory: Entry) -> None:
        """Its names are as they were, so the earlier listing is needed only if a file differs."""
        olds: dict[str, Entry] | None = None
        for new in self._new_walker.entries(path, directory) or ():
            if not self._is_untouched(new):
                if olds is None:
                    olds = {
                        old.name: old for old in self._old_walker.entries(path, directory) or ()
                    }
                self.compare(child_path(path, new.name), olds.get(new.name), new)
            elif new.kind == Kind.DIRECTORY:
                self._compare_within_same_directory(child_path(path, new.name), new)

    def _compare_entries(self, path: str, old: Entry, new: Entry) -> None:
        # A directory's time only repeats that something in it changed.
        retimed = old.mtime_ns != new.mtime_ns and new.kind != Kind.DIRECTORY
        if self._content_differs(path, old, new):
            self._changes.entries.append(Change("changed", path, old, new))
        elif retimed or self._attributes_differ(path, old, new):
            self._changes.entries.append(Change("attributes", path, old, new))

    def _attributes_differ(self, path: str, old: Entry, new: Entry) -> bool:
        if (old.mode, old.uid, old.gid, old.device) != (new.mode, new.uid, new.gid, new.device):
            return True
        # Setting an extended attribute moves this time, and reading them all would be slow.
        if old.ctime_ns == new.ctime_ns:
            return False
        try:
            return self._comparison.old.xattrs(old) != self._comparison.new.xattrs(new)
        except Unreadable as error:
            self._changes.problems.append(Problem(path, str(error)))
            return False

    def _content_differs(self, path: str, old: Entry, new: Entry) -> bool:
        try:
            return not self._comparison.same_content(old, new)
        except Unreadable as error:
            self._changes.problems.append(Problem(path, str(error)))
            return False

    def _is_untouched(self, entry: Entry) -> bool:
        try:
            return self._comparison.is_untouched(entry)
        except Unreadable:
            # The closer look that follows reports it.
            return False


def _identities(fs: FileSystem, found: list[_Found]) -> Iterator[tuple[str, Hashable]]:
    for path, entry in found:
        if entry.kind != Kind.UNREADABLE and (identity := fs.identity(entry)) is not None:
            yield path, (entry.kind, identity)
