# SPDX-License-Identifier: BSD-3-Clause
"""Copies a file or a tree out of an image, into one directory and nowhere else.

Every call on the host names one safe part of a path, relative to a descriptor of its directory,
and follows no symbolic link. So nothing in the image, or already in the directory, leads outside.
"""

import errno
import hashlib
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import display, files, interrupts
from ..errors import Failure
from ..progress import Progress
from .base import FileSystem
from .entry import Entry, Kind
from .paths import Walker, child_path
from .problems import Problem, Unreadable
from .runs import Layout, pieces

_LONGEST_NAME = 255
_OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SPECIAL_KINDS = (Kind.DEVICE, Kind.FIFO, Kind.SOCKET)


@dataclass
class Outcome:
    restored: Counter[Kind] = field(default_factory=Counter)
    written_bytes: int = 0
    # What was not restored, and what was on purpose left out or restored otherwise.
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


@dataclass(slots=True)
class _Item:
    path: str
    entry: Entry
    layout: Layout | None
    children: list["_Item"]


def extract(fs: FileSystem, path: str, entry: Entry, output: Path, *, replace: bool) -> Outcome:
    """Puts the entry in `output` under its name. Of the root, it puts there what that holds."""
    outcome = Outcome()
    plan = _Plan(fs, outcome)
    top = plan.add(path, entry)
    if top is None:
        return outcome
    existing = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise Failure(f"{existing} is not a directory")
    if plan.data_bytes > (free := shutil.disk_usage(existing).free):
        raise Failure(
            f"{path} has {display.size(plan.data_bytes)} of data, and {output} has room for "
            f"{display.size(free)}. Restore less, or somewhere else"
        )
    output.mkdir(parents=True, exist_ok=True)
    with (
        _closing(os.open(output, os.O_RDONLY | os.O_DIRECTORY)) as root,
        Progress("Restoring", plan.data_bytes) as progress,
    ):
        writer = _Writer(fs, root, outcome, progress, replace)
        for item in top.children if entry is fs.root else [top]:
            writer.write(item, root, ())
        files.sync_file_system(root)
    return outcome


class _Plan:
    """Lists everything first, for the progress bar, and to see that there is room."""

    def __init__(self, fs: FileSystem, outcome: Outcome) -> None:
        self._fs = fs
        self._outcome = outcome
        self._walker = Walker(fs, outcome.problems)
        self._layouts: dict[int, Layout] = {}
        self.data_bytes = 0

    def add(self, path: str, entry: Entry) -> _Item | None:
        if entry.kind in _SPECIAL_KINDS:
            self._outcome.notes.append(Problem(path, f"left out, as it is a {entry.kind}"))
            return None
        if entry.kind == Kind.DIRECTORY:
            if (entries := self._walker.entries(path, entry)) is None:
                return None
            children = [self.add(child_path(path, child.name), child) for child in entries]
            return _Item(path, entry, None, [child for child in children if child])
        if entry.inode not in self._layouts:
            try:
                self._layouts[entry.inode] = self._fs.layout(entry)
            except Unreadable as error:
                self._outcome.problems.append(Problem(path, str(error)))
                return None
            if entry.kind == Kind.FILE:
                self.data_bytes += self._layouts[entry.inode].data_bytes
        return _Item(path, entry, self._layouts[entry.inode], [])


class _Writer:
    def __init__(
        self, fs: FileSystem, root: int, outcome: Outcome, progress: Progress, replace: bool
    ) -> None:
        self._fs = fs
        self._root = root
        self._outcome = outcome
        self._progress = progress
        self._replace = replace
        # Nothing in an image can know this name, so as to take it.
        self._partial = f".timekits.{os.urandom(8).hex()}.partial".encode()
        # Where each file was first put, for its other names.
        self._first_names: dict[int, tuple[bytes, ...]] = {}

    def write(self, item: _Item, parent: int, trail: tuple[bytes, ...]) -> None:
        """`trail` leads from the root to `parent`."""
        interrupts.check()
        name = self._host_name(item)
        try:
            if item.entry.kind == Kind.DIRECTORY:
                self._write_directory(item, parent, (*trail, name))
            else:
                self._write_leaf(item, parent, (*trail, name))
            self._outcome.restored[item.entry.kind] += 1
        except Unreadable as error:
            self._outcome.problems.append(Problem(item.path, str(error)))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Failure(f"stopped at {item.path}: {error.strerror}") from None
            self._outcome.problems.append(Problem(item.path, f"not written: {error.strerror}"))

    def _write_directory(self, item: _Item, parent: int, trail: tuple[bytes, ...]) -> None:
        existing = _mode(trail[-1], parent)
        if existing is None:
            os.mkdir(trail[-1], 0o700, dir_fd=parent)
        elif not stat.S_ISDIR(existing):
            raise OSError(errno.EEXIST, "something that is not a directory has its name")
        with _closing(os.open(trail[-1], _OPEN_DIRECTORY, dir_fd=parent)) as directory:
            for child in item.children:
                self.write(child, directory, trail)
            # One that was there already is the user's.
            if existing is None:
                self._set_attributes(item, directory)

    def _write_leaf(self, item: _Item, parent: int, trail: tuple[bytes, ...]) -> None:
        """It gets its name only once it is complete."""
        entry, name = item.entry, trail[-1]
        if not self._replace and _mode(name, parent) is not None:
            raise OSError(errno.EEXIST, "it exists, and only --force replaces it")
        try:
            if entry.kind == Kind.SYMLINK:
                target = self._fs.link_target(entry).encode(errors="surrogateescape")
                os.symlink(target, self._partial, dir_fd=parent)
                times = (entry.atime_ns, entry.mtime_ns)
                os.utime(self._partial, ns=times, dir_fd=parent, follow_symlinks=False)
            elif not self._link_to_first_name(entry, parent):
                self._write_file(item, parent)
            self._give_name(name, parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(self._partial, dir_fd=parent)
        self._first_names.setdefault(entry.inode, trail)

    def _write_file(self, item: _Item, parent: int) -> None:
        assert item.layout
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(self._partial, flags, 0o600, dir_fd=parent), "wb") as file:
            file.truncate(item.entry.size)
            for extent in item.layout.data:
                for offset, length in pieces(*extent):
                    interrupts.check()
                    data = self._fs.read(item.entry, item.layout, offset, length)
                    if data != bytes(length):
                        file.seek(offset)
                        file.write(data)
                    self._progress.advance(length)
            file.flush()
            self._set_attributes(item, file.fileno())
        self._outcome.written_bytes += item.layout.data_bytes

    def _link_to_first_name(self, entry: Entry, parent: int) -> bool:
        if entry.inode not in self._first_names:
            return False
        *folders, name = self._first_names[entry.inode]
        try:
            with ExitStack() as stack:
                source = self._root
                for folder in folders:
                    opened = os.open(folder, _OPEN_DIRECTORY, dir_fd=source)
                    source = stack.enter_context(_closing(opened))
                os.link(
                    name, self._partial, src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False
                )
        except OSError:
            # The host's file system has no hard links, or no more for this file. A copy will do.
            return False
        return True

    def _give_name(self, name: bytes, parent: int) -> None:
        if not self._replace:
            try:
                # Unlike a rename, a link never replaces what has appeared in the meantime.
                os.link(
                    self._partial, name, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False
                )
            except OSError:
                if _mode(name, parent) is not None:
                    raise
            else:
                return
        os.rename(self._partial, name, src_dir_fd=parent, dst_dir_fd=parent)

    def _set_attributes(self, item: _Item, descriptor: int) -> None:
        entry = item.entry
        if entry.mode & (stat.S_ISUID | stat.S_ISGID) and entry.kind == Kind.FILE:
            self._outcome.notes.append(Problem(item.path, "restored without setuid and setgid"))
        # The sticky bit only ever restricts.
        allowed = 0o1777 if entry.kind == Kind.DIRECTORY else 0o777
        try:
            os.utime(descriptor, ns=(entry.atime_ns, entry.mtime_ns))
            os.fchmod(descriptor, entry.mode & allowed)
        except OSError as error:
            message = f"restored without its mode or times: {error.strerror}"
            self._outcome.notes.append(Problem(item.path, message))

    def _host_name(self, item: _Item) -> bytes:
        if (stored := item.entry.stored_name) is not None:
            message = f"its name in the image, '{stored}', is unsafe or taken"
            self._outcome.notes.append(Problem(item.path, message))
        name = item.entry.name.encode(errors="surrogateescape")
        if len(name) > _LONGEST_NAME:
            # Windows counts characters, and Linux bytes.
            ending = f"~{hashlib.sha256(name).hexdigest()[:8]}".encode()
            ending += os.path.splitext(name)[1][:16].decode(errors="ignore").encode()
            name = name[: _LONGEST_NAME - len(ending)].decode(errors="ignore").encode() + ending
            message = f"its name is too long, and became {name.decode()}"
            self._outcome.notes.append(Problem(item.path, message))
        return name


def _mode(name: bytes, directory: int) -> int | None:
    try:
        return os.lstat(name, dir_fd=directory).st_mode
    except FileNotFoundError:
        return None


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
