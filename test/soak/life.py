# SPDX-License-Identifier: BSD-3-Clause
"""One process of the target, with a guest on each volume, and the checks of it against a model."""

import errno
import time
from collections import Counter
from random import Random
from typing import Any

from soak import ballast
from soak.guest import Guest
from soak.model import Model, Point, compare
from spdk_timetravel.target import RpcError, Target

# The volume that names the store, and is never deleted.
STORE = "tt0"
KEY = "history"


class Life:
    def __init__(self, target: Target, model: Model, random: Random, counts: Counter) -> None:
        self.target, self.model, self.random, self.counts = target, model, random, counts
        self._guests: dict[str, Guest] = {}
        self._ballast: ballast.Reader | None = None
        self._counted: Counter = Counter()

    def stats(self, volume: str = STORE) -> Any:
        return self.target.call("bdev_tt_get_stats", name=volume)

    def check_recovery(self) -> None:
        """Finds out which unanswered changes were kept, and that nothing else changed."""
        volumes = self.stats()["volumes"]
        volumes.remove(ballast.NAME)
        snapshots = [
            entry["snapshot"]
            for volume in volumes
            for entry in self.target.entries("tt_snapshot_list", name=volume)
            if not entry["snapshot"].startswith("alert-")
        ]
        self.counts["calls cut short"] += self.model.in_doubt is not None
        self.model.settle({*volumes, *snapshots})
        for volume in self.model.volumes.values():
            self.counts["changes unanswered at a kill"] += len(volume.unanswered)
            self.counts["unanswered changes kept"] += volume.settle(self.attach(volume.name))
        self._ballast = ballast.Reader(self.target, self.random, self.counts)
        if self.model.snapshots:
            self.check_snapshot(self.random.choice(list(self.model.snapshots)))

    def attach(self, name: str) -> bytes:
        """Gives the volume a guest, and returns what that finds on it."""
        self._guests[name] = Guest(self.target, self.model.volumes[name], self.random, self.counts)
        return self._guests[name].read_all()

    def detach(self, name: str) -> None:
        self.check_volume(name)
        self._guests.pop(name).close()
        self.target.unexport(name)

    def load(self, seconds: float) -> None:
        """Returns with requests in flight."""
        self._ballast.check_some()
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for guest in self._guests.values():
                guest.step()

    def drain(self) -> None:
        for guest in self._guests.values():
            guest.drain()

    def delete_ballast(self) -> None:
        self._ballast.check_some()
        self.target.unexport(ballast.NAME)
        self.target.call("bdev_tt_delete", name=ballast.NAME, destroy=True)

    def close(self) -> None:
        if self._ballast:
            self._ballast.close()
        while self._guests:
            self._guests.popitem()[1].close()

    def check_volume(self, name: str) -> None:
        self._guests[name].drain()
        compare(self._guests[name].read_all(), self.model.volumes[name].data, name)

    def check_snapshot(self, name: str) -> None:
        self._check_point(self.model.snapshots[name], f"snap:{name}")
        self.counts["snapshots checked"] += 1

    def check_mark(self) -> None:
        """The marked point reads back exactly, unless the window has passed it."""
        if point := self.model.mark:
            try:
                self._check_point(point, f"seq:{point.seq}")
                self.counts["points in the window checked"] += 1
            except RpcError as error:
                expired = self.stats(point.volume)["oldest"]["seq"] > point.seq
                if error.code != -errno.ERANGE or not expired:
                    raise

    def count_background_work(self) -> Any:
        """Adds what the target has done since the last call, and returns its statistics."""
        stats = self.stats()
        assert not stats["read_only"], stats["read_only_reason"]
        assert stats["read_errors"] == 0, "a read of the base failed"
        used, fixed, limit = (stats[f"memory{kind}_bytes"] for kind in ("", "_fixed", "_limit"))
        assert used <= limit * 1.1, f"it uses {used} bytes of {limit}, and {fixed} are fixed"
        now = Counter(
            {
                "bytes of the index read": stats["index_read_bytes"],
                "bytes of the index written": stats["index_written_bytes"],
                "bytes moved by cleaning": stats["writes"]["cleaned_bytes"],
                "pages scrubbed": stats["sanitizer"]["scrubbed_pages"],
                "checkpoints": stats["checkpoints"],
                "bytes packed": stats["delta"]["input_bytes"],
                "versions encrypted": stats.get("encryption", {}).get("encrypted_versions", 0),
            }
        )
        for reactor, group in enumerate(self.target.call("nvmf_get_stats")["poll_groups"]):
            now[f"commands on reactor {reactor}"] = group["completed_nvme_io"]
        # These are levels that outlive a restart, so only their rises count.
        for level in ("bytes packed", "versions encrypted"):
            self._counted.setdefault(level, now[level])
        self.counts.update(now - self._counted)
        self._counted = now
        return stats

    def _check_point(self, point: Point, at: str) -> None:
        self.target.call("bdev_tt_view", name="view", source=point.volume, at=at)
        with self.target.export("view").connect() as host:
            compare(host.read(0, host.blocks), point.data, f"{point.volume} at {at}")
        self.target.unexport("view")
        self.target.call("bdev_tt_delete", name="view")
