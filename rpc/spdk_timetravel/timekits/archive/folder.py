# SPDX-License-Identifier: BSD-3-Clause
"""Keeps an archive's objects as files."""

import errno
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from ..errors import Failure, Unreachable
from .objects import parse_name
from .storage import Damage, Lock, Stored, Taken

_DRAFT = ".draft-"
_ABANDONED_SEC = 3600
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)
_NO_LOCKS = "a folder has no Object Lock. Leave --lock out, or archive to S3"


class Folder:
    def __init__(self, path: str) -> None:
        self.url = os.path.abspath(path)
        self._root = Path(self.url)

    def prepare(self, *, locks: bool) -> None:
        if locks:
            raise Failure(_NO_LOCKS)
        # Making the parents too would fill the host's own disk when another is not mounted.
        if not self._root.parent.is_dir():
            raise Failure(f"there is no folder {self._root.parent}. Make it, or mount its disk")
        if self._root.exists() and not self._root.is_dir():
            raise Failure(f"{self.url} is not a folder")
        with self._errors():
            _make_folder(self._root)
            for draft in self._root.glob(f"{_DRAFT}*"):
                with suppress(FileNotFoundError):
                    if draft.stat().st_mtime < time.time() - _ABANDONED_SEC:
                        draft.unlink()

    def entries(self) -> Iterator[Stored]:
        with self._errors():
            for folder in self._root.iterdir():
                if folder.name.isdecimal():
                    # It may be pruned meanwhile.
                    with suppress(FileNotFoundError, NotADirectoryError):
                        yield from map(self._entry, self._names_in(folder.name))

    def read(self, entry: Stored, limit: int | None = None) -> bytes:
        try:
            with (self._root / entry.name).open("rb") as file:
                return file.read(limit)
        except PermissionError as error:
            raise Failure(f"cannot read {error.filename}: {error.strerror}") from None
        except OSError as error:
            raise Damage(f"{entry.name} cannot be read: {error.strerror}") from None

    def create(self, name: str, content: bytes, lock: Lock | None) -> Stored:
        path = self._root / name
        with self._errors():
            _make_folder(path.parent)
            descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=self._root)
            try:
                with open(descriptor, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(descriptor)
                _publish(draft, path)
            except FileExistsError:
                raise Taken(f"{name} exists already") from None
            finally:
                Path(draft).unlink(missing_ok=True)
            _sync(path.parent)
            return self._entry(name)

    def extend(self, entries: Iterable[Stored], lock: Lock) -> None:
        raise Failure(_NO_LOCKS)

    def erase(self, folder: str) -> None:
        with self._errors():
            for name in sorted(self._names_in(folder), reverse=True):
                (self._root / name).unlink()
            # Someone else's files stay.
            with suppress(OSError):
                (self._root / folder).rmdir()

    def _names_in(self, folder: str) -> Iterator[str]:
        names = (f"{folder}/{file}" for file in os.listdir(self._root / folder))
        return (name for name in names if parse_name(name))

    def _entry(self, name: str) -> Stored:
        status = (self._root / name).lstat()
        return Stored(name, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unreachable(f"{error.filename or self.url}: {error.strerror}") from None


def _publish(draft: str, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # As on exFAT. Only a writer in this very instant could be missed.
        if os.path.lexists(path):
            raise FileExistsError from None
        os.rename(draft, path)


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(mode=0o700, exist_ok=True)
        _sync(path.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
