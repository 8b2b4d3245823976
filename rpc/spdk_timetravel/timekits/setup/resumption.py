# SPDX-License-Identifier: BSD-3-Clause
"""Brings up all of the saved setup that it can, and notes why the rest stays down."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from .. import display
from ..client import Client
from ..errors import Failure
from . import bases, exports, live, saved
from .model import Export, Store
from .saved import Setup
from .transports import Undo

# SPDK serves 64 RPC connections.
_STORES_AT_ONCE = 48


def open_stores(client: Client, setup: Setup, *, takeover: bool) -> set[str]:
    """All at once, since each may be watched for 10 s. Returns the UUIDs of all that are open."""
    loaded = {volume["store_uuid"] for volume in live.volumes(client)}
    closed = [store for store in setup.stores if store.uuid not in loaded]
    with ThreadPoolExecutor(_STORES_AT_ONCE) as pool:
        errors = list(pool.map(partial(_open, client, takeover=takeover), closed))
    # Two disks may have changed names, and then each has opened the other's store.
    loaded = {volume["store_uuid"] for volume in live.volumes(client)}
    setup.host.errors = {
        store.key: error or f"{store.path or store.base} holds another store now"
        for store, error in zip(closed, errors, strict=True)
        if store.uuid not in loaded
    }
    return loaded


def start_exports(client: Client, setup: Setup) -> None:
    names = {volume["uuid"]: volume["name"] for volume in live.volumes(client)}
    for export in setup.exports:
        try:
            _start(client, setup, export, names.get(export.volume_uuid))
        except Failure as failure:
            setup.host.errors[export.key] = str(failure)


def report(client: Client, setup: Setup) -> display.Report:
    broken = saved.find_broken(client, setup)
    stores = sum(store.key not in setup.host.errors for store in setup.stores)
    served = sum(export.key not in setup.host.errors for export in setup.exports)
    tell_of(broken)
    return display.Report(
        {"stores": stores, "exports": served, "broken": broken},
        [f"Serving {display.count(stores, 'store')} and {display.count(served, 'export')}."],
        complete=not broken,
    )


def tell_of(broken: dict[str, str]) -> None:
    for what, why in broken.items():
        display.tell(f"{what} is not served: {why}")


def _open(shared: Client, store: Store, *, takeover: bool) -> str | None:
    try:
        client = shared.twin()
        with Undo(client) as undo:
            bases.attach(client, undo, store)
            bases.load(client, store, takeover=takeover)
    except Failure as failure:
        return str(failure)
    return None


def _start(client: Client, setup: Setup, export: Export, volume: str | None) -> None:
    if volume is None:
        raise Failure(
            "its volume is in no store that is open. If it is gone for good, run: "
            f"timekits unexpose {export.volume}"
        )
    with Undo(client) as undo:
        exports.start(client, undo, setup, replace(export, volume=volume))
