# SPDX-License-Identifier: BSD-3-Clause
"""What an archive needs from the place that holds its objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from ..errors import Failure


class Taken(Failure):
    """Another object has the name."""


class Damage(Failure):
    """An object is missing, or is not what the archive says."""


@dataclass(frozen=True, slots=True)
class Stored:
    """The first thing that was ever stored under a name."""

    name: str
    size: int
    # By the storage's clock, which in S3 no writer can set.
    stored_at: datetime
    version: str | None = None
    # Someone has since put a delete marker or another version on top of it.
    is_covered: bool = False


@dataclass(frozen=True)
class Lock:
    mode: str
    until: datetime


class Storage(Protocol):
    """A fault that may pass, and says nothing about the objects, is raised as Unreachable."""

    url: str

    def prepare(self, *, locks: bool) -> None:
        """Called before the first write."""

    def entries(self) -> Iterator[Stored]: ...

    def read(self, entry: Stored, limit: int | None = None) -> bytes:
        """All of it, or its first bytes."""

    def create(self, name: str, content: bytes, lock: Lock | None) -> Stored:
        """Once this returns, the object is whole and durable. Raises Taken, and never replaces."""

    def extend(self, entries: Iterable[Stored], lock: Lock) -> None: ...

    def erase(self, folder: str) -> None:
        """Removes the folder's objects from the last to the first, so what is left is usable."""


def is_archive(url: str) -> bool:
    """HOST or HOST:PATH, given by mistake, must not become a folder on the host that is at risk."""
    start, slash, _ = url.partition("/")
    return url.startswith("s3://") or (bool(slash) and ":" not in start)


def open_storage(url: str) -> Storage:
    """Touches nothing yet."""
    if url.startswith("s3://"):
        from .bucket import Bucket

        return Bucket(url)
    if "://" in url or url.startswith("unix:") or not url:
        raise Failure(f"{url!r} is not an archive. Give s3://BUCKET/PREFIX or a folder")
    from .folder import Folder

    return Folder(url)
