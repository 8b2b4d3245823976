# SPDX-License-Identifier: BSD-3-Clause
"""The table of rpc.py commands. A new RPC needs only an entry in COMMANDS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

from .lists import parse_block_ranges, parse_byte_ranges, parse_lbas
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
LBA = Value("LBA", parse_integer)

NAME = Param("name", BDEV, "the volume", positional=True)
BASE = Param("base_bdev_name", BDEV, "the bdev that holds the store", "-b", required=True)
RANGE = (
    Param("lba", LBA, "first block", "-l", required=True),
    Param("count", COUNT, "number of blocks", "-c", required=True),
)
AT = Param("at", POINT, "the point to look at (default: now)", "-a")
SINCE = Param("since", POINT, "start of the period, itself left out", required=True)
UNTIL = Param("until", POINT, "end of the period, itself included (default: now)")
DATA = Param("data", Switch.FLAG, "add each version's contents, in base64")
PURGED = Param("purged", Value("fail|zero", str.lower), "what purged pages become (default: fail)")
PARTIAL = Param(
    "partial", Switch.FLAG, "accept a point before the window, and list what is missing"
)
TAG = Param("tag", Value("TAG", str), "name of the hold", positional=True)
ROLLBACK = (
    Param("to", POINT, "the point to go back to", required=True),
    Param("dry_run", Switch.FLAG, "count the pages that would change, and change nothing"),
    PURGED,
    PARTIAL,
    Param("force", Switch.FLAG, "go ahead on an exported volume; its guest must be stopped", "-f"),
)
ROLLBACK_DETAILS = (
    "No data is copied and no history is lost. To undo it, roll back to the seq that the reply "
    "gives under 'undo'."
)
SNAPSHOT = Param("snapshot", Value("SNAPSHOT", str), "name of the snapshot", positional=True)
RANGES = Param(
    "ranges",
    Value("SRC_LBA:DST_LBA:COUNT,...", parse_block_ranges, is_list=True),
    "up to 120 ranges, in blocks and aligned to pages; may be repeated",
    "-r",
    required=True,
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
        "RAM for the index (initially 1/128 of the base, from 64 MiB to a quarter of the host's)",
    ),
    Param(
        "recovery_mib",
        MIB,
        "space held back for writes after a rollback of a full store (initially 3% of the base)",
    ),
    Param(
        "background_mib_per_sec",
        Value("RATE", parse_mib_per_sec),
        "pace of verifying, and of freeing what was deleted (initially 1GiB/s)",
    ),
    Param("delta", Switch.ON_OFF, "pack history into deltas (initially on)"),
    Param(
        "gc_overhead_pct",
        Value("PERCENT", parse_integer),
        "give up history past the floor when cleaning adds more to a write's cost (initially 20)",
    ),
    Param("wear_leveling", Switch.ON_OFF, "move cold data, for raw flash (initially off)"),
    Param(
        "sanitize",
        Value("POLICY", str.lower),
        "when to scrub expired data: off, immediate, periodic or polling (initially off)",
    ),
    Param("sanitize_deadline_sec", DURATION, "the longest that it may stay (initially 60s)"),
    Param("scrub_unit_pages", COUNT, "pages scrubbed together (initially the base's, or 1)"),
    Param(
        "guard_retention_sec",
        DURATION,
        "keep what was read and then overwritten this long, past the window (initially 20d)",
    ),
    Param("detect", Switch.ON_OFF, "watch for ransomware (initially on)"),
    Param(
        "guest_access",
        Value("ACCESS", str.lower),
        "what guests' vendor commands may do: none, query or rollback (initially none)",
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
        (
            BASE,
            Param("takeover", Switch.FLAG, "load a store that another host left open"),
            Param("read_only", Switch.FLAG, "write nothing to the base"),
            Param("salvage", Switch.FLAG, "read-only, with a damaged journal up to the damage"),
        ),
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
        "bdev_tt_clone",
        "Make a writable volume from any point of another",
        (
            replace(NAME, help="name of the new volume"),
            Param("source", BDEV, "the volume to clone", "-s", required=True),
            replace(AT, help="the point to start from (default: now)"),
            PURGED,
        ),
        example="test --source tt0 --at snap:golden",
        details="It copies no data, is usable at once, and outlives its source.",
        slow=True,
    ),
    Command(
        "bdev_tt_add_volume",
        "Add an empty volume to a store",
        (
            replace(NAME, help="name of the new volume"),
            Param("store", BDEV, "any volume of the store", required=True),
            Param("size_mib", MIB, "size of the volume", "-s", required=True),
            Param("block_size", BYTES, "512 or 4096 (default: that of --store)"),
        ),
        example="tt1 --store tt0 --size-mib 200GiB",
        details="A store's volumes share its space and policy, and a seq is one instant of all.",
        slow=True,
    ),
    Command(
        "bdev_tt_resize",
        "Grow a volume, even while it is in use",
        (NAME, Param("size_mib", MIB, "the new size", "-s", required=True)),
        example="tt0 --size-mib 2TiB",
        details="The new space reads as zeroes. A volume cannot shrink.",
        slow=True,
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
        (NAME, *RANGE, AT, PARTIAL),
        example="tt0 --lba 0 --count 8 --at -1h",
        details="For more than that, open a view with bdev_tt_view.",
    ),
    Command(
        "tt_diff",
        "List the extents that differ between two points",
        (
            NAME,
            Param("since", POINT, "the earlier point (default: an all-zero disk)"),
            Param("until", POINT, "the later point (default: now)"),
        ),
        example="tt0 --since snap:monday --until snap:tuesday",
        details="An extent marked 'zero' reads as zeroes at the later point.",
        paged=True,
    ),
    Command(
        "tt_snapshot_create",
        "Name a point of a volume, and keep it until the snapshot is deleted",
        (NAME, SNAPSHOT, replace(AT, help="any point in the window (default: now)")),
        example="tt0 before-upgrade --at '10 min ago'",
        details="Wherever a point is wanted, snap:NAME then means this one.",
        slow=True,
    ),
    Command(
        "tt_snapshot_delete",
        "Delete a snapshot",
        (NAME, SNAPSHOT),
        example="tt0 before-upgrade",
        details="Its space comes back in the background. Its clones are not affected.",
        slow=True,
    ),
    Command(
        "tt_snapshot_list",
        "List a volume's snapshots, oldest first, with its origin and its clones",
        (NAME, Param("space", Switch.FLAG, "add at most how much deleting each would free")),
        example="tt0 --space",
        details="'timekits snapshots' draws the whole tree.",
        paged=True,
        slow=True,
    ),
    Command(
        "tt_range_clone",
        "Make ranges of a volume read as others do, or did, without copying data",
        (
            replace(NAME, help="the volume to change"),
            RANGES,
            Param("source", BDEV, "another volume of the store to take them from", "-s"),
            replace(AT, help="the point to take them from (default: now)"),
            PURGED,
        ),
        example="tt0 --ranges 0:4096:256,1024:8192:8 --at -1h",
        details="All the ranges change in one atomic step.",
        slow=True,
    ),
    Command(
        "tt_range_move",
        "Move ranges within a volume, without copying data",
        (NAME, RANGES),
        example="tt0 --ranges 4096:0:8,4104:512:8",
        details="All the ranges move in one atomic step, and their sources then read as zeroes.",
        slow=True,
    ),
    Command(
        "tt_range_merge",
        "Merge what changed in several ranges of a volume into one",
        (
            NAME,
            Param(
                "sources",
                Value("LBA,...", parse_lbas, is_list=True),
                "first blocks of up to 16 ranges; may be repeated",
                "-s",
                required=True,
            ),
            Param("dst_lba", LBA, "first block of the result", "-d", required=True),
            Param("count", COUNT, "number of blocks in each range", "-c", required=True),
            Param("base", POINT, "the point that changes are counted from", "-b", required=True),
            Param(
                "conflict",
                Value("{fail,first,newest}", str.lower),
                "for a page that several sources changed differently (default: fail)",
            ),
        ),
        example="tt0 --sources 1024,2048 --dst-lba 0 --count 1024 --base snap:fork",
        details="A page that one source changed is taken from it, and one that none changed "
        "from the first.",
        slow=True,
    ),
    Command(
        "tt_range_set_attr",
        "Protect a range from changes, or have it forgotten at a restart",
        (
            NAME,
            *RANGE,
            Param("immutable", Switch.ON_OFF, "fail writes, trims and range calls; not rollbacks"),
            Param("persistent", Switch.ON_OFF, "--no-persistent: read zeroes after a restart"),
        ),
        example="tt0 --lba 0 --count 2048 --immutable",
        details="A flag that is not given stays as it is. bdev_tt_get_stats lists the attributes.",
        slow=True,
    ),
    Command(
        "tt_purge",
        "Erase the past of a range for good, from the window, from snapshots and from the base",
        (
            NAME,
            *RANGE,
            replace(SINCE, help="only versions written after this point", required=False),
            replace(UNTIL, help="only versions written up to this point"),
            Param("dry_run", Switch.FLAG, "say what would go and what survives, and erase nothing"),
        ),
        example="tt0 --lba 2048 --count 256 --dry-run",
        details="The present stays: overwrite or trim it first. It overrides the floor, and cannot "
        "be undone.",
        slow=True,
    ),
    Command(
        "tt_hold",
        "Stop all expiry in a volume's store, until the hold is released",
        (NAME, TAG),
        example="tt0 incident-42",
        details="A store that cannot expire anything fills up, and then its writes fail.",
    ),
    Command("tt_release", "End a hold", (NAME, TAG), example="tt0 incident-42"),
    Command(
        "tt_lock",
        "Forbid, for a time, every call that could cost a volume's store history",
        (
            NAME,
            Param("duration_sec", DURATION, "how long from now, while loaded", "-d", required=True),
            Param("force", Switch.FLAG, "needed for more than 30 days", "-f"),
        ),
        example="tt0 --duration-sec 7d",
        details="A lock can be extended, but never shortened or undone.",
    ),
    Command(
        "tt_get_audit_log",
        "List the latest policy changes, rollbacks, purges, holds and locks of a volume's store",
        (NAME,),
        example="tt0",
        paged=True,
    ),
    Command(
        "tt_timeline",
        "List a volume's reads, writes and signs of ransomware, step by step",
        (
            NAME,
            replace(SINCE, help="start (default: 15 minutes before the end)", required=False),
            UNTIL,
            Param("step_sec", DURATION, "length of a step (default: a 60th of the period)"),
        ),
        example="tt0 --since -2h --step-sec 5m",
        paged=True,
    ),
    Command(
        "tt_get_alerts",
        "List the alerts of a volume and of its store",
        (NAME,),
        example="tt0",
        paged=True,
    ),
    Command(
        "tt_alert_ack",
        "Acknowledge an alert, and free its snapshot",
        (NAME, Param("id", Value("ID", parse_integer), "the alert", positional=True)),
        example="tt0 3",
    ),
    Command(
        "tt_verify_start",
        "Start to read and check all the data and history of a volume's store",
        (
            NAME,
            Param(
                "give_up_unreadable",
                Switch.FLAG,
                "treat the parts of the index that the base keeps failing to read as lost for good",
            ),
        ),
        example="tt0",
        details="It runs in the background, at background_mib_per_sec. See tt_verify_status.",
    ),
    Command(
        "tt_verify_status",
        "Show the progress and the findings of a store's latest verification",
        (NAME,),
        example="tt0",
    ),
    Command("tt_verify_stop", "Stop a store's verification", (NAME,), example="tt0"),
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
