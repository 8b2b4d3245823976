# SPDX-License-Identifier: BSD-3-Clause
"""Describes an archive's generations."""

from .. import display
from ..client import Json
from . import objects
from .catalog import Catalog, Generation


def warn_of_tampering(catalog: Catalog) -> None:
    if covered := catalog.covered():
        display.warn(
            f"someone has deleted or replaced {display.count(covered, 'object')} in "
            f"{catalog.storage.url}. The bucket has kept the older versions, and those are read"
        )


def describe(generation: Generation) -> Json:
    times = [objects.microseconds(entry.stored_at) for entry in generation.entries.values()]
    described: Json = {
        "generation": generation.number,
        "objects": len(generation.entries),
        "bytes": generation.size,
        "stored": {"first": objects.rfc3339(min(times)), "last": objects.rfc3339(max(times))},
        "problems": generation.evident_problems(),
    }
    if last := generation.last:
        described |= {
            "volumes": last.volumes,
            "group": last.group or None,
            "first": objects.point(last.first_seq, last.first_time),
            "reached": objects.point(last.reached_seq, last.reached_time),
            "recipients": last.recipients,
            "locked_until": objects.rfc3339(last.locked_until) if last.locked_until else None,
        } | {n: getattr(last, n) for n in ("changes", "gaps", "snapshots", "purges", "lost_pages")}
    return described


def table(generations: list[Json]) -> list[str]:
    def shown(point: Json | None) -> str:
        return f"{display.local_time(point['time'])} (seq:{point['seq']})" if point else "-"

    rows = [("GENERATION", "FROM", "TO", "OBJECTS", "SIZE", "STORED SINCE", "NOTES")]
    for each in generations:
        notes = ["damaged"] if each["problems"] else []
        if "first" in each:
            notes += [] if each["first"] else ["base not finished"]
            notes += ["encrypted" if each["recipients"] else "not encrypted"]
            notes += [display.count(each[f"{n}s"], n) for n in ("snapshot", "gap") if each[f"{n}s"]]
            notes += [display.count(each["lost_pages"], "lost page")] if each["lost_pages"] else []
            if each["locked_until"]:
                notes.append(f"locked until {display.local_time(each['locked_until'])}")
        rows.append(
            (
                *(str(each["generation"]), shown(each.get("first")), shown(each.get("reached"))),
                *(str(each["objects"]), display.size(each["bytes"])),
                *(display.local_time(each["stored"]["first"]), ", ".join(notes)),
            )
        )
    return display.table(rows)
