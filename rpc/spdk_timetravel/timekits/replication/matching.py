# SPDX-License-Identifier: BSD-3-Clause
"""Decides which volume takes each member of a stream. It changes nothing."""

import errno
from collections.abc import Callable, Iterator
from itertools import chain, count

from ..client import Json
from ..errors import Refusal
from ..setup import arguments
from .header import Header, Member
from .state import is_replica

_LONGEST_STEM = 50


def under(name: str, volumes: list[Json]) -> list[Json]:
    """The entries of bdev_tt_list that the name stands for: one volume, a group's, or none."""
    return [each for each in volumes if each["name"] == name] or [
        each for each in volumes if each["volume"]["group"] == name
    ]


def match(name: str, header: Header, volumes: list[Json], *, trusted: bool) -> list[Json | None]:
    """For each member its volume, or None if it needs a new one."""
    present = under(name, volumes)
    if present and header.is_group == (present[0]["name"] == name):
        ours, theirs = ("volume", "group") if header.is_group else ("group", "single volume")
        raise Refusal(
            -errno.EEXIST,
            f"{name} is a {ours} here, and the stream is of a {theirs}. Receive under another name",
        )
    if not present:
        return [None] * len(header.members)
    if not header.is_group:
        return [present[0]]

    def names(member: Member) -> list[str]:
        return _natural_names(name, header, member)

    # A stream that is not trusted must not reach a volume that is another's.
    outside = [
        each
        for each in volumes
        if each["store_uuid"] == present[0]["store_uuid"] and each["volume"]["group"] is None
        if is_replica(each) and (trusted or each["name"].startswith(f"{name}-"))
    ]
    rules: list[tuple[list[Json], Callable[[Member, Json], bool]]] = [
        (present, _follows),
        (present, lambda member, each: each["uuid"] == member.former_source),
        (present, lambda member, each: each["name"] in names(member) and _has_no_source(each)),
        (outside, lambda member, each: each["name"] in names(member) and _follows(member, each)),
    ]
    found: list[Json | None] = [None] * len(header.members)
    for pool, fits in rules:
        for index, member in enumerate(header.members):
            free = (each for each in pool if fits(member, each) and each not in found)
            found[index] = found[index] or next(free, None)
    if not any(each in found for each in present):
        raise Refusal(
            -errno.EXDEV,
            f"the stream is from another group: no disk of {name} follows any of its disks. "
            f"Receive under another name, or run timekits demote {name} to give it a new source",
        )
    return found


def new_name(name: str, header: Header, member: Member, taken: set[str]) -> str:
    """For a member of a group."""
    numbered = (f"{name[:_LONGEST_STEM]}-disk{number}" for number in count(1))
    choices: Iterator[str] = chain(_natural_names(name, header, member), numbered)
    return next(choice for choice in choices if choice not in taken and choice != name)


def _natural_names(name: str, header: Header, member: Member) -> list[str]:
    choices = [f"{name}-{member.name}"]
    if member.name.startswith(header.group) or name == header.group:
        choices.insert(0, member.name.replace(header.group, name, 1))
    return [choice for choice in choices if arguments.is_name(choice)]


def _follows(member: Member, volume: Json) -> bool:
    return bool(volume["replication"].get("origin_uuid") == member.uuid)


def _has_no_source(volume: Json) -> bool:
    return not is_replica(volume) or "reached" not in volume["replication"]
