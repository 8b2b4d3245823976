# SPDX-License-Identifier: BSD-3-Clause
"""Reads a guest's /etc/fstab and /etc/crypttab, and matches their names for devices."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from uuid import UUID

from .base import FileSystem
from .candidates import Candidate
from .entry import Entry, Kind
from .paths import NotFound, child_path, resolve
from .problems import Unreadable
from .sandbox.appliance import mapper_name

# A guest with more is read as if it had no fstab, so its other partitions are named as unread.
_LARGEST_TABLE = 1 << 20
_MOST_MOUNTS = 256
_NETWORK_TYPES = ("nfs", "nfs4", "cifs", "smb3", "ceph", "glusterfs", "9p", "virtiofs")
_TAGS = {"uuid": "UUID", "label": "LABEL", "partuuid": "PARTUUID", "partlabel": "PARTLABEL"}
# A name such as /dev/sdb1 does not say which disk it is. The one with the root is taken as first.
_FIRST_DISK = re.compile(r"/dev/(?:(?:sd|vd|xvd|hd)a|nvme0n1p?|mmcblk0p?)(\d{0,3})")


@dataclass(frozen=True)
class Line:
    source: str
    options: Mapping[str, str]

    @property
    def is_bind(self) -> bool:
        return "bind" in self.options or "rbind" in self.options

    @property
    def is_on_a_disk(self) -> bool:
        return self.source.startswith("/dev/") or self.source.partition("=")[0] in _TAGS.values()


@dataclass(frozen=True)
class Fstab:
    # By mount point.
    lines: Mapping[str, Line] = field(default_factory=dict)
    # The source of each device in /dev/mapper that crypttab unlocks.
    encrypted: Mapping[str, str] = field(default_factory=dict)


def read_fstab(fs: FileSystem, top: str, visited: list[Entry] | None = None) -> Fstab | None:
    """Of the system whose root is at `top`. None if it mounts nothing, or cannot be read."""
    lines = {}
    for source, point, kind, options, *_ in _rows(fs, child_path(top, "etc/fstab"), visited):
        pairs = (option.partition("=") for option in options.split(","))
        line = Line(_as_tag(source), {name: value for name, _, value in pairs})
        has_files = line.is_on_a_disk or line.is_bind or kind in _NETWORK_TYPES
        if has_files and point.startswith("/") and kind != "swap" and "\0" not in point:
            lines[normal(point)] = line
    if not 0 < len(lines) <= _MOST_MOUNTS:
        return None
    rows = _rows(fs, child_path(top, "etc/crypttab"), visited)
    return Fstab(lines, {f"/dev/mapper/{name}": _as_tag(source) for name, source, *_ in rows})


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def names(source: str, found: Candidate, fs: FileSystem | None = None) -> bool:
    """Does that source mean the candidate? `fs` has the UUID and label of FAT and NTFS."""
    part = found.partition
    tag, _, value = source.partition("=")
    uuid, label = (fs.uuid, fs.label) if fs else (found.uuid, found.label)
    if tag in ("UUID", "LABEL"):
        return bool(value) and (value.lower() == uuid.lower() if tag == "UUID" else value == label)
    if part.volume:
        paths = (
            part.volume,
            f"mapper/{mapper_name(part.volume)}",
            f"disk/by-id/dm-uuid-{part.uuid}",
        )
        return source.removeprefix("/dev/") in paths
    if tag in ("PARTUUID", "PARTLABEL"):
        is_same = value.lower() == part.uuid.lower() if tag == "PARTUUID" else value == part.name
        return bool(value) and is_same
    device = _FIRST_DISK.fullmatch(source)
    return bool(device and int(device[1] or 0) == part.number)


def _as_tag(source: str) -> str:
    """Ubuntu's installer writes /dev/disk/by-uuid/X for UUID=X, and so on."""
    if link := re.fullmatch(rf"/dev/disk/by-({'|'.join(_TAGS)})/(.*)", source):
        return f"{_TAGS[link[1]]}=" + _unescaped(link[2], "x([0-9a-f]{2})", 16)
    # What is unlocked is found through what locks it.
    if luks := re.match(r"/dev/disk/by-id/dm-uuid-CRYPT-LUKS.-([0-9a-f]{32})-", source):
        return f"UUID={UUID(luks[1])}"
    source = source.replace("/dev/disk/by-id/dm-name-", "/dev/mapper/")
    tag, equals, value = source.partition("=")
    return tag + equals + value.strip("\"'")


def _rows(fs: FileSystem, path: str, visited: list[Entry] | None) -> Iterator[list[str]]:
    """Each has at least four fields."""
    try:
        entry = resolve(fs, path, follow=True, visited=visited)[1]
        if entry.kind != Kind.FILE or entry.size > _LARGEST_TABLE:
            return
        content = b"".join(fs.content(entry))
    except (NotFound, Unreadable):
        return
    for row in content.removeprefix(b"\xef\xbb\xbf").splitlines():
        fields = [each.decode(errors="surrogateescape") for each in row.split()]
        if len(fields) > 1 and not fields[0].startswith("#"):
            yield [*(_unescaped(each, "([0-3][0-7]{2})", 8) for each in fields), "", ""]


def _unescaped(text: str, digits: str, base: int) -> str:
    data = re.sub(
        rb"\\" + digits.encode(),
        lambda match: bytes([int(match[1], base)]),
        text.encode(errors="surrogateescape"),
    )
    return data.decode(errors="surrogateescape")
