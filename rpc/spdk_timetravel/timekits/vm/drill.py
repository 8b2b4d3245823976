# SPDX-License-Identifier: BSD-3-Clause
"""Boot a clone of a domain as it was at any point, with no network, and say whether it came up

It has come up when its guest agent answers, or with --expect when its serial
console shows a text. The domain and its volumes are not touched, and the clone
is removed however this ends.

examples:
  timekits vm drill web-vm --at '1 day ago'
  timekits vm drill web-vm --at snap:monday --run 'systemctl is-system-running --wait'
"""

import argparse
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import display, interrupts, options
from ..client import Client, Json
from ..errors import Failure
from ..scratch import is_abandoned, scratch_bdevs
from ..setup import exports, saved
from . import coverage
from .agent import Agent
from .double import double_of
from .hypervisor import Domain

_POLL_SEC = 0.25
_CONSOLE_BYTES = 1 << 16
_LINES_SHOWN = 20
_LONGEST_LINE = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_point(parser, "-a", "--at", default="now", help="the point (default: now)")
    parser.add_argument(
        "--expect", metavar="TEXT", help="wait for this on the serial console, and not for an agent"
    )
    parser.add_argument(
        "--run",
        dest="check",
        metavar="COMMAND",
        help="then run this in the guest's shell, through its agent; it must succeed",
    )
    parser.add_argument(
        "--timeout",
        type=options.positive,
        default=300,
        metavar="SECONDS",
        help="how long the boot may take, and then the command (default: 300)",
    )


def run(client: Client, domain: Domain, args: argparse.Namespace) -> display.Report:
    if args.expect == "" or args.check == "":
        raise Failure("--expect and --run take a text that is not empty")
    covered, subject = coverage.protected(client, domain, args)
    warnings = covered.warn()
    if covered.others:
        display.tell("the clone boots without the disks that are not covered")
    stats = client.stats(subject.volumes[0])
    if stats["holds"] or stats["lock"]["locked"]:
        raise Failure(
            f"the store {'has a hold' if stats['holds'] else 'is locked'}, so the drill's clones "
            "could not be deleted. Try again once that has ended"
        )

    with scratch_bdevs(client) as scratch, ExitStack() as stack:
        _remove_abandoned_sockets(client)
        # The view keeps the point, and makes one instant of an age or of now.
        seq = scratch.view(subject.volumes[0], args.at).seq
        sockets = {
            disk.name: stack.enter_context(_served(client, scratch.clone(volume, f"seq:{seq}")))
            for volume, disk in covered.disks.items()
        }
        name = f"{domain.name[:32]}-drill-{secrets.token_hex(3)}"
        double = domain.hypervisor.start_temporary(double_of(domain.definition(), name, sockets))
        stack.callback(double.power_off)
        console = _Console(double.open_console(), args.expect)
        display.tell(f"booting seq:{seq} as {name}")
        started = time.monotonic()
        double.resume()
        flaw = _wait_until_up(double, console, args, started + args.timeout)
        seconds = time.monotonic() - started
        console.follow()
        check = _run_check(double, args) if args.check and not flaw else None

    sign = f"its console showed {args.expect!r}" if args.expect else "its guest agent answered"
    clone = f"The clone of {domain.name} at seq:{seq}"
    if flaw:
        lines = [f"{clone} did NOT come up: {flaw}.", *_quoted("Its console", console.text())]
    else:
        lines = [f"{clone} came up: {sign} after {seconds:.0f} s."]
    if check:
        lines += _quoted("The command's output", check["output"] + check["errors"])
        lines.append(f"The command FAILED: {check['flaw']}." if check["flaw"] else "It succeeded.")
    data = {"domain": domain.name, "seq": seq, **covered.as_json(), "warnings": warnings}
    data |= {"came_up": not flaw, "reason": flaw or sign, "seconds": round(seconds, 1)}
    data |= {"command": check, "console": console.text()}
    return display.Report(data, lines, complete=not (flaw or (check and check["flaw"])))


def _remove_abandoned_sockets(client: Client) -> None:
    """Those of a drill that was killed. They are named after its clones, which have just gone."""
    for controller in coverage.controllers(client):
        if is_abandoned(Path(controller["socket"]).stem) and not controller["sessions"]:
            client.call("vhost_delete_controller", ctrlr=controller["ctrlr"])


@contextmanager
def _served(client: Client, clone: str) -> Iterator[str]:
    with interrupts.postponed(), saved.editing(client) as setup:
        export = exports.expose(client, setup, clone, "vhost", save=False)
    try:
        yield str(export.socket)
    finally:
        try:
            with interrupts.postponed(), saved.editing(client) as setup:
                coverage.wait_until_disconnected(client, [clone])
                exports.remove(client, setup, export)
        except Failure as failure:
            display.warn(f"{export.socket} could not be removed: {failure}")


class _Console:
    """Keeps the end of what the guest prints."""

    def __init__(self, read: Callable[[], bytes], expected: str | None) -> None:
        self._read = read
        self._expected = os.fsencode(expected or "")
        self._tail = b""
        self.has_shown_it = not expected

    def follow(self) -> None:
        seen = self._tail + self._read()
        self._tail = seen[-_CONSOLE_BYTES:]
        self.has_shown_it |= self._expected in seen

    def text(self) -> str:
        return self._tail.decode(errors="backslashreplace")


def _wait_until_up(
    double: Domain, console: _Console, args: argparse.Namespace, deadline: float
) -> str | None:
    """None once it is up, and otherwise the reason why not."""
    needs_agent = bool(args.check or not args.expect)
    while True:
        interrupts.check()
        is_on = double.is_on()
        console.follow()
        if not is_on:
            return "it powered off or crashed"
        if console.has_shown_it and (not needs_agent or _answers(double)):
            return None
        if time.monotonic() > deadline:
            if not console.has_shown_it:
                return f"its console did not show {args.expect!r} within {args.timeout} s"
            advice = "" if args.check else ". For a guest that has none, give --expect"
            return f"no guest agent answered within {args.timeout} s{advice}"
        time.sleep(_POLL_SEC)


def _answers(double: Domain) -> bool:
    with suppress(Failure):
        Agent(double).ping()
        return True
    return False


def _run_check(double: Domain, args: argparse.Namespace) -> Json:
    try:
        result = Agent(double).shell(args.check, timeout_sec=args.timeout, stoppable=True)
    except Failure as failure:
        return {"exit_code": None, "output": "", "errors": "", "flaw": str(failure)}
    flaw = f"it exited with {result.code}" if result.code else None
    return {
        "exit_code": result.code,
        "output": result.output,
        "errors": result.errors,
        "flaw": flaw,
    }


def _quoted(title: str, text: str) -> list[str]:
    """Marked, so that the guest's words cannot pass for the verdict."""
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    ending = " ends with" * (len(lines) > _LINES_SHOWN)
    return [f"{title}{ending}:", *(f"| {line}" for line in lines[-_LINES_SHOWN:])] if lines else []
