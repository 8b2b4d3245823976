# SPDX-License-Identifier: BSD-3-Clause
"""Reads the attributes of an NTFS file from its records.

The Sleuth Kit drops the last entry of an attribute list, and with it, silently, the end of a file
that has many fragments.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .problems import Unreadable
from .region import Region
from .runs import Layout, Run

_ATTRIBUTE_LIST, _END = 0x20, 0xFFFFFFFF
_LARGEST_LIST = 256 << 10
_FIXUP_STRIDE = 512
_COMPRESSED, _ENCRYPTED = 0x00FF, 0x4000
_DAMAGED = "it is damaged (its record is invalid)"


@dataclass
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

    def layout(self) -> Layout:
        if self.flags & _ENCRYPTED:
            raise Unreadable("the file system has encrypted it")
        if self.resident is not None:
            return Layout.of_bytes(self.resident, self.size)
        if self.mapped < self.size:
            raise Unreadable("it is damaged (its size exceeds its content)")
        return Layout.of_runs(sorted(self.runs), min(self.size, self.initialized))


class Records:
    def __init__(self, region: Region, mft: Sequence[Run], size: int, cluster_size: int) -> None:
        self._region = region
        self.mft = Layout(tuple(mft))
        self.size = size
        self._cluster_size = cluster_size

    def attributes(self, number: int) -> dict[tuple[int, str], Attribute]:
        """By type and name."""
        found: dict[tuple[int, str], Attribute] = {}
        try:
            self._collect(number, found)
            if listing := found.get((_ATTRIBUTE_LIST, "")):
                for extension in _listed_records(self.start_of(listing, _LARGEST_LIST)):
                    if extension != number:
                        self._collect(extension, found)
        except (struct.error, IndexError):
            raise Unreadable(_DAMAGED) from None
        return found

    def start_of(self, attribute: Attribute | None, most_bytes: int) -> bytes:
        if attribute is None:
            return b""
        return attribute.layout().read(self._region, 0, min(most_bytes, attribute.size))

    def _collect(self, number: int, found: dict[tuple[int, str], Attribute]) -> None:
        record = self._record(number)
        [offset] = struct.unpack_from("<H", record, 20)
        while struct.unpack_from("<I", record, offset)[0] != _END:
            header = struct.unpack_from("<IIBBHH", record, offset)
            kind, length, has_runs, name_length, name_offset, flags = header
            body = record[offset : offset + length]
            offset += length
            key = kind, body[name_offset:][: 2 * name_length].decode("utf-16-le", "replace")
            if has_runs:
                first, runs_offset, size, initialized = struct.unpack_from("<16xQ8xH14xQQ", body)
                attribute = found.setdefault(key, Attribute(0, 0, flags))
                if first == 0:
                    attribute.size, attribute.initialized = size, initialized
                self._add_runs(attribute, first * self._cluster_size, body[runs_offset:])
            else:
                size, start = struct.unpack_from("<16xIH", body)
                found[key] = Attribute(size, size, flags, body[start : start + size])

    def _record(self, number: int) -> bytes:
        """On disk, the end of each sector is swapped for a mark that shows a torn write."""
        record = bytearray(self.mft.read(self._region, number * self.size, self.size))
        magic, table = struct.unpack_from("<4sH", record)
        ends = range(_FIXUP_STRIDE, self.size + 1, _FIXUP_STRIDE)
        mark, *originals = struct.unpack_from("2s" * (len(ends) + 1), record, table)
        if magic != b"FILE" or any(record[end - 2 : end] != mark for end in ends):
            raise Unreadable(_DAMAGED)
        for end, original in zip(ends, originals, strict=True):
            record[end - 2 : end] = original
        return bytes(record)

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


def _listed_records(listing: bytes) -> Iterator[int]:
    seen = set()
    offset = 0
    while offset < len(listing):
        length, reference = struct.unpack_from("<4xH10xQ", listing, offset)
        if length == 0:
            raise Unreadable(_DAMAGED)
        if (number := reference % (1 << 48)) not in seen:
            seen.add(number)
            yield number
        offset += length
