# SPDX-License-Identifier: BSD-3-Clause
"""Snapshot all of a domain's volumes at one instant, with its file systems frozen

The guest's agent freezes them, and they are thawed however this ends. If they
cannot be frozen, the snapshot holds what a power cut would have left, and the
command says so.

example:
  timekits vm snapshot web-vm before-upgrade --expires 7d
"""

import argparse
from datetime import UTC, datetime
from functools import partial

from ...commands.params import DURATION
from ...plugin import parse_argument
from .. import display, interrupts, options
from ..client import Client, Json
from ..errors import Failure
from ..groups import Subject
from . import agent, coverage
from .freezer import LONGEST_FREEZE_SEC, Freezer
from .hypervisor import Domain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("snapshot", nargs="?", help="its name (default: vm- and the time in UTC)")
    parser.add_argument(
        "--expires",
        type=partial(parse_argument, DURATION.parse),
        metavar=DURATION.metavar,
        help="delete it after this long (default: never)",
    )
    parser.add_argument(
        "--consistent",
        action="store_true",
        help="fail, and keep no snapshot, unless it is application-consistent",
    )
    parser.add_argument(
        "--timeout",
        type=options.positive,
        default=60,
        metavar="SECONDS",
        help="how long the guest may take to freeze, and to thaw (default: 60)",
    )


def run(client: Client, domain: Domain, args: argparse.Namespace) -> display.Report:
    covered, subject = coverage.protected(client, domain, args)
    warnings = covered.warn()
    name = args.snapshot or f"vm-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    for volume in subject.volumes:
        if any(e["snapshot"] == name for e in client.entries("tt_snapshot_list", name=volume)):
            raise Failure(f"{volume} already has a snapshot {name}. Choose another name")
    snapshot = _Snapshot(client, subject, name, args)

    frozen, is_thawed = 0, True
    with interrupts.deferred():
        if not domain.is_on():
            flaw = (
                None if domain.was_shut_down() else "the guest is off, and may not have shut down"
            )
            point = snapshot.take(flaw)
            basis = "the guest had shut down"
        elif flaw := agent.why_unusable(domain) or _why_not_in_use(client, domain, subject):
            point = snapshot.take(flaw)
        else:
            freezer = Freezer(domain, args.timeout)
            try:
                flaw = freezer.wait_until_frozen()
                point = snapshot.take(flaw)
            finally:
                is_thawed = _thaw(freezer, domain)
            frozen = freezer.file_systems
            basis = f"the guest's agent says that it froze {display.count(frozen, 'file system')}"
            if not (flaw or freezer.stayed_frozen):
                flaw = (
                    "the agent did not confirm that the guest was still frozen. "
                    f"A freeze ends after {LONGEST_FREEZE_SEC} s at the latest"
                )
                snapshot.withdraw_if_unfit(flaw)

    data = {"domain": domain.name, **subject.as_json(), **covered.as_json(), **point}
    data |= {"snapshot": name, "application_consistent": not flaw, "reason": flaw or basis}
    data |= {"frozen_file_systems": frozen, "thawed": is_thawed, "warnings": warnings}
    lines = [
        f"Made snap:{name} of {', '.join(covered.disks)}, at seq:{point['seq']}.",
        f"It is NOT application-consistent, and holds what a power cut would have left: {flaw}."
        if flaw
        else f"It is application-consistent: {basis}.",
    ]
    return display.Report(data, lines, complete=is_thawed)


class _Snapshot:
    def __init__(
        self, client: Client, subject: Subject, name: str, args: argparse.Namespace
    ) -> None:
        self._client = client
        self._subject = subject
        self._name = name
        self._expires_sec: int | None = args.expires
        self._must_be_consistent: bool = args.consistent

    def take(self, flaw: str | None) -> Json:
        if flaw and self._must_be_consistent:
            raise _unfit(flaw)
        subject = self._subject
        call = partial(self._client.call, snapshot=self._name, expires_sec=self._expires_sec)
        point: Json = (
            call("tt_group_snapshot", group=subject.group, store=subject.volumes[0])
            if subject.is_group
            else call("tt_snapshot_create", name=subject.name)
        )
        return point

    def withdraw_if_unfit(self, flaw: str) -> None:
        if not self._must_be_consistent:
            return
        delete = partial(self._client.call_despite_interrupts, "tt_snapshot_delete")
        try:
            for volume in self._subject.volumes:
                delete(name=volume, snapshot=self._name)
        except Failure as failure:
            raise Failure(
                f"snap:{self._name} is not application-consistent: {flaw}. "
                f"It could not be deleted: {failure}"
            ) from None
        raise _unfit(flaw)


def _unfit(flaw: str) -> Failure:
    return Failure(f"no snapshot was made, since it would not be application-consistent: {flaw}")


def _why_not_in_use(client: Client, domain: Domain, subject: Subject) -> str | None:
    if set(subject.volumes).isdisjoint(coverage.of(client, domain.present_definition()).disks):
        return f"{domain.name} gets these volumes only at its next start"
    return None


def _thaw(freezer: Freezer, domain: Domain) -> bool:
    freezer.thaw()
    if reason := freezer.why_not_thawed:
        display.warn(
            f"{domain.name} may still be frozen: {reason}. A process stays behind to thaw it as "
            "soon as its agent answers. To do it yourself, use virsh domfsthaw"
        )
    return not reason
