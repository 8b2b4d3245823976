# SPDX-License-Identifier: BSD-3-Clause
"""The table of rpc.py commands. A new RPC needs only an entry in COMMANDS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from .lists import parse_byte_ranges
from .points import parse_point
from .quantities import (
    parse_bytes,
    parse_count,
    parse_integer,
    parse_mib,
    parse_mib_per_sec,
    parse_seconds,
)


@dataclass(frozen=True)
class Value:
    """A kind of value: what --help calls it, and how to read it."""

    metavar: str
    parse: Callable[[str], object]
    # It is read as a list, and repeating the option adds to that.
    is_list: bool = False


class Switch(Enum):
    """An option that takes no value."""

    FLAG = auto()  # --force sends true.
    ON_OFF = auto()  # --history sends true, and --no-history false.


@dataclass(frozen=True)
class Param:
    """An RPC parameter. Its option is its name, dashed; one that is left out is not sent."""

    name: str
    kind: Value | Switch
    help: str
    short: str | None = None
    required: bool = False
    positional: bool = False


@dataclass(frozen=True)
class Command:
    method: str
    help: str
    params: tuple[Param, ...]
    example: str
    details: str = ""
    # The reply is a list that comes in pages.
    paged: bool = False
    # The call takes as long as the store is large, so it has no timeout unless -t gives one.
    slow: bool = False


BDEV = Value("BDEV", str)
POINT = Value("POINT", parse_point)
DURATION = Value("DURATION", parse_seconds)
MIB = Value("SIZE", parse_mib)
BYTES = Value("BYTES", parse_bytes)
COUNT = Value("N", parse_count)

NAME = Param("name", BDEV, "the volume", positional=True)
BASE = Param("base_bdev_name", BDEV, "the bdev that holds the store", "-b", required=True)
RANGE = (
    Param("lba", Value("LBA", parse_integer), "first block", "-l", required=True),
    Param("count", COUNT, "number of blocks", "-c", required=True),
)
AT = Param("at", POINT, "the point to look at (default: now)", "-a")
SINCE = Param("since", POINT, "start of the period, itself left out", required=True)
UNTIL = Param("until", POINT, "end of the period, itself included (default: now)")
DATA = Param("data", Switch.FLAG, "add each version's contents, in base64")
ROLLBACK = (
    Param("to", POINT, "the point to go back to", required=True),
    Param("dry_run", Switch.FLAG, "count the pages that would change, and change nothing"),
    Param("force", Switch.FLAG, "go ahead on an exported volume; its guest must be stopped", "-f"),
)
ROLLBACK_DETAILS = (
    "No data is copied and no history is lost. To undo it, roll back to the seq that the reply "
    "gives under 'undo'."
)

POLICY = (
    Param(
        "min_retention_sec",
        DURATION,
        "the floor: history this young is never given up, and writes fail instead (initially 3d)",
    ),
    Param("max_retention_sec", DURATION, "expire older history; 0 for no limit (initially 0)"),
    Param("history", Switch.ON_OFF, "keep history; --no-history needs a floor of 0 (initially on)"),
    Param(
        "max_memory_mib",
        MIB,
        "memory for the index (initially 2% of the base, from 64 MiB to half the host's RAM)",
    ),
    Param(
        "recovery_mib",
        MIB,
        "space held back for writes after a rollback of a full store (initially 3% of the base)",
    ),
    Param(
        "background_mib_per_sec",
        Value("RATE", parse_mib_per_sec),
        "pace at which a deleted view's space comes back (initially 1GiB/s)",
    ),
)

# The options that every paged command has. The plugin acts on them itself.
PAGING = (
    Param("limit", COUNT, "stop after this many entries, and print a cursor (default: all)"),
    Param("cursor", Value("CURSOR", str), "go on from the next_cursor of an earlier call"),
)

COMMANDS = (
    Command(
        "bdev_tt_create",
        "Create a store on a bdev, with one time-travel volume",
        (
            replace(NAME, help="name of the new volume"),
            BASE,
            Param("size_mib", MIB, "size of the volume (default: half the base)", "-s"),
            Param("block_size", BYTES, "512 or 4096 (default: the base's)"),
            Param("page_size", BYTES, "unit of history, 4KiB to 64KiB (default: 4KiB)"),
            Param("channels", COUNT, "number of places written to in parallel (default: 8)"),
            Param("force", Switch.FLAG, "overwrite a base that is not blank", "-f"),
            *POLICY,
        ),
        example="tt0 -b Nvme0n1 --size-mib 1.5TiB --min-retention-sec 7d",
        slow=True,
    ),
    Command(
        "bdev_tt_load",
        "Load the store on a bdev, and print the names of its volumes",
        (BASE, Param("takeover", Switch.FLAG, "load a store that another host left open")),
        example="-b Nvme0n1",
        details="A store also loads by itself when its base appears. Loading it again is no error.",
        slow=True,
    ),
    Command(
        "bdev_tt_unload",
        "Close a volume's store, keeping its data and history on the base",
        (NAME,),
        example="tt0",
        details="Its views go too. An exported volume is hot-removed from its guests.",
        slow=True,
    ),
    Command(
        "bdev_tt_delete",
        "Remove a view, or destroy a volume",
        (
            replace(NAME, help="the view or volume"),
            Param("destroy", Switch.FLAG, "needed for a volume: lose its data and history"),
        ),
        example="before",
        slow=True,
    ),
    Command(
        "bdev_tt_view",
        "Open a past point of a volume as a read-only bdev",
        (
            replace(NAME, help="name of the new view"),
            Param("source", BDEV, "the volume", "-s", required=True),
            AT,
            Param("uuid", Value("UUID", str), "UUID of the view (default: a new one)", "-u"),
            Param("allow_expired", Switch.FLAG, "accept an expired seq:N; the view then fails I/O"),
        ),
        example="before --source tt0 --at '10 min ago'",
        details="The point cannot expire until bdev_tt_delete removes the view.",
    ),
    Command(
        "bdev_tt_set_policy",
        "Change the policy of a volume's store, and print it",
        (NAME, *POLICY),
        example="tt0 --min-retention-sec 12h --max-retention-sec 2w",
        details="Whatever is not given stays as it is.",
    ),
    Command(
        "bdev_tt_get_stats",
        "Show the window, space, memory and policy of a volume's store",
        (NAME,),
        example="tt0",
    ),
    Command(
        "tt_addr_query",
        "List the version that each page of a range had at a point",
        (NAME, *RANGE, AT, DATA),
        example="tt0 --lba 0 --count 64 --at -10m",
        paged=True,
    ),
    Command(
        "tt_addr_query_range",
        "List the versions that the pages of a range got in a period",
        (NAME, *RANGE, SINCE, UNTIL, DATA),
        example="tt0 --lba 0 --count 64 --since 09:00 --until 09:30",
        paged=True,
    ),
    Command(
        "tt_addr_query_all",
        "List every retained version of the pages of a range",
        (NAME, *RANGE, DATA),
        example="tt0 --lba 0 --count 8 --data",
        paged=True,
    ),
    Command(
        "tt_time_query",
        "List every change since a point, oldest first",
        (NAME, SINCE),
        example="tt0 --since '10 min ago'",
        paged=True,
    ),
    Command(
        "tt_time_query_range",
        "List every change in a period, oldest first",
        (NAME, SINCE, UNTIL),
        example="tt0 --since -2h --until -1h",
        paged=True,
    ),
    Command(
        "tt_time_query_all",
        "List every change in the window, oldest first",
        (NAME,),
        example="tt0 --limit 20",
        paged=True,
    ),
    Command(
        "tt_rollback",
        "Put a range of blocks back as it was at a point",
        (NAME, *RANGE, *ROLLBACK),
        example="tt0 --lba 0 --count 2048 --to seq:1234",
        details=ROLLBACK_DETAILS,
        slow=True,
    ),
    Command(
        "tt_rollback_all",
        "Put a whole volume back as it was at a point",
        (NAME, *ROLLBACK),
        example="tt0 --to '2026-12-25 10:00' --dry-run",
        details=ROLLBACK_DETAILS,
        slow=True,
    ),
    Command(
        "tt_read",
        "Read up to 1 MiB as it was at a point, in base64",
        (NAME, *RANGE, AT),
        example="tt0 --lba 0 --count 8 --at -1h",
        details="For more than that, open a view with bdev_tt_view.",
    ),
    Command(
        "tt_sparse_copy",
        "Copy what is not zero in some ranges of a bdev to the same place on another",
        (
            Param("source", BDEV, "the bdev to read", "-s", required=True),
            Param("target", BDEV, "the bdev to write; the ranges must be zero", required=True),
            Param(
                "ranges",
                Value("OFFSET:LENGTH,...", parse_byte_ranges, is_list=True),
                "up to 160 ranges, in bytes; may be repeated",
                "-r",
                required=True,
            ),
        ),
        example="--source before --target Aio0 --ranges 0:1GiB",
        details="'timekits import' and 'timekits export' are built on it, and are easier to use.",
        slow=True,
    ),
)
