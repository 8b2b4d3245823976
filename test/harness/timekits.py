# SPDX-License-Identifier: BSD-3-Clause
"""Runs scripts/timekits against a volume's target."""

import json
import subprocess
import sys

from harness.checks import bdev_names, wait_until
from harness.lab import MIB, ROOT

SCRIPT = ROOT / "scripts/timekits"


class Timekits:
    """Runs the command in the test's folder, and sees that it leaves no bdev behind."""

    def __init__(self, volume):
        self.volume = volume

    def start(self, *words, **streams):
        # A test run in the background inherits an ignored SIGINT, which timekits would respect.
        command = ["env", "--default-signal", sys.executable, SCRIPT]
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
        """Slows the base, so that the signal is sure to come before the end."""
        target = self.volume.target
        # Packing's reads would pass for the copy's.
        self.volume.call("bdev_tt_set_policy", delta=False)
        target.call("bdev_set_qos_limit", name=self.volume.base.name, rw_mbytes_per_sec=10)
        before = self._base_bytes()
        process = self.start(*words)
        wait_until(self.temporary_bdevs, "the command to start")
        wait_until(lambda: self._base_bytes() > before + 2 * MIB, "the copy to start")
        process.send_signal(number)
        target.call("bdev_set_qos_limit", name=self.volume.base.name, rw_mbytes_per_sec=0)
        return process

    def _base_bytes(self):
        [stat] = self.volume.target.call("bdev_get_iostat", name=self.volume.base.name)["bdevs"]
        return stat["bytes_read"] + stat["bytes_written"]
