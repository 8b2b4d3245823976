# SPDX-License-Identifier: BSD-3-Clause
"""Finds the generation and the last object that a point needs."""

import re
from dataclasses import dataclass
from operator import attrgetter

from ...quantities import match_duration
from .. import display
from ..errors import Failure
from . import objects, streams
from .catalog import Catalog, Generation
from .encryption import Keys
from .objects import Header
from .storage import Damage

NO_BASE = "no base is finished, or the volume had never been written"


@dataclass(frozen=True)
class Goal:
    generation: Generation
    last_object: int
    # What a replica calls the point.
    at: str


def with_points(catalog: Catalog) -> list[tuple[Generation, Header]]:
    """The generations whose base was finished, each with its last header."""
    found = [(each, each.last) for each in catalog.generations if each.last and each.last.first_seq]
    if not found:
        problems = catalog.generations[-1].evident_problems()
        why = problems[0] if problems else NO_BASE
        raise Failure(f"{catalog.storage.url} has no point to fetch: {why}")
    return found


def find(catalog: Catalog, keys: Keys, at: str) -> Goal:
    """`at` is in the strict form."""
    kind, _, rest = at.partition(":")
    if at == "now":
        generation, _ = max(with_points(catalog), key=lambda pair: _recency(pair[1]))
        return Goal(generation, generation.length - 1, "now")
    if kind == "snap":
        return _of_snapshot(catalog, keys, rest)
    if kind in ("seq", "origin"):
        return _of_seq(catalog, keys, int(rest), at)
    if at.startswith("-"):
        return _of_time(catalog, objects.now() - int((match_duration(at[1:]) or 0) * 1_000_000), at)
    return _of_time(catalog, objects.microseconds(re.sub(r"(\.\d{6})\d+", r"\1", at)), at)


def _recency(last: Header) -> tuple[int, bool, int]:
    return last.reached_seq, last.leads, last.generation


# Where two have a point, these take the older, which whoever wrote later cannot have forged.
def _of_seq(catalog: Catalog, keys: Keys, seq: int, at: str) -> Goal:
    for generation, last in with_points(catalog):
        if last.first_seq <= seq <= last.reached_seq or (seq == 0 and _has_birth(generation, keys)):
            number = generation.first_where(lambda header: header.reached_seq >= max(seq, 1))
            return Goal(generation, number, f"origin:{seq}")
    raise _outside(catalog, at)


def _has_birth(generation: Generation, keys: Keys) -> bool:
    """No header can tell, as a seq of 0 means there that the base is not whole."""
    head, stored = generation.read(0)
    name = head.header.name
    return streams.has_birth(name, keys.decrypt(name, stored, head.header.recipients))


def _of_time(catalog: Catalog, time: int, at: str) -> Goal:
    for generation, last in with_points(catalog):
        if last.first_time <= time <= last.reached_time:
            # The next object may begin with a change of the microsecond at which one ends.
            number = generation.first_where(lambda header: header.reached_time > time)
            return Goal(generation, min(number, last.number), objects.rfc3339(time))
    raise _outside(catalog, at)


def _of_snapshot(catalog: Catalog, keys: Keys, name: str) -> Goal:
    """The names are encrypted, so this reads the objects that have snapshots, newest first."""
    for generation, last in reversed(with_points(catalog)):
        count = last.snapshots
        while count > 0:
            number = _first_with(generation, count)
            try:
                head, stored = generation.read(number)
                stream = keys.decrypt(head.header.name, stored, head.header.recipients)
                seqs = {
                    seq for each, seq in streams.snapshots(head.header.name, stream) if each == name
                }
                if not seqs:
                    count = min(
                        count - 1, generation.head(number - 1).header.snapshots if number else 0
                    )
                    continue
            except Damage as damage:
                raise Failure(
                    f"cannot look for the snapshot {name}: {damage}. Give its time or seq, or "
                    "fetch without --at"
                ) from None
            if len(seqs) > 1:
                choices = " or ".join(f"seq:{seq}" for seq in sorted(seqs))
                raise Failure(
                    f"the disks' snapshots {name} are of different points. Give {choices}"
                )
            # It may have been made later, for a point that only an older generation has.
            if (seq := seqs.pop()) < last.first_seq:
                return _of_seq(catalog, keys, seq, f"snap:{name}")
            return Goal(generation, number, f"origin:{seq}")
    raise Failure(f"there is no snapshot {name} in {catalog.storage.url}")


def _first_with(generation: Generation, snapshots: int) -> int:
    return generation.first_where(lambda header: header.snapshots >= snapshots)


def _outside(catalog: Catalog, at: str) -> Failure:
    def shown(point: tuple[int, int]) -> str:
        return f"{display.local_time(objects.rfc3339(point[1]))} (seq:{point[0]})"

    spans: list[list[tuple[int, int]]] = []
    for last in sorted((last for _, last in with_points(catalog)), key=attrgetter("first_seq")):
        start, end = (last.first_seq, last.first_time), (last.reached_seq, last.reached_time)
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    has = ", and ".join(f"from {shown(start)} to {shown(end)}" for start, end in spans)
    problems = [
        each for generation in catalog.generations for each in generation.evident_problems()
    ]
    return Failure(
        f"{at} is not in {catalog.storage.url}, which has the points {has}. "
        + "".join(f"{problem}. " for problem in problems[:1])
        + "For its last point, give --at now"
    )
