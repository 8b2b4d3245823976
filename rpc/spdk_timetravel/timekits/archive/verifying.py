# SPDX-License-Identifier: BSD-3-Clause
"""timekits archive verify, which reads every object."""

import argparse
from collections import deque
from dataclasses import dataclass, field

from .. import display
from ..client import Json
from ..progress import Progress
from . import objects, reports, streams
from .catalog import Catalog, Generation
from .encryption import Keys
from .goal import NO_BASE
from .storage import Damage, open_storage


@dataclass
class Findings:
    objects: int = 0
    bytes: int = 0
    unpacked: int = 0
    problems: list[str] = field(default_factory=list)


def run(args: argparse.Namespace) -> display.Report:
    keys = Keys(args.identity)
    catalog = Catalog.existing(open_storage(args.source), args.generation)
    reports.warn_of_tampering(catalog)
    found = Findings()
    for generation in catalog.generations:
        verify(generation, keys, found)
    found.problems += catalog.problems_between()
    ends = [(e.last.reached_seq, e.last.reached_time) for e in catalog.generations if e.last]
    reached = objects.point(*max(ends, default=(0, 0)))
    if reached is None:
        found.problems.append(f"there is no point to fetch: {NO_BASE}")

    lines = [
        *found.problems,
        f"{display.count(found.objects, 'object')} with {display.size(found.bytes)} passed the "
        "checks of checksums and order.",
    ]
    if locked := found.objects - found.unpacked:
        lines.append(
            f"{locked} of them stayed encrypted, so nothing shows that your key opens them. To "
            "check that too, give --identity."
        )
    elif found.objects:
        lines.append(f"Each was also {'decrypted and ' if keys else ''}unpacked.")
    if found.problems:
        lines.append(f"The archive has {display.count(len(found.problems), 'problem')}.")
    elif reached:
        lines.append(
            f"No damage was found. The last point is {display.local_time(reached['time'])}, "
            f"{display.duration(display.seconds_since(reached['time']))} ago."
        )
    data: Json = {"source": catalog.storage.url, "reached": reached, "covered": catalog.covered()}
    data["generations"] = [each.number for each in catalog.generations]
    return display.Report(data | vars(found), lines, complete=not found.problems)


def verify(generation: Generation, keys: Keys, found: Findings) -> None:
    found.problems += generation.missing()
    numbers = sorted(generation.entries)
    with Progress(f"Verifying generation {generation.number}", generation.size) as progress:
        for number, read in zip(numbers, generation.read_each(numbers), strict=True):
            size = generation.entries[number].size
            progress.advance(size)
            try:
                if isinstance(read, Damage):
                    raise read
                header, stored = read
                if keys or not header.recipients:
                    stream = keys.decrypt(header.name, stored, header.recipients)
                    deque(streams.checked_chunks(header.name, stream), maxlen=0)
                    found.unpacked += 1
            except Damage as damage:
                found.problems.append(str(damage))
            else:
                found.objects += 1
                found.bytes += size
