# SPDX-License-Identifier: BSD-3-Clause
"""The commands that erase, protect, watch and verify data."""

from dataclasses import replace

from ..quantities import (
    parse_integer,
)
from .params import (
    COUNT,
    DURATION,
    LBA,
    NAME,
    SINCE,
    TAG,
    UNTIL,
)
from .table import Command, Param, Switch, Value

COMMANDS = (
    Command(
        "tt_purge",
        "Erase the past of a volume or a range for good, even from snapshots and from the base",
        (
            NAME,
            Param("lba", LBA, "first block; needs --count (default: the whole volume)", "-l"),
            Param("count", COUNT, "number of blocks; needs --lba", "-c"),
            replace(SINCE, help="only versions written after this point", required=False),
            replace(UNTIL, help="only versions written up to this point"),
            Param("request", COUNT, "on a replica: what its source asked for, by that number"),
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
        "List who changed or read the history of a volume's store, and why",
        (NAME,),
        example="tt0",
        details="'timekits report' also checks the chain of hashes.",
        paged=True,
    ),
    Command(
        "tt_audit_note",
        "Record in the audit log that a volume is being copied out of its store, or into it",
        (
            NAME,
            Param("kind", Value("export|import", str.lower), "which way", "-k", required=True),
            Param("details", Value("TEXT", str), "what is copied, and where to or from", "-d"),
        ),
        example="tt0 --kind export --details 'snap:monday to tape 7'",
        details="It is for your own tools. 'timekits export' and 'timekits import' call it.",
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
        "List the alerts of a volume, of its group and of its store",
        (NAME, Param("all", Switch.FLAG, "add those of the store's other volumes")),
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
)
