# SPDX-License-Identifier: BSD-3-Clause
"""A volume in a target, driven over NVMe/TCP, beside a model of the bytes that it must hold."""

import base64
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.bases import Base
from harness.checks import assert_same, bdev_names, wait_until, wait_until_steady
from harness.lab import MIB, Lab
from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.target import Export, Target


@dataclass(frozen=True)
class Point:
    """A point of a volume's history, and what the model held then."""

    seq: int
    time: str
    data: bytes = field(repr=False)

    @property
    def at(self) -> str:
        return f"seq:{self.seq}"


class Volume:
    """Starts a target and creates the volume; `options` go to bdev_tt_create."""

    name = "tt0"

    def __init__(
        self,
        lab: Lab,
        base: Base,
        *,
        size_mib: int = 2,
        reactors: int = 1,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        **options: object,
    ) -> None:
        self.lab = lab
        self.base = base
        self.random = random.Random(1)
        self.model = bytearray(size_mib * MIB)
        self._reactors = reactors
        self._args = args
        self._env = env
        self._host: NvmeHost | None = None
        self.target = lab.start(reactors=reactors, args=args, env=env)
        base.attach(self.target)
        created = self.call(
            "bdev_tt_create", base_bdev_name=base.name, size_mib=size_mib, **options
        )
        assert created == self.name
        self.block_size: int = self.describe()["block_size"]
        self.blocks = len(self.model) // self.block_size

    def call(self, method: str, /, **params: object) -> Any:
        return self.target.call(method, name=self.name, **params)

    def entries(self, method: str, /, **params: object) -> list[dict[str, Any]]:
        return self.target.entries(method, name=self.name, **params)

    def describe(self) -> Any:
        return self.call("bdev_get_bdevs")[0]

    def stats(self) -> Any:
        return self.call("bdev_tt_get_stats")

    @property
    def host(self) -> NvmeHost:
        """The guest's side. The volume is exported on first use."""
        if self._host is None:
            self.export = self.target.export(self.name)
            self._host = self.connect(self.export)
        return self._host

    def connect(self, export: Export) -> NvmeHost:
        return self.lab.cleanup.enter_context(export.connect())

    def unexport(self) -> None:
        if self._host is not None:
            self.target.unexport(self.name)
            self._host = None

    def span(self, lba: int, count: int) -> slice:
        return slice(lba * self.block_size, (lba + count) * self.block_size)

    def write(self, lba: int, count: int, fua: bool = False) -> None:
        """Writes random bytes."""
        data = self.random.randbytes(count * self.block_size)
        self.host.write(lba, data, fua)
        self.model[self.span(lba, count)] = data

    def write_changes(self, image: bytes) -> None:
        """Writes the blocks in which the start of the volume differs from the image."""
        for lba in range(len(image) // self.block_size):
            span = self.span(lba, 1)
            if self.model[span] != image[span]:
                self.host.write(lba, image[span])
                self.model[span] = image[span]

    def wait_for_packing(self) -> None:
        """Until the store has been left alone long enough to pack even a short backlog."""

        def progress() -> object:
            delta = self.stats()["delta"]
            # It also rests for a moment between two batches.
            return None if delta["working"] else delta

        wait_until_steady(progress, "packing to end")

    def wait_for_quiet(self) -> None:
        """Until the store has done all that earlier changes left it to do, and writes no more."""

        def written() -> object:
            stats = self.stats()
            busy = stats["background_work"] or stats["delta"]["working"]
            return None if busy else (stats["writes"]["base_bytes"], stats["checkpoints"])

        wait_until_steady(written, "the store to fall quiet")

    def overwrite(self) -> Point:
        """Writes the whole volume."""
        self.write(0, self.blocks)
        return self.mark()

    def trim(self, lba: int, count: int) -> None:
        self.host.trim(lba, count)
        self.model[self.span(lba, count)] = bytes(count * self.block_size)

    def write_zeroes(self, lba: int, count: int) -> None:
        self.host.write_zeroes(lba, count)
        self.model[self.span(lba, count)] = bytes(count * self.block_size)

    def mark(self) -> Point:
        newest = self.stats()["newest"]
        return Point(newest["seq"], newest["time"], bytes(self.model))

    def rollback(self, to: Point, lba: int, count: int, **params: object) -> Point:
        """Returns the point that undoes it."""
        undo = self._undo(self.call("tt_rollback", to=to.at, lba=lba, count=count, **params))
        self.model[self.span(lba, count)] = to.data[self.span(lba, count)]
        return undo

    def rollback_all(self, to: Point, **params: object) -> Point:
        """Returns the point that undoes it."""
        undo = self._undo(self.call("tt_rollback_all", to=to.at, **params))
        self.model[:] = to.data
        return undo

    def view(self, name: str, at: str) -> NvmeHost:
        """Opens a view, exports it and connects to it."""
        assert self.target.call("bdev_tt_view", name=name, source=self.name, at=at) == name
        return self.connect(self.target.export(name))

    def read_at(self, at: str, lba: int, count: int) -> bytes:
        return base64.b64decode(self.call("tt_read", lba=lba, count=count, at=at)["data"])

    def read_all_at(self, at: str) -> bytes:
        step = MIB // self.block_size
        return b"".join(self.read_at(at, lba, step) for lba in range(0, self.blocks, step))

    def check(self, *points: Point) -> None:
        """Compares the present, as a guest reads it, and each of the points with the model."""
        assert_same(self.host.read(0, self.blocks), self.model, "the volume")
        for point in points:
            assert_same(self.read_all_at(point.at), point.data, point.at)

    def wait_for_expiry(self, up_to: Point) -> None:
        wait_until(
            lambda: self.stats()["oldest"]["seq"] >= up_to.seq, f"the window to start at {up_to.at}"
        )

    def stop(self) -> None:
        assert self.target.stop() == 0

    def kill(self) -> None:
        self.lab.kill(self.target)

    def start(self) -> None:
        """Starts a new target, in which the store must load by itself."""
        self.follow(self.lab.start(reactors=self._reactors, args=self._args, env=self._env))
        self.base.attach(self.target)
        assert self.name in bdev_names(self.target), self.target.log()

    def follow(self, target: Target) -> None:
        """Goes on in another target."""
        self._host = None
        self.target = target

    def _undo(self, reply: Any) -> Point:
        return Point(reply["undo"]["seq"], reply["undo"]["time"], bytes(self.model))
