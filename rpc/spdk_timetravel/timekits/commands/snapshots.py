# SPDX-License-Identifier: BSD-3-Clause
"""Show the tree of volumes, snapshots and clones

A clone hangs under the snapshot that it was made from, or else under its
origin.

example:
  timekits snapshots tt0 --space
"""

import argparse
from dataclasses import dataclass, field
from itertools import compress

from .. import bdevs, display, groups
from ..client import Client, Json
from ..scratch import is_temporary


@dataclass
class _Node:
    label: str
    seq: int | None = None
    snapshot: Json = field(default_factory=dict)
    children: list["_Node"] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "volume", nargs="?", help="only this volume or group, and its clones (default: all)"
    )
    groups.add_option(parser)
    parser.add_argument(
        "--space", action="store_true", help="add at most how much deleting each would free"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    if args.volume is None:
        names = [bdev["name"] for bdev in client.call("bdev_get_bdevs") if bdevs.is_volume(bdev)]
        volumes = [_fetch(client, name, args.space) for name in names if not is_temporary(name)]
    else:
        names = list(groups.find(client, args.volume, whole_group=args.group).volumes)
        volumes = []
        # The list grows under the loop, until it has the clones of the clones too.
        for name in names:
            volumes.append(_fetch(client, name, args.space))
            names.extend(c["name"] for c in volumes[-1]["clones"] if c["name"] not in names)
    lines = draw(volumes, args.space) if volumes else ["The target has no time-travel volumes."]
    return display.Report({"volumes": volumes}, lines)


def draw(volumes: list[Json], space: bool) -> list[str]:
    rows = [["NAME", "SEQ", "TIME", "EXPIRES IN", "FREES AT MOST"]]
    # Not recursive, since clones can be thousands of generations deep.
    stack = [(root, "", "") for root in reversed(_roots(volumes))]
    while stack:
        node, branch, indent = stack.pop()
        time, frees = node.snapshot.get("time"), node.snapshot.get("frees_bytes")
        left = node.snapshot.get("expires_sec")
        rows.append(
            [
                branch + node.label,
                "" if node.seq is None else str(node.seq),
                "" if time is None else display.local_time(time),
                "" if left is None else display.duration(left),
                "" if frees is None else display.size(frees),
            ]
        )
        for number, child in enumerate(reversed(node.children)):
            fork, below = ("`- ", "   ") if number == 0 else ("|- ", "|  ")
            stack.append((child, indent + fork, indent + below))
    shown = (True, True, True, any(row[3] for row in rows[1:]), space)
    return display.table(list(compress(row, shown)) for row in rows)


def _fetch(client: Client, name: str, space: bool) -> Json:
    pages = list(client.pages("tt_snapshot_list", name=name, space=space))
    return {
        "name": name,
        "origin": pages[0].get("origin"),
        "clones": pages[0]["clones"],
        "snapshots": [entry for page in pages for entry in page["entries"]],
    }


def _roots(volumes: list[Json]) -> list[_Node]:
    nodes = {volume["name"]: _Node(volume["name"]) for volume in volumes}
    for volume in volumes:
        nodes[volume["name"]].children = [
            _Node(f"snap:{entry['snapshot']}", entry["seq"], entry) for entry in volume["snapshots"]
        ]
    roots = []
    for volume in volumes:
        node, origin = nodes[volume["name"]], volume["origin"]
        if origin is None:
            roots.append(node)
            continue
        node.seq = origin["seq"]
        if origin.get("deleted") or origin["volume"] not in nodes:
            whose = "a deleted volume" if origin.get("deleted") else origin["volume"]
            node.label += f" (clone of {whose})"
            roots.append(node)
            continue
        node.label += " (clone)"
        parent = nodes[origin["volume"]]
        snapshots = (child for child in parent.children if child.snapshot and child.seq == node.seq)
        next(snapshots, parent).children.append(node)
    for node in nodes.values():
        node.children.sort(key=lambda child: child.seq or 0)
    return roots
