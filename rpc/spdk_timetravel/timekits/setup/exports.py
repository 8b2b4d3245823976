# SPDX-License-Identifier: BSD-3-Clause
"""Adds and removes the exports of volumes, in the target and in the saved setup."""

import os
import pwd
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from .. import bdevs, display
from ..client import Client, Json
from ..errors import Failure
from . import addresses, live, transports
from .model import NVME, VHOST, Export
from .saved import Setup

HOST_NQN_PREFIX = "nqn.2014-08.org.nvmexpress:uuid:"
_NQN_PREFIX = "nqn.2016-06.io.spdk:timetravel."
_NQN = re.compile(r"nqn\.\d{4}-\d\d\.[A-Za-z][A-Za-z0-9.-]*:\S+")
_MOST_SOCKET_BYTES = 107
# As Debian and Red Hat name the user that libvirt runs guests as.
_QEMU_USERS = ("libvirt-qemu", "qemu")


def expose(
    client: Client,
    setup: Setup,
    volume: str,
    kind: str,
    *,
    seq: int | None = None,
    hosts: Mapping[str, str | None] | None = None,
    listen: Sequence[str] = (),
    user: str | None = None,
    save: bool = True,
) -> Export:
    """If it is exported so already, this adds the hosts and addresses to that export."""
    setup.refuse_standby()
    volume_uuid = _uuid_of(client, volume)
    name = _name_for(setup, kind, volume, volume_uuid, seq)
    export = Export(
        kind, name, volume, volume_uuid, seq, None if seq is None else str(uuid.uuid4())
    )
    for other in of(setup, client, volume):
        if (other.kind, other.seq) == (kind, seq) and (
            other.name == name or other in setup.exports
        ):
            export = other
        elif seq is None and other.seq is None:
            raise Failure(
                f"{volume} is already exposed as {other.name}, and two writers would corrupt it. "
                f"To end that: timekits unexpose {volume} --{other.kind}"
            )
    if any(e.name == export.name and e.volume_uuid != volume_uuid for e in setup.exports):
        raise Failure(
            f"an earlier volume named {volume} still has the export {export.name}. "
            f"To forget that: timekits unexpose {volume}"
        )
    if kind == NVME:
        export = _with_access(export, hosts or {}, listen)
    else:
        export = replace(export, user=user or export.user or _usual_user(kind))

    with transports.Undo(client) as undo:
        start(client, undo, setup, export)
        if save:
            _save(setup, export.name, export)
    return export


def start(client: Client, undo: transports.Undo, setup: Setup, export: Export) -> None:
    bdev = export.volume
    if export.seq is not None:
        bdev = view_name(export)
        if all(each["uuid"] != export.view_uuid for each in client.call("bdev_get_bdevs")):
            at = f"seq:{export.seq}"
            client.call(
                "bdev_tt_view", name=bdev, source=export.volume, at=at, uuid=export.view_uuid
            )
            undo.call("bdev_tt_delete", name=bdev)
    transports.start(client, undo, export, bdev, setup.host.first_controller_id)


def of(setup: Setup, client: Client, volume: str) -> list[Export]:
    """Those of the volume and its points: the saved ones, and then any others that are served."""
    everything = {bdev["name"]: bdev for bdev in client.call("bdev_get_bdevs")}
    volume_uuid = everything.get(volume, {}).get("uuid")
    found = [e for e in setup.exports if e.volume == volume or e.volume_uuid == volume_uuid]
    names = {export.name for export in found}
    for served in live.served(client):
        export = describe(served, everything)
        if export and export.volume == volume and export.name not in names:
            found.append(export)
    return found


def describe(served: live.Served, everything: Mapping[str, Json]) -> Export | None:
    """None if it is not of a volume or a view. `everything` has the target's bdevs by name."""
    bdev = everything.get(served.bdev, {})
    if not (ours := bdevs.details(bdev, "timetravel")):
        return None
    volume = everything[ours.get("source", served.bdev)]
    return Export(
        served.kind,
        served.name,
        volume["name"],
        volume["uuid"],
        seq=ours.get("seq"),
        view_uuid=bdev["uuid"] if bdevs.is_view(bdev) else None,
        hosts={host["nqn"]: None for host in served.details.get("hosts", ())},
        addresses=served.addresses,
    )


def refuse_if_connected(client: Client, chosen: Sequence[Export], *, force: bool = False) -> None:
    for export, served in _served(client, chosen):
        # SPDK cannot take a vhost disk from its guest.
        can_force = export.kind != VHOST
        if not (force and can_force) and (count := live.connections(client, served)):
            raise Failure(
                f"{export} has {display.count(count, 'connection')}. Stop its guest first"
                + (", or give --force" if can_force else "")
            )


def stop(client: Client, export: Export) -> None:
    """Leaves it in the saved setup."""
    if found := _served(client, [export]):
        transports.stop(client, found[0][1])
    elif all(served.name != export.name for served in live.served(client)):
        transports.clear_remains(client, export)
    if export.seq is not None:
        view = view_name(export)
        if any(bdev["name"] == view for bdev in client.call_despite_interrupts("bdev_get_bdevs")):
            client.call_despite_interrupts("bdev_tt_delete", name=view)


def remove(client: Client, setup: Setup, export: Export, *, force: bool = False) -> None:
    refuse_if_connected(client, [export], force=force)
    stop(client, export)
    if export in setup.exports:
        _save(setup, export.name, None)


def _served(client: Client, chosen: Sequence[Export]) -> list[tuple[Export, live.Served]]:
    everything = {bdev["name"]: bdev for bdev in client.call("bdev_get_bdevs")}
    wanted = {(export.name, export.volume_uuid, export.seq): export for export in chosen}
    described = ((describe(served, everything), served) for served in live.served(client))
    return [
        (wanted[key], served)
        for export, served in described
        if export and (key := (export.name, export.volume_uuid, export.seq)) in wanted
    ]


def _save(setup: Setup, name: str, export: Export | None) -> None:
    setup.exports = [each for each in setup.exports if each.name != name]
    if export is not None:
        setup.exports.append(export)
    setup.host.errors.pop(name, None)
    setup.save()


def _uuid_of(client: Client, volume: str) -> str:
    # For its message, if that is no volume.
    client.stats(volume)
    return str(client.call("bdev_get_bdevs", name=volume)[0]["uuid"])


def _name_for(setup: Setup, kind: str, volume: str, volume_uuid: str, seq: int | None) -> str:
    """After the volume, unless its name would need escaping in a path, a URI or QEMU's options."""
    label = volume if quote(volume, safe="") == volume else volume_uuid
    label += "" if seq is None else f"@{seq}"
    if kind == NVME:
        return _NQN_PREFIX + label
    path = str(setup.sockets / f"{label}.{kind}")
    if len(os.fsencode(path)) > _MOST_SOCKET_BYTES:
        raise Failure(
            f"the path {path} is too long for a socket, which has at most {_MOST_SOCKET_BYTES} "
            "bytes. Start the target with a shorter --sockets FOLDER"
        )
    return path


def view_name(export: Export) -> str:
    return f"view.{export.view_uuid}"


def _with_access(export: Export, hosts: Mapping[str, str | None], listen: Sequence[str]) -> Export:
    for host, secret in hosts.items():
        if not _NQN.fullmatch(host):
            raise Failure(f"{host!r} is not the NQN of a host. Linux has it in /etc/nvme/hostnqn")
        if host in export.hosts and secret not in (None, export.hosts[host]):
            raise Failure(f"{host} is admitted already. To change its secret, unexpose first")
    admitted = {**hosts, **export.hosts}
    wanted = [*export.addresses, *map(addresses.normal, listen)] or [addresses.LOOPBACK]
    if not admitted:
        if not all(addresses.split(text)[0].is_loopback for text in wanted):
            raise Failure(
                "name the hosts that may connect, with --host. A Linux host has its NQN in "
                "/etc/nvme/hostnqn"
            )
        # Not this machine's own, which any of its users can read.
        admitted[f"{HOST_NQN_PREFIX}{uuid.uuid4()}"] = None
    return replace(export, hosts=admitted, addresses=list(dict.fromkeys(wanted)))


def _usual_user(kind: str) -> str | None:
    if kind == VHOST and os.geteuid() == 0:
        for name in _QEMU_USERS:
            try:
                return pwd.getpwnam(name).pw_name
            except KeyError:
                continue
    return None
