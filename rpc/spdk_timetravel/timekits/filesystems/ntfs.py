# SPDX-License-Identifier: BSD-3-Clause
"""NTFS."""

import struct
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from ..extents import Extent, Extents
from .base import Journal
from .entry import Entry, Kind
from .ntfs_records import Attribute, Records
from .problems import Unreadable
from .region import Region
from .runs import Layout, Run, address_of, pieces
from .sleuthkit_base import SleuthKitFileSystem

_MFT, _LOG_FILE, _VOLUME, _FIRST_USER_RECORD = 0, 2, 3, 16
# Attributes, by type and name.
_VOLUME_INFORMATION, _DATA, _REPARSE_POINT = (0x70, ""), (0x80, ""), (0xC0, "")
_INDEX_ROOT, _INDEX_BLOCKS, _INDEX_BITMAP = (0x90, "$I30"), (0xA0, "$I30"), (0xB0, "$I30")
_CLUSTERS_COMPRESSED_TOGETHER = 16
_JUNCTION, _SYMLINK, _LINUX_SYMLINK = 0xA0000003, 0xA000000C, 0xA000001D
_LARGEST_REPARSE_POINT = 16384
_VOLUME_DIRTY = 0x1
_LOG_CLOSED, _LOG_CLEAN = 0xFFFF, 0x2


class Ntfs(SleuthKitFileSystem):
    name = "NTFS"
    library_type = "TSK_FS_TYPE_NTFS"
    from_windows = True

    def record(self, entry: Entry) -> Extent:
        size = self._records.size
        return address_of(self._records.mft.runs, entry.inode * size), size

    def identity(self, entry: Entry) -> Hashable:
        times_reused = self.region.read(self.record(entry)[0] + 16, 2)
        return entry.inode, times_reused

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        if not layout.compressed:
            return super().read(entry, layout, offset, length)
        with self._library.calling():
            file = self._file(entry.inode)
            info = _library_data(file).info
            data: bytes = file.read_random(offset, length, int(info.type), info.id)
        # It stops where the initialized part does.
        return data.ljust(length, b"\0")

    def _open(self, region: Region) -> None:
        super()._open(region)
        unit = self._block_size
        clusters = int.from_bytes(region.read(64, 1), signed=True)
        size = clusters * unit if clusters > 0 else 1 << -clusters
        if not 512 <= size <= 65536:
            raise Unreadable("its boot sector is damaged")
        with self._library.calling():
            file = self._file(_MFT)
            mft = [Run(r.offset * unit, r.len * unit, r.addr * unit) for r in _library_data(file)]
        self._records = Records(region, mft, size, unit)

    def _examine_journal(self) -> Journal:
        records = self._records
        try:
            volume = records.start_of(records.attributes(_VOLUME).get(_VOLUME_INFORMATION), 12)
            restart = records.start_of(records.attributes(_LOG_FILE).get(_DATA), 512)
        except Unreadable as error:
            return Journal("dirty", f"has a journal that cannot be read: {error}")
        if int.from_bytes(volume[10:12], "little") & _VOLUME_DIRTY:
            return Journal("dirty", "is marked dirty, and may have an unreplayed journal")
        # Windows does not mark a volume that is merely mounted, but it holds the log open.
        area = restart[int.from_bytes(restart[24:26], "little") :]
        if restart.startswith((b"RSTR", b"CHKD")) and len(area) >= 16:
            client, flags = struct.unpack_from("<12xHH", area)
            if client != _LOG_CLOSED and not flags & _LOG_CLEAN:
                return Journal("dirty", "was in use, and may have an unreplayed journal")
        return Journal("clean")

    def _listed(self, name: str, file: Any) -> Entry | None:
        is_metadata = file.info.name.meta_addr < _FIRST_USER_RECORD
        return None if is_metadata else super()._listed(name, file)

    def _amend(self, entry: Entry) -> Entry:
        attributes = self._records.attributes(entry.inode)
        if (target := self._reparse_target(attributes.get(_REPARSE_POINT))) is not None:
            size = len(target.encode(errors="surrogateescape"))
            return replace(entry, kind=Kind.SYMLINK, size=size, mode=0o777)
        if entry.kind == Kind.DIRECTORY:
            return entry
        if _DATA not in attributes or attributes[_DATA].size >= 1 << 63:
            raise Unreadable("it is damaged (its record has no content)")
        # The library may give the size of another stream.
        return replace(entry, size=attributes[_DATA].size)

    def _layout(self, entry: Entry) -> Layout:
        attributes = self._records.attributes(entry.inode)
        if (target := self._reparse_target(attributes.get(_REPARSE_POINT))) is not None:
            return Layout.of_bytes(target.encode(errors="surrogateescape"), entry.size)
        if entry.kind == Kind.DIRECTORY:
            return attributes[_INDEX_BLOCKS].layout() if _INDEX_BLOCKS in attributes else Layout()
        data = attributes[_DATA]
        layout = data.layout()
        if not layout.data and _REPARSE_POINT in attributes:
            raise Unreadable(
                "Windows keeps its content elsewhere (CompactOS, deduplication or a cloud)"
            )
        if not data.is_compressed:
            return layout
        with self._library.calling():
            file = self._file(entry.inode)
            if sum(run.len for run in _library_data(file)) * self._block_size < data.size:
                raise Unreadable("it is compressed, in more fragments than The Sleuth Kit follows")
        unit = _CLUSTERS_COMPRESSED_TOGETHER * self._block_size
        return Layout(layout.runs, _whole_units(layout.runs, unit, data.size), compressed=True)

    def _reparse_target(self, attribute: Attribute | None) -> str | None:
        """With forward slashes, if the file is a symbolic link or a junction."""
        data = self._records.start_of(attribute, _LARGEST_REPARSE_POINT)
        tag = int.from_bytes(data[:4], "little")
        if tag == _LINUX_SYMLINK:
            return data[12:].decode(errors="surrogateescape")
        if tag not in (_JUNCTION, _SYMLINK) or len(data) < 16:
            return None
        offset, length = struct.unpack_from("<HH", data, 8)
        target = data[20 if tag == _SYMLINK else 16 :][offset : offset + length]
        return target.decode("utf-16-le", "replace").removeprefix("\\??\\").replace("\\", "/")

    def _check_directory(self, directory: Entry) -> None:
        layout = self.layout(directory)
        if not layout.runs:
            return
        attributes = self._records.attributes(directory.inode)
        root = self._records.start_of(attributes.get(_INDEX_ROOT), 12)
        bitmap = self._records.start_of(attributes.get(_INDEX_BITMAP), 1 << 16)
        size = max(512, int.from_bytes(root[8:12], "little"))
        in_use = int.from_bytes(bitmap, "little")
        for run in layout.runs:
            for offset, length in pieces(run.offset, run.length):
                data = self.region.read(run.address + offset - run.offset, length)
                for start in range(-offset % size, length, size):
                    if (
                        in_use >> (offset + start) // size & 1
                        and data[start : start + 4] != b"INDX"
                    ):
                        raise Unreadable("it is damaged (a block of the directory is invalid)")


def _library_data(file: Any) -> Any:
    for attribute in file:
        if (int(attribute.info.type), attribute.info.name or "") == _DATA:
            return attribute
    raise Unreadable("it is damaged (its record has no content)")


def _whole_units(runs: tuple[Run, ...], unit: int, size: int) -> tuple[Extent, ...]:
    """A unit of compression that has any block is data throughout."""
    units = Extents()
    for offset, length, _ in runs:
        start = offset - offset % unit
        units.add(start, min(size, offset + length + -(offset + length) % unit) - start)
    return tuple(units)
