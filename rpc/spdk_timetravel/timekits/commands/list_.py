# SPDX-License-Identifier: BSD-3-Clause
"""List the volumes, one to a line, and the stores

It names each saved store or export that is down, and then exits with 1. After
the target has started, it waits until the saved setup is back.
"""

import argparse
from collections import defaultdict

from .. import display
from ..client import Client, Json
from ..replication import state
from ..scratch import is_temporary
from ..setup import bases, exports, live, resumption, saved

_VOLUME_COLUMNS = (
    "VOLUME",
    "STORE",
    "SIZE",
    "DATA",
    "HISTORY",
    "WINDOW",
    "GROUP",
    "EXPOSED",
    "STATE",
)
_STORE_COLUMNS = ("STORE", "SIZE", "PROTECTED", "FREE", "ON")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(client: Client, args: argparse.Namespace) -> display.Report:
    setup = saved.read(client, wait=True)
    pages = list(client.pages("bdev_tt_list"))
    entries = [e for page in pages for e in page["entries"] if not is_temporary(e["name"])]
    anchors = {e["name"]: e["store_uuid"] for e in entries if bases.is_anchor(client, e)}
    names = {store.uuid: store.name for store in setup.stores}
    names |= {uuid: name for name, uuid in anchors.items()}
    paths = {store.uuid: store.path for store in setup.stores}
    stores = {
        (uuid := store["store_uuid"]): {"name": names.get(uuid, store["base_bdev_name"])}
        | {"path": paths.get(uuid), "saved": uuid in paths}
        | {
            key: store[key]
            for key in ("store_uuid", "base_bdev_name", "space", "read_only", "full")
        }
        for page in pages
        for store in page["stores"]
    }
    served = _exports_by_volume(client)
    volumes = [
        entry | {"store": stores[entry["store_uuid"]]["name"], "exports": served[entry["name"]]}
        for entry in sorted(entries, key=lambda entry: entry["name"])
        if entry["name"] not in anchors
    ]

    lines = []
    if volumes:
        rows = [[*_VOLUME_COLUMNS], *(_volume_row(v, stores[v["store_uuid"]]) for v in volumes)]
        if any(roles := [state.brief(volume) for volume in volumes]):
            for row, role in zip(rows, ["REPLICATION", *roles], strict=True):
                row.append(role or "-")
        lines += [*display.table(rows), ""]
    if stores:
        lines += display.table([_STORE_COLUMNS, *map(_store_row, stores.values())])
    if setup.host.standby:
        lines.append(f"This host is a standby for {display.count(len(setup.stores), 'store')}.")
    elif not stores and not setup.broken:
        lines.append("There is no store. Make one with: timekits init FILE_OR_DEVICE")
    resumption.tell_of(setup.broken)
    if setup.broken:
        display.tell("once the cause is mended, run: timekits resume")
    data = {"volumes": volumes, "stores": list(stores.values())}
    return display.Report(
        data | {"standby": setup.host.standby, "broken": setup.broken},
        lines,
        complete=not setup.broken,
    )


def _exports_by_volume(client: Client) -> dict[str, list[Json]]:
    everything = {bdev["name"]: bdev for bdev in client.call("bdev_get_bdevs")}
    found = defaultdict(list)
    for served in live.served(client):
        if not is_temporary(served.bdev) and (export := exports.describe(served, everything)):
            found[export.volume].append(
                {"kind": export.kind, "name": export.name, "seq": export.seq}
                | {"addresses": export.addresses, "connections": live.connections(client, served)}
            )
    return found


def _volume_row(volume: Json, store: Json) -> list[str]:
    own, alerts = volume["volume"], volume["unacknowledged_alerts"]
    exposed = [
        export["kind"] + ("" if export["seq"] is None else f" of seq:{export['seq']}")
        for export in volume["exports"]
    ]
    window = display.duration(display.seconds_since(volume["oldest"]["time"]))
    states = {
        display.count(alerts, "alert"): alerts,
        "read-only": store["read_only"],
        "store full": store["full"],
        "at quota": own["at_quota"],
        "connected": any(export["connections"] for export in volume["exports"]),
    }
    return [
        volume["name"],
        volume["store"],
        *map(display.size, (volume["size_bytes"], own["live_bytes"], own["history_bytes"])),
        window if state.has_point(volume) else "-",
        own["group"] or "-",
        ", ".join(exposed) or "-",
        ", ".join(text for text, applies in states.items() if applies) or "ok",
    ]


def _store_row(store: Json) -> list[str]:
    sizes = (store["space"][f"{kind}_bytes"] for kind in ("total", "protected", "free"))
    place = store["path"] or store["base_bdev_name"]
    return [store["name"], *map(display.size, sizes), place]
