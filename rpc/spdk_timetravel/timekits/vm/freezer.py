# SPDX-License-Identifier: BSD-3-Clause
"""Freezes a guest's file systems, from a process of its own that always thaws them.

That process thaws when its input ends, which also happens if timekits is killed, and after a time
limit, in case timekits is stopped or the target hangs. It reports each step as a line of JSON.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

from .. import interrupts
from ..client import Json
from ..errors import Failure
from . import agent
from .hypervisor import Domain, Hypervisor, LibvirtError

LONGEST_FREEZE_SEC = 30
_POLL_SEC = 0.1
_THAW_TRIES = 3600


class Freezer:
    def __init__(self, domain: Domain, timeout_sec: float) -> None:
        """Starts to freeze. Whatever happens next, call thaw()."""
        self._timeout_sec = timeout_sec
        self._reports: Json = {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, domain.hypervisor.uri, domain.uuid],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # It may outlive this process, and must not keep a reader of its output waiting.
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )

    def wait_until_frozen(self) -> str | None:
        """None if it is frozen, and otherwise the reason why not."""
        if not self._wait_for("frozen", stoppable=True):
            return f"the guest agent did not freeze within {self._timeout_sec:.0f} s"
        if self.file_systems <= 0:
            return str(self._reports.get("why_not_frozen", "the guest agent froze no file system"))
        return None

    @property
    def file_systems(self) -> int:
        return int(self._reports.get("frozen", 0))

    def thaw(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        # While the agent is still busy freezing, there is no point in waiting for it again.
        if "frozen" in self._reports:
            self._wait_for("thawed", stoppable=False)

    @property
    def why_not_thawed(self) -> str | None:
        if "thawed" not in self._reports:
            return "its agent has not answered yet"
        return self._reports.get("why_not_thawed")

    @property
    def stayed_frozen(self) -> bool:
        """Until thaw(), as far as the agent says."""
        return self._reports.get("thawed", 0) > 0 and not self._reports.get("early")

    def _wait_for(self, step: str, *, stoppable: bool) -> bool:
        assert self._process.stdout
        deadline = time.monotonic() + self._timeout_sec
        while step not in self._reports and time.monotonic() < deadline:
            if select.select([self._process.stdout], [], [], _POLL_SEC)[0]:
                line = self._process.stdout.readline()
                lost = {step: 0, f"why_not_{step}": "the process that does it has ended"}
                self._reports |= json.loads(line) if line else lost
            elif stoppable:
                interrupts.check()
        return step in self._reports


def _report(**facts: object) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), json.dumps(facts).encode() + b"\n")


def _is_released(within_sec: float) -> bool:
    return bool(select.select([sys.stdin], [], [], within_sec)[0])


def _freeze(uri: str, uuid: str) -> bool:
    """Returns whether the guest may now be frozen because of it."""
    try:
        domain = Hypervisor(uri).domain(uuid)
        agent.Agent(domain).ping()
        if _is_released(0):
            raise Failure("it is no longer wanted")
    except Failure as failure:
        _report(frozen=0, why_not_frozen=str(failure))
        return False
    try:
        _report(frozen=domain.freeze())
    except LibvirtError as error:
        _report(frozen=0, why_not_frozen=agent.explain(error, domain))
        # Another program's freeze, such as a backup's, is that program's to end.
        return not agent.is_disabled(error)
    return True


def _thaw(uri: str, uuid: str, *, early: bool) -> None:
    """Goes on trying after it has reported a failure: a paused guest can be thawed only later."""
    for attempt in range(_THAW_TRIES):
        try:
            # Afresh, since libvirt may have been restarted.
            running = [d for d in Hypervisor(uri).domains() if d.uuid == uuid and d.is_on()]
            _report(thawed=running[0].thaw() if running else 0, early=early)
            return
        except Failure as failure:
            if attempt == 2:
                _report(thawed=0, why_not_thawed=agent.shortened(str(failure)))
        time.sleep(1)


def _main(uri: str, uuid: str) -> None:
    # A service manager signals every process of a job.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    if _freeze(uri, uuid):
        _thaw(uri, uuid, early=not _is_released(LONGEST_FREEZE_SEC))
    else:
        _report(thawed=0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
