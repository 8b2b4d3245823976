# SPDX-License-Identifier: BSD-3-Clause
"""Opens and closes the saved stores."""

from contextlib import suppress

from .. import bdevs
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..scratch import is_temporary
from . import live
from .model import Store
from .transports import Undo

ANCHOR_MIB = 1


def base_name(store_name: str) -> str:
    return f"{store_name}.base"


def is_anchor(client: Client, volume: Json) -> bool:
    """Whether this entry of bdev_tt_list is the tiny volume that stands for its store."""
    return volume["size_bytes"] == ANCHOR_MIB << 20 and any(
        fenced["immutable"] and fenced["count"] * volume["block_size"] == volume["size_bytes"]
        for fenced in client.stats(volume["name"])["attributes"]
    )


def only_store(client: Client) -> str:
    stores: dict[str, str] = {}
    for volume in live.volumes(client):
        is_first = volume["store_uuid"] not in stores and not is_temporary(volume["name"])
        if is_first or is_anchor(client, volume):
            stores[volume["store_uuid"]] = volume["name"]
    if not stores:
        raise Failure("no store is open. See timekits list, or make one with timekits init")
    if len(stores) > 1:
        raise Failure(
            f"choose a store with --store: {', '.join(sorted(stores.values()))}. The disks of one "
            "VM must share a store"
        )
    return next(iter(stores.values()))


def attach(client: Client, undo: Undo, store: Store) -> None:
    """A store on it loads by itself, unless another host has left it open."""
    if store.path is None or _find(client, store.base):
        return
    try:
        client.call(
            "bdev_aio_create", name=store.base, filename=store.path, block_size=store.block_size
        )
    except Refusal as refusal:
        raise Failure(f"the target cannot open {store.path}: {refusal}") from None
    undo.call("bdev_aio_delete", name=store.base)


def load(client: Client, store: Store, *, takeover: bool) -> str:
    """Returns the UUID of the store that is on its base."""
    [first, *_] = client.call("bdev_tt_load", base_bdev_name=store.base, takeover=takeover)
    return str(client.stats(first)["store_uuid"])


def detach(client: Client, store: Store) -> None:
    if store.path is not None and bdevs.details(_find(client, store.base), "aio"):
        with suppress(Refusal):
            client.call_despite_interrupts("bdev_aio_delete", name=store.base)


def _find(client: Client, name: str) -> Json:
    # Asked for by name, a missing bdev would leave an error in the target's log.
    everything = client.call_despite_interrupts("bdev_get_bdevs")
    return next((bdev for bdev in everything if bdev["name"] == name), {})
