# SPDX-License-Identifier: BSD-3-Clause
"""Builds what is measured inside a target: a base, and on it this module or one of its peers."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench.jobs import run
from bench.rig import PAGE, VOLUME, blank, preallocated_base, stats, wait_until_settled
from harness import programs
from harness.lab import MIB, Lab
from spdk_timetravel.target import LOOPBACK, Export, Target

REMOTE = "remoten1"
VOLUME_MIB = 512
# So large that a run ends before cleaning starts.
ROOMY_MIB = 8192
TIGHT_MIB = 2 * VOLUME_MIB
# Room for a view's pages beside the live ones.
READ_MIB = 4 * VOLUME_MIB
# More than lvol can copy in a second, so that it never catches up with its snapshots.
LARGE_VOLUME_MIB = 2048
STEADY_MIB = 2 * LARGE_VOLUME_MIB
# A tenth of its map is more than the least cache that a store keeps.
WIDE_VOLUME_MIB = 32 << 10
MAP_BYTES_PER_PAGE = 12


class Disks:
    """The files behind the bases, each made once. A spare device can stand in for them."""

    def __init__(self, lab: Lab, device: Path | None) -> None:
        self.lab = lab
        self._device = device
        self._files: dict[tuple[int, str], Path] = {}
        # The files that have been read lately.
        self.warm: set[Path] = set()
        self.base_name = "diskp0" if device else "disk"
        self.noise = lab.folder / "noise.img"
        self.make_noise()
        lab.cleanup.callback(self.noise.unlink)
        if device:
            lab.cleanup.callback(blank, device)

    def make_noise(self) -> None:
        with self.noise.open("wb") as file:
            file.write(os.urandom(VOLUME_MIB * MIB))
            os.fsync(file.fileno())

    def attach(self, target: Target, mib: int, owner: str = "") -> str:
        """The owner's base of this size, with no store or lvol store left on it."""
        if not self._device and (mib, owner) not in self._files:
            self._files[mib, owner] = preallocated_base(self.lab, f"base-{owner}{mib}", mib).path
        path = self._device or self._files[mib, owner]
        if not self._device and path not in self.warm:
            # A virtual disk's host caches what was used last, and is 50 times slower for the rest.
            programs.run("dd", f"if={path}", "of=/dev/null", "bs=8M", "iflag=direct", "status=none")
            self.warm.add(path)
        blank(path)
        target.call("bdev_aio_create", name="disk", filename=str(path), block_size=PAGE)
        target.call("bdev_wait_for_examine")
        if self._device:
            target.call("bdev_split_create", base_bdev="disk", split_count=1, split_size_mb=mib)
            target.call("bdev_wait_for_examine")
        return self.base_name

    def fill(self, target: Target, bdev: str, mib: int = VOLUME_MIB) -> None:
        """The first so many MiB; if those are more than the noise, they must be all of it."""
        if mib > VOLUME_MIB:
            count = mib // VOLUME_MIB
            for part in target.call("bdev_split_create", base_bdev=bdev, split_count=count):
                self.fill(target, part)
            target.call("bdev_split_delete", base_bdev=bdev)
            return
        target.call("bdev_aio_create", name="noise", filename=str(self.noise), block_size=PAGE)
        target.call("bdev_wait_for_examine")
        ranges = [{"offset": 0, "length": mib * MIB}]
        target.call("tt_sparse_copy", source="noise", target=bdev, ranges=ranges)
        target.call("bdev_aio_delete", name="noise")


def attach_export(target: Target, export: Export) -> None:
    target.call(
        "bdev_nvme_attach_controller",
        name="remote",
        trtype="TCP",
        adrfam="IPv4",
        traddr=LOOPBACK,
        trsvcid=str(export.port),
        subnqn=export.nqn,
    )
    target.call("bdev_wait_for_examine")


@dataclass(frozen=True)
class Stack:
    """Something to put on a base, and fill."""

    title: str
    # The bdev to measure, unless that is the base.
    bdev: str | None
    build: Callable[[Disks, Target, str], None]
    # Called each period of a run, with a count from 0.
    repeated: Callable[[Target, int], None] | None = None
    period_sec: float = 1


def raw(mib: int = VOLUME_MIB) -> Stack:
    return Stack("raw", None, lambda disks, target, base: disks.fill(target, base, mib))


def volume(mib: int = VOLUME_MIB, **policy: object) -> Stack:
    def build(disks: Disks, target: Target, base: str) -> None:
        target.call(
            "bdev_tt_create",
            name=VOLUME,
            base_bdev_name=base,
            size_mib=mib,
            force=True,
            **policy,
        )
        disks.fill(target, VOLUME, mib)
        # This flushes, so that the run does not pay for the fill.
        target.call("bdev_tt_set_policy", name=VOLUME)

    return Stack("volume", VOLUME, build)


def _view(disks: Disks, target: Target, base: str) -> None:
    """Of a point since which every page has been written again, with other random data."""
    volume().build(disks, target, base)
    target.call("bdev_tt_view", name="view", source=VOLUME)
    disks.make_noise()
    disks.fill(target, VOLUME)
    target.call("bdev_tt_set_policy", name=VOLUME)


def _minimal(disks: Disks, target: Target, base: str) -> None:
    target.call("bench_minimal")
    disks.fill(target, "minimal")


def _thinly_cached(disks: Disks, target: Target, base: str) -> None:
    """A large volume, all of whose parts share the first one's data, so the base stays small."""
    target.call("bdev_tt_create", name=VOLUME, base_bdev_name=base, size_mib=VOLUME_MIB, force=True)
    disks.fill(target, VOLUME)
    target.call("bdev_tt_resize", name=VOLUME, size_mib=WIDE_VOLUME_MIB)
    part, pages = VOLUME_MIB * MIB // PAGE, WIDE_VOLUME_MIB * MIB // PAGE
    copies = [{"src_lba": 0, "dst_lba": lba, "count": part} for lba in range(part, pages, part)]
    target.call("tt_range_clone", name=VOLUME, ranges=copies)
    wait_until_settled(target, VOLUME)
    wanted = stats(target)["memory_fixed_bytes"] + pages * MAP_BYTES_PER_PAGE / 10
    # The store leaves a tenth of a small limit unused.
    target.call("bdev_tt_set_policy", name=VOLUME, max_memory_mib=round(wanted / 0.9 / MIB))


def lvol(mib: int = VOLUME_MIB) -> Stack:
    def build(disks: Disks, target: Target, base: str) -> None:
        target.call("bdev_lvol_create_lvstore", bdev_name=base, lvs_name="lvs", clear_method="none")
        uuid = target.call(
            "bdev_lvol_create",
            lvs_name="lvs",
            lvol_name="thin",
            size_in_mib=mib,
            thin_provision=True,
        )
        disks.fill(target, uuid, mib)

    return Stack("lvol", "lvs/thin", build)


def write_until_steady(bdevperf: Target) -> None:
    """Until twice the base of STEADY has been written at random."""
    goal = (LARGE_VOLUME_MIB + 2 * STEADY_MIB) * MIB
    while stats(bdevperf)["writes"]["host_bytes"] < goal:
        run(bdevperf, 3)


def _rotate_snapshots(target: Target, count: int) -> None:
    target.call("tt_snapshot_create", name=VOLUME, snapshot=f"s{count}")
    if count >= 2:
        target.call("tt_snapshot_delete", name=VOLUME, snapshot=f"s{count - 2}")


def _rotate_lvol_snapshots(target: Target, count: int) -> None:
    target.call("bdev_lvol_snapshot", lvol_name="lvs/thin", snapshot_name=f"s{count}")
    if count >= 2:
        target.call("bdev_lvol_delete", name=f"lvs/s{count - 2}")


RAW = raw()
TIMETRAVEL = volume()
STEADY = volume(LARGE_VOLUME_MIB, min_retention_sec=0)
VIEW = Stack("view", "view", _view)
THINLY_CACHED = Stack("a tenth of the map cached, volume", VOLUME, _thinly_cached)
MINIMAL = Stack("minimal device", "minimal", _minimal)
# A volume's size, and a journal.
MINIMAL_MIB = VOLUME_MIB + 1
LARGE = volume(LARGE_VOLUME_MIB)
SNAPSHOTS = replace(LARGE, repeated=_rotate_snapshots)
LVOL_SNAPSHOTS = replace(lvol(LARGE_VOLUME_MIB), repeated=_rotate_lvol_snapshots)


@contextmanager
def running_beside(target: Target, stack: Stack) -> Iterator[None]:
    over = threading.Event()
    failures: list[Exception] = []

    def repeat(action: Callable[[Target, int], None]) -> None:
        start, count = time.monotonic(), 0
        try:
            while not over.wait(start + count * stack.period_sec - time.monotonic()):
                action(target, count)
                count += 1
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=repeat, args=[stack.repeated])
    if stack.repeated:
        thread.start()
    try:
        yield
    finally:
        over.set()
        if stack.repeated:
            thread.join()
    assert not failures, failures
