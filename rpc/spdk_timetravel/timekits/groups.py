# SPDX-License-Identifier: BSD-3-Clause
"""Finds what a name on the command line means: one volume, or a group of them."""

import argparse
import errno
from dataclasses import dataclass

from ..programs import RPC
from .client import Client, Json
from .errors import Failure, Refusal


@dataclass(frozen=True)
class Subject:
    volumes: tuple[str, ...]
    # The group that they are; or that the one volume is in.
    group: str | None
    is_group: bool

    @property
    def name(self) -> str:
        return self.group if self.is_group and self.group else self.volumes[0]

    @property
    def title(self) -> str:
        return f"the group {self.group}" if self.is_group else self.name

    @property
    def words(self) -> tuple[str, ...]:
        """For a command line. A group's name could also be a volume's, or another store's."""
        return ("--group", self.volumes[0]) if self.is_group else self.volumes

    def as_json(self) -> Json:
        if self.is_group:
            return {"group": self.group, "members": list(self.volumes)}
        return {"volume": self.name, "group": self.group}


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-g", "--group", action="store_true", help="take the whole group that the volume is in"
    )


def group_of(stats: Json) -> str | None:
    """An old target keeps running after an install, and has no groups."""
    group: str | None = stats.get("volume", {}).get("group")
    return group


def find(client: Client, name: str, *, whole_group: bool) -> Subject:
    """A volume goes before a group of the same name."""
    try:
        stats = client.stats(name)
    except Refusal as refusal:
        if refusal.code != -errno.ENODEV or not (members := _members(client, name)):
            raise
        return Subject(members, name, True)
    group = group_of(stats)
    if not whole_group:
        return Subject((name,), group, False)
    if group is not None:
        return Subject(_members(client, group, stats["store_uuid"]), group, True)
    if members := _members(client, name):
        return Subject(members, name, True)
    raise Failure(f"{name} is in no group. Leave --group out, or make one with {RPC} tt_group_set")


def _members(client: Client, group: str, store: str | None = None) -> tuple[str, ...]:
    if "bdev_tt_list" not in client.call("rpc_get_methods"):
        return ()
    by_store: dict[str, list[str]] = {}
    for entry in client.entries("bdev_tt_list"):
        if group_of(entry) == group and store in (None, entry["store_uuid"]):
            by_store.setdefault(entry["store_uuid"], []).append(entry["name"])
    if len(by_store) > 1:
        choices = " or ".join(f"--group {members[0]}" for members in by_store.values())
        raise Failure(f"several stores have a group {group}. Name it by a member: {choices}")
    return tuple(name for members in by_store.values() for name in members)
