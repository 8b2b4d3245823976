# SPDX-License-Identifier: BSD-3-Clause
"""Finds a file by its path, and walks trees. Neither ever leaves the image."""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from ..display import printable
from ..errors import Failure
from .base import FileSystem
from .entry import Entry, Kind
from .problems import Problem, Unreadable

_MOST_LINKS = 40
# Walks recurse, and a restore keeps a descriptor open at each level.
_DEEPEST = 200


class NotFound(Failure):
    pass


@dataclass(frozen=True, slots=True)
class ScopedEntry(Entry):
    """In a tree that has several sets of inode numbers."""

    scope: Hashable = None


def file_id(entry: Entry) -> Hashable:
    """The same for all the names of a file, and for no other in the tree."""
    return (entry.scope, entry.inode) if isinstance(entry, ScopedEntry) else entry.inode


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def rebased(path: str, old: str, new: str) -> str:
    """A path that is within the old directory, as it would be within the new."""
    return (new.rstrip("/") + path.removeprefix(old.rstrip("/"))).rstrip("/") or "/"


def child_path(directory: str, name: str) -> str:
    return f"{directory.rstrip('/')}/{name}"


def resolve(
    fs: FileSystem, path: str, *, follow: bool = False, visited: list[Entry] | None = None
) -> tuple[str, Entry]:
    """Gives the path as the image spells it, and its entry. Links on the way are followed.

    So is one at the end, with `follow` or a final slash. All that decided the result, or the lack
    of one, is added to `visited`.
    """
    visited = [] if visited is None else visited
    visited.append(fs.root)
    trail: list[Entry] = []
    names = _split(fs, path)[::-1]
    links = 0
    while names:
        name = names.pop()
        here = trail[-1] if trail else fs.root
        if here.kind == Kind.UNREADABLE:
            raise Unreadable(f"{_joined(trail)}: {here.error}")
        if here.kind != Kind.DIRECTORY:
            raise NotFound(f"{_joined(trail)} is not a directory")
        if name == "..":
            del trail[-1:]
        elif name not in ("", "."):
            try:
                entry = _find(fs, here, name)
                if entry is None:
                    raise NotFound(f"there is no {child_path(_joined(trail), name)}")
                visited.append(entry)
                is_followed = entry.kind == Kind.SYMLINK and (follow or bool(names))
                target = _split(fs, fs.link_target(entry)) if is_followed else None
            except Unreadable as error:
                raise type(error)(f"{_joined(trail)}: {error}") from None
            if target is None:
                trail.append(entry)
            elif (links := links + 1) > _MOST_LINKS:
                raise NotFound(f"{path} leads round a loop of symbolic links")
            else:
                trail = trail if target[0] else []
                names += target[::-1]
    return _joined(trail), trail[-1] if trail else fs.root


class Walker:
    """Lists each directory at most once, and notes what it cannot list instead of stopping."""

    def __init__(self, fs: FileSystem, problems: list[Problem]) -> None:
        self._fs = fs
        self._problems = problems
        self._seen: set[Hashable] = set()

    def entries(self, path: str, directory: Entry) -> list[Entry] | None:
        try:
            if file_id(directory) in self._seen:
                raise Unreadable("it is damaged (a loop, or a second name, of a directory)")
            if path.count("/") > _DEEPEST:
                raise Unreadable(f"it is more than {_DEEPEST} directories deep")
            self._seen.add(file_id(directory))
            return self._fs.entries(directory)
        except Unreadable as error:
            self._problems.append(Problem(path, str(error)))
            return None

    def tree(self, path: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
        """The entry, and then all that is below it."""
        yield path, entry
        if entry.kind == Kind.DIRECTORY:
            for child in self.entries(path, entry) or ():
                yield from self.tree(child_path(path, child.name), child)


def _split(fs: FileSystem, path: str) -> list[str]:
    if fs.from_windows:
        path = re.sub(r"^[A-Za-z]:(?=/|$)", "", path.replace("\\", "/"))
    return path.split("/")


def _joined(trail: list[Entry]) -> str:
    return "/" + "/".join(entry.name for entry in trail)


def _find(fs: FileSystem, directory: Entry, name: str) -> Entry | None:
    """By its exact name, or else as the only one that a person would take for it."""

    def loosely(text: str) -> str:
        shown = printable(unicodedata.normalize("NFC", text))
        return shown.lower() if fs.from_windows else shown

    entries = fs.entries(directory)
    matches = [entry for entry in entries if entry.name == name]
    wanted = loosely(name)
    matches = matches or [entry for entry in entries if loosely(entry.name) == wanted]
    return matches[0] if len(matches) == 1 else None
