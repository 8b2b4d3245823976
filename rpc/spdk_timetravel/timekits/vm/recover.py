# SPDX-License-Identifier: BSD-3-Clause
"""Stop a domain, roll all its volumes back to before an attack, and start it

The point is the clean point of the earliest unacknowledged ransomware alert,
unless --to gives one. It shows the changed files and asks first. The guest is
powered off without a shutdown. The rollback can itself be undone.

examples:
  timekits vm recover web-vm
  timekits vm recover web-vm --to snap:before-upgrade --yes
"""

import argparse
from collections.abc import Callable
from dataclasses import replace

from .. import display, interrupts
from ..client import Client
from ..errors import Failure
from ..groups import Subject
from ..incident import recovery
from ..incident.guest_watch import GuestWatch
from . import coverage
from .hypervisor import Domain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recovery.add_arguments(parser)
    parser.add_argument("--no-start", action="store_true", help="leave the domain off afterwards")


def run(client: Client, domain: Domain, args: argparse.Namespace) -> display.Report:
    covered, subject = coverage.protected(client, domain, args)
    guest = _DomainGuest(client, domain, subject, args, covered.warn())
    report = recovery.recover(client, subject, args, guest)
    data = {"domain": domain.name, "started": False, **covered.as_json(), **report.data}
    return replace(report, data=data)


class _DomainGuest(recovery.Guest):
    def __init__(
        self,
        client: Client,
        domain: Domain,
        subject: Subject,
        args: argparse.Namespace,
        warnings: list[str],
    ) -> None:
        super().__init__(coverage.command(args, "recover"), warnings)
        self._client = client
        self._domain = domain
        self._volumes = subject.volumes
        self._starts = not args.no_start

    def examine(self) -> None:
        self._domain.check_persistent()
        users = coverage.other_users(self._client, self._domain)
        for volume in self._volumes:
            for other in users.get(volume, []):
                if other.is_on() or other.is_saved():
                    raise Failure(
                        f"the domain {other.name} is using {volume} too. Shut it down first. "
                        "Nothing was changed"
                    )

    def question(self, title: str, where: str) -> str:
        name = self._domain.name
        steps = [f"power {name} off at once"] * self._domain.is_on()
        steps += [f"discard the saved memory of {name}"] * self._domain.is_saved()
        steps += [f"roll {title} {where}", *[f"start {name}"] * self._starts]
        text = ", and ".join(filter(None, [", ".join(steps[:-1]), steps[-1]]))
        return f"{text[0].upper()}{text[1:]}?"

    def while_off(self, roll_back: Callable[[], display.Report]) -> display.Report:
        """Once the domain is being stopped, it goes on to the end despite a signal."""
        domain = self._domain
        self.examine()
        interrupts.check()
        domain.power_off()
        try:
            with interrupts.postponed():
                if domain.is_saved():
                    # It has caches of the disks as they are now.
                    domain.discard_saved_memory()
                self._wait_until_unused()
                report = roll_back()
        except Failure as failure:
            raise Failure(f"{failure}. {domain.name} was left off") from None

        if not self._starts:
            return replace(report, lines=[*report.lines, f"{domain.name} is off."])
        try:
            domain.start()
        except Failure as failure:
            display.tell(f"the rollback is done, but libvirt {failure}")
            return replace(report, complete=False)
        lines = [*report.lines[:1], f"Started {domain.name}.", *report.lines[1:]]
        return display.Report(report.data | {"started": True}, lines)

    def _wait_until_unused(self) -> None:
        try:
            coverage.wait_until_disconnected(self._client, self._volumes)
        except Failure as failure:
            raise Failure(f"{failure}, so nothing was rolled back") from None
        # libvirt knows nothing of the guests of other exports. With none, this does not wait.
        watch = GuestWatch(self._client, self._volumes)
        watch.wait_for_quiet()
        watch.warn_of_idle_guests()
