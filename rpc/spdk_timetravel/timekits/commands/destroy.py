# SPDX-License-Identifier: BSD-3-Clause
"""Erase a volume, with all its history and snapshots

This cannot be undone. Its exports go with it, and its clones stay. Given the
name of a store that has no other volume, it erases the store.
"""

import argparse

from .. import bdevs, display
from ..client import Client, Json
from ..confirmation import confirm
from ..errors import Failure
from ..scratch import scratch_bdevs
from ..setup import bases, exports, live, saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume, or an empty store")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument(
        "--forget",
        action="store_true",
        help="erase nothing, but take a store that is down out of the saved setup",
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    name = args.volume
    if args.forget:
        return _forget(client, name)
    # What a killed command has left must not count as a volume or a view in use.
    with scratch_bdevs(client):
        stats = _check(client, saved.read(client, wait=True), name)
    is_last = stats["volumes"] == [name]
    what = f"{name} and its store" if is_last else name
    snapshots = display.count(stats["snapshots"], "snapshot")
    used = display.size(stats["volume"]["live_bytes"])
    if not (
        args.yes or confirm(f"Erase {what}, with {used} of data, its history and {snapshots}?")
    ):
        raise Failure("nothing was changed")

    with saved.editing(client) as setup:
        if (_check(client, setup, name)["volumes"] == [name]) != is_last:
            raise Failure("the store's volumes have changed meanwhile, so nothing was erased")
        for export in exports.of(setup, client, name):
            exports.remove(client, setup, export)
        client.call("bdev_tt_delete", name=name, destroy=True)
        for store in [
            each for each in setup.stores if is_last and each.uuid == stats["store_uuid"]
        ]:
            setup.stores.remove(store)
            setup.save()
            bases.detach(client, store)
    return display.Report({"volume": name, "store_erased": is_last}, [f"Erased {what}."])


def _check(client: Client, setup: saved.Setup, name: str) -> Json:
    """Finds what would stop it, before any export has been removed."""
    stats = client.stats(name)
    if stats["holds"] or stats["lock"]["locked"] or stats["read_only"]:
        state = (
            "has a hold"
            if stats["holds"]
            else "is read-only"
            if stats["read_only"]
            else "is locked"
        )
        raise Failure(f"{name} cannot be erased, as its store {state}. See: timekits status")
    [entry] = [volume for volume in live.volumes(client) if volume["name"] == stats["name"]]
    if bases.is_anchor(client, entry) and (others := sorted(set(stats["volumes"]) - {name})):
        raise Failure(f"the store {name} still has volumes: {', '.join(others)}")
    served = exports.of(setup, client, name)
    exports.refuse_if_connected(client, served)
    ours = {exports.view_name(export) for export in served}
    for view in filter(bdevs.is_view, client.call("bdev_get_bdevs")):
        if bdevs.details(view, "timetravel")["source"] == name and view["name"] not in ours:
            raise Failure(f"{name} has the view {view['name']}. Delete that first")
    return stats


def _forget(client: Client, name: str) -> display.Report:
    with saved.editing(client) as setup:
        store = next((each for each in setup.stores if each.name == name), None)
        if store is None:
            raise Failure(f"no store named {name} is saved")
        if any(volume["store_uuid"] == store.uuid for volume in live.volumes(client)):
            raise Failure(f"{store} is open. --forget is for one that is gone")
        setup.stores.remove(store)
        setup.save()
    return display.Report({"volume": name, "store_erased": False}, [f"Forgot {store}."])
