# SPDX-License-Identifier: BSD-3-Clause
"""Finds the logical volumes of LVM2, and where on the disk the linear ones lie.

libvslvm reads a volume's bytes, but not their place, which a comparison of two points needs.
"""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..extents import Extent
from .disk import Disk
from .partitions import Partition
from .problems import Missing, Unreadable
from .region import Region
from .runs import any_overlap

_SECTOR = 512
_LABEL_SECTORS = 4
_AREA_MAGIC = b" LVM2 x[5A%r0N*>"
_AREA_IGNORED = 0x1
_CHECKSUM_START = 0xF597A6CF
_LARGEST_TEXT = 16 << 20
# A string, a comment, a bracket or a word. What lies between them only separates.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|#.*|[{}\[\]]|[^\s{}\[\]=,"#\0]+')
# These hold other volumes' blocks, and no file system.
_POOLS = ("thin-pool", "cache-pool", "vdo-pool")
_DAMAGED = "LVM's metadata is damaged"

_Section = dict[str, Any]


@dataclass(frozen=True)
class LogicalVolume:
    # If it is declined, this has the whole of its group's physical volumes.
    partition: Partition
    # Why it cannot be read here, if it is not plain linear.
    declined: str = ""


def logical_volumes(disk: Disk, physical_volumes: Sequence[Partition]) -> list[LogicalVolume]:
    """Those that a user would see, in order of name."""
    places: dict[str, Partition] = {}
    texts: list[bytes] = []
    for partition in physical_volumes:
        region = Region.of(disk, partition)
        identifier, areas = _label(region)
        if identifier in places:
            raise Unreadable("two of LVM's physical volumes have the same UUID")
        places[identifier] = partition
        texts += _current_text(region, areas)
    try:
        # A change reaches one physical volume after another, and the newest counts.
        groups = sorted(map(_group, dict.fromkeys(texts)), key=lambda each: int(each[1]["seqno"]))
        newest = {group["id"]: (name, group) for name, group in groups}
        found = [each for name, group in newest.values() for each in _volumes(name, group, places)]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unreadable(_DAMAGED) from None
    return sorted(found, key=lambda each: each.partition.volume)


def metadata_extents(disk: Disk, physical_volume: Partition) -> list[Extent]:
    """Of the disk. One of these is written whenever a logical volume comes, goes or moves."""
    start = physical_volume.start
    _, areas = _label(Region.of(disk, physical_volume))
    return [(start, _LABEL_SECTORS * _SECTOR), *((start + area, _SECTOR) for area in areas)]


def _label(region: Region) -> tuple[str, list[int]]:
    """A physical volume's UUID, and the addresses of its areas of metadata."""
    for number in range(_LABEL_SECTORS):
        sector = region.read(number * _SECTOR, _SECTOR)
        magic, checksum, header = struct.unpack_from("<8s8xII", sector)
        if magic == b"LABELONE" and checksum == _checksum(sector[20:]) and header < _SECTOR - 40:
            break
    else:
        raise Unreadable("LVM's label is damaged")
    # The areas of data come first, and each list ends with a zero.
    addresses = [
        int.from_bytes(sector[at : at + 8], "little") for at in range(header + 40, _SECTOR, 16)
    ] + [0, 0]
    areas = addresses[addresses.index(0) + 1 :]
    return sector[header : header + 32].decode(errors="replace"), areas[: areas.index(0)]


def _current_text(region: Region, areas: list[int]) -> list[bytes]:
    """The first sound copy. There is none if the volume is in no group, or keeps no metadata."""
    problem: Unreadable | None = None
    for area in areas:
        try:
            if text := _read_area(region, area):
                return [text]
        except Unreadable as error:
            problem = error if isinstance(error, Missing) else Unreadable(_DAMAGED)
    if problem:
        raise problem
    return []


def _read_area(region: Region, area: int) -> bytes:
    header = region.read(area, _SECTOR)
    own_checksum, magic, size, offset, length, checksum, flags = struct.unpack_from(
        "<I16s12xQQQII", header
    )
    if magic != _AREA_MAGIC or own_checksum != _checksum(header[4:]):
        raise Unreadable(_DAMAGED)
    if flags & _AREA_IGNORED or not offset:
        return b""
    if length > _LARGEST_TEXT or offset >= size:
        raise Unreadable(_DAMAGED)
    # The area is a ring.
    text = region.read(area + offset, min(length, size - offset))
    text += region.read(area + _SECTOR, length - len(text))
    if checksum != _checksum(text):
        raise Unreadable(_DAMAGED)
    return text


def _checksum(data: bytes) -> int:
    return zlib.crc32(data, _CHECKSUM_START ^ 0xFFFFFFFF) ^ 0xFFFFFFFF


def _group(text: bytes) -> tuple[str, _Section]:
    """The text has `name { ... }`, `name = value` and `name = [value, ...]`. One section is top."""
    words = _TOKEN.findall(text.decode(errors="replace"))
    tokens = (word for word in words if not word.startswith("#"))
    trail: list[_Section] = [{}]
    for name in tokens:
        if name == "}":
            trail.pop()
        elif (value := next(tokens, "")) == "{":
            trail.append(trail[-1].setdefault(name, {}))
        elif value == "[":
            trail[-1][name] = [word.strip('"') for word in iter(lambda: next(tokens, "]"), "]")]
        else:
            trail[-1][name] = value.strip('"')
    [top] = trail
    [(name, group)] = (each for each in top.items() if isinstance(each[1], dict))
    return name, group


def _volumes(name: str, group: _Section, places: dict[str, Partition]) -> Iterator[LogicalVolume]:
    unit = int(group["extent_size"]) * _SECTOR
    # Each physical volume that is on this disk, and where its data starts.
    members = {
        key: (places[identifier], int(member["pe_start"]) * _SECTOR)
        for key, member in group["physical_volumes"].items()
        if (identifier := member["id"].replace("-", "")) in places
    }
    if not members:
        return
    parts = [partition for partition, _ in members.values()]
    whole = tuple((partition.start, partition.size) for partition in parts)
    volumes = {
        key: (volume, [each for each in volume.values() if isinstance(each, dict)])
        for key, volume in group.get("logical_volumes", {}).items()
    }
    # An old-style snapshot has its name on a hidden volume of changed blocks, which a link names.
    links = [each for _, segments in volumes.values() for each in segments if "origin" in each]
    snapshots = {each.get("cow_store") for each in links}
    merging = {each["origin"] for each in links if "merging_store" in each}
    for key, (volume, segments) in volumes.items():
        is_visible = "VISIBLE" in volume["status"] or key in snapshots
        if not is_visible or _type(segments[0]) in (*_POOLS, "snapshot"):
            continue
        size = sum(int(segment["extent_count"]) for segment in segments) * unit
        uuid = "LVM-" + (group["id"] + volume.get("id", "")).replace("-", "")
        partition = Partition(
            parts[0].number, parts[0].start, size, uuid=uuid, volume=f"{name}/{key}"
        )
        if key in snapshots:
            reason = "it is a snapshot"
        elif key in merging:
            reason = "a snapshot is being merged into it"
        else:
            reason = next(filter(None, (_why_not_linear(each, members) for each in segments)), "")
        if reason:
            size = sum(length for _, length in whole)
            yield LogicalVolume(replace(partition, size=size, pieces=whole), reason)
        else:
            yield LogicalVolume(_linear(partition, segments, members, unit))


def _type(segment: _Section) -> str:
    """Flags may follow it."""
    return str(segment["type"]).partition("+")[0]


def _why_not_linear(segment: _Section, members: dict[str, tuple[Partition, int]]) -> str:
    if _type(segment) != "striped":
        return f"it is of the type {segment['type']}"
    if int(segment["stripe_count"]) != 1:
        return "it is striped"
    if segment["stripes"][0] not in members:
        return "part of it is on another disk, or is being moved"
    return ""


def _linear(
    volume: Partition,
    segments: list[_Section],
    members: dict[str, tuple[Partition, int]],
    unit: int,
) -> Partition:
    pieces, numbers, done = [], [], 0
    for segment in sorted(segments, key=lambda each: int(each["start_extent"])):
        key, first = segment["stripes"]
        member, data_start = members[key]
        offset, length = data_start + int(first) * unit, int(segment["extent_count"]) * unit
        follows = int(segment["start_extent"]) * unit == done
        if not (follows and length > 0 and 0 <= offset <= member.size - length):
            raise Unreadable(f"{_DAMAGED}: {volume.volume} does not fit its physical volume")
        pieces.append((member.start + offset, length))
        numbers.append(member.number)
        done += length
    if any_overlap(pieces):
        raise Unreadable(f"{_DAMAGED}: {volume.volume} overlaps itself")
    return replace(volume, number=numbers[0], start=pieces[0][0], pieces=tuple(pieces))
