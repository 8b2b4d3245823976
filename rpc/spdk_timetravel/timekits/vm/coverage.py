# SPDX-License-Identifier: BSD-3-Clause
"""Tells which of a domain's disks are volumes, and which are not covered."""

import argparse
import os
import time
from collections.abc import Container
from dataclasses import dataclass

from .. import bdevs, display, groups, options
from ..client import Client, Json
from ..errors import Failure
from ..groups import Subject
from .definition import Definition, Disk
from .hypervisor import Domain, LibvirtError

_DISCONNECT_SEC = 30
_POLL_SEC = 0.02


@dataclass(frozen=True)
class Coverage:
    # By volume, in the domain's order.
    disks: dict[str, Disk]
    # Those that the guest can change, and that are not volumes.
    others: list[Disk]

    def warn(self) -> list[str]:
        warnings = [
            f"the disk {disk} is not covered, since "
            + ("the target serves no volume there" if disk.socket else "it is not a volume")
            for disk in self.others
        ]
        for warning in warnings:
            display.warn(warning)
        return warnings

    def as_json(self) -> Json:
        return {
            "disks": [{"disk": disk.name, "volume": name} for name, disk in self.disks.items()],
            "not_covered": [{"disk": disk.name, "source": disk.source} for disk in self.others],
        }


def controllers(client: Client) -> list[Json]:
    """The target's vhost-user sockets, each with its `socket`, `bdev` and `sessions`."""
    return [
        each | {"bdev": each["backend_specific"].get("block", {}).get("bdev")}
        for each in client.call("vhost_get_controllers")
    ]


def wait_until_disconnected(client: Client, volumes: Container[str]) -> None:
    """The target still carries out what a guest had queued, until it has seen its QEMU go."""
    deadline = time.monotonic() + _DISCONNECT_SEC
    while busy := [c for c in controllers(client) if c["bdev"] in volumes and c["sessions"]]:
        if time.monotonic() > deadline:
            raise Failure(f"something is still connected to {busy[0]['socket']}")
        time.sleep(_POLL_SEC)


def of(client: Client, definition: Definition) -> Coverage:
    volumes = {bdev["name"] for bdev in client.call("bdev_get_bdevs") if bdevs.is_volume(bdev)}
    served = {os.path.realpath(each["socket"]): each["bdev"] for each in controllers(client)}
    coverage = Coverage({}, [])
    for disk in definition.disks:
        name = served.get(os.path.realpath(disk.socket), "") if disk.socket else ""
        if name in volumes:
            coverage.disks[name] = disk
        elif disk.is_writable:
            coverage.others.append(disk)
    return coverage


def command(args: argparse.Namespace, action: str) -> tuple[str, ...]:
    """The words after "timekits" that do something else to the same domain."""
    return ("vm", action, *(("--connect", args.connect) if args.connect else ()), args.domain)


def hint(args: argparse.Namespace, action: str, *words: str) -> str:
    return options.command_line(args, "timekits", *command(args, action), *words)


def protected(client: Client, domain: Domain, args: argparse.Namespace) -> tuple[Coverage, Subject]:
    """Its disks at its next start, and the group that is exactly their volumes."""
    coverage = of(client, domain.definition())
    if not coverage.disks:
        unserved = "".join(
            f" The target serves nothing for its disk {disk}: see timekits list."
            for disk in coverage.others
            if disk.socket
        )
        raise Failure(
            f"no disk of {domain.name} is a volume.{unserved} "
            f"To give it one: {hint(args, 'attach', 'VOLUME')}"
        )
    first = next(iter(coverage.disks))
    subject = groups.find(client, first, whole_group=bool(groups.group_of(client.stats(first))))
    if set(subject.volumes) != set(coverage.disks):
        group = f"{subject.title} is {', '.join(subject.volumes)}"
        raise Failure(
            f"the volumes of {domain.name} are {', '.join(coverage.disks)}, but "
            f"{group if subject.is_group else f'{first} is in no group'}. "
            f"To make them one group: {hint(args, 'attach')}"
        )
    if domain.is_on():
        listed = {disk.source for disk in (*coverage.disks.values(), *coverage.others)}
        coverage.others.extend(
            disk
            for disk in domain.present_definition().disks
            if disk.is_writable and disk.source not in listed
        )
    return coverage, subject


def other_users(client: Client, domain: Domain) -> dict[str, list[Domain]]:
    """For each volume, the other domains that have it now, or will at their next start."""
    users: dict[str, list[Domain]] = {}
    served = {os.path.realpath(each["socket"]): each["bdev"] for each in controllers(client)}
    for other in domain.hypervisor.domains():
        if other.uuid == domain.uuid:
            continue
        try:
            disks = [*other.definition().disks, *other.present_definition().disks]
        except LibvirtError as error:
            if error.is_kind("NO_DOMAIN"):
                continue
            raise
        for socket in {os.path.realpath(disk.socket) for disk in disks if disk.socket}:
            if socket in served:
                users.setdefault(served[socket], []).append(other)
    return users
