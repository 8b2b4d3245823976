# SPDX-License-Identifier: BSD-3-Clause
"""A target with a saved setup, which is run through timekits alone."""

import json
import socket
import tempfile
from pathlib import Path

from harness.timekits import Timekits
from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.target import LOOPBACK


class Operator(Timekits):
    def __init__(self, lab, launch=None):
        super().__init__(self)
        self.lab = lab
        # Not in the lab's folder, whose path is too long for a socket.
        self.state = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._launch = launch or (lambda args: lab.start(args=args))
        self.boot()

    def boot(self, *args):
        self.target = self._launch(["--state", str(self.state), *args])

    def crash_and_boot(self):
        self.lab.kill(self.target)
        self.boot()

    def init(self, name="store.img", *words):
        path = self.lab.image(name, 256)
        self.text("init", path, *words)
        return path

    def free_address(self):
        """Bound but not listening, it leaves the port to a target and keeps others from it."""
        holder = self.lab.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        return f"{LOOPBACK}:{holder.getsockname()[1]}"

    def expose(self, *words):
        if not {"--nbd", "--vhost", "--listen"} & set(words):
            words += ("--listen", self.free_address())
        [export] = self.json("expose", *words)["exports"]
        return export

    def listing(self, code=0):
        return json.loads(self.finish(self.start("--json", "list"), code)[0])

    def exposed(self, code=0):
        volumes = self.listing(code)["volumes"]
        return {each["name"]: sorted(e["kind"] for e in each["exports"]) for each in volumes}


def connect(export, host=None):
    port = int(export["addresses"][0].rpartition(":")[2])
    return NvmeHost(port, export["nqn"], host_nqn=host or next(iter(export["hosts"])))
