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
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .. import display, files, interrupts
from ..errors import Failure
from ..progress import Progress
from .base import FileSystem
from .entry import Entry, Kind
from .paths import file_id
from .problems import Problem, Unreadable
from .restore_plan import Item, Outcome, Plan
from .runs import pieces

__all__ = ["Keep", "Outcome", "extract"]

# Longer ones make Linux find huge free pages for its cache, which is slow in a virtual machine.
_LONGEST_WRITE = 256 << 10
_LONGEST_NAME = 255
_OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SPECIAL_KINDS = (Kind.DEVICE, Kind.FIFO, Kind.SOCKET)
# chown takes this to mean "leave it as it is".
_NO_OWNER = 0xFFFFFFFF
_ZEROES = bytes(4 << 20)


class Keep(NamedTuple):
    """What a restore keeps only if it is asked to, since it can give a guest's files power here."""

    owners: bool = False
    xattrs: bool = False


def extract(
    fs: FileSystem,
    path: str,
    entry: Entry,
    output: Path,
    *,
    replace: bool,
    keep: Keep | None = None,
    flush: bool = True,
) -> Outcome:
    """Puts the entry in `output` under its name. Of the root, it puts there what that holds."""
    keep = keep or Keep()
    plan = Plan(fs, path, entry, _SPECIAL_KINDS)
    outcome = plan.outcome
    if plan.is_empty:
        return outcome
    if keep.owners and os.geteuid() != 0:
        for item in (each for top in plan.items for each in top.with_all_below()):
            if item.entry.uid != os.geteuid():
                raise Failure(
                    f"{item.path} belongs to user {item.entry.uid}, so --owners needs root. "
                    "--tar keeps owners without it"
                )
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
        writer = _Writer(fs, root, outcome, progress, replace, keep)
        for item in plan.items:
            writer.write(item, root, ())
        if flush:
            files.sync_file_system(root)
    return outcome


class _Writer:
    def __init__(
        self,
        fs: FileSystem,
        root: int,
        outcome: Outcome,
        progress: Progress,
        replace: bool,
        keep: Keep,
    ) -> None:
        self._fs = fs
        self._root = root
        self._outcome = outcome
        self._progress = progress
        self._replace = replace
        self._keep = keep
        # Nothing in an image can know this name, so as to take it.
        self._partial = f".timekits.{os.urandom(8).hex()}.partial".encode()
        # Where each file was first put, for its other names.
        self._first_names: dict[Hashable, tuple[bytes, ...]] = {}

    def write(self, item: Item, parent: int, trail: tuple[bytes, ...]) -> None:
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

    def _write_directory(self, item: Item, parent: int, trail: tuple[bytes, ...]) -> None:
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

    def _write_leaf(self, item: Item, parent: int, trail: tuple[bytes, ...]) -> None:
        """It gets its name only once it is complete."""
        entry, name = item.entry, trail[-1]
        if not self._replace and _mode(name, parent) is not None:
            raise OSError(errno.EEXIST, "it exists, and only --force replaces it")
        try:
            if entry.kind == Kind.SYMLINK:
                target = self._fs.link_target(entry).encode(errors="surrogateescape")
                os.symlink(target, self._partial, dir_fd=parent)
                self._set_link_attributes(item, parent)
            elif not self._link_to_first_name(entry, parent):
                self._write_file(item, parent)
            self._give_name(name, parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(self._partial, dir_fd=parent)
        self._first_names.setdefault(file_id(entry), trail)

    def _write_file(self, item: Item, parent: int) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        file = os.open(self._partial, flags, 0o600, dir_fd=parent)
        try:
            end = 0
            for extent in item.layout.data:
                for offset, length in pieces(*extent):
                    interrupts.check()
                    data = self._fs.read(item.entry, item.layout, offset, length)
                    if not _ZEROES.startswith(data):
                        end = _write_all(file, data, offset)
                    self._progress.advance(length)
            if end != item.entry.size:
                os.ftruncate(file, item.entry.size)
            self._set_attributes(item, file)
        finally:
            os.close(file)
        self._outcome.written_bytes += item.layout.data_bytes

    def _link_to_first_name(self, entry: Entry, parent: int) -> bool:
        if file_id(entry) not in self._first_names:
            return False
        *folders, name = self._first_names[file_id(entry)]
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

    def _set_attributes(self, item: Item, descriptor: int) -> None:
        """In this order, since a new owner clears setuid and capabilities."""
        entry = item.entry
        # The sticky bit only ever restricts.
        allowed = 0o1777 if entry.kind == Kind.DIRECTORY else 0o777
        if self._keep.owners and self._set_owner(item, descriptor):
            allowed = 0o7777
        elif entry.mode & (stat.S_ISUID | stat.S_ISGID) and entry.kind == Kind.FILE:
            self._outcome.notes.append(Problem(item.path, "restored without setuid and setgid"))
        if self._keep.xattrs:
            self._set_xattrs(item, descriptor)
        try:
            os.utime(descriptor, ns=(entry.atime_ns, entry.mtime_ns))
            os.fchmod(descriptor, entry.mode & allowed)
        except OSError as error:
            message = f"restored without its mode or times: {error.strerror}"
            self._outcome.notes.append(Problem(item.path, message))

    def _set_link_attributes(self, item: Item, parent: int) -> None:
        # A link cannot be opened, and setxattr takes no descriptor of a directory.
        link = f"/proc/self/fd/{parent}/".encode() + self._partial
        if self._keep.owners:
            self._set_owner(item, link)
        if self._keep.xattrs:
            self._set_xattrs(item, link)
        times = (item.entry.atime_ns, item.entry.mtime_ns)
        os.utime(self._partial, ns=times, dir_fd=parent, follow_symlinks=False)

    def _set_owner(self, item: Item, file: int | bytes) -> bool:
        uid, gid = item.entry.uid, item.entry.gid
        try:
            if not (0 <= uid < _NO_OWNER and 0 <= gid < _NO_OWNER):
                raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
            os.chown(file, uid, gid, follow_symlinks=isinstance(file, int))
        except OSError as error:
            message = f"restored without its owner, {uid}:{gid}: {error.strerror}"
            self._outcome.problems.append(Problem(item.path, message))
            return False
        return True

    def _set_xattrs(self, item: Item, file: int | bytes) -> None:
        try:
            xattrs = self._fs.xattrs(item.entry)
        except Unreadable as error:
            message = f"restored without its extended attributes: {error}"
            self._outcome.problems.append(Problem(item.path, message))
            return
        for name, value in xattrs.items():
            try:
                key = name.encode(errors="surrogateescape")
                os.setxattr(file, key, value, follow_symlinks=isinstance(file, int))
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else "its name is invalid"
                message = f"restored without its attribute {name}: {reason}"
                self._outcome.problems.append(Problem(item.path, message))

    def _host_name(self, item: Item) -> bytes:
        name = item.entry.name.encode(errors="surrogateescape")
        if len(name) > _LONGEST_NAME:
            # Windows counts characters, and Linux bytes.
            ending = f"~{hashlib.sha256(name).hexdigest()[:8]}".encode()
            ending += os.path.splitext(name)[1][:16].decode(errors="ignore").encode()
            name = name[: _LONGEST_NAME - len(ending)].decode(errors="ignore").encode() + ending
            message = f"its name is too long, and became {name.decode()}"
            self._outcome.notes.append(Problem(item.path, message))
        return name


def _write_all(file: int, data: bytes, offset: int) -> int:
    """Gives the offset at which it ends."""
    done = 0
    while done < len(data):
        done += os.pwrite(file, memoryview(data)[done : done + _LONGEST_WRITE], offset + done)
    if done > _LONGEST_WRITE:
        # Starts the writing, which would otherwise wait for the final sync, and frees the cache.
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
    return offset + done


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
