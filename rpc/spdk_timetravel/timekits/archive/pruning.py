# SPDX-License-Identifier: BSD-3-Clause
"""timekits archive prune, which deletes old generations."""

import argparse
from itertools import takewhile

from .. import display
from ..confirmation import confirm
from ..errors import Failure
from . import objects, reports
from .catalog import Catalog, Generation
from .encryption import Keys
from .storage import open_storage
from .verifying import Findings, verify


def run(args: argparse.Namespace) -> display.Report:
    keys = Keys(args.identity)
    catalog = Catalog.existing(open_storage(args.source))
    now = objects.now()
    leaders = [e for e in catalog.generations if e.last and e.last.leads and e.last.first_seq]
    ended = [each for each in catalog.generations if leaders and each.number < leaders[-1].number]
    old = list(takewhile(lambda each: _end_of(each) < now - args.keep * 1_000_000, ended))
    doomed = list(takewhile(lambda each: not each.last or each.last.locked_until < now, old))
    lines = [
        f"Generation {each.number} stays, as it or one before it is locked."
        for each in old[len(doomed) :]
    ]
    described = [reports.describe(each) for each in doomed]
    data = {"source": catalog.storage.url, "generations": described, "dry_run": args.dry_run}
    if not doomed:
        return display.Report(data, [*lines, "There is nothing to delete."])

    for kept in (each for each in leaders if each.number > doomed[-1].number):
        verify(kept, keys, found := Findings())
        if not found.problems:
            break
        display.warn(found.problems[0])
    else:
        raise Failure("no later generation is sound, so nothing was deleted")
    what = (
        f"{display.count(len(doomed), 'generation')} of {catalog.storage.url}, with "
        f"{display.size(sum(each.size for each in doomed))} and the points up to "
        f"{display.local_time(objects.rfc3339(max(map(_end_of, doomed))))}"
    )
    if args.dry_run:
        return display.Report(data, [*lines, f"Would delete {what}."])
    if not args.yes and not confirm(f"Delete {what}?"):
        raise Failure("nothing was deleted")
    for generation in doomed:
        catalog.storage.erase(objects.folder_name(generation.number))
    return display.Report(data, [*lines, f"Deleted {what}."])


def _end_of(generation: Generation) -> int:
    last = generation.last
    if last and last.number == generation.length - 1:
        return last.reached_time or last.written
    return max(objects.microseconds(entry.stored_at) for entry in generation.entries.values())
