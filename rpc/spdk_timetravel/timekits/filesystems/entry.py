# SPDX-License-Identifier: BSD-3-Clause
"""What is known of a file, whichever file system holds it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from ..client import Json

# The seconds that can be written with a year of four digits, in every time zone.
_EARLIEST, _LATEST = -30610137600, 253402128000


class Kind(StrEnum):
    FILE = "file"
    DIRECTORY = "directory"
    SYMLINK = "symlink"
    DEVICE = "device"
    FIFO = "fifo"
    SOCKET = "socket"
    UNREADABLE = "unreadable"


@dataclass(frozen=True, slots=True)
class Entry:
    # Safe as one part of a path, and unique in its directory. Bytes that are not UTF-8 are escaped
    # as Python does for file names.
    name: str
    inode: int
    kind: Kind
    size: int = 0
    mode: int = 0
    uid: int = 0
    gid: int = 0
    links: int = 1
    mtime_ns: int = 0
    atime_ns: int = 0
    # When its record last changed. 0 if the file system does not say.
    ctime_ns: int = 0
    # Of a device: "b" or "c", then its major and minor numbers.
    device: tuple[str, int, int] | None = None
    # Given only where nothing else tells a new file from a renamed one.
    created_ns: int = 0
    # What the image calls it, if that could not be its name.
    stored_name: str | None = None
    # Why its kind is UNREADABLE.
    error: str = ""

    @property
    def mtime(self) -> str:
        microseconds = min(max(self.mtime_ns // 1000, _EARLIEST * 10**6), _LATEST * 10**6)
        moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
        return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"

    def as_json(self) -> Json:
        return {
            "type": self.kind,
            "size_bytes": self.size,
            "mode": f"{self.mode:04o}",
            "uid": self.uid,
            "gid": self.gid,
            "mtime": self.mtime,
            "inode": self.inode,
        }
