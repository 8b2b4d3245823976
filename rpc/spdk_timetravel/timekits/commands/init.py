# SPDX-License-Identifier: BSD-3-Clause
"""Make a store on a drive or in a file

A store holds volumes with all their history. The drive or file must be blank
and unused. You can also name a bdev that the target has, such as a remote one.
If the installed service is not running, this enables it and starts it.

examples:
  timekits init /dev/nvme1n1
  timekits init /srv/store.img --size 500G --min-retention 7d
"""

import argparse
import errno
import itertools
import shlex
from dataclasses import replace
from pathlib import Path

from ...commands.params import DURATION, MIB
from .. import display, options
from ..client import Client, Json
from ..errors import Failure, Refusal
from ..setup import arguments, bases, devices, live, saved
from ..setup.model import Store
from ..setup.transports import Undo

_LEAST_MIB = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("place", metavar="FILE_OR_DEVICE", help="where the store goes")
    parser.add_argument("--size", **arguments.value(MIB), help="make a new file of this size")
    parser.add_argument("--name", help="the store's name (default: store0, store1 and so on)")
    parser.add_argument(
        "--min-retention",
        **arguments.value(DURATION),
        help="history this young is never given up, and writes fail instead (default: 3d)",
    )
    parser.set_defaults(starts_service=True)
    how = parser.add_mutually_exclusive_group()
    how.add_argument("-f", "--force", action="store_true", help="overwrite the data that is there")
    how.add_argument(
        "--existing", action="store_true", help="open and save the store that is there already"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    if args.existing and (args.size, args.min_retention) != (None, None):
        raise Failure("--existing changes nothing in the store, so it takes no size or retention")
    with saved.editing(client) as setup, Undo(client) as undo:
        setup.refuse_standby()
        everything = client.call("bdev_get_bdevs")
        name = _choose_name(args.name, setup, everything)
        store = _find_base(args, name, everything) or _prepare(args, name, setup, undo)
        bases.attach(client, undo, store)
        store = _adopt(client, store) if args.existing else _format(client, undo, store, args)
        setup.stores = [*(each for each in setup.stores if each.uuid != store.uuid), store]
        setup.host.errors.pop(store.key, None)
        setup.save()
    setup.warn_if_unsaved()

    stats = client.stats(
        next(v["name"] for v in live.volumes(client) if v["store_uuid"] == store.uuid)
    )
    room, floor = stats["space"]["total_bytes"], stats["policy"]["min_retention_sec"]
    if stats["power_safe"] == "no":
        display.warn(f"{store.base} does not flush, so a power cut can lose or damage the store")
    return display.Report(
        {"store": store.name, "store_uuid": store.uuid, "path": store.path, "total_bytes": room}
        | {"base_bdev_name": store.base, "saved": setup.folder is not None},
        [
            f"{'Opened' if args.existing else 'Made'} {store}. It has {display.size(room)} for "
            f"data and history, and keeps every write for at least {display.duration(floor)}.",
            f"Next: {options.command_line(args, 'timekits', 'create')} VOLUME SIZE",
        ],
    )


def _choose_name(given: str | None, setup: saved.Setup, everything: list[Json]) -> str:
    taken = {bdev["name"] for bdev in everything} | {store.name for store in setup.stores}
    taken |= {store.base for store in setup.stores}
    candidates = [arguments.checked(given)] if given else (f"store{n}" for n in itertools.count())
    for name in candidates:
        if not taken & {name, bases.base_name(name)}:
            return name
    raise Failure(f"the name {given} is in use")


def _find_base(args: argparse.Namespace, name: str, everything: list[Json]) -> Store | None:
    """A bdev that the user names, or the one that the target has a wanted store's file open as."""
    for bdev in everything:
        file = bdev.get("driver_specific", {}).get("aio", {}).get("filename")
        if bdev["name"] == args.place and not Path(args.place).exists():
            if args.size is not None:
                raise Failure(f"{args.place} is a bdev of the target, so it takes no --size")
            return Store(name, "", args.place)
        if args.existing and file and Path(file).resolve() == Path(args.place).resolve():
            path = str(devices.lasting_name(Path(args.place)))
            return Store(name, "", bdev["name"], path, bdev["block_size"])
    return None


def _prepare(args: argparse.Namespace, name: str, setup: saved.Setup, undo: Undo) -> Store:
    path = Path(args.place)
    for store in setup.stores:
        if store.path and Path(store.path).resolve() == path.resolve() and not args.existing:
            raise Failure(
                f"{path} is in use, as {store}. To erase it: timekits destroy {store.name}"
            )
    if not path.exists():
        if args.size is None or path.resolve().is_relative_to("/dev"):
            hint = "" if args.size or args.existing else ". To make a file, give --size"
            raise Failure(f"there is no {path}{hint}")
        if args.size < _LEAST_MIB:
            raise Failure(f"a store needs at least {_LEAST_MIB} MiB")
        devices.make_file(path, args.size << 20)
        undo.push(lambda failed, *_: path.unlink() if failed else None)
    elif args.size is not None:
        raise Failure(f"{path} exists, and --size is for a new file. Leave it out to use this one")
    block_size = devices.block_size(path)
    devices.refuse_if_in_use(path)
    if devices.holds_store(path) and not args.existing:
        # Not even with --force, which would get round its lock and its audit log.
        raise Failure(
            f"{path} holds a store. To open it: timekits init {shlex.quote(str(path))} --existing"
        )
    if not (args.existing or args.force) and (found := devices.contents(path)):
        raise Failure(f"{path} holds {found}. If none of it is wanted, give --force")
    return Store(name, "", bases.base_name(name), str(devices.lasting_name(path)), block_size)


def _format(client: Client, undo: Undo, store: Store, args: argparse.Namespace) -> Store:
    try:
        client.call(
            "bdev_tt_create",
            name=store.name,
            base_bdev_name=store.base,
            size_mib=bases.ANCHOR_MIB,
            force=args.force,
            min_retention_sec=args.min_retention,
        )
    except Refusal as refusal:
        hint = ". To open a store that is there, give --existing"
        raise Failure(f"{refusal}{hint if refusal.code == -errno.EBUSY else ''}") from None
    undo.call("bdev_tt_delete", name=store.name, destroy=True)
    return _fence(client, store)


def _adopt(client: Client, store: Store) -> Store:
    uuid = bases.load(client, store, takeover=False)
    volumes = [volume for volume in live.volumes(client) if volume["store_uuid"] == uuid]
    for volume in volumes:
        if bases.is_anchor(client, volume):
            return replace(store, name=volume["name"], uuid=uuid)
    # A store that rpc.py made has only its guests' volumes, and goes by one of their names.
    return replace(store, name=volumes[0]["name"], uuid=uuid)


def _fence(client: Client, store: Store) -> Store:
    """Nothing can write to the volume that stands for the store, so it needs no quota."""
    stats = client.stats(store.name)
    blocks = stats["size_bytes"] // stats["block_size"]
    client.call("tt_range_set_attr", name=store.name, lba=0, count=blocks, immutable=True)
    return replace(store, uuid=stats["store_uuid"])
