# SPDX-License-Identifier: BSD-3-Clause
"""NTFS."""

import struct
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

from ..extents import Extent, Extents
from .base import Journal
from .entry import Entry, Kind
from .libfsntfs import Expander
from .mapped import MappedFileSystem, checked_root, entry_or_error, windows_mode
from .names import from_utf16, made_safe, without_half_pairs
from .ntfs_records import DATA, INDEX_BLOCKS, Record, Records, split_reference
from .partitions import Partition
from .problems import Damaged, Unreadable
from .region import Region
from .runs import Layout, Run

_LOG_FILE, _VOLUME, _ROOT, _FIRST_USER_RECORD = 2, 3, 5, 16
_LARGEST_CLUSTER = 2 << 20
# Attributes, by type and name.
_STANDARD, _VOLUME_NAME, _VOLUME_INFORMATION = (0x10, ""), (0x60, ""), (0x70, "")
_REPARSE_POINT, _EXTENDED = (0xC0, ""), (0xE0, "")
_COMPACT_DATA, _LZX = (0x80, "WofCompressedData"), b"\1"
_CLUSTERS_COMPRESSED_TOGETHER = 16
_JUNCTION, _SYMLINK, _LINUX_SYMLINK, _COMPACT_OS = 0xA0000003, 0xA000000C, 0xA000001D, 0x80000017
_LINUX_SPECIALS = {
    0x80000023: Kind.SOCKET,
    0x80000024: Kind.FIFO,
    0x80000025: Kind.DEVICE,
    0x80000026: Kind.DEVICE,
}
_LINUX_BLOCK_DEVICE = 0x80000026
_LARGEST_REPARSE_POINT = 16384
# ntfs-3g makes a symbolic link as a system file that starts so.
_SYSTEM_FILE, _INTERIX_LINK = 0x4, b"IntxLNK\1"
_LARGEST_XATTR = 65536
_LINUX_NAMESPACES = ("user.", "trusted.", "security.", "system.")
_VOLUME_DIRTY = 0x1
_LOG_CLOSED, _LOG_CLEAN = 0xFFFF, 0x2
# Times count tenths of microseconds from 1601.
_UNIX_EPOCH = 116444736000000000


class Ntfs(MappedFileSystem):
    name = "NTFS"
    from_windows = True

    def __init__(self, region: Region, partition: Partition) -> None:
        super().__init__(region, partition)
        boot = region.read(0, 512)
        sector, sectors, table, clusters, serial = struct.unpack_from("<11xHB34xQ8xb7xQ", boot)
        # In both, a value that would not fit is stored as its negative logarithm.
        self._cluster_size: int = sector * (sectors if sectors <= 128 else 1 << 256 - sectors)
        size = clusters * self._cluster_size if clusters > 0 else 1 << -clusters
        if not (
            self._cluster_size.bit_count() == size.bit_count() == 1
            and 256 <= self._cluster_size <= _LARGEST_CLUSTER
            and 512 <= size <= 65536
        ):
            raise Unreadable("its boot sector is damaged")
        self._records = Records(region, table * self._cluster_size, size, self._cluster_size)
        self._expander = Expander(region)
        self.journal = self._examine_journal()
        self.root = checked_root(entry_or_error(self._entry, "", _ROOT))
        self.uuid = f"{serial:016X}"
        # The journal's warning has told of it.
        with suppress(Unreadable):
            label = self._records.start_of(
                self._records.get(_VOLUME).attributes.get(_VOLUME_NAME), 256
            )
            self.label = label.decode("utf-16-le", "replace")

    def entries(self, directory: Entry) -> list[Entry]:
        blocks = self.layout(directory)
        names = self._records.names(self._records.get(directory.inode), blocks)
        found = []
        # In the order of the records, which makes few reads of them.
        for (number, times_reused), name in sorted((split_reference(r), n) for n, r in names):
            if number >= _FIRST_USER_RECORD:
                entry = entry_or_error(self._entry, name, number)
                if not entry.error and times_reused not in (
                    0,
                    self._records.get(number).times_reused,
                ):
                    error = str(Damaged("its record now belongs to another file"))
                    entry = Entry(name, number, Kind.UNREADABLE, error=error)
                found.append(entry)
        return made_safe(found, is_utf16=True)

    def record(self, entry: Entry) -> Extent:
        return self._records.extent(entry.inode)

    def identity(self, entry: Entry) -> Hashable:
        return entry.inode, self._records.get(entry.inode).times_reused

    def read(self, entry: Entry, layout: Layout, offset: int, length: int) -> bytes:
        if not layout.compressed:
            return super().read(entry, layout, offset, length)
        record = self._records.get(entry.inode)
        is_compact = self._reparse_tag(record) == _COMPACT_OS
        written = entry.size if is_compact else record.attributes[DATA].initialized
        count = min(length, written - offset)
        data = self._expander.read(entry.inode, offset, count) if count > 0 else b""
        return data.ljust(length, b"\0")

    def xattrs(self, entry: Entry) -> dict[str, bytes]:
        """Those that Linux's ntfs3 stores, and named streams as ntfs-3g shows them."""
        record = self._records.get(entry.inode)
        found = {
            name: value
            for name, value in self._extended(record).items()
            if name.startswith(_LINUX_NAMESPACES)
        }
        for (kind, name), stream in record.attributes.items():
            if kind == DATA[0] and name not in ("", _COMPACT_DATA[1]):
                if stream.size > _LARGEST_XATTR or stream.is_compressed:
                    raise Unreadable(f"its stream {name} is too large for an extended attribute")
                safe = without_half_pairs(name).replace("\0", "%00")
                found[f"user.{safe}"] = self._records.start_of(stream, _LARGEST_XATTR)
        return found

    def _examine_journal(self) -> Journal:
        records = self._records
        try:
            volume = records.start_of(records.get(_VOLUME).attributes.get(_VOLUME_INFORMATION), 12)
            restart = records.start_of(records.get(_LOG_FILE).attributes.get(DATA), 512)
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

    def _entry(self, name: str, number: int) -> Entry:
        record = self._records.get(number)
        standard = self._records.start_of(record.attributes.get(_STANDARD), 32)
        if len(standard) < 32:
            raise Damaged("its record is invalid")
        modified, changed, accessed = struct.unpack_from("<8xqqq", standard)
        tag = self._reparse_tag(record)
        if (target := self._link_target(record)) is not None:
            kind, size = Kind.SYMLINK, len(target)
        elif record.is_directory:
            kind, size = Kind.DIRECTORY, 0
        elif DATA not in record.attributes or record.attributes[DATA].size >> 63:
            raise Damaged("its record has no content")
        else:
            kind, size = _LINUX_SPECIALS.get(tag, Kind.FILE), record.attributes[DATA].size
        linux = self._extended(record)
        device = None
        if kind == Kind.DEVICE:
            major, minor = struct.unpack_from("<II", linux.get("$LXDEV", b"").ljust(8, b"\0"))
            device = "b" if tag == _LINUX_BLOCK_DEVICE else "c", major, minor
        return Entry(
            name,
            number,
            kind,
            size,
            windows_mode(kind),
            int.from_bytes(linux.get("$LXUID", b"")[:4], "little"),
            int.from_bytes(linux.get("$LXGID", b"")[:4], "little"),
            record.links,
            (modified - _UNIX_EPOCH) * 100,
            (accessed - _UNIX_EPOCH) * 100,
            (changed - _UNIX_EPOCH) * 100,
            device,
        )

    def _layout(self, entry: Entry) -> Layout:
        record = self._records.get(entry.inode)
        if entry.kind == Kind.SYMLINK:
            return Layout.of_bytes(self._link_target(record) or b"", entry.size)
        data = record.attributes.get(INDEX_BLOCKS if entry.kind == Kind.DIRECTORY else DATA)
        if data is None:
            return Layout(index=record.extensions)
        layout = data.layout(record.extensions)
        if entry.kind == Kind.DIRECTORY:
            return layout
        tag = self._reparse_tag(record)
        if tag == _COMPACT_OS and _COMPACT_DATA in record.attributes:
            stream = record.attributes[_COMPACT_DATA]
            # libfsntfs fails on some sound chunks of this kind, and ntfs-3g reads none.
            if self._records.start_of(record.attributes[_REPARSE_POINT], 21)[20:] == _LZX:
                raise Unreadable("CompactOS has compressed it with LZX, which only Windows reads")
            # Each chunk, of at most 16 KiB, has four bytes in a table.
            if data.size > (stream.size // 4 + 1) << 14:
                raise Damaged("its size exceeds its content")
            return replace(
                stream.layout(record.extensions), data=((0, data.size),), compressed=True
            )
        if data.is_compressed:
            unit = _CLUSTERS_COMPRESSED_TOGETHER * self._cluster_size
            # Compressed bytes may lie beyond the file's size.
            runs = tuple(data.runs)
            layout = replace(layout, runs=runs, data=_units(runs, unit, data.size), compressed=True)
        if tag and layout.data_bytes < data.size:
            raise Unreadable("Windows keeps its content elsewhere (deduplication or a cloud)")
        return layout

    def _reparse_tag(self, record: Record) -> int:
        point = record.attributes.get(_REPARSE_POINT)
        return int.from_bytes(self._records.start_of(point, 4), "little") if point else 0

    def _link_target(self, record: Record) -> bytes | None:
        """With forward slashes, if the file is a symbolic link or a junction."""
        start_of, attributes = self._records.start_of, record.attributes
        if _REPARSE_POINT not in attributes:
            flags = start_of(attributes.get(_STANDARD), 33)[32:]
            data = attributes.get(DATA)
            if not (flags and flags[0] & _SYSTEM_FILE and data and data.size <= 8200):
                return None
            # A system file of Windows may be encrypted, or have expired, and is still a file.
            with suppress(Unreadable):
                if (content := start_of(data, data.size)).startswith(_INTERIX_LINK):
                    return _utf8(content[len(_INTERIX_LINK) :])
            return None
        point = start_of(attributes[_REPARSE_POINT], _LARGEST_REPARSE_POINT)
        tag = int.from_bytes(point[:4], "little")
        if tag == _LINUX_SYMLINK:
            return point[12:]
        if tag not in (_JUNCTION, _SYMLINK) or len(point) < 16:
            return None
        offset, length = struct.unpack_from("<HH", point, 8)
        target = _utf8(point[20 if tag == _SYMLINK else 16 :][offset : offset + length])
        return target.removeprefix(b"\\??\\").replace(b"\\", b"/")

    def _extended(self, record: Record) -> dict[str, bytes]:
        """WSL and ntfs3 keep Linux's owners and extended attributes here."""
        data = self._records.start_of(record.attributes.get(_EXTENDED), 2 * _LARGEST_XATTR)
        found, offset = {}, 0
        while offset + 8 <= len(data):
            length, name_length, value_length = struct.unpack_from("<IxBH", data, offset)
            name = data[offset + 8 :][:name_length].decode(errors="surrogateescape")
            found[name] = data[offset + 9 + name_length :][:value_length]
            offset += max(length, 8) if length else len(data)
        return found


def _utf8(target: bytes) -> bytes:
    """Escaped as the name that it leads to is."""
    return without_half_pairs(from_utf16(target[: len(target) & ~1])).encode()


def _units(runs: tuple[Run, ...], unit: int, size: int) -> tuple[Extent, ...]:
    """A unit of compression that has any block is data throughout."""
    units = Extents()
    for offset, length, _ in runs:
        if (start := offset - offset % unit) < size:
            units.add(start, min(size, offset + length + -(offset + length) % unit) - start)
    return tuple(units)
