# SPDX-License-Identifier: BSD-3-Clause
"""The commands for groups of volumes, such as the disks of one VM."""

from dataclasses import replace

from ..lists import parse_names
from .params import AT, BDEV, EXPIRES, PURGED, ROLLBACK, ROLLBACK_DETAILS, SNAPSHOT
from .table import Command, Param, Value

GROUP = Param("group", Value("GROUP", str), "the group", positional=True)
STORE = Param("store", BDEV, "any volume of its store; needed if two stores have such a group")

COMMANDS = (
    Command(
        "tt_group_set",
        "Make a group of some of a store's volumes, or replace its members",
        (
            GROUP,
            Param(
                "volumes",
                Value("BDEV,...", parse_names, is_list=True),
                "up to 64 volumes of one store; may be repeated",
                "-v",
                required=True,
            ),
            STORE,
        ),
        example="db --volumes db-data,db-log",
        details="A volume is in at most one group. An alert on any member is the group's.",
    ),
    Command(
        "tt_group_delete",
        "End a group, and leave its volumes and their snapshots as they are",
        (GROUP, STORE),
        example="db",
    ),
    Command(
        "tt_group_snapshot",
        "Make a snapshot of one instant in every volume of a group",
        (
            GROUP,
            SNAPSHOT,
            replace(AT, help="any point that they all keep (default: now)"),
            EXPIRES,
            STORE,
        ),
        example="db before-upgrade --expires-sec 2w",
        slow=True,
    ),
    Command(
        "tt_group_clone",
        "Clone every volume of a group at one instant, as a new group",
        (
            GROUP,
            Param("prefix", Value("TEXT", str), "goes before each name", "-p", required=True),
            replace(AT, help="the point to start from (default: now)"),
            PURGED,
            STORE,
        ),
        example="db --prefix test- --at snap:before-upgrade",
        slow=True,
    ),
    Command(
        "tt_group_rollback",
        "Put every volume of a group back as it was at a point, in one step",
        (GROUP, *ROLLBACK, STORE),
        example="db --to '10 min ago' --dry-run",
        details=ROLLBACK_DETAILS,
        slow=True,
    ),
)
