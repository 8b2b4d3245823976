# SPDX-License-Identifier: BSD-3-Clause
"""Reads the attributes of an NTFS file from its records, and the names in a directory's index.

No library tells where these lie, which a comparison of two points needs. libfsntfs also lists a
large directory as empty if clusters are large, and The Sleuth Kit loses a file's last fragments.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..extents import Extent
from .names import from_utf16
from .problems import Damaged, Encrypted
from .region import Region
from .runs import Layout, Run, address_of

# An attribute's type and name.
Key = tuple[int, str]
DATA = (0x80, "")
INDEX_BLOCKS = (0xA0, "$I30")
_ATTRIBUTE_LIST, _INDEX_ROOT = (0x20, ""), (0x90, "$I30")
_FILE_NAME, _END = 0x30, 0xFFFFFFFF
_LARGEST_LIST = 256 << 10
_FIXUP_STRIDE = 512
_IN_USE, _DIRECTORY = 0x1, 0x2
_COMPRESSED, _ENCRYPTED = 0x00FF, 0x4000
_HAS_CHILD, _LAST_IN_NODE = 0x1, 0x2
_DOS_NAME = 2
_CACHED_RECORDS = 1 << 15
_INVALID = "its record is invalid"
_INVALID_INDEX = "a block of the directory is invalid"


@dataclass(slots=True)
class Attribute:
    size: int
    # The rest reads as zeroes, whatever its blocks hold.
    initialized: int
    flags: int
    resident: bytes | None = None
    runs: list[Run] = field(default_factory=list)
    # How many bytes its runs and holes account for.
    mapped: int = 0

    @property
    def is_compressed(self) -> bool:
        return self.resident is None and self.flags & _COMPRESSED != 0

    def layout(self, index: tuple[Extent, ...] = ()) -> Layout:
        if self.flags & _ENCRYPTED:
            raise Encrypted
        if self.mapped < self.size:
            raise Damaged("its size exceeds its content")
        if self.resident is not None:
            return Layout(data=((0, self.size),), inline=self.resident, index=index)
        return Layout.of_runs(self.runs, min(self.size, self.initialized), index)


@dataclass(slots=True)
class Record:
    times_reused: int
    links: int
    is_directory: bool
    attributes: dict[Key, Attribute] = field(default_factory=dict)
    # Where the other records are, if its attributes need more than one.
    extensions: tuple[Extent, ...] = ()


def split_reference(reference: int) -> tuple[int, int]:
    """A record's number, and how often it had been reused when the reference was made."""
    return reference & (1 << 48) - 1, reference >> 48


class Records:
    def __init__(self, region: Region, address: int, size: int, cluster_size: int) -> None:
        self._region = region
        self._size = size
        self._cluster_size = cluster_size
        self._cache: dict[int, Record] = {}
        # The table is a file, and its first record says where the rest is.
        self._table = Layout((Run(0, size, address),))
        if DATA not in self.get(0).attributes:
            raise Damaged("its table of files is invalid")

    def extent(self, number: int) -> Extent:
        return address_of(self._table.runs, number * self._size), self._size

    def get(self, number: int) -> Record:
        if number not in self._cache:
            if len(self._cache) >= _CACHED_RECORDS:
                self._cache.clear()
            try:
                self._cache[number] = self._read(number)
            except (struct.error, IndexError, UnicodeDecodeError):
                raise Damaged(_INVALID) from None
        return self._cache[number]

    def start_of(self, attribute: Attribute | None, most_bytes: int) -> bytes:
        if attribute is None:
            return b""
        if attribute.resident is not None:
            return attribute.resident[:most_bytes]
        return attribute.layout().read(self._region, 0, min(most_bytes, attribute.size))

    def names(self, directory: Record, blocks: Layout) -> list[tuple[str, int]]:
        """Each with its reference. Only the tree is followed, since free blocks keep old names."""
        found: list[tuple[str, int]] = []
        root = self.start_of(directory.attributes.get(_INDEX_ROOT), self._size)
        size = int.from_bytes(root[8:12], "little")
        unit = self._cluster_size if size >= self._cluster_size else _FIXUP_STRIDE
        seen: set[int] = set()
        try:
            waiting = _read_node(root, 16, found)
            while waiting:
                offset = waiting.pop() * unit
                if offset in seen or size.bit_count() != 1 or not 512 <= size <= 65536:
                    raise Damaged(_INVALID_INDEX)
                seen.add(offset)
                block = _fixed_up(blocks.read(self._region, offset, size), b"INDX", _INVALID_INDEX)
                waiting += _read_node(block, 24, found)
        except (struct.error, IndexError, UnicodeDecodeError):
            raise Damaged(_INVALID_INDEX) from None
        return found

    def _read(self, number: int) -> Record:
        data = self._data(number)
        times_reused, links, flags, base = struct.unpack_from("<16xHH2xH8xQ", data)
        if base or not flags & _IN_USE:
            raise Damaged("its record is not in use")
        record = Record(times_reused, links, flags & _DIRECTORY != 0)
        self._collect(number, data, record)
        if listing := record.attributes.get(_ATTRIBUTE_LIST):
            places = [(run.address, run.length) for run in listing.runs]
            for extension in _listed_records(self.start_of(listing, _LARGEST_LIST)):
                if extension != number:
                    data = self._data(extension)
                    flags, base = struct.unpack_from("<22xH8xQ", data)
                    if split_reference(base)[0] != number or not flags & _IN_USE:
                        raise Damaged(_INVALID)
                    self._collect(number, data, record)
                    places.append(self.extent(extension))
            record.extensions = tuple(places)
            for attribute in record.attributes.values():
                attribute.runs.sort()
        return record

    def _data(self, number: int) -> bytes:
        data = self._table.read(self._region, number * self._size, self._size)
        return _fixed_up(data, b"FILE", _INVALID)

    def _collect(self, number: int, data: bytes, record: Record) -> None:
        found = record.attributes
        [offset] = struct.unpack_from("<H", data, 20)
        while (kind := int.from_bytes(data[offset : offset + 4], "little")) != _END:
            length, has_runs, name_length, name_at, flags = struct.unpack_from(
                "<4xIBBHH", data, offset
            )
            if length < 24:
                raise Damaged(_INVALID)
            body = data[offset : offset + length]
            offset += length
            if kind == _FILE_NAME:
                continue
            key = kind, from_utf16(body[name_at:][: 2 * name_length]) if name_length else ""
            if has_runs:
                first, runs_at, size, initialized = struct.unpack_from("<16xQ8xH14xQQ", body)
                attribute = found.setdefault(key, Attribute(0, 0, flags))
                if first == 0:
                    attribute.size, attribute.initialized = size, initialized
                self._add_runs(attribute, first * self._cluster_size, body[runs_at:])
            else:
                size, start = struct.unpack_from("<16xIH", body)
                value = body[start : start + size]
                found[key] = Attribute(size, size, flags, value, mapped=len(value))
        if number == 0 and DATA in found:
            self._table = Layout(tuple(sorted(found[DATA].runs)))

    def _add_runs(self, attribute: Attribute, offset: int, encoded: bytes) -> None:
        cluster = position = 0
        while header := encoded[position]:
            middle = position + 1 + (header & 15)
            end = middle + (header >> 4)
            length = int.from_bytes(encoded[position + 1 : middle], "little") * self._cluster_size
            # A run without an address is a hole.
            if middle < end:
                cluster += int.from_bytes(encoded[middle:end], "little", signed=True)
                attribute.runs.append(Run(offset, length, cluster * self._cluster_size))
            offset += length
            attribute.mapped += length
            position = end


def _fixed_up(data: bytes, magic: bytes, complaint: str) -> bytes:
    """On disk, the end of each sector is swapped for a mark that shows a torn write."""
    table = int.from_bytes(data[4:6], "little")
    mark = data[table : table + 2]
    parts: list[bytes] = []
    for end in range(_FIXUP_STRIDE, len(data) + 1, _FIXUP_STRIDE):
        table += 2
        if data[end - 2 : end] != mark:
            raise Damaged(complaint)
        parts += data[end - _FIXUP_STRIDE : end - 2], data[table : table + 2]
    if not data.startswith(magic) or table + 2 > _FIXUP_STRIDE:
        raise Damaged(complaint)
    return b"".join(parts)


def _read_node(data: bytes, header: int, names: list[tuple[str, int]]) -> list[int]:
    """Adds its names, and gives its children."""
    children = []
    start, end = struct.unpack_from("<II", data, header)
    offset, data = header + start, data[: header + end]
    while True:
        reference, length, flags = struct.unpack_from("<QH2xH", data, offset)
        if flags & _HAS_CHILD:
            children.append(struct.unpack_from("<Q", data, offset + length - 8)[0])
        if flags & _LAST_IN_NODE:
            return children
        name_length, namespace = struct.unpack_from("<BB", data, offset + 80)
        if length < 82 + 2 * name_length:
            raise Damaged(_INVALID_INDEX)
        if namespace != _DOS_NAME:
            names.append((from_utf16(data[offset + 82 : offset + 82 + 2 * name_length]), reference))
        offset += length


def _listed_records(listing: bytes) -> Iterator[int]:
    seen = set()
    offset = 0
    while offset < len(listing):
        length, reference = struct.unpack_from("<4xH10xQ", listing, offset)
        if length == 0:
            raise Damaged(_INVALID)
        if (number := split_reference(reference)[0]) not in seen:
            seen.add(number)
            yield number
        offset += length
