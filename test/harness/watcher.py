# SPDX-License-Identifier: BSD-3-Clause
"""Runs timekits watch, with its files in the test's folder."""

import http.client
import json
import os
import re
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from harness.checks import wait_until
from harness.lab import ROOT, spdk_root

# An installed timekits has Debian's packages, and so a much older Apprise than the checkout's.
PYTHONS = {"checkout": sys.executable, "system": "/usr/bin/python3"}
_MAIN = "import sys; from spdk_timetravel.timekits.cli import main; sys.exit(main())"


class Watcher:
    """Its socket is a link, since each target of a test has a new path."""

    def __init__(self, lab, target=None, python="system"):
        self.lab = lab
        self.python = PYTHONS[python]
        self.state = lab.folder / "state"
        self._socket = lab.folder / "rpc.sock"
        self._log = lab.folder / "watch.log"
        if target:
            self.follow(target)

    def follow(self, target):
        self._socket.unlink(missing_ok=True)
        self._socket.symlink_to(target.socket_path)

    def start(self, *words, **env):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(**self._command(words, env), stdout=log, stderr=log)
        self.lab.cleanup.callback(self.kill)
        wait_until(lambda: "watching" in self.log() or self.process.poll(), "the watcher")
        assert self.process.poll() is None, self.log()
        return self

    def run(self, *words):
        """For a command line that ends by itself."""
        done = subprocess.run(
            **self._command(words, {}), capture_output=True, text=True, timeout=60, check=False
        )
        assert "Traceback" not in done.stderr
        return done

    def kill(self):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log()

    def log(self):
        return self._log.read_text()

    def get(self, path="/metrics"):
        port = re.search(r"serving http://127\.0\.0\.1:(\d+)/metrics", self.log())[1]
        connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
        connection.request("GET", path)
        with connection.getresponse() as reply:
            return reply.status, reply.read().decode()

    def values(self, name, **labels):
        return [
            sample.value
            for family in text_string_to_metric_families(self.get()[1])
            for sample in family.samples
            if sample.name == f"timetravel_{name}" and labels.items() <= sample.labels.items()
        ]

    def wait_for_value(self, name, value, **labels):
        wait_until(lambda: set(self.values(name, **labels)) == {value}, f"{name} to be {value}")

    def wait_until_saved(self, waiting=0):
        """Until the state has so many messages. A kill before then may repeat one."""

        def count():
            files = self.state.glob("*.json")
            return sum(len(json.loads(path.read_text())["waiting"]) for path in files)

        wait_until(lambda: count() == waiting, "the deliveries to be noted")

    def _command(self, words, env):
        command = ["env", "--default-signal", self.python, "-c", _MAIN, "-s", self._socket, "watch"]
        command += ["--state", self.state, "--listen", "0", "--interval", "50ms", *words]
        path = f"{ROOT / 'rpc'}:{spdk_root() / 'python'}"
        env = os.environ | {"PYTHONPATH": path, "no_proxy": "*"} | env
        return {"args": command, "cwd": self.lab.folder, "env": env}
