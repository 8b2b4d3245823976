# SPDX-License-Identifier: BSD-3-Clause
"""Lists all that a restore is to write, for its progress bar and to see that there is room."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from .base import FileSystem
from .entry import Entry, Kind
from .mounts import as_mounted
from .paths import Walker, child_path, file_id
from .problems import Problem, Unreadable
from .runs import Layout


@dataclass
class Outcome:
    restored: Counter[Kind] = field(default_factory=Counter)
    written_bytes: int = 0
    # What was not restored, and what was on purpose left out or restored otherwise.
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


@dataclass(slots=True)
class Item:
    path: str
    entry: Entry
    layout: Layout
    children: list["Item"]

    def with_all_below(self) -> Iterator["Item"]:
        yield self
        for child in self.children:
            yield from child.with_all_below()


class Plan:
    def __init__(self, fs: FileSystem, path: str, entry: Entry, left_out: tuple[Kind, ...]) -> None:
        self._fs = fs
        self._left_out = left_out
        self.outcome = Outcome()
        self._walker = Walker(fs, self.outcome.problems)
        self._layouts: dict[Hashable, Layout] = {}
        self.data_bytes = 0
        top = self._add(path, entry)
        # The root has no name, so what it holds is restored in its place.
        self.items = [] if top is None else top.children if entry is fs.root else [top]
        self.is_empty = top is None

    def _add(self, path: str, entry: Entry) -> Item | None:
        if entry.kind in self._left_out:
            self.outcome.notes.append(Problem(path, f"left out, as it is a {entry.kind}"))
            return None
        if entry.stored_name is not None:
            message = f"its name in the image, '{entry.stored_name}', is unsafe or taken"
            self.outcome.notes.append(Problem(path, message))
        if entry.kind == Kind.DIRECTORY:
            if (entries := self._walker.entries(path, entry)) is None:
                return None
            children = [self._add(child_path(path, child.name), child) for child in entries]
            return Item(path, as_mounted(self._fs, entry), Layout(), [*filter(None, children)])
        if entry.kind in (Kind.DEVICE, Kind.FIFO):
            return Item(path, entry, Layout(), [])
        key = file_id(entry)
        if key not in self._layouts or entry.kind == Kind.UNREADABLE:
            try:
                self._layouts[key] = self._fs.layout(entry)
            except Unreadable as error:
                self.outcome.problems.append(Problem(path, str(error)))
                return None
            if entry.kind == Kind.FILE:
                self.data_bytes += self._layouts[key].data_bytes
        return Item(path, entry, self._layouts[key], [])
