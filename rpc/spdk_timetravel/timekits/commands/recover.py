# SPDX-License-Identifier: BSD-3-Clause
"""Roll a volume back to the point before an attack, after showing what that undoes

The point is the clean point of the earliest unacknowledged ransomware alert,
unless --to gives one. Nothing expires while you decide. Power the guest off
first: it is refused while the guest writes. The rollback can itself be undone.

examples:
  timekits recover tt0
  timekits recover tt0 --to 'yesterday 9pm' --yes
"""

import argparse
import sys

from .. import alerts, display, options
from ..client import Client, Json
from ..confirmation import confirm
from ..errors import Failure
from ..filesystems.access import VolumeFiles
from ..filesystems.partial_reader import resolve
from ..incident import clean_point, preview
from ..incident.guest_watch import GuestWatch
from ..incident.hold import holding
from ..scratch import scratch_bdevs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume to roll back")
    options.add_point(parser, "--to", help="the point (default: the alert's clean point)")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("-y", "--yes", action="store_true", help="do not ask")
    answer.add_argument(
        "-n", "--dry-run", action="store_true", help="only show it; the guest may be running"
    )
    parser.add_argument(
        "--keep-hold", action="store_true", help="leave expiry stopped, however this ends"
    )
    parser.add_argument(
        "--blocks", action="store_true", help="show blocks, without reading the file system"
    )
    options.add_partial(parser)
    options.add_partition(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    with scratch_bdevs(client) as scratch, holding(client, scratch, args) as tag:
        alert = None if args.to else clean_point.first_alert(client, args)
        to = f"seq:{alert['clean']['seq']}" if alert else args.to
        seq, expired = resolve(client, args.volume, to)
        watch = GuestWatch(client, args.volume)
        # Before the wait, so that a rollback that cannot be made is refused at once.
        trial = _roll_back(client, args, seq, dry_run=True)
        if expired and not args.partial:
            raise Failure(
                f"seq:{seq} has left the window. {_losses(trial, client.stats(args.volume))} "
                "To recover the rest, give --partial; with --dry-run it names the files"
            )
        if not args.dry_run:
            watch.wait_for_quiet()

        plan = _plan(VolumeFiles(client, scratch, args.volume, args.partition), args, seq, trial)
        lines = [*([alerts.describe(alert, args.volume), ""] if alert else []), *plan.lines]
        data = plan.data | {"alert": alert, "hold": tag if args.keep_hold else None}
        if args.dry_run or trial["pages"] == 0:
            return display.Report(data | {"rolled_back": False}, [*lines, "Nothing was changed."])

        if not (args.json and args.yes):
            shown = "\n".join(map(display.printable, lines))
            print(shown, file=sys.stderr if args.json else sys.stdout, flush=True)
        if client.stats(args.volume)["exported"]:
            display.warn(
                f"{args.volume} is exported. A guest that is only idle or paused would write what "
                "it has cached over the restored disk: it must be off, and boot afresh"
            )
        how = "PARTIALLY " if expired else ""
        if not (args.yes or confirm(f"Roll {args.volume} {how}back to seq:{seq}?")):
            raise Failure("not confirmed, so nothing was changed")
        watch.check()
        return _outcome(args, data, _roll_back(client, args, seq, dry_run=False))


def _roll_back(client: Client, args: argparse.Namespace, seq: int, *, dry_run: bool) -> Json:
    # The watch stands in for the target's own refusal of an exported volume.
    reply: Json = client.call(
        "tt_rollback_all",
        name=args.volume,
        to=f"seq:{seq}",
        partial=args.partial or dry_run,
        dry_run=dry_run,
        force=True,
    )
    return reply


def _plan(volume: VolumeFiles, args: argparse.Namespace, seq: int, trial: Json) -> display.Report:
    stats = volume.client.stats(args.volume)
    at = f"seq:{seq}"
    # The time of an expired point may be forgotten.
    time = None if trial["partial"] else _time_of(volume.client, args.volume, at)
    when = f", of {display.local_time(time)}," if time else ""
    amount = display.size(trial["pages"] * stats["page_size"])
    summary = (
        f"Rolling {args.volume} back to {at}{when} "
        f"changes {display.count(trial['pages'], 'page')} ({amount})."
    )
    data = {"volume": args.volume, "to": {"seq": seq, "time": time}}
    data |= {key: trial[key] for key in ("pages", "partial", "missing_pages", "missing")}
    if trial["partial"]:
        lines = [f"PARTIAL RECOVERY: {at} has left the window. {_losses(trial, stats)}"]
        wanted = trial["missing_pages"] and not args.blocks
        details = preview.incomplete_files(volume, seq) if wanted else None
    else:
        lines = []
        details = None if args.blocks else preview.changed_files(volume, seq)
        details = details or preview.changed_blocks(volume, seq)
    details = details or display.Report({}, [])
    return display.Report(data | details.data, [*lines, *details.lines, summary])


def _time_of(client: Client, volume: str, at: str) -> str:
    """To the second."""
    [step] = client.entries("tt_timeline", name=volume, since=at, until=at)
    return str(step["time"])


def _losses(trial: Json, stats: Json) -> str:
    if not (missing := trial["missing_pages"]):
        return "The guard kept every page that has changed since."
    return (
        f"The guard kept {display.count(trial['pages'], 'changed page')}. "
        f"Missing, and to be left as now: {display.count(missing, 'page')} "
        f"({display.size(missing * stats['page_size'])}), "
        f"in blocks {preview.block_ranges(trial['missing'])}."
    )


def _outcome(args: argparse.Namespace, data: Json, reply: Json) -> display.Report:
    """Makes no call, since an interrupt must no longer keep the undo point from being shown."""
    undo_point = f"seq:{reply['undo']['seq']}"
    undo = options.command_line(args, "timekits", "recover", args.volume, "--to", undo_point)
    done = f"{args.volume} back to seq:{data['to']['seq']}"
    lines = [f"Rolled {done}."]
    if reply.get("missing_pages"):
        missing = display.count(reply["missing_pages"], "missing page")
        lines = [f"PARTIAL: rolled {done}, but for {missing}. Check its file system before use."]
    lines.append(f"The undo point is {undo_point}. To undo: {undo}")
    if alert := data["alert"]:
        ack = options.command_line(args, "rpc.py", "tt_alert_ack", args.volume, str(alert["id"]))
        lines.append(f"Once the guest is known to be well: {ack}")
    return display.Report(data | reply | {"rolled_back": True, "undo_command": undo}, lines)
