# SPDX-License-Identifier: BSD-3-Clause
"""Writes a file or a tree of an image as a POSIX tar stream, with all that tar can say of it."""

import tarfile
from collections.abc import Hashable
from typing import BinaryIO

from .. import interrupts
from ..extents import Extent, Extents
from ..progress import Progress
from .base import FileSystem
from .entry import Entry, Kind
from .paths import file_id
from .problems import Problem, Unreadable
from .restore_plan import Item, Outcome, Plan
from .runs import pieces

_BLOCK = tarfile.BLOCKSIZE
_TYPES = {
    Kind.FILE: tarfile.REGTYPE,
    Kind.DIRECTORY: tarfile.DIRTYPE,
    Kind.SYMLINK: tarfile.SYMTYPE,
    Kind.FIFO: tarfile.FIFOTYPE,
}


def write_tar(fs: FileSystem, path: str, entry: Entry, stream: BinaryIO) -> Outcome:
    """The members have the names that extract() would give the files."""
    plan = Plan(fs, path, entry, (Kind.SOCKET,))
    start = len(path.rpartition("/")[0]) + 1
    with Progress("Restoring", plan.data_bytes) as progress:
        writer = _Writer(fs, stream, plan.outcome, progress)
        for top in plan.items:
            for item in top.with_all_below():
                writer.write(item, item.path[start:])
    stream.write(bytes(2 * _BLOCK))
    stream.flush()
    return plan.outcome


class _Writer:
    def __init__(
        self, fs: FileSystem, stream: BinaryIO, outcome: Outcome, progress: Progress
    ) -> None:
        self._fs = fs
        self._stream = stream
        self._outcome = outcome
        self._progress = progress
        self._first_names: dict[Hashable, str] = {}

    def write(self, item: Item, name: str) -> None:
        interrupts.check()
        entry = item.entry
        try:
            header = self._header(item, name)
            if header.type == tarfile.REGTYPE:
                self._write_file(item, header)
            else:
                self._write_header(header)
        except Unreadable as error:
            self._outcome.problems.append(Problem(item.path, str(error)))
            return
        self._outcome.restored[entry.kind] += 1
        if entry.kind != Kind.DIRECTORY:
            self._first_names.setdefault(file_id(entry), name)

    def _header(self, item: Item, name: str) -> tarfile.TarInfo:
        entry, header = item.entry, tarfile.TarInfo(name)
        header.mode, header.uid, header.gid = entry.mode, entry.uid, entry.gid
        header.mtime = min(max(entry.mtime_ns // 10**9, 0), 8**11 - 1)
        extended = {"mtime": _seconds(entry.mtime_ns), "atime": _seconds(entry.atime_ns)}
        if first := self._first_names.get(file_id(entry)):
            header.type, header.linkname = tarfile.LNKTYPE, first
        elif entry.kind == Kind.DEVICE:
            if entry.device is None or max(entry.device[1:]) >= 8**7:
                raise Unreadable("it is damaged (a device without usable numbers)")
            letter, header.devmajor, header.devminor = entry.device
            header.type = tarfile.BLKTYPE if letter == "b" else tarfile.CHRTYPE
        else:
            header.type = _TYPES[entry.kind]
            if entry.kind == Kind.SYMLINK:
                header.linkname = self._fs.link_target(entry)
        header.pax_headers = extended | self._xattrs(item)
        return header

    def _xattrs(self, item: Item) -> dict[str, str]:
        try:
            xattrs = self._fs.xattrs(item.entry)
        except Unreadable as error:
            message = f"restored without its extended attributes: {error}"
            self._outcome.problems.append(Problem(item.path, message))
            return {}
        fields = {}
        for name, value in xattrs.items():
            # As GNU tar escapes them. tarfile takes only names that are UTF-8.
            key = name.replace("%", "%25").replace("=", "%3D").encode(errors="backslashreplace")
            fields[f"SCHILY.xattr.{key.decode()}"] = value.decode(errors="surrogateescape")
        return fields

    def _write_file(self, item: Item, header: tarfile.TarInfo) -> None:
        entry = item.entry
        data = _in_whole_blocks(item)
        parts = [piece for extent in data for piece in pieces(*extent)]
        # Most files are one piece, so one that cannot be read is left out, and not cut short.
        first = self._fs.read(entry, item.layout, *parts[0]) if parts else b""
        prefix = _make_sparse(header, entry.size, [*data]) if data.total < entry.size else b""
        header.size = len(prefix) + data.total
        self._write_header(header)
        self._stream.write(prefix)
        self._stream.write(first)
        self._progress.advance(len(first))
        failure = None
        for offset, length in parts[1:]:
            interrupts.check()
            try:
                self._stream.write(self._fs.read(entry, item.layout, offset, length))
            except Unreadable as error:
                failure = failure or error
                self._stream.write(bytes(length))
            self._progress.advance(length)
        self._stream.write(bytes(-header.size % _BLOCK))
        if failure:
            raise Unreadable(f"the archive has zeroes in place of part of it: {failure}")
        self._outcome.written_bytes += item.layout.data_bytes

    def _write_header(self, header: tarfile.TarInfo) -> None:
        self._stream.write(header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape"))


def _in_whole_blocks(item: Item) -> Extents:
    """GNU tar takes each extent but the last to fill its blocks."""
    extents = Extents()
    for offset, length in item.layout.data:
        start, end = offset - offset % _BLOCK, offset + length
        extents.add(start, min(end + -end % _BLOCK, item.entry.size) - start)
    return extents


def _make_sparse(header: tarfile.TarInfo, size: int, data: list[Extent]) -> bytes:
    """GNU's format 1.0, which bsdtar and Python read too. Gives the map that precedes the data."""
    header.pax_headers = {
        "GNU.sparse.major": "1",
        "GNU.sparse.minor": "0",
        "GNU.sparse.name": header.name,
        "GNU.sparse.realsize": str(size),
        **header.pax_headers,
    }
    header.name = "GNUSparseFile.0/data"
    extents = [*data, (size, 0)]
    text = f"{len(extents)}\n" + "".join(f"{offset}\n{length}\n" for offset, length in extents)
    return text.encode() + bytes(-len(text) % _BLOCK)


def _seconds(nanoseconds: int) -> str:
    whole, fraction = divmod(abs(nanoseconds), 10**9)
    return f"{'-' * (nanoseconds < 0)}{whole}.{fraction:09}"
