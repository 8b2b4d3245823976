# SPDX-License-Identifier: BSD-3-Clause
"""Rolls a volume or a group back, after showing what that undoes and asking."""

import argparse
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from .. import alerts, display, file_options, options
from ..client import Client, Json
from ..confirmation import confirm
from ..errors import Failure
from ..filesystems.access import VolumeFiles
from ..groups import Subject
from ..replication import state
from ..scratch import scratch_bdevs
from . import clean_point, preview
from .hold import holding


class Guest(ABC):
    """Whatever uses the volumes. It must not carry on, with its caches, after a rollback."""

    def __init__(self, command: Sequence[str], warnings: list[str]) -> None:
        # The words after "timekits" that recover it again.
        self.command = command
        self.warnings = warnings

    @abstractmethod
    def examine(self) -> None:
        """Refuses, before anything slow is done, if the guest stands in the way."""

    @abstractmethod
    def question(self, title: str, where: str) -> str:
        """What to ask before `title` is rolled `where`."""

    @abstractmethod
    def while_off(self, roll_back: Callable[[], display.Report]) -> display.Report:
        """Calls `roll_back` once that is safe, and returns its report."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    file_options.add_arguments(parser)


def recover(
    client: Client, subject: Subject, args: argparse.Namespace, guest: Guest
) -> display.Report:
    first = subject.volumes[0]
    state.refuse_replica(client.stats(first))
    with scratch_bdevs(client) as scratch, holding(client, scratch, first, args) as tag:
        alert = None if args.to else clean_point.first_alert(client, subject, args)
        # Before the wait, so that a rollback that cannot be made is refused at once.
        seq, trials = _try(client, subject, f"seq:{alert['clean']['seq']}" if alert else args.to)
        expired = [name for name, trial in trials.items() if trial["partial"]]
        if expired and not args.partial:
            raise Failure(
                f"seq:{seq} has left the window{f' of {expired[0]}' * subject.is_group}. "
                f"{_losses(trials[expired[0]], client.stats(first))} "
                "To recover the rest, give --partial; with --dry-run it names the files"
            )
        if not args.dry_run:
            guest.examine()

        plans = []
        for name, trial in trials.items():
            with file_options.open_volume(
                client, args, name, scratch, may_ask=not args.yes
            ) as files:
                plans.append(_plan(files, args, seq, trial))
        plan = _joint_plan(subject, plans) if subject.is_group else plans[0]
        lines = [*([alerts.describe(alert, first), ""] if alert else []), *plan.lines]
        data = plan.data | subject.as_json() | {"alert": alert, "warnings": guest.warnings}
        data["hold"] = tag if args.keep_hold else None
        if args.dry_run or data["pages"] == 0:
            return display.Report(data | {"rolled_back": False}, [*lines, "Nothing was changed."])

        if not (args.json and args.yes):
            shown = "\n".join(map(display.printable, lines))
            print(shown, file=sys.stderr if args.json else sys.stdout, flush=True)
        question = guest.question(subject.title, f"{'PARTIALLY ' * bool(expired)}back to seq:{seq}")
        if not (args.yes or confirm(question)):
            raise Failure("not confirmed, so nothing was changed")

        def roll_back() -> display.Report:
            reply = _roll_back(
                client, subject, to=f"seq:{seq}", partial=args.partial, dry_run=False
            )
            return _outcome(subject, guest, args, data, reply)

        return guest.while_off(roll_back)


def _roll_back(client: Client, subject: Subject, **params: object) -> Json:
    # The Guest stands in for the target's own refusal of an exported volume.
    reply: Json = (
        client.call(
            "tt_group_rollback", group=subject.group, store=subject.volumes[0], force=True, **params
        )
        if subject.is_group
        else client.call("tt_rollback_all", name=subject.name, force=True, **params)
    )
    return reply


def _try(client: Client, subject: Subject, to: str) -> tuple[int, dict[str, Json]]:
    """The point's seq, and what a rollback would do to each volume."""
    trial = _roll_back(client, subject, to=to, partial=True, dry_run=True)
    if subject.is_group:
        return trial["seq"], {each["name"]: each for each in trial["volumes"]}
    return trial["seq"], {subject.name: trial}


def _plan(volume: VolumeFiles, args: argparse.Namespace, seq: int, trial: Json) -> display.Report:
    name, at = volume.volume, f"seq:{seq}"
    stats = volume.client.stats(name)
    # The time of an expired point may be forgotten.
    time = None if trial["partial"] else _time_of(volume.client, name, at)
    when = f", of {display.local_time(time)}," if time else ""
    amount = display.size(trial["pages"] * stats["page_size"])
    summary = (
        f"Rolling {name} back to {at}{when} "
        f"changes {display.count(trial['pages'], 'page')} ({amount})."
    )
    data = {"volume": name, "to": {"seq": seq, "time": time}}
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


def _joint_plan(subject: Subject, plans: list[display.Report]) -> display.Report:
    each = [plan.data for plan in plans]
    data = {
        "to": each[0]["to"],
        "pages": sum(plan["pages"] for plan in each),
        "partial": any(plan["partial"] for plan in each),
        "missing_pages": sum(plan["missing_pages"] for plan in each),
        "volumes": each,
    }
    lines = [line for plan in plans for line in (f"{plan.data['volume']}:", *plan.lines, "")]
    total = f"In all, {display.count(data['pages'], 'page')} of {subject.title} change in one step."
    return display.Report(data, [*lines, total])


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


def _outcome(
    subject: Subject, guest: Guest, args: argparse.Namespace, data: Json, reply: Json
) -> display.Report:
    """Makes no call, since an interrupt must no longer keep the undo point from being shown."""
    undo_point = f"seq:{reply['undo']['seq']}"
    undo = options.command_line(args, "timekits", *guest.command, "--to", undo_point)
    done = f"{subject.title} back to seq:{data['to']['seq']}"
    lines = [f"Rolled {done}."]
    if subject.is_group:
        plans = {plan["volume"]: plan for plan in data["volumes"]}
        reply["volumes"] = [plans.get(each["name"], {}) | each for each in reply["volumes"]]
        reply["missing_pages"] = sum(each.get("missing_pages", 0) for each in reply["volumes"])
    if reply.get("missing_pages"):
        missing = display.count(reply["missing_pages"], "missing page")
        lines = [f"PARTIAL: rolled {done}, but for {missing}. Check its file system before use."]
    lines.append(f"The undo point is {undo_point}. To undo: {undo}")
    if alert := data["alert"]:
        ack = options.command_line(
            args, "rpc.py", "tt_alert_ack", subject.volumes[0], str(alert["id"])
        )
        lines.append(f"Once the guest is known to be well: {ack}")
    return display.Report(data | reply | {"rolled_back": True, "undo_command": undo}, lines)
