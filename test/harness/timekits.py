# SPDX-License-Identifier: BSD-3-Clause
"""Runs scripts/timekits against a volume's target."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

from harness.checks import bdev_names, wait_until
from harness.lab import MIB, ROOT
from harness.relay import Relay

SCRIPT = ROOT / "scripts/timekits"


class Timekits:
    """Runs the command in the test's folder, and sees that it leaves no bdev behind."""

    # Words to put before the command.
    launcher = ()

    def __init__(self, volume):
        self.volume = volume

    def start(self, *words, **streams):
        # A test run in the background inherits an ignored SIGINT, which timekits would respect.
        command = [*self.launcher, "env", "--default-signal", sys.executable, SCRIPT]
        command += ["-s", self.volume.target.socket_path, *words]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        process = subprocess.Popen(command, cwd=self.volume.lab.folder, text=True, **streams)
        self.volume.lab.cleanup.callback(process.kill)
        return process

    def finish(self, process, code):
        output, errors = process.communicate(timeout=60)
        assert process.returncode == code, errors
        assert "Traceback" not in (errors or "")
        assert not self.temporary_bdevs()
        assert not list(self.volume.lab.folder.glob("*.partial"))
        return output, errors

    def text(self, *words):
        return self.finish(self.start(*words), 0)[0]

    def json(self, *words):
        return json.loads(self.text("--json", *words))

    def error(self, *words):
        return self.finish(self.start(*words), 1)[1]

    def temporary_bdevs(self):
        return [name for name in bdev_names(self.volume.target) if name.startswith("timekits.")]

    def signal_while_copying(self, number, *words):
        """The command is waiting for a reply when the signal comes, so it cannot have ended."""
        relay = Relay(self.volume.target)
        process = self.start("-s", relay.path, *words)
        relay.run_until(lambda: re.search(b"tt_sparse_copy|tt_nbd_start", relay.requests))
        if b"tt_nbd_start" in relay.requests:
            relay = self._stop_nbd_midway(relay)
        assert self.temporary_bdevs()
        process.send_signal(number)
        relay.resume()
        return process

    def _stop_nbd_midway(self, rpc_relay):
        """Puts a relay in the place of the socket that the command is about to be told of."""
        target = self.volume.target
        wait_until(lambda: target.entries("tt_nbd_list"), "the NBD server")
        [path] = target.socket_path.parent.glob("*.nbd")
        relay = Relay(SimpleNamespace(socket_path=path.rename(path.with_name("moved.sock"))))
        relay.path.rename(path)
        rpc_relay.resume()
        relay.run_until(lambda: len(relay.requests) + relay.reply_bytes > 4 * MIB)
        return relay
