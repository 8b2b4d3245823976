# SPDX-License-Identifier: BSD-3-Clause
"""Roll a volume or group back to before an attack, after showing what that undoes

The point is the clean point of the earliest unacknowledged ransomware alert,
unless --to gives one. Nothing expires while you decide. Power the guest off
first: it is refused while the guest writes. The rollback can itself be undone.
The volumes of a group all go back to one instant, in one step.

examples:
  timekits recover tt0
  timekits recover tt0 --to 'yesterday 9pm' --yes
"""

import argparse
from collections.abc import Callable

from .. import display, groups, options
from ..client import Client
from ..groups import Subject
from ..incident import recovery
from ..incident.guest_watch import GuestWatch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="the volume or group to roll back")
    groups.add_option(parser)
    recovery.add_arguments(parser)


def run(client: Client, args: argparse.Namespace) -> display.Report:
    subject = groups.find(client, args.volume, whole_group=args.group)
    return recovery.recover(client, subject, args, _UnknownGuest(client, subject, args))


class _UnknownGuest(recovery.Guest):
    """Only its writes tell whether it is running, and its owner stops and starts it."""

    def __init__(self, client: Client, subject: Subject, args: argparse.Namespace) -> None:
        super().__init__(("recover", *subject.words), _warn_of_group(subject, args))
        self._group = subject.group
        self._watch = GuestWatch(client, subject.volumes)

    def examine(self) -> None:
        self._watch.wait_for_quiet()

    def question(self, title: str, where: str) -> str:
        self._watch.warn_of_idle_guests()
        alone = f", without the rest of the group {self._group}" if self.warnings else ""
        return f"Roll {title} {where}{alone}?"

    def while_off(self, roll_back: Callable[[], display.Report]) -> display.Report:
        self._watch.check()
        return roll_back()


def _warn_of_group(subject: Subject, args: argparse.Namespace) -> list[str]:
    if subject.is_group or subject.group is None:
        return []
    point = ("--to", args.to) if args.to else ()
    command = options.command_line(args, "timekits", "recover", "--group", subject.name, *point)
    warning = (
        f"{subject.name} is in the group {subject.group}. Rolling it back alone leaves the "
        f"group's volumes at different times. To roll them all back together: {command}"
    )
    display.warn(warning)
    return [warning]
