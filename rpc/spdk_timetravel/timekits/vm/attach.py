# SPDX-License-Identifier: BSD-3-Clause
"""Give volumes to a domain as disks, and make all its volumes a group

A volume that is an exact copy of one of the domain's disks takes that disk's
place, and an empty one is added. For any other, say which you mean with
--replace or --add. The old disk's file is never changed or deleted. With no
volume, it only brings the domain's settings and group up to date.

examples:
  timekits vm attach web-vm web web-data
  timekits vm attach web-vm web --replace vda
"""

import argparse
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, TypeVar

from .. import display, groups, interrupts, options, qemu_img
from ..client import Client, Json
from ..errors import Failure
from ..replication import state
from ..scratch import Scratch, scratch_bdevs
from ..setup import exports, saved
from . import coverage
from .coverage import Coverage
from .definition import Definition, Disk, make_reconnect, reconnects
from .hypervisor import Domain

_T = TypeVar("_T")
_LONGEST_NAME = 63


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", nargs="*", help="the volumes, in the order of their disks")
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--replace", metavar="DISK", help="put the volume in the place of this disk, such as vda"
    )
    place.add_argument("--add", action="store_true", help="keep all the disks that the domain has")


def run(client: Client, domain: Domain, args: argparse.Namespace) -> display.Report:
    domain.check_persistent()
    wanted = list(dict.fromkeys(args.volume))
    with scratch_bdevs(client) as scratch:
        definition = domain.definition()
        before = definition.text()
        present = coverage.of(client, definition)
        old = _disk_named(definition, args.replace) if args.replace else None
        staying = [name for name, disk in present.disks.items() if disk != old]
        stats = {name: client.stats(name) for name in dict.fromkeys([*staying, *wanted])}
        _check(client, domain, args, wanted, stats)
        group = _choose_group(client, domain, args, stats, present)
        places: dict[str, Disk | None] = {}
        if old is None:
            places = _choose_places(client, scratch, domain, args, present, wanted)
        elif present.disks.get(wanted[0]) != old:
            _check_off(domain, f"{old} cannot be replaced")
            places = {wanted[0]: old}

        with saved.editing(client) as setup, ExitStack() as undo:
            # A comparison can take minutes.
            if domain.definition().text() != before:
                raise Failure(f"{domain.name} was edited meanwhile. Nothing was changed: try again")
            interrupts.check()
            lines = []
            with interrupts.postponed():
                for volume, replaced in places.items():
                    socket = _expose(client, setup, volume, undo)
                    lines += _place(definition, volume, socket, replaced)
                lines += _complete(definition, coverage.of(client, definition))
                if definition.text() != before:
                    _check_not_saved(domain)
                    domain.hypervisor.define(definition)
                    undo.callback(_quietly, domain.hypervisor.define, Definition(before))
                if group.is_new:
                    client.call("tt_group_set", group=group.name, volumes=list(stats))
                undo.pop_all()
        with interrupts.postponed():
            return _report(client, domain, group, lines)


def _check(
    client: Client, domain: Domain, args: argparse.Namespace, wanted: list[str], stats: Json
) -> None:
    if args.replace and len(wanted) != 1:
        raise Failure("--replace takes exactly one volume")
    if not stats:
        raise Failure(f"no disk of {domain.name} is a volume yet. Name one: timekits list has them")
    for name in wanted:
        state.refuse_replica(stats[name])
    first, *rest = stats
    for name in rest:
        if stats[name]["store_uuid"] != stats[first]["store_uuid"]:
            raise Failure(
                f"{first} and {name} are in different stores, so they could not be rolled back as "
                "one. Keep all the volumes of a domain in one store"
            )
    users = coverage.other_users(client, domain)
    in_use = coverage.of(client, domain.present_definition()).disks
    for name in wanted:
        if name in users:
            raise Failure(
                f"{name} is a disk of the domain {users[name][0].name}. Two guests would corrupt "
                "it: detach it there first, or attach a clone"
            )
        if stats[name]["exported"] and name not in in_use:
            raise Failure(
                f"{name} is exported, and another guest may be using it. Two would corrupt it: "
                f"first run {options.command_line(args, 'timekits', 'unexpose', name)}"
            )


class _Group(NamedTuple):
    name: str
    # Or its members are.
    is_new: bool


def _choose_group(
    client: Client, domain: Domain, args: argparse.Namespace, stats: Json, present: Coverage
) -> _Group:
    """A volume is often named after its domain, and a group must not have a volume's name."""
    stem = domain.name.encode()[: _LONGEST_NAME - len("-disks")].decode(errors="ignore")
    names = (stem, f"{stem}-disks")
    members: dict[str, list[str]] = {}
    for entry in client.entries("bdev_tt_list"):
        if name := groups.group_of(entry):
            members.setdefault(name, []).append(entry["name"])

    had = [name for name in members if not {*stats, *present.disks}.isdisjoint(members[name])]
    users = coverage.other_users(client, domain)
    for name in had:
        strangers = [volume for volume in members[name] if volume not in stats]
        # Those of the domain's own group are disks that have been detached since.
        is_own = name in names and users.keys().isdisjoint(strangers)
        if len(had) > 1 or (strangers and not is_own):
            delete = options.command_line(args, "rpc.py", "tt_group_delete", name)
            raise Failure(
                f"the volumes of {domain.name} ({', '.join(stats)}) must be one group, but the "
                f"group {name} is {', '.join(members[name])}. "
                + ("Attach all of those, or run: " if len(had) == 1 else "To dissolve it, run: ")
                + delete
            )
        return _Group(name, set(members[name]) != set(stats))

    taken = {*members, *(bdev["name"] for bdev in client.call("bdev_get_bdevs"))}
    for name in names:
        if name not in taken:
            return _Group(name, True)
    make = options.command_line(
        args, "rpc.py", "tt_group_set", "NAME", "--volumes", ",".join(stats)
    )
    raise Failure(f"the names {' and '.join(names)} are in use. Make the group yourself: {make}")


def _choose_places(
    client: Client,
    scratch: Scratch,
    domain: Domain,
    args: argparse.Namespace,
    present: Coverage,
    wanted: list[str],
) -> dict[str, Disk | None]:
    """For each volume that is to be placed, the disk that it replaces."""
    places: dict[str, Disk | None] = {}
    for volume in (name for name in wanted if name not in present.disks):
        rivals = [
            disk for disk in present.others if not disk.socket and disk not in places.values()
        ]
        if args.add or not rivals or not client.stats(volume)["volume"]["live_bytes"]:
            places[volume] = None
            continue
        add = coverage.hint(args, "attach", volume, "--add")
        _check_off(
            domain,
            f"{volume} cannot take the place of a disk",
            f" A copy that was made while the guest ran is out of date. For a further disk: {add}",
        )
        places[volume], reasons = _find_original(scratch, domain, volume, rivals)
        if places[volume] is None:
            replace = coverage.hint(args, "attach", volume, "--replace", rivals[0].name)
            raise Failure(
                f"{volume} is not an exact copy of a disk of {domain.name}: {'; '.join(reasons)}. "
                "If the guest has run since the copy was made, make it again. "
                f"To use it in a disk's place anyway: {replace} . For a further disk: {add}"
            )
    return places


def _disk_named(definition: Definition, name: str) -> Disk:
    disks = [disk for disk in definition.disks if disk.is_writable]
    for disk in disks:
        if name in (disk.name, disk.source):
            return disk
    known = ", ".join(map(str, disks)) or "none"
    raise Failure(f"{definition.name} has no disk {name} that it can write to. It has {known}")


def _check_off(domain: Domain, otherwise: str, advice: str = "") -> None:
    if domain.is_on():
        raise Failure(f"{domain.name} is running, so {otherwise}. Shut it down first.{advice}")


def _check_not_saved(domain: Domain) -> None:
    if domain.is_saved():
        raise Failure(
            f"{domain.name} has saved memory, so it would resume with the disks that it had. "
            "Start it, and shut it down, first. Nothing was changed"
        )


def _find_original(
    scratch: Scratch, domain: Domain, volume: str, disks: list[Disk]
) -> tuple[Disk | None, list[str]]:
    """Only the content shows both that it was copied, and that it has not been written since."""
    view = scratch.view(volume, "now")
    copy = qemu_img.Image.served_at(scratch.nbd_socket(view.name))
    reasons = []
    for disk in disks:
        try:
            pool, name = disk.pool_volume
            path = domain.hypervisor.path_of(pool, name) if pool else disk.path
            if not path.startswith("/"):
                raise Failure("it is not a local file")
            image = qemu_img.Image(path, disk.format)
            if qemu_img.is_same(image, copy, f"Comparing {volume} with {disk.name}", view.size):
                return disk, []
            reasons.append(f"{disk} differs")
        except Failure as failure:
            reasons.append(f"{disk} could not be compared ({failure})")
    return None, reasons


def _expose(client: Client, setup: saved.Setup, volume: str, undo: ExitStack) -> str:
    is_new = all(export.kind != "vhost" for export in exports.of(setup, client, volume))
    export = exports.expose(client, setup, volume, "vhost")
    if is_new:
        undo.callback(_quietly, partial(exports.remove, client, setup), export)
    return str(export.socket)


def _quietly(undo: Callable[[_T], object], what: _T) -> None:
    """A failure to undo must not hide the failure that led to it."""
    try:
        with interrupts.postponed():
            undo(what)
    except Failure as failure:
        display.warn(f"a step could not be undone: {failure}")


def _place(definition: Definition, volume: str, socket: str, old: Disk | None) -> list[str]:
    # The domain has it already if the volume was added before, or was unexposed since.
    for disk in definition.disks:
        if disk.socket and os.path.realpath(disk.socket) == os.path.realpath(socket):
            if old in (None, disk):
                return [f"{volume} is served again, for the disk {disk.name}."]
            definition.remove_disk(disk)
    if old is None:
        return [f"Added {volume} as the disk {definition.add_disk(socket).name}."]
    new = definition.replace_disk(old, socket)
    if old.bus != "virtio":
        display.warn(
            f"{old.name} was a {old.bus} disk, and {new.name} is a virtio one. The guest needs "
            "that driver to boot, and must find its file systems by UUID or label"
        )
    if old.element.find("serial") is not None or old.element.find("wwn") is not None:
        display.warn(
            f"{new.name} has another serial number, and so another name in /dev/disk/by-id"
        )
    return [
        f"{volume} is now the disk {new.name}, in place of {old.source}. "
        "That is unchanged, and the domain no longer uses it."
    ]


def _complete(definition: Definition, covered: Coverage) -> list[str]:
    lines = []
    if not definition.shares_memory:
        definition.share_memory()
        lines.append("Made the domain's memory shared, since the target must reach its buffers.")
    if not definition.has_agent_channel:
        definition.add_agent_channel()
        lines.append("Added a channel for the guest agent. Install qemu-guest-agent in the guest.")
    for disk in covered.disks.values():
        if not reconnects(disk):
            make_reconnect(disk)
            lines.append(f"Made {disk.name} reconnect after a restart of the target.")
    return lines


def _plug_in(client: Client, domain: Domain, covered: Coverage) -> list[str]:
    """Returns why the running guest needs a restart."""
    running = domain.present_definition()
    has = coverage.of(client, running).disks
    reasons = []
    for volume, disk in covered.disks.items():
        if volume in has:
            if not reconnects(has[volume]):
                reasons.append(f"{disk.name} does not reconnect yet")
        elif not running.shares_memory:
            reasons.append(f"it was started without shared memory, so it cannot take {volume}")
        else:
            try:
                domain.plug_in(disk.text())
            except Failure as failure:
                reasons.append(f"it lacks {volume} ({failure})")
    if not running.has_agent_channel:
        reasons.append("it has no channel for the guest agent yet")
    return reasons


def _report(client: Client, domain: Domain, group: _Group, lines: list[str]) -> display.Report:
    definition = domain.definition()
    covered = coverage.of(client, definition)
    is_changed = bool(lines) or group.is_new
    lines.append(f"The group {group.name} is {', '.join(covered.disks)}.")
    boot = definition.boot_disk
    boot_volume = next((name for name, disk in covered.disks.items() if disk == boot), None)
    if boot:
        lines.append(f"{domain.name} boots from {boot_volume or f'{boot}, which is not a volume'}.")
    if not is_changed:
        lines.append("Its definition was already up to date.")

    is_on = domain.is_on()
    reasons = _plug_in(client, domain, covered) if is_on else []
    if reasons:
        lines.append(
            f"{domain.name} needs a restart: {'; '.join(reasons)}. Shut it down and start it. "
            "A reboot from inside the guest is not enough."
        )
    else:
        lines.append("The running guest has its volumes." if is_on else f"Start {domain.name} now.")
    data = {"domain": domain.name, "group": group.name, **covered.as_json()}
    data |= {"boots_from": boot_volume, "changed": is_changed, "needs_restart": bool(reasons)}
    return display.Report(data | {"warnings": covered.warn()}, lines)
