# SPDX-License-Identifier: BSD-3-Clause
"""A source, and a second store for its replicas."""

import base64
import io
import json
import os

import zstandard

from harness.bases import FileBase
from harness.checks import assert_same, bdev_names, wait_until
from harness.lab import MIB
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.timekits.replication import chunks


class Site(Timekits):
    """A target whose store has the volume `anchor`, and timekits for it."""

    def __init__(self, volume, anchor="tt0"):
        super().__init__(volume)
        self.anchor = anchor
        # Whoever runs the tests may have come by ssh or sudo.
        unset = ("SSH_CONNECTION", "SSH_ORIGINAL_COMMAND", "SUDO_USER")
        self.launcher = ["env", *(f"--unset={name}" for name in unset)]

    @classmethod
    def beside(cls, source):
        """A second store in the source's target."""
        base = FileBase(source.lab, name="base1")
        base.attach(source.target)
        source.target.call("bdev_tt_create", name="far", base_bdev_name=base.name, size_mib=1)
        return cls(source, "far")

    @classmethod
    def apart(cls, lab):
        return cls(Volume(lab, FileBase(lab, name="base1"), size_mib=1))

    @property
    def url(self):
        return f"unix:{self.volume.target.socket_path}"

    def call(self, method, /, **params):
        return self.volume.target.call(method, **params)

    def names(self):
        return set(bdev_names(self.volume.target))

    def stats(self, name):
        return self.call("bdev_tt_get_stats", name=name)

    def group(self, name):
        entries = self.volume.target.entries("bdev_tt_list")
        return {each["name"] for each in entries if each["volume"]["group"] == name}

    def snapshots(self, name):
        return [each["snapshot"] for each in self.call("tt_snapshot_list", name=name)["entries"]]

    def token(self, *names):
        return self.call("tt_replica_status", volumes=names)["token"]

    def send(self, *words):
        path = self.volume.lab.folder / "stream"
        with path.open("wb") as file:
            self.finish(self.start("send", *words, stdout=file), 0)
        stream = path.read_bytes()
        path.unlink()
        return stream

    def receive(self, stream, name, *words):
        return json.loads(self.feed(stream, 0, name, "--json", *words)[0])

    def refusal(self, stream, name, *words):
        return self.feed(stream, 1, name, *words)[1]

    def feed(self, stream, code, name, *words):
        with open(os.memfd_create("stream"), "w+b") as file:
            file.write(stream)
            file.seek(0)
            process = self.start("receive", name, "--store", self.anchor, *words, stdin=file)
        return self.finish(process, code)

    def read(self, name, at, size):
        step = MIB // self.call("bdev_get_bdevs", name=name)[0]["block_size"]
        replies = (
            self.call("tt_read", name=name, at=at, lba=index * step, count=step)
            for index in range(size // MIB)
        )
        return b"".join(base64.b64decode(reply["data"]) for reply in replies)

    def check(self, name, data, at="now"):
        assert_same(self.read(name, at, len(data)), data, f"{name} at {at}")

    def wait_for(self, name, point):
        def has_it():
            if name not in self.names():
                return False
            return self.stats(name)["replication"].get("reached", {}).get("seq", 0) >= point.seq

        wait_until(has_it, f"{name} to reach {point.at}")
        self.check(name, point.data, f"origin:{point.seq}")


def stop(process):
    """Returns what it wrote to its standard output and error."""
    process.terminate()
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    assert "Traceback" not in errors
    return output, errors


def unpack(stream):
    source, found = chunks.Input(io.BytesIO(stream).read), []
    while not source.is_at_end():
        found.append(source.chunk())
    return found


def pack(plain):
    return b"".join(map(zstandard.compress, plain))
